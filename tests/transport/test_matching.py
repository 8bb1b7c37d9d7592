import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prostate_da import InputError, match_samples
from prostate_da.transport import exact
from tests.transport.tables import KINDS, plain_pairs, table_pair, two_domains


@pytest.mark.parametrize("sizes", [(50, 50), (40, 200), (37, 101)])
def test_each_row_takes_the_nearest_of_its_heaviest_partners(sizes):
    source, target = two_domains(*sizes)
    source_rows, target_rows = match_samples(source, target)
    np.testing.assert_array_equal(source_rows, np.arange(len(source)))
    np.testing.assert_array_equal(target_rows, plain_pairs(source, target))


def test_the_smaller_table_chooses_when_it_is_the_target():
    source, target = two_domains(120, 30)
    source_rows, target_rows = match_samples(source, target)
    np.testing.assert_array_equal(target_rows, np.arange(30))
    np.testing.assert_array_equal(source_rows, plain_pairs(target, source))


@pytest.mark.parametrize("dense_pairs", [10**9, 0], ids=["dense", "sparse"])
@pytest.mark.parametrize("kind", KINDS)
@given(rows=st.integers(1, 40), times=st.integers(1, 4), extra=st.sampled_from([0, 0, 3]))
def test_shuffled_rows_give_the_same_pairs(dense_pairs, kind, rows, times, extra):
    def pairs(source, target):
        source_rows, target_rows = match_samples(source, target)
        return sorted(np.hstack([source[source_rows], target[target_rows]]).tolist())

    source, target = table_pair(kind, rows + extra, rows * times)
    shuffle = np.random.default_rng(1).permutation
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "DENSE_PAIRS", dense_pairs)
        assert pairs(shuffle(source), shuffle(target)) == pairs(source, target)


@pytest.mark.parametrize("unit", [1e-200, 1e-6, 1e200])
def test_units_and_offsets_do_not_matter(unit):
    source, _ = two_domains()
    order = np.random.default_rng(0).permutation(len(source))
    target = (source[order] * np.arange(1, 11) + 100) * unit
    np.testing.assert_array_equal(match_samples(source, target)[1], order.argsort())


def test_one_row_takes_the_row_nearest_the_centre():
    _, target_rows = match_samples([[7.0]], [[-5.0], [0.5], [4.0]])
    assert target_rows.tolist() == [1]


def test_frames_give_positions_whatever_their_index_and_column_order():
    source, target = two_domains()
    frames = [pd.DataFrame(table, columns=list("abcdefghmn")) for table in (source, target)]
    frames[1] = frames[1].iloc[:, ::-1].set_axis(np.arange(len(target))[::-1])
    np.testing.assert_array_equal(match_samples(*frames), match_samples(source, target))


def test_the_callers_tables_are_left_unchanged():
    source, target = two_domains(features=1)
    match_samples(source, target)
    np.testing.assert_array_equal(np.vstack([source, target]), np.vstack(two_domains(features=1)))


def test_two_huge_tables_are_refused_with_the_limit():
    table = np.zeros((100_000, 2))
    with pytest.raises(InputError, match=r"100,000 by 100,000.*20,000.*random sample"):
        match_samples(table, table)
