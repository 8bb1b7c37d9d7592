"""The source's and the target's rows of a manifest."""

from collections import Counter
from collections.abc import Sequence

from prostate_da.errors import Finding, InputError, listed
from prostate_da.manifest.reading import Manifest, name_key
from prostate_da.manifest.records import ExamRecord


def read_cohorts(
    rows: Manifest, source: str | Sequence[str], target: str
) -> tuple[list[ExamRecord], list[ExamRecord], list[Finding]]:
    """The source's and the target's rows, and the manifest's findings."""
    names = list(source) if isinstance(source, list | tuple) else [str(source)]
    sources = {record.case: record for name in names for record in rows.of_scanner(name)}
    targets, findings = rows.of_scanner(target), list(rows.findings)
    used = {*sources, *(record.case for record in targets)}
    for name in *names, target:
        if others := {r.scanner for r in rows.of_field_strength(name) if r.case not in used}:
            message = (
                f"some exams have the scanner {name!r} exactly, so those of "
                f"{listed(map(repr, sorted(others)))} are left out"
            )
            remedy = "To use them, give them that name in the scanner column."
            findings.append(Finding("warning", message, remedy))
    if unused := Counter(record.scanner for record in rows.exams if record.case not in used):
        told = listed(f"{scanner!r} ({count})" for scanner, count in unused.items())
        findings.append(Finding("note", f"exams in neither source nor target: {told}"))
    return list(sources.values()), targets, findings


def training_cases(target: Sequence[ExamRecord], names: str | Sequence[str]) -> list[str]:
    """The cases that `--also-train` names. Each name may be several, with commas between."""
    records, cases = {name_key(record.case): record for record in target}, set()
    for text in [names] if isinstance(names, str) else map(str, names):
        for name in [text] if name_key(text) in records else filter(str.strip, text.split(",")):
            record = records.get(name_key(name))
            if record is None:
                raise InputError(
                    f"--also-train names {name.strip()!r}, which is no exam of the target",
                    f"The target's exams are {listed([each.case for each in target])}.",
                )
            if not record.labelled:
                remedy = "Put a lesion mask, or `none` if benign, in its lesions column."
                raise InputError(
                    "--also-train names it, but it has no labels", remedy, case=record.case
                )
            cases.add(record.case)
    return sorted(cases)
