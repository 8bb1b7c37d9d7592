import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from prostate_da.evaluation.ranks import count_by_rank

ascending = st.lists(st.integers(0, 40), max_size=80).map(lambda each: np.sort(np.float32(each)))


@given(ascending, ascending)
def test_the_counts_are_those_of_a_binary_search(thresholds, scores):
    expected = np.unique(np.searchsorted(thresholds, scores, "right"), return_counts=True)
    np.testing.assert_array_equal(count_by_rank(thresholds, scores), expected)
