"""Scoring whole exams, each with a classifier that has not seen its patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from prostate_da.adaptation.affine import AffineMap
from prostate_da.features.cells import Tiling
from prostate_da.model.atlas import AtlasFeatures, Survey
from prostate_da.model.classifiers import CLASSIFIERS
from prostate_da.model.domains import Domains
from prostate_da.model.model import exam_terms
from prostate_da.model.scorer import Scorer
from prostate_da.model.settings import FitSettings
from prostate_da.parallel import map_exams
from prostate_da.store.cache import LabelledExam, StoredExam
from prostate_da.store.sampling import evenly_by_class, patient_numbers

Item = TypeVar("Item")

FOLDS = 3
SCORED_VOXELS = 100_000
# Of each side. More would cost time and memory, and add little to the atlas or the cancer rate.
SURVEYED_EXAMS = 120


@dataclass(frozen=True, eq=False)
class Surveyed:
    """An exam in cells, with each one's mean calibration terms and, in the source, cancer."""

    exam: StoredExam
    survey: Survey
    terms: np.ndarray
    cancer: np.ndarray


@dataclass(frozen=True, eq=False)
class SourceScores:
    """Source voxels, each with the volume of tissue that it stands for.

    `held_out` is false if the source has too few patients, and the classifier has seen them.
    """

    terms: np.ndarray
    labels: np.ndarray
    volumes_mm3: np.ndarray
    held_out: bool
    surveyed: Sequence[Surveyed] = ()

    @property
    def cancer_rate(self) -> float:
        return float(np.average(self.labels, weights=self.volumes_mm3))


@dataclass(frozen=True, eq=False)
class TargetScores:
    """The calibration's terms for an even sample of the target's voxels."""

    terms: np.ndarray
    patients: int
    surveyed: Sequence[Surveyed]


def fit_and_score(
    domains: Domains,
    columns: np.ndarray,
    atlas: AtlasFeatures | None,
    settings: FitSettings,
    scheduler: str | None = None,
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
    chosen = {each.exam.case for each in source_to_survey(domains)}
    jobs = []
    for number, each in enumerate(domains.source_exams):
        scaling = domains.source_scalings[number].of_columns(columns)
        unseen_by = by_fold[folds[number]] if held_out else scorer
        features = atlas if each.exam.case in chosen else None
        jobs.append((each, _Scoring(columns, scaling, unseen_by, settings.spatial, features)))
    task = partial(_score_source_exam, most_a_class=SCORED_VOXELS // (2 * len(jobs)) + 1)
    *voxels, surveyed = zip(
        *map_exams(task, jobs, "Calibrating on the source", scheduler), strict=True
    )
    terms, labels, volumes_mm3 = map(np.concatenate, voxels)
    return scorer, SourceScores(terms, labels, volumes_mm3, held_out, list(filter(None, surveyed)))


def score_target(
    domains: Domains,
    columns: np.ndarray,
    atlas: AtlasFeatures | None,
    scorer: Scorer,
    settings: FitSettings,
    scheduler: str | None = None,
) -> TargetScores:
    scaling, exams = domains.target_scaling.of_columns(columns), _evenly(domains.target_exams)
    task = partial(
        _score_target_exam,
        scoring=_Scoring(columns, scaling, scorer, settings.spatial, atlas),
        step=sum(exam.voxels for exam in exams) // SCORED_VOXELS + 1,
    )
    terms, surveyed = zip(*map_exams(task, exams, "Surveying the target", scheduler), strict=True)
    patients = len({exam.patient for exam in exams})
    return TargetScores(np.concatenate(terms), patients, list(filter(None, surveyed)))


def patient_folds(domains: Domains) -> np.ndarray:
    """A fold for each source exam, all 0 if none can be left out. Cancers are dealt out by size."""
    patients = patient_numbers([each.exam for each in domains.source_exams])
    cancer = np.bincount(patients, [each.cancer_voxels for each in domains.source_exams])
    turns = np.argsort(np.argsort(-cancer, kind="stable"))
    folds = (turns % min(FOLDS, int(np.count_nonzero(cancer))))[patients]
    labels, row_folds = domains.training.labels, folds[domains.training.exams]
    can_leave_out = all(len(np.unique(labels[row_folds != fold])) == 2 for fold in set(folds))
    return folds * can_leave_out


def source_to_survey(domains: Domains) -> list[LabelledExam]:
    """Taken in order of their cancer's size, so that they have the source's cancer rate."""
    return _evenly(sorted(domains.source_exams, key=lambda each: each.cancer_voxels))


def _evenly(items: Sequence[Item]) -> list[Item]:
    """At most `SURVEYED_EXAMS`, at even steps."""
    count = min(len(items), SURVEYED_EXAMS)
    return [items[(2 * number + 1) * len(items) // (2 * count)] for number in range(count)]


@dataclass(frozen=True, eq=False)
class _Scoring:
    columns: np.ndarray
    scaling: AffineMap
    scorer: Scorer
    spatial: bool
    atlas: AtlasFeatures | None

    def of(
        self, exam: StoredExam, labels: np.ndarray | None = None
    ) -> tuple[np.ndarray, Surveyed | None]:
        table, anatomy = exam.table(), exam.anatomy()
        terms = exam_terms(
            table, anatomy, self.columns, self.scaling, self.scorer, spatial=self.spatial
        )
        if not self.atlas:
            return terms, None
        tiling = Tiling(anatomy.mask, anatomy.grid.spacing_mm)
        cancer = np.empty(0) if labels is None else tiling.to_cells(labels[:, None])[:, 0]
        survey = self.atlas.survey(tiling, table, exam.names)
        return terms, Surveyed(exam, survey, tiling.to_cells(terms), cancer)


def _score_source_exam(
    job: tuple[LabelledExam, _Scoring], most_a_class: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Surveyed | None]:
    labelled, scoring = job
    labels = labelled.labels()
    terms, surveyed = scoring.of(labelled.exam, labels)
    kept = evenly_by_class(labels, most_a_class)
    classes = labels[kept].astype(int)
    stands_for = np.bincount(labels)[classes] / np.bincount(classes)[classes]
    return terms[kept], labels[kept], stands_for * labelled.exam.voxel_mm3, surveyed


def _score_target_exam(
    exam: StoredExam, scoring: _Scoring, step: int
) -> tuple[np.ndarray, Surveyed | None]:
    terms, surveyed = scoring.of(exam)
    return terms[::step].copy(), surveyed  # A copy, so that the rows left out are freed.
