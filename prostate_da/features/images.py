"""An exam's images on the working plane. Each step is done once, when first needed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prostate_da.errors import Finding
from prostate_da.features.dce import analyse_dce
from prostate_da.features.diffusion_score import denoised
from prostate_da.features.normalise import CONTRAST_LIMIT_SD, benign_tissue, standardise
from prostate_da.features.plane import WorkingPlane
from prostate_da.features.smoothing import MaskSmoother


@dataclass(frozen=True, eq=False)
class Scans:
    """An exam's arrays on one (slice, row, column) grid."""

    images: dict[str, np.ndarray]
    mask: np.ndarray
    spacing_mm: np.ndarray
    dce: np.ndarray | None = None
    dce_times_s: np.ndarray | None = None


class WorkingImages:
    """The image of the sequence `dce` is its early enhancement. `curves` also fits its curves."""

    def __init__(self, scans: Scans, spacing_mm: float, *, curves: bool = True):
        self.scans = scans
        self.sequences = [*scans.images, *["dce"] * (scans.dce is not None)]
        self.plane = WorkingPlane(scans.mask, scans.spacing_mm, spacing_mm)
        self.smoother = MaskSmoother(self.plane.mask, self.plane.spacing_mm)
        self.findings: list[Finding] = []
        self._curves = curves
        self._made: dict[tuple[str, str], np.ndarray] = {}

    @cached_property
    def dce_analysis(self) -> tuple[np.ndarray, np.ndarray | None]:
        dce, times_s, mask = self.scans.dce, self.scans.dce_times_s, self.scans.mask
        assert dce is not None and times_s is not None
        return analyse_dce(dce, times_s, mask, self.findings, curves=self._curves)

    @cached_property
    def reference(self) -> np.ndarray:
        """The region that images are referred to. With no ADC to find it by, the whole mask."""
        if "adc" not in self.sequences:
            return self.plane.mask
        return benign_tissue(self.denoised("adc"), self.plane.mask, self.plane.spacing_mm)

    def resampled(self, sequence: str) -> np.ndarray:
        image = self.dce_analysis[0] if sequence == "dce" else self.scans.images[sequence]
        return self._once("resampled", sequence, lambda: self.plane.resample(image))

    def denoised(self, sequence: str) -> np.ndarray:
        image = self.resampled(sequence)
        return self._once("denoised", sequence, lambda: denoised(image, self.plane.spacing_mm))

    def standardised(self, sequence: str) -> np.ndarray:
        image = self.resampled(sequence)
        return self._once("standardised", sequence, lambda: standardise(image, self.reference))

    def contrast(self, sequence: str) -> np.ndarray:
        """Each mask voxel's SDs from the reference."""
        values = self.standardised(sequence)[self.plane.mask]
        return np.clip(values, -CONTRAST_LIMIT_SD, CONTRAST_LIMIT_SD)

    def _once(self, step: str, sequence: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        if (step, sequence) not in self._made:
            self._made[step, sequence] = make()
        return self._made[step, sequence]
