"""Rows of a table, and seeded subsets of them in which every patient counts equally."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of features, with each row's scanner and patient as numbers, and its label if known."""

    table: np.ndarray
    scanners: np.ndarray
    patients: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray) -> Sample:
        return Sample(self.table[rows], self.scanners[rows], self.patients[rows], self.labels[rows])

    @property
    def patients_with_cancer(self) -> int:
        return len(np.unique(self.patients[self.labels]))

    def subset(
        self, size: int, rng: np.random.Generator, cancer_share: float | None = None
    ) -> Sample:
        """At most `size` of these rows, again even over patients."""
        strata = [(np.arange(len(self)), size)]
        if cancer_share is not None:
            classes = np.flatnonzero(~self.labels), np.flatnonzero(self.labels)
            sizes = class_sizes(size, cancer_share, len(classes[0]), len(classes[1]))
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


def class_sizes(size: int, cancer_share: float, benign: int, cancer: int) -> tuple[int, int]:
    cancer_size = min(max(min(round(size * cancer_share), size - 1), 1), cancer)
    return min(size - cancer_size, benign), cancer_size
