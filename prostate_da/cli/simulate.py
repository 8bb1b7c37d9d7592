"""`prostate-da simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_da.cli.options import Overwrite


def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder for the cohort.")],
    size: Annotated[
        str, typer.Option(metavar="demo|paper", help="18 exams, or the paper's 90.")
    ] = "demo",
    population: Annotated[
        str,
        typer.Option(metavar="paper|clinic", help="Most patients have cancer, or most have none."),
    ] = "paper",
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same cohort.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a simulated cohort from the scanners 1.5T and 3T, with its manifest."""
    from prostate_da.simulation.cohort import simulate as simulate_cohort

    manifest = simulate_cohort(folder, size, seed, population=population, overwrite=overwrite)
    print(f"Wrote {manifest}")
