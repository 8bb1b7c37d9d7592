"""From a tree of DICOM files to the manifest's cases, and what `scan` says of the rest."""

import gc
import os
import shutil

import pytest

from prostate_da.errors import InputError
from prostate_da.imaging.dicom.frames import DicomFile
from prostate_da.imaging.read import read_3d
from prostate_da.imaging.source import Source
from prostate_da.manifest.reading import read_manifest
from prostate_da.scanning import studies
from prostate_da.scanning.tree import find_exams
from prostate_da.workflow.scan import scan
from tests.scanning.studies import (
    ADC,
    add_segmentation,
    add_series,
    flatten,
    scanned,
    series_numbers,
    touch,
)


def test_a_series_exported_twice_is_used_once(home):
    shutil.copytree(home / "1", home / "copy")
    assert scanned(home.parent)[0]["p1"].sequences == {"t2": Source(home / "1")}


def test_a_folder_that_may_not_be_listed_and_a_dead_link_are_named(home, monkeypatch):
    locked, link, scandir = home.parent / "p2", home.parent / "p3", os.scandir
    locked.mkdir()
    link.symlink_to(home / "unmounted")

    def refusing(path):  # Permissions do not stop root, as in CI.
        if path == str(locked):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    findings = []
    assert [exam.case for exam in find_exams(home.parent, findings)] == ["p1"]
    told = {each.file: each.message for each in findings if each.severity == "warning"}
    assert "Permission denied" in told[str(locked)] and "leads nowhere" in told[str(link)]


@pytest.mark.parametrize(
    ("tesla", "model", "scanner"),
    [
        (2.89362, "TrioTim", "3T TrioTim"),
        (1.494, "Avanto", "1.5T Avanto"),
        (15000, "GENESIS_SIGNA", "1.5T GENESIS_SIGNA"),
        (0.55, "Free.Max", "0.55T Free.Max"),
        (None, "Skyra_fit", "3T Skyra_fit"),
        (None, "Ingenia", "Ingenia"),
    ],
)
def test_the_scanner_is_field_strength_and_model(tmp_path, tesla, model, scanner):
    add_series(tmp_path / "p1", "t2", 1, MagneticFieldStrength=tesla, ManufacturerModelName=model)
    exams, warnings = scanned(tmp_path)
    assert exams["p1"].scanner == scanner
    assert ("field strength is not recorded" in warnings) == (scanner == "Ingenia")


def test_cases_come_from_the_patient_id_and_never_the_name(tmp_path):
    add_series(tmp_path / "late", "t2", 1, PatientID="=007", StudyDate="20220101")
    add_series(tmp_path / "soon", "t2", 1, PatientID="=007", StudyDate="20210101")
    add_series(tmp_path / "none", "t2", 1, PatientID="")
    exams, warnings = scanned(tmp_path)
    assert exams["=007_1"].sequences["t2"] == Source(tmp_path / "soon" / "1")
    assert exams["=007_1"].patient == exams["=007_2"].patient == "=007"
    assert len(exams) == 3
    assert "no PatientID" in warnings
    assert "Hidden" not in warnings + (tmp_path / "manifest.csv").read_text()


def test_studies_that_cannot_be_used_are_named(home, tmp_path):
    add_series(tmp_path / "p2", "t2_sag", 1, degrees=(0, 90, 0))
    add_series(tmp_path / "p3", "ADC", 1, **ADC)
    (home / "cut.dcm").write_bytes(b"")
    exams, warnings = scanned(tmp_path)
    assert list(exams) == ["p1", "p3"]
    assert "case p2: left out" in warnings
    assert "case p3: no series is an axial T2" in warnings
    assert "cut.dcm: skipped" in warnings
    assert "gland mask" not in warnings


def test_an_edited_manifest_is_never_replaced(home, tmp_path):
    out = scan(tmp_path, tmp_path / "lists" / "manifest.csv").manifest
    assert read_manifest(scan(tmp_path, out).manifest).exams[0].sequences["t2"].path.is_dir()
    out.write_text(edited := out.read_text().replace("3T Phantom", "site A"))
    with pytest.raises(InputError, match="may hold someone's edits"):
        scan(tmp_path, out)
    assert out.read_text() == edited


def test_a_folder_without_exams_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no exam was found"):
        scan(tmp_path, tmp_path / "manifest.csv")
    assert not (tmp_path / "manifest.csv").exists()


def test_headers_of_a_flat_folder_are_held_one_series_at_a_time(tmp_path, monkeypatch):
    for number in range(4):
        add_series(tmp_path / f"p{number}", "t2", 1, slices=3)
    flat = flatten(
        sorted(path for path in tmp_path.rglob("*") if path.is_file()), tmp_path / "flat"
    )
    held, summarise = [], studies.summarise

    def counting(*arguments):
        files = (one for one in gc.get_objects() if type(one) is DicomFile)
        held.append(sum(tmp_path in file.path.parents for file in files))
        return summarise(*arguments)

    monkeypatch.setattr(studies, "summarise", counting)
    assert len(scanned(flat)[0]) == 4
    assert max(held) <= 4  # A series, and the last file read.


def test_a_series_split_over_folders_is_whole(home):
    (home / "rest").mkdir()
    shutil.move(min((home / "1").iterdir()), home / "rest")
    (exam,) = scan(home.parent, home.parent / "manifest.csv").exams
    assert exam.sources == {"t2": Source(home)}
    assert "3 slices" in exam.reasons["t2"]


def test_a_folder_that_holds_a_second_copy_still_counts(home):
    shutil.copytree(add_series(home, "adc", 0, **ADC), home / "1", dirs_exist_ok=True)
    shutil.copytree(home / "0", home.parent / "with masks" / "adc")
    add_series(home.parent / "p2", "t2", 1)
    touch(home.parent, "with masks/lesions.nii.gz")
    exam = scanned(home.parent)[0]["p1"]
    assert series_numbers(exam) == {"t2": [1], "adc": [0]}
    assert exam.labelled


def test_a_t2_file_elsewhere_with_a_studys_name_is_flagged(home, tmp_path):
    touch(tmp_path, "p1/t2.nii.gz", "p1/gland.nii.gz", "other site/p1/t2.nii.gz")
    exams, warnings = scanned(tmp_path)
    assert list(exams) == ["p1"]
    assert warnings.startswith(f"{tmp_path / 'other site/p1/t2.nii.gz'}: it gets no row")
    assert len(warnings.splitlines()) == 1


def test_a_damaged_stray_file_does_not_make_the_pick_unreadable(home):
    (home / "1" / "stray.dcm").write_text("no DICOM")
    assert read_3d(scanned(home.parent)[0]["p1"].sequences["t2"], []).grid.shape == (6, 6, 3)


def test_archives_are_named_beside_the_exams_that_were_found(home):
    touch(home.parent, "p2.ZIP")
    assert "p2.ZIP: archives are not opened" in scanned(home.parent)[1]


def test_no_message_holds_a_file_or_folder_name(home):
    touch(home, "masks/lesion.nii", "masks/lesion2.nii", "SURNAME.zip", "SURNAME.dcm")
    for number in (90, 91):
        add_segmentation(home, number, ["Prostate"]).rename(home / f"SURNAME{number}")
    findings = scan(home.parent, home.parent / "manifest.csv").findings
    told = " ".join(finding.message for finding in findings)
    assert sum(bool(finding.file) for finding in findings) == 6
    assert "SURNAME" not in told
    assert ".nii" not in told
