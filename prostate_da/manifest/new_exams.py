"""Exams that a saved model is to map, held against those that it was adapted to."""

from collections.abc import Sequence
from dataclasses import replace

from prostate_da.errors import Finding
from prostate_da.manifest.checks import differing_b_values, has_sequence
from prostate_da.manifest.reading import scanner_key
from prostate_da.manifest.records import ExamRecord


def without_unused_cells(record: ExamRecord, sequences: Sequence[str]) -> ExamRecord:
    """The row without its labels, and with only the cells that give `sequences`.

    A model with no sequences reads the features column.
    """
    read = record.columns_read_for(sequences)
    return replace(
        record,
        sequences={name: source for name, source in record.sequences.items() if name in read},
        features=None if sequences else record.features,
        lesions=None,
        benign=False,
    )


def lacking_sequences(record: ExamRecord, sequences: Sequence[str]) -> list[Finding]:
    if not (lacking := [name for name in sequences if not has_sequence(record, name)]):
        return []
    message = f"the exam has no {' or '.join(lacking)}; the model needs {', '.join(sequences)}"
    remedy = "Name the series in the manifest, or train a model with only the sequences at hand."
    return [Finding("error", message, remedy, record.case)]


def other_scanners(records: Sequence[ExamRecord], adapted_to: Sequence[str]) -> list[Finding]:
    remedy = "Unless these are one scanner, adapt to it with `run`, or pick with --scanner."
    return [
        Finding(
            "warning", f"the model was adapted to {', '.join(adapted_to)}, not to {name}", remedy
        )
        for name in dict.fromkeys(record.scanner for record in records)
        if scanner_key(name) not in map(scanner_key, adapted_to)
    ]


def other_b_values(
    exams: Sequence[tuple[ExamRecord, float | None]],
    adapted_to: Sequence[str],
    b_values: Sequence[float],
) -> list[Finding]:
    """`exams` has each row with its highest b-value, and `b_values` those of the model's target."""
    found = [(row.case, row.scanner, b) for row, b in exams if b and b not in b_values]
    expected = [("the model", ", ".join(adapted_to), b) for b in b_values]
    return differing_b_values([*expected, *found]) if found else []
