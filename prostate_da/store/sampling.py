"""Seeded samples of voxels in which every patient counts equally."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prostate_da.adaptation.samples import Sample, class_sizes, even_quotas
from prostate_da.parallel import map_exams
from prostate_da.store.cache import LabelledExam, StoredExam


def patient_numbers(exams: Sequence[StoredExam]) -> np.ndarray:
    return np.unique([exam.patient for exam in exams], return_inverse=True)[1]


def scanner_numbers(exams: Sequence[StoredExam]) -> np.ndarray:
    return np.unique([exam.scanner for exam in exams], return_inverse=True)[1]


def draw_unlabelled(
    exams: Sequence[StoredExam], size: int, rng: np.random.Generator, scheduler: str | None = None
) -> Sample:
    """Up to `size` voxels, drawn with no regard to labels. The sample's labels are all False."""
    quotas = _exam_quotas(exams, np.array([exam.voxels for exam in exams]), size, rng)
    draws = [
        _Draw(exam, None, (quota,), int(rng.integers(2**63)))
        for exam, quota in zip(exams, quotas, strict=True)
    ]
    return _gather(draws, scheduler)


def draw_labelled(
    labelled: Sequence[LabelledExam],
    size: int,
    cancer_share: float,
    rng: np.random.Generator,
    scheduler: str | None = None,
) -> Sample:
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
    draws = [
        _Draw(each.exam, each, quota, int(rng.integers(2**63)))
        for each, quota in zip(labelled, quotas, strict=True)
    ]
    return _gather(draws, scheduler)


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


@dataclass(frozen=True)
class _Draw:
    """One exam's part of a sample. `quotas` is for benign and cancer voxels, or for any."""

    exam: StoredExam
    labelled: LabelledExam | None
    quotas: tuple[int, ...]
    seed: int


def _read(draw: _Draw) -> tuple[np.ndarray, np.ndarray]:
    labels = draw.labelled.labels() if draw.labelled else np.zeros(draw.exam.voxels, dtype=bool)
    rng = np.random.default_rng(draw.seed)
    by_class = [
        rng.choice(np.flatnonzero(labels == label), quota, replace=False)
        for label, quota in enumerate(draw.quotas)
    ]
    rows = np.sort(np.concatenate(by_class))
    return np.asarray(draw.exam.table()[rows]), labels[rows]


def _gather(draws: list[_Draw], scheduler: str | None) -> Sample:
    tables, labels = zip(*map_exams(_read, draws, None, scheduler), strict=True)
    exams = np.repeat(np.arange(len(draws)), [len(table) for table in tables])
    patients = patient_numbers([draw.exam for draw in draws])[exams]
    scanners = scanner_numbers([draw.exam for draw in draws])[exams]
    return Sample(np.concatenate(tables), scanners, patients, np.concatenate(labels))
