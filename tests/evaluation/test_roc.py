import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from prostate_da.evaluation.roc import SortedScores, auc, average_precision


@given(seed=st.integers(0, 1000), size=st.integers(2, 5000), decimals=st.integers(-1, 6))
def test_auc_and_average_precision_equal_scikit_learn_with_ties(seed, size, decimals):
    rng = np.random.default_rng(seed)
    truth = np.concatenate([[True, False], rng.random(size - 2) < rng.random()])
    scores = rng.normal(truth).round(decimals).astype(np.float32)
    doubles = scores.astype(float)  # scikit-learn sums in the scores' own precision.
    assert auc(scores, truth) == pytest.approx(roc_auc_score(truth, doubles), abs=1e-9)
    found = average_precision([SortedScores.split(scores, truth)])
    assert found == pytest.approx(average_precision_score(truth, doubles), abs=1e-9)


@pytest.mark.parametrize("truth", [[], [0, 0], [1, 1]])
def test_auc_of_one_class_is_undefined(truth):
    assert auc(np.arange(len(truth)), truth) is None


def test_nan_score_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        auc([0.1, np.nan], [0, 1])
