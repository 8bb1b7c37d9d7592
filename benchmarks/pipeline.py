"""A simulated cohort of the paper's size, from files to maps and AUC, beside a plain script.

    python -m benchmarks.pipeline [MANIFEST]

Each side is a whole process on all cores. Ours has an empty feature cache and compiled kernels.
A manifest from `prostate-da simulate` saves the time that simulating takes.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from benchmarks.processes import SOURCE, TARGET, run_python, run_study, warm_up
from benchmarks.timing import Comparison, show, verdict
from prostate_da import Experiment
from prostate_da.simulation.cohort import simulate

PLAIN_SEQUENCES = ["t2", "adc", "dce"]
MOST_GIB = 2
# Each side draws its own 1,500 training voxels, so the check is on the mean over seeds.
SEEDS = 3
AUC_TOLERANCE = 0.03  # ITK's texture features are not all ours.


def measure(manifest: Path | None = None) -> list[Comparison]:
    warm_up()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        manifest = manifest or simulate(folder / "cohort", "paper")
        settings = {"preset": "paper", "sequences": PLAIN_SEQUENCES}
        (folder / "paper.yaml").write_text(yaml.safe_dump(settings))

        plain = run_python("-m", "benchmarks.plain_script", manifest, SOURCE, TARGET, folder)
        paper = run_study(manifest, folder / "paper", "--config", folder / "paper.yaml")
        default = run_study(manifest, folder / "default")
        default_aucs = _aucs(folder / "default")
        run_python("-m", "benchmarks.plain_script", manifest, SOURCE, TARGET, folder, str(SEEDS))
        experiment = Experiment(manifest, source=SOURCE, target=TARGET, cache=folder / "cache")
        trials = [experiment.trial(settings | {"seed": seed}).figures() for seed in range(SEEDS)]
        paper_aucs = np.mean([[t["auc_per_patient"], t["auc_pooled"]] for t in trials], axis=0)
        plain_aucs, exams = _aucs(folder), len(manifest.read_text("utf-8").splitlines()) - 1

    agrees = bool(np.abs(paper_aucs - plain_aucs).max() < AUC_TOLERANCE)
    return [
        Comparison(
            f"{exams} simulated exams, {work}",
            "plain script, paper recipe",
            plain.seconds,
            ours.seconds,
            target,
            f"AUC per patient {aucs[0]:.3f} against {plain_aucs[0]:.3f}, "
            f"pooled {aucs[1]:.3f} against {plain_aucs[1]:.3f}; "
            f"the recipes agree within {AUC_TOLERANCE}{verdict(agrees)}; "
            f"peak {ours.peak_gib:.2f} GiB (under {MOST_GIB}{verdict(ours.peak_gib < MOST_GIB)}) "
            f"against {plain.peak_gib:.2f}",
        )
        for work, ours, aucs, target in (
            ("paper recipe", paper, paper_aucs, 10),
            ("default settings, full report", default, default_aucs, 6),
        )
    ]


def _aucs(out: Path) -> np.ndarray:
    metrics = json.loads((out / "metrics.json").read_bytes())
    return np.array([metrics["voxel_auc_per_patient"], metrics["voxel_auc_pooled"]])


if __name__ == "__main__":
    show(measure(*map(Path, sys.argv[1:])))
