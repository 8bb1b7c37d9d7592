import numpy as np
import pandas as pd
import pytest

from prostate_da import InputError, rank_features
from prostate_da.cli.rank import rank as rank_command
from prostate_da.report.ranking_plot import ranking_figure
from prostate_da.workflow.rank import rank
from tests.adaptation.builders import tables_with_one_shifted_feature

NAMES = ["a", "b", "c", "d", "=noise $_$", "f", "g", "h"]


@pytest.fixture
def frames():
    return [pd.DataFrame(rows, columns=NAMES) for rows in tables_with_one_shifted_feature()]


def saved(folder, source, target):
    source.to_csv(folder / "source.csv", index=False, sep=";", decimal=",")
    target.to_parquet(folder / "target.parquet")
    return folder / "source.csv", folder / "target.parquet"


def test_columns_are_matched_by_name_in_any_order_and_letter_case(tmp_path, frames):
    source, target = frames
    result = rank(*saved(tmp_path, source, target[NAMES[::-1]].rename(columns=str.upper)))
    np.testing.assert_array_equal(result.ranking.stability, rank_features(*frames).stability)


def test_bookkeeping_labels_and_text_are_left_out_and_named(tmp_path, frames):
    source = frames[0].assign(case="007", i=range(120), x_mm=0.5, lesion=1, note="ok", age=60)
    target = frames[1].assign(zone=2, labels=0)
    result = rank(*saved(tmp_path, source, target), ignore=["age"])
    assert result.ranking.feature_names == tuple(NAMES)
    assert "case, i, x_mm, lesion, note, age, zone, labels" in str(result.findings[0])


def test_row_numbers_and_outcomes_are_left_out_of_both_tables(tmp_path, frames):
    source, target = (each.assign(X=each.index + 1, Gleason=each.index % 3) for each in frames)
    result = rank(*saved(tmp_path, source, target.sample(frac=1, random_state=0)))
    assert result.ranking.feature_names == tuple(NAMES)


def test_a_row_of_sums_with_no_word_beside_it_is_refused(tmp_path, frames):
    frames[0].loc[len(frames[0])] = frames[0].sum()
    with pytest.raises(InputError, match="last row is the sum"):
        rank(*saved(tmp_path, *frames))


def test_the_command_prints_and_writes_the_shifted_feature_last(tmp_path, frames, capsys):
    rank_command(*saved(tmp_path, *frames), out=tmp_path / "ranking.csv", draws=3)
    assert capsys.readouterr().out.splitlines()[-2].endswith("=noise $_$")
    written = pd.read_csv(tmp_path / "ranking.csv")
    assert list(written["rank"]) == list(range(1, 9))
    assert written["feature"].iloc[-1] == "'=noise $_$"
    assert written["stability"].is_monotonic_decreasing
    assert (written["spread"] > 0).all()


def test_large_tables_are_ranked_in_draws(tmp_path):
    rows = tables_with_one_shifted_feature(100, 50_000)
    result = rank(*saved(tmp_path, *(pd.DataFrame(each, columns=NAMES) for each in rows)))
    assert (result.ranking.draws, result.ranking.order[-1]) == (10, 4)


def test_a_constant_feature_is_named(tmp_path, frames):
    result = rank(*saved(tmp_path, frames[0].assign(c=1.0), frames[1]))
    assert result.rows()[-1][:3] == ("c", 8, 0.0)
    assert "'c'" in str(result.findings[0])


def test_the_plot_has_the_same_bytes_each_time(tmp_path, frames):
    for name in ("first.svg", "second.svg"):
        rank(*saved(tmp_path, *frames), plot=tmp_path / name)
    assert (tmp_path / "first.svg").read_bytes() == (tmp_path / "second.svg").read_bytes()


def test_the_figure_shows_the_coupling_and_the_features_at_each_end():
    source, target = tables_with_one_shifted_feature()
    ranking = rank_features(source, target)
    top, shifted, stable = ranking_figure(ranking, source, target).subfigs
    shown = top.axes[0].images[0].get_array()
    np.testing.assert_array_equal(shown.diagonal(), np.sort(ranking.stability)[::-1])
    assert shifted.axes[0].get_title() == "x4"
    assert stable.axes[0].get_title() == f"x{ranking.order[0]}"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda table: table.drop(columns="b"), "Unexpected in the target: 'b'"),
        (lambda table: table.assign(b=[*"1" * 119, "#DIV/0!"]), "'#DIV/0!' in data row 120"),
        (lambda table: table.assign(b=table["b"].shift()), "NaN or infinite values in 'b'"),
        (lambda table: table.assign(b="1.5 mm"), "'1.5 mm' in data row 1"),
        (lambda table: table.head(2), "at least 3 rows"),
    ],
)
def test_a_bad_table_is_refused_with_its_file_and_cause(tmp_path, frames, spoil, cause):
    with pytest.raises(InputError, match=rf"source\.csv.*{cause}"):
        rank(*saved(tmp_path, spoil(frames[0]), frames[1]))


def test_an_input_is_never_overwritten(tmp_path, frames):
    source, target = saved(tmp_path, *frames)
    with pytest.raises(InputError, match="one of the two tables"):
        rank(source, target, out=source)


def test_a_misspelt_column_to_ignore_is_refused(tmp_path, frames):
    with pytest.raises(InputError, match="'agee'"):
        rank(*saved(tmp_path, *frames), ignore=["agee"])


def test_a_pyradiomics_batch_output_is_ranked_as_saved(tmp_path, frames):
    names = [f"original_glcm_{name}" for name in ("Id", "Idm", *"abcdef")]
    for side, frame in zip(("source", "target"), frames, strict=True):
        rows = np.arange(len(frame))
        described = pd.DataFrame({"PatientID": rows + 1000, "Image": "1/t2.nrrd", "Label": 1})
        described["diagnostics_Versions_Numpy"] = "1.26.4"
        described["diagnostics_Configuration_Settings"] = "{'label': 1, 'distances': [1]}"
        described["diagnostics_Image-original_Spacing"] = "(0.5, 0.5, 3.0)"
        described["diagnostics_Mask-original_VoxelNum"] = rows % 17
        table = pd.concat([described, frame.set_axis(names, axis="columns")], axis="columns")
        failed = pd.DataFrame({"PatientID": [7], "Image": "7/t2.nrrd", "Label": 1})
        pd.concat([failed, table]).to_csv(tmp_path / f"{side}.csv", index=False)
    result = rank(tmp_path / "source.csv", tmp_path / "target.csv")
    assert result.ranking.feature_names == tuple(names)
    np.testing.assert_array_equal(result.ranking.stability, rank_features(*frames).stability)
    assert result.findings[0].message.endswith("data rows 1")
    assert "PatientID, Image, Label, 4 diagnostics columns" in result.findings[-1].message
