import json
import warnings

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
def test_paths_and_images_in_memory_give_the_map_of_the_command(exam, read, capfd):
    paths, times_s, expected = exam
    given = {name: read(path) for name, path in paths.items()} if read else paths
    image = prostate_da.load_model(str(MODEL)).predict(**given, dce_times_s=read and times_s)
    np.testing.assert_allclose(image.get_fdata(), expected, atol=5e-3)
    np.testing.assert_allclose(image.affine, nib.load(paths["t2"]).affine, atol=1e-4)
    assert capfd.readouterr().err == ""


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


def test_a_warning_is_repeated_for_each_exam(exam):
    dwi, model = nib.load(exam[0]["dwi"]), prostate_da.load_model(MODEL)
    brighter = nib.Nifti1Image(100 * dwi.get_fdata(), dwi.affine)
    with warnings.catch_warnings(record=True, action="default") as shown:
        for _ in range(2):
            model.predict(**exam[0] | {"dwi": brighter})
    assert [each.filename for each in shown if "unlike" in str(each.message)] == [__file__] * 2


def test_a_dwi_of_several_b_values_needs_them_as_an_argument(exam):
    dwi, model = nib.load(exam[0]["dwi"]), prostate_da.load_model(MODEL)
    both = nib.Nifti1Image(dwi.get_fdata()[..., None] * [3, 1], dwi.affine)
    image = model.predict(**exam[0] | {"dwi": both}, b_values=np.array([50, 1400]))
    np.testing.assert_allclose(image.get_fdata(), exam[2], atol=5e-3)
    with pytest.raises(prostate_da.InputError, match=r"^dwi: .* the argument b_values"):
        model.predict(**exam[0] | {"dwi": both})


def test_a_slice_gap_that_simpleitk_closed_is_refused(exam):
    adc = sitk.ReadImage(exam[0]["adc"])
    adc.SetMetaData("ITK_non_uniform_sampling_deviation", "2.8")
    with pytest.raises(prostate_da.InputError, match="out of step"):
        prostate_da.load_model(MODEL).predict(**exam[0] | {"adc": adc})


def test_arrays_that_lost_their_geometry_or_the_order_of_their_axes_are_noticed(exam):
    model, t2 = prostate_da.load_model(MODEL), sitk.ReadImage(exam[0]["t2"])
    bare = {}
    for name, path in exam[0].items():
        images = sitk.ReadImage(path)
        frames = [images[..., n] for n in range(len(exam[1]))] if name == "dce" else [images]
        arrays = [sitk.GetArrayFromImage(sitk.Resample(frame, t2)).T for frame in frames]
        bare[name] = nib.Nifti1Image(np.stack(arrays, axis=-1).squeeze(), np.eye(4))
    with pytest.warns(UserWarning, match="lost its geometry"):
        model.predict(**bare, dce_times_s=exam[1])
    backwards = nib.Nifti1Image(np.ones((19, 384, 384), "f4"), np.diag([0.5, 0.5, 3, 1]))
    with pytest.raises(prostate_da.InputError, match="reverse order"):
        model.predict(**exam[0] | {"t2": backwards})
