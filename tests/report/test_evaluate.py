import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import typer
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from prostate_da.cli.evaluate import evaluate as command
from prostate_da.errors import InputError
from prostate_da.files import write_json
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.reading import read_manifest
from prostate_da.workflow.evaluate import evaluate
from tests.report.builders import GRID, levels_of, scored_exam, write_maps, write_study

EXAMS = [scored_exam(seed) for seed in range(3)]


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    """Drawing is most of the time, and has its own tests."""
    monkeypatch.setattr("prostate_da.report.figures.curve_figures", lambda *_: ())


@pytest.fixture
def manifest(tmp_path):
    return write_study(tmp_path / "study", EXAMS)


def expected_auc(exams=EXAMS, scores="probability", mask=EXAMS[0].anatomy.mask):
    truth = np.concatenate([exam.lesions[mask] for exam in exams])
    found = roc_auc_score(truth, np.concatenate([getattr(exam, scores)[mask] for exam in exams]))
    return pytest.approx(found, abs=1e-9)


def told(result, severity):
    return " ".join(str(finding) for finding in result.findings if finding.severity == severity)


@pytest.mark.parametrize("given", ["run", "run/maps"])
def test_runs_folder_gives_its_threshold(manifest, tmp_path, given):
    write_maps(tmp_path / "run/maps", EXAMS)
    write_maps(tmp_path / "run/maps", EXAMS, "weaker", "_candidates.nii.gz")
    write_json(tmp_path / "run/run.json", {"threshold": 0.2})
    result = evaluate(tmp_path / given, manifest, tmp_path / "out")
    assert result.metrics["voxel_auc_pooled"] == expected_auc()
    assert result.metrics["threshold"] == 0.2
    assert result.findings == []


@pytest.mark.parametrize("suffix", [".mha", ".nrrd"])
def test_flipped_and_cropped_maps_of_another_tool_give_the_same_auc(manifest, tmp_path, suffix):
    (tmp_path / "other").mkdir()
    for exam in EXAMS:
        image = sitk.GetImageFromArray(exam.probability)
        image.SetSpacing((1, 1, 3))
        image.SetOrigin((-15, 4, -20))
        turned = sitk.DICOMOrient(image[2:-1, 1:, :], "IRP")
        sitk.WriteImage(turned, tmp_path / "other" / f"{exam.case.upper()}{suffix}")
    metrics = evaluate(tmp_path / "other", manifest, tmp_path / "out").metrics
    assert metrics["voxel_auc_pooled"] == expected_auc()
    assert metrics["threshold"] == 0.5
    assert "default" in metrics["threshold_origin"]


def test_scores_that_are_not_probabilities_get_no_calibration(manifest, tmp_path):
    result = evaluate(write_maps(tmp_path / "logits", EXAMS, "weaker"), manifest, tmp_path / "out")
    assert result.metrics["voxel_auc_pooled"] == expected_auc(scores="weaker")
    assert list(result.metrics["calibration"]) == ["reason"]
    assert not (tmp_path / "out/curves/calibration.csv").exists()
    assert "not probabilities" in told(result, "warning")


def test_scores_on_another_scale_get_rates_only_at_a_given_threshold(
    manifest, tmp_path, monkeypatch
):
    maps = write_maps(tmp_path / "logits", EXAMS, "weaker")
    found = evaluate(maps, manifest, tmp_path / "out", threshold=-2).metrics["at_threshold"]
    cancer = np.concatenate([exam.weaker[exam.lesions] for exam in EXAMS])
    assert found["sensitivity"]["value"] == pytest.approx(np.mean(cancer >= -2))
    monkeypatch.undo()  # The ROC curve is drawn without its operating point.
    metrics = evaluate(maps, manifest, tmp_path / "out").metrics
    assert metrics["at_threshold"]["sensitivity"]["value"] is metrics["patients"][0]["dice"] is None


def test_comparison_uses_the_exams_that_both_folders_have(manifest, tmp_path):
    ours = write_maps(tmp_path / "a/output", EXAMS)
    theirs = write_maps(tmp_path / "b/output", EXAMS[:2], "weaker", ".nii.gz")
    result = evaluate(ours, manifest, tmp_path / "out", compare=theirs)
    aucs = [method["auc_pooled"]["value"] for method in result.metrics["methods"]]
    assert aucs == [expected_auc(EXAMS[:2]), expected_auc(EXAMS[:2], "weaker")]
    assert "case-2" in told(result, "warning")


def test_scanner_without_maps_is_a_note_and_can_be_left_out(tmp_path):
    manifest = write_study(tmp_path, EXAMS, scanners=["1.5T", "3T", "3T"])
    result = evaluate(write_maps(tmp_path / "some", EXAMS[1:]), manifest, tmp_path / "out")
    assert "case-0" in told(result, "note")
    result = evaluate(write_maps(tmp_path / "all", EXAMS), manifest, tmp_path / "out", scanner="3t")
    assert result.metrics["voxel_auc_pooled"] == expected_auc(EXAMS[1:])


def test_voxels_without_a_score_are_left_out_with_a_warning(manifest, tmp_path):
    for exam in EXAMS:
        part = Volume(exam.probability[:4], Grid((4, 24, 30), GRID.affine))
        write_nifti(tmp_path / "part" / f"{exam.case}.nii.gz", part)
    result = evaluate(tmp_path / "part", manifest, tmp_path / "out")
    covered = EXAMS[0].anatomy.mask & (np.indices(GRID.shape)[0] < 4)
    assert result.metrics["voxel_auc_pooled"] == expected_auc(mask=covered)
    assert "25.0%" in told(result, "warning")


def test_lesion_labels_are_the_runs_unless_given(manifest, tmp_path):
    graded = EXAMS[0].lesions.astype(np.uint8) * 3
    write_nifti(manifest.parent / "case-0/lesions.nii.gz", Volume(graded, GRID))
    maps = write_maps(tmp_path / "run/maps", EXAMS)
    write_json(tmp_path / "run/run.json", {"settings": {"lesion_labels": [3]}})
    for labels, cancer in (((), EXAMS[:1]), ((1,), EXAMS[1:])):
        metrics = evaluate(maps, manifest, tmp_path / "out", lesion_labels=labels).metrics
        assert metrics["labelled"]["cancer_voxels"] == sum(exam.lesions.sum() for exam in cancer)


def test_runs_own_report_is_not_replaced(manifest, tmp_path):
    write_maps(tmp_path / "run/maps", EXAMS)
    write_json(tmp_path / "run/run.json", {})
    (tmp_path / "run/report.html").write_text("the run's")
    with pytest.raises(InputError, match="holds a run"):
        evaluate(tmp_path / "run", manifest, tmp_path / "run")
    assert (tmp_path / "run/report.html").read_text() == "the run's"


def test_every_faulty_map_is_named_in_one_pass(manifest, tmp_path):
    maps = tmp_path / "faulty"
    elsewhere = Grid(GRID.shape, GRID.affine + 100 * np.eye(4, k=3))
    write_nifti(maps / "case-0.nii.gz", Volume(EXAMS[0].probability, elsewhere))
    write_nifti(maps / "case-1.nii.gz", Volume(np.zeros((*GRID.shape, 2), np.float32), GRID))
    (maps / "case-2.nii.gz").write_bytes(b"cut short")
    with pytest.raises(InputError, match=r"(?s)case-0.*100.0 mm.*case-1.*2 values.*case-2"):
        evaluate(maps, manifest, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"other.nii.gz": ""}, "found other.nii.gz, and expected .* case-0_probability"),
        ({"case-0.nii": "", "case-0.mha": ""}, "it has 2 maps"),
        ({"case-0.nii": "", "run.json": "{"}, "not valid JSON"),
        ({"case-0.nii": "", "run.json": '{"threshold": "high"}'}, "threshold is a number"),
        ({"case-0.nii": "", "run.json": '{"status": "running"}'}, "has not finished"),
    ],
)
def test_unusable_folder_is_refused_with_the_cause(manifest, tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        evaluate(tmp_path, manifest, tmp_path / "out")


def test_command_prints_the_auc_and_the_paths(manifest, tmp_path):
    app = typer.Typer()
    app.command()(command)
    arguments = [write_maps(tmp_path / "maps", EXAMS), manifest, "--out", tmp_path / "out"]
    result = CliRunner().invoke(app, [*map(str, arguments), "--threshold", "0.1"])
    metrics = json.loads((tmp_path / "out/metrics.json").read_bytes())
    assert metrics["threshold"] == 0.1
    for part in (f"{metrics['voxel_auc_pooled']:.3f}", "simulated", "report.html"):
        assert part in result.stdout


def test_real_high_b_image_as_a_map_has_its_known_auc(real_data, tmp_path):
    manifest = real_data / "prostate/manifest.csv"
    (record,) = (exam for exam in read_manifest(manifest).exams if exam.case == "PI-CAI-10021")
    (tmp_path / "maps").mkdir()
    shutil.copy(record.sequences["dwi"].path, tmp_path / "maps/PI-CAI-10021.nii.gz")
    metrics = evaluate(tmp_path / "maps", manifest, tmp_path / "out").metrics
    assert metrics["voxel_auc_pooled"] == pytest.approx(0.97, abs=0.005)
    assert metrics["labelled"]["cancer_voxels"] == 11_145
    assert not metrics["target_simulated"]


def test_voxels_that_a_run_could_not_score_stay_out_of_its_auc(tmp_path):
    exam = EXAMS[0]
    covered = exam.anatomy.mask & (np.indices(GRID.shape)[0] < 4)
    manifest = write_study(tmp_path, [exam])
    header, row = manifest.read_text().splitlines()
    manifest.write_text(f"{header},adc\n{row},adc.nii.gz\n")
    adc = Volume(4 * exam.anatomy.t2[:4], Grid((4, 24, 30), GRID.affine))
    write_nifti(tmp_path / "adc.nii.gz", adc)
    write_maps(tmp_path / "run/maps", [replace(exam, probability=exam.probability * covered)])
    write_json(tmp_path / "run/run.json", {"sequences": ["t2", "adc"]})
    metrics = evaluate(tmp_path / "run", manifest, tmp_path / "out").metrics
    assert metrics["voxel_auc_pooled"] == expected_auc([exam], mask=covered)


def test_viewer_has_the_other_sequences_in_place_and_a_faulty_one_is_a_note(manifest, tmp_path):
    _, posterior, left = np.indices(GRID.shape)
    adc = (800 + 10 * posterior + 20 * left).astype(np.float32)
    write_nifti(manifest.parent / "adc.nii.gz", Volume(adc, GRID))
    lines = manifest.read_text("utf-8").splitlines()
    cells = "adc", "adc.nii.gz", "lost.nii.gz", ""
    manifest.write_text("\n".join(map(",".join, zip(lines, cells, strict=True))), "utf-8")
    result = evaluate(write_maps(tmp_path / "maps", EXAMS), manifest, tmp_path / "out")
    assert result.metrics["voxel_auc_pooled"] == expected_auc()
    assert "case-1: the viewer shows only its T2" in told(result, "note")

    page = (tmp_path / "out/report.html").read_text("utf-8")
    exams = [
        json.loads(text)["images"] for text in re.findall(r'"pictures-\d">(.*?)</script', page)
    ]
    assert [[image["name"] for image in exam] for exam in exams] == [["T2", "ADC"], ["T2"], ["T2"]]
    shown, box = exams[0][1], exams[0][1]["box"]
    down = box["top"] + (np.arange(shown["rows"]) + 0.5) * box["height"] / shown["rows"]
    across = box["left"] + (np.arange(shown["columns"]) + 0.5) * box["width"] / shown["columns"]
    values = np.interp(levels_of(shown)[2], [0, 255], shown["range"])
    errors = values - (800 + 10 * down[:, None] + 20 * across)
    assert np.abs(errors[4:-4, 4:-4]).max() < 7
