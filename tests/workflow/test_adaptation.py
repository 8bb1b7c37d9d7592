import html

import numpy as np
import pytest

import prostate_da
from prostate_da import InputError
from prostate_da.cli import main
from tests.workflow.cohorts import FIRST, LAST, SMALL, TARGET_CASES, same_maps, told, values

SECOND = TARGET_CASES[1]


def test_an_inverted_sequence_is_named_and_undone_by_the_stored_model(cohort, baseline, out):
    for case in TARGET_CASES:
        cohort.save(case, "dwi", 4000 - cohort.image(case, "dwi"))
    result = cohort.run(out, {"comparisons": True})
    assert "the DWI is inverted" in result.scanner_change and "DWI is inverted" in told(result)
    assert result.scanner_change in html.unescape((out / "report.html").read_text("utf-8"))
    sound = baseline.metrics["voxel_auc_per_patient"]
    assert result.metrics["voxel_auc_per_patient"] == pytest.approx(sound, abs=0.01)
    aucs = {each["name"]: each["auc_per_patient"]["value"] for each in result.metrics["methods"]}
    assert max(aucs["no adaptation"], aucs["ComBat"]) < sound - 0.05
    prostate_da.predict(out / "model.pda", cohort.manifest, out / "again", scanner="3T")
    assert same_maps(out / "again", out)

    cohort.save(LAST, "dwi", 4000 - cohort.image(LAST, "dwi"))
    with pytest.raises(InputError, match=f"{LAST}: its images are upright, but the model"):
        prostate_da.predict(out / "model.pda", cohort.manifest, out / "mixed", scanner="3T")


@pytest.mark.parametrize(
    ("column", "fault"), [("dwi", "its high-b image is inverted"), ("adc", "its ADC falls")]
)
def test_one_inverted_image_is_named_by_check_and_refused_by_run_and_predict(
    cohort, baseline, out, column, fault
):
    cohort.save(LAST, column, 3000 - cohort.image(LAST, column).astype(float))
    findings = prostate_da.check(cohort.manifest).findings
    assert [each.case for each in findings if fault in each.message] == [LAST]
    with pytest.raises(InputError, match=f"^case {LAST}: {fault}"):
        cohort.run_for_maps(out)
    with pytest.raises(InputError, match=f"^case {LAST}: {fault}"):
        prostate_da.predict(baseline.out / "model.pda", cohort.manifest, out, scanner="3T")


def test_a_faulty_exam_hides_no_warning_on_the_others(cohort, baseline, out, capsys):
    cohort.save(LAST, "dwi", 100 * cohort.image(LAST, "dwi").astype(float))
    cohort.set_cells([FIRST], t2="missing.nii.gz")
    arguments = baseline.out / "model.pda", cohort.manifest, "--scanner", "3T", "--out", out
    with pytest.raises(SystemExit, match="2"):
        main(["predict", *map(str, arguments)])
    assert f"warning: case {LAST}: it is unlike the other exams" in capsys.readouterr().out


def test_a_sequence_of_pure_noise_is_left_out(cohort, out):
    for case in TARGET_CASES:
        noise = np.random.default_rng(0).normal(500, 50, cohort.image(case, "dwi").shape)
        cohort.save(case, "dwi", noise)
    result = cohort.run_for_maps(out)
    assert "DWI shows no anatomy" in result.scanner_change
    assert not [name for name in result.selected_features if name.startswith("dwi.")]


def test_one_adc_in_other_units_is_refused_by_run_and_predict(cohort, baseline, out):
    cohort.save(LAST, "adc", cohort.image(LAST, "adc") / 10)
    refusal = rf"(?s){LAST}.*ADC values are 0\.\d+ times those expected"
    with pytest.raises(InputError, match=refusal):
        cohort.run_for_maps(out)
    with pytest.raises(InputError, match=refusal):
        prostate_da.predict(baseline.out / "model.pda", cohort.manifest, out, scanner="3T")
    assert len(list(out.glob("maps/*_probability.nii.gz"))) == len(TARGET_CASES) - 1


def test_a_whole_targets_adc_in_other_units_is_corrected_but_a_sources_is_refused(cohort, out):
    for case in TARGET_CASES:
        cohort.save(case, "adc", cohort.image(case, "adc") / 10)
    assert "ADC" in cohort.run_for_maps(out / "a").scanner_change
    with pytest.raises(InputError, match=f"(?s){FIRST}.*in other units"):
        prostate_da.run(cohort.manifest, source="3T", target="1.5T", out=out / "b", config=SMALL)


def test_motion_is_reported_in_mm(cohort, out):
    for column in "adc", "dwi":
        cohort.save(LAST, column, np.roll(cohort.image(LAST, column), 4, axis=0))
    result = cohort.run_for_maps(out, {"features": {}})  # At the default spacing.
    assert "mm from the T2 in 1 of 3 exams" in result.scanner_change
    (moved,) = [each for each in result.findings if "was moved" in each.message]
    assert moved.case == LAST
    assert float(moved.message.split()[3]) == pytest.approx(4 * 1.8, abs=2)


def test_only_the_named_exams_train_and_their_patients_count_in_no_figure(
    cohort, baseline, tmp_path
):
    cohort.set_cells([FIRST, SECOND], patient="twice")
    result = cohort.run(tmp_path / "a", {"comparisons": True}, also_train=f" {FIRST.upper()}, ")
    assert list(result.maps) == list(TARGET_CASES)
    assert not np.array_equal(values(result.maps[LAST]), values(baseline.maps[LAST]))
    assert result.metrics["labelled"]["exams"] == 1
    assert result.metrics["labelled_counts"] == {"0 labelled": 0, "this run": 1}
    assert (tmp_path / "a/figures/auc_against_labelled.svg").exists()
    cohort.set_cells([SECOND], patient=SECOND)  # The run's own record still joins the two.
    again = prostate_da.evaluate(tmp_path / "a", cohort.manifest, tmp_path / "evaluated")
    assert again.metrics["labelled"] == result.metrics["labelled"]
    cohort.set_cells([SECOND], patient="twice")

    cohort.set_cells([SECOND, LAST], lesions="none")
    cohort.run_for_maps(tmp_path / "b", also_train=[FIRST])
    assert same_maps(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize(
    ("case", "cause"), [("sim15-001", "no exam of the target"), (LAST, "has no labels")]
)
def test_a_case_that_cannot_train_is_refused(cohort, out, case, cause):
    cohort.set_cells([LAST], lesions="")
    with pytest.raises(InputError, match=cause):
        cohort.run(out, also_train=case)
