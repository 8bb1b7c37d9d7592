"""Cells that were copied, sorted or pasted into the wrong place.

Their files are read without any fault, so only the manifest can show it.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile

from prostate_da.errors import Finding, listed
from prostate_da.imaging.source import Source
from prostate_da.manifest.records import ExamRecord, sources_of


def repeated_files(records: Sequence[ExamRecord]) -> list[Finding]:
    findings = []
    cases_by_source = defaultdict(list)
    for record in records:
        first_columns: dict[Source, str] = {}
        for column, source in sources_of(record).items():
            first = first_columns.setdefault(source, column)
            if first == column:
                cases_by_source[source].append(record.case)
            elif (first, column) not in (("mask", "zones"), ("adc", "dwi")):
                message = f"{first} and {column} name the same file"
                remedy = "Correct one cell; `#` after the path picks a series or a segment."
                findings.append(Finding("warning", message, remedy, record.case, str(source)))
    sources_by_cases = defaultdict(list)
    for source, cases in cases_by_source.items():
        if len(cases) > 1:
            sources_by_cases[tuple(cases)].append(source)
    for sharing, sources in sources_by_cases.items():
        message = f"several exams name this file: {listed(sharing)}"
        remedy = "Check for a copied cell."
        findings.append(Finding("warning", message, remedy, sharing[-1], str(sources[0])))
    return findings


def files_of_other_cases(records: Sequence[ExamRecord]) -> list[Finding]:
    """Where paths mostly hold their own case, those that hold only another patient's."""
    by_words = {_words(record.case): record for record in records}
    lengths = {len(words) for words in by_words} - {0}
    uses = Counter(source for record in records for source in sources_of(record).values())
    folders = zip(*(source.path.parent.parts for source in uses), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, folders)))
    findings, in_own_paths = [], set()
    for record in records:
        for column, source in sources_of(record).items():
            words = _words(" ".join(source.path.parts[shared:]))
            runs = (words[at : at + length] for length in lengths for at in range(len(words)))
            named = [by_words[run] for run in runs if run in by_words]
            if any(each.patient == record.patient for each in named):
                in_own_paths.add(record.case)
            elif named and uses[source] == 1 and os.path.lexists(source.path):
                message = f"the {column} file is named after another exam, {named[0].case}"
                remedy = "Check that no column was sorted alone, or pasted a row off."
                findings.append(Finding("warning", message, remedy, record.case, str(source)))
    return findings if 2 * len(in_own_paths) >= len(records) else []


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", text.casefold()))
