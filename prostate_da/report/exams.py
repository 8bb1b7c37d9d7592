"""An exam as the report holds it: what was measured, and the viewer's pictures."""

from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np

from prostate_da.evaluation.exam_results import ExamResult, score_map
from prostate_da.exams.exam import Anatomy
from prostate_da.files import write_json
from prostate_da.report.viewer import viewer_pictures


@dataclass(frozen=True)
class ReportedExam:
    result: ExamResult
    viewer_file: Path


def draw_exam(
    result: ExamResult,
    anatomy: Anatomy,
    scores: np.ndarray,
    lesions: np.ndarray | None,
    scratch: Path,
) -> ReportedExam:
    """`scores` has a value for each mask voxel. `scratch` must last until the report is written."""
    score_range = (0.0, 1.0) if result.is_probability else (result.lowest_score, result.peak_score)
    path = scratch / f"{uuid4().hex}.json"
    write_json(path, viewer_pictures(anatomy, score_map(anatomy, scores), lesions, score_range))
    return ReportedExam(result, path)
