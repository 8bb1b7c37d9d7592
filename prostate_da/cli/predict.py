"""`prostate-da predict`."""

import atexit
import gc
from pathlib import Path
from typing import Annotated

import typer

from prostate_da.cli.options import Overwrite
from prostate_da.cli.printing import print_summary_findings

_MOST_EXAMS_PRINTED = 5


def predict(
    model: Annotated[Path, typer.Argument(help="The model.pda of a run.")],
    exams: Annotated[Path, typer.Argument(help="A manifest, or a folder or ZIP of DICOM.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    scanner: Annotated[
        str | None, typer.Option(metavar="NAME", help="Map only this scanner's exams.")
    ] = None,
    dicom: Annotated[bool, typer.Option("--dicom", help="Also export to DIR/dicom.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Map new exams with a saved model, and write their report."""
    # Sweeping the imported libraries for garbage, also at exit, would take a fifth of the time.
    gc.disable()
    from prostate_da.workflow.predict import predict as predict_maps

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)

    result = predict_maps(model, exams, out, scanner=scanner, dicom=dicom, overwrite=overwrite)
    for case, candidates in list(result.candidates.items())[:_MOST_EXAMS_PRINTED]:
        print(case)
        for column, reason in result.chosen.get(case, {}).items():
            print(f"  {column:<6}{reason}")
        for number, each in enumerate(candidates, start=1):
            weak = " (below the threshold)" * (each.score < result.threshold)
            print(f"  {number}     score {each.score:.2f}{weak}: {'; '.join(each.description)}")
        if not candidates:
            print("  no candidate")
    if (more := len(result.candidates) - _MOST_EXAMS_PRINTED) > 0:
        print(f"and {more} more exams")
    print_summary_findings(result.findings)
    print(result.notice)
    print(f"Report:      {out / 'report.html'}")
    print(f"Maps:        {out / 'maps'} ({len(result.maps)})")
    print(f"Candidates:  {out / 'candidates.csv'}")
    if any(out.glob("masks/*")):
        print(f"Masks:       {out / 'masks'} (automatic; check them in the report)")
    if result.chosen:
        print(f"Manifest:    {out / 'manifest.csv'}")
    if result.dicom:
        print(f"DICOM:       {out / 'dicom'} ({len(result.dicom)} files)")
    elif dicom:
        print("DICOM:       none, as no exam has a DICOM T2")
