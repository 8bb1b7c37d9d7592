"""`prostate-da validate`."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_da.cli.options import Cache, Config, Overwrite, Scheduler
from prostate_da.cli.printing import print_summary_findings


def validate(
    manifest: Annotated[Path, typer.Argument(help="The manifest, a CSV or .xlsx file.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    folds: Annotated[int, typer.Option(help="Folds of patients within each scanner.")] = 5,
    config: Config = None,
    scheduler: Scheduler = None,
    cache: Cache = None,
    overwrite: Overwrite = False,
) -> None:
    """Cross-validate within each scanner, and test each scanner against the others."""
    from prostate_da.report.validation import validation_lines
    from prostate_da.workflow.validate import validate as validate_study

    result = validate_study(
        manifest,
        out,
        folds=folds,
        config=config,
        scheduler=scheduler,
        cache=cache,
        overwrite=overwrite,
    )
    print_summary_findings(result.findings)
    print(*validation_lines(result.metrics), sep="\n")
    print(f"Report:  {out / 'report.html'}")
    print("Also:    scanners.csv, figures/scanners.svg, validation.json")
