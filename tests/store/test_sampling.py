from dataclasses import dataclass

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from prostate_da.adaptation.samples import even_quotas
from prostate_da.store import sampling


@dataclass
class Exam:
    """Stands for a stored exam, on a scanner of its own. A row holds its own number."""

    patient: str
    voxels: int
    cancer_voxels: int = 0

    def __post_init__(self):
        self.exam, self.scanner = self, f"{self.patient} {self.voxels}"

    def table(self, plan, rows):
        return rows[:, None]

    def labels(self):
        return np.arange(self.voxels) < self.cancer_voxels


def draw_unlabelled(*arguments):
    return sampling.read_samples([sampling.draw_unlabelled(*arguments)], None)[0]


def draw_labelled(*arguments):
    return sampling.read_samples([sampling.draw_labelled(*arguments)], None)[0]


def rng(seed=0):
    return np.random.default_rng(seed)


@given(st.lists(st.integers(0, 50), min_size=1, max_size=9), st.integers(0, 300))
def test_quotas_are_as_even_as_what_is_available_allows(available, size):
    quotas = even_quotas(np.array(available), size, rng())
    assert quotas.sum() == min(size, sum(available))
    assert (quotas <= available).all()
    assert (quotas[quotas < available] >= quotas.max() - 1).all()


def test_patients_count_equally_whatever_their_size_or_number_of_exams():
    exams = [Exam("large", 9000), Exam("small", 200), Exam("twice", 500), Exam("twice", 900)]
    sample = draw_unlabelled(exams, 300, rng())
    assert np.bincount(sample.scanners).tolist() == [100, 100, 50, 50]
    assert np.bincount(sample.subset(30, rng()).patients).tolist() == [10, 10, 10]


def test_every_voxel_is_as_likely_as_the_next_and_none_is_drawn_twice():
    exams, counts = [Exam("a", 60), Exam("b", 60)], np.zeros((2, 60))
    for seed in range(40):
        sample = draw_unlabelled(exams, 41, rng(seed))
        counts[sample.scanners, sample.table[:, 0]] += 1
    assert counts.sum() == 40 * 41
    assert counts.min() > 0
    assert chisquare(counts.ravel()).pvalue > 0.01


def test_the_far_end_of_a_million_voxels_is_reached():
    rows = draw_unlabelled([Exam("a", 1_000_000)], 5000, rng()).table[:, 0]
    assert chisquare(np.bincount(rows // 10_000, minlength=100)).pvalue > 0.01


def test_a_labelled_draw_has_its_cancer_share_evenly_from_those_with_cancer():
    exams = [Exam("a", 1000, 500), Exam("b", 1000, 70), Exam("c", 1000)]
    sample = draw_labelled(exams, 300, 0.4, rng())
    assert np.bincount(sample.scanners[sample.labels]).tolist() == [60, 60]
    assert np.bincount(sample.scanners[~sample.labels]).tolist() == [60, 60, 60]
    assert np.array_equal(
        sample.labels, sample.table[:, 0] < np.take([500, 70, 0], sample.scanners)
    )


def test_a_draw_larger_than_the_cohort_takes_each_voxel_once():
    sample = draw_labelled([Exam("a", 30, 4), Exam("b", 20)], 1000, 0.4, rng())
    assert sample.table[:, 0].tolist() == [*range(30), *range(20)]


def test_an_extreme_cancer_share_still_draws_both_classes():
    for share in 1e-9, 1 - 1e-9:
        sample = draw_labelled([Exam("a", 500, 200)], 100, share, rng())
        assert len(sample) == 100
        assert 0 < sample.labels.sum() < 100
