"""`prostate-da check`, and the table of findings that `scan` prints too."""

import os
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from prostate_da.cli.options import Overwrite
from prostate_da.errors import Finding, InputError

_STYLES = {"error": "bold red", "warning": "yellow", "note": "dim"}
_LOG_WIDTH = 200


def check(
    manifest: Annotated[Path, typer.Argument(help="The manifest, a CSV or .xlsx file.")],
    sheets: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a picture of each exam with its masks outlined."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """List every problem of every exam, before any long work. Exit with 2 if one is an error."""
    from prostate_da.workflow.check import check as check_manifest

    try:
        checked = check_manifest(manifest, sheets, overwrite=overwrite)
    except InputError as error:  # Other commands print the first few, and refer to this one.
        for finding in error.findings:
            print(f"error: {finding}", file=sys.stderr)
        raise typer.Exit(2) from error
    print_findings(checked.findings, manifest.absolute().parent)
    counts = Counter(str(finding.severity) for finding in checked.findings)
    totals = ", ".join(counted(counts[severity], severity) for severity in _STYLES)
    print(f"Checked {counted(len(checked.exams), 'exam')}: {totals}.")
    if sheets is not None:
        print(f"Wrote {counted(len(checked.sheets), 'contact sheet')} to {sheets}")
    if checked.errors:
        raise typer.Exit(2)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def print_findings(findings: list[Finding], folder: Path) -> None:
    """A table, with paths from `folder`. Exams or files with the same finding share a row."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from prostate_da.errors import listed

    if not findings:
        return
    rows: dict[Finding, list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: list(_STYLES).index(finding.severity)):
        # A finding with both a case and a file keeps a row of its own.
        is_own = finding.case and finding.file
        rows[finding if is_own else replace(finding, case="", file="")].append(finding)
    table = Table(box=box.HORIZONTALS, show_lines=True, pad_edge=False)
    table.add_column("severity", no_wrap=True)
    for heading in ("case", "problem and remedy"):
        table.add_column(heading, overflow="fold", max_width=24 if heading == "case" else None)
    for row, alike in rows.items():
        join = ", ".join if row.severity == "error" else listed
        cases = join(one.case for one in alike if one.case)
        files = join(one.file.removeprefix(f"{folder}{os.sep}") for one in alike if one.file)
        remedy = row.remedy and f"Remedy: {row.remedy}"
        lines = filter(None, (Text(row.message), Text(files, "cyan"), Text(remedy, "green")))
        table.add_row(
            Text(row.severity, _STYLES[row.severity]), Text(cases), Text("\n").join(lines)
        )
    Console(width=None if Console().is_terminal else _LOG_WIDTH).print(table)
