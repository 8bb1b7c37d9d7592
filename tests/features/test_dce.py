from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from prostate_da.errors import InputError
from prostate_da.exams.loading import load_exam
from prostate_da.features.block import image_block
from prostate_da.features.bolus import find_arrival_s
from prostate_da.features.dce import CURVE_FEATURES, analyse_dce
from prostate_da.features.tofts import fit_tofts
from prostate_da.imaging.resample import resample
from prostate_da.imaging.source import Source
from prostate_da.manifest.records import ExamRecord
from tests.features.curves import KEP, KTRANS, VE, concentrations_mm, series

TRUE_TOFTS = np.column_stack([KTRANS, KEP, VE])
EVERY_5_S = np.arange(0, 240, 5.0)
UNEVEN_S = np.array([0, 9, 13, 22, 30, 38, 43, 47, 55, 64, 72, 89, 106, 131, 157, 195, 246, 297.0])


def analysed(times_s, arrival_s):
    dce, mask = series(times_s, arrival_s)
    findings = []
    early, table = analyse_dce(dce, times_s, mask, findings)
    return dict(zip(CURVE_FEATURES, table.T, strict=True), early=early[mask]), findings


@pytest.mark.parametrize("interval_s, tolerance", [(1, 0.002), (7, 0.01), (15, 0.04), (30, 0.15)])
def test_tofts_recovers_known_parameters(interval_s, tolerance):
    for phase in (0.2, 0.5, 1):
        delays_s = np.arange(phase * interval_s, 170, interval_s)
        found = fit_tofts(concentrations_mm(delays_s), delays_s)
        assert_allclose(found, TRUE_TOFTS, rtol=tolerance)


def test_tofts_recovers_known_parameters_from_uneven_frames_and_an_unknown_arrival():
    found, findings = analysed(UNEVEN_S, 35.3)
    assert_allclose(np.transpose([found["ktrans"], found["kep"], found["ve"]]), TRUE_TOFTS, 0.04)
    assert not findings


def test_noise_does_not_bias_tofts():
    dce, _ = series(EVERY_5_S, 40)
    noisy = dce + np.random.default_rng(0).normal(0, 8, (1, 500, *dce.shape[2:])).astype("f4")
    _, table = analyse_dce(noisy, EVERY_5_S, np.ones(noisy.shape[:3], bool), [])
    assert_allclose(np.median(table.reshape(500, -1, 8), axis=0)[:, 5:], TRUE_TOFTS, rtol=0.05)


def test_curve_shape_features_equal_their_plain_formulas():
    found, _ = analysed(np.arange(0, 240, 1.0), 40)
    delays_s = np.arange(0, 151, 5)
    smooth = np.mean([6 * concentrations_mm(delays_s + shift) for shift in range(-7, 8)], axis=0)
    expected = {
        "early": smooth[:, 6],
        "peak_enhancement": smooth.max(axis=1),
        "time_to_peak": delays_s[smooth.argmax(axis=1)],
        "wash_in": [max(curve[at + 6] - curve[at] for at in range(25)) * 2 for curve in smooth],
        "wash_out": -np.polyfit(delays_s[12:] / 60, smooth[:, 12:].T, 1)[0],
        "initial_area": np.trapezoid(smooth[:, :13], dx=5 / 60),
    }
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=0.01, atol=0.005, err_msg=name)


@given(st.floats(2, 15), st.floats(20, 70))
def test_the_arrival_is_found_between_frames(interval_s, arrival_s):
    times_s = np.arange(0, 260, interval_s)
    dce, mask = series(times_s, arrival_s)
    assert find_arrival_s(dce[mask].mean(axis=0), times_s, []) == pytest.approx(arrival_s, abs=2)


@given(st.floats(2, 15), st.floats(20, 70), st.floats(170, 400))
def test_scanners_with_other_timing_measure_the_same(interval_s, arrival_s, duration_s):
    reference, _ = analysed(EVERY_5_S, 40)
    found, findings = analysed(np.arange(0, arrival_s + duration_s, interval_s), arrival_s)
    assert_allclose(found.pop("time_to_peak"), reference["time_to_peak"], atol=10)
    for name, values in found.items():
        assert_allclose(values, reference[name], rtol=0.15, atol=0.01, err_msg=name)
    assert not findings


@pytest.mark.parametrize("gain", [1e-12, 1e9])
def test_gain_and_clock_time_change_nothing(gain):
    dce, mask = series(UNEVEN_S, 35)
    expected = analyse_dce(dce, UNEVEN_S, mask, [])
    found = analyse_dce(dce * np.float32(gain), UNEVEN_S + 50_000, mask, [])
    assert_allclose(found[0], expected[0], rtol=1e-4)
    assert_allclose(found[1], expected[1], rtol=1e-4, atol=1e-5)


@given(st.integers(0, 2**32 - 1))
def test_wild_voxels_get_bounded_features(seed):
    rng = np.random.default_rng(seed)
    dce = np.repeat(series(UNEVEN_S, 35)[0], 200, axis=1)
    dce[0, 0] = rng.normal(0, 100, dce.shape[2:]) * np.array([[0], [1e-30], [1], [1], [10]])
    dce[0, 1, :, :6] = 0
    dce[0, 2] = dce[0, 2, :, ::-1]
    early, table = analyse_dce(dce, UNEVEN_S, np.ones(dce.shape[:3], bool), [])
    ktrans, kep, ve = table[:, 5:].T
    assert np.isfinite(table).all()
    for values, low, high in [(early, -1, 20), (ktrans, 0, 5), (kep, 0.1, 10), (ve, 0, 1)]:
        assert low - 1e-5 <= values.min() <= values.max() <= high + 1e-5
    assert early[0, 0, 0] == ktrans[0] == ve[0] == 0


def test_the_early_image_covers_the_array_and_needs_no_curves():
    dce, mask = series(EVERY_5_S, 40)
    dce, mask = np.repeat(dce, 2, axis=1), np.concatenate([mask, ~mask], axis=1)
    early, table = analyse_dce(dce, EVERY_5_S, mask, [], curves=False)
    assert table is None and early.dtype == np.float32
    assert_array_equal(early[0, 1], early[0, 0])
    assert_array_equal(early, analyse_dce(dce, EVERY_5_S, mask, [])[0])


@pytest.mark.parametrize(
    "times_s, arrival_s, told",
    [
        (EVERY_5_S, -10, "already rising"),
        (np.arange(0, 300, 45.0), 60, "45 s apart"),
        (np.arange(0, 145, 5.0), 40, "ends 100 s after"),
    ],
)
def test_doubtful_timing_is_a_finding(times_s, arrival_s, told):
    _, (finding,) = analysed(times_s, arrival_s)
    assert told in finding.message


@pytest.mark.parametrize(
    "spoil, told",
    [
        (lambda dce, times_s: (dce * 0 + 50, times_s), "expected a rise"),
        (lambda dce, times_s: (dce * 0, times_s), "expected a rise"),
        (lambda dce, times_s: (dce[..., 20:], times_s[20:]), "frame before the contrast"),
        (lambda dce, times_s: (dce[..., :1], times_s[:1]), "expected a rise"),
        (lambda dce, times_s: (dce - dce[..., :1], times_s), "subtraction"),
        (lambda dce, times_s: (dce[..., :14], times_s[:14]), "at least 75 s"),
        (lambda dce, times_s: (dce, times_s / 60), "in seconds"),
        (lambda dce, times_s: (dce, times_s * 1000), "in seconds"),
        (lambda dce, times_s: (dce, times_s * 0), "each later"),
        (lambda dce, times_s: (dce, times_s[1:]), "one time a frame"),
    ],
)
def test_an_unusable_series_is_refused_with_its_cause(spoil, told):
    dce, mask = series(EVERY_5_S, 40)
    with pytest.raises(InputError, match=told):
        analyse_dce(*spoil(dce, EVERY_5_S), mask, [])


@pytest.fixture(scope="module")
def prostatex_0218(real_data):
    folder = real_data / "prostate/ProstateX-0218"
    patterns = {"t2": "*t2tsetra*", "adc": "*ADC*", "dce": "dce"}
    sequences = {name: Source(*folder.glob(pattern)) for name, pattern in patterns.items()}
    record = ExamRecord("0218", "3T", "0218", sequences, mask=Source(folder / "gland.nii.gz"))
    exam = load_exam(record, list(sequences))
    images = {name: exam.images[name] for name in ("t2", "adc")}
    return replace(exam, images=images, dce=resample(exam.dce, exam.anatomy.grid, fill=None))


def test_a_real_exam_gives_95_finite_features_and_a_plausible_ktrans(prostatex_0218):
    exam, mask, findings = prostatex_0218, prostatex_0218.anatomy.mask, []
    early, curves = analyse_dce(exam.dce, exam.dce_times_s, mask, findings)
    blocks = [image_block(image, mask) for image in (*exam.images.values(), early)]
    table = np.hstack([*blocks, curves])
    assert table.shape == (mask.sum(), 95) and np.isfinite(table).all() and not findings
    # The mask is an ellipsoid, which also takes in bladder and fat.
    enhancing = curves[:, CURVE_FEATURES.index("peak_enhancement")] > 1
    ktrans, _, ve = np.median(curves[enhancing, 5:], axis=0)
    assert 0.05 < ktrans < 0.5 and 0.15 < ve < 0.6
    # Its signal is flat until the frame at 38.5 s, and the first pass takes some seconds to come.
    assert 32 < find_arrival_s(exam.dce[mask].mean(axis=0), exam.dce_times_s, []) < 41


@pytest.mark.parametrize("frames", [np.s_[1::2], np.s_[::3], np.s_[6:]])
def test_a_real_exam_measures_the_same_with_fewer_frames(prostatex_0218, frames):
    def gland_medians(frames):
        exam = prostatex_0218
        _, table = analyse_dce(
            exam.dce[..., frames], exam.dce_times_s[frames], exam.anatomy.mask, []
        )
        return dict(zip(CURVE_FEATURES, np.median(table, axis=0), strict=True))

    found, expected = gland_medians(frames), gland_medians(np.s_[:])
    assert found.pop("kep") == pytest.approx(expected.pop("kep"), rel=0.25)
    assert found == pytest.approx(expected, rel=0.1)
