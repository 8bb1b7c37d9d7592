"""An exam as the report holds it: what was measured, and the viewer's pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np

from prostate_da.evaluation.candidate_terms import zone_names_of
from prostate_da.evaluation.exam_results import ExamResult
from prostate_da.exams.exam import Anatomy
from prostate_da.exams.margin import score_map
from prostate_da.features.previews import Preview
from prostate_da.files import write_text
from prostate_da.report.viewer import Scene


@dataclass(frozen=True)
class ReportedExam:
    """The page takes one of the two files of pictures, as its room allows."""

    result: ExamResult
    every_slice: Path
    key_slices: Path
    zone_names: dict[int, str]


def draw_exam(
    result: ExamResult,
    anatomy: Anatomy,
    scores: np.ndarray,
    lesions: np.ndarray | None,
    scratch: Path,
    *,
    detections: np.ndarray | None,
    previews: Mapping[str, Preview],
) -> ReportedExam:
    """`scores` has a value for each mask voxel. `scratch` must last until the report is written.

    `detections` is the map of the result's candidates, or None if its scores are not probabilities.
    """
    scene = Scene(result, anatomy, score_map(anatomy, scores), lesions, detections, previews)
    every_slice, key_slices = (scratch / f"{uuid4().hex}.json" for _ in range(2))
    write_text(every_slice, scene.every_slice())
    write_text(key_slices, scene.key_slices())
    return ReportedExam(result, every_slice, key_slices, zone_names_of(anatomy))


def agreed_zone_names(exams: Sequence[ReportedExam]) -> dict[int, str]:
    """The names that the zones' positions suggest, unless two exams suggest different ones."""
    pairs = {pair for exam in exams for pair in exam.zone_names.items()}
    return dict(pairs) if len(dict(pairs)) == len(pairs) else {}
