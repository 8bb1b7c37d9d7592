"""Features of the DCE series: the early-enhancement image and eight numbers a curve.

Every time is counted from the bolus arrival and every span is fixed in seconds, so that scanners
with other frame rates, injection delays and durations measure the same things.
"""

import numpy as np

from prostate_da.errors import Finding, InputError
from prostate_da.features.bolus import MAX_ENHANCEMENT, find_arrival_s
from prostate_da.features.tofts import fit_tofts

CURVE_FEATURES = (
    "peak_enhancement",
    "time_to_peak",
    "wash_in",
    "wash_out",
    "initial_area",
    "ktrans",
    "kep",
    "ve",
)

EARLY_S = 30
INITIAL_S = 60
ANALYSED_S = 150
SHORTEST_S = 75
SMOOTHING_S = 15
COARSE_INTERVAL_S = 25
LONGEST_INTERVAL_S = 120
MIN_FRAMES_AFTER_ARRIVAL = 3
# A share of the mask's mean baseline. Darker voxels, such as air, are divided by this instead.
BASELINE_FLOOR = 0.2
# Relaxivity (4 per mM per second) times the gland's T1 before contrast (1.5 s). It needs no
# T1 map or flip angle, but saturation or a shorter T1 makes Ktrans too low.
ENHANCEMENT_PER_MM = 6.0

_STEP_S = 5
_VOXELS_AT_ONCE = 4096
_CHECK_TIMES = "Check that the DCE times are in seconds and that the series is whole."


def analyse_dce(
    dce: np.ndarray,
    times_s: np.ndarray,
    mask: np.ndarray,
    findings: list[Finding],
    *,
    curves: bool = True,
) -> tuple[np.ndarray, np.ndarray | None]:
    """The early relative enhancement of the whole array, and the `CURVE_FEATURES` of `dce[mask]`.

    `dce` has axes (slice, row, column, time). Both results are float32.
    """
    times_s = np.asarray(times_s, np.float64)
    _check_times(times_s, dce.shape[-1])
    signals = dce[mask]
    mean_signal = signals.mean(axis=0, dtype=np.float64)
    delays_s = times_s - find_arrival_s(mean_signal, times_s, findings)
    _check_sampling(delays_s, findings)

    before = delays_s <= 0
    floor = BASELINE_FLOOR * float(mean_signal[before].mean())
    weights = _smoothing_weights(delays_s[~before], np.array([EARLY_S]))[:, 0]
    first, used = int(before.sum()), np.flatnonzero(weights)
    early = _enhancement(dce, first, first + used, floor)
    early = np.einsum("...t,t->...", early, weights[used].astype(np.float32), order="C")
    return early, _curve_table(signals, delays_s, floor) if curves else None


def _check_times(times_s: np.ndarray, frames: int) -> None:
    if times_s.shape != (frames,) or not np.isfinite(times_s).all() or any(np.diff(times_s) <= 0):
        raise InputError(
            f"the DCE has {frames} frames and the times {times_s.round(1).tolist()}; "
            "expected one time a frame, each later than the last",
            _CHECK_TIMES,
        )
    if frames > 1 and (interval_s := np.median(np.diff(times_s))) > LONGEST_INTERVAL_S:
        raise InputError(
            f"DCE frames are {interval_s:.0f} s apart; expected at most {LONGEST_INTERVAL_S} s",
            _CHECK_TIMES,
        )


def _check_sampling(delays_s: np.ndarray, findings: list[Finding]) -> None:
    frames = np.count_nonzero(delays_s > 0)
    ends = f"the DCE ends {delays_s[-1]:.0f} s after the contrast agent arrives"
    if frames < MIN_FRAMES_AFTER_ARRIVAL or delays_s[-1] < SHORTEST_S:
        raise InputError(
            f"{ends}, with {frames} frames in that time; expected at least {SHORTEST_S} s and "
            f"{MIN_FRAMES_AFTER_ARRIVAL} frames",
            _CHECK_TIMES,
        )
    if delays_s[-1] < ANALYSED_S - SMOOTHING_S:
        message = f"{ends}; the curve features expect {ANALYSED_S} s"
        findings.append(Finding("note", message, "Peak, wash-out, kep and ve may be shifted."))
    interval_s = np.diff(delays_s)[(delays_s[1:] > 0) & (delays_s[:-1] < EARLY_S)].max()
    if interval_s > COARSE_INTERVAL_S:
        message = (
            f"DCE frames are {interval_s:.0f} s apart as the contrast agent arrives; expected at "
            f"most {COARSE_INTERVAL_S} s, so the arrival, wash-in and Ktrans are rough"
        )
        findings.append(Finding("warning", message, _CHECK_TIMES))


def _enhancement(
    signals: np.ndarray, baseline_frames: int, frames: np.ndarray, floor: float
) -> np.ndarray:
    """The rise of `frames` over the baseline, as a share of the baseline."""
    baseline = np.einsum("...t->...", signals[..., :baseline_frames])[..., None] / baseline_frames
    rise = signals[..., frames] - baseline
    rise /= np.maximum(baseline, floor)
    return np.clip(rise, -1, MAX_ENHANCEMENT, out=rise).astype(np.float32, copy=False)


def _smoothing_weights(delays_s: np.ndarray, centres_s: np.ndarray) -> np.ndarray:
    """(frame, centre) weights for the mean around each centre of a curve joined up from (0, 0)."""
    spans_s = centres_s[:, None] + np.arange(SMOOTHING_S) - SMOOTHING_S // 2
    knots_s = np.concatenate([[0], delays_s])
    return np.array([np.interp(spans_s, knots_s, one).mean(1) for one in np.eye(len(knots_s))[1:]])


def _curve_table(signals: np.ndarray, delays_s: np.ndarray, floor: float) -> np.ndarray:
    first = int(np.count_nonzero(delays_s <= 0))
    last = max(int(np.searchsorted(delays_s, ANALYSED_S)), first + MIN_FRAMES_AFTER_ARRIVAL - 1)
    frames = np.arange(len(delays_s))[first : last + 1]
    centres_s = np.arange(0, min(ANALYSED_S, delays_s[-1]) + 1e-6, _STEP_S)
    smoothing = _smoothing_weights(delays_s[frames], centres_s)

    table = np.empty((len(signals), len(CURVE_FEATURES)), np.float32)
    for start in range(0, len(signals), _VOXELS_AT_ONCE):
        rows = slice(start, start + _VOXELS_AT_ONCE)
        enhancement = _enhancement(signals[rows], first, frames, floor).astype(np.float64)
        shape = _shape_features(smoothing.T @ enhancement.T, centres_s)
        table[rows] = np.hstack(
            [shape, fit_tofts(enhancement / ENHANCEMENT_PER_MM, delays_s[frames])]
        )
    return table


def _shape_features(smooth: np.ndarray, centres_s: np.ndarray) -> np.ndarray:
    """`smooth` is (time, voxel), since numpy is slow at reducing along a short last axis."""
    lag = EARLY_S // _STEP_S
    wash_in = (smooth[lag:] - smooth[:-lag]).max(axis=0) / (EARLY_S / 60)
    late, initial = centres_s >= INITIAL_S, centres_s <= INITIAL_S
    late_min = (centres_s[late] - centres_s[late].mean()) / 60
    wash_out = -np.einsum("t,tv->v", late_min, smooth[late]) / (late_min**2).sum()
    area = np.trapezoid(smooth[initial], centres_s[initial] / 60, axis=0)
    peak_s = centres_s[smooth.argmax(axis=0)]
    return np.column_stack([smooth.max(axis=0), peak_s, wash_in, wash_out, area])
