"""Finding a series' slices, and decoding them."""

import shutil

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid as syntaxes
from pydicom.sr.codedict import codes

from prostate_da.errors import InputError
from prostate_da.imaging.dicom import tree
from prostate_da.imaging.dicom.series import select_series
from prostate_da.imaging.geometry import corners_mm, is_sheared
from prostate_da.imaging.read import read_3d, read_volume, source_files
from prostate_da.imaging.resample import resample
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume
from tests.imaging.builders import (
    PATIENT_NAME,
    item,
    mr_slices,
    oblique_grid,
    random_volume,
    save_datasets,
    uid,
    write_dicom_series,
)

VOLUME = random_volume()
SAGITTAL = random_volume(oblique_grid((8, 8, 1), degrees=(0, 90, 0)))


def assert_reads_as(source, expected, rtol=0.0):
    volume = read_volume(source if isinstance(source, Source) else Source(source), [])
    np.testing.assert_allclose(volume.data, expected.data, rtol=rtol)
    np.testing.assert_allclose(volume.grid.affine, expected.grid.affine, atol=1e-5)


def test_slices_are_placed_as_simpleitk_places_them(tmp_path):
    write_dicom_series(tmp_path, VOLUME)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    volume = read_volume(Source(tmp_path), [])
    np.testing.assert_array_equal(volume.data, sitk.GetArrayFromImage(image).T)
    expected_mm = image.TransformIndexToPhysicalPoint((19, 3, 5))
    assert volume.grid.positions_mm(np.array([19, 3, 5])) == pytest.approx(expected_mm, abs=1e-4)


def test_instance_numbers_stray_files_and_localizers_change_nothing(tmp_path):
    datasets = mr_slices(VOLUME)
    for dataset, number in zip(datasets, [4, 1, 6, 6, 2, 3], strict=True):
        dataset.InstanceNumber = number
    within = mr_slices(SAGITTAL, part=9, ImageType=["DERIVED", "SECONDARY", "LOCALIZER"])
    save_datasets(tmp_path, datasets + within + mr_slices(SAGITTAL, series="t2_localizer"))
    (tmp_path / "notes.txt").write_text("exported")
    (tmp_path / "._IM1.dcm").write_bytes(bytes(200))

    assert_reads_as(tmp_path, VOLUME)


def test_a_missing_slice_is_an_error_that_names_the_gap(tmp_path):
    paths = save_datasets(tmp_path, mr_slices(VOLUME))
    paths[2].unlink()
    with pytest.raises(
        InputError, match=rf"{paths[1].name}: .*gap of 6.0 mm.* -42.4 mm.* -36.4 mm"
    ):
        read_volume(Source(tmp_path), [])


@pytest.mark.parametrize("copied", [slice(2, 3), slice(None)])
def test_duplicated_slices_are_an_error_that_names_the_copy(tmp_path, copied):
    for path in save_datasets(tmp_path, mr_slices(VOLUME))[copied]:
        shutil.copy(path, f"{path}-copy")
    with pytest.raises(InputError, match=r"IM\d+-copy: the slice at \S+ mm is duplicated"):
        read_volume(Source(tmp_path), [])


def test_a_slice_shifted_within_its_plane_is_an_error(tmp_path):
    datasets = mr_slices(VOLUME)
    datasets[3].ImagePositionPatient = (
        VOLUME.grid.positions_mm(np.array([5, 0, 3])).round(5).tolist()
    )
    save_datasets(tmp_path, datasets)
    with pytest.raises(InputError, match=r"3\.0 mm out of line"):
        read_volume(Source(tmp_path), [])


@pytest.mark.parametrize("kept_bytes", [140, 400, 1000, -1])
def test_a_truncated_last_slice_is_an_error_not_a_shorter_volume(tmp_path, kept_bytes):
    last = save_datasets(tmp_path, mr_slices(VOLUME))[-1]
    last.write_bytes(last.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match=rf"{last.name}: .*truncated"):
        read_volume(Source(tmp_path), [])


def test_a_header_that_claims_a_huge_image_is_refused(tmp_path):
    write_dicom_series(tmp_path, VOLUME, Rows=65_000, Columns=65_000)
    with pytest.raises(InputError, match="claims 65000 × 65000"):
        read_volume(Source(tmp_path), [])


def test_a_mixed_folder_lists_its_series_without_the_patients_name(tmp_path):
    write_dicom_series(tmp_path, VOLUME, series="t2")
    write_dicom_series(tmp_path, VOLUME, series="t1", RepetitionTime=500)
    with pytest.raises(InputError, match=uid("study", "t1")) as caught:
        read_3d(Source(tmp_path), [])
    assert PATIENT_NAME not in str(caught.value)
    found = select_series(Source(tmp_path), [])
    assert {series.description for series in found} == {"t1", "t2"}


def test_a_uid_picks_one_series_whatever_the_state_of_the_others(tmp_path):
    paths = save_datasets(tmp_path, mr_slices(VOLUME, series="t2"))
    other = save_datasets(tmp_path, mr_slices(random_volume(seed=1), series="t1"))[0]
    other.write_bytes(other.read_bytes()[:-10])
    source = Source(tmp_path, uid("study", "t2"))
    assert_reads_as(source, VOLUME)
    assert source_files(source) == sorted(paths)


def test_headers_are_parsed_once_and_again_only_when_changed(tmp_path, monkeypatch):
    parsed, read_file = [], tree.read_file
    monkeypatch.setattr(tree, "read_file", lambda path: parsed.append(path) or read_file(path))
    for series in ("t2", "adc"):
        write_dicom_series(tmp_path, VOLUME, series=series)
    for series in ("t2", "adc", "t2"):
        assert_reads_as(Source(tmp_path, uid("study", series)), VOLUME)
    assert len(parsed) == 12

    write_dicom_series(tmp_path, VOLUME, series="t2", RescaleSlope=2, RescaleIntercept=0)
    assert_reads_as(Source(tmp_path, uid("study", "t2")), Volume(2 * VOLUME.data, VOLUME.grid))
    assert len(parsed) == 18


def test_each_slice_is_scaled_by_its_own_tiny_slope(tmp_path):
    datasets, slopes = mr_slices(VOLUME), np.arange(1, 7) * 1e-9
    for dataset, slope in zip(datasets, slopes, strict=True):
        dataset.RescaleSlope, dataset.RescaleIntercept = f"{slope:.1e}", "1e-7"
    save_datasets(tmp_path, datasets)
    assert_reads_as(tmp_path, Volume(VOLUME.data * slopes + 1e-7, VOLUME.grid), rtol=1e-6)


@pytest.mark.parametrize("signed", [0, 1])
def test_bits_above_those_stored_are_ignored_as_pydicom_ignores_them(tmp_path, signed):
    noisy = Volume(VOLUME.data * 16, VOLUME.grid)
    elements = {"BitsStored": 12, "HighBit": 11, "PixelRepresentation": signed}
    datasets = write_dicom_series(tmp_path, noisy, **elements)
    expected = np.stack([dataset.pixel_array for dataset in datasets]).T
    assert_reads_as(tmp_path, Volume(expected, VOLUME.grid))


def test_old_files_without_a_preamble_are_read(tmp_path):
    for z, dataset in enumerate(mr_slices(VOLUME)):
        del dataset.file_meta
        dataset.save_as(tmp_path / str(z), implicit_vr=True, little_endian=True)
    assert_reads_as(tmp_path, VOLUME)


def encode_with_gdcm(dataset, scratch):
    """pydicom has no encoder for lossless JPEG."""
    image = sitk.GetImageFromArray(dataset.pixel_array)
    sitk.WriteImage(image, scratch, useCompression=True, compressor="JPEG")
    encoded = pydicom.dcmread(scratch)
    dataset["PixelData"] = encoded["PixelData"]
    dataset.file_meta.TransferSyntaxUID = encoded.file_meta.TransferSyntaxUID


@pytest.mark.parametrize(
    "syntax",
    [
        syntaxes.ImplicitVRLittleEndian,
        syntaxes.DeflatedExplicitVRLittleEndian,
        syntaxes.RLELossless,
        syntaxes.JPEGLosslessSV1,
        syntaxes.JPEGLSLossless,
        syntaxes.JPEG2000Lossless,
    ],
    ids=lambda syntax: syntax.keyword,
)
def test_every_transfer_syntax_gives_the_same_values(tmp_path, syntax):
    volume = random_volume(oblique_grid((40, 36, 2)))
    datasets = mr_slices(volume, PixelRepresentation=0)
    for dataset in datasets:
        if syntax == syntaxes.JPEGLosslessSV1:
            encode_with_gdcm(dataset, tmp_path / "scratch.dcm")
        elif syntax.is_compressed:
            dataset.compress(syntax)
        else:
            dataset.file_meta.TransferSyntaxUID = syntax
    paths = save_datasets(tmp_path / "series", datasets)
    assert pydicom.dcmread(paths[0]).file_meta.TransferSyntaxUID == syntax
    assert_reads_as(tmp_path / "series", volume)


@pytest.mark.parametrize(("dtype", "slope"), [(np.float32, 1.0), (np.uint16, 1e-6)])
def test_a_parametric_map_is_read_in_its_real_world_values(tmp_path, dtype, slope):
    mapping = hd.pm.RealWorldValueMapping(
        "ADC", "ADC", codes.UCUM.NoUnits, (dtype(0).item(), dtype(4000).item()), slope, 0
    )
    hd.pm.ParametricMap(
        mr_slices(VOLUME),
        np.ascontiguousarray(VOLUME.data.T, dtype),
        *(uid("map"), 2, uid("map", 1), 1, "maker", "model", "1", "1"),
        contains_recognizable_visual_features=False,
        real_world_value_mappings=[mapping],
        voi_lut_transformations=[hd.VOILUTTransformation(1000, 2000)],
    ).save_as(tmp_path / "adc.dcm")
    volume = read_volume(Source(tmp_path / "adc.dcm"), [])
    np.testing.assert_allclose(resample(volume, VOLUME.grid), VOLUME.data * slope, rtol=1e-6)


@pytest.mark.parametrize("kept_bytes", [0, 130])
def test_a_last_slice_too_short_to_be_known_as_dicom_is_a_warning(tmp_path, kept_bytes):
    last, findings = save_datasets(tmp_path, mr_slices(VOLUME))[-1], []
    last.write_bytes(last.read_bytes()[:kept_bytes])
    assert read_volume(Source(tmp_path), findings).grid.shape[2] == 5
    assert [(finding.severity, finding.file) for finding in findings] == [("warning", str(last))]


@pytest.mark.parametrize("side", [20, 200])  # pydicom treats values over 64 kB differently.
def test_pixel_data_of_unknown_vr_gives_the_same_values(tmp_path, side):
    volume = random_volume(oblique_grid((side, side, 2)))
    for path in save_datasets(tmp_path, mr_slices(volume)):
        content = path.read_bytes()
        assert content.count(b"\xe0\x7f\x10\x00OW") == 1
        path.write_bytes(content.replace(b"\xe0\x7f\x10\x00OW", b"\xe0\x7f\x10\x00UN"))
    assert_reads_as(tmp_path, volume)


@pytest.mark.parametrize(("cosine_decimals", "position_decimals"), [(2, 6), (3, 1), (6, 1)])
def test_rounded_geometry_is_no_shear(tmp_path, cosine_decimals, position_decimals):
    volume = random_volume(oblique_grid((120, 120, 12), (0.27, 0.27, 3)))
    datasets = mr_slices(volume)
    for one in datasets:
        one.ImageOrientationPatient = np.round(
            one.ImageOrientationPatient, cosine_decimals
        ).tolist()
        one.ImagePositionPatient = np.round(one.ImagePositionPatient, position_decimals).tolist()
    save_datasets(tmp_path, datasets)
    grid = read_volume(Source(tmp_path), []).grid
    assert not is_sheared(grid)
    np.testing.assert_allclose(corners_mm(grid), corners_mm(volume.grid), atol=0.25)


def test_grey_images_need_not_say_that_they_are_grey(tmp_path):
    datasets = mr_slices(VOLUME)
    for dataset in datasets:
        del dataset.SamplesPerPixel, dataset.PhotometricInterpretation
    save_datasets(tmp_path, datasets)
    assert_reads_as(tmp_path, VOLUME)


def test_decimal_commas_are_read(tmp_path):
    for path in save_datasets(tmp_path, mr_slices(VOLUME)):
        assert b"0.7\\0.6" in path.read_bytes()
        path.write_bytes(path.read_bytes().replace(b"0.7\\0.6", b"0,7\\0,6"))
    assert_reads_as(tmp_path, VOLUME)


@pytest.mark.parametrize(
    ("elements", "cause"),
    [
        ({"PhotometricInterpretation": "MONOCHROME1"}, "MONOCHROME1"),
        ({"BitsStored": None}, "no BitsStored"),
        ({"PhotometricInterpretation": "PALETTE COLOR"}, "colour palette"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]}, "tiled.*dcm2niix"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "VFRAME"], "ImagePositionPatient": None}, "tiled"),
    ],
)
def test_a_sound_series_that_cannot_be_used_is_refused_with_the_cause(tmp_path, elements, cause):
    write_dicom_series(tmp_path, VOLUME, **elements)
    with pytest.raises(InputError, match=cause):
        read_volume(Source(tmp_path), [])


def test_a_real_world_mapping_settles_what_inverted_grey_means(tmp_path):
    mapping = [item(RealWorldValueSlope=2.0, RealWorldValueIntercept=0.0)]
    elements = {
        "PhotometricInterpretation": "MONOCHROME1",
        "RealWorldValueMappingSequence": mapping,
    }
    write_dicom_series(tmp_path, VOLUME, **elements)
    assert_reads_as(tmp_path, Volume(2 * VOLUME.data, VOLUME.grid))


def test_a_compression_with_no_decoder_is_named(tmp_path):
    (dataset,) = mr_slices(SAGITTAL)
    dataset.compress(syntaxes.RLELossless)
    dataset.file_meta.TransferSyntaxUID = syntaxes.MPEG2MPML
    with pytest.raises(InputError, match="compressed as MPEG2"):
        read_volume(Source(save_datasets(tmp_path, [dataset])[0]), [])


def test_only_a_findings_file_holds_a_file_name(tmp_path):
    findings = []
    save_datasets(tmp_path, mr_slices(VOLUME))
    save_datasets(tmp_path, mr_slices(SAGITTAL, part=9))[0].rename(tmp_path / "SURNAME_ref.dcm")
    read_volume(Source(tmp_path), findings)
    (finding,) = findings
    assert finding.file == str(tmp_path / "SURNAME_ref.dcm")
    assert "SURNAME" not in finding.message + finding.remedy


def test_a_deflated_file_is_not_inflated_far_past_its_header(tmp_path):
    (dataset,) = mr_slices(random_volume(oblique_grid((40, 36, 1))))
    dataset.file_meta.TransferSyntaxUID = syntaxes.DeflatedExplicitVRLittleEndian
    dataset.DataSetTrailingPadding = bytes(2**21)
    (path,) = save_datasets(tmp_path, [dataset])
    with pytest.raises(InputError, match=r"inflates to far more than the [34],\d\d\d bytes"):
        read_3d(Source(path), [])


def test_the_reader_warns_of_a_link_that_may_have_been_the_last_slice(tmp_path):
    *_, last = save_datasets(tmp_path, mr_slices(random_volume(oblique_grid((8, 8, 4)))))
    last.unlink()
    last.symlink_to(tmp_path / "unmounted")
    findings = []
    assert 3 in read_3d(Source(tmp_path), findings).grid.shape
    assert [each.file for each in findings if "leads nowhere" in each.message] == [str(last)]


@pytest.mark.parametrize("declared", [("SS", -2000), ("US", 63536)])
def test_declared_padding_is_read_as_zero(tmp_path, declared):
    padded = np.indices(VOLUME.data.shape)[0] < 5
    slices = mr_slices(Volume(np.where(padded, -2000, VOLUME.data), VOLUME.grid))
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", *declared)
    save_datasets(tmp_path, slices)
    assert_reads_as(tmp_path, Volume(VOLUME.data * ~padded, VOLUME.grid))


def test_lossy_compression_is_told(tmp_path):
    write_dicom_series(tmp_path, VOLUME, LossyImageCompression="01")
    read_volume(Source(tmp_path), findings := [])
    assert ["compressed with loss" in each.message for each in findings] == [True]
