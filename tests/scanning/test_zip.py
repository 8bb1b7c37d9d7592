import shutil
import zipfile

import pytest
from numpy.testing import assert_array_equal

from prostate_da.errors import InputError
from prostate_da.exams.hashes import source_hash
from prostate_da.imaging.dicom import archive
from prostate_da.imaging.labels import read_labels
from prostate_da.imaging.read import read_3d
from prostate_da.imaging.source import Source
from prostate_da.manifest.reading import read_manifest
from prostate_da.workflow.scan import scan
from tests.scanning.studies import ADC, add_series


@pytest.fixture
def home(tmp_path):
    add_series(tmp_path / "p1", "t2 tra", 1)
    add_series(tmp_path / "p1", "adc", 2, **ADC)
    return tmp_path / "p1"


def zipped(home, name_of=lambda path: f"SURNAME/{path.name}", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(home.parent / "study.zip", "w", method) as file:
        for path in sorted(home.glob("*/*")):
            file.writestr(name_of(path), path.read_bytes())
    return home.parent / "study.zip"


def scanned(path):
    found = scan(path, path.parent / "out/manifest.csv", overwrite=True)
    (exam,) = read_manifest(found.manifest).exams
    return exam, "\n".join(str(each) for each in found.findings if each.severity == "warning")


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["SURNAME/{}", "../../{}", "/SURNAME/{}", "SURNAME\\{}", "same"])
def test_the_manifest_reads_the_same_images_and_nothing_is_unpacked(home, tmp_path, name):
    expected = read_3d(Source(home / "1"), []), read_3d(Source(home / "2"), [])
    path = zipped(home, lambda path: name.format(path.name))
    shutil.rmtree(home)
    exam, _ = scanned(path)
    for source, volume in zip(exam.sequences.values(), expected, strict=True):
        assert_array_equal(read_3d(source, []).data, volume.data)
    assert "SURNAME" not in (tmp_path / "out/manifest.csv").read_text()
    assert not [*tmp_path.rglob("IM*"), *tmp_path.parent.glob("IM*")]


def test_a_series_keeps_its_hash_until_its_own_files_change(home):
    before = scanned(zipped(home))[0]
    hashes = [source_hash(before, column) for column in ("t2", "adc")]
    add_series(home, "adc again", 2, **ADC)
    zipped(home, lambda path: path.name)
    assert source_hash(before, "t2") == hashes[0]
    assert source_hash(before, "adc") != hashes[1]


def test_a_mask_in_a_seg_is_read_from_the_zip(real_data, tmp_path):
    path = shutil.make_archive(tmp_path / "qin", "zip", real_data / "prostate/QIN-PROSTATE-001")
    exam, _ = scanned(tmp_path / path)
    labels = read_labels(exam.mask, read_3d(exam.sequences["adc"], []).grid, [])
    assert labels.volume.data.sum() == 15_306


def test_other_images_and_inner_archives_are_told(home):
    with zipfile.ZipFile(zipped(home), "a") as file:
        for name in "gland.nii.gz", "more.zip", "__MACOSX/._IM1.dcm":
            file.writestr(name, "only its name matters")
    _, warnings = scanned(home.parent / "study.zip")
    assert "other images or masks (1)" in warnings and "archives are not opened" in warnings
    assert "IM1" not in warnings


def test_a_damaged_file_in_the_zip_is_told(home):
    path = zipped(home, method=zipfile.ZIP_STORED)
    content = bytearray(path.read_bytes())
    content[content.rindex(b"PK\x03\x04") - 1] ^= 1  # A pixel of the last file but one.
    path.write_bytes(content)
    _, warnings = scanned(path)
    assert "cannot be read as part of a ZIP" in warnings


@pytest.mark.parametrize("limit", ["MOST_FILES", "MOST_FILE_GIB", "MOST_TOTAL_GIB"])
def test_a_zip_past_a_limit_is_refused(home, monkeypatch, limit):
    monkeypatch.setattr(archive, limit, 0)
    with pytest.raises(InputError, match=r"study\.zip: the ZIP holds 6 files.*Unpack"):
        scanned(zipped(home))


def test_a_cut_locked_or_oddly_packed_zip_is_refused(home):
    with pytest.raises(InputError, match="another method"):
        scanned(zipped(home, method=zipfile.ZIP_BZIP2))
    path = zipped(home)
    content = bytearray(path.read_bytes())
    content[content.rindex(b"PK\x01\x02") + 8] |= 1
    for changed, message in (content, "password"), (content[:900], "cannot be read as a ZIP"):
        path.write_bytes(changed)
        with pytest.raises(InputError, match=message):
            scanned(path)
