import csv
import json
import pickle
import re
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn import metrics as reference

from prostate_da.errors import Finding
from prostate_da.report import page
from prostate_da.report.content import Drift, ReportContext
from prostate_da.report.exams import agreed_zone_names
from prostate_da.report.write import FIGURES, write_report
from tests.report.builders import THRESHOLD, cohort, run_context, scored_exam


def voxels(exams, scores="probability", zone=None):
    """The truth and the scores of the labelled exams, as scikit-learn takes them."""
    exams = [exam for exam in exams if exam.lesions is not None]
    masks = [e.anatomy.mask if zone is None else e.anatomy.zones == zone for e in exams]
    truth, values = (
        np.concatenate([getattr(exam, name)[mask] for exam, mask in zip(exams, masks, strict=True)])
        for name in ("lesions", scores)
    )
    return truth, values.astype(float)  # scikit-learn sums in the scores' own precision.


def write(folder, exams, context=None):
    reported = [exam.reported(folder / "scratch") for exam in exams]
    return write_report(folder / "out", reported, context or ReportContext())


def read_page(out):
    return (out / "report.html").read_text(encoding="utf-8")


def read_curve(out, name):
    return list(csv.DictReader((out / "curves" / f"{name}.csv").read_text("utf-8").splitlines()))


def test_pooled_results_equal_scikit_learn(report):
    _, metrics = report
    ours, weaker = metrics["methods"]
    aucs = [reference.roc_auc_score(*voxels(cohort(), name)) for name in ("probability", "weaker")]
    assert metrics["voxel_auc_pooled"] == pytest.approx(aucs[0], abs=1e-9)
    assert weaker["gain_pooled"]["value"] == pytest.approx(aucs[0] - aucs[1], abs=1e-9)
    assert weaker["gain_pooled"]["interval"][0] > 0
    expected = reference.average_precision_score(*voxels(cohort()))
    assert ours["average_precision"] == pytest.approx(expected, abs=1e-9)


def test_exams_of_one_patient_give_one_auc(report):
    _, metrics = report
    groups = [[exam] for exam in cohort()[:5]] + [cohort()[5:7]]
    aucs = [reference.roc_auc_score(*voxels(group)) for group in groups]
    assert metrics["voxel_auc_per_patient"] == pytest.approx(np.mean(aucs), abs=1e-9)
    rows = {row["patient"]: row for row in metrics["patients"]}
    assert rows["twice"]["auc"] == pytest.approx(aucs[-1], abs=1e-9)
    assert rows["case-7"]["auc"] is rows["case-8"]["specificity"] is None
    counts = metrics["labelled"]
    assert (counts["exams"], counts["patients"], counts["patients_with_auc"]) == (8, 7, 6)


def test_rates_at_the_threshold_and_brier_score_equal_scikit_learn(report):
    _, metrics = report
    truth, scores = voxels(cohort())
    called = scores >= THRESHOLD
    assert {name: rate["value"] for name, rate in metrics["at_threshold"].items()} == pytest.approx(
        {
            "sensitivity": reference.recall_score(truth, called),
            "specificity": reference.recall_score(~truth, ~called),
            "dice": reference.f1_score(truth, called),
        }
    )
    assert metrics["calibration"]["brier"] == pytest.approx(
        reference.brier_score_loss(truth, scores)
    )
    assert metrics["calibration"]["mean_probability"] == pytest.approx(scores.mean())


def test_each_zone_is_scored_on_its_own_voxels(report):
    _, metrics = report
    assert [zone["name"] for zone in metrics["zones"]] == ["peripheral zone", "zone 2"]
    for zone in metrics["zones"]:
        expected = reference.roc_auc_score(*voxels(cohort(), zone=zone["zone"]))
        assert zone["auc_pooled"]["value"] == pytest.approx(expected, abs=1e-9)


def test_curve_files_hold_exact_points(report):
    truth, scores = voxels(cohort())
    for row in [row for row in read_curve(report[0], "roc") if row["method"] == "ours"][::20]:
        called = scores >= float(row["threshold"])
        assert float(row["sensitivity"]) == pytest.approx(called[truth].mean())
        assert float(row["false_positive_rate"]) == pytest.approx(called[~truth].mean())
    middle = next(row for row in read_curve(report[0], "calibration") if row["bin_start"] == "0.2")
    in_bin = (scores.astype(float) >= 0.2) & (scores.astype(float) < 0.3)
    assert float(middle["cancer_rate"]) == pytest.approx(truth[in_bin].mean())


def test_metrics_file_holds_the_numbers_on_the_page(report):
    out, metrics = report
    assert json.loads((out / "metrics.json").read_bytes()) == metrics
    stored = re.findall(r"\d+\.\d+(?:e-?\d+)?", json.dumps(metrics))
    text = re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", read_page(out), flags=re.DOTALL)
    shown = set(re.findall(r"\b0\.\d{3}\b", text)) - {"0.001"}
    assert f"{metrics['voxel_auc_pooled']:.3f}" in shown
    assert shown <= {f"{float(number):.3f}" for number in stored}


def test_page_and_figures_say_that_the_data_is_simulated(report):
    out, _ = report
    assert "These exams are simulated" in read_page(out)
    for name in set(FIGURES) - {"auc_against_labelled"}:  # Only with --also-train.
        assert (
            "Simulated data" in ElementTree.parse(out / f"figures/{name}.svg").getroot().itertext()
        )


def test_drifting_exams_are_named_before_the_details(report):
    result = read_page(report[0]).partition('id="comparison"')[0]
    assert "its ADC is noisy" in result
    assert "case-3" not in result


def test_same_exams_in_any_order_give_the_same_bytes(report, tmp_path):
    write(tmp_path, cohort()[::-1], run_context())
    files = [path for path in report[0].rglob("*") if path.is_file()]
    assert len(files) == 17
    for path in files:
        assert (tmp_path / "out" / path.relative_to(report[0])).read_bytes() == path.read_bytes()


def test_one_patient_has_an_auc_but_no_interval(tmp_path):
    auc = write(tmp_path, [scored_exam(0)])["methods"][0]["auc_pooled"]
    assert auc["value"] > 0.9
    assert auc["interval"] is None
    assert auc["reason"] in read_page(tmp_path / "out")


def test_one_class_gives_null_with_the_reason(tmp_path):
    metrics = write(tmp_path, [scored_exam(seed, cancer=False) for seed in (0, 1)])
    assert metrics["voxel_auc_pooled"] is metrics["voxel_auc_per_patient"] is None
    assert metrics["at_threshold"]["specificity"]["value"] > 0.99
    assert "no voxel is labelled as cancer" in read_page(tmp_path / "out")


def test_map_of_zeros_has_chance_auc_and_finds_no_lesion(tmp_path):
    exams = [replace(exam, probability=0 * exam.probability) for exam in cohort()]
    metrics = write(tmp_path, exams)
    assert metrics["voxel_auc_pooled"] == metrics["lesions"]["patient_auroc"] == 0.5
    assert metrics["lesions"]["lesions_found"] == metrics["lesions"]["average_precision"] == 0


def test_without_labels_there_is_a_page_and_no_metrics(tmp_path):
    assert write(tmp_path, [scored_exam(0, labelled=False)], run_context()) is None
    written = {path.name for path in (tmp_path / "out").rglob("*.*")}
    assert written == {"report.html", "ranking.svg", "coupling.svg", "histograms.svg"}
    assert 'id="pictures-0"' in read_page(tmp_path / "out")


def test_users_text_stays_text(tmp_path):
    name = "=</script><u>$\\x{$ 前"
    context = run_context(
        names=[name, "b", "c", "d"],
        target=name,
        findings=[Finding("warning", name, name, name)],
        drift={f"../{name}": Drift(9, True, name)},
    )
    write(tmp_path, [scored_exam(0, case=f"../{name}", patient=name)], context)
    assert "<u>" not in read_page(tmp_path / "out")
    assert read_curve(tmp_path / "out", "roc_per_patient")[0]["patient"] == f"'{name}"
    histograms = ElementTree.parse(tmp_path / "out/figures/histograms.svg").getroot()
    assert f"{name} (0.97)" in histograms.itertext()
    assert {path.name for path in tmp_path.iterdir()} == {"out", "scratch"}


def test_a_reported_exam_holds_no_voxels(tmp_path):
    assert len(pickle.dumps(scored_exam(0).reported(tmp_path))) < 2000


def test_the_ranking_gives_the_retained_stability_that_selection_goes_by(report):
    out, metrics = report
    assert [row["retained"] for row in metrics["features"]] == [1.02, 0.97, 0.43, 0.0]
    assert '<td data-value="0.43">0.43</td>' in read_page(out)


def test_unnamed_zones_are_named_by_position_unless_exams_disagree(tmp_path):
    exam = scored_exam(0, labelled=False)
    swapped = replace(exam.anatomy, zones=(3 - exam.anatomy.zones) * exam.anatomy.mask)
    exams = [each.reported(tmp_path) for each in (exam, replace(exam, anatomy=swapped))]
    assert agreed_zone_names(exams[:1]) == {1: "peripheral", 2: "transition"}
    assert agreed_zone_names(exams) == {}


def test_what_shifted_goes_by_one_measure_and_names_the_sequence(tmp_path):
    context = run_context(scanner_change="The coil changed.")
    # By plain stability a T2 feature would come first.
    shift = replace(context.shift, retained=np.array([0.9, 1.0, 0.5, 0.0]))
    write(tmp_path, [scored_exam(0, labelled=False)], replace(context, shift=shift))
    first_screen, _, section = " ".join(read_page(tmp_path / "out").split()).partition('id="shift"')
    assert "The coil changed." in first_screen
    assert section.index("The coil changed.") < section.index("ADC shifted most: 1 of 4 features")
    rows = re.findall(r'<th scope="row">\w+\.(\w+)</th>.*?data-value="(.*?)"', section)
    texts = ElementTree.parse(tmp_path / "out/figures/histograms.svg").getroot().itertext()
    titles = [f"{name} ({float(value):.2g})" for name, value in rows]
    assert [text for text in texts if "(" in text and "{" not in text] == titles
    assert titles[0] == "value (0.5)"


@pytest.mark.parametrize(
    ("gain", "interval", "answer"),
    [
        (0.1, [0.05, 0.15], "Yes"),
        (0.005, [0.001, 0.009], "Yes, slightly"),
        (-0.1, [-0.15, -0.05], "No, it did harm"),
        (0.1, [-0.05, 0.25], "Not measurably"),
        (0.1, None, "These patients cannot tell"),
    ],
)
def test_the_page_answers_whether_adaptation_helped(report, tmp_path, gain, interval, answer):
    metrics = deepcopy(report[1])
    metrics["methods"][1]["name"] = "no adaptation"
    metrics["methods"][1]["gain_per_patient"] |= {"value": gain, "interval": interval}
    page.render(tmp_path / "report.html", "comparison.html", {}, m=metrics)
    assert f'<p class="finding">{answer}:' in read_page(tmp_path)
    assert "<dt>no adaptation:</dt>" in read_page(tmp_path)


def test_a_report_without_figures_loads_no_slow_library():
    code = "import sys, prostate_da.report.write; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "sklearn", "ot"} & set(loaded)
