"""`prostate-da rank`."""

from pathlib import Path
from typing import Annotated

import typer

from prostate_da.cli.options import Overwrite

MAX_PRINTED_ROWS = 200


def rank(
    source_table: Annotated[Path, typer.Argument(help="CSV, Parquet, NPZ or MAT; a row a sample.")],
    target_table: Annotated[Path, typer.Argument(help="The same features in the other domain.")],
    out: Annotated[Path | None, typer.Option(help="Write the ranking to this CSV file.")] = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            help="Draw the coupling and the most and least shifted features (PNG, SVG, PDF)."
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(help="A column that is not a feature. May be repeated.")
    ] = None,
    draws: Annotated[
        int | None,
        typer.Option(min=1, help="Average this many draws of rows. Default: 10 for large tables."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the draws.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Rank the features of two tables from most stable to most shifted."""
    from prostate_da.workflow.rank import rank as rank_tables

    result = rank_tables(
        source_table,
        target_table,
        out=out,
        plot=plot,
        ignore=ignore or (),
        draws=draws,
        seed=seed,
        overwrite=overwrite,
    )
    drawn = result.ranking.draws
    typer.echo(
        f"{result.source_rows:,} source and {result.target_rows:,} target rows, "
        f"{f'mean of {drawn} draws' if drawn > 1 else 'matched whole'}; most stable first"
    )
    typer.echo(f"{'rank':>5}  {'stability':>9}  {'spread':>8}  feature")
    lines = [
        f"{position:>5}  {stability:>9.3e}  {'-' if sd is None else f'{sd:.1e}':>8}  {name}"
        for name, position, stability, sd in result.rows()
    ]
    if len(lines) > MAX_PRINTED_ROWS:
        lines[20:-20] = [f"  ...  {len(lines) - 40:,} more, which --out writes"]
    typer.echo("\n".join([*lines, *map(str, result.findings)]))
    for path in filter(None, (out, plot)):
        typer.echo(f"Wrote {path}")
