"""Undoing a patient's move between sequences, as a shift within the slice.

The shift is that with the most mutual information with the T2, around the gland.
"""

import numpy as np
from scipy import ndimage

from prostate_da.errors import Finding
from prostate_da.features.plane import WorkingPlane
from prostate_da.jit import kernel

MOST_MOVE_MM = 12.0
# Distortion and thick slices put the best match of a still patient up to about this far off.
LEAST_MOVE_MM = 2.6
# The evidence is clear if the match is at most these shares of the way from the usual shift's to
# the best: as the images lie, and at any shift that is far from the best.
MOST_IN_PLACE, MOST_ELSEWHERE = 0.5, 0.65
FAR_MM = 4.0
LEAST_PEAK = 0.8  # Over the usual match, as a share of it. Unrelated images stay below this.
SURROUNDINGS_MM = 8.0  # The capsule is the clearest landmark.
# Only finer detail is compared. Broad patches, such as fat or shading, also match by chance.
DETAIL_MM = 4.0
BINS = 16
VOXELS = 6000
_COARSE_STEP_MM = 1.6
# One acquisition. The ADC leads, as a high-b image shows too little anatomy.
_DIFFUSION = ("adc", "dwi")
_UNRELATED_ADC = Finding(
    "warning",
    "the ADC's anatomy does not match the T2's, so it is very noisy, misplaced or of another exam",
    "Check its patient and the order of its slices with `prostate-da check --sheets`.",
)


def without_motion(
    images: dict[str, np.ndarray], plane: WorkingPlane, findings: list[Finding]
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """The images, and the mm by which any acquisition was moved. A DCE has time last."""
    acquisitions = {name: [name] for name in images if name not in ("t2", *_DIFFUSION)}
    if diffusion := [name for name in _DIFFUSION if name in images]:
        acquisitions["diffusion"] = diffusion
    images, moved_mm, search = dict(images), {}, _ShiftSearch(images["t2"], plane)
    for acquisition, names in acquisitions.items():
        leading = images[names[0]]
        if leading.ndim > 3:
            leading = np.einsum("...t->...", leading)  # `sum` is slow along a short last axis.
        shift, is_related = search.match(leading)
        if shift is not None:
            images |= {name: _shifted(images[name], shift) for name in names}
            mm = moved_mm[acquisition] = float(np.hypot(*shift) * plane.spacing_mm[1])
            message = f"the {acquisition} lay {mm:.1f} mm from the T2, and was moved onto it"
            findings.append(Finding("note", message))
        elif names[0] == "adc" and not is_related:  # Other sequences may share little with a T2.
            findings.append(_UNRELATED_ADC)
    return images, moved_mm


def _shifted(image: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Each pixel takes the value that lies `shift` rows and columns on. Edges are repeated."""
    for axis, pixels in zip((1, 2), shift, strict=True):
        image = image.take(np.arange(image.shape[axis]) + pixels, axis, mode="clip")
    return image


class _ShiftSearch:
    def __init__(self, t2: np.ndarray, plane: WorkingPlane):
        self._pixel_mm = float(plane.spacing_mm[1])
        width = 2 * round(SURROUNDINGS_MM / self._pixel_mm) + 1
        region = np.flatnonzero(ndimage.maximum_filter(plane.mask, width, axes=(1, 2)))
        picked = np.random.default_rng(0).permutation(len(region))[:VOXELS]
        self._voxels = np.unravel_index(np.sort(region[picked]), plane.shape)
        self._t2_bins = self._binned(t2)[self._voxels]

    def match(self, image: np.ndarray) -> tuple[np.ndarray | None, bool]:
        """The (row, column) shift onto the T2, if that is clear, and whether any shift matches."""
        binned, step = self._binned(image), max(1, round(_COARSE_STEP_MM / self._pixel_mm))
        coarse = step * _square(int(MOST_MOVE_MM / self._pixel_mm / step))
        overall = self._information(binned, coarse)
        fine = coarse[overall.argmax()] + _square(step)
        near = self._information(binned, fine)
        best, usual = fine[near.argmax()], np.median(overall)
        peak, is_far = near.max() - usual, np.hypot(*(coarse - best).T) * self._pixel_mm >= FAR_MM
        is_related = bool(peak > LEAST_PEAK * usual)
        is_clear = (
            np.hypot(*best) * self._pixel_mm >= LEAST_MOVE_MM
            and is_related
            and overall[len(coarse) // 2] - usual < MOST_IN_PLACE * peak
            and overall[is_far].max() - usual < MOST_ELSEWHERE * peak
        )
        return best if is_clear else None, is_related

    def _binned(self, image: np.ndarray) -> np.ndarray:
        """The image's detail by quantile, so that no change of contrast matters."""
        detail = image - ndimage.gaussian_filter(
            image, DETAIL_MM / self._pixel_mm, axes=(1, 2), truncate=2
        )
        edges = np.quantile(detail[self._voxels], np.arange(1, BINS) / BINS).astype(np.float32)
        return np.asarray((detail > edges[:, None, None, None]).sum(axis=0, dtype=np.uint8))

    def _information(self, binned: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        reach = int(np.abs(shifts).max())
        padded = np.pad(binned, ((0, 0), (reach, reach), (reach, reach)), "edge")
        starts = np.ravel_multi_index(self._voxels, padded.shape).astype(np.uint64)
        counts = np.zeros((len(shifts), BINS, BINS), np.int32)
        offsets = (shifts + reach) @ [padded.shape[2], 1]
        _count_pairs(self._t2_bins, padded.ravel(), starts, offsets, counts)
        joint = counts / len(self._t2_bins)
        return _entropy(joint.sum(axis=1)) + _entropy(joint.sum(axis=2)) - _entropy(joint)


def _square(reach: int) -> np.ndarray:
    return np.argwhere(np.ones((2 * reach + 1, 2 * reach + 1))) - reach


def _entropy(shares: np.ndarray) -> np.ndarray:
    shares = shares.reshape(len(shares), -1)
    return -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=1)


@kernel
def _count_pairs(
    fixed: np.ndarray,
    moving: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
) -> None:
    for index in range(len(offsets)):
        shifted, joint = moving[offsets[index] :], counts[index]
        for voxel in range(len(fixed)):
            joint[fixed[voxel], shifted[starts[voxel]]] += 1
