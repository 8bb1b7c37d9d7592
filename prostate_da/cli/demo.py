"""`prostate-da demo`."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_da.cli.options import Overwrite
from prostate_da.cli.run import run


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for everything.")] = Path(
        "demo-output"
    ),
    overwrite: Overwrite = False,
) -> None:
    """Simulate a small 1.5T and 3T cohort, and run on it."""
    from prostate_da.simulation.cohort import simulate

    manifest = simulate(out / "cohort", overwrite=overwrite)
    run(manifest, ["1.5T"], "3T", out, cache=out / "cache", overwrite=overwrite)
