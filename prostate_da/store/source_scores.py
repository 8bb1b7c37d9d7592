"""The scores that a model is calibrated on: each source exam's, held out if it can be."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from prostate_da.adaptation.calibration import SCORED_VOXELS, Scores
from prostate_da.adaptation.classifier import Classifier
from prostate_da.adaptation.fitting import Adapted
from prostate_da.features.recipe import FeaturePlan
from prostate_da.model.model import SMOOTHING_MM, smoothed
from prostate_da.parallel import map_exams
from prostate_da.store.cache import LabelledExam
from prostate_da.store.sampling import patient_numbers, scanner_numbers


def source_scores(
    source: Sequence[LabelledExam],
    adapted: Adapted,
    plan: FeaturePlan,
    scheduler: str | None,
    *,
    spatial: bool,
) -> list[Scores]:
    exams = [each.exam for each in source]
    numbers = patient_numbers(exams).tolist(), scanner_numbers(exams).tolist()
    jobs = list(zip(source, map(adapted.for_source, *numbers, strict=True), strict=True))
    plan = replace(plan, names=adapted.classifier.reads).for_source()
    task = partial(_scores, plan=plan, spatial=spatial, most=SCORED_VOXELS // len(source))
    return map_exams(task, jobs, "Calibrating", scheduler)


def _scores(
    job: tuple[LabelledExam, Classifier], plan: FeaturePlan, spatial: bool, most: int
) -> Scores:
    labelled, classifier = job
    exam = labelled.exam

    def log_odds_at(rows: np.ndarray) -> np.ndarray:
        if not spatial:
            return classifier.log_odds(exam.table(plan, rows), plan.names)
        whole = classifier.log_odds(exam.table(plan), plan.names)
        return smoothed(whole, exam.anatomy(), SMOOTHING_MM)[rows]

    return Scores.thinned(log_odds_at, labelled.labels(), exam.voxel_mm3, most)
