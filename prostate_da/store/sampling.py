"""Seeded samples of voxels in which every patient counts equally."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from prostate_da.adaptation.samples import Sample, class_sizes, even_quotas
from prostate_da.features.recipe import FeaturePlan
from prostate_da.parallel import map_exams
from prostate_da.store.cache import LabelledExam, StoredExam


def patient_numbers(exams: Sequence[StoredExam]) -> np.ndarray:
    return np.unique([exam.patient for exam in exams], return_inverse=True)[1]


def scanner_numbers(exams: Sequence[StoredExam]) -> np.ndarray:
    return np.unique([exam.scanner for exam in exams], return_inverse=True)[1]


@dataclass(frozen=True)
class Draw:
    """One exam's part of a sample. `quotas` is for benign and cancer voxels, or for any."""

    exam: StoredExam
    labelled: LabelledExam | None
    quotas: tuple[int, ...]
    seed: int

    def rows_and_labels(self) -> tuple[np.ndarray, np.ndarray]:
        labels = self.labelled.labels() if self.labelled else np.zeros(self.exam.voxels, dtype=bool)
        rng = np.random.default_rng(self.seed)
        by_class = [
            rng.choice(np.flatnonzero(labels == label), quota, replace=False)
            for label, quota in enumerate(self.quotas)
        ]
        rows = np.sort(np.concatenate(by_class))
        return rows, labels[rows]


def draw_unlabelled(exams: Sequence[StoredExam], size: int, rng: np.random.Generator) -> list[Draw]:
    """Up to `size` voxels, drawn with no regard to labels. The sample's labels are all False."""
    quotas = _exam_quotas(exams, np.array([exam.voxels for exam in exams]), size, rng)
    return [
        Draw(exam, None, (quota,), int(rng.integers(2**63)))
        for exam, quota in zip(exams, quotas, strict=True)
    ]


def draw_labelled(
    labelled: Sequence[LabelledExam], size: int, cancer_share: float, rng: np.random.Generator
) -> list[Draw]:
    """Up to `size` voxels, of which `cancer_share` are cancer if there are enough."""
    exams = [each.exam for each in labelled]
    cancer = np.array([each.cancer_voxels for each in labelled])
    benign = np.array([exam.voxels for exam in exams]) - cancer
    benign_size, cancer_size = class_sizes(size, cancer_share, benign.sum(), cancer.sum())
    quotas = zip(
        _exam_quotas(exams, benign, benign_size, rng),
        _exam_quotas(exams, cancer, cancer_size, rng),
        strict=True,
    )
    return [
        Draw(each.exam, each, quota, int(rng.integers(2**63)))
        for each, quota in zip(labelled, quotas, strict=True)
    ]


def read_samples(
    samples: Sequence[list[Draw]], plan: FeaturePlan, scheduler: str | None = None
) -> list[Sample]:
    """Samples of the same exams, whose features are then computed once for all."""
    by_exam = map_exams(
        partial(_read, plan=plan), list(zip(*samples, strict=True)), None, scheduler
    )
    exams = [draw.exam for draw in samples[0]]
    read = []
    for parts in zip(*by_exam, strict=True):
        tables, labels = zip(*parts, strict=True)
        of_row = np.repeat(np.arange(len(exams)), [len(table) for table in tables])
        numbers = scanner_numbers(exams)[of_row], patient_numbers(exams)[of_row]
        read.append(Sample(np.concatenate(tables), *numbers, np.concatenate(labels)))
    return read


def _exam_quotas(
    exams: Sequence[StoredExam], available: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    patients = patient_numbers(exams)
    quotas = np.zeros(len(exams), dtype=int)
    by_patient = even_quotas(np.bincount(patients, available).astype(int), size, rng)
    for patient, quota in enumerate(by_patient):
        theirs = patients == patient
        quotas[theirs] = even_quotas(available[theirs], quota, rng)
    return quotas


def _read(draws: tuple[Draw, ...], plan: FeaturePlan) -> list[tuple[np.ndarray, np.ndarray]]:
    rows, labels = zip(*(draw.rows_and_labels() for draw in draws), strict=True)
    table = draws[0].exam.table(plan, np.concatenate(rows))
    tables = np.split(table, np.cumsum([len(each) for each in rows])[:-1])
    return list(zip(tables, labels, strict=True))
