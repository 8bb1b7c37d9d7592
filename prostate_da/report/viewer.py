"""An exam as three small pictures, slices stacked top to bottom, for templates/viewer.js."""

import json
from base64 import b64encode
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from prostate_da.exams.exam import Anatomy

# An exam past either limit is shown at a coarser in-plane spacing.
MOST_PIXELS = 1_000_000
MOST_BYTES = 500_000
TOP_LEVEL = 255  # Level 0 is outside the mask; 1 to TOP_LEVEL span the scores.
_ENDS_OF_LPS_AXES = ("RL", "AP", "IS")


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def viewer_pictures(
    anatomy: Anatomy,
    score_map: np.ndarray,
    lesions: np.ndarray | None,
    score_range: tuple[float, float],
) -> dict[str, Any]:
    """All that the viewer needs of one exam, ready for JSON. Arrays are on `anatomy.grid`."""
    occupied = np.flatnonzero(anatomy.mask.any(axis=(1, 2)))
    slices = np.arange(occupied[0], occupied[-1] + 1)
    step = max(1.0, np.sqrt(len(slices) * anatomy.mask[0].size / MOST_PIXELS))
    while True:
        rows, columns = (_spaced(size, step) for size in anatomy.grid.shape[1:])
        shown = np.ix_(slices, rows, columns)
        pictures = _pictures(anatomy, score_map, lesions, score_range, shown)
        excess = len(json.dumps(pictures)) / MOST_BYTES
        if excess <= 1:
            return pictures
        step *= 1.05 * np.sqrt(excess)


def _pictures(
    anatomy: Anatomy,
    score_map: np.ndarray,
    lesions: np.ndarray | None,
    score_range: tuple[float, float],
    shown: tuple[np.ndarray, ...],
) -> dict[str, Any]:
    mask, scores = anatomy.mask[shown], score_map[shown]
    levels = np.where(mask, 1 + _levels(scores, *score_range, TOP_LEVEL - 1), 0)
    t2 = anatomy.t2[shown]
    black, white = np.percentile(t2, [0.5, 99.5])
    _, height_mm, width_mm = anatomy.grid.spacing_mm * anatomy.grid.shape
    slice_peaks = np.where(mask, scores, -np.inf).max(axis=(1, 2))
    return {
        "shape": list(mask.shape),
        "aspect": round(float(width_mm / height_mm), 4),
        "sides": _ends(anatomy.grid.affine[:3, 2]) + _ends(anatomy.grid.affine[:3, 1]),
        "range": list(score_range),
        "start": int(slice_peaks.argmax()),
        "t2": _picture(_levels(t2, black, white, TOP_LEVEL), "jpeg", quality=85),
        "scores": _picture(levels, "png", compress_level=3),
        "lesions": None if lesions is None else _picture(lesions[shown], "png"),
    }


def _spaced(size: int, step: float) -> np.ndarray:
    """The middle index of each of the equal parts of an axis, about `step` voxels long."""
    parts = max(1, round(size / step))
    return ((np.arange(parts) + 0.5) * size / parts).astype(int)


def _levels(values: np.ndarray, low: float, high: float, top: int) -> np.ndarray:
    return np.rint(np.clip((values - low) / ((high - low) or 1), 0, 1) * top).astype(np.uint8)


def _ends(direction: np.ndarray) -> str:
    """The anatomical letters at the start and the end of an array axis."""
    axis = np.abs(direction).argmax()
    return _ENDS_OF_LPS_AXES[axis][:: 1 if direction[axis] > 0 else -1]


def _picture(volume: np.ndarray, image_format: str, **options: int) -> str:
    stream = BytesIO()
    Image.fromarray(volume.reshape(-1, volume.shape[2])).save(stream, image_format, **options)
    return data_url(f"image/{image_format}", stream.getvalue())
