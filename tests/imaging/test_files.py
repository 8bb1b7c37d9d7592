"""NIfTI, MetaImage and NRRD."""

import gzip
import re
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from prostate_da.errors import InputError
from prostate_da.imaging.geometry import is_sheared
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.read import read_volume, source_files
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid, Volume
from tests.imaging.builders import oblique_grid, random_volume, write_itk, write_volume

VOLUME = random_volume()
RAS = np.diag([-1.0, -1, 1, 1]) @ VOLUME.grid.affine


def read_saved(tmp_path, image):
    nib.save(image, tmp_path / "image.nii")
    findings = []
    return read_volume(Source(tmp_path / "image.nii"), findings), findings


@pytest.mark.parametrize("frames", [(), (3,)])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr"])
def test_values_and_positions_are_read_back(tmp_path, suffix, frames):
    volume = random_volume(frames=frames)
    read = read_volume(Source(write_volume(tmp_path / f"é t2{suffix}", volume)), [])
    np.testing.assert_array_equal(read.data, volume.data)
    np.testing.assert_allclose(read.grid.affine, volume.grid.affine, atol=1e-5)


@pytest.mark.parametrize("name", ["a.mha", "a.mhd", "a.nrrd", "a.nhdr"])
@pytest.mark.parametrize("vector", [False, True])
def test_compressed_frames_or_vector_components_become_the_fourth_axis(tmp_path, name, vector):
    volume = random_volume(frames=(5,))
    path = write_itk(tmp_path / name, volume, vector=vector, compress=True)
    np.testing.assert_array_equal(read_volume(Source(path), []).data, volume.data)


def test_the_sform_wins_over_a_different_qform_with_a_warning(tmp_path):
    image = nib.Nifti1Image(VOLUME.data, RAS)
    image.set_qform(nib.affines.from_matvec(np.eye(3), [0, 0, 7]) @ RAS, 1, update_affine=False)
    volume, findings = read_saved(tmp_path, image)
    np.testing.assert_allclose(volume.grid.affine, VOLUME.grid.affine, atol=1e-5)
    assert "disagree by up to 7.0 mm" in findings[0].message


def test_a_qform_alone_is_used(tmp_path):
    image = nib.Nifti1Image(VOLUME.data, None)
    image.set_qform(RAS, 1)
    volume, findings = read_saved(tmp_path, image)
    np.testing.assert_allclose(volume.grid.affine, VOLUME.grid.affine, atol=1e-4)
    assert findings == []


def test_a_file_with_no_orientation_lies_where_itk_puts_it(tmp_path):
    image = nib.Nifti1Image(VOLUME.data, None)
    image.header.set_zooms((0.5, 0.6, 3))
    volume, findings = read_saved(tmp_path, image)
    expected = sitk.ReadImage(tmp_path / "image.nii").TransformIndexToPhysicalPoint((1, 2, 3))
    assert volume.grid.positions_mm(np.array([1, 2, 3])) == pytest.approx(expected)
    assert "neither qform nor sform" in findings[0].message


def test_rounding_shear_is_accepted_and_written_so_that_itk_opens_it(tmp_path):
    volume, findings = read_saved(tmp_path, nib.Nifti1Image(VOLUME.data, RAS.round(3)))
    write_nifti(tmp_path / "map.nii.gz", volume)
    assert findings == []
    assert sitk.ReadImage(tmp_path / "map.nii.gz").GetSize() == VOLUME.grid.shape
    np.testing.assert_allclose(volume.grid.affine, VOLUME.grid.affine, atol=2e-3)


def test_positions_in_metres_become_millimetres(tmp_path):
    image = nib.Nifti1Image(VOLUME.data, np.diag([1e-3, 1e-3, 1e-3, 1]) @ RAS)
    image.header.set_xyzt_units("meter", "sec")
    affine = read_saved(tmp_path, image)[0].grid.affine
    np.testing.assert_allclose(affine, VOLUME.grid.affine, atol=1e-4)


def test_scaled_big_endian_values_are_decoded(tmp_path):
    image = nib.Nifti1Image(VOLUME.data / 7 - 3, RAS, nib.Nifti1Header(endianness=">"), dtype="i2")
    np.testing.assert_allclose(read_saved(tmp_path, image)[0].data, VOLUME.data / 7 - 3, atol=0.01)


def test_the_same_volume_gives_the_same_bytes_under_any_name(tmp_path):
    first, second = (write_volume(tmp_path / name, VOLUME) for name in ("a.nii.gz", "b.nii.gz"))
    assert first.read_bytes() == second.read_bytes()
    assert first.read_bytes()[4:8] == bytes(4), "the gzip header holds no time"


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mha", "a.nrrd", "z.mha", "z.nrrd"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.99])
def test_a_truncated_file_is_refused(tmp_path, name, kept):
    path = tmp_path / name
    write_itk(path, VOLUME, compress=True) if name[0] == "z" else write_volume(path, VOLUME)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=rf"{name}: .*truncated"):
        read_volume(Source(path), [])


@pytest.mark.parametrize("name", ["z.nii.gz", "z.mha", "z.nrrd"])
def test_damage_within_compressed_voxels_is_refused(tmp_path, name):
    path = write_itk(tmp_path / name, VOLUME, compress=True)
    sound = path.read_bytes()
    for at in range(600, 3000, 97):
        path.write_bytes(sound[:at] + bytes(8) + sound[at + 8 :])
        with pytest.raises(InputError, match="damaged"):
            read_volume(Source(path), [])


@pytest.mark.parametrize(("side", "told"), [(30_000, "1,000,000,000"), (900, "truncated")])
def test_a_nifti_header_that_claims_a_huge_volume_is_refused(tmp_path, side, told):
    header = nib.Nifti1Header()
    header.set_data_shape((side, side, side))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    with pytest.raises(InputError, match=told):
        read_volume(Source(tmp_path / "a.nii.gz"), [])


def test_a_metaimage_header_that_claims_a_huge_volume_is_refused(tmp_path):
    path = write_volume(tmp_path / "a.mha", VOLUME)
    path.write_bytes(path.read_bytes().replace(b"= 20 16 6", b"= 20000 16000 600"))
    with pytest.raises(InputError, match="claims 20000 × 16000 × 600"):
        read_volume(Source(path), [])


def test_source_files_include_sidecars_and_detached_voxels(tmp_path):
    path = write_volume(tmp_path / "dwi.1.mhd", VOLUME)
    for name in ("dwi.1.bval", "dwi.1.json", "dwi.json"):
        (tmp_path / name).touch()
    names = {file.name for file in source_files(Source(path))}
    assert names == {"dwi.1.mhd", "dwi.1.raw", "dwi.1.bval", "dwi.1.json"}


def assert_reads_as_volume(path):
    findings = []
    read = read_volume(Source(path), findings)
    np.testing.assert_array_equal(read.data, VOLUME.data)
    np.testing.assert_allclose(read.grid.affine, VOLUME.grid.affine, atol=1e-4)
    return findings


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd"])
def test_no_more_is_decompressed_than_the_header_declares(tmp_path, name):
    path = write_volume(tmp_path / name, VOLUME)
    header, content = b"", path.read_bytes()
    if name == "a.nrrd":
        header, content = content.split(b"\n\n", 1)
        header = header.replace(b"encoding: raw", b"encoding: gzip") + b"\n\n"
    path.write_bytes(header + gzip.compress(content + bytes(40_000_000), 1))
    tracemalloc.start()
    findings = assert_reads_as_volume(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10_000_000
    assert "checksum is not tested" in findings[0].message


@pytest.mark.parametrize(
    "pack",
    [
        lambda content: content,
        lambda content: gzip.compress(content) + b"signature",
        lambda content: gzip.compress(content[:999]) + gzip.compress(content[999:]),
    ],
    ids=["unpacked-by-a-browser", "trailing-bytes", "two-members"],
)
@pytest.mark.parametrize("version", [nib.Nifti1Image, nib.Nifti2Image])
def test_a_sound_nifti_is_read_however_it_is_packed(tmp_path, pack, version):
    (tmp_path / "a.nii.gz").write_bytes(pack(version(VOLUME.data, RAS).to_bytes()))
    assert assert_reads_as_volume(tmp_path / "a.nii.gz") == []


@pytest.mark.parametrize("name", ["a.nii.gz", "a.mha", "a.nrrd"])
def test_a_suffix_may_be_in_capitals(tmp_path, name):
    assert_reads_as_volume(write_volume(tmp_path / name, VOLUME).rename(tmp_path / name.upper()))


def test_a_quaternion_rounded_past_length_one_is_read(tmp_path):
    image = nib.Nifti1Image(VOLUME.data, None)
    image.set_qform(np.array([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]]), 1)
    image.header["quatern_b"] = image.header["quatern_c"] = 0.70711
    path = tmp_path / "a.nii"
    path.write_bytes(image.header.binaryblock + bytes(4) + VOLUME.data.tobytes("F"))
    read = read_volume(Source(path), [])
    np.testing.assert_array_equal(read.data, VOLUME.data)
    expected = sitk.ReadImage(path).TransformIndexToPhysicalPoint((1, 2, 3))
    assert read.grid.positions_mm(np.array([1, 2, 3])) == pytest.approx(expected, abs=1e-4)


def test_rounding_is_told_from_shear_by_how_far_it_moves_voxels(tmp_path):
    rounded = oblique_grid(spacing_mm=(0.27, 0.27, 3)).affine.round(2)
    assert is_sheared(Grid(VOLUME.grid.shape, rounded))
    assert not is_sheared(read_saved(tmp_path, nib.Nifti1Image(VOLUME.data, rounded))[0].grid)
    rounded[0, 2] += 0.3
    assert is_sheared(read_saved(tmp_path, nib.Nifti1Image(VOLUME.data, rounded))[0].grid)


def with_line(path, line):
    before = b"encoding:" if path.suffix == ".nrrd" else b"DimSize"
    path.write_bytes(path.read_bytes().replace(before, f"{line}\n".encode() + before, 1))
    return path


@pytest.mark.parametrize(
    ("name", "line", "unit_mm"),
    [
        ("a.nrrd", 'space units: "cm" "cm" "cm"', 10),
        ("a.nrrd", 'space units: "m" "m" "m"', 1000),
        ("a.nrrd", 'space units: "microns" "microns" "microns"', 0.001),
        ("a.nrrd", 'space units: "" "" ""', 1),
        ("a.mha", "DistanceUnits = cm", 10),
    ],
)
def test_lengths_in_other_units_become_millimetres(tmp_path, name, line, unit_mm):
    affine = np.diag([1 / unit_mm] * 3 + [1]) @ VOLUME.grid.affine
    path = write_volume(tmp_path / name, Volume(VOLUME.data, Grid(VOLUME.grid.shape, affine)))
    assert_reads_as_volume(with_line(path, line))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('space units: "inch" "inch" "inch"', "axes are in inch"),
        ('space units: "mm" "mm" "cm"', "axes are in cm and mm"),
        ("encoding: bzip2", "compressed with bzip2"),
    ],
)
def test_a_sound_nrrd_that_cannot_be_used_is_refused_with_the_cause(tmp_path, line, cause):
    with pytest.raises(InputError, match=cause):
        read_volume(Source(with_line(write_volume(tmp_path / "a.nrrd", VOLUME), line)), [])


@pytest.mark.parametrize("line", [b"", b"CompressedDataSize = 1000\n"])
def test_voxels_that_itk_fails_to_decompress_are_never_used(tmp_path, line):
    path = write_itk(tmp_path / "a.mha", VOLUME, compress=True)
    path.write_bytes(re.sub(rb"CompressedDataSize = \d+\n", line, path.read_bytes()))
    try:
        assert_reads_as_volume(path)  # ITK's unfilled buffer can hold what was just written.
    except InputError as error:
        assert "CompressedDataSize is missing or wrong" in str(error)


def test_a_compressed_big_endian_metaimage_is_read(tmp_path):
    swapped = Volume(VOLUME.data.byteswap(), VOLUME.grid)
    path = write_itk(tmp_path / "a.mha", swapped, compress=True)
    path.write_bytes(path.read_bytes().replace(b"MSB = False", b"MSB = True"))
    assert_reads_as_volume(path)


def test_a_nrrd_with_no_orientation_has_its_own_units_and_a_warning(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nspacings: 1 1 3\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_bytes(header.encode() + bytes(8))
    source, findings = Source(with_line(tmp_path / "a.nrrd", 'units: "cm" "cm" "cm"')), []
    assert read_volume(source, findings).grid.spacing_mm == pytest.approx([10, 10, 30])
    assert "no space directions" in findings[0].message


@pytest.mark.parametrize("name", ["a.mhd", "a.nhdr"])
def test_a_header_without_its_voxels_says_so(tmp_path, name):
    path = write_volume(tmp_path / name, VOLUME)
    (tmp_path / "a.raw").unlink()
    with pytest.raises(InputError, match=r"file of voxels .* is missing"):
        read_volume(Source(path), [])


def test_a_lack_of_memory_is_not_called_damage(tmp_path, monkeypatch):
    path = write_volume(tmp_path / "a.nii.gz", VOLUME)
    monkeypatch.setattr("prostate_da.imaging.nifti.decompressed", lambda *_: bytes(2**60))
    with pytest.raises(MemoryError):
        read_volume(Source(path), [])


@pytest.mark.parametrize("selector", ["2", "adc"])
def test_a_volume_that_a_file_lacks_is_an_error(tmp_path, selector):
    path = write_volume(tmp_path / "a.nii", random_volume(frames=(2,)))
    with pytest.raises(InputError, match="from 0 to 1"):
        read_volume(Source(path, selector), [])
