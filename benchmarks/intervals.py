"""The cost of both voxel AUCs with their intervals, beside scikit-learn's AUC. Simulated scores."""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.timing import Comparison, show, timed
from prostate_da.evaluation.roc import PairCounts, SortedScores

PATIENTS, VOXELS = 41, 25_000


def measure() -> list[Comparison]:
    rng = np.random.default_rng(0)
    truth = rng.random((PATIENTS, VOXELS)) < 0.1
    scores = rng.normal(1.5 * truth + rng.normal(0, 0.4, (PATIENTS, 1))).astype(np.float32)

    def with_intervals() -> float:
        pairs = PairCounts.of(
            [[SortedScores.split(*own)] for own in zip(scores, truth, strict=True)]
        )
        assert pairs.pooled_auc().interval() and pairs.mean_auc().interval()
        return pairs.pooled_auc().value

    ours, ours_s = timed(with_intervals, repeats=3)
    peer, peer_s = timed(lambda: roc_auc_score(truth.ravel(), scores.ravel()), repeats=3)
    difference = abs(ours - peer)
    assert difference < 1e-9, f"the AUCs differ by {difference}"
    work = f"both AUCs of {scores.size:,} simulated voxels, with intervals"
    name = "one call of scikit-learn's roc_auc_score"
    return [Comparison(work, name, peer_s, ours_s, 1, f"AUC within {difference:.0e}")]


if __name__ == "__main__":
    show(measure())
