"""Masks as label images, DICOM SEG and RTSTRUCT."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from prostate_da.errors import InputError
from prostate_da.imaging.labels import read_labels
from prostate_da.imaging.resample import resample
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume
from tests.imaging.builders import (
    mr_slices,
    oblique_grid,
    random_volume,
    save_datasets,
    uid,
    write_itk,
    write_volume,
)
from tests.imaging.masks import contours, rtstruct, saved, seg

GRID = oblique_grid()
GLAND = np.zeros(GRID.shape, bool)
GLAND[3:17, 2:12, 1:5] = True
GLAND[6:9, 5:8, 2] = GLAND[3:8, 2:4] = False
# It overlaps the gland, and skips two slices.
LESION = np.zeros(GRID.shape, bool)
LESION[12:18, 8:11, [1, 4]] = True
BOTH = {"Prostate": GLAND, "Lesion": LESION}


def labels_of(path, selector="", grid=GRID):
    return resample(read_labels(Source(path, selector), grid, []).volume, grid, nearest=True)


def write_seg(path, masks, kind="BINARY"):
    return saved(path, seg(masks, GRID, kind))


def write_rtstruct(path, masks):
    return saved(path, rtstruct({name: contours(mask, GRID) for name, mask in masks.items()}))


@pytest.fixture(params=[write_seg, write_rtstruct])
def write_segments(request):
    return request.param


def test_overlapping_segments_are_picked_by_name_or_number(tmp_path, write_segments):
    path = write_segments(tmp_path / "masks.dcm", BOTH)
    np.testing.assert_array_equal(labels_of(path, "Prostate"), GLAND)
    np.testing.assert_array_equal(labels_of(path, "lesion"), LESION)
    np.testing.assert_array_equal(labels_of(path, "2"), LESION)
    np.testing.assert_array_equal(labels_of(path, "Prostate+Lesion"), np.where(LESION, 2, GLAND))


def test_a_lesion_that_encloses_another_may_be_a_margin(tmp_path, write_segments):
    margin = LESION | np.roll(LESION, 1, axis=1)
    path = write_segments(tmp_path / "masks.dcm", BOTH | {"Lesion_03": margin})
    read_labels(Source(path, "1+2+3"), GRID, findings := [])
    assert [each.message[:41] for each in findings] == ["the lesion 'Lesion_03' encloses 'Lesion',"]


@pytest.mark.parametrize(("pixel_mm", "most_wrong"), [(0.5, 0), (2, 0.12)])
def test_outlines_of_rt_utils_take_in_the_pixels_that_they_run_through(
    tmp_path, pixel_mm, most_wrong
):
    t2 = oblique_grid((48, 48, 3), (0.5, 0.5, 3))
    drawn_on = oblique_grid((12, 12, 3), (pixel_mm, pixel_mm, 3))
    lesion = np.zeros(drawn_on.shape, bool)
    lesion[3:7, 4:7, 1] = lesion[4:6, 3:8, 1] = True
    centres = [(4, 3), (5, 3), (6, 4), (6, 6), (5, 7), (4, 7), (3, 6), (3, 4)]
    points_mm = drawn_on.positions_mm(np.column_stack([centres, [1] * len(centres)]))
    dataset = rtstruct({"Lesion": [("CLOSED_PLANAR", points_mm)]})
    dataset.ManufacturerModelName = "rt-utils"
    expected = resample(Volume(lesion, drawn_on), t2, nearest=True)
    found = labels_of(saved(tmp_path / "rt.dcm", dataset), grid=t2)
    assert np.count_nonzero(found != expected) <= most_wrong * expected.sum()


@pytest.mark.parametrize("selector", ["", "Tumour"])
def test_an_unclear_choice_lists_the_segments(tmp_path, write_segments, selector):
    with pytest.raises(InputError, match=r"'Prostate' \(1\), 'Lesion' \(2\)"):
        labels_of(write_segments(tmp_path / "masks.dcm", BOTH), selector)


def test_a_lone_segment_needs_no_name_and_keeps_its_empty_slices(tmp_path, write_segments):
    write_segments(tmp_path / "masks.dcm", {"Lesion": LESION})
    np.testing.assert_array_equal(labels_of(tmp_path), LESION)


def test_an_empty_segment_is_an_empty_mask_and_a_warning(tmp_path, write_segments):
    path = write_segments(tmp_path / "masks.dcm", {"Prostate": GLAND, "Lesion": LESION & False})
    findings = []
    assert not read_labels(Source(path, "Lesion"), GRID, findings).volume.data.any()
    assert [finding.message for finding in findings] == ["nothing is drawn in the segment 'Lesion'"]


def test_segments_drawn_on_thicker_slices_fill_the_slices_between(tmp_path, write_segments):
    path = write_segments(tmp_path / "masks.dcm", BOTH)
    thin = oblique_grid((20, 16, 12), (0.6, 0.7, 1.5))
    np.testing.assert_array_equal(labels_of(path, "Prostate", thin), GLAND.repeat(2, axis=2))


def test_segments_drawn_on_every_third_thin_slice_fill_those_between(tmp_path, write_segments):
    path = write_segments(tmp_path / "masks.dcm", BOTH)
    thin = oblique_grid((20, 16, 18), (0.6, 0.7, 1.0))
    np.testing.assert_array_equal(labels_of(path, "Prostate", thin), GLAND.repeat(3, axis=2))


def test_a_segmentation_in_a_mixed_folder_is_picked_by_uid_and_name(tmp_path):
    save_datasets(tmp_path, mr_slices(random_volume(GRID)))
    write_seg(tmp_path / "seg", BOTH)
    write_rtstruct(tmp_path / "rt", {"Lesion": GLAND})
    np.testing.assert_array_equal(labels_of(tmp_path, f"{uid('seg')}#Lesion"), LESION)


def test_a_truncated_segmentation_is_refused(tmp_path, write_segments):
    path = write_segments(tmp_path / "masks.dcm", BOTH)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        labels_of(path, "Lesion")


@pytest.mark.parametrize("kind", ["LABELMAP", "FRACTIONAL"])
def test_other_kinds_of_seg_are_read(tmp_path, kind):
    path = write_seg(tmp_path / "seg.dcm", {"Rest": GLAND & ~LESION, "Lesion": LESION}, kind)
    np.testing.assert_array_equal(labels_of(path, "Lesion"), LESION)


def test_a_truly_fractional_seg_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"fractions such as \[0.4\]"):
        labels_of(write_seg(tmp_path / "seg.dcm", {"Lesion": 0.4 * LESION}, "FRACTIONAL"))


def test_a_slicer_segment_is_picked_by_name_from_its_layer(tmp_path):
    layers = Volume(np.stack([GLAND, 3 * LESION], axis=-1).astype(np.uint8), GRID)
    fields = {"Segment0_Name": "Prostate", "Segment0_Layer": "0", "Segment0_LabelValue": "1"}
    fields |= {"Segment1_Name": "Lesion", "Segment1_Layer": "1", "Segment1_LabelValue": "3"}
    path = write_itk(tmp_path / "a.seg.nrrd", layers, vector=True, fields=fields)
    np.testing.assert_array_equal(labels_of(path, "Lesion"), LESION)


@pytest.mark.parametrize("name", ["mask.nii.gz", "mask"])
@pytest.mark.parametrize("value", [2, 3, 255, 0.9999, 254.996])
def test_any_whole_or_nearly_whole_value_is_a_label(tmp_path, name, value):
    path = write_volume(tmp_path / name, Volume(GLAND * np.float32(value), GRID))
    np.testing.assert_array_equal(labels_of(path), GLAND * round(value))


def test_a_trailing_axis_and_a_nan_background_are_accepted(tmp_path):
    data = np.where(GLAND, 1, np.nan)[..., None]
    nib.save(nib.Nifti1Image(data, np.diag([-1, -1, 1, 1]) @ GRID.affine), tmp_path / "a.nii")
    np.testing.assert_array_equal(labels_of(tmp_path / "a.nii"), GLAND)


def test_values_of_a_label_image_are_picked_by_number(tmp_path):
    data = (GLAND + 2 * LESION).astype(np.uint8)
    path = write_volume(tmp_path / "a.nii", Volume(data, GRID))
    np.testing.assert_array_equal(labels_of(path, "2+3"), data * LESION)


@pytest.mark.parametrize(
    ("data", "told"),
    [
        (0.25 * GLAND + 0.5 * LESION, "fractions: 0, 0.25, 0.5, 0.75"),
        (0.001 * GLAND, "fractions: 0, 0.001"),
        (GLAND - 1.0, "holds -1, 0"),
        (random_volume(GRID).data, "a mask and not an image"),
    ],
)
def test_what_is_no_mask_is_refused_with_its_values(tmp_path, data, told):
    with pytest.raises(InputError, match=told):
        labels_of(write_volume(tmp_path / "a.nii", Volume(data, GRID)))


def test_small_labels_that_were_interpolated_get_a_warning(tmp_path):
    zoomed = ndimage.zoom(3 * LESION.astype(np.uint8), (3, 3, 1), order=1)
    grades = np.select([LESION, GLAND, np.roll(LESION, -11, 0)], [3, 1, 2]).astype(np.uint8)
    for data, expected in (zoomed, ["its value 1 only rims"]), (grades, []):
        path = write_volume(tmp_path / "mask.nii", Volume(data, oblique_grid(data.shape)))
        read_labels(Source(path), GRID, findings := [])
        assert [each.message[:21] for each in findings] == expected
