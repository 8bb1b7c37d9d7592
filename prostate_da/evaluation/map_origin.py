"""Whether a map is of the exam that it is named after, by the best evidence that there is."""

from pathlib import Path
from typing import Any

import numpy as np

from prostate_da.errors import InputError
from prostate_da.exams.hashes import source_hash
from prostate_da.exams.provenance import read_provenance
from prostate_da.imaging.geometry import corners_mm, directions, in_standard_order
from prostate_da.imaging.read import read_volume
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.reading import name_key
from prostate_da.manifest.records import ExamRecord

SAME_PLACE_MM = 0.01
# Headers that keep four decimals turn an axis by a hundredth of this.
_MOST_TILT_DEGREES = 0.5
_SCANNER_AXES = Grid((1, 1, 1), np.eye(4)[:, [2, 1, 0, 3]])
_REMEDY = "Give the manifest that the maps were made from, or check whose map this is."


def require_map_of(
    record: ExamRecord, t2: Volume, t2_grid: Grid, path: Path, map_grid: Grid, run: dict[str, Any]
) -> None:
    """Refuse a map of another image. `t2` may be a part of the T2, whose own grid is `t2_grid`.

    `run` is the run.json beside the map, or empty.
    """
    remedy = _REMEDY
    if provenance := read_provenance(path):
        mismatch = provenance.mismatch(t2)
    elif recorded := _recorded_t2_hash(run, record.case):
        is_same = recorded == source_hash(record, "t2")
        mismatch = None if is_same else "the T2's files differ from those in its run.json"
        remedy += " If they were only converted, make the map again with `predict`."
    else:
        mismatch = _misfit(record, _standard_grid(t2_grid), _standard_grid(map_grid))
    if mismatch:
        message = f"the map is not of this exam's T2: {mismatch}"
        raise InputError(message, remedy, case=record.case, file=path)


def has_same_voxels(one: Grid, other: Grid) -> bool:
    """Whether two grids differ at most in the order and the direction of their axes."""
    one, other = _standard_grid(one), _standard_grid(other)
    return one.shape == other.shape and _shift_mm(one, other) < SAME_PLACE_MM


def _standard_grid(grid: Grid) -> Grid:
    return in_standard_order(Volume(np.broadcast_to(0, grid.shape), grid)).grid


def _recorded_t2_hash(run: dict[str, Any], case: str) -> str | None:
    exams = run.get("target" if run.get("command") == "run" else "exams", ())
    for exam in exams if "identity" in run else ():  # Another tool may write a run.json too.
        if name_key(exam["case"]) == name_key(case):
            return exam["hashes"]["t2"]
    return None


def _misfit(record: ExamRecord, t2: Grid, found: Grid) -> str | None:
    """A tool crops or resamples one of the exam's images, or aligns its grid with the scanner.

    It makes up no other tilt, and it does not move the T2's own grid.
    """
    tilt, shift_mm = _tilt_degrees(found, t2), _shift_mm(found, t2)
    is_like_t2 = found.shape == t2.shape and np.allclose(found.spacing_mm, t2.spacing_mm, 1e-3)
    if is_like_t2 and shift_mm > t2.spacing_mm.max():
        misfit = f"it has the T2's size and voxels, but lies up to {shift_mm:.1f} mm from it"
    elif min(tilt, _tilt_degrees(found, _SCANNER_AXES)) > _MOST_TILT_DEGREES:
        misfit = f"its slices are tilted by {tilt:.1f}° against the T2's"
    else:
        return None
    for source in (source for name, source in record.sequences.items() if name != "t2"):
        other = _standard_grid(read_volume(source, []).grid)
        is_turned_alike = _tilt_degrees(found, other) <= _MOST_TILT_DEGREES < tilt
        if is_turned_alike or has_same_voxels(found, other):
            return None
    return f"{misfit}, and fits no other image of the exam"


def _tilt_degrees(one: Grid, other: Grid) -> float:
    cosines = np.sum(directions(one) * directions(other), axis=0)
    return float(np.degrees(np.arccos(min(cosines.min(), 1))))


def _shift_mm(one: Grid, other: Grid) -> float:
    return float(np.linalg.norm(corners_mm(one) - corners_mm(other), axis=1).max())
