"""Undoing a patient's move between sequences, as a shift by whole voxels.

The shift is that with the most mutual information with the T2, around the gland.
"""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage, special

from prostate_da.errors import Finding
from prostate_da.features.plane import WorkingPlane
from prostate_da.jit import kernel

MOST_MOVE_MM = 12.0
# Distortion and thick slices put the best match of a still patient up to about this far off.
LEAST_MOVE_MM = 2.6
# The evidence is clear if the match is at most these shares of the way from the usual shift's to
# the best: as the images lie, and at any shift that is far from the best.
MOST_IN_PLACE, MOST_ELSEWHERE = 0.5, 0.65
# The same, for the best match in the T2's own slice. It is 0.75 or more in real exams as they lie.
MOST_IN_OWN_SLICE = 0.65
FAR_MM = 4.0
LEAST_PEAK = 0.8  # Over the usual match, as a share of it. Unrelated images stay below this.
LEAST_PEAK_IN_OTHER_SLICE = 1.2  # More slices give chance more tries. Real exams have 1.4 or more.
LEAST_MASK_SLICES = 5  # Fewer may well match their neighbours better.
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
            mm = moved_mm[acquisition] = float(np.linalg.norm(shift * plane.spacing_mm))
            message = f"the {acquisition} lay {mm:.1f} mm from the T2, and was moved onto it"
            findings.append(Finding("note", message))
        elif names[0] == "adc" and not is_related:  # Other sequences may share little with a T2.
            findings.append(_UNRELATED_ADC)
    return images, moved_mm


def _shifted(image: np.ndarray, shift: Iterable[int]) -> np.ndarray:
    """Each voxel takes the value `shift` slices, rows and columns on. Edges are repeated."""
    for axis, voxels in enumerate(shift):
        if voxels:
            image = image.take(np.arange(image.shape[axis]) + voxels, axis, mode="clip")
    return image


class _ShiftSearch:
    def __init__(self, t2: np.ndarray, plane: WorkingPlane):
        self._slice_mm, self._pixel_mm = plane.spacing_mm[:2].tolist()
        is_thick = np.count_nonzero(plane.mask.any(axis=(1, 2))) >= LEAST_MASK_SLICES
        self._most_slices = int(MOST_MOVE_MM / self._slice_mm) if is_thick else 0
        width = 2 * round(SURROUNDINGS_MM / self._pixel_mm) + 1
        region = np.flatnonzero(ndimage.maximum_filter(plane.mask, width, axes=(1, 2)))
        picked = np.random.default_rng(0).permutation(len(region))[:VOXELS]
        self._voxels = np.unravel_index(np.sort(region[picked]), plane.shape)
        self._t2_bins = self._binned(t2)[self._voxels]
        self._entropy_terms = special.entr(np.arange(len(picked) + 1) / len(picked))

    def match(self, image: np.ndarray) -> tuple[np.ndarray | None, bool]:
        """The (slice, row, column) shift onto the T2, if that is clear, and whether any matches."""
        binned, step = self._binned(image), max(1, round(_COARSE_STEP_MM / self._pixel_mm))
        coarse = step * _square(int(MOST_MOVE_MM / self._pixel_mm / step))
        slices, overall = self._matching_slice(binned, coarse)
        fine = coarse[overall.argmax()] + _square(step)
        near = self._information(binned, slices, fine)
        best, usual = fine[near.argmax()], np.median(overall)
        peak = near.max() - usual
        is_related = bool(peak > LEAST_PEAK * usual)
        is_clear = (
            np.hypot(*best) * self._pixel_mm >= LEAST_MOVE_MM
            and overall[len(coarse) // 2] - usual < MOST_IN_PLACE * peak
            and overall[self._is_far(coarse - best)].max() - usual < MOST_ELSEWHERE * peak
        )
        shift = np.array([slices, *best * is_clear])
        return shift if is_related and shift.any() else None, is_related

    def _matching_slice(self, binned: np.ndarray, shifts: np.ndarray) -> tuple[int, np.ndarray]:
        """How many slices on the image clearly matches best, and its information at `shifts`."""
        own = self._information(binned, 0, shifts)
        likely = shifts[~self._is_far(shifts) | ~self._is_far(shifts - shifts[own.argmax()])]
        slices, highest = 0, own.max()
        for direction in -1, 1:
            for further in range(direction, direction * (self._most_slices + 1), direction):
                if (there := self._information(binned, further, likely).max()) <= highest:
                    break
                slices, highest = further, there
        best = self._information(binned, slices, shifts) if slices else own
        usual = np.median(best)
        peak = best.max() - usual
        is_clear = (
            abs(slices) * self._slice_mm >= LEAST_MOVE_MM
            and peak > LEAST_PEAK_IN_OTHER_SLICE * usual
            and own.max() - usual < MOST_IN_OWN_SLICE * peak
        )
        return (slices, best) if is_clear else (0, own)

    def _is_far(self, shifts: np.ndarray) -> np.ndarray:
        return np.asarray(np.hypot(*shifts.T) * self._pixel_mm >= FAR_MM)

    def _binned(self, image: np.ndarray) -> np.ndarray:
        """The image's detail by quantile, so that no change of contrast matters."""
        detail = image - ndimage.gaussian_filter(
            image, DETAIL_MM / self._pixel_mm, axes=(1, 2), truncate=2
        )
        edges = np.quantile(detail[self._voxels], np.arange(1, BINS) / BINS).astype(np.float32)
        return np.asarray((detail > edges[:, None, None, None]).sum(axis=0, dtype=np.uint8))

    def _information(self, binned: np.ndarray, slices: int, shifts: np.ndarray) -> np.ndarray:
        reach = int(np.abs(shifts).max())
        binned = _shifted(binned, [slices])
        padded = np.pad(binned, ((0, 0), (reach, reach), (reach, reach)), "edge")
        starts = np.ravel_multi_index(self._voxels, padded.shape).astype(np.uint64)
        counts = np.zeros((len(shifts), BINS, BINS), np.int32)
        offsets = (shifts + reach) @ [padded.shape[2], 1]
        _count_pairs(self._t2_bins, padded.ravel(), starts, offsets, counts)
        moving, fixed = np.einsum("sij->sj", counts), counts[:1].sum(axis=2)
        return self._entropy(moving) + self._entropy(fixed) - self._entropy(counts)

    def _entropy(self, counts: np.ndarray) -> np.ndarray:
        return self._entropy_terms.take(counts.reshape(len(counts), -1)).sum(axis=1)


def _square(reach: int) -> np.ndarray:
    return np.argwhere(np.ones((2 * reach + 1, 2 * reach + 1))) - reach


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
