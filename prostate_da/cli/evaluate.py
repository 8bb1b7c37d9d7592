"""`prostate-da evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_da.cli.options import Overwrite
from prostate_da.cli.printing import print_summary_findings


def evaluate(
    maps: Annotated[Path, typer.Argument(help="A run's folder, or maps named after their cases.")],
    manifest: Annotated[Path, typer.Argument(help="The manifest with the masks and lesions.")],
    out: Annotated[Path, typer.Option(help="The folder for the report.")],
    compare: Annotated[
        Path | None, typer.Option(help="A second folder of maps, to compare on the same voxels.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(help="For sensitivity, specificity and Dice. Default: the run's, else 0.5."),
    ] = None,
    scanner: Annotated[str | None, typer.Option(help="Use only this scanner's exams.")] = None,
    lesion_label: Annotated[
        list[int] | None,
        typer.Option(
            min=1, help="A label that is cancer; may be repeated. Default: the run's, else all."
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the ROC report for a folder of maps, ours or another tool's."""
    from prostate_da.report.terminal import headline
    from prostate_da.workflow.evaluate import evaluate as evaluate_maps

    result = evaluate_maps(
        maps,
        manifest,
        out,
        compare=compare,
        threshold=threshold,
        scanner=scanner,
        lesion_labels=lesion_label or (),
        overwrite=overwrite,
    )
    print_summary_findings(result.findings)
    if result.metrics:
        print(*headline(result.metrics), f"Wrote {out / 'metrics.json'}", sep="\n")
    print(f"Wrote {out / 'report.html'}")
