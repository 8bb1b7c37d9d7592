"""Checks of a manifest's rows. They read no pixel, so a typo fails before any long work."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from prostate_da.errors import Finding, listed
from prostate_da.imaging.diffusion import shells
from prostate_da.manifest.records import (
    BENIGN,
    FILE_COLUMNS,
    SEQUENCES,
    ExamRecord,
    is_sequence,
    sources_of,
)
from prostate_da.manifest.slips import files_of_other_cases, repeated_files

_MAX_SUGGESTIONS = 10  # Each one searches a folder, which may hold the whole cohort.
_MEANT_AS_BENIGN = ("benign", "negative", "normal", "no", "false", "0")


class ExamFacts(NamedTuple):
    """What the checks across exams need from the pixels of each. None where it was not read."""

    t2_hash: str | None = None
    b_value: float | None = None
    has_cancer: bool | None = None


def quick_findings(records: Sequence[ExamRecord]) -> list[Finding]:
    """Blank required cells, missing files and files in the wrong cell, of all exams."""
    checks = _blank_cells, _missing_files, repeated_files, files_of_other_cases
    return [finding for check in checks for finding in check(records)]


def with_readable_files(record: ExamRecord) -> ExamRecord:
    """The exam without the files that `quick_findings` tells of."""
    kept = {c: source for c, source in sources_of(record).items() if _is_readable(source.path)}
    others: dict = {column: kept.pop(column, None) for column in FILE_COLUMNS}
    return replace(record, sequences=kept, **others)


def cohort_findings(records: Sequence[ExamRecord], facts: Sequence[ExamFacts]) -> list[Finding]:
    """What shows only when the exams are compared with each other."""
    pairs = list(zip(records, facts, strict=True))
    return [
        *differing_b_values((record.case, record.scanner, one.b_value) for record, one in pairs),
        *_scanners_without_cancer(pairs),
        *_patients_on_several_scanners(records),
        *repeated_exams(records, [one.t2_hash for one in facts]),
        *partly_labelled(records),
    ]


def study_sequences(
    records: Sequence[ExamRecord], wanted: Sequence[str] | None
) -> tuple[list[str], list[Finding]]:
    """The sequences that all exams have, or those `wanted`, with an error where one is lacking."""
    present = {name for record in records for name in record.sequences}
    if "dwi" in present:
        present.add("adc")
    sequences, findings = [], []
    for name in sorted(set(wanted or present), key=_sequence_order):
        if not is_sequence(name):
            remedy = f"Sequences are {', '.join(SEQUENCES)} and image_<name>."
            findings.append(Finding("error", f"{name!r} is not a sequence", remedy))
            continue
        lacking = [record.case for record in records if not has_sequence(record, name)]
        share = f"{len(lacking)} of {len(records)} exams: {listed(lacking)}"
        if wanted or name == "t2" or not lacking:  # `quick_findings` tells of a missing T2.
            sequences.append(name)
        if wanted and lacking:
            remedy = f"Fill in their {name} cells, or remove those exams."
            findings.append(Finding("error", f"{name} is needed, but missing in {share}", remedy))
        elif name not in sequences and len(lacking) < len(records):
            remedy = f"To use it, fill in their {name} cells or remove those exams."
            message = f"{name} is left out of the study, as it is missing in {share}"
            findings.append(Finding("warning", message, remedy))
    return sequences, findings


def has_sequence(record: ExamRecord, name: str) -> bool:
    """Whether the exam names the sequence or, for ADC, a DWI from which it can be computed."""
    if record.column_for(name) != name:
        from prostate_da.imaging.read import has_several_b_values

        dwi = record.sequences["dwi"]
        return _is_readable(dwi.path) and has_several_b_values(dwi)
    return name in record.sequences


def shared_patients(
    source_records: Sequence[ExamRecord], target_records: Sequence[ExamRecord]
) -> list[Finding]:
    if cases := {r.case for r in source_records} & {r.case for r in target_records}:
        message = f"source and target hold the same exams: {listed(sorted(cases))}"
        return [Finding("error", message, "Name two different scanners.")]
    if patients := {r.patient for r in source_records} & {r.patient for r in target_records}:
        message = (
            f"patients in both source and target: {listed(sorted(patients))}. "
            "The model has seen their anatomy, which flatters the AUC"
        )
        return [Finding("warning", message, "Keep each patient on one side for a fair figure.")]
    return []


def repeated_exams(records: Sequence[ExamRecord], t2_hashes: Sequence[str | None]) -> list[Finding]:
    """Copies of one T2 under several cases. `quick_findings` tells of one file named twice."""
    copies = defaultdict(list)
    for record, t2_hash in zip(records, t2_hashes, strict=True):
        if t2_hash:
            copies[t2_hash].append(record)
    remedy = "Keep one: a copy counts twice, and in both source and target it flatters the AUC."
    return [
        Finding("warning", f"these exams have the same T2: {listed(r.case for r in same)}", remedy)
        for same in copies.values()
        if len({record.sequences["t2"] for record in same}) > 1
    ]


def partly_labelled(records: Sequence[ExamRecord]) -> list[Finding]:
    """Benign exams often have no lesion file, and a blank cell leaves them out unnoticed."""
    findings = []
    for scanner in dict.fromkeys(record.scanner for record in records if record.labelled):
        exams = [record for record in records if record.scanner == scanner]
        if blank := [record.case for record in exams if not record.labelled]:
            message = (
                f"{len(blank)} of {len(exams)} exams of {scanner!r} have no labels, so they count "
                f"in neither training nor the AUC: {listed(blank)}"
            )
            remedy = "Write `none` in the lesions column for those that are benign."
            findings.append(Finding("note", message, remedy))
    return findings


def differing_b_values(exams: Iterable[tuple[str, str, float | None]]) -> list[Finding]:
    """A warning unless all exams, given as (case, scanner, highest b-value), have the same."""
    known = [exam for exam in exams if exam[2]]
    b_values = np.array([b_value for _, _, b_value in known])
    if not known or len(groups := shells(b_values)) == 1:
        return []
    told = []
    for group in groups:
        cases_by_scanner = defaultdict(list)
        for case, scanner, _ in (known[index] for index in sorted(group)):
            cases_by_scanner[scanner].append(case)
        on = " and ".join(f"{name} ({listed(cases)})" for name, cases in cases_by_scanner.items())
        told.append(f"b = {b_values[group].mean():.0f} on {on}")
    remedy = "Name images of one b-value in the dwi column, or leave dwi out of the study."
    return [Finding("warning", f"the highest b-value differs: {'; '.join(told)}", remedy)]


def _scanners_without_cancer(pairs: Sequence[tuple[ExamRecord, ExamFacts]]) -> list[Finding]:
    possible = {r.scanner for r, facts in pairs if r.labelled and facts.has_cancer is not False}
    return [
        Finding("note", f"no exam of {scanner!r} has cancer labelled, so it can only be a target")
        for scanner in dict.fromkeys(record.scanner for record, _ in pairs)
        if scanner not in possible
    ]


def _patients_on_several_scanners(records: Sequence[ExamRecord]) -> list[Finding]:
    scanners_by_patient = defaultdict(set)
    for record in records:
        scanners_by_patient[record.patient].add(record.scanner)
    shared = [patient for patient, names in scanners_by_patient.items() if len(names) > 1]
    message = f"patients with exams on several scanners: {listed(shared)}"
    remedy = "A patient in both source and target flatters the AUC; keep each on one side."
    return [Finding("warning", message, remedy)] if shared else []


def _sequence_order(name: str) -> tuple[int, str]:
    return SEQUENCES.index(name) if name in SEQUENCES else len(SEQUENCES), name


def _blank_cells(records: Sequence[ExamRecord]) -> list[Finding]:
    findings = []
    for record in records:
        if "t2" not in record.sequences:
            message = "there is no t2, which gives the grid of the exam's map"
            remedy = "Name the axial T2-weighted image in the t2 column."
            findings.append(Finding("error", message, remedy, record.case))
    return findings


def _is_readable(path: Path) -> bool:
    return os.path.lexists(path) and os.access(path, os.R_OK)


def _missing_files(records: Sequence[ExamRecord]) -> list[Finding]:
    findings: list[Finding] = []
    for record in records:
        for column, source in sources_of(record).items():
            if not _is_readable(source.path):
                fault, remedy = _why_unreadable(source.path, len(findings) < _MAX_SUGGESTIONS)
                message = f"the {column} file {fault}"
                if column == "lesions" and source.path.name.casefold() in _MEANT_AS_BENIGN:
                    remedy = f"Write {BENIGN} for an exam without cancer."
                findings.append(Finding("error", message, remedy, record.case, str(source)))
    return findings


def _why_unreadable(path: Path, suggest: bool) -> tuple[str, str]:
    if os.path.lexists(path):
        return "cannot be opened", "Check its permissions or, for a link, what it points to."
    if os.name != "nt" and re.search(r"/[A-Za-z]:/", str(path)):
        return "is on a Windows drive", "Write the path relative to the manifest's folder."
    if suggest and (difference := _near_miss(path)):
        return "does not exist", f"Correct the cell: a name in its path {difference}."
    return "does not exist", "Correct the cell. Paths are relative to the manifest's folder."


def _near_miss(path: Path) -> str:
    """How the first missing part of `path` differs from a name beside it, which is not quoted."""
    while not _is_readable(path.parent) and path.parent != path:
        path = path.parent
    name = path.name.casefold()
    names = [entry.name.casefold() for entry in islice(path.parent.glob("*"), 200)]
    if name in names:
        return "has another letter case on disk"
    if any(other.partition(".")[0] == name.partition(".")[0] for other in names):
        return "has another ending on disk"
    return "may be misspelt" if get_close_matches(name, names, n=1, cutoff=0.7) else ""
