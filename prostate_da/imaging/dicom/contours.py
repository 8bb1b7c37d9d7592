"""The contours of an RTSTRUCT, filled into voxels."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement

from prostate_da.errors import Finding, InputError
from prostate_da.imaging.dicom import tags
from prostate_da.imaging.dicom.planes import (
    SAME_PLANE_MM,
    THICK_SLICE_MM,
    Drawing,
    are_spaced_by,
    gaps_between_mm,
    plane_spacing_mm,
    slice_step_mm,
)
from prostate_da.imaging.dicom.traced import near_outline
from prostate_da.imaging.guards import COPY_AGAIN
from prostate_da.imaging.segments import Segment
from prostate_da.imaging.volume import Grid

# Moves voxel centres off any edge or slab boundary that passes exactly through them.
_NUDGE_MM = np.array([0.0011, 0.0017, 0.0023])
_FLAT_MM = 0.2
_XOR = "CLOSEDPLANAR_XOR"
# The last is not in the standard. Some planning systems give it to the outlines they interpolate.
_CLOSED = ("CLOSED_PLANAR", _XOR, "INTERPOLATED_PLANAR")
_MOST_CANCELLED_SHARE = 0.3
_OUTLINE_IT = "Outline it with closed contours, or export it as a DICOM SEG or a NIfTI mask."


class Contour(NamedTuple):
    kind: str
    points_mm: np.ndarray

    @property
    def is_outline(self) -> bool:
        meets_itself = np.array_equal(self.points_mm[0], self.points_mm[-1])
        is_closed = self.kind in _CLOSED or (self.kind == "OPEN_PLANAR" and meets_itself)
        return is_closed and len(self.points_mm) >= 3


def read_contours(dataset: Dataset) -> dict[int, list[Contour]]:
    """The contours of each structure, by its number."""
    stored = dataset.get_item("ROIContourSequence")
    if isinstance(stored, RawDataElement) and len(stored.value or b"") < stored.length:
        raise InputError("the file is truncated: it ends within its contours", COPY_AGAIN)
    contours: dict[int, list[Contour]] = {}
    for structure in dataset.ROIContourSequence:
        contours.setdefault(int(structure.ReferencedROINumber), []).extend(
            Contour(tags.text(item, "ContourGeometricType").upper(), np.reshape(points, (-1, 3)))
            for item in structure.get("ContourSequence") or []
            if (points := tags.numbers(item, "ContourData"))
        )
    return contours


def structure_drawing(
    segment: Segment,
    contours: dict[int, list[Contour]],
    reference: Grid,
    findings: list[Finding],
    rim_mm: float,
) -> Drawing | None:
    """None for a structure with no contour. Each has its own planes, as on the T2 or the ADC."""
    if not contours.get(segment.number):
        return None
    outlines = _outlines(segment, contours[segment.number], findings)
    axes = _plane_axes(segment, outlines)
    normal = axes[2]
    heights_mm = _heights_mm(outlines, normal)
    likely_mm = [*_spacings_mm(contours, heights_mm, normal), slice_step_mm(reference, normal)]
    spacing_mm = plane_spacing_mm(heights_mm, likely_mm)
    if spacing_mm > max(1.5 * likely_mm[0], THICK_SLICE_MM):
        message = (
            f"{segment.name!r} is outlined only every {spacing_mm:.1f} mm, so each outline is "
            "taken to be that thick"
        )
        findings.append(Finding("warning", message, "Outline it on every slice."))
    points_mm = np.concatenate([outline.points_mm for outline in outlines])
    reaches_mm = (
        np.array(list(product((-1, 1), repeat=3))) * [rim_mm, rim_mm, spacing_mm / 2] @ axes
    )
    corners_mm = np.concatenate([points_mm + reach_mm for reach_mm in reaches_mm])
    fill = partial(_fill, segment, outlines, axes, spacing_mm, rim_mm, findings)
    return Drawing(corners_mm, normal, spacing_mm, fill)


def _outlines(segment: Segment, contours: list[Contour], findings: list[Finding]) -> list[Contour]:
    outlines = [contour for contour in contours if contour.is_outline]
    others = [contour for contour in contours if not contour.is_outline]
    if lines := [contour for contour in others if len(contour.points_mm) >= 3]:
        raise InputError(
            f"the structure {segment.name!r} has contours of the type {lines[0].kind!r}; "
            "expected closed outlines",
            _OUTLINE_IT,
        )
    if not outlines:
        message = f"the structure {segment.name!r} has only points; expected closed outlines"
        raise InputError(message, _OUTLINE_IT)
    if others:
        message = (
            f"{len(others)} of the {len(contours)} contours of {segment.name!r} are only points, "
            "which enclose nothing"
        )
        findings.append(Finding("warning", message, "If one marks a lesion, outline it."))
    return outlines


def _plane_axes(segment: Segment, outlines: list[Contour]) -> np.ndarray:
    """Two unit vectors within the outlines' planes and their normal, one a row."""
    centred = np.concatenate([points - points.mean(axis=0) for _, points in outlines])
    axes = np.linalg.svd(centred, full_matrices=False)[2]
    if np.abs(centred @ axes[2]).max() > _FLAT_MM:
        raise InputError(
            f"the contours of {segment.name!r} do not lie in parallel planes",
            "Export the structure as a DICOM SEG or a NIfTI mask.",
        )
    return axes


def _heights_mm(outlines: list[Contour], normal: np.ndarray) -> np.ndarray:
    return np.array([points.mean(axis=0) @ normal for _, points in outlines])


def _spacings_mm(
    contours: dict[int, list[Contour]], heights_mm: np.ndarray, normal: np.ndarray
) -> list[float]:
    """The plane spacings of the other structures that were drawn on the same slices."""
    spacings_mm = []
    for structure in contours.values():
        flat = [one for one in structure if np.ptp(one.points_mm @ normal) < 2 * _FLAT_MM]
        theirs_mm = _heights_mm([one for one in flat if one.is_outline], normal)
        gaps_mm = gaps_between_mm(theirs_mm)
        if len(gaps_mm) > 1 and are_spaced_by(np.append(theirs_mm, heights_mm), gaps_mm.min()):
            spacings_mm.append(float(gaps_mm.min()))
    return sorted(spacings_mm)


def _fill(
    segment: Segment,
    outlines: list[Contour],
    axes: np.ndarray,
    spacing_mm: float,
    rim_mm: float,
    findings: list[Finding],
    grid: Grid,
) -> np.ndarray:
    """The voxels whose centre is inside the outlines of the nearest plane, or their rim."""
    centres = (grid.positions_mm(np.indices(grid.shape).reshape(3, -1).T) + _NUDGE_MM) @ axes.T
    inside, enclosed = np.zeros(len(centres), bool), 0
    for low_mm, high_mm, in_plane in _slabs(outlines, axes[2], spacing_mm):
        near = np.flatnonzero((low_mm <= centres[:, 2]) & (centres[:, 2] < high_mm))
        turns = np.array([_turns(centres[near], points @ axes.T) for _, points in in_plane])
        is_xor = all(outline.kind == _XOR for outline in in_plane)
        fills = turns % 2 == 1
        inside[near] = np.logical_xor.reduce(fills) if is_xor else _union_with_holes(fills)
        if rim_mm:
            for _, points in in_plane:
                inside[near] |= near_outline(centres[near], points @ axes.T, rim_mm)
        enclosed += int(turns.any(axis=0).sum())
    if inside.any() and enclosed and (share := 1 - inside.sum() / enclosed) > _MOST_CANCELLED_SHARE:
        message = f"outlines within others are holes, and take {share:.0%} of {segment.name!r}"
        findings.append(Finding("warning", message, "If it is not hollow, delete the inner ones."))
    return inside.reshape(grid.shape)


def _slabs(
    outlines: list[Contour], normal: np.ndarray, spacing_mm: float
) -> list[tuple[float, float, list[Contour]]]:
    """The heights between which each plane counts, and its outlines. Neighbours meet midway."""
    heights_mm = _heights_mm(outlines, normal)
    order = np.argsort(heights_mm)
    planes = np.split(order, np.flatnonzero(np.diff(heights_mm[order]) > SAME_PLANE_MM) + 1)
    middles_mm = np.array([heights_mm[plane].mean() for plane in planes])
    gaps_mm = np.diff(middles_mm, prepend=-np.inf, append=np.inf)
    reach_mm = np.where(gaps_mm < 1.75 * spacing_mm, gaps_mm, spacing_mm) / 2
    return [
        (middle_mm - reach_mm[at], middle_mm + reach_mm[at + 1], [outlines[one] for one in plane])
        for at, (middle_mm, plane) in enumerate(zip(middles_mm, planes, strict=True))
    ]


def _union_with_holes(fills: np.ndarray) -> np.ndarray:
    """Outlines that cross or repeat are joined. One wholly within another is a hole in it."""
    distinct = sorted({fill.tobytes(): fill for fill in fills}.values(), key=np.sum, reverse=True)
    inside = np.zeros(fills.shape[1], bool)
    for at, fill in enumerate(distinct):
        is_hole = inside[fill].all() and any(larger[fill].all() for larger in distinct[:at])
        inside[fill] = not is_hole
    return inside


def _turns(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The polygon's winding number at each point. The first two columns count."""
    x, y = points[:, 0].copy(), points[:, 1].copy()
    turns = np.zeros(len(points), int)
    for (x0, y0, _), (x1, y1, _) in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        spanned = np.flatnonzero((y < y0) != (y < y1))
        crosses = x[spanned] < x0 + (y[spanned] - y0) * (x1 - x0) / (y1 - y0)
        turns[spanned[crosses]] += 1 if y1 > y0 else -1
    return turns
