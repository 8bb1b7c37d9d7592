"""`prostate-da run`."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_da.cli.options import Cache, Config, Overwrite, Scheduler
from prostate_da.cli.printing import print_summary_findings


def run(
    manifest: Annotated[Path, typer.Argument(help="The manifest, a CSV or .xlsx file.")],
    source: Annotated[
        list[str],
        typer.Option(metavar="NAME", help="The labelled scanner. Repeat to pool several."),
    ],
    target: Annotated[str, typer.Option(metavar="NAME", help="The scanner to map.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    also_train: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CASE,CASE",
            help="Labelled target exams to train on too. Their patients count in no figure.",
        ),
    ] = None,
    config: Config = None,
    scheduler: Scheduler = None,
    cache: Cache = None,
    dicom: Annotated[bool, typer.Option("--dicom", help="Also export to DIR/dicom.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Train on one scanner, adapt to another, and write its maps and a report."""
    from prostate_da.files import cache_folder
    from prostate_da.report.terminal import headline, source_line
    from prostate_da.workflow.run import run as run_study

    result = run_study(
        manifest,
        source=source,
        target=target,
        out=out,
        also_train=also_train or (),
        config=config,
        scheduler=scheduler,
        cache=cache,
        dicom=dicom,
        overwrite=overwrite,
    )
    print_summary_findings(result.findings)
    print(result.scanner_change, *result.pipeline, source_line(result.source_held_out), sep="\n")
    if result.metrics:
        print(*headline(result.metrics), sep="\n")
    print(result.notice)
    print(f"Report:  {out / 'report.html'}")
    print(f"Maps:    {out / 'maps'} ({len(result.maps)})")
    if dicom and (out / "dicom").is_dir():
        print(f"DICOM:   {out / 'dicom'}")
    print(f"Model:   {out / 'model.pda'}")
    tables = ["ranking.csv", "candidates.csv", *["metrics.json"] * bool(result.metrics), "run.json"]
    print(f"Also:    {', '.join(tables)}")
    print(f"Cache:   {cache_folder(cache)} (safe to delete)")
