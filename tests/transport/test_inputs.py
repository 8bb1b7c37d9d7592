import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from prostate_da import InputError
from prostate_da.transport.inputs import paired_tables

VALUES = [[1, 2], [3, 4]]
FRAME = pd.DataFrame(VALUES, columns=["adc", "t2"])


@pytest.mark.parametrize(
    "table",
    [
        VALUES,
        np.array(VALUES, np.uint8),
        np.array(VALUES, ">f4"),
        sparse.csr_matrix(VALUES),
        FRAME[["t2", "adc"]],
        FRAME.astype({"adc": "Int64", "t2": "Float32"}),
    ],
)
def test_each_form_of_a_table_gives_the_same_numbers(table):
    tables = paired_tables(FRAME, table)
    assert tables.target.tolist() == VALUES
    assert tables.feature_names == ("adc", "t2")


@pytest.mark.parametrize(
    "table, message",
    [
        (FRAME.rename(columns={"t2": "T2"}), "Missing from the target: 't2'. Unexpected .*'T2'"),
        (FRAME.set_axis(["t2", "t2"], axis=1), "more than one column named 't2'"),
        (FRAME.assign(t2=[1, np.nan]), "target table has NaN.* in 't2', first in row 1"),
        (FRAME.assign(adc=[np.inf, 1]), "infinite values in 'adc'"),
        (FRAME.assign(t2=pd.array([1, None], "Int64")), "'t2'"),
        (FRAME.assign(t2=["low", "high"]), "text.* in 't2'"),
        (FRAME.assign(t2=pd.to_datetime(["2020-01-01"] * 2)), "not real numbers in 't2'"),
        (np.ma.masked_equal(VALUES, 4), "NaN.* in 'x1'"),
        (np.ones((2, 2), complex), "not real numbers"),
        (FRAME.iloc[:0], "target table is empty"),
        (np.ones((2, 3)), "source has 2 features and the target has 3"),
        (np.ones(2), r"shape \(2,\)"),
        ([[1, 2], [3]], "differ in length"),
        ("target.csv", "is a str"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(table, message):
    with pytest.raises(InputError, match=message):
        paired_tables(FRAME, table)


def test_an_index_or_a_label_among_the_features_is_told():
    frame = FRAME.assign(**{"Unnamed: 0": [0, 1], "label": [1, 0]})
    with pytest.warns(UserWarning, match="count as features: 'Unnamed: 0', 'label'"):
        paired_tables(frame, frame)
