"""Scoring whole exams, each with a classifier that has not seen its patient."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from prostate_da.adaptation.affine import AffineMap
from prostate_da.cohort.parallel import map_exams
from prostate_da.cohort.sampling import evenly_by_class, patient_numbers
from prostate_da.cohort.store import LabelledExam, StoredExam
from prostate_da.model.calibration import calibration_terms
from prostate_da.model.classifiers import CLASSIFIERS
from prostate_da.model.domains import Domains
from prostate_da.model.model import score_rows
from prostate_da.model.scorer import Scorer
from prostate_da.model.settings import FitSettings

FOLDS = 3
SCORED_VOXELS = 100_000


@dataclass(frozen=True, eq=False)
class SourceScores:
    """Source voxels, each with the volume of tissue that it stands for.

    `held_out` is false if the source has too few patients, and the classifier has seen them.
    """

    terms: np.ndarray
    labels: np.ndarray
    volumes_mm3: np.ndarray
    held_out: bool

    @property
    def cancer_rate(self) -> float:
        return float(np.average(self.labels, weights=self.volumes_mm3))


def fit_and_score(
    domains: Domains, columns: np.ndarray, settings: FitSettings, scheduler: str | None = None
) -> tuple[Scorer, SourceScores]:
    """The classifier of all source patients, and the scores from one for each fold."""
    training, folds = domains.training, patient_folds(domains)
    table = training.table.take(columns, axis=1)
    held_out = bool(folds.any())

    def fit_without(fold: int | None) -> Scorer:
        rows = folds[training.exams] != fold
        return CLASSIFIERS[settings.classifier](table[rows], training.labels[rows], settings.seed)

    left_out = [None, *range(folds.max() + 1)] if held_out else [None]
    scorer, *by_fold = map_exams(fit_without, left_out, "Fitting classifiers")
    exams = zip(domains.source_exams, domains.source_scalings, folds, strict=True)
    jobs = [
        (exam, scaling.of_columns(columns), by_fold[fold] if held_out else scorer)
        for exam, scaling, fold in exams
    ]
    most_a_class = SCORED_VOXELS // (2 * len(jobs)) + 1
    task = partial(
        _score_exam, columns=columns, spatial=settings.spatial, most_a_class=most_a_class
    )
    parts = map_exams(task, jobs, "Calibrating on the source", scheduler)
    terms, labels, volumes_mm3 = map(np.concatenate, zip(*parts, strict=True))
    return scorer, SourceScores(terms, labels, volumes_mm3, held_out)


def score_target(
    domains: Domains, columns: np.ndarray, scorer: Scorer, spatial: bool, scheduler: str | None
) -> np.ndarray:
    """The calibration's terms for an even sample of the target's voxels."""
    scaling = domains.target_scaling.of_columns(columns)
    step = sum(exam.voxels for exam in domains.target_exams) // SCORED_VOXELS + 1
    task = partial(
        _terms, columns=columns, scaling=scaling, scorer=scorer, spatial=spatial, step=step
    )
    label = "Estimating the target's cancer rate"
    return np.concatenate(map_exams(task, domains.target_exams, label, scheduler))


def patient_folds(domains: Domains) -> np.ndarray:
    """A fold for each source exam, all 0 if none can be left out. Cancers are dealt out by size."""
    patients = patient_numbers([each.exam for each in domains.source_exams])
    cancer = np.bincount(patients, [each.cancer_voxels for each in domains.source_exams])
    turns = np.argsort(np.argsort(-cancer, kind="stable"))
    folds = (turns % min(FOLDS, int(np.count_nonzero(cancer))))[patients]
    labels, row_folds = domains.training.labels, folds[domains.training.exams]
    can_leave_out = all(len(np.unique(labels[row_folds != fold])) == 2 for fold in set(folds))
    return folds * can_leave_out


def _score_exam(
    job: tuple[LabelledExam, AffineMap, Scorer],
    columns: np.ndarray,
    spatial: bool,
    most_a_class: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    labelled, scaling, scorer = job
    terms = _terms(labelled.exam, columns, scaling, scorer, spatial)
    labels = labelled.labels()
    kept = evenly_by_class(labels, most_a_class)
    classes = labels[kept].astype(int)
    stands_for = np.bincount(labels)[classes] / np.bincount(classes)[classes]
    return terms[kept], labels[kept], stands_for * labelled.exam.voxel_mm3


def _terms(
    exam: StoredExam,
    columns: np.ndarray,
    scaling: AffineMap,
    scorer: Scorer,
    spatial: bool,
    step: int = 1,
) -> np.ndarray:
    log_odds = score_rows(exam.table(), columns, scaling, scorer)
    # A copy, so that the rows left out are freed.
    return calibration_terms(log_odds, exam.anatomy(), spatial=spatial)[::step].copy()
