"""A map is never scored against, or exported into, another patient's exam."""

import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from sklearn.metrics import roc_auc_score

from prostate_da import InputError, evaluate, export_dicom
from prostate_da.exams.hashes import hash_record
from prostate_da.exams.loading import load_anatomy
from prostate_da.export.nifti_maps import write_maps
from prostate_da.files import write_json
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.writing import write_manifest
from tests.imaging.builders import oblique_grid
from tests.report.builders import GRID, scored_exam, write_study

# Two patients with one case name, one grid and one mask.
FIRST, SECOND = (scored_exam(seed, case="1") for seed in (0, 1))
REFUSED = "case 1: .*not of this exam's T2"


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("prostate_da.report.figures.curve_figures", lambda *_: ())


@pytest.fixture
def first(tmp_path):
    return write_study(tmp_path / "first", [FIRST])


@pytest.fixture
def second(tmp_path):
    return write_study(tmp_path / "second", [SECOND])


def our_map(folder, exam, anatomy=None):
    anatomy = anatomy or exam.anatomy
    write_maps(folder, "1", anatomy, exam.probability[anatomy.mask] + 1e-4)
    return folder


def plain_map(folder, grid=GRID):
    data = np.random.default_rng(0).random(grid.shape, np.float32)
    write_nifti(folder / "1_probability.nii.gz", Volume(data, grid))
    return folder


def test_our_map_alone_knows_its_image(first, second, tmp_path):
    ours, theirs = our_map(tmp_path / "a", FIRST), our_map(tmp_path / "b", SECOND)
    assert evaluate(ours, first, tmp_path / "out").findings == []
    with pytest.raises(InputError, match=f"{REFUSED}.*correlation"):
        evaluate(ours, second, tmp_path / "out")
    with pytest.raises(InputError, match=REFUSED):
        evaluate(ours, first, tmp_path / "out", compare=theirs)


def test_the_same_image_is_known_converted_turned_cropped_and_rescaled(first, tmp_path):
    image = sitk.ReadImage(first.parent / "1/t2.nii.gz")
    changed = sitk.Cast(sitk.DICOMOrient(image[:, 1:, 2:], "IRP") * 3 + 7, sitk.sitkInt16)
    sitk.WriteImage(changed, first.parent / "1/t2.mha")
    first.write_text(first.read_text().replace("t2.nii.gz", "t2.mha"))
    assert evaluate(our_map(tmp_path / "a", FIRST), first, tmp_path / "out").metrics


def test_a_copied_map_is_not_scored_where_its_inputs_did_not_reach(first, tmp_path):
    header, row = first.read_text().splitlines()
    first.write_text(f"{header},adc\n{row},adc.nii.gz\n")
    adc = Volume(4 * FIRST.anatomy.t2[:3], Grid((3, 24, 30), GRID.affine))
    write_nifti(first.parent / "adc.nii.gz", adc)
    covered = FIRST.anatomy.mask & (np.indices(GRID.shape)[0] < 3)
    maps = our_map(tmp_path / "a", FIRST, replace(FIRST.anatomy, mask=covered))
    expected = roc_auc_score(FIRST.lesions[covered], FIRST.probability[covered])
    found = evaluate(maps, first, tmp_path / "out").metrics["voxel_auc_pooled"]
    assert found == pytest.approx(expected)


def test_a_map_of_release_0_3_is_checked_against_its_run(first, second, tmp_path):
    exam = hash_record(read_manifest(first).exams[0], ["t2"]).description()
    write_json(tmp_path / "run/run.json", {"identity": "0", "command": "run", "target": [exam]})
    maps = plain_map(tmp_path / "run/maps")
    assert evaluate(maps, first, tmp_path / "out").metrics
    with pytest.raises(InputError, match=f"{REFUSED}.*run.json"):
        evaluate(maps, second, tmp_path / "out")


def test_another_tools_map_may_have_only_the_tilt_of_one_of_the_exams_images(first, tmp_path):
    tilted = oblique_grid((60, 60, 60), (2, 2, 2), degrees=(5, 0, 0))
    tilted.affine[:3, 3] -= tilted.positions_mm(np.full(3, 30))
    maps = plain_map(tmp_path / "a", tilted)
    with pytest.raises(InputError, match=f"{REFUSED}.*tilted by 5.0°"):
        evaluate(maps, first, tmp_path / "out")
    header, row = first.read_text().splitlines()
    first.write_text(f"{header},adc\n{row},{maps / '1_probability.nii.gz'}\n")
    assert evaluate(maps, first, tmp_path / "out").metrics


def test_a_real_map_is_exported_into_its_own_study_alone(real_data, tmp_path):
    records = {e.case: e for e in read_manifest(real_data / "prostate/manifest.csv").exams}
    for case in "ProstateX-0000", "ProstateX-0218":
        write_manifest(tmp_path / f"{case}.csv", [replace(records[case], case="1")])
    anatomy = load_anatomy(records["ProstateX-0000"], [])
    write_maps(tmp_path / "ours", "1", anatomy, np.full(anatomy.mask.sum(), 0.001))
    stripped = shutil.copytree(tmp_path / "ours", tmp_path / "stripped")
    for path in stripped.iterdir():
        image = nib.load(path)
        nib.save(nib.Nifti1Image(image.get_fdata(), image.affine), path)
    for maps in tmp_path / "ours", stripped:
        with pytest.raises(InputError, match=REFUSED):
            export_dicom(maps, tmp_path / "ProstateX-0218.csv", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert export_dicom(tmp_path / "ours", tmp_path / "ProstateX-0000.csv", tmp_path / "out").paths
