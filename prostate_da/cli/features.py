"""`prostate-da features`."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_da.cli.options import Overwrite
from prostate_da.cli.printing import print_summary_findings


def features(
    manifest: Annotated[Path, typer.Argument(help="The manifest, a CSV or .xlsx file.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the features.")],
    format: Annotated[
        str, typer.Option(metavar="parquet|csv|nifti", help="A table or a folder of maps an exam.")
    ] = "parquet",
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A YAML settings file.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write each exam's per-voxel features, as a table or as named NIfTI maps."""
    from prostate_da.workflow.features import write_features

    written = write_features(manifest, out, format=format, config=config, overwrite=overwrite)
    print_summary_findings(written.findings)
    print(f"Features:  {out} ({len(written.paths)})")
    print(f"Manifest:  {written.manifest}")
