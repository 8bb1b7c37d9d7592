"""All that the page's viewer needs of one exam: its images, its map, and where to look."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from prostate_da.evaluation.candidates import Candidate, candidate_voxels, numbered
from prostate_da.evaluation.exam_results import ExamResult
from prostate_da.evaluation.metrics import Json
from prostate_da.exams.exam import Anatomy
from prostate_da.features.previews import (
    SURROUNDINGS_MM,
    TOP_LEVEL,
    Preview,
    as_levels,
    value_range,
)
from prostate_da.imaging.geometry import indices_at, nonzero_box
from prostate_da.report.layers import Layer
from prostate_da.report.wording import sequence_name

# An exam past either limit is shown at a coarser in-plane spacing.
MOST_PIXELS = 800_000
MOST_BYTES = 500_000
KEY_SLICE_MM = 1.0
_QUALITY, _KEY_SLICE_QUALITY = 88, 75
_UNITS = {"adc": "× 10⁻⁶ mm²/s", "dce": "relative enhancement, early"}
_ENDS_OF_LPS_AXES = ("RL", "AP", "IS")


class Scene:
    """The arrays are on `anatomy.grid`. In the layer `scores`, level 0 is not searched."""

    def __init__(
        self,
        result: ExamResult,
        anatomy: Anatomy,
        score_map: np.ndarray,
        lesions: np.ndarray | None,
        detections: np.ndarray | None,
        previews: Mapping[str, Preview],
    ):
        self._anatomy = anatomy
        self._searched = anatomy.mask | (score_map != 0)
        shown = self._searched if lesions is None else self._searched | lesions
        self._box = nonzero_box(shown)
        self._images = [self._t2(shown), *(_preview(*each) for each in previews.items())]
        self._overlays = {"scores": self._scores(result, score_map)}
        self._marks: dict[str, list[Json]] = {"candidates": [], "lesions": []}
        if detections is not None and result.candidates:
            self._add_candidates(result.candidates, detections, score_map)
        if lesions is not None and result.lesions:
            self._add_lesions(result, lesions)
        peak = np.argwhere(anatomy.mask)[score_map[anatomy.mask].argmax()]
        self._start = (self._marks["candidates"] or [self._mark(peak)])[0]

    def every_slice(self) -> str:
        """As JSON, within `MOST_BYTES`."""
        slices = list(range(len(self._anatomy.mask)))
        t2 = self._images[0]
        finest_mm = np.sqrt(t2.spacing_mm.prod() * t2.levels.size / MOST_PIXELS)
        while len(pictures := self._pictures(slices, finest_mm, _QUALITY)) > MOST_BYTES:
            finest_mm *= 1.05 * np.sqrt(len(pictures) / MOST_BYTES)
        return pictures

    def key_slices(self) -> str:
        """As JSON: the slice of each true lesion, and that of the best candidate."""
        wanted = {mark["slice"] for mark in (self._start, *self._marks["lesions"])}
        slices = [index for index in range(len(self._anatomy.mask)) if index in wanted]
        return self._pictures(slices, KEY_SLICE_MM, _KEY_SLICE_QUALITY)

    def _pictures(self, slices: list[int], finest_mm: float, quality: int) -> str:
        grid = self._anatomy.grid
        numbers, of = slice_numbers(self._anatomy)
        affine = grid.affine[:3] / [1, *grid.spacing_mm[1:], 1]
        pictures = {
            "slices": slices,
            "numbers": numbers,
            "of": of,
            "complete": len(slices) == len(numbers),
            "sides": _ends(affine[:, 2]) + _ends(affine[:, 1]),
            "toLps": affine.round(5).tolist(),
            "start": self._start,
            "marks": self._marks,
            "images": [layer.as_image(slices, finest_mm, quality) for layer in self._images],
            **{name: each.as_labels(slices, finest_mm) for name, each in self._overlays.items()},
        }
        return json.dumps(pictures, separators=(",", ":"))

    def _t2(self, shown: np.ndarray) -> Layer:
        anatomy = self._anatomy
        margins = np.ceil(SURROUNDINGS_MM / anatomy.grid.spacing_mm[1:]).astype(int)
        _, rows, columns = box = nonzero_box(shown, (0, *margins))
        t2 = anatomy.t2[:, rows, columns]
        span = value_range(t2, anatomy.mask[:, rows, columns])
        levels = as_levels(t2, *span)
        return self._layer(levels, box, _image_facts("t2", levels, span))

    def _scores(self, result: ExamResult, score_map: np.ndarray) -> Layer:
        span = (0.0, 1.0) if result.is_probability else (result.lowest_score, result.peak_score)
        levels = 1 + as_levels(self._cropped(score_map), *span, TOP_LEVEL - 1)
        return self._layer(levels * self._cropped(self._searched), self._box, {"range": span})

    def _add_candidates(
        self, candidates: Sequence[Candidate], detections: np.ndarray, score_map: np.ndarray
    ) -> None:
        labels = np.zeros(detections.shape, np.uint8)
        regions = candidate_voxels(detections, self._anatomy.grid, candidates)
        numbers = np.array(slice_numbers(self._anatomy)[0])
        for label, (candidate, voxels) in enumerate(zip(candidates, regions, strict=True), 1):
            labels[tuple(voxels.T)] = label
            # The image that candidates.csv names, if it names one.
            named = numbers[voxels[:, 0]] == candidate.t2_image
            voxels = voxels[named] if named.any() else voxels
            self._marks["candidates"].append(
                self._mark(voxels[score_map[tuple(voxels.T)].argmax()], label)
            )
        self._overlays["candidates"] = self._layer(self._cropped(labels), self._box)

    def _add_lesions(self, result: ExamResult, lesions: np.ndarray) -> None:
        regions = numbered(lesions)[0]
        labels = np.where(lesions, (regions - 1) % TOP_LEVEL + 1, 0).astype(np.uint8)
        for lesion in result.lesions:
            voxel = np.array(lesion.centre_voxel)
            is_on_grid = ((voxel >= 0) & (voxel < labels.shape)).all()
            label = int(labels[lesion.centre_voxel]) if is_on_grid else None
            self._marks["lesions"].append(self._mark(voxel, label))
        self._overlays["lesions"] = self._layer(self._cropped(labels), self._box)

    def _mark(self, voxel: np.ndarray, label: int | None = None) -> Json:
        down, across = (voxel * self._anatomy.grid.spacing_mm)[1:].round(3).tolist()
        return {"slice": int(voxel[0]), "down": down, "across": across, "label": label}

    def _cropped(self, array: np.ndarray) -> np.ndarray:
        return array[:, self._box[1], self._box[2]]

    def _layer(self, levels: np.ndarray, box: Sequence[slice], facts: Json | None = None) -> Layer:
        spacing_mm = self._anatomy.grid.spacing_mm[1:]
        return Layer(levels, spacing_mm * [box[1].start, box[2].start], spacing_mm, facts or {})


def slice_numbers(anatomy: Anatomy) -> tuple[list[int], str]:
    """The number that the T2 itself gives each slice of `anatomy.grid`, and words to follow it."""
    if anatomy.image_numbers is not None:
        series, images = anatomy.image_numbers.T.tolist()
        return images, f"of series {series[0]}"
    stored = anatomy.t2_grid
    axis = np.abs(np.linalg.solve(stored.affine, anatomy.grid.affine)[:3, 0]).argmax()
    corners = np.arange(anatomy.grid.shape[0])[:, None] * [1, 0, 0]
    indices = indices_at(stored, anatomy.grid.positions_mm(corners))[:, axis]
    return (np.rint(indices).astype(int) + 1).tolist(), f"of {stored.shape[axis]}"


def _preview(sequence: str, preview: Preview) -> Layer:
    facts = _image_facts(sequence, preview.levels, preview.value_range)
    return Layer(preview.levels, np.array(preview.corner_mm), np.full(2, preview.spacing_mm), facts)


def _image_facts(sequence: str, levels: np.ndarray, span: tuple[float, float]) -> Json:
    """`greys` are the levels that are first drawn black and white."""
    return {
        "name": sequence_name(sequence),
        "unit": _UNITS.get(sequence, ""),
        "range": [float(f"{end:.5g}") for end in span],
        "greys": np.percentile(levels[:, ::3, ::3], [0.5, 99.98]).round().tolist(),
    }


def _ends(direction: np.ndarray) -> str:
    """The anatomical letters at the start and the end of an array axis."""
    axis = np.abs(direction).argmax()
    return _ENDS_OF_LPS_AXES[axis][:: 1 if direction[axis] > 0 else -1]
