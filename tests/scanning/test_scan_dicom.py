import gc
import shutil

import pydicom
import pytest

from prostate_da.errors import InputError
from prostate_da.imaging.dicom.frames import DicomFile
from prostate_da.imaging.read import read_3d, read_dynamic, source_files
from prostate_da.imaging.source import Source
from prostate_da.manifest.checks import study_sequences
from prostate_da.manifest.reading import read_manifest
from prostate_da.scanning import studies
from prostate_da.workflow.scan import scan
from tests.imaging.builders import (
    as_enhanced,
    item,
    mr_slices,
    oblique_grid,
    random_volume,
    save_datasets,
    uid,
)
from tests.scanning.studies import (
    ADC,
    DIFFUSION,
    DYNAMIC,
    add_segmentation,
    add_series,
    b_values,
    scanned,
    touch,
)


def series_numbers(exam):
    def numbers(source):
        headers = (pydicom.dcmread(p, specific_tags=["SeriesNumber"]) for p in source_files(source))
        return sorted({int(header.SeriesNumber) for header in headers})

    return {name: numbers(source) for name, source in exam.sequences.items()}


def flatten(files, folder):
    folder.mkdir()
    for index, path in enumerate(files):
        shutil.copy(path, folder / f"{index * 7919 % 10007}")
    return folder


@pytest.fixture
def home(tmp_path):
    """A patient's folder with an axial T2 as series 1."""
    add_series(tmp_path / "p1", "t2_tse_tra", 1)
    return tmp_path / "p1"


def add_dynamic(home, numbers, name="dyn_TT={}s", **elements):
    for number in numbers:
        time = {"AcquisitionTime": f"10{number:02}00"}
        add_series(home, name.format(number), number, **DYNAMIC | time | elements)


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("described", [True, False])
def test_a_whole_study_gives_the_right_series(tmp_path, flat, described):
    def add(name, number, **elements):
        add_series(tmp_path / "p1", name if described else "", number, **elements)

    add("localizer", 1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    add("t2_sag", 2, degrees=(0, 90, 0))
    add("t2_tra", 3)
    add("t2_cor", 4, degrees=(80, 0, 0))
    add("t1_tra", 5, EchoTime=10, RepetitionTime=600)
    add("ep2d_diff", 6, each=b_values(50, 800), **DIFFUSION)
    add("ep2d_diff_ADC", 7, **ADC)
    add("ep2d_diff_CALC_BVAL", 8, each=b_values(1400), **DIFFUSION)
    add("ep2d_diff_EXP", 9, **ADC | {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "EXP"]})
    add("flip_5", 10, **DYNAMIC | {"FlipAngle": 5})
    for number in range(11, 15):
        add(f"dyn_TT={number}s", number, **DYNAMIC)
        add(f"dyn_SUB_{number}", number + 10, ImageType=["DERIVED", "PRIMARY", "SUB"], **DYNAMIC)
    folder = flatten(sorted(tmp_path.rglob("IM*")), tmp_path / "flat") if flat else tmp_path
    touch(folder, "p1_gland.nii.gz", "notes.txt")
    exams, warnings = scanned(folder)
    expected = {"t2": [3], "adc": [7], "dwi": [8], "dce": [11, 12, 13, 14]}
    assert series_numbers(exams["p1"]) == expected
    assert (exams["p1"].mask, warnings) == (Source(folder / "p1_gland.nii.gz"), "")


def test_of_two_axial_t2_the_repeat_wins_and_the_other_is_flagged(home):
    add_series(home, "t2_tse_tra", 2)
    add_series(home, "t2_pelvis", 3, pixel_mm=1.2)
    add_series(home, "t2_tse_tra_fs", 4)
    exams, warnings = scanned(home.parent)
    assert exams["p1"].sequences["t2"] == Source(home / "2")
    assert f"{home / '1'}: t2 is series 2 't2_tse_tra', but could also be series 1" in warnings


def test_the_t2_that_a_segmentation_refers_to_wins(home):
    add_series(home, "t2_tse_tra", 2)
    add_segmentation(home, 90, ["Prostate"], drawn_on=1)
    assert scanned(home.parent)[0]["p1"].sequences["t2"] == Source(home / "1")


def test_without_adc_the_b_values_to_compute_it_are_chosen(home):
    add_series(home, "DWI b50", 2, each=b_values(50), **DIFFUSION)
    add_series(home, "DWI b800", 3, each=b_values(800), **DIFFUSION)
    add_series(home, "Synthetic DWI", 4, each=b_values(2000), **DIFFUSION)
    exam = scanned(home.parent)[0]["p1"]
    assert series_numbers(exam) == {"t2": [1], "dwi": [2, 3]}
    assert study_sequences([exam], None)[0] == ["t2", "adc", "dwi"]


def test_adc_is_known_by_name_and_told_from_its_exponent(home):
    derived = DIFFUSION | {"ImageType": ["DERIVED", "SECONDARY", "PROCESSED"]}
    add_series(home, "Apparent Diffusion Coefficient (mm2/s)", 2, **derived)
    add_series(home, "Exponential Apparent Diffusion Coefficient", 3, **derived)
    assert series_numbers(scanned(home.parent)[0]["p1"]) == {"t2": [1], "adc": [2]}


def test_dce_in_one_series_is_read_with_its_times(home):
    times = [{"AcquisitionTime": f"10{minute:02}00"} for minute in (0, 1, 2, 4)]
    add_series(home, "DCE FA12", 2, each=times, **DYNAMIC)
    source = scanned(home.parent)[0]["p1"].sequences["dce"]
    assert read_dynamic(source, [])[1].tolist() == [0, 60, 120, 240]


def test_a_time_point_that_does_not_fit_is_flagged(home):
    add_dynamic(home, [2], name="pre")
    add_dynamic(home, [3, 4, 6, 7])
    add_dynamic(home, [5], slices=2)
    exams, warnings = scanned(home.parent)
    assert series_numbers(exams["p1"])["dce"] == [3, 4, 6, 7]
    assert "left out: series 2 'pre' (axial), series 5" in warnings


def test_a_series_exported_twice_is_used_once(home):
    shutil.copytree(home / "1", home / "copy")
    assert scanned(home.parent)[0]["p1"].sequences == {"t2": Source(home / "1")}


@pytest.mark.parametrize(
    ("tesla", "model", "scanner"),
    [
        (2.89362, "TrioTim", "3T TrioTim"),
        (1.494, "Avanto", "1.5T Avanto"),
        (15000, "GENESIS_SIGNA", "1.5T GENESIS_SIGNA"),
        (0.55, "Free.Max", "0.55T Free.Max"),
        (None, "Skyra_fit", "3T Skyra_fit"),
        (None, "Ingenia", "Ingenia"),
    ],
)
def test_the_scanner_is_field_strength_and_model(tmp_path, tesla, model, scanner):
    add_series(tmp_path / "p1", "t2", 1, MagneticFieldStrength=tesla, ManufacturerModelName=model)
    exams, warnings = scanned(tmp_path)
    assert exams["p1"].scanner == scanner
    assert ("field strength is not recorded" in warnings) == (scanner == "Ingenia")


def test_cases_come_from_the_patient_id_and_never_the_name(tmp_path):
    add_series(tmp_path / "late", "t2", 1, PatientID="=007", StudyDate="20220101")
    add_series(tmp_path / "soon", "t2", 1, PatientID="=007", StudyDate="20210101")
    add_series(tmp_path / "none", "t2", 1, PatientID="")
    exams, warnings = scanned(tmp_path)
    assert exams["=007_1"].sequences["t2"] == Source(tmp_path / "soon" / "1")
    assert exams["=007_1"].patient == exams["=007_2"].patient == "=007"
    assert len(exams) == 3
    assert "no PatientID" in warnings
    assert "Hidden" not in warnings + (tmp_path / "manifest.csv").read_text()


def test_studies_that_cannot_be_used_are_named(home, tmp_path):
    add_series(tmp_path / "p2", "t2_sag", 1, degrees=(0, 90, 0))
    add_series(tmp_path / "p3", "ADC", 1, **ADC)
    (home / "cut.dcm").write_bytes(b"")
    exams, warnings = scanned(tmp_path)
    assert list(exams) == ["p1", "p3"]
    assert "case p2: left out" in warnings
    assert "case p3: no series is an axial T2" in warnings
    assert "cut.dcm: skipped" in warnings
    assert "gland mask" not in warnings


@pytest.mark.parametrize("contours", [False, True])
def test_segments_fill_the_mask_columns(home, contours):
    labels = ["Rectum", "WholeGland", "TZ", "PZ", "Lesion 1", "Lesion 2"]
    path = add_segmentation(home, 90, labels, contours=contours)
    exam = scanned(home.parent)[0]["p1"]
    assert (exam.mask, exam.zones) == (Source(path, "WholeGland"), Source(path, "PZ+TZ"))
    assert exam.lesions == Source(path, "Lesion 1+Lesion 2")


def test_lesions_found_by_a_program_are_not_labels(home):
    add_segmentation(home, 90, ["Prostate", "Lesion 1"], made_by="AUTOMATIC")
    exam = scanned(home.parent)[0]["p1"]
    assert (exam.mask.selector, exam.labelled) == ("Prostate", False)


def test_masks_that_are_ambiguous_or_elsewhere_are_left_blank(home):
    add_segmentation(home, 90, ["Prostate"])
    add_segmentation(home, 91, ["Prostate"])
    add_segmentation(home, 92, ["GTV"], contours=True, FrameOfReferenceUID=uid("planning CT"))
    exams, warnings = scanned(home.parent)
    assert (exams["p1"].mask, exams["p1"].lesions) == (None, None)
    assert "mask is left blank" in warnings
    assert "not in the T2's frame of reference" in warnings


@pytest.mark.parametrize(
    "name",
    ["p1/gland.nii.gz", "p1/masks/prostate.nii.gz", "masks/p1/prostate.nii", "gland/p1.nrrd"],
)
def test_a_named_mask_goes_to_its_own_exam_only(home, tmp_path, name):
    add_series(tmp_path / "p2", "t2", 1)
    touch(tmp_path, name, "lesions.nii.gz", "p1/t2.nii.gz")
    exams, _ = scanned(tmp_path)
    assert [exam.mask for exam in exams.values()] == [Source(tmp_path / name), None]
    assert not any(exam.labelled for exam in exams.values())


def test_an_edited_manifest_is_never_replaced(home, tmp_path):
    out = scan(tmp_path, tmp_path / "lists" / "manifest.csv").manifest
    assert read_manifest(scan(tmp_path, out).manifest).exams[0].sequences["t2"].path.is_dir()
    out.write_text(edited := out.read_text().replace("3T Phantom", "site A"))
    with pytest.raises(InputError, match="may hold someone's edits"):
        scan(tmp_path, out)
    assert out.read_text() == edited


def test_a_folder_without_exams_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no exam was found"):
        scan(tmp_path, tmp_path / "manifest.csv")
    assert not (tmp_path / "manifest.csv").exists()


@pytest.mark.parametrize("flat", [False, True])
def test_real_prostatex_exams(real_data, tmp_path, flat):
    folder = real_data / "prostate"
    if flat:
        folder = flatten(sorted(folder.glob("ProstateX-*/**/*.dcm")), tmp_path / "flat")
    manifest = read_manifest(scan(folder, tmp_path / "manifest.csv").manifest)
    (skyra,), (trio,) = manifest.of_scanner("3T Skyra"), manifest.of_scanner("3T TrioTim")
    assert (skyra.case, trio.case) == ("ProstateX-0000", "ProstateX-0218")
    assert series_numbers(skyra) == {"t2": [4], "adc": [7], "dwi": [8]}
    dce = [*range(27, 36), *range(36, 45), 48, 54, 62, 72, 84, 96]
    assert series_numbers(trio) == {"t2": [5], "adc": [9], "dwi": [10], "dce": dce}
    if not flat:
        assert skyra.lesions.path.samefile(folder / "ProstateX-0000" / "lesions.nii.gz")
        assert (trio.mask.path.name, trio.labelled) == ("gland.nii.gz", False)
        (qin,) = manifest.of_scanner("3T Signa HDxt")
        assert (qin.mask.selector, qin.lesions.selector) == ("Prostate", "Lesion")


def test_an_enhanced_multi_frame_t2_is_known_by_its_functional_groups(tmp_path):
    slices = mr_slices(random_volume(), series="unnamed", study="p1")
    dataset = slices[0]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)])
        for one in slices
    ]
    dataset.SharedFunctionalGroupsSequence = [
        item(
            MREchoSequence=[item(EffectiveEchoTime=104.0)],
            MRTimingAndRelatedParametersSequence=[item(RepetitionTime=5000)],
        )
    ]
    dataset.NumberOfFrames = len(slices)
    dataset.PixelData = b"".join(one.PixelData for one in slices)
    del dataset.EchoTime, dataset.RepetitionTime, dataset.ImagePositionPatient
    (path,) = save_datasets(tmp_path, [dataset])
    (exam,) = scan(tmp_path, tmp_path / "manifest.csv").exams
    assert exam.sources == {"t2": Source(path)}
    assert "axial, TE 104 ms, 6 slices" in exam.reasons["t2"]


def test_headers_of_a_flat_folder_are_held_one_series_at_a_time(tmp_path, monkeypatch):
    for number in range(4):
        add_series(tmp_path / f"p{number}", "t2", 1, slices=3)
    flat = flatten(
        sorted(path for path in tmp_path.rglob("*") if path.is_file()), tmp_path / "flat"
    )
    held, summarise = [], studies.summarise

    def counting(*arguments):
        files = (one for one in gc.get_objects() if type(one) is DicomFile)
        held.append(sum(tmp_path in file.path.parents for file in files))
        return summarise(*arguments)

    monkeypatch.setattr(studies, "summarise", counting)
    assert len(scanned(flat)[0]) == 4
    assert max(held) <= 4  # A series, and the last file read.


def test_a_series_split_over_folders_is_whole(home):
    (home / "rest").mkdir()
    shutil.move(min((home / "1").iterdir()), home / "rest")
    (exam,) = scan(home.parent, home.parent / "manifest.csv").exams
    assert exam.sources == {"t2": Source(home)}
    assert "3 slices" in exam.reasons["t2"]


def test_a_folder_that_holds_a_second_copy_still_counts(home):
    shutil.copytree(add_series(home, "adc", 0, **ADC), home / "1", dirs_exist_ok=True)
    shutil.copytree(home / "0", home.parent / "with masks" / "adc")
    add_series(home.parent / "p2", "t2", 1)
    touch(home.parent, "with masks/lesions.nii.gz")
    exam = scanned(home.parent)[0]["p1"]
    assert series_numbers(exam) == {"t2": [1], "adc": [0]}
    assert exam.labelled


def test_a_segmentation_that_is_passed_over_is_flagged(home):
    add_series(home, "adc", 2, **ADC)
    on_t2 = add_segmentation(home, 90, ["Prostate", "Lesion 1"])
    on_adc = add_segmentation(home, 91, ["Lesion 2"], drawn_on=2)
    exams, warnings = scanned(home.parent)
    assert exams["p1"].lesions == Source(on_t2, "Lesion 1")
    assert f"{on_adc}: this could also be the lesions" in warnings


def test_a_folder_named_like_another_patient_keeps_its_masks(tmp_path):
    add_series(tmp_path / "1", "t2", 1, PatientID="2")
    add_series(tmp_path / "2", "t2", 1, PatientID="3")
    touch(tmp_path, "2/lesions.nii.gz")
    exams, _ = scanned(tmp_path)
    assert {case: exam.labelled for case, exam in exams.items()} == {"2": False, "3": True}


def test_a_t2_file_elsewhere_with_a_studys_name_is_flagged(home, tmp_path):
    touch(tmp_path, "p1/t2.nii.gz", "p1/gland.nii.gz", "other site/p1/t2.nii.gz")
    exams, warnings = scanned(tmp_path)
    assert list(exams) == ["p1"]
    assert warnings.startswith(f"{tmp_path / 'other site/p1/t2.nii.gz'}: it gets no row")
    assert len(warnings.splitlines()) == 1


def test_a_dwi_of_unknown_b_is_a_rival(home):
    add_series(home, "DWI", 2, each=b_values(50, 800), **DIFFUSION)
    add_series(home, "ADC", 3, **ADC)
    add_series(home, "DWI_b2000", 4, **DIFFUSION)
    assert "could also be series 4 'DWI_b2000'" in scanned(home.parent)[1]


@pytest.mark.parametrize(
    "elements", [{"SpectrallySelectedSuppression": "FAT"}, {"EchoPlanarPulseSequence": "YES"}]
)
def test_an_enhanced_file_says_in_words_that_it_is_no_plain_t2(tmp_path, elements):
    for number, own in ((3, {}), (4, elements)):
        slices = mr_slices(random_volume(), series=number, SeriesNumber=number, **own)
        save_datasets(tmp_path / str(number), [as_enhanced(slices)])
    assert series_numbers(scanned(tmp_path)[0]["study"]) == {"t2": [3]}


def test_an_untagged_b_0_counts_towards_a_computed_adc(home):
    add_series(home, "DWI", 2, each=b_values(None, 800), **DIFFUSION)
    add_series(home, "DWI high", 3, each=b_values(1500), **DIFFUSION | {"EchoTime": 90})
    (exam,) = scan(home, home / "manifest.csv").exams
    assert "series 2 'DWI': diffusion, b = 0, 800, ADC will be computed" in exam.reasons["dwi"]


def test_an_acquisition_named_tensor_is_a_dwi_and_a_tensor_map_is_not(home):
    add_series(home, "Ax DWI TENSOR", 2, each=b_values(0, 1000, 1000), **DIFFUSION)
    derived = DIFFUSION | {"ImageType": ["DERIVED", "SECONDARY"]}
    add_series(home, "Ax DWI TENSOR map", 3, each=b_values(1000), **derived)
    add_series(home, "ADC", 4, **ADC)
    assert series_numbers(scanned(home.parent)[0]["p1"]) == {"t2": [1], "adc": [4], "dwi": [2]}


def test_a_series_with_diffusion_images_and_their_map_fills_both_columns(home):
    add_series(home, "DWI", 2, each=[*b_values(800), ADC], **DIFFUSION)
    assert series_numbers(scanned(home.parent)[0]["p1"]) == {"t2": [1], "adc": [2], "dwi": [2]}


def by_height(folder):
    return sorted(folder.iterdir(), key=lambda path: pydicom.dcmread(path).InstanceNumber)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda paths: paths[2].unlink(), "a slice is missing"),
        (lambda paths: shutil.copy(paths[2], f"{paths[2]}-copy"), "the slice at"),
        (
            lambda paths: paths[-1].write_bytes(paths[-1].read_bytes()[:-20]),
            "the file is truncated",
        ),
    ],
)
def test_a_series_that_the_reader_refuses_is_not_picked(home, spoil, cause):
    spoil(by_height(add_series(home, "repeat", 2, slices=5)))
    exams, warnings = scanned(home.parent)
    assert series_numbers(exams["p1"]) == {"t2": [1]}
    assert f"series 2 'repeat' is not used, because {cause}" in warnings


def test_a_tiled_series_is_named_even_if_its_study_is_left_out(tmp_path):
    tiled = {"ImageType": ["ORIGINAL", "PRIMARY", "VFRAME"], "ImagePositionPatient": None}
    add_series(tmp_path / "p1", "dti", 1, **tiled)
    with pytest.raises(InputError, match=r"'dti' is not used.*tiled.*dcm2niix"):
        scanned(tmp_path)


def test_a_damaged_stray_file_does_not_make_the_pick_unreadable(home):
    (home / "1" / "stray.dcm").write_text("no DICOM")
    assert read_3d(scanned(home.parent)[0]["p1"].sequences["t2"], []).grid.shape == (6, 6, 3)


def test_time_points_are_grouped_across_a_rounding_boundary(home):
    for number in range(2, 6):
        grid = oblique_grid((6, 6, 3), (1, 1, 3), (0, 0, 0), (0.01 * (-1) ** number, 0, 0))
        elements = DYNAMIC | {"SeriesNumber": number, "SeriesDescription": "dyn"}
        save_datasets(
            home / "dce", mr_slices(random_volume(grid), series=number, study="p1", **elements)
        )
    assert series_numbers(scanned(home.parent)[0]["p1"])["dce"] == [2, 3, 4, 5]


def test_archives_are_named_beside_the_exams_that_were_found(home):
    touch(home.parent, "p2.ZIP")
    assert "p2.ZIP: archives are not opened" in scanned(home.parent)[1]


def test_no_message_holds_a_file_or_folder_name(home):
    touch(home, "masks/lesion.nii", "masks/lesion2.nii", "SURNAME.zip", "SURNAME.dcm")
    for number in (90, 91):
        add_segmentation(home, number, ["Prostate"]).rename(home / f"SURNAME{number}")
    findings = scan(home.parent, home.parent / "manifest.csv").findings
    told = " ".join(finding.message for finding in findings)
    assert sum(bool(finding.file) for finding in findings) == 6
    assert "SURNAME" not in told
    assert ".nii" not in told
