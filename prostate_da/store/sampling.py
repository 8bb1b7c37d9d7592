"""Seeded samples of voxels in which every patient counts equally."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prostate_da.parallel import map_exams
from prostate_da.store.cache import LabelledExam, StoredExam


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of features, with each row's exam and patient as numbers, and its label if known."""

    table: np.ndarray
    exams: np.ndarray
    patients: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray) -> "Sample":
        return Sample(self.table[rows], self.exams[rows], self.patients[rows], self.labels[rows])

    def subset(
        self, size: int, rng: np.random.Generator, cancer_share: float | None = None
    ) -> "Sample":
        """At most `size` of these rows, again even over patients."""
        strata = [(np.arange(len(self)), size)]
        if cancer_share is not None:
            classes = np.flatnonzero(~self.labels), np.flatnonzero(self.labels)
            sizes = _class_sizes(size, cancer_share, len(classes[0]), len(classes[1]))
            strata = list(zip(classes, sizes, strict=True))
        chosen = []
        for rows, stratum_size in strata:
            patients = self.patients[rows]
            quotas = even_quotas(np.bincount(patients), stratum_size, rng)
            chosen += [
                rng.choice(rows[patients == patient], quotas[patient], replace=False)
                for patient in np.flatnonzero(quotas)
            ]
        return self[np.sort(np.concatenate(chosen))]


def even_quotas(available: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Equal shares of `size`. Whoever has too few gives all, and the others make up the rest."""
    quotas = np.zeros(len(available), dtype=int)
    order = np.lexsort([rng.random(len(available)), available])
    for done, index in enumerate(order):
        quotas[index] = min(available[index], size // (len(order) - done))
        size -= quotas[index]
    return quotas


def evenly_by_class(labels: np.ndarray, most_a_class: int) -> np.ndarray:
    """The rows of evenly spaced benign voxels of an exam, then of cancer voxels."""
    rows = []
    for members in np.flatnonzero(~labels), np.flatnonzero(labels):
        count = min(len(members), most_a_class)
        rows.append(members[(2 * np.arange(count) + 1) * len(members) // (2 * count or 1)])
    return np.concatenate(rows)


def patient_numbers(exams: Sequence[StoredExam]) -> np.ndarray:
    return np.unique([exam.patient for exam in exams], return_inverse=True)[1]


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
    benign_size, cancer_size = _class_sizes(size, cancer_share, benign.sum(), cancer.sum())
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


def _class_sizes(size: int, cancer_share: float, benign: int, cancer: int) -> tuple[int, int]:
    cancer_size = min(max(min(round(size * cancer_share), size - 1), 1), cancer)
    return min(size - cancer_size, benign), cancer_size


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
    return Sample(np.concatenate(tables), exams, patients, np.concatenate(labels))
