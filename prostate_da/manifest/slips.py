"""Cells that were copied, sorted or pasted into the wrong place.

Their files are read without any fault, so only the manifest can show it.
"""

import os
import re
from collections import defaultdict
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
    """Files named after another exam, whose own cell is not. A name alone may be chance."""
    by_words = {_words(record.case): record.case for record in records}
    lengths = {len(words) for words in by_words} - {0}
    cells = {(r.case, column): each for r in records for column, each in sources_of(r).items()}
    folders = zip(*(source.path.parent.parts for source in cells.values()), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, folders)))

    def cases_named(source: Source) -> list[str]:
        words = _words(" ".join(source.path.parts[shared:]))
        runs = (words[at : at + length] for length in lengths for at in range(len(words)))
        return [by_words[run] for run in runs if run in by_words]

    named = {cell: cases_named(source) for cell, source in cells.items()}
    in_place = {(case, column) for (case, column), cases in named.items() if case in cases}
    if 2 * len({case for case, _ in in_place}) < len(records):
        return []
    remedy = "Check that no column was sorted alone, or pasted a row off."
    findings = []
    for (case, column), source in cells.items():
        others = [other for other in named[case, column] if (other, column) not in in_place]
        if others and (case, column) not in in_place and os.path.lexists(source.path):
            message = f"the {column} file is named after another exam, {others[0]}"
            findings.append(Finding("warning", message, remedy, case, str(source)))
    return findings


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", text.casefold()))
