import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from prostate_da.errors import InputError
from prostate_da.exams.exam import on_t2_grid
from prostate_da.exams.loading import load_exam, load_lesions, load_on_grid
from prostate_da.imaging.geometry import cropped
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.resample import resample
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.records import ExamRecord
from tests.imaging.builders import (
    AXIS_ORDERS,
    oblique_grid,
    random_volume,
    reordered,
    voxel_centres_mm,
    write_dicom_series,
    write_volume,
)

GRID = oblique_grid((50, 44, 8), (1.25, 1.6, 3.0))
COARSE = oblique_grid((14, 14, 8), (3.0, 3.0, 4.0), degrees=(12, 0, 0))
T2 = random_volume(GRID)
GLAND = np.zeros(GRID.shape, np.uint8)
GLAND[20:30, 18:26, 2:6] = 1


def ramp(positions_mm):
    """Linear interpolation reproduces it exactly, so it shows where each value came from."""
    return 1300 + (positions_mm - [5, 21, -33]) @ [3.0, -5.0, 7.0]


def ramp_on(grid):
    return Volume(ramp(voxel_centres_mm(grid)).astype(np.float32), grid)


def shifted(volume, slices):
    affine = volume.grid.affine.copy()
    affine[:, 3] += slices * affine[:, 2]
    return Volume(volume.data, Grid(volume.grid.shape, affine))


def saved(folder, suffix=".nii", **volumes):
    volumes = {"t2": T2, "mask": Volume(GLAND, GRID)} | volumes
    sources = {n: Source(write_volume(folder / f"{n}{suffix}", v)) for n, v in volumes.items()}
    masks = {name: sources.pop(name, None) for name in ("mask", "zones", "lesions")}
    return ExamRecord("case-7", "3T", "patient", sources, **masks)


def loaded(folder, **volumes):
    record = saved(folder, **volumes)
    return load_exam(record, list(record.sequences))


def gland_positions_mm(exam):
    return exam.anatomy.grid.positions_mm(np.argwhere(exam.anatomy.mask))


def assert_is_ramp(exam, name):
    expected = ramp(gland_positions_mm(exam))
    np.testing.assert_allclose(exam.images[name][exam.anatomy.mask], expected, rtol=1e-5)


def test_the_t2_is_cropped_to_the_mask_with_20_mm_and_one_slice_around(tmp_path):
    anatomy = loaded(tmp_path, zones=Volume(2 * GLAND, GRID)).anatomy
    box = np.s_[20 - 16 : 30 + 16, 18 - 13 : 26 + 13, 1:7]
    np.testing.assert_array_equal(anatomy.t2, T2.data[box].T)
    np.testing.assert_array_equal(anatomy.zones, 2 * GLAND[box].T)
    assert (anatomy.t2.dtype, anatomy.zones.dtype) == (np.float32, np.uint8)
    assert anatomy.t2.flags.c_contiguous and anatomy.mask.flags.c_contiguous


@pytest.mark.parametrize("suffix", [".nii.gz", ".mha", ".nrrd", ""], ids=str)
def test_every_format_and_axis_order_loads_to_the_same_exam(tmp_path, suffix):
    grid = oblique_grid((7, 6, 4), (10.0, 10.0, 10.0))
    mask = np.zeros((14, 12, 4), np.uint8)
    mask[3:7, 5:8, 1:3] = mask[3, 4, 1] = 1
    volumes = {
        "t2": random_volume(grid),
        "adc": random_volume(oblique_grid((4, 5, 3), (15.0, 14.0, 13.0), degrees=(3, 2, 1))),
        "mask": Volume(mask, oblique_grid(mask.shape, (5.0, 5.0, 10.0))),
    }
    clean = loaded(tmp_path, **volumes)
    assert clean.anatomy.grid.shape == (4, 6, 5)
    for number, axes in enumerate(AXIS_ORDERS):
        stored = {name: reordered(volume, *axes) for name, volume in volumes.items()}
        exam = load_exam(saved(tmp_path / str(number), suffix, **stored), ["adc"])
        np.testing.assert_allclose(exam.anatomy.grid.affine, clean.anatomy.grid.affine, atol=1e-4)
        np.testing.assert_array_equal(exam.anatomy.mask, clean.anatomy.mask)
        np.testing.assert_array_equal(exam.anatomy.t2, clean.anatomy.t2)
        np.testing.assert_allclose(exam.images["adc"], clean.images["adc"], atol=0.05)
        assert exam.findings == []


@pytest.mark.parametrize("axes", [AXIS_ORDERS[0], AXIS_ORDERS[13], AXIS_ORDERS[38]])
def test_a_written_map_overlays_its_t2_in_nibabel_and_simpleitk(tmp_path, axes):
    anatomy = loaded(tmp_path, t2=reordered(T2, *axes)).anatomy
    path = tmp_path / "map.nii.gz"
    write_nifti(path, on_t2_grid(anatomy, anatomy.t2 * anatomy.mask / np.float32(2000)))
    expected = reordered(Volume(T2.data * GLAND / 2000, GRID), *axes).data

    image = nib.load(path)
    np.testing.assert_allclose(image.get_fdata(), expected, rtol=1e-6)
    np.testing.assert_allclose(image.get_sform(), nib.load(tmp_path / "t2.nii").affine, atol=1e-5)
    np.testing.assert_allclose(image.get_qform(), image.get_sform(), atol=1e-3)
    itk_image = sitk.ReadImage(path)
    for index in ((20, 18, 2), (29, 19, 5)):
        at = itk_image.TransformPhysicalPointToIndex(GRID.positions_mm(np.array(index)).tolist())
        assert itk_image[at] == pytest.approx(T2.data[index] / 2000)


def test_a_cropped_mask_in_another_axis_order_gives_the_same_mask(tmp_path):
    part = reordered(cropped(Volume(GLAND, GRID), np.s_[19:31, 18:26, 1:6]), *AXIS_ORDERS[29])
    anatomy = loaded(tmp_path, mask=part).anatomy
    np.testing.assert_array_equal(on_t2_grid(anatomy, anatomy.mask).data, GLAND)


def test_a_coarse_tilted_sequence_is_placed_by_position_with_no_false_edge(tmp_path):
    exam = loaded(tmp_path, adc=ramp_on(COARSE))
    assert_is_ramp(exam, "adc")
    assert exam.images["adc"].min() >= ramp_on(COARSE).data.min()
    assert exam.findings == []


def test_voxels_outside_a_sequence_leave_the_mask_with_a_warning(tmp_path):
    exam = loaded(tmp_path, adc=cropped(ramp_on(GRID), np.s_[0:50, 0:44, 3:8]))
    assert exam.anatomy.mask.sum() == 240
    assert_is_ramp(exam, "adc")
    assert "80 of 320 gland voxels (25.0%) lie outside" in exam.findings[0].message
    assert (exam.findings[0].case, exam.findings[0].file) == ("case-7", str(tmp_path / "adc.nii"))


@pytest.mark.parametrize("name", ["t2", "adc"])
def test_non_finite_voxels_leave_the_mask_and_the_image_is_finite(tmp_path, name):
    image = ramp_on(GRID)
    image.data[22, 20, 3], image.data[25, 20, 3], image.data[:10] = np.nan, np.inf, np.nan
    exam = loaded(tmp_path, **{name: image})
    assert exam.anatomy.mask.sum() == 318
    assert np.isfinite(exam.images[name]).all()
    assert_is_ramp(exam, name)
    assert "2 of 320 gland voxels (0.6%) are NaN" in exam.findings[0].message


@pytest.mark.parametrize(
    ("volumes", "told"),
    [
        ({"adc": shifted(T2, 20)}, r"adc.nii: the image misses the gland by 43.5 mm"),
        ({"adc": shifted(T2, 5)}, r"\(75.0%\) lie outside its field of view"),
        ({"adc": shifted(T2, 4), "dwi": shifted(T2, -3)}, "only 25.0% of the gland"),
        ({"adc": Volume(T2.data * np.nan, GRID)}, r"\(100.0%\) are NaN"),
        ({"adc": random_volume(GRID, frames=(2,))}, "2 images at each slice position"),
        (
            {"mask": shifted(Volume(GLAND, GRID), 20)},
            r"mask.nii: the mask misses the T2 by 43.5 mm",
        ),
        ({"mask": Volume(0 * GLAND, GRID)}, "the mask is empty"),
        ({"t2": random_volume(oblique_grid(degrees=(80, 0, 0)))}, "coronal, with slices of 3.0"),
        ({"t2": random_volume(oblique_grid(degrees=(0, 95, 0)))}, "sagittal"),
    ],
)
def test_an_unusable_exam_is_an_error_that_names_the_case(tmp_path, volumes, told):
    with pytest.raises(InputError, match=f"case case-7: .*{told}"):
        loaded(tmp_path, **volumes)


def test_a_mask_partly_beyond_the_t2_is_reported(tmp_path):
    exam = loaded(tmp_path, mask=shifted(Volume(GLAND, GRID), 3))
    assert exam.anatomy.mask.sum() == 240
    assert "25.0% of the mask's voxels lie outside the T2" in exam.findings[0].message


def test_an_exam_without_a_mask_is_told_how_to_make_one(tmp_path):
    with pytest.raises(InputError, match=r"no gland mask.*prostate-da segment"):
        load_exam(replace(saved(tmp_path), mask=None), ["t2"])


@pytest.mark.parametrize(
    "grid",
    [oblique_grid((12, 12, 1)), oblique_grid((12, 12, 9), (0.7, 0.7, 1.2), degrees=(90, 0, 0))],
    ids=["single-slice", "thin-coronal-3d"],
)
@pytest.mark.parametrize("suffix", [".nii", ""])
def test_single_slices_and_thin_3d_volumes_load(tmp_path, grid, suffix):
    t2 = random_volume(grid)
    record = saved(tmp_path, suffix, t2=t2, mask=Volume(np.ones(grid.shape, np.uint8), grid))
    anatomy = load_exam(record, []).anatomy
    np.testing.assert_array_equal(on_t2_grid(anatomy, anatomy.t2).data, t2.data)


def test_a_sheared_t2_is_resampled_onto_perpendicular_axes(tmp_path):
    affine = GRID.affine.copy()
    affine[:, 2] += 0.4 * affine[:, 1]
    grid = Grid(GRID.shape, affine)
    exam = loaded(tmp_path, t2=ramp_on(grid), mask=Volume(GLAND, grid))
    axes = exam.anatomy.t2_grid.affine[:3, :3]
    np.testing.assert_allclose(axes.T @ axes, np.diag(GRID.spacing_mm**2), atol=1e-4)
    assert exam.anatomy.mask.sum() == 320
    assert_is_ramp(exam, "t2")
    assert any("not perpendicular" in finding.message for finding in exam.findings)


@pytest.mark.parametrize("unit", [1e-12, 1e-6, 1e-3, 1])
def test_adc_has_one_unit_however_it_was_stored(tmp_path, unit):
    exam = loaded(tmp_path, adc=Volume(ramp_on(COARSE).data * unit, COARSE))
    assert_is_ramp(exam, "adc")
    assert exam.findings == []


def test_an_implausible_adc_is_a_warning(tmp_path):
    exam = loaded(tmp_path, adc=Volume(ramp_on(COARSE).data * 0.1, COARSE))
    assert "read as 130 ×" in exam.findings[0].message


def test_a_constant_image_is_a_warning(tmp_path):
    exam = loaded(tmp_path, dwi=Volume(0 * T2.data + 7, GRID))
    assert "7 throughout the gland" in exam.findings[0].message


def test_several_b_values_give_the_highest_image_and_an_adc(tmp_path):
    b_values = np.array([50, 1400, 800])
    signal = 900 * np.exp(-1e-6 * ramp_on(GRID).data[..., None] * b_values)
    record = saved(tmp_path, dwi=Volume(signal, GRID))
    (tmp_path / "dwi.bval").write_text("50 1400 800")
    exam = load_exam(record, ["adc", "dwi"])
    assert_is_ramp(exam, "adc")
    assert exam.b_value == 1400
    expected = 900 * np.exp(-1400e-6 * ramp(gland_positions_mm(exam)))
    np.testing.assert_allclose(exam.images["dwi"][exam.anatomy.mask], expected, rtol=1e-5)


def test_adc_cannot_come_from_one_b_value(tmp_path):
    with pytest.raises(InputError, match="only one b-value"):
        load_exam(saved(tmp_path, dwi=T2), ["adc"])


def test_dce_has_time_last_and_unnamed_sequences_are_not_read(tmp_path):
    record = saved(
        tmp_path, dce=Volume(ramp_on(COARSE).data[..., None] * [1, 2, 3], COARSE), adc=T2
    )
    (tmp_path / "adc.nii").unlink()
    (tmp_path / "dce.json").write_text(json.dumps({"FrameTimesStart": [0, 20, 55]}))
    exam = load_exam(record, ["t2", "dce"])
    expected = np.outer(ramp(gland_positions_mm(exam)), [1, 2, 3])
    np.testing.assert_allclose(
        resample(exam.dce, exam.anatomy.grid)[exam.anatomy.mask], expected, rtol=1e-5
    )
    assert (list(exam.images), exam.dce_times_s.tolist()) == (["t2", "dce"], [0, 20, 55])


def test_lesion_voxels_outside_the_gland_are_counted_and_labels_can_be_chosen(tmp_path):
    labels = np.zeros_like(GLAND)
    labels[27:31, 20:22, 3], labels[21, 19, 2] = 3, 1
    record = saved(tmp_path, lesions=Volume(labels, GRID))
    anatomy, findings = load_exam(record, []).anatomy, []
    assert load_lesions(record, anatomy, findings).sum() == 7
    assert "2 of 9 lesion voxels" in findings[0].message
    cancer = load_lesions(record, anatomy, [], cancer_labels=[2, 3])
    np.testing.assert_array_equal(on_t2_grid(anatomy, cancer).data, (labels == 3) & GLAND)


def test_benign_and_unlabelled_exams_differ(tmp_path):
    record = saved(tmp_path)
    anatomy = load_exam(record, []).anatomy
    assert load_lesions(record, anatomy, []) is None
    assert load_lesions(replace(record, benign=True), anatomy, []).sum() == 0


def test_any_4d_file_is_placed_with_what_it_covers(tmp_path):
    anatomy = loaded(tmp_path).anatomy
    table = random_volume(GRID, frames=(3,))
    path = write_volume(tmp_path / "table.mha", cropped(table, np.s_[0:50, 0:44, 0:5]))
    values, covered = load_on_grid(Source(path), anatomy, [])
    assert covered.any(axis=(1, 2)).tolist() == [True] * 4 + [False] * 2
    back = on_t2_grid(anatomy, values).data
    np.testing.assert_array_equal(back[20:30, 18:26, 2:5], table.data[20:30, 18:26, 2:5])


@pytest.mark.parametrize(("padded", "left"), [(np.s_[..., :3], 240), (np.s_[:22], 256)])
def test_padding_of_zeros_leaves_the_mask_like_a_smaller_field_of_view(tmp_path, padded, left):
    adc = ramp_on(GRID)
    adc.data[padded] = 0
    exam = loaded(tmp_path, adc=adc)
    assert exam.anatomy.mask.sum() == left
    assert_is_ramp(exam, "adc")
    assert exam.images["adc"].min() > 0
    assert "lie in its padding of zeros" in exam.findings[0].message


@pytest.mark.parametrize(("name", "zeros"), [("dwi", np.s_[::4]), ("image_wash", np.s_[:22])])
def test_zeros_that_may_be_values_are_used_with_a_warning(tmp_path, name, zeros):
    image = ramp_on(GRID)
    image.data[zeros] = 0
    exam = loaded(tmp_path, **{name: image})
    assert exam.anatomy.mask.sum() == 320
    assert "these zeros are used" in exam.findings[0].message


@pytest.mark.parametrize(
    ("column", "elements", "doubts"),
    [
        ("dwi", {"DiffusionBValue": 800.0}, []),
        ("t2", {"DiffusionBValue": 0.0}, []),
        ("dwi", {"StudyInstanceUID": "1.2.3"}, ["the dwi file names another study than the t2"]),
        ("t2", {"DiffusionBValue": 800.0}, ["the t2 is a diffusion image, by its DICOM header"]),
        (
            "dwi",
            {"ImageType": ["DERIVED", "PRIMARY", "ADC"]},
            ["the dwi is an ADC map, by its DICOM header"],
        ),
    ],
)
def test_a_cell_that_names_the_wrong_dicom_series_is_a_warning(tmp_path, column, elements, doubts):
    sources = {name: Source(tmp_path / name) for name in ("t2", "dwi")}
    for name, source in sources.items():
        write_dicom_series(source.path, T2, **(elements if name == column else {}))
    mask = Source(write_volume(tmp_path / "mask.nii", Volume(GLAND, GRID)))
    exam = load_exam(ExamRecord("a", "3T", "a", sources, mask), ["t2", "dwi"])
    assert [finding.message for finding in exam.findings] == doubts


@pytest.mark.parametrize("label", [0, 1])
def test_zones_that_do_not_divide_the_gland_are_told(tmp_path, label):
    zones = label * GLAND.astype(np.uint8)
    (finding,) = loaded(tmp_path, zones=Volume(zones, GRID)).findings
    assert finding.severity == "warning"
    assert f"zones are {label} all over the mask" in finding.message
    zones[:25] = 2
    assert not loaded(tmp_path, zones=Volume(zones, GRID)).findings
