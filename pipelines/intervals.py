"""How often the 95% intervals hold the truth, and how wide they are, from five patients up.

python -m pipelines.intervals [--cohorts 1000] [--real MANIFEST SOURCE TARGET]

Cohorts are drawn with replacement from a population, whose own figure is the truth. Populations
are simulated scores, or with --real the target's patients under the default model.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import typer
from scipy.special import expit, ndtr

from prostate_da import Experiment
from prostate_da.evaluation.detection import detection_statistics
from prostate_da.evaluation.intervals import Statistic, ratio_of_sums
from prostate_da.evaluation.lesions import Detections
from prostate_da.evaluation.roc import PairCounts, SortedScores, class_volumes

PATIENTS = (5, 10, 20, 40)
POPULATION = 2000
LOG_VOLUME_SD = 1.35  # PI-CAI's lesions: 0.24 to 7.6 mL from the 10th to the 90th percentile.

Measure = Callable[[np.ndarray], dict[str, Statistic]]


class Population(NamedTuple):
    """`wins[i, j]` has the pairs in which patient i's cancer outscores j's benign tissue."""

    wins: np.ndarray
    cancer: np.ndarray
    benign: np.ndarray

    @classmethod
    def of(cls, patients: list[list[SortedScores]]) -> Population:
        nothing = np.zeros(0)
        cancers = [[replace(exam, negatives=nothing) for exam in own] for own in patients]
        benigns = [[replace(exam, positives=nothing) for exam in own] for own in patients]
        wins = [[PairCounts.of([one + other]).own[0] for other in benigns] for one in cancers]
        return cls(np.array(wins), *np.array([class_volumes(own) for own in patients]).T)


def aucs(population: Population, drawn: np.ndarray) -> dict[str, Statistic]:
    wins = population.wins[np.ix_(drawn, drawn)]
    volumes = population.cancer[drawn], population.benign[drawn]
    pairs = PairCounts(wins.diagonal(), wins.sum(axis=1), wins.sum(axis=0), *volumes)
    return {"AUC, pooled": pairs.pooled_auc(), "AUC, per patient": pairs.mean_auc()}


def with_gains(ours: dict[str, Statistic], other: dict[str, Statistic]) -> dict[str, Statistic]:
    return ours | {f"gain in {name}": ours[name] - other[name] for name in ours}


def voxel_population(contrast: float, faint_share: float, seed: int = 2) -> Measure:
    """A patient's benign scores are N(offset, 1), and cancer's N(offset + lift, 1)."""
    rng = np.random.default_rng(seed)
    cancer, benign = rng.lognormal(0, [[LOG_VOLUME_SD], [0.5]], (2, POPULATION))
    offset, lift = rng.normal([[0], [contrast]], [[0.4], [contrast / 3]], (2, POPULATION))
    lift[rng.random(POPULATION) < faint_share] *= 0.15
    ours, noisier = (
        Population(
            np.outer(cancer, benign) * ndtr(((offset + own)[:, None] - offset) / sd), cancer, benign
        )
        for own, sd in ((lift, np.sqrt(2)), (rng.normal(lift, 0.4), np.sqrt(3)))
    )
    flagged = cancer * ndtr(offset + lift - 0.9 * contrast)

    def measure(drawn: np.ndarray) -> dict[str, Statistic]:
        sensitivity = ratio_of_sums(flagged[drawn], cancer[drawn])
        return with_gains(aucs(ours, drawn), aucs(noisier, drawn)) | {
            "voxel sensitivity": sensitivity
        }

    return measure


def lesion_population(lift: float, other_lift: float, seed: int = 2) -> Measure:
    """Each patient with cancer comes with a benign one. Two methods see the same tissue."""
    rng = np.random.default_rng(seed)

    def both_methods(lesions: int) -> list[Detections]:
        true, mimics = rng.normal(size=lesions), rng.normal(-1, 1, min(rng.poisson(1.5), 4))
        seen = []
        for own in lift, other_lift:
            hits = rng.normal(true + own, 0.6)
            hits, false_alarms = expit(hits) * (hits > -0.5), expit(rng.normal(mimics, 0.6))
            seen.append(
                Detections(tuple(hits), tuple(false_alarms), max([0, *hits, *false_alarms]))
            )
        return seen

    couples = [(both_methods(1 + (rng.random() < 0.1)), both_methods(0)) for _ in range(POPULATION)]

    def measure(drawn: np.ndarray) -> dict[str, Statistic]:
        patients = [patient for row in drawn for patient in couples[row]]
        ours, other = (detection_statistics([[each[n]] for each in patients]) for n in (0, 1))
        return with_gains(ours, other)

    return measure


def coverage(
    measure: Measure, population: int, patients: int, cohorts: int
) -> dict[str, tuple[float, float, float]]:
    """Each figure's truth, the share of intervals that hold it, and their median width."""
    rng = np.random.default_rng(0)
    drawn = [measure(rng.integers(population, size=patients)) for _ in range(cohorts)]
    results = {}
    for name, truth in measure(np.arange(population)).items():
        low, high = np.array([each[name].interval() or (np.nan, np.nan) for each in drawn]).T
        holds = (low <= truth.value) & (truth.value <= high)
        results[name] = truth.value, holds.mean(), np.nanmedian(high - low)
    return results


def main(cohorts: int = 1000, real: tuple[str, str, str] | None = None) -> None:
    if real:
        patients = Experiment(real[0], source=real[1], target=real[2]).trial().patients
        populations, size = {"real": partial(aucs, Population.of(patients))}, len(patients)
    else:
        size = POPULATION
        populations = {
            "moderate": voxel_population(1.5, 0),
            "good": voxel_population(3, 0),
            "good, a tenth faint": voxel_population(3, 0.1),
            "equal detectors": lesion_population(0.7, 0.7),
            "unequal detectors": lesion_population(1.8, 0.7),
        }
    print("| population | figure | truth |", *(f"{n} patients |" for n in PATIENTS))
    print("|---" * (3 + len(PATIENTS)) + "|")
    for population, measure in populations.items():
        results = [coverage(measure, size, patients, cohorts) for patients in PATIENTS]
        for name, (truth, _, _) in results[0].items():
            cells = (f"{each[name][1]:.0%}, {each[name][2]:.2f} |" for each in results)
            print(f"| {population} | {name} | {truth:.2f} |", *cells, flush=True)


if __name__ == "__main__":
    typer.run(main)
