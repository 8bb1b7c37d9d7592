"""`prostate-da predict`."""

import atexit
import gc
from pathlib import Path
from typing import Annotated

import typer

from prostate_da.cli.options import Overwrite
from prostate_da.cli.printing import print_summary_findings


def predict(
    model: Annotated[Path, typer.Argument(help="The model.pda of a run.")],
    manifest: Annotated[Path, typer.Argument(help="The manifest of the exams to map.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    scanner: Annotated[
        str | None, typer.Option(metavar="NAME", help="Map only this scanner's exams.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Map new exams with a saved model."""
    # Sweeping the imported libraries for garbage, also at exit, would take a fifth of the time.
    gc.disable()
    from prostate_da.workflow.predict import predict as predict_maps

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)

    result = predict_maps(model, manifest, out, scanner=scanner, overwrite=overwrite)
    print_summary_findings(result.findings)
    print(f"Maps:        {out / 'maps'} ({len(result.maps)})")
    print(f"Candidates:  {out / 'candidates.csv'}")
