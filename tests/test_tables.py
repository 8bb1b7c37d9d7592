import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from prostate_da import InputError
from prostate_da.tables import read_table, reading

VALUES = np.array([[1.5, -2.0, 300.25], [0.1, 4e-7, 6.0]])
NAMES = ["a", "b", "é"]
CLEAN = "a,b,é\n1.5,-2,300.25\n0.1,4e-7,6\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read_text(folder, text, encoding="utf-8"):
    (folder / "table.csv").write_bytes(text.encode(encoding))
    return read_table(folder / "table.csv")


def assert_is_the_table(table, names=NAMES):
    assert list(table) == names
    np.testing.assert_array_equal(table.to_numpy(), VALUES)


SAVED_FORMS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": 'a,b,é\n"1,5",-2,"300,25"\n"0,1",4e-7,6\n',
    "spaces": CLEAN.replace(",", " , "),
    "title": "Features, 3T\n\n" + CLEAN,
    "padded title": "Exported;today;\n;;\n" + EUROPEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n \n"),
    "empty columns": EUROPEAN.replace("\n", ";;\n"),
}


@pytest.mark.parametrize("text", SAVED_FORMS.values(), ids=SAVED_FORMS)
def test_csv_gives_the_same_numbers_however_it_was_saved(tmp_path, text):
    assert_is_the_table(read_text(tmp_path, text))


@pytest.mark.parametrize("title", ["", "Exported,today,\n", "Year,2024\n"])
@pytest.mark.parametrize("header", ["a,,é", ",b,é", "a,b,"])
def test_a_header_with_a_blank_cell_is_no_title(tmp_path, title, header):
    names = [name or f"Unnamed: {at}" for at, name in enumerate(header.split(","))]
    assert_is_the_table(read_text(tmp_path, title + CLEAN.replace("a,b,é", header)), names)


def test_a_header_with_a_blank_cell_is_found_above_rows_of_mostly_text(tmp_path):
    table = read_text(tmp_path, "case,,site,a\nx,left,A,1\ny,right,B,2\n")
    assert table["a"].tolist() == [1, 2]


@pytest.mark.parametrize("text", ["a;b\n1,000;2,5\n", "a;b\n1.000;2.5\n", "a;b\n1,000;2,500\n"])
def test_three_decimals_are_read_where_the_file_shows_its_decimal_mark(tmp_path, text):
    assert read_text(tmp_path, text).to_numpy().tolist() == [[1, 2.5]]


def test_a_first_sample_of_0_1_2_is_not_the_header(tmp_path):
    assert read_text(tmp_path, "a,,c\n0,1,2\n5,4,3\n")["c"].tolist() == [2, 3]


def test_a_decimal_comma_far_down_the_file_is_read(tmp_path):
    table = read_text(tmp_path, "a;b\n" + "1;2\n" * 300_000 + "1,5;\n")
    assert table["a"].sum() == 300_001.5
    assert table["b"].isna().sum() == 1


def test_csv_keeps_every_digit(tmp_path):
    values = np.random.default_rng(0).normal(size=(50, 3))
    table = read_text(tmp_path, pd.DataFrame(values).to_csv())
    np.testing.assert_array_equal(table[["0", "1", "2"]], values)


def test_case_names_stay_text(tmp_path):
    table = read_text(tmp_path, "case,a\n007,1\nNA,2\n1e5,3\n")
    assert list(table["case"]) == ["007", "NA", "1e5"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1.5,2\n3,4\n", "expected column names"),
        ("case,a\nx,1\ny,2\nTotal,3\n", "marked 'Total'"),
        ("a,a\n1,2\n", "More than one column is named 'a'"),
        ("a,b\n1,2\n3,4\n5\n", "Expected 2 columns, got 1"),
        ('a,b\n"1,234",2\n5,6\n', "decimals or thousands"),
        ("a;b\n1,5;1.234\n", "'1.234', where the point may mark decimals or thousands"),
        ("a;b\n1.000;2,5\n", "'1.000', where the point"),
        ("a\tb\n1.000\t2,5\n", "'1.000', where the point"),
        ("a;b\n1.000;2\n12.500;3\n", "'1.000', where the point"),
        ("a;b\n1,000;2.5\n", "'1,000', where the comma"),
        ("Title\n1.5,2,3\n3,4,5\n", "Line 2.*expected column names"),
    ],
)
def test_a_csv_that_could_be_misread_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"table\.csv.*{cause}"):
        read_text(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_remedy(tmp_path, encoding):
    with pytest.raises(InputError, match="as UTF-8"):
        read_text(tmp_path, CLEAN, encoding)


WRITERS = {
    "frame.parquet": lambda path: pd.DataFrame(VALUES, [7, 3], NAMES).to_parquet(path),
    "matrix.npz": lambda path: np.savez(path, X=VALUES, names=NAMES),
    "columns.npz": lambda path: np.savez(path, **dict(zip(NAMES, VALUES.T, strict=True))),
    "cells.mat": lambda path: savemat(path, {"fts": VALUES, "names": np.array(NAMES, object)}),
    "sparse.mat": lambda path: savemat(path, {"fts": sparse.csc_array(VALUES), "names": NAMES}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_binary_formats_give_the_same_table(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_is_the_table(read_table(tmp_path / name))


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share_kept", [0, 0.3, 0.9])
def test_a_truncated_file_is_refused(tmp_path, name, share_kept):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: int(share_kept * path.stat().st_size)])
    with pytest.raises(InputError, match="cannot be read"):
        read_table(path)


@pytest.mark.parametrize("orientation", ["row", "column"])
def test_labels_beside_fts_become_a_column(tmp_path, orientation):
    savemat(tmp_path / "a.mat", {"fts": VALUES, "labels": [4, 9]}, oned_as=orientation)
    table = read_table(tmp_path / "a.mat")
    assert list(table.pop("labels")) == [4, 9]
    assert_is_the_table(table, ["x0", "x1", "x2"])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": VALUES.astype(object)}, "no Python objects"),
        ({"X": VALUES, "Y": VALUES}, r"X \(2, 3\), Y \(2, 3\)"),
        ({"X": VALUES, "labels": [1, 2, 3]}, "one value a row"),
        ({"X": np.ones((2, 2, 2))}, "rows x features"),
        ({"X": VALUES, "names": ["a"]}, "1 names for 3 columns"),
    ],
)
def test_arrays_that_are_not_one_table_are_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "a.npz")


def test_matlab_7_3_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "a.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(400))
    with pytest.raises(InputError, match="-v7"):
        read_table(tmp_path / "a.mat")


def test_a_small_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_TABLE_BYTES", 10_000)
    np.savez_compressed(tmp_path / "a.npz", X=np.zeros((1000, 10)))
    with pytest.raises(InputError, match="the limit is"):
        read_table(tmp_path / "a.npz")


def test_an_unknown_format_lists_the_known_ones(tmp_path):
    (tmp_path / "a.pkl").touch()
    with pytest.raises(InputError, match=r"\.parquet, \.npz, \.mat"):
        read_table(tmp_path / "a.pkl")


def test_row_names_and_a_failed_first_row_as_r_writes_them(tmp_path):
    table = read_text(tmp_path, ",a,b,é\np,NA,NA,NA\nq,1.5,-2,300.25\nr,0.1,4e-7,6\n")
    assert_is_the_table(table.iloc[1:, 1:])


def test_a_summary_row_may_be_marked_in_any_text_column(tmp_path):
    with pytest.raises(InputError, match="marked 'Mean'"):
        read_text(tmp_path, "site,case,a,b\nx,p,1,2\nx,q,3,4\nx,Mean,2,3\n")
