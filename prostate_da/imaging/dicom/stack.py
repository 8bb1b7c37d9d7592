"""Frames put in order: along the slice normal, then by b-value or time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import dist

import numpy as np

from prostate_da.errors import Finding, InputError, Severity
from prostate_da.imaging.dicom.frames import Frame
from prostate_da.imaging.diffusion import same_b_value
from prostate_da.imaging.geometry import checked_grid
from prostate_da.imaging.guards import check_size
from prostate_da.imaging.volume import Grid

SAME_PLACE_MM = 0.05
# Headers may round a position to 0.1 mm, and a cosine or a pixel's size to three decimals.
_ROUNDED_POSITION_MM = 0.18
_ROUNDED_DECIMAL = 2e-3
_TILED_TYPES = {"MOSAIC", "VFRAME"}  # Siemens and United Imaging.
_MOST_STRAY_FRAMES = 3
_DAY_S = 86_400.0
_EXPORT_AGAIN = "Export the whole series again, into an empty folder."


@dataclass(frozen=True, eq=False)
class Stack:
    """`slices[z][v]` is slice z of volume v. The grid's axes are (column, row, slice)."""

    slices: list[list[Frame]]
    grid: Grid

    @property
    def b_values(self) -> np.ndarray | None:
        """One for each volume. Some scanners leave the element out where it would be 0."""
        if all(frame.b_value is None for frame in self.slices[0]):
            return None
        return np.array(_b_values(self.slices[0]))

    @property
    def times_s(self) -> np.ndarray | None:
        """When each volume began, from the first header element that tells them all apart."""
        frames = [frame for at_position in self.slices for frame in at_position]
        for times_s in _recorded_times_s(frames):
            starts_s = times_s.reshape(len(self.slices), -1).min(axis=0)
            if np.all(np.diff(starts_s) > 0):
                return starts_s - starts_s[0]
        return None

    @property
    def is_ordered(self) -> bool:
        """Whether a time or a counter says in which order the volumes were acquired."""
        marks = {(f.time_of_day_s, f.time_offset_s, f.counters) for f in self.slices[0]}
        return len(marks) == len(self.slices[0])


def stack_frames(frames: Sequence[Frame], findings: list[Finding]) -> Stack:
    _check_layout(frames)
    frames = _in_acquisition_order(_of_main_plane(frames, findings))
    _check_photometric(frames)
    heights_mm = np.array([frame.position_mm for frame in frames]) @ normal(frames[0])
    order = np.argsort(heights_mm)
    least_gap_mm = min(_ROUNDED_POSITION_MM, abs(frames[0].thickness_mm or 1.0) / 3)
    groups = np.split(order, np.flatnonzero(np.diff(heights_mm[order]) > least_gap_mm) + 1)
    slices = [[frames[index] for index in sorted(group)] for group in groups]
    _check_repeats(slices)
    _check_gaps(slices)
    first, last = slices[0][0], slices[-1][0]
    check_size((*first.shape[::-1], len(slices), len(slices[0])))
    if len(slices) > 1:
        step_mm = np.subtract(last.position_mm, first.position_mm) / (len(slices) - 1)
    else:
        step_mm = normal(first) * abs(first.slice_spacing_mm or first.thickness_mm or 1.0)
    grid = frame_grid(first, step_mm, len(slices))
    check_on_grid(grid, [(frame, z) for z, group in enumerate(slices) for frame in group])
    return Stack(slices, grid)


def normal(frame: Frame) -> np.ndarray:
    """The unit vector along which slices are sorted."""
    cross = np.cross(frame.orientation[:3], frame.orientation[3:])
    if not 0.9 < np.linalg.norm(cross) < 1.1:
        raise InputError(
            f"ImageOrientationPatient is {frame.orientation}; expected two perpendicular unit "
            "vectors",
            _EXPORT_AGAIN,
            file=frame.path,
        )
    return cross / np.linalg.norm(cross)


def frame_grid(first: Frame, step_mm: np.ndarray, count: int) -> Grid:
    between_rows_mm, between_columns_mm = first.pixel_spacing_mm
    affine = np.eye(4)
    affine[:3, :2] = _pixel_axes(first) * [between_columns_mm, between_rows_mm]
    affine[:3, 2] = step_mm
    affine[:3, 3] = first.position_mm
    return checked_grid((first.shape[1], first.shape[0], count), affine)


def check_on_grid(grid: Grid, placed: list[tuple[Frame, int]]) -> None:
    """Refuse a frame that lies over a quarter of a voxel, plus rounding, from its slice."""
    expected_mm = grid.positions_mm(np.array([(0, 0, z) for _, z in placed]))
    shifts_mm = np.array([frame.position_mm for frame, _ in placed]) - expected_mm
    shifts = np.abs(np.linalg.solve(grid.affine[:3, :3], shifts_mm.T)).T
    shifts = (shifts - _ROUNDED_POSITION_MM / grid.spacing_mm).max(axis=1)
    worst = int(np.argmax(shifts))
    if not shifts[worst] <= 0.25:
        raise InputError(
            f"{_name(placed[worst][0])} lies {np.linalg.norm(shifts_mm[worst]):.1f} mm out of "
            "line with the others; expected one regular stack",
            _EXPORT_AGAIN,
            file=placed[worst][0].path,
        )


def same_plane(one: Frame, other: Frame) -> bool:
    """Whether two frames have the same size, spacing and orientation."""
    pairs = zip(
        one.orientation + one.pixel_spacing_mm,
        other.orientation + other.pixel_spacing_mm,
        strict=True,
    )
    return one.shape == other.shape and all(abs(a - b) < _ROUNDED_DECIMAL for a, b in pairs)


def same_slice(one: Frame, other: Frame) -> bool:
    """Whether two frames have their pixels at the same positions, so that they can be stacked."""
    return (
        same_plane(one, other) and dist(one.position_mm, other.position_mm) < _ROUNDED_POSITION_MM
    )


def _pixel_axes(frame: Frame) -> np.ndarray:
    """The row's and the column's direction, one a column, as they were before any rounding."""
    stated = np.reshape(frame.orientation, (2, 3)).T
    left, _, right = np.linalg.svd(stated, full_matrices=False)
    return left @ right if np.abs(left @ right - stated).max() < 0.01 else stated


def _check_layout(frames: Sequence[Frame]) -> None:
    if any(_TILED_TYPES.intersection(frame.image_type) for frame in frames):
        raise InputError(
            "its slices are tiled into one picture, a mosaic; expected one slice a frame",
            "Convert the series to NIfTI with dcm2niix.",
        )


def _check_photometric(frames: Sequence[Frame]) -> None:
    stated = {frame.photometric for frame in frames}
    if "PALETTE COLOR" in stated:
        raise InputError(
            "its pixels are indices into a colour palette; expected grey-scale values",
            "Export the original series, not a coloured copy.",
        )
    # ITK inverts such values and pydicom does not. Either way, some files would be read wrongly.
    if "MONOCHROME1" in stated:
        raise InputError(
            "its PhotometricInterpretation is MONOCHROME1, which leaves open whether its values "
            "are inverted or only their display; expected MONOCHROME2",
            "Export the original series. If high values do mean high signal, change that element.",
        )


def _of_main_plane(frames: Sequence[Frame], findings: list[Finding]) -> list[Frame]:
    """Leave out the reference images that some scanners store within a series."""
    planes: list[list[Frame]] = []
    for frame in frames:
        if frame.is_placed:
            plane = next((plane for plane in planes if same_plane(plane[0], frame)), None)
            if plane is None:
                planes.append([frame])
            else:
                plane.append(frame)
    if not planes:
        raise InputError(
            "the images have no position, orientation or pixel spacing; expected MR slices",
            "Export the original series, not a screen capture, and keep its geometry.",
        )
    main = max(planes, key=len)
    kept = set(main)
    strays = [frame for frame in frames if frame not in kept]
    unexplained = [frame for frame in strays if "LOCALIZER" not in frame.image_type]
    if len(unexplained) > min(_MOST_STRAY_FRAMES, len(main) - 1):
        raise InputError(
            f"{len(unexplained)} of {len(frames)} images differ from the rest in "
            "orientation or size; expected one stack of parallel slices",
            "Name a single axial series.",
            file=unexplained[0].path,
        )
    if strays:
        message = f"{len(strays)} of its images, of another orientation or size, are left out"
        severity: Severity = "warning" if unexplained else "note"
        findings.append(Finding(severity, message, file=str((unexplained or strays)[0].path)))
    return main


def _recorded_times_s(frames: Sequence[Frame]) -> list[np.ndarray]:
    """The clock times and the offsets within the series, each only if all frames have it."""
    clock_s = np.array([frame.time_of_day_s for frame in frames], float)
    offsets_s = np.array([frame.time_offset_s for frame in frames], float)
    # Anonymisers rewrite dates, so midnight is found from the times alone.
    if np.ptp(clock_s) > _DAY_S / 2:
        clock_s[clock_s < _DAY_S / 2] += _DAY_S
    return [times_s for times_s in (clock_s, offsets_s) if np.isfinite(times_s).all()]


def _in_acquisition_order(frames: list[Frame]) -> list[Frame]:
    times_s = _recorded_times_s(frames)

    def key(index: int) -> tuple[float, ...]:
        frame = frames[index]
        return (frame.b_value or 0.0, *(times[index] for times in times_s), *frame.counters)

    return [frames[index] for index in sorted(range(len(frames)), key=key)]


def _check_repeats(slices: list[list[Frame]]) -> None:
    """Every position must have the same images, and none of them twice."""
    counts = Counter(map(len, slices))
    usual = max(counts, key=lambda count: (counts[count], -count))
    usual_b_values = next(_b_values(group) for group in slices if len(group) == usual)
    for group in slices:
        copies = [pair for pair in pairwise(group) if _identity(pair[0]) == _identity(pair[1])]
        if copies or len(group) > usual:
            raise InputError(
                f"{_name(group[0])} is duplicated: there are {len(group)} images there",
                "Remove the extra file, or export the series again into an empty folder.",
                file=(copies[0] if copies else group)[-1].path,
            )
        if len(group) < usual:
            raise InputError(
                f"a slice is missing at {_height_mm(group[0]):.1f} mm: there are {len(group)} "
                f"images there and {usual} at other positions",
                _EXPORT_AGAIN,
            )
        b_values = _b_values(group)
        if usual > 1 and not same_b_value(np.array(b_values), np.array(usual_b_values)).all():
            raise InputError(
                f"{_name(group[0])} has b-values {b_values}, where others have {usual_b_values}",
                _EXPORT_AGAIN,
            )


def _check_gaps(slices: list[list[Frame]]) -> None:
    gaps_mm = np.diff([_height_mm(group[0]) for group in slices])
    if len(gaps_mm) < 2:
        return
    usual_mm = np.sort(gaps_mm)[(len(gaps_mm) - 1) // 2]
    worst = int(np.argmax(np.abs(gaps_mm - usual_mm)))
    if abs(gaps_mm[worst] - usual_mm) > 0.2 * usual_mm:
        below, above = slices[worst][0], slices[worst + 1][0]
        cause = "a slice is missing" if gaps_mm[worst] > usual_mm else "the slices are uneven"
        raise InputError(
            f"{cause}: there is a gap of {gaps_mm[worst]:.1f} mm between {_name(below)} and "
            f"{_name(above)}; expected {usual_mm:.1f} mm",
            _EXPORT_AGAIN,
            file=below.path,
        )


def _b_values(frames: list[Frame]) -> list[float]:
    return [frame.b_value or 0.0 for frame in frames]


def _identity(frame: Frame) -> tuple[object, ...]:
    return frame.instance_uid, frame.b_value, frame.time_of_day_s, frame.counters


def _height_mm(frame: Frame) -> float:
    return float(normal(frame) @ frame.position_mm)


def _name(frame: Frame) -> str:
    return f"the slice at {_height_mm(frame):.1f} mm"
