import shutil

import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from prostate_da.cli.check import check as check_command
from prostate_da.cli.scan import scan as scan_command
from prostate_da.files import write_csv, write_json
from prostate_da.imaging.volume import Volume
from prostate_da.workflow.check import check
from tests.imaging.builders import oblique_grid, random_volume, write_volume

GRID = oblique_grid(spacing_mm=(1.2, 1.4, 3.0))
COLUMNS = ["t2", "adc", "dwi", "dce", "mask", "zones", "lesions"]


def write_exam(home, b_value=800):
    gland, lesion = np.zeros((2, *GRID.shape), np.uint8)
    gland[4:16, 4:12, 1:5], lesion[6:9, 6:9, 2] = 1, 1
    zones = gland.copy()
    zones[:, 8:] *= 2
    for name, labels in (("mask", gland), ("zones", zones), ("lesions", lesion)):
        write_volume(home / f"{name}.nii", Volume(labels, GRID))
    for name in ("t2", "adc"):
        write_volume(home / f"{name}.nii", random_volume(GRID, seed=ord(home.name[0])))
    write_volume(home / "dwi.nii", random_volume(GRID))
    (home / "dwi.bval").write_text(str(b_value))
    times_s = np.arange(0.0, 300, 10)
    curve = 2 - np.exp(-np.maximum(times_s - 30, 0) / 20)
    write_volume(
        home / "dce.nii", Volume(np.float32(random_volume(GRID).data[..., None] * curve), GRID)
    )
    write_json(home / "dce.json", {"FrameTimesStart": times_s.tolist()})


@pytest.fixture
def manifest(tmp_path):
    for case in "ab":
        write_exam(tmp_path / case)
    rows = [
        [case, scanner, *(f"{case}/{column}.nii" for column in COLUMNS)]
        for case, scanner in (("a", "1.5T"), ("b", "3T"))
    ]
    write_csv(tmp_path / "manifest.csv", ["case", "scanner", *COLUMNS], rows)
    return tmp_path / "manifest.csv"


def damage(manifest, *names):
    for name in names:
        path = manifest.parent / name
        path.write_bytes(path.read_bytes()[:400])


def faulty_files(manifest):
    return sorted(f.file.removeprefix(f"{manifest.parent}/") for f in check(manifest).errors)


def invoke(*arguments):
    app = typer.Typer()
    app.command()(check_command)
    app.command()(scan_command)
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_sound_exams_have_no_finding(manifest):
    assert check(manifest).findings == []


def test_one_broken_file_does_not_hide_the_next(manifest):
    names = ["a/adc.nii", "a/dce.nii", "a/lesions.nii", "a/zones.nii", "b/dwi.nii"]
    damage(manifest, *names)
    (manifest.parent / "b/zones.nii").unlink()
    assert faulty_files(manifest) == [*names, "b/zones.nii"]


def test_files_are_read_even_where_the_t2_or_the_mask_fails(manifest):
    names = ["a/adc.nii", "a/mask.nii", "a/t2.nii", "b/dce.nii"]
    damage(manifest, *names)
    (manifest.parent / "b/mask.nii").unlink()
    assert faulty_files(manifest) == [*names, "b/mask.nii"]


def test_a_dce_that_a_run_would_refuse_is_an_error(manifest):
    write_json(manifest.parent / "b/dce.json", {"FrameTimesStart": list(range(30))})
    assert faulty_files(manifest) == ["b/dce.nii"]


def test_an_image_that_rises_with_adc_is_doubted_though_its_b_value_is_high(manifest):
    shutil.copy(manifest.parent / "b/adc.nii", manifest.parent / "b/dwi.nii")
    assert ["rises with ADC" in each.message for each in check(manifest).findings] == [True]


def test_differing_b_values_are_a_warning(manifest):
    write_exam(manifest.parent / "b", b_value=1400)
    (finding,) = check(manifest).findings
    assert finding.severity == "warning"
    assert finding.message.endswith("b = 800 on 1.5T (a); b = 1400 on 3T (b)")


def test_swapped_masks_are_an_error(manifest):
    manifest.write_text(manifest.read_text().replace("mask,zones,lesions", "lesions,zones,mask"))
    assert faulty_files(manifest) == ["a/mask.nii", "b/mask.nii"]


def test_a_shared_patient_and_a_scanner_without_cancer_are_told(manifest):
    rows = ["a,p,1.5T,a/t2.nii,a/mask.nii,a/lesions.nii", "b,p,3T,b/t2.nii,b/mask.nii,none"]
    manifest.write_text("\n".join(["case,patient,scanner,t2,mask,lesions", *rows]))
    assert [finding.message for finding in check(manifest).findings] == [
        "patients with exams on several scanners: p",
        "no exam of '3T' has cancer labelled, so it can only be a target",
    ]


def test_a_sheet_stays_in_its_folder_whatever_the_case(manifest, tmp_path):
    manifest.write_text("case,scanner,t2,mask\n../$\\x$前,3T,a/t2.nii,a/mask.nii", encoding="utf-8")
    (sheet,) = check(manifest, tmp_path / "sheets").sheets
    assert list((tmp_path / "sheets").glob("[!.]*")) == [sheet]
    with Image.open(sheet) as image:
        assert image.format == "PNG"


def test_the_command_prints_a_table_and_exits_with_2_on_an_error(manifest):
    assert invoke("check", manifest).exit_code == 0
    manifest.write_text("case,scanner,mask\n[red]a,3T,a/mask.nii")
    result = invoke("check", manifest)
    assert result.exit_code == 2
    for text in ("severity", "[red]a", "no t2", "Remedy: Name", "1 exam: 1 error"):
        assert text in result.output


def test_scan_prints_its_choices_and_check_accepts_its_manifest(tmp_path):
    write_exam(tmp_path / "study")
    write_volume(tmp_path / "study" / "series", random_volume(GRID))
    scanned = invoke("scan", tmp_path, "--out", tmp_path / "manifest.csv")
    assert "series 1 'series': axial, TE 100 ms, 6 slices" in scanned.output
    assert "3T Phantom: 1 exam (DICOM)" in scanned.output
    assert check(tmp_path / "manifest.csv").findings == []


def test_a_copy_of_an_exam_under_another_name_is_a_warning(manifest):
    shutil.copy(manifest.parent / "a/t2.nii", manifest.parent / "b/t2.nii")
    mismatch, copy = check(manifest).findings
    assert mismatch.case == "b" and "anatomy does not match the T2's" in mismatch.message
    assert copy.message == "these exams have the same T2: a, b"


def test_blank_lesions_among_labelled_exams_are_told(manifest):
    text = manifest.read_text().replace("3T", "1.5T").replace("b/lesions.nii", "")
    manifest.write_text(text)
    (finding,) = check(manifest).findings
    assert finding.message.startswith("1 of 2 exams of '1.5T' have no labels")
