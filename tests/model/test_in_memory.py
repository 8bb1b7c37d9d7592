import json

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

import prostate_da
from tests.model.test_stored_models import COLUMNS, EXAM, STORED, predicted

MODEL = STORED / "format_3/model.pda"


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    """Its files, its DCE times, and the map that the command writes."""
    folder = tmp_path_factory.mktemp("exam")
    with np.load(EXAM) as arrays:
        expected = predicted(MODEL, arrays, folder)
    times_s = json.loads((folder / "dce.json").read_text())["FrameTimesStart"]
    return {column: folder / f"{column}.nii" for column in COLUMNS[:-1]}, times_s, expected


@pytest.mark.parametrize("read", [None, nib.load, sitk.ReadImage])
def test_paths_and_images_in_memory_give_the_map_of_the_command(exam, read):
    paths, times_s, expected = exam
    given = {name: read(path) for name, path in paths.items()} if read else paths
    image = prostate_da.load_model(str(MODEL)).predict(**given, dce_times_s=read and times_s)
    np.testing.assert_allclose(image.get_fdata(), expected, atol=5e-3)
    np.testing.assert_allclose(image.affine, nib.load(paths["t2"]).affine, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dwi": None}, "dwi is needed"),
        ({"adc": np.ones((4, 4, 4))}, "has no geometry"),
        ({"gland": "gland.nii"}, "no argument gland"),
    ],
)
def test_a_missing_image_a_bare_array_or_a_wrong_keyword_is_named(exam, change, cause):
    with pytest.raises(prostate_da.InputError, match=cause):
        prostate_da.load_model(MODEL).predict(**exam[0] | change)


def test_an_image_of_half_precision_is_read(exam):
    mask = nib.load(exam[0]["mask"])
    half = nib.Nifti1Image(mask.get_fdata().astype(np.float16), mask.affine, mask.header)
    image = prostate_da.load_model(MODEL).predict(**exam[0] | {"mask": half})
    np.testing.assert_allclose(image.get_fdata(), exam[2], atol=5e-3)


def test_an_odd_exam_gives_a_warning(exam):
    dwi = nib.load(exam[0]["dwi"])
    brighter = nib.Nifti1Image(100 * dwi.get_fdata(), dwi.affine)
    with pytest.warns(UserWarning, match="unlike the other exams"):
        prostate_da.load_model(MODEL).predict(**exam[0] | {"dwi": brighter})
