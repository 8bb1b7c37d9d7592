"""`prostate-da segment`."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_da.cli.options import Overwrite
from prostate_da.cli.printing import print_summary_findings


def segment(
    manifest: Annotated[Path, typer.Argument(help="The manifest, a CSV or .xlsx file.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the masks.")],
    overwrite: Overwrite = False,
) -> None:
    """Outline the gland of each exam that has no mask, for review."""
    from prostate_da.workflow.segment import segment as segment_glands

    result = segment_glands(manifest, out, overwrite=overwrite)
    print_summary_findings(result.findings)
    told = len(result.masks) or "none, as every exam names its own"
    print(f"Masks:     {out} ({told})")
    print(f"Manifest:  {result.manifest}")
