"""From a PACS's export of a real study, with no mask and no manifest, back into a real PACS."""

import csv
import json
import shutil
import zipfile
from contextlib import redirect_stdout
from io import BytesIO, StringIO
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
from numpy.testing import assert_array_equal

import prostate_da
from prostate_da import InputError
from prostate_da.cli import main
from prostate_da.imaging.read import read_volume
from prostate_da.imaging.source import Source
from tests.export.orthanc import orthanc
from tests.imaging.builders import write_dicom_series
from tests.scanning.studies import ADC, add_series
from tests.workflow.cohorts import FIRST, SOURCE_CASES, TARGET_CASES, contents, told

LESION_MM = 28.0, 33.2, -38.4  # ProstateX-0000's, in LPS.
NAME = "SURNAME"


@pytest.fixture(scope="module")
def model(shared_cohort, tmp_path_factory):
    """Trained on two simulated patients, too few to calibrate on."""
    cohort = shared_cohort.copy(tmp_path_factory.mktemp("model") / "cohort")
    cohort.keep([*SOURCE_CASES[:2], *TARGET_CASES])
    result = cohort.run_for_maps(cohort.folder / "run", {"sequences": "t2, adc, dwi"})
    return result.out / "model.pda"


@pytest.fixture(scope="module")
def job(model, real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    with zipfile.ZipFile(folder / "study.zip", "w") as archive:
        for number, path in enumerate(sorted(real_data.glob("prostate/ProstateX-0000/*/*"))):
            dataset = pydicom.dcmread(path)
            dataset.PatientName = f"{NAME}^John"
            dataset.save_as(content := BytesIO())
            archive.writestr(f"{NAME}/{NAME}{number}", content.getvalue())
    out = folder / "out"
    with redirect_stdout(StringIO()) as printed, pytest.raises(SystemExit) as stopped:
        main(["predict", str(model), str(folder / "study.zip"), "--out", str(out), "--dicom"])
    assert stopped.value.code == 0
    first, *_ = csv.DictReader((out / "candidates.csv").read_text().splitlines())
    return SimpleNamespace(folder=folder, out=out, printed=printed.getvalue(), first=first)


def test_the_first_candidate_is_the_lesion_in_the_same_terms_everywhere(job):
    position_mm = [float(job.first[f"{axis}_mm"]) for axis in "xyz"]
    assert np.linalg.norm(np.subtract(position_mm, LESION_MM)) < 7
    assert [job.first[key] for key in ("side", "depth", "t2_series")] == ["right", "posterior", "4"]
    assert 900 < int(job.first["adc"]) < 1300  # The lesion's is 1087, and the gland's 1385.
    place = f"right {job.first['level']} posterior"
    seg = pydicom.dcmread(job.out / "dicom/ProstateX-0000_candidates.dcm")
    assert place in seg.SegmentSequence[0].SegmentLabel
    assert place in job.printed
    report = (job.out / "report.html").read_text()
    assert place in report and "Slice of series 4" in report


def test_the_caveats_and_warnings_are_kept(job):
    assert "trained on simulated exams. The model is uncalibrated" in job.printed
    record, report = json.loads((job.out / "run.json").read_text()), job.out / "report.html"
    assert record["source_simulated"] and not record["calibrated"]
    for words in "the model is uncalibrated", "not to 3T Skyra":
        assert any(words in each["message"] for each in record["findings"])
        assert words[1:] in report.read_text()
    summary = pydicom.dcmread(job.out / "dicom/ProstateX-0000_summary.dcm")
    assert summary.SeriesDescription.endswith("simulated training, uncalibrated")


def test_only_the_dicom_objects_name_the_patient(job):
    named = {name for name, content in contents(job.out).items() if NAME.encode() in content}
    assert named == {f"dicom/{path.name}" for path in (job.out / "dicom").iterdir()}
    assert NAME not in job.printed


def test_the_saved_manifest_gives_the_same_objects_again(job, tmp_path):
    exported = prostate_da.export_dicom(job.out, job.out / "manifest.csv", tmp_path)
    assert {path.name: path.read_bytes() for path in exported.paths} == contents(job.out / "dicom")


def test_a_real_pacs_stores_finds_and_renders_the_objects(job, tmp_path):
    shutil.unpack_archive(job.folder / "study.zip", tmp_path / "study")
    with orthanc(tmp_path) as pacs:
        pacs.store(tmp_path / "study", job.out / "dicom")
        pacs.store(job.out / "dicom")  # Which must make no duplicate.
        (study,) = pacs.query(f"studies?PatientName={NAME}*")
        series = {
            each["00200011"]["Value"][0]: (each["00080060"]["Value"][0], *each["00201209"]["Value"])
            for each in pacs.query(f"studies/{study['0020000D']['Value'][0]}/series")
        }
        assert series[4] == ("MR", 19)
        assert [series[9000 + n] for n in (2, 3, 4)] == [("SEG", 1), ("OT", 19), ("OT", 1)]
        assert series[9001][1] == 1
        pictures = [pydicom.dcmread(path) for path in job.out.glob("dicom/*_[fs]u*.dcm")]
        shown = [o for o in pictures if o.InstanceNumber in (1, int(job.first["t2_image"]))]
        assert len(shown) == 3
        for image in shown:
            assert_array_equal(pacs.rendered(image), image.pixel_array)
        with pytest.raises(AssertionError, match="returned error"):  # Why the colour series exists.
            pacs.rendered(pydicom.dcmread(job.out / "dicom/ProstateX-0000_probability.dcm"))


def test_a_study_sent_back_with_our_objects_is_scanned_as_before(job, tmp_path):
    shutil.unpack_archive(job.folder / "study.zip", tmp_path / "study")
    shutil.copytree(job.out / "dicom", tmp_path / "study/ours")
    (exam,) = prostate_da.scan(tmp_path / "study", tmp_path / "manifest.csv").exams
    assert {column: why[:8] for column, why in exam.reasons.items()} == {
        "t2": "series 4",
        "adc": "series 7",
        "dwi": "series 8",
    }


def test_the_manifest_is_saved_for_correcting_even_if_no_exam_has_a_t2(model, tmp_path, out):
    add_series(tmp_path / "pacs", "ADC", 2, **ADC)
    with pytest.raises(InputError, match="t2"):
        prostate_da.predict(model, tmp_path / "pacs", out)
    (row,) = csv.DictReader((out / "manifest.csv").read_text("utf-8-sig").splitlines())
    assert row["adc"] and not row.get("t2")


def test_a_study_that_lacks_a_sequence_holds_back_no_other(model, cohort, tmp_path, out):
    pacs = tmp_path / "pacs"
    elements = {"t2": {}, "adc": ADC, "dwi": {"ScanningSequence": "EP", "DiffusionBValue": 1400}}
    for column, own in elements.items():
        volume = read_volume(Source(cohort.path(FIRST, column)), [])
        write_dicom_series(pacs / "whole" / column, volume, study="whole", **own)
    shutil.copy(cohort.path(FIRST, "mask"), pacs / "whole")
    add_series(pacs / "short", "t2 tra", 1)
    with pytest.raises(InputError, match=r"(?s)case short: the exam has no adc or dwi.*complete"):
        prostate_da.predict(model, pacs, out)
    assert "has no adc or dwi" in (out / "report.html").read_text()

    maps, manifest = contents(out / "maps"), out / "manifest.csv"
    rows = manifest.read_text().splitlines(keepends=True)
    manifest.write_text("".join(row for row in rows if not row.startswith("short")))
    assert "uncalibrated" in told(prostate_da.predict(model, manifest, out))
    assert contents(out / "maps") == maps
    with pytest.raises(InputError, match=r"manifest\.csv.*someone's edits"):
        shutil.rmtree(pacs / "short")
        add_series(pacs / "other", "t2 tra", 1)
        prostate_da.predict(model, pacs, out)


def test_results_are_not_written_among_the_images(model, tmp_path):
    with pytest.raises(InputError, match="lies in the folder of images"):
        prostate_da.predict(model, tmp_path, tmp_path / "out")
