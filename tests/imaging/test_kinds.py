"""Series that hold several kinds of image, in each vendor's spelling."""

import numpy as np
import pytest

from prostate_da.errors import InputError
from prostate_da.imaging.read import read_3d, read_diffusion, read_dynamic
from prostate_da.imaging.source import Source
from prostate_da.workflow.scan import scan
from tests.imaging.builders import (
    as_enhanced,
    mr_volumes,
    oblique_grid,
    random_volume,
    save_datasets,
    uid,
)
from tests.scanning.studies import DYNAMIC

SERIES = random_volume(oblique_grid((6, 5, 2)), frames=(16,))


def typed(*words):
    return [{"ImageType": ["DERIVED", "PRIMARY", *word.split("/")]} for word in words]


# The second of each is the one for a DCE.
MIXTURES = {
    "philips-dixon": typed("F/F", "W/W", "IP/IP", "OP/OP"),
    "philips-enhanced-dixon": typed("DIXON/FAT", "DIXON/WATER", "DIXON/IN_PHASE", "OUT_OF_PHASE"),
    "siemens-dixon": typed("DIXON/OPP_PHASE", "DIXON/WATER", "DIXON/FAT", "DIXON/IN_PHASE"),
    "ge-dixon": typed("DIXON/OUT_PHASE", "DIXON/WATER", "DIXON/FAT_FRACTION"),
    "complex": typed("P/ND", "M/ND", "R/ND", "I/ND"),
    "philips-phase": typed("PHASE MAP", "M_FFE/M"),
    "component": [{"ComplexImageComponent": name} for name in ("PHASE", "MAGNITUDE")],
    "subtraction": typed("M/SUB", "M"),
    "echoes": [{"EchoTime": 4.6}, {"EchoTime": 2.3}],
    "flip-angles": [{"FlipAngle": 2}, {"FlipAngle": 12}],
}


def mixed(kinds, time_points=4, **common):
    clock = [{"AcquisitionTime": f"10{minute:02}00"} for minute in range(time_points)]
    return mr_volumes(SERIES, [time | kind for time in clock for kind in kinds], **common)


def save_study(folder, datasets, enhanced=False):
    save_datasets(folder / "t2", mr_volumes(SERIES, [{}], series="t2"))
    save_datasets(folder / "mixed", [as_enhanced(datasets)] if enhanced else datasets)
    return scan(folder, folder / "manifest.csv").exams[0].sources


@pytest.mark.parametrize("enhanced", [False, True])
@pytest.mark.parametrize("name", MIXTURES)
def test_the_dce_that_scan_picks_is_read_as_one_kind(tmp_path, name, enhanced):
    kinds, findings = MIXTURES[name], []
    source = save_study(tmp_path, mixed(kinds, **DYNAMIC), enhanced)["dce"]
    volume, times_s = read_dynamic(source, findings)
    np.testing.assert_array_equal(volume.data, SERIES.data[..., 1 :: len(kinds)][..., :4])
    assert times_s.tolist() == [0, 60, 120, 180]
    assert [finding.severity for finding in findings] == ["note"]


@pytest.mark.parametrize("enhanced", [False, True])
@pytest.mark.parametrize("name", MIXTURES)
def test_four_images_of_too_few_time_points_are_no_dce(tmp_path, name, enhanced):
    kinds = MIXTURES[name]
    assert "dce" not in save_study(tmp_path, mixed(kinds, 5 - len(kinds), **DYNAMIC), enhanced)


def test_a_dynamic_series_is_water_whatever_its_repetition_time(tmp_path):
    save_datasets(tmp_path, mixed(typed("IP", "W"), RepetitionTime=1260, EchoTime=0))
    volume = read_dynamic(Source(tmp_path), [])[0]
    np.testing.assert_array_equal(volume.data, SERIES.data[..., 1:8:2])


def test_ge_marks_phase_images_in_a_private_element(tmp_path):
    datasets = mixed([{}, {}], **DYNAMIC)
    for index, dataset in enumerate(datasets):
        block = dataset.private_block(0x43, "GEMS_PARM_01", create=True)
        block.add_new(0x2F, "SS", 1 - index // 2 % 2)
    save_datasets(tmp_path, datasets)
    np.testing.assert_array_equal(
        read_dynamic(Source(tmp_path), [])[0].data, SERIES.data[..., 1:8:2]
    )


@pytest.mark.parametrize(
    "kinds", [typed("W", "IP", "F", "OP"), [{"EchoTime": ms} for ms in (12, 96, 180)]]
)
def test_a_t2_is_the_in_phase_image_or_the_echo_nearest_100_ms(tmp_path, kinds):
    save_datasets(tmp_path / "t2", mixed(kinds, 1))
    source = scan(tmp_path, tmp_path / "manifest.csv").exams[0].sources["t2"]
    np.testing.assert_array_equal(read_3d(source, []).data, SERIES.data[..., 1])


@pytest.mark.parametrize("kind", typed("DIXON/FAT", "P"))
def test_fat_or_phase_alone_is_never_picked_and_is_flagged_if_named(tmp_path, kind):
    findings = []
    assert "dce" not in save_study(tmp_path, mixed([kind], **DYNAMIC))
    read_dynamic(Source(tmp_path / "mixed"), findings)
    assert [finding.severity for finding in findings] == ["warning"]


def test_b_values_keep_their_own_echo_times(tmp_path):
    each = [{"DiffusionBValue": 50, "EchoTime": 60}, {"DiffusionBValue": 1400, "EchoTime": 80}]
    save_datasets(tmp_path, mr_volumes(SERIES, each))
    assert read_diffusion(Source(tmp_path), [])[1].tolist() == [50, 1400]


@pytest.mark.parametrize("odd", [{"FlipAngle": 2}, {"EchoTime": 4.6}])
def test_enhanced_series_are_joined_only_if_acquired_alike(tmp_path, odd):
    for minute, own in enumerate([odd, {}, {}]):
        elements = DYNAMIC | own | {"AcquisitionTime": f"10{minute:02}00"}
        save_datasets(tmp_path, [as_enhanced(mr_volumes(SERIES, [elements], series=minute))])
    with pytest.raises(InputError, match="3 series"):
        read_dynamic(Source(tmp_path), [])
    source = Source(tmp_path, f"{uid('study', 1)}+{uid('study', 2)}")
    assert read_dynamic(source, [])[1].tolist() == [0, 60]
