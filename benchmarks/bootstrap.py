"""The bootstrap over patients: its cost beside scikit-learn's AUC, and how often it covers.

All data here is simulated: binormal scores, with an offset and a contrast for each patient.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

from benchmarks.timing import Comparison, show, timed
from prostate_da.evaluation.bootstrap import draw_patients
from prostate_da.evaluation.roc import PairCounts, SortedScores


@dataclass(frozen=True)
class Population:
    """A patient's benign scores are N(offset, 1), and cancer scores N(offset + contrast, 1)."""

    name: str
    contrast: float
    contrast_sd: float
    log_lesion_size_sd: float
    offset_sd: float = 0.4
    benign_share: float = 0.25

    def patient(self, rng: np.random.Generator, voxels: int) -> tuple[np.ndarray, np.ndarray]:
        """The scores and truth of one patient with about `voxels` benign voxels."""
        benign = int(voxels * rng.lognormal(0, 0.4))
        cancer = 1 + int(0.15 * voxels * rng.lognormal(0, self.log_lesion_size_sd))
        truth = np.arange(benign + cancer * (rng.random() > self.benign_share)) >= benign
        contrast = rng.normal(self.contrast, self.contrast_sd)
        return rng.normal(rng.normal(0, self.offset_sd) + contrast * truth), truth

    def true_aucs(self, noise_sd: float = 0) -> np.ndarray:
        """Pooled and per patient, after adding noise to every score."""
        within = 2 + 2 * noise_sd**2 + self.contrast_sd**2
        return ndtr(self.contrast / np.sqrt([within + 2 * self.offset_sd**2, within]))


POPULATIONS = (
    Population("moderate", contrast=1.5, contrast_sd=0.6, log_lesion_size_sd=0.6),
    Population("moderate, very unequal lesions", 1.5, 0.6, 1.0),
    Population("good", contrast=3.0, contrast_sd=0.9, log_lesion_size_sd=0.6),
    Population("good, very unequal lesions", 3.0, 0.9, 1.0),
)


def coverage(population: Population, patients: int, cohorts: int) -> np.ndarray:
    """The share of intervals that hold the truth: of the pooled and the per-patient AUC, then of
    their paired differences from a noisier copy of the scores."""
    rng = np.random.default_rng(0)
    weights = draw_patients(patients)
    truths = [*population.true_aucs(), *(population.true_aucs() - population.true_aucs(0.7))]
    covered = np.zeros(4)
    for _ in range(cohorts):
        cohort = [population.patient(rng, voxels=200) for _ in range(patients)]
        clean = PairCounts.of([[SortedScores.split(*patient)] for patient in cohort])
        noisy = PairCounts.of([[SortedScores.split(rng.normal(s, 0.7), y)] for s, y in cohort])
        pooled, mean = clean.pooled_auc(weights), clean.mean_auc(weights)
        found = pooled, mean, pooled - noisy.pooled_auc(weights), mean - noisy.mean_auc(weights)
        for index, (statistic, truth) in enumerate(zip(found, truths, strict=True)):
            interval = statistic.interval()
            covered[index] += interval is not None and interval[0] <= truth <= interval[1]
    return covered / cohorts


def measure() -> list[Comparison]:
    rng = np.random.default_rng(0)
    cohort = [POPULATIONS[0].patient(rng, voxels=20_500) for _ in range(41)]
    cohort = [(scores.astype(np.float32), truth) for scores, truth in cohort]
    scores, truth = map(np.concatenate, zip(*cohort, strict=True))

    def bootstrap() -> float | None:
        pairs = PairCounts.of([[SortedScores.split(*patient)] for patient in cohort])
        weights = draw_patients(len(cohort))
        pooled = pairs.pooled_auc(weights)
        assert pooled.interval() and pairs.mean_auc(weights).interval()
        return pooled.value

    ours, ours_s = timed(bootstrap, repeats=3)
    peers, peer_s = timed(lambda: [roc_auc_score(truth, scores) for _ in range(10)])
    difference = abs(ours - peers[0])
    assert difference < 1e-9, f"the AUCs differ by {difference}"
    work = f"1,000 bootstrap draws over {len(scores):,} simulated voxels"
    peer = "10 calls of scikit-learn's roc_auc_score"
    return [Comparison(work, peer, peer_s, ours_s, 1, f"AUC within {difference:.0e}")]


def show_coverage() -> None:
    print("\n| population | true pooled AUC | patients | pooled | per patient ", end="")
    print("| pooled difference | per-patient difference |\n" + "|---" * 7 + "|")
    for population in POPULATIONS:
        for patients in (20, 40):
            shares = " | ".join(f"{share:.1%}" for share in coverage(population, patients, 1000))
            true_auc = population.true_aucs()[0]
            print(f"| {population.name} | {true_auc:.2f} | {patients} | {shares} |", flush=True)


if __name__ == "__main__":
    show(measure())
    show_coverage()
