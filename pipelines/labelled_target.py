"""What labelling a few target patients gains, on real brains, with `--also-train`.

    python -m pipelines.labelled_target DATA [--out results/labelled_target]

DATA holds brain-two-sites/ with its manifest.csv. Every point scores the same patients.
"""

from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import typer

from pipelines.methods import experiment_on
from pipelines.protocol_changes import T2, altered, inverted, shaded
from pipelines.recipes import markdown_table
from prostate_da.files import write_text
from prostate_da.manifest.reading import read_manifest
from prostate_da.report.drawing import plot_area, report_style, save_figure

COUNTS = 0, 1, 3, 5
TARGETS = {"sound": [], "FLAIR inverted": [(inverted, T2)], "FLAIR shaded": [(shaded, T2)]}


def main(data: Path, out: Path = Path("results/labelled_target")) -> None:
    rows = read_manifest(data / "brain-two-sites" / "manifest.csv")
    exams, aucs = rows.of_scanner("DU")[::2], {}
    labelled = [exam.case for exam in exams[: max(COUNTS)]]
    scored = [exam.patient for exam in exams[max(COUNTS) :]]
    with TemporaryDirectory() as scratch:
        for name, steps in TARGETS.items():
            target = altered(exams, steps, Path(mkdtemp(dir=scratch)))
            experiment = experiment_on(rows.of_scanner("CS"), target, Path(scratch))
            trials = (experiment.trial(also_train=labelled[:n]).patient_aucs() for n in COUNTS)
            aucs[name] = [np.mean([trial[patient] for patient in scored]) for trial in trials]
    with report_style():
        figure, axes = plot_area("Target patients labelled, real brains", "Mean AUC per patient")
        for name, values in aucs.items():
            axes.plot(COUNTS, values, "o-", label=name)
        axes.legend()
        save_figure(out / "auc_against_labelled.png", figure)
    cells = ([name, *(f"{auc:.3f}" for auc in values)] for name, values in aucs.items())
    table = markdown_table(["patients labelled", *map(str, COUNTS)], cells)
    write_text(out / "auc_against_labelled.md", table)
    print(table)


if __name__ == "__main__":
    typer.run(main)
