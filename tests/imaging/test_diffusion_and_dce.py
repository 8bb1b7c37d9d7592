"""Series with a fourth axis: b-values and time points."""

import json
import struct

import numpy as np
import pytest
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from prostate_da.errors import InputError
from prostate_da.imaging.diffusion import fit_adc, shells
from prostate_da.imaging.read import (
    has_several_b_values,
    read_3d,
    read_diffusion,
    read_dynamic,
    source_files,
)
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume
from tests.imaging.builders import (
    as_enhanced,
    item,
    mr_volumes,
    oblique_grid,
    random_volume,
    save_datasets,
    uid,
    write_volume,
)

SERIES = random_volume(oblique_grid((8, 6, 3)), frames=(4,))
TIMES_S = [0, 8.5, 13, 70]
CLOCK = ["101500", "101508.5", "101513", "101610.000"]
PRIVATE_B_VALUES = {
    "siemens": lambda b: (0x19, "SIEMENS MR HEADER", 0x0C, "IS", b),
    "siemens-as-bytes": lambda b: (0x19, "SIEMENS MR HEADER", 0x0C, "OB", b"%-4d" % b),
    "ge": lambda b: (0x43, "GEMS_PARM_01", 0x39, "IS", [b, 8, 0, 0]),
    "ge-offset": lambda b: (0x43, "GEMS_PARM_01", 0x39, "IS", [10**9 + b, 8, 0, 0]),
    "philips": lambda b: (0x2001, "Philips Imaging DD 001", 0x03, "FL", b),
    "united-imaging": lambda b: (0x65, "Image Private Header", 0x0A, "FD", b),
    "philips-as-bytes": lambda b: (0x2001, "Philips Imaging DD 001", 3, "OB", struct.pack("<f", b)),
}


def each(keyword, values):
    return [{keyword: value} for value in values]


def assert_diffusion(source):
    """The volumes were stored with b = 800, 0, 1400, 100."""
    volume, b_values = read_diffusion(source, [])
    order = np.argsort(b_values)
    assert b_values[order].tolist() == [0, 100, 800, 1400]
    np.testing.assert_array_equal(volume.data[..., order], SERIES.data[..., [1, 3, 0, 2]])
    assert has_several_b_values(source)


def assert_dynamic(source):
    volume, times_s = read_dynamic(source, [])
    assert times_s == pytest.approx(TIMES_S)
    np.testing.assert_allclose(volume.data, SERIES.data, rtol=1e-6)


def enhanced(groups_of_each):
    """SERIES as one enhanced MR file, its frames shuffled and each with its own intercept."""
    slices = mr_volumes(SERIES, [{}] * 4)
    own_groups, pixels = [], []
    for index in np.random.default_rng(0).permutation(len(slices)).tolist():
        own = item(**{name: [group] for name, group in groups_of_each[index // 3].items()})
        own.PlanePositionSequence = [item(ImagePositionPatient=slices[index].ImagePositionPatient)]
        own.PixelValueTransformationSequence = [item(RescaleSlope=0.5, RescaleIntercept=index)]
        own_groups.append(own)
        pixels.append(2 * (slices[index].pixel_array - index))
    dataset = slices[0]
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=dataset.PixelSpacing)],
        PlaneOrientationSequence=[item(ImageOrientationPatient=dataset.ImageOrientationPatient)],
    )
    del dataset.PixelSpacing, dataset.ImageOrientationPatient, dataset.ImagePositionPatient
    dataset.SOPClassUID, dataset.NumberOfFrames = EnhancedMRImageStorage, len(slices)
    dataset.SharedFunctionalGroupsSequence = [shared]
    dataset.PerFrameFunctionalGroupsSequence = own_groups
    dataset.PixelData = np.array(pixels, "<i2").tobytes()
    return dataset


@pytest.mark.parametrize(
    "elements",
    [
        each("DiffusionBValue", [800, 0, 1400, 100]),
        each("DiffusionBValue", [800, None, 1400, 100]),
        each("SequenceName", ["*ep_b800t", "*ep_b0", "*ep_b1400t", "*ep_b100t"]),
        [{"DiffusionBValue": b, "series": f"b{b}"} for b in (800, 0, 1400, 100)],
    ],
    ids=["public", "zero-omitted", "sequence-name", "one-series-each"],
)
def test_b_values_come_from_public_elements(tmp_path, elements):
    save_datasets(tmp_path, mr_volumes(SERIES, elements))
    assert_diffusion(Source(tmp_path))


@pytest.mark.parametrize("syntax", [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
@pytest.mark.parametrize("vendor", PRIVATE_B_VALUES)
def test_b_values_come_from_private_elements_in_any_block(tmp_path, vendor, syntax):
    datasets = mr_volumes(SERIES, [{}] * 4)
    for dataset, b in zip(datasets, np.repeat([800, 0, 1400, 100], 3).tolist(), strict=True):
        group, creator, element, kind, value = PRIVATE_B_VALUES[vendor](b)
        dataset.private_block(group, "ANOTHER MAKER", create=True).add_new(element, "IS", 7)
        dataset.private_block(group, creator, create=True).add_new(element, kind, value)
        dataset.file_meta.TransferSyntaxUID = syntax
    save_datasets(tmp_path, datasets)
    assert_diffusion(Source(tmp_path))


def test_b_values_come_from_an_enhanced_files_frames(tmp_path):
    groups = each("MRDiffusionSequence", [item(DiffusionBValue=b) for b in (800, 0, 1400, 100)])
    assert_diffusion(Source(save_datasets(tmp_path, [enhanced(groups)])[0]))


def test_b_values_come_from_a_bval_file_which_must_match(tmp_path):
    source = Source(write_volume(tmp_path / "dwi.nii.gz", SERIES))
    assert not has_several_b_values(source)
    with pytest.raises(InputError, match=r"4 diffusion images and 0 b-values.*\.bval file"):
        read_diffusion(source, [])
    (tmp_path / "dwi.bval").write_text("800 0 1400")
    with pytest.raises(InputError, match="4 diffusion images and 3 b-values"):
        read_diffusion(source, [])
    (tmp_path / "dwi.bval").write_text("800 0\r\n1400 100\r\n", encoding="utf-8-sig")
    assert_diffusion(source)


def test_an_adc_map_stored_within_the_diffusion_series_is_kept_apart(tmp_path):
    maps = each("ImageType", [["DERIVED", "PRIMARY", kind] for kind in ("ADC", "EADC")])
    save_datasets(tmp_path, mr_volumes(SERIES, each("DiffusionBValue", [0, 800]) + maps))
    np.testing.assert_array_equal(
        read_diffusion(Source(tmp_path), [])[0].data, SERIES.data[..., :2]
    )
    np.testing.assert_array_equal(read_3d(Source(tmp_path), [], adc=True).data, SERIES.data[..., 2])


def test_nearly_equal_b_values_are_one_shell():
    groups = shells(np.array([1005.0, 0, 50, 995, 5]))
    assert [group.tolist() for group in groups] == [[1, 4], [2], [3, 0]]


def test_adc_averages_directions_and_leaves_out_very_high_b_values():
    b_values = np.array([0, 800, 800, 800, 2000.0])
    diffusivities = np.array([0, 900, 1200, 1500, 700]) * 1e-6
    signal = 1000 * np.exp(-b_values * diffusivities).reshape(1, 1, 1, -1)
    assert fit_adc(signal, b_values).item() == pytest.approx(1200, rel=1e-4)


def test_adc_is_fitted_only_where_two_b_values_have_signal():
    signal = np.array([[1000, 1000 / np.e, 0], [1000, 0, 0]]).reshape(2, 1, 1, 3)
    adc = fit_adc(signal, np.array([0, 500, 1000.0])).ravel()
    np.testing.assert_allclose(adc, [2000, np.nan], rtol=1e-4)


@pytest.mark.parametrize(
    "elements",
    [
        each("AcquisitionTime", CLOCK),
        each("AcquisitionTime", ["235950", "235958.5", "000003", "000100"]),
        each("AcquisitionDateTime", [f"20200101{time}+0100" for time in CLOCK]),
        [{"AcquisitionTime": "101500", "TriggerTime": 1000 * time + 40} for time in TIMES_S],
    ],
    ids=["clock", "midnight", "date-time", "trigger"],
)
def test_one_series_gives_its_uneven_times_whatever_its_instance_numbers(tmp_path, elements):
    datasets = mr_volumes(SERIES, elements)
    for index, dataset in enumerate(datasets):
        dataset.InstanceNumber = 100 - index
    save_datasets(tmp_path, datasets)
    assert_dynamic(Source(tmp_path))


def test_an_enhanced_file_gives_its_times(tmp_path):
    contents = [item(FrameAcquisitionDateTime=f"20200101{time}") for time in CLOCK]
    save_datasets(tmp_path, [enhanced(each("FrameContentSequence", contents))])
    assert_dynamic(Source(tmp_path))


def one_series_a_time_point():
    return mr_volumes(SERIES, [{"series": time, "AcquisitionTime": time} for time in CLOCK])


def test_time_points_in_sub_folders_are_joined(tmp_path):
    for dataset, folder in zip(one_series_a_time_point(), "dddaaacccbbb", strict=True):
        save_datasets(tmp_path / folder, [dataset])
    assert_dynamic(Source(tmp_path))


def test_a_flip_angle_series_among_the_time_points_must_be_left_out_by_uid(tmp_path):
    flip = mr_volumes(SERIES, [{"FlipAngle": 2, "AcquisitionTime": "101000"}])
    save_datasets(tmp_path, one_series_a_time_point() + flip)
    with pytest.raises(InputError, match="5 series"):
        read_dynamic(Source(tmp_path), [])
    assert_dynamic(Source(tmp_path, "+".join(uid("study", time) for time in reversed(CLOCK))))


def test_a_time_point_that_lacks_a_slice_is_an_error(tmp_path):
    save_datasets(tmp_path, one_series_a_time_point()[:-1])
    with pytest.raises(InputError, match=r"missing at .* 3 images there and 4 at other"):
        read_dynamic(Source(tmp_path), [])


def test_philips_time_points_with_their_own_scale_slopes_share_one_scale(tmp_path):
    scales = [1, 2, 4, 3]
    elements = [{"series": time, "AcquisitionTime": time} for time in CLOCK]
    datasets = mr_volumes(Volume(SERIES.data * scales, SERIES.grid), elements)
    for dataset, scale in zip(datasets, np.repeat(scales, 3), strict=True):
        block = dataset.private_block(0x2005, "Philips MR Imaging DD 001", create=True)
        block.add_new(0x0E, "FL", 0.25 * scale)
    save_datasets(tmp_path, datasets)
    assert_dynamic(Source(tmp_path))


@pytest.mark.parametrize("syntax", [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
def test_each_philips_frame_is_read_by_its_own_scale_slope(tmp_path, syntax):
    scales = 1 + np.arange(12).reshape(4, 3).T % 5
    scaled = Volume(SERIES.data * scales, SERIES.grid)
    dataset = as_enhanced(mr_volumes(scaled, each("AcquisitionTime", CLOCK)))
    for groups, scale in zip(dataset.PerFrameFunctionalGroupsSequence, scales.T.flat, strict=True):
        own = item()
        own.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(
            0x0E, "FL", 0.25 * scale
        )
        block = groups.private_block(0x2005, "Philips MR Imaging DD 005", create=True)
        block.add_new(0x0F, "SQ", [own])
    dataset.file_meta.TransferSyntaxUID = syntax
    assert_dynamic(Source(save_datasets(tmp_path, [dataset])[0]))


def test_b_values_may_differ_by_rounding_from_slice_to_slice(tmp_path):
    datasets = mr_volumes(SERIES, each("DiffusionBValue", [800, 0, 1400, 100]))
    datasets[1].DiffusionBValue, datasets[5].DiffusionBValue = 795, None
    save_datasets(tmp_path, datasets)
    assert_diffusion(Source(tmp_path))


def test_time_points_may_differ_by_rounding_in_position_and_protocol(tmp_path):
    datasets = one_series_a_time_point()
    for dataset in datasets[3:6]:
        dataset.ImagePositionPatient = np.add(dataset.ImagePositionPatient, 0.1).round(4).tolist()
        dataset.ImageOrientationPatient = (
            (np.array(dataset.ImageOrientationPatient) + 0.001).round(3).tolist()
        )
        dataset.RepetitionTime = "4000.01"
    save_datasets(tmp_path, datasets)
    assert_dynamic(Source(tmp_path))


def test_one_volume_of_a_file_keeps_its_own_b_value(tmp_path):
    source = Source(write_volume(tmp_path / "dwi.nii.gz", SERIES), "2")
    (tmp_path / "dwi.bval").write_text("800 0 1400 100")
    volume, b_values = read_diffusion(source, [])
    np.testing.assert_array_equal(volume.data, SERIES.data[..., 2:3])
    assert b_values.tolist() == [1400]
    assert not has_several_b_values(source)


@pytest.mark.parametrize("wiped", ["", "000000"])
@pytest.mark.parametrize("selector", ["", uid("study", "series")])
def test_wiped_times_are_asked_for_and_then_taken_from_a_sidecar(tmp_path, wiped, selector):
    save_datasets(tmp_path / "dce", mr_volumes(SERIES, each("AcquisitionTime", [wiped] * 4)))
    source = Source(tmp_path / "dce", selector)
    sidecar = tmp_path / "dce" / f"{selector}.json" if selector else tmp_path / "dce.json"
    with pytest.raises(InputError, match=f"wiped.*{selector}.json"):
        read_dynamic(source, [])
    sidecar.write_text(json.dumps({"FrameTimesStart": TIMES_S}))
    assert_dynamic(source)
    assert sidecar in source_files(source)


def test_time_points_in_no_known_order_are_refused_even_with_a_sidecar(tmp_path):
    datasets = mr_volumes(SERIES, each("series", "abcd"), InstanceNumber=1)
    save_datasets(tmp_path / "dce", datasets)
    (tmp_path / "dce.json").write_text(json.dumps({"FrameTimesStart": TIMES_S}))
    with pytest.raises(InputError, match="order of its time points"):
        read_dynamic(Source(tmp_path / "dce"), [])


@pytest.mark.parametrize("key", ["FrameTimesStart", "VolumeTiming"])
def test_a_4d_file_takes_its_times_from_a_sidecar(tmp_path, key):
    (tmp_path / "dce.json").write_text(json.dumps({key: [time + 30 for time in TIMES_S]}))
    assert_dynamic(Source(write_volume(tmp_path / "dce.nii.gz", SERIES)))


@pytest.mark.parametrize(
    ("sidecar", "told"),
    [
        ('{"RepetitionTime": 0.004}', "not recorded"),
        ('{"FrameTimesStart": [0, 10, 40]}', "4 time points but 3 times"),
        ('{"FrameTimesStart": [0, 40, 10, 50]}', "later than the last"),
        ('{"FrameTimesStart": [0, 10, null, 50]}', "later than the last"),
        ('{"FrameTimesStart": [0, 8500, 13000, 70000]}', "span 70000 s"),
        ('{"FrameTimesStart": [0, 10,', "cannot be read as JSON"),
    ],
)
def test_unusable_times_are_never_replaced_by_a_guess(tmp_path, sidecar, told):
    (tmp_path / "dce.json").write_text(sidecar)
    with pytest.raises(InputError, match=told):
        read_dynamic(Source(write_volume(tmp_path / "dce.nii.gz", SERIES)), [])


@pytest.mark.parametrize("listed", ["800 800 800 800", "1400 800 100 0"])
def test_a_bright_image_cannot_have_the_highest_b_value(tmp_path, listed):
    decay = np.exp(-0.0013 * np.array([0, 100, 400, 800]))
    path = write_volume(tmp_path / "dwi.nii", Volume(SERIES.data * decay, SERIES.grid))
    (tmp_path / "dwi.bval").write_text(listed)
    with pytest.raises(InputError, match="expected the signal to fall as b rises"):
        read_diffusion(Source(path), [])
