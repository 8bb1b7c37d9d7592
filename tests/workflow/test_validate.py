import csv
from unittest import mock

import pytest

import prostate_da
from prostate_da.cli import main
from prostate_da.store import cache, tables
from prostate_da.store.study import StoredStudy
from tests.workflow.cohorts import SMALL, SOURCE_CASES, TARGET_CASES, told

# The T2s of these 3T exams are shaded, and a corrected sequence's features are computed again.
SETTINGS = SMALL | {"sequences": ["adc"]}
ODD_NAME = "=<b>C</b>"


def validated(cohort, out, **options):
    """The result, and the cases that each fit trained on."""
    with mock.patch.object(StoredStudy, "fit", autospec=True, side_effect=StoredStudy.fit) as fit:
        result = prostate_da.validate(cohort.manifest, out, folds=2, config=SETTINGS, **options)
    return result, [{e.exam.case for e in call.args[0].source} for call in fit.call_args_list]


def cells_of(result):
    return {(cell["source"], cell["target"]): cell for cell in result.metrics["cells"]}


@pytest.fixture(scope="module")
def three(shared_cohort, tmp_path_factory):
    """Three scanners, of which the last has one exam, and a patient who is on two of them."""
    folder = tmp_path_factory.mktemp("validate")
    cohort = shared_cohort.copy(folder / "cohort")
    cohort.write([row | {"patient": row["case"]} for row in cohort.rows()])
    cohort.set_cells(SOURCE_CASES[:1], scanner=ODD_NAME, patient=SOURCE_CASES[1])
    with mock.patch.object(cache, "feature_table", side_effect=cache.feature_table) as computed:
        result, trained = validated(cohort, folder / "out")
    return cohort, folder / "out", result, trained, computed.call_count


def test_a_cell_equals_the_run_of_that_pair(three, out):
    cohort, _, result, *_ = three
    metrics = cohort.run(out, SETTINGS | {"comparisons": True}).metrics
    cell, methods = cells_of(result)["1.5T", "3T"], {m["name"]: m for m in metrics["methods"]}
    for key, name in ("result", "this run"), ("unadapted", "no adaptation"):
        assert cell[key] == {figure: methods[name][figure] for figure in cell[key]}
    assert cell["won_back"]["auc_per_patient"] == methods["no adaptation"]["gain_per_patient"]
    assert cell["lesions"].items() <= metrics["lesions"].items()


def test_features_are_computed_once_and_not_left_behind(three):
    _, out, _, _, computed = three
    assert computed == len(SOURCE_CASES + TARGET_CASES)
    assert not list(out.rglob("*.np[yz]"))


def test_no_fit_trains_on_a_patient_whom_it_scores(three):
    cohort, _, result, trained, _ = three
    patient = {row["case"]: row["patient"] for row in cohort.rows()}
    scored = [own for cell in result.metrics["cells"] for own in cell.get("scored_by_each_fit", ())]
    for training, held_out in zip(trained, scored, strict=True):
        assert not set(map(patient.get, training)) & set(map(patient.get, held_out))
    folds = cells_of(result)["3T", "3T"]["scored_by_each_fit"]
    assert len(folds) == 2 and sorted(folds[0] + folds[1]) == list(TARGET_CASES)
    assert "left out of the source" in told(result)


def test_the_table_has_every_pair_and_says_why_one_is_blank(three):
    with (three[1] / "scanners.csv").open(encoding="utf-8") as stream:
        rows = {(row["source"], row["target"]): row for row in csv.DictReader(stream)}
    names = "1.5T", "3T", f"'{ODD_NAME}"
    assert set(rows) == {(source, target) for source in (*names, "all others") for target in names}
    pair, within = rows["1.5T", "3T"], float(rows["3T", "3T"]["voxel_auc_per_patient"])
    assert float(pair["cost"]) == pytest.approx(within - float(pair["unadapted_auc_per_patient"]))
    assert rows["all others", "3T"]["patients"] == "3"
    assert rows[names[2], names[2]]["voxel_auc_per_patient"] == ""
    assert "2 patients with cancer" in rows[names[2], names[2]]["reason"]
    assert "<b>C" not in (three[1] / "report.html").read_text(encoding="utf-8")


def test_one_scanner_is_cross_validated_the_same_with_no_room_for_tables(three, cohort, out):
    cohort.set_cells(SOURCE_CASES, lesions="")
    with mock.patch.object(tables, "MOST_TABLE_GB", 0):
        result, _ = validated(cohort, out)
    assert result.metrics["cells"] == [cells_of(three[2])["3T", "3T"]]
    assert "no labelled exam are left out: 1.5T" in told(result)


@pytest.mark.parametrize(
    ("lesions", "folds", "expected"),
    [
        ("", "5", "has labels"),
        ("none", "5", "nothing can be validated"),
        ("none", "1", "folds is 1"),
    ],
)
def test_the_command_refuses_what_it_cannot_validate(cohort, out, capsys, lesions, folds, expected):
    cohort.keep(TARGET_CASES[:1])
    cohort.set_cells(TARGET_CASES, lesions=lesions)
    with pytest.raises(SystemExit) as stop:
        main(["validate", str(cohort.manifest), "--out", str(out), "--folds", folds])
    assert stop.value.code == 2
    assert expected in capsys.readouterr().err
    assert not out.exists()
