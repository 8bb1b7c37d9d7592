"""An exam's images on the working plane. Each step is done once, when first needed."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from prostate_da.features.diffusion_score import denoised, diffusion_score
from prostate_da.features.normalise import CONTRAST_LIMIT_SD, benign_tissue, standardise
from prostate_da.features.plane import WorkingPlane
from prostate_da.features.smoothing import MaskSmoother


class WorkingImages:
    """`resampled` has an image for each sequence. That of `dce` is its early enhancement.

    `curves` has the DCE's curve features, a row for each voxel of the plane's mask.
    """

    def __init__(
        self,
        plane: WorkingPlane,
        resampled: dict[str, np.ndarray],
        curves: np.ndarray | None = None,
    ):
        self.plane, self.resampled, self.curves = plane, resampled, curves
        self.smoother = MaskSmoother(plane.mask, plane.spacing_mm)
        self._made: dict[tuple[str, str], np.ndarray] = {}

    @cached_property
    def reference(self) -> np.ndarray:
        """The region that images are referred to. With no ADC to find it by, the whole mask."""
        if "adc" not in self.resampled:
            return self.plane.mask
        return benign_tissue(self.denoised("adc"), self.plane.mask, self.plane.spacing_mm)

    def denoised(self, sequence: str) -> np.ndarray:
        image = self.resampled[sequence]
        return self._once("denoised", sequence, lambda: denoised(image, self.plane.spacing_mm))

    def standardised(self, sequence: str) -> np.ndarray:
        image = self.resampled[sequence]
        return self._once("standardised", sequence, lambda: standardise(image, self.reference))

    def contrast(self, sequence: str) -> np.ndarray:
        """Each mask voxel's SDs from the reference."""
        values = self.standardised(sequence)[self.plane.mask]
        return np.clip(values, -CONTRAST_LIMIT_SD, CONTRAST_LIMIT_SD)

    def diffusion_log_odds(self) -> np.ndarray:
        """The untrained score, on the whole plane."""
        images = {name: self.denoised(name) for name in self.resampled if name in ("adc", "dwi")}
        return diffusion_score(images, self.reference)

    def _once(self, step: str, sequence: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        if (step, sequence) not in self._made:
            self._made[step, sequence] = make()
        return self._made[step, sequence]
