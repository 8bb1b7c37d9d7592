"""The paper's prostate study, with its recipe, on any manifest whose target has labels.

    python -m pipelines.prostate MANIFEST [--source 1.5T] [--target 3T] [--out results/prostate]

It writes the table of adaptation methods, and the AUC against the number of features kept.
"""

from pathlib import Path

import typer
from matplotlib.figure import Figure

from pipelines.office_caltech import ORDER_COLOURS
from pipelines.recipes import PAPER, SHARES_KEPT, both_aucs, markdown_table
from prostate_da import Experiment
from prostate_da.adaptation.aligners import METHODS
from prostate_da.files import write_csv, write_text
from prostate_da.manifest.reading import read_manifest
from prostate_da.report.drawing import save_figure

CURVE_METHODS = ("scaling", "ot3")
CURVE_COLUMNS = ("adaptation", "order", "k", "auc_per_patient", "auc_pooled")


def method_table(experiment: Experiment) -> str:
    trials = {m: experiment.trial(PAPER | {"k": "all", "adaptation": m}).figures() for m in METHODS}
    rows = ([method, both_aucs(figures)] for method, figures in trials.items())
    return markdown_table(["adaptation, all features", "AUC per patient / pooled"], rows)


def curves(experiment: Experiment) -> list[tuple[str, str, int, float, float]]:
    rows = []
    for method in CURVE_METHODS:
        for order in ORDER_COLOURS:
            for k in SHARES_KEPT:
                changes = {"adaptation": method, "selection": order.replace(" ", "_"), "k": k}
                trial = experiment.trial(PAPER | changes)
                figures = trial.figures()
                aucs = figures["auc_per_patient"], figures["auc_pooled"]
                rows.append((method, order, trial.features_kept, *aucs))
    return rows


def curve_figure(rows: list[tuple[str, str, int, float, float]], title: str) -> Figure:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, len(CURVE_METHODS), sharey=True)
    for axes, method in zip(panels, CURVE_METHODS, strict=True):
        for order, colour in ORDER_COLOURS.items():
            points = [(k, auc) for *setting, k, auc, _ in rows if setting == [method, order]]
            axes.plot(*zip(*points, strict=True), "o-", color=colour, label=order)
        axes.set(title=f"adaptation: {method}", xlabel="features kept")
    panels[0].set_ylabel("AUC per patient")
    panels[0].legend()
    figure.suptitle(title, parse_math=False)
    return figure


def main(
    manifest: Path, source: str = "1.5T", target: str = "3T", out: Path = Path("results/prostate")
) -> None:
    experiment = Experiment(manifest, source=source, target=target)
    simulated = any(record.simulated for record in read_manifest(manifest).of_scanner(target))
    title = f"{source} to {target}, {'simulated' if simulated else 'real'} data"
    table, rows = f"{title}\n\n{method_table(experiment)}", curves(experiment)
    write_text(out / "methods.md", table)
    write_csv(out / "auc_against_features.csv", CURVE_COLUMNS, rows)
    save_figure(out / "auc_against_features.png", curve_figure(rows, title))
    print(table, f"Wrote the table, the curves and their figure to {out}", sep="\n")


if __name__ == "__main__":
    typer.run(main)
