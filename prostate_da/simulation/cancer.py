"""Cancers of varied size, grade and density, outlined as a pathologist would outline them."""

import numpy as np

from prostate_da.simulation import tissues
from prostate_da.simulation.gland import Gland
from prostate_da.simulation.lattice import ramp
from prostate_da.simulation.populations import Patient

PERIPHERAL_ORIGIN_RATE = 0.75


def add_cancer(
    gland: Gland, patient: Patient, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Grow one to three lesions. Return their outline, and the share of each voxel replaced."""
    outline = np.zeros_like(gland.inside)
    replaced = np.zeros_like(gland.level)
    if patient.cancer_share == 0:
        return outline, replaced
    sizes = rng.dirichlet([4.0, 1.5, 1.0][: patient.lesion_count or rng.integers(1, 4)])
    for voxels in np.ceil(sizes * patient.cancer_share * gland.inside.sum()).astype(int):
        level = _grow(gland, gland.inside & ~outline, voxels, rng)
        volume_cc = voxels * np.prod(gland.lattice.spacing_mm) / 1000
        # Larger cancers tend to be of higher grade.
        grade = float(np.clip(rng.normal(0.4 + 0.1 * np.log(volume_cc), 0.27), 0, 1))
        low, high = (
            tissues.varied(t, rng) for t in (tissues.LOW_GRADE_CANCER, tissues.HIGH_GRADE_CANCER)
        )
        share = _density(gland, level, grade, rng)
        gland.blend(low + grade * (high - low), share)
        outline |= gland.inside & (level <= 1)
        replaced = np.maximum(replaced, share)
    return outline, replaced


def _grow(gland: Gland, free: np.ndarray, voxels: int, rng: np.random.Generator) -> np.ndarray:
    """A level that is 0 where the lesion began, and at most 1 in `voxels` of the free voxels."""
    if rng.random() < PERIPHERAL_ORIGIN_RATE:
        origin, beyond_zone = gland.peripheral, ramp(gland.inner_level, 1.05, 0.8)
    else:
        origin = gland.transition & (gland.position_mm[1] < 0)
        beyond_zone = ramp(gland.inner_level, 0.95, 1.2)
    level = gland.distance(gland.random_point_mm(origin, rng), rng.lognormal(0, 0.2, 3))
    # The border between the zones slows a tumour, so that it spreads along the capsule first.
    level *= np.exp(0.15 * gland.field(4, rng)) * (1 + 0.7 * beyond_zone)
    return level / max(np.partition(level[free], voxels)[voxels], 1e-3)


def _density(gland: Gland, level: np.ndarray, grade: float, rng: np.random.Generator) -> np.ndarray:
    """Tumour thins out among normal glands at its margin and in patches, so MRI undersizes it."""
    # An outline carried over from histology also misses the tumour's true border here and there.
    true_level = level * np.exp(0.15 * gland.field(6, rng))
    margin = ramp(true_level, 1.15, rng.uniform(0.6, 0.95))
    patches = np.clip(0.72 + 0.35 * grade + 0.22 * gland.field(4, rng), 0.1, 1)
    return margin * patches
