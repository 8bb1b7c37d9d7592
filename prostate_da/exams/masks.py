"""An exam's gland, zones and lesions on its T2, and what makes each of them implausible."""

from collections.abc import Iterator, Sequence

import numpy as np

from prostate_da.errors import Finding, InputError
from prostate_da.exams.exam import Anatomy
from prostate_da.exams.headers import check_same_exam
from prostate_da.exams.outlines import Outlines
from prostate_da.exams.placing import connected_regions, place_labels
from prostate_da.imaging.geometry import (
    distances_outside_mm,
    in_standard_order,
    indices_at,
    nonzero_box,
)
from prostate_da.imaging.labels import Labels, read_labels
from prostate_da.imaging.resample import resample
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.records import ExamRecord

# Wide enough for one slice of a peripheral zone and for a whole brain.
_PLAUSIBLE_GLAND_ML = (1.0, 2000.0)
# With a volume outside those, voxels outside these show that the header's unit is wrong.
_PLAUSIBLE_VOXEL_MM = (0.15, 2.5)
_PLAUSIBLE_LESION_SHARE = 0.6  # A cancer seldom fills half its gland, but a zone often does.
_POSSIBLE_LESION_SHARE = 0.99
_FARTHEST_BEYOND_CROP_MM = 10.0
_LEAST_LESION_VOXELS = 10
_LEAST_SHARED_BORDER = 1 / 3
_LINE_UP = "Check that the two masks line up."


def read_gland(record: ExamRecord, t2_grid: Grid, findings: list[Finding]) -> np.ndarray:
    """The mask on `t2_grid`, whose first axis counts the slices."""
    labels = _read(record, "mask", t2_grid, findings)
    values, is_picked = labels.volume.data, record.mask and record.mask.selector
    if not is_picked and 0 < values.min() < values.max():
        raise InputError(
            f"the mask holds only {values.min()} to {values.max()}; expected 0 for the background",
            "Pick the gland's values, as in file#1 or file#1+2.",
        )
    mask = _placed_whole(labels, t2_grid, findings) != 0
    check_gland(mask, t2_grid, findings)
    return mask


def check_gland(mask: np.ndarray, grid: Grid, findings: list[Finding]) -> None:
    if not mask.any():
        raise InputError("the mask is empty; expected the gland", "Segment the gland again.")
    volume_ml = np.count_nonzero(mask) * grid.voxel_volume_mm3 / 1000
    least_ml, most_ml = _PLAUSIBLE_GLAND_ML
    if not least_ml <= volume_ml <= most_ml:
        sizes = " × ".join(f"{size:.3g}" for size in grid.spacing_mm[::-1])
        message = (
            f"the mask holds {round(volume_ml, 3):,g} mL, in voxels of {sizes} mm; "
            f"expected {least_ml:g} to {most_ml:,g} mL"
        )
        remedy = "Check that the cell names the gland, and that the voxel sizes are in millimetres."
        if not _PLAUSIBLE_VOXEL_MM[0] <= grid.spacing_mm.min() <= _PLAUSIBLE_VOXEL_MM[1]:
            raise InputError(message, remedy)
        findings.append(Finding("warning", message, remedy))
    slices = np.flatnonzero(mask.any(axis=(1, 2)))
    if skipped := np.ptp(slices) + 1 - len(slices):
        message = f"the mask is empty on {skipped} of the slices between its first and its last"
        findings.append(Finding("warning", message, "Fill between the slices that were drawn."))


def read_zones(
    record: ExamRecord, t2_grid: Grid, mask: np.ndarray, findings: list[Finding]
) -> np.ndarray:
    labels = _read(record, "zones", t2_grid, findings)
    if labels.volume.data.dtype != np.uint8:
        raise InputError(
            f"the zone labels reach {labels.volume.data.max()}; expected at most 255",
            "Number the zones from 1.",
        )
    zones = _placed_whole(labels, t2_grid, findings)
    if np.ptp(zones[mask]) == 0:
        message = f"the zones are {zones[mask][0]} all over the mask; expected two or more"
        remedy = "Name a file with the peripheral and transition zones, or leave it blank."
        findings.append(Finding("warning", message, remedy))
    return zones


def read_lesions(
    record: ExamRecord, anatomy: Anatomy, cancer_labels: Sequence[int], findings: list[Finding]
) -> Outlines:
    labels = _read(record, "lesions", anatomy.t2_grid, findings)
    volume = labels.volume
    if len(cancer_labels) and labels.are_stored_values:
        volume = _with_only(volume, cancer_labels, findings)
    placed = place_labels(volume, anatomy.t2_grid, findings)
    others = labels.other_lesions
    if others and _other_lesions(others, anatomy.t2_grid)[placed == 0].any():
        message = "the file has other segments that are named as lesions, and they count as benign"
        remedy = f"If they are cancer, add +{others.selector} to the lesions cell."
        findings.append(Finding("warning", message, remedy))
    on_t2 = in_standard_order(Volume(placed, anatomy.t2_grid))
    drawn = Outlines.of(on_t2.data)
    corner = indices_at(on_t2.grid, anatomy.grid.affine[:3, 3]).round().astype(int)
    outlines = Outlines(drawn.voxels - corner, drawn.grades * labels.are_stored_values)
    lesions = outlines.painted(anatomy.grid.shape)
    if placed.any():
        _refuse_cut_out(lesions, anatomy)
        _check_within_mask(Volume(on_t2.data != 0, on_t2.grid), anatomy, findings)
    cancer = lesions & anatomy.mask
    if (share := cancer.sum() / anatomy.mask.sum()) > _PLAUSIBLE_LESION_SHARE:
        message = f"lesions cover {share:.0%} of the mask"
        remedy = "Check that the lesions cell names neither the gland nor its zones."
        if share > _POSSIBLE_LESION_SHARE:
            raise InputError(f"{message}; expected a part of it", remedy)
        findings.append(Finding("warning", message, remedy))
    return outlines


def _read(record: ExamRecord, column: str, t2_grid: Grid, findings: list[Finding]) -> Labels:
    labels = read_labels(getattr(record, column), t2_grid, findings)
    is_segmentation = not labels.are_stored_values
    check_same_exam(record, column, labels.identity, findings, is_segmentation=is_segmentation)
    return labels


def _placed_whole(labels: Labels, t2_grid: Grid, findings: list[Finding]) -> np.ndarray:
    """The gland or its zones, with the voxels back that a lesion in the same file took from them.

    Editors paint a lesion over the gland. The hole would hide the cancer, or give it away. The
    lesions cell is not asked, so that a map is the same with and without labels.
    """
    placed = place_labels(labels.volume, t2_grid, findings)
    if labels.other_lesions is None:
        return placed
    holes = _cut_out(_other_lesions(labels.other_lesions, t2_grid), placed != 0)
    if holes.any():
        from scipy.ndimage import distance_transform_edt

        box = nonzero_box(holes, (1, 1, 1))
        nearest = distance_transform_edt(
            placed[box] == 0, t2_grid.spacing_mm.round(3), False, return_indices=True
        )
        placed[holes] = placed[box][tuple(nearest)][holes[box]]
        message = f"{holes.sum():,} voxels that a lesion segment was painted over are put back"
        findings.append(Finding("note", message))
    return placed


def _other_lesions(segments: Source, t2_grid: Grid) -> np.ndarray:
    try:
        return resample(read_labels(segments, t2_grid, []).volume, t2_grid, nearest=True) != 0
    except InputError:  # A faulty lesion is told where a lesions cell names it.
        return np.zeros(t2_grid.shape, bool)


def _cut_out(lesions: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The lesions that share no voxel with the mask, but much of their border within the slices."""
    from scipy.ndimage import binary_dilation

    holes = np.zeros_like(mask)
    for box, lesion in _each_lesion(lesions):
        if not mask[box][lesion].any():
            border = binary_dilation(lesion, np.ones((1, 3, 3))) & ~lesion
            if border.any() and mask[box][border].mean() >= _LEAST_SHARED_BORDER:
                holes[box] |= lesion
    return holes


def _each_lesion(lesions: np.ndarray) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
    """A box around all lesions, with each one's voxels in it. Specks are passed over."""
    if lesions.any():
        box = nonzero_box(lesions, (0, 1, 1))
        regions = connected_regions(lesions[box])
        for number in np.flatnonzero(np.bincount(regions.ravel())[1:] >= _LEAST_LESION_VOXELS):
            yield box, regions == number + 1


def _refuse_cut_out(lesions: np.ndarray, anatomy: Anatomy) -> None:
    if _cut_out(lesions, anatomy.mask).any():
        raise InputError(
            "a lesion is cut out of the mask, as when it is painted over the gland or a sequence "
            "has no values in it; expected the mask to include it",
            "Name both in the mask cell, as in file#Prostate+Lesion or file#1+2, or merge them.",
        )
    if anatomy.zones is not None and _cut_out(lesions & anatomy.mask, anatomy.zones != 0).any():
        raise InputError(
            "a lesion is cut out of the zones, which would give its label away to the classifier",
            "Name zones that include the lesion, or leave the zones cell blank.",
        )


def _check_within_mask(on_t2: Volume, anatomy: Anatomy, findings: list[Finding]) -> None:
    """A peripheral-zone mask rightly leaves out whole lesions, so only a far one is an error."""
    mask = resample(Volume(anatomy.mask, anatomy.grid), on_t2.grid, nearest=True)
    total, outside = np.count_nonzero(on_t2.data), np.count_nonzero(on_t2.data & ~mask)
    if not outside:
        return
    message = (
        f"{outside:,} of {total:,} lesion voxels ({outside / total:.1%}) lie outside the gland "
        "mask, or in a gap of the images, and get no score of their own"
    )
    if outside == total:
        positions_mm = on_t2.grid.positions_mm(np.argwhere(on_t2.data))
        if distances_outside_mm(anatomy.grid, positions_mm).min() > _FARTHEST_BEYOND_CROP_MM:
            raise InputError("the lesions lie far from the gland mask; expected in it", _LINE_UP)
        message += ", so no voxel counts as cancer and every lesion counts as missed"
        findings.append(Finding("warning", message, _LINE_UP))
    elif outside > total / 2:
        findings.append(Finding("warning", message, _LINE_UP))
    elif any(mask[box][lesion].mean() < 0.5 for box, lesion in _each_lesion(on_t2.data)):
        findings.append(Finding("warning", f"{message}, with most or all of one lesion", _LINE_UP))
    else:
        findings.append(Finding("note", message))


def _with_only(labels: Volume, cancer_labels: Sequence[int], findings: list[Finding]) -> Volume:
    is_cancer = np.isin(labels.data, cancer_labels)
    if labels.data.any() and not is_cancer.any():
        message = (
            f"its labels are {np.unique(labels.data[labels.data != 0]).tolist()}, and only "
            f"{list(cancer_labels)} count as cancer, so the exam is taken as benign"
        )
        findings.append(Finding("warning", message, "If it is not, add to the lesion labels."))
    return Volume(labels.data * is_cancer, labels.grid)
