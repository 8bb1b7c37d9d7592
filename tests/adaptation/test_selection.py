from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from prostate_da.adaptation.samples import Sample
from prostate_da.adaptation.selection import RIDGE, forward_order, select
from prostate_da.adaptation.settings import FitSettings
from prostate_da.adaptation.stability import rank_by_stability
from prostate_da.errors import InputError

BEST, SECOND_BEST = 0, 1
SMALL = {"matching": {"draws": 3, "source_voxels": 300, "target_voxels": 300}}


def voxels(seed, rows=3000):
    """Features of three tissue properties. The first two both show the one that means cancer."""
    rng = np.random.default_rng(seed)
    tissue = rng.normal(size=(rows, 3))
    table = tissue[:, np.r_[0, 0, np.arange(16) % 3]]
    table = table + rng.normal(size=table.shape) * np.r_[0.1, 0.3, [0.8] * 16]
    patients = np.arange(rows) % 10
    return Sample(table / table.std(axis=0), patients, patients, tissue[:, 0] > 0.3)


def selected(target, **settings):
    names = tuple(f"feature {column}" for column in range(18))
    domains = SimpleNamespace(names=names, source=voxels(0), training=voxels(1), target=target)
    settings = FitSettings(**SMALL, **settings)
    return select(domains, rank_by_stability(domains, settings), settings)


def test_between_like_scanners_the_most_useful_feature_is_kept():
    selection = selected(voxels(2), k=1)
    assert selection.columns.tolist() == [BEST]
    assert selection.retained == pytest.approx(1, abs=0.2)


def test_a_stable_feature_stands_in_for_a_better_one_that_shifted():
    target = voxels(2)
    target.table[:, BEST] = np.random.default_rng(3).normal(size=len(target))
    selection = selected(target, k=1)
    assert selection.columns.tolist() == [SECOND_BEST]
    assert selection.retained.argmin() == selection.usefulness.argmax() == BEST


@pytest.mark.parametrize(("k", "expected"), [(5, 5), (0.5, 9), ("all", 18)])
def test_k_is_a_count_a_share_or_all(k, expected):
    assert len(selected(voxels(2), k=k).columns) == expected


def test_more_features_than_there_are_is_an_error():
    with pytest.raises(InputError, match="k is 19, but the study has 18"):
        selected(voxels(2), k=19)


def test_forward_order_is_that_of_refitting_a_ridge_regression_at_each_step():
    sample = voxels(0, 500)
    table, labels = sample.table, sample.labels.astype(float)

    def penalised_error(columns):
        ridge = Ridge(RIDGE * len(table)).fit(table[:, columns], labels)
        return np.mean((ridge.predict(table[:, columns]) - labels) ** 2) + RIDGE * np.sum(
            ridge.coef_**2
        )

    expected = []
    for _ in range(5):
        others = [column for column in range(18) if column not in expected]
        expected.append(min(others, key=lambda column: penalised_error([*expected, column])))
    covariance = np.cov(np.column_stack([table, labels]), rowvar=False, bias=True)
    assert forward_order(covariance, np.ones(18), 5)[0].tolist() == expected
