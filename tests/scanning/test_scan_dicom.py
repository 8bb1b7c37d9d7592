"""Which series of a DICOM study `scan` picks for each sequence."""

import shutil

import pydicom
import pytest

from prostate_da.errors import InputError
from prostate_da.imaging.read import read_dynamic
from prostate_da.imaging.source import Source
from prostate_da.manifest.checks import study_sequences
from prostate_da.manifest.reading import read_manifest
from prostate_da.scanning.tree import find_exams
from prostate_da.workflow.scan import scan
from tests.imaging.builders import (
    as_enhanced,
    item,
    mr_slices,
    oblique_grid,
    random_volume,
    save_datasets,
)
from tests.scanning.studies import (
    ADC,
    DIFFUSION,
    DYNAMIC,
    add_segmentation,
    add_series,
    b_values,
    flatten,
    scanned,
    series_numbers,
    touch,
)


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


def test_a_repeat_that_was_stopped_early_does_not_win(home):
    add_series(home, "t2_tse_tra", 2, slices=19)
    add_series(home, "t2_tse_tra", 3, slices=11)
    add_series(home, "t2_pelvis", 0, slices=40)
    assert series_numbers(scanned(home.parent)[0]["p1"]) == {"t2": [2]}


@pytest.mark.parametrize("name", ["t2_tse_tra Deep Resolve", "t2_Deep_Resolve", "AX T2 FRFSE exp"])
def test_words_that_are_not_about_diffusion_do_not_hide_a_t2(home, name):
    add_series(home, name, 2, pixel_mm=0.4)
    add_series(home, "resolve_tra", 3, EchoTime=70)
    assert series_numbers(scanned(home.parent)[0]["p1"]) == {"t2": [2], "dwi": [3]}


def test_b_values_that_only_the_names_give_are_compared(home):
    for number, b in enumerate((800, 400, 50), start=2):
        add_series(home, f"DWI b{b}", number, **DIFFUSION)
    assert series_numbers(scanned(home.parent)[0]["p1"])["dwi"] == [2]


def test_the_prostates_diffusion_wins_over_the_whole_pelvis(home):
    add_series(home, "ep2d_diff", 2, each=b_values(50, 800), pixel_mm=2, **DIFFUSION)
    add_series(home, "ep2d_diff_pelvis", 3, each=b_values(50, 1000), pixel_mm=4, **DIFFUSION)
    exams, warnings = scanned(home.parent)
    assert series_numbers(exams["p1"])["dwi"] == [2]
    assert "could also be series 3" in warnings


@pytest.mark.parametrize(("model_b_values", "number"), [((), 4), ((1000,), 3), ((1400,), 4)])
def test_a_models_own_b_value_wins_over_a_higher_one(home, model_b_values, number):
    add_series(home, "ADC", 2, **ADC)
    add_series(home, "DWI", 3, each=b_values(1005), **DIFFUSION)
    add_series(home, "DWI", 4, each=b_values(2000), **DIFFUSION)
    (exam,) = find_exams(home.parent, [], model_b_values)
    assert series_numbers(exam.record())["dwi"] == [number]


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


def test_a_dwi_of_unknown_b_is_a_rival(home):
    add_series(home, "DWI", 2, each=b_values(50, 800), **DIFFUSION)
    add_series(home, "ADC", 3, **ADC)
    add_series(home, "DWI_high", 4, **DIFFUSION)
    assert "could also be series 4 'DWI_high'" in scanned(home.parent)[1]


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


def test_time_points_are_grouped_across_a_rounding_boundary(home):
    for number in range(2, 6):
        grid = oblique_grid((6, 6, 3), (1, 1, 3), (0, 0, 0), (0.01 * (-1) ** number, 0, 0))
        elements = DYNAMIC | {"SeriesNumber": number, "SeriesDescription": "dyn"}
        save_datasets(
            home / "dce", mr_slices(random_volume(grid), series=number, study="p1", **elements)
        )
    assert series_numbers(scanned(home.parent)[0]["p1"])["dce"] == [2, 3, 4, 5]


def test_a_calculated_high_b_image_may_be_marked_as_b_0(home):
    add_series(home, "adc", 2, **ADC)
    add_series(home, "dwi", 3, each=b_values(50, 800), **DIFFUSION)
    add_series(home, "cDWI b1400", 4, each=b_values(0), **DIFFUSION)
    assert series_numbers(scanned(home.parent)[0]["p1"])["dwi"] == [4]
