"""Lesion candidates in a radiologist's terms. docs/viewers.md defines each."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from prostate_da.evaluation.candidates import Candidate, candidate_voxels
from prostate_da.exams.exam import Anatomy
from prostate_da.imaging.geometry import directions

LEVELS = "apex", "mid", "base"
# A candidate with this share of its volume on each side is on neither.
_MIDLINE_SHARE = 1 / 3
_LEAST_ZONE_OFFSET_MM = 2.0
_PATIENTS_LEFT = np.array([1.0, 0.0, 0.0])


def described(
    found: tuple[np.ndarray, list[Candidate]],
    anatomy: Anatomy,
    zone_names: Mapping[int, str] | None = None,
) -> tuple[np.ndarray, list[Candidate]]:
    """What `find_candidates` found on `anatomy.grid`, with all that the exam tells of each.

    With an empty mask, nothing is said of the place in the gland.
    """
    detections, candidates = found
    names = zone_names or zone_names_of(anatomy)
    regions = candidate_voxels(detections, anatomy.grid, candidates)
    gland = np.argwhere(anatomy.mask)
    return detections, [
        _described(candidate, voxels, gland, anatomy, names)
        for candidate, voxels in zip(candidates, regions, strict=True)
    ]


def _described(
    candidate: Candidate,
    voxels: np.ndarray,
    gland: np.ndarray,
    anatomy: Anatomy,
    zone_names: Mapping[int, str],
) -> Candidate:
    sections = {index: voxels[voxels[:, 0] == index, 1:] for index in np.unique(voxels[:, 0])}
    diameters_mm = (_diameter_mm(each, anatomy.grid.spacing_mm[1:]) for each in sections.values())
    candidate = replace(candidate, diameter_mm=max(diameters_mm))
    if candidate.zone:
        name = zone_names.get(candidate.zone, f"zone {candidate.zone}")
        candidate = replace(candidate, zone_name=name)
    if len(gland):
        side, level, depth = _place(voxels, gland, anatomy)
        candidate = replace(candidate, side=side, level=level, depth=depth)
    if anatomy.image_numbers is not None:
        middle = voxels[:, 0].mean()
        largest = max(sections, key=lambda index: (len(sections[index]), -abs(index - middle)))
        series, image = anatomy.image_numbers[largest].tolist()
        candidate = replace(candidate, t2_series=series, t2_image=image)
    if anatomy.adc is not None:
        adc = anatomy.adc[tuple(voxels.T)][anatomy.mask[tuple(voxels.T)]]
        candidate = replace(candidate, adc=round(float(np.median(adc))))
    return candidate


def _place(voxels: np.ndarray, gland: np.ndarray, anatomy: Anatomy) -> tuple[str, str, str]:
    """Side and depth are measured from the gland's centre in the candidate's own slices."""
    first, last = gland[0, 0], gland[-1, 0]
    height = (np.clip(voxels[:, 0].mean(), first, last) - first + 0.5) / (last - first + 1)
    beside = gland[np.isin(gland[:, 0], voxels[:, 0])]
    offsets_mm = anatomy.grid.positions_mm(voxels) - anatomy.grid.positions_mm(beside.mean(axis=0))
    left, posterior = _in_plane_axes(anatomy)
    left_share = np.mean(np.sign((offsets_mm @ left).round(3)) + 1) / 2
    side = "left" if left_share > 0.5 else "right"
    return (
        "midline" if min(left_share, 1 - left_share) >= _MIDLINE_SHARE else side,
        LEVELS[int(height * len(LEVELS))],
        "posterior" if offsets_mm.mean(axis=0) @ posterior >= 0 else "anterior",
    )


def _in_plane_axes(anatomy: Anatomy) -> tuple[np.ndarray, np.ndarray]:
    """The patient's left and back within the slices, however the image is turned in its plane."""
    posterior = np.cross(directions(anatomy.grid)[:, 0], _PATIENTS_LEFT)
    posterior /= np.linalg.norm(posterior)
    return np.cross(posterior, directions(anatomy.grid)[:, 0]), posterior


def _diameter_mm(pixels: np.ndarray, pixel_mm: np.ndarray) -> float:
    """From edge to edge. `pixels` are in raster order, and only the ends of rows can count."""
    starts = np.unique(pixels[:, 0], return_index=True)[1]
    ends_mm = pixels[np.concatenate([starts, starts - 1])] * pixel_mm
    between_centres_mm = np.linalg.norm(ends_mm[:, None] - ends_mm, axis=-1).max()
    return round(float(between_centres_mm + pixel_mm.mean()), 1)


def zone_names_of(anatomy: Anatomy) -> dict[int, str]:
    """Data sets number their zones differently, but of two the peripheral lies further back."""
    if anatomy.zones is None:
        return {}
    labels = anatomy.zones[anatomy.mask]
    back_mm = anatomy.grid.positions_mm(np.argwhere(anatomy.mask)) @ _in_plane_axes(anatomy)[1]
    centres_mm = {int(z): back_mm[labels == z].mean() for z in np.unique(labels[labels > 0])}
    if len(centres_mm) != 2 or np.ptp([*centres_mm.values()]) < _LEAST_ZONE_OFFSET_MM:
        return {}
    front, back = sorted(centres_mm, key=centres_mm.__getitem__)
    return {front: "transition", back: "peripheral"}
