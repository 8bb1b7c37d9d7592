"""`prostate-da scan`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from prostate_da.cli.check import counted, print_findings
from prostate_da.cli.options import Overwrite


def scan(
    folder: Annotated[
        Path,
        typer.Argument(help="DICOM studies or a ZIP of them, named image files or a data set."),
    ],
    out: Annotated[Path, typer.Option(metavar="MANIFEST", help="The CSV file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Write a manifest for a folder, and say what was chosen and what needs a person."""
    from prostate_da.workflow.scan import scan as scan_folder

    found = scan_folder(folder, out, overwrite=overwrite)
    for exam in found.exams:
        if exam.reasons:
            print(f"{exam.case} ({exam.scanner})")
            for column, source in exam.sources.items():
                print(f"  {column:<8}{exam.reasons.get(column, f'named {source.path.name}')}")
    print_findings(found.findings, out.parent.resolve())
    for (scanner, layout), count in Counter((e.scanner, e.layout) for e in found.exams).items():
        print(f"{scanner}: {counted(count, 'exam')} ({layout})")
    print(f"Wrote {out}. Next: prostate-da check {out} --sheets sheets")
