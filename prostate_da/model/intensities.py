"""The little of an exam by which two scanners' sequences are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from prostate_da.features.context import GlandContext
from prostate_da.features.corrections import Correction, shading_terms
from prostate_da.features.images import WorkingImages
from prostate_da.features.polarity import gland_brightness

VOXELS = 3000
POSITIONS = "depth", "posterior", "lateral"
# Detail finer than this is compared between slices. Shading is coarser.
DETAIL_MM = 4.0


@dataclass(frozen=True, eq=False)
class Intensities:
    """Each sequence's denoised `values` at some mask voxels, and where these lie.

    `coherence` is the correlation of a sequence's detail between neighbouring slices. Anatomy
    goes on into the next slice, and noise does not. `dwi_brightness` is the gland's, if there is a
    high-b image.
    """

    values: dict[str, np.ndarray]
    shading_terms: list[np.ndarray]
    positions: np.ndarray
    coherence: dict[str, float]
    dwi_brightness: float

    @classmethod
    def of(cls, images: WorkingImages) -> Intensities:
        mask = images.plane.mask
        rows = np.random.default_rng(0).permutation(np.count_nonzero(mask))[:VOXELS]
        return cls(
            {name: images.denoised(name)[mask][rows].astype(float) for name in images.resampled},
            [term[mask][rows] for term in shading_terms(mask)],
            GlandContext(images.smoother).position_block(POSITIONS)[rows],
            {name: _coherence(images, name) for name in images.resampled},
            gland_brightness(images.resampled["dwi"], mask) if "dwi" in images.resampled else 0.0,
        )

    def corrected(self, corrections: Sequence[Correction]) -> Intensities:
        values = dict(self.values)
        for each in corrections:
            values[each.sequence] = each.of_values(values, self.shading_terms)
        return replace(self, values=values)


def _coherence(images: WorkingImages, sequence: str) -> float:
    """0 for a blank image, or for a mask of one slice."""
    # Unsmoothed across slices, as that would make noise coherent too.
    image, mask = images.resampled[sequence][:, ::2, ::2], images.plane.mask[:, ::2, ::2]
    sigma = DETAIL_MM / 2 / images.plane.spacing_mm[1]
    fine, coarse = (ndimage.gaussian_filter(image, s, axes=(1, 2)) for s in (sigma / 4, sigma))
    both = mask[1:] & mask[:-1]
    above, below = (fine - coarse)[1:][both].astype(float), (fine - coarse)[:-1][both].astype(float)
    if np.ptp(image[mask] if mask.any() else 0) == 0 or not (above.any() and below.any()):
        return 0.0
    return float(above @ below / np.sqrt((above @ above) * (below @ below)))
