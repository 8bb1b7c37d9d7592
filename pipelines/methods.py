"""The default, the paper recipe and an untrained formula, on any source and target exams."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage, stats

from pipelines.recipes import PAPER
from prostate_da import Experiment
from prostate_da.evaluation.candidates import find_candidates
from prostate_da.evaluation.trial import Trial
from prostate_da.exams.exam import Anatomy, Exam
from prostate_da.exams.loading import load_exam, load_lesions
from prostate_da.manifest.checks import study_sequences
from prostate_da.manifest.records import ExamRecord
from prostate_da.manifest.writing import write_manifest

DEFAULT, FORMULA, PAPER_RECIPE = METHODS = "default", "the formula", "paper recipe"
FORMULA_SMOOTHING_MM = 1.0
FORMULA_THRESHOLD = 4.0  # Two SDs in each image. It has no trained operating point.
PEAK_WITHIN_MM = 3.0


@dataclass(frozen=True, eq=False)
class Mapped:
    """One exam's scores and truth, for each voxel of its mask."""

    case: str
    anatomy: Anatomy
    scores: np.ndarray
    truth: np.ndarray
    threshold: float

    def ml(self, voxels: np.ndarray) -> float:
        return float(voxels.sum(dtype=float)) * self.anatomy.grid.voxel_volume_mm3 / 1000

    def volume(self, values: np.ndarray) -> np.ndarray:
        volume = np.zeros(self.anatomy.mask.shape, values.dtype)
        volume[self.anatomy.mask] = values
        return volume

    def peak_is_on_lesion(self) -> bool:
        positions_mm = np.argwhere(self.anatomy.mask) * self.anatomy.grid.spacing_mm
        offsets_mm = positions_mm[self.truth] - positions_mm[self.scores.argmax()]
        return bool(np.linalg.norm(offsets_mm, axis=1).min() <= PEAK_WITHIN_MM)

    def candidate_ratio(self) -> float:
        """The volume of the best candidate that touches the lesion, over the lesion's."""
        detections = find_candidates(self.volume(self.scores), self.anatomy.grid)[0]
        best = detections[self.volume(self.truth)].max()
        return float(np.sum(detections == best) / self.truth.sum()) if best else 0.0


def formula(exam: Exam) -> np.ndarray:
    """Smooth DWI and ADC, z-score each in the gland by median and MAD, and subtract."""

    def z_scores(name: str) -> np.ndarray:
        sigma = FORMULA_SMOOTHING_MM / exam.anatomy.grid.spacing_mm
        values = ndimage.gaussian_filter(exam.images[name], sigma)[exam.anatomy.mask]
        return (values - np.median(values)) / stats.median_abs_deviation(values, scale="normal")

    return z_scores("dwi") - z_scores("adc")


def experiment_on(
    source: Sequence[ExamRecord], target: Sequence[ExamRecord], cache: Path
) -> Experiment:
    """Each side counts as one scanner."""
    sides = {"source": source, "target": target}
    rows = [replace(each, scanner=side) for side, exams in sides.items() for each in exams]
    write_manifest(cache / "manifest.csv", rows)
    return Experiment(cache / "manifest.csv", source="source", target="target", cache=cache)


def map_by(
    method: str, source: Sequence[ExamRecord], target: Sequence[ExamRecord], cache: Path
) -> list[Mapped]:
    """Each target patient has one exam."""
    sequences, trial = study_sequences([*source, *target], None)[0], None
    if method != FORMULA:
        trial = experiment_on(source, target, cache).trial(
            PAPER if method == PAPER_RECIPE else None
        )
    mapped = []
    for record in target:
        exam = load_exam(record, sequences)
        truth = load_lesions(record, exam.anatomy, [])[exam.anatomy.mask]
        scores = trial.probability[record.patient] if trial else formula(exam)
        threshold = trial.threshold if trial else FORMULA_THRESHOLD
        mapped.append(Mapped(record.case, exam.anatomy, scores, truth, threshold))
    return mapped


def voxel_figures(exams: Sequence[Mapped]) -> dict[str, float]:
    return Trial(
        {each.case: each.scores for each in exams},
        {each.case: each.truth for each in exams},
        {each.case: np.full(len(each.truth), each.anatomy.grid.voxel_volume_mm3) for each in exams},
    ).figures()
