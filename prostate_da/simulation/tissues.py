"""What each tissue is made of. docs/simulator.md says where the values come from."""

from typing import NamedTuple

import numpy as np


class Tissue(NamedTuple):
    """Numbers for one tissue, or arrays for a phantom. Relaxation times are those at 1.5T."""

    proton_density: float
    water_fraction: float  # the share of the signal that fat suppression leaves
    t1_ms: float
    t2_ms: float
    adc: float  # 10⁻⁶ mm²/s, between b = 0 and 800
    ktrans_per_min: float
    ve: float


PERIPHERAL_ZONE = Tissue(1.00, 1.0, 1550, 195, 1780, 0.10, 0.22)
TRANSITION_ZONE = Tissue(0.92, 1.0, 1320, 105, 1400, 0.20, 0.32)
GLANDULAR_NODULE = Tissue(1.00, 1.0, 1500, 165, 1700, 0.20, 0.28)
STROMAL_NODULE = Tissue(0.88, 1.0, 1200, 78, 1120, 0.32, 0.38)
CENTRAL_ZONE = Tissue(0.88, 1.0, 1250, 82, 1150, 0.14, 0.32)
FIBROMUSCULAR = Tissue(0.75, 1.0, 1100, 58, 1100, 0.07, 0.30)
DENSE_STROMA = Tissue(0.62, 1.0, 1000, 46, 950, 0.05, 0.30)  # low ADC, yet dark at high b
PROSTATITIS = Tissue(0.92, 1.0, 1300, 90, 1200, 0.25, 0.33)
LOW_GRADE_CANCER = Tissue(0.93, 1.0, 1300, 100, 1220, 0.18, 0.28)
HIGH_GRADE_CANCER = Tissue(0.93, 1.0, 1200, 74, 720, 0.36, 0.28)
CALCIFICATION = Tissue(0.15, 1.0, 1000, 40, 900, 0.02, 0.10)
FLUID = Tissue(1.00, 1.0, 3000, 600, 2800, 0.002, 0.20)
FAT = Tissue(0.90, 0.06, 340, 150, 500, 0.015, 0.10)  # T2 as a fast spin echo sees it
MARROW = Tissue(0.65, 0.12, 550, 85, 500, 0.04, 0.12)
MUSCLE = Tissue(0.75, 1.0, 1000, 42, 1400, 0.035, 0.12)
BOWEL_WALL = Tissue(0.80, 1.0, 1100, 65, 1300, 0.13, 0.30)
STOOL = Tissue(0.40, 1.0, 800, 60, 1100, 0.002, 0.20)
VEIN = Tissue(0.90, 0.4, 1400, 170, 1400, 0.22, 0.50)

# Standard deviations of the logarithm of each property.
BETWEEN_PATIENTS = Tissue(0.03, 0.0, 0.06, 0.15, 0.08, 0.28, 0.15)
# What all of one gland's tissues share, through age, hormones and blood supply.
WHOLE_GLAND = Tissue(0.0, 0.0, 0.04, 0.12, 0.08, 0.25, 0.10)
# More lumen means longer relaxation, freer diffusion and less perfused tissue, all at once.
WITH_LUMEN = Tissue(0.03, 0.0, 0.06, 0.24, 0.12, -0.10, -0.06)
WITH_PERFUSION = Tissue(0.0, 0.0, 0.0, 0.0, 0.0, 0.35, 0.12)
WITH_CELLULARITY = Tissue(0.0, 0.0, 0.0, 0.0, -0.09, 0.0, -0.04)


def log_values(tissue: Tissue) -> np.ndarray:
    return np.log(np.array(tissue, np.float32))


def varied(tissue: Tissue, rng: np.random.Generator) -> np.ndarray:
    """The logarithms of one patient's, or one nodule's, own values for a tissue."""
    deviation = rng.normal(0.0, BETWEEN_PATIENTS) + 0.5 * rng.normal() * np.array(WITH_LUMEN)
    return log_values(tissue) + deviation.astype(np.float32)
