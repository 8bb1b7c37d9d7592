"""Who comes to be scanned: the sizes of glands and cancers, and how the glands have aged."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from prostate_da.simulation.scanners import SOURCE, TARGET, Scanner

# The paper's mask voxels an exam, and the share of them that is cancer.
PAPER_GLAND_VOXELS = {SOURCE.name: 419_348 / 49, TARGET.name: 987_396 / 41}
PAPER_CANCER_SHARE = 0.135
PAPER_BENIGN_RATE = 0.15
# From PI-CAI's 1,500 label sets. Volumes are the 10th, 50th and 90th percentiles.
CLINIC_GLAND_ML = 30, 57, 112
CLINIC_LESION_ML = 0.24, 1.07, 7.6
CLINIC_CANCER_RATE = 0.28
CLINIC_ONE_LESION_RATE = 0.93
MAX_CANCER_SHARE = 0.5


@dataclass(frozen=True)
class Patient:
    """With no `lesion_count`, a cancer has one to three foci.

    An `aged` gland has larger nodules that squeeze its peripheral zone, and denser stroma.
    """

    gland_mm3: float
    cancer_share: float
    lesion_count: int | None = None
    aged: bool = False


def paper_patients(count: int, scanner: Scanner, rng: np.random.Generator) -> list[Patient]:
    """Men who had their prostate removed, scaled so that every cohort has the paper's means."""
    sizes = np.clip(rng.lognormal(0, 0.28, count), 0.6, 1.9)
    voxels = sizes / sizes.mean() * PAPER_GLAND_VOXELS[scanner.name]
    glands_mm3 = voxels * scanner.t2.pixel_mm**2 * scanner.slice_mm
    shares = rng.gamma(1.8, size=count) + 0.05
    shares[rng.choice(count, round(PAPER_BENIGN_RATE * count), replace=False)] = 0
    for _ in range(10):  # Capping lowers the mean, so scale and cap in turn.
        shares *= PAPER_CANCER_SHARE / np.average(shares, weights=sizes)
        shares = np.minimum(shares, MAX_CANCER_SHARE)
    return list(map(Patient, glands_mm3.tolist(), shares.tolist(), strict=True))


def clinic_patients(count: int, scanner: Scanner, rng: np.random.Generator) -> list[Patient]:
    """Men referred on suspicion of cancer, of whom most have none."""
    glands_ml = _volumes_ml(CLINIC_GLAND_ML, count, rng)
    with_cancer = max(round(CLINIC_CANCER_RATE * count), 1)
    cancers_ml = np.zeros(count)
    cancers_ml[:with_cancer] = _volumes_ml(CLINIC_LESION_ML, with_cancer, rng)
    shares = np.minimum(rng.permutation(cancers_ml) / glands_ml, MAX_CANCER_SHARE)
    lesion_counts = 1 + (rng.random(count) > CLINIC_ONE_LESION_RATE)
    return [
        Patient(1000 * float(gland_ml), float(share), int(lesions), aged=True)
        for gland_ml, share, lesions in zip(glands_ml, shares, lesion_counts, strict=True)
    ]


POPULATIONS: dict[str, Callable[[int, Scanner, np.random.Generator], list[Patient]]] = {
    "paper": paper_patients,
    "clinic": clinic_patients,
}


def _volumes_ml(
    percentiles_ml: tuple[float, float, float], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Log-normal on each side of the median, at even quantiles so that any cohort is typical."""
    low, median, high = np.log(percentiles_ml)
    quantiles = np.clip((np.arange(count) + 0.5) / count, 0.02, 0.98)
    steps = ndtri(quantiles) / ndtri(0.9)
    return rng.permutation(
        np.exp(median + steps * np.where(steps < 0, median - low, high - median))
    )
