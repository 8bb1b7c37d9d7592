"""`prostate-da export`."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_da.cli.options import Overwrite
from prostate_da.errors import listed


def export(
    maps: Annotated[Path, typer.Argument(help="A run's folder, or a folder of maps.")],
    manifest: Annotated[Path, typer.Argument(help="The manifest that lists the exams.")],
    out: Annotated[Path, typer.Option(help="The folder for the DICOM files.")],
    overwrite: Overwrite = False,
) -> None:
    """Write maps and lesion candidates as DICOM objects, for viewers and PACS."""
    from prostate_da.workflow.export import export_dicom

    exported = export_dicom(maps, manifest, out, overwrite=overwrite)
    for finding in exported.findings:
        print(finding)
    if exported.paths:
        print(exported.notice)
        print(f"Wrote {len(exported.paths)} files for {listed(exported.cases)} to {out}")
    else:
        print("No DICOM file was written.")
