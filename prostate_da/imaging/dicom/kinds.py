"""One kind of image out of a series that holds several: Dixon, phase, echoes or computed maps."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import isclose
from typing import NamedTuple

from prostate_da.errors import Finding
from prostate_da.imaging.dicom.frames import Frame

MIN_T2_REPETITION_MS = 1000
_IDEAL_T2_ECHO_MS = 100

# The words of ImageType and FrameType, as the standard and the vendors spell them.
_MAPS = {
    "exponential ADC": {"EADC", "EADC_UNSPECIFIED", "EXP"},
    "ADC": {"ADC", "ADC_UNSPECIFIED"},
    "tensor": {"FA", "TENSOR", "DIFFUSION_ANISO"},
    "subtraction": {"SUB", "SUBTRACT", "SUBTRACTION"},
    "projection": {"MIP", "PROJECTION_IMAGE"},
    "relaxation": {"T1_MAP", "T2_MAP", "T2_STAR_MAP", "R2_MAP", "R2_STAR_MAP"},
    "fat fraction": {"FF", "FAT_FRACTION", "FAT_FRAC", "WATER_FRACTION"},
    "field map": {"B0_MAP", "B1_MAP", "FIELD_MAP"},
}
_DIXON = {
    "water": {"W", "WATER"},
    "fat": {"F", "FAT"},
    "in-phase": {"IP", "IN_PHASE"},
    "opposed-phase": {"OP", "OPP_PHASE", "OUT_PHASE", "OUT_OF_PHASE"},
}
_COMPONENTS = {
    "real": {"R", "REAL"},
    "imaginary": {"I", "IMAGINARY"},
    "phase": {"P", "PHASE", "PHASE_MAP"},
}
# Best first. A T2 needs its fat, which outlines the gland; contrast agent shows best without it.
_DIXON_FOR_T2 = ("in-phase", "", "water", "opposed-phase", "fat")
_DIXON_FOR_OTHERS = ("water", "", "in-phase", "opposed-phase", "fat")


class Kind(NamedTuple):
    """All three are empty for a plain magnitude image."""

    map: str
    dixon: str
    component: str

    @property
    def shows_tissue(self) -> bool:
        return self.dixon != "fat" and self.component in ("", "real")

    def __str__(self) -> str:
        return " ".join(filter(None, self)) or "magnitude"


def kind_of(frame: Frame) -> Kind:
    words = {word.strip().replace(" ", "_") for word in (*frame.image_type, frame.component)}
    names = (
        next((name for name, spellings in table.items() if words & spellings), "")
        for table in (_MAPS, _DIXON, _COMPONENTS)
    )
    return Kind(*names)


def of_one_kind(frames: Sequence[Frame], findings: list[Finding], *, adc: bool) -> list[Frame]:
    """The frames of the kind that serves best: the ADC map with `adc`, else an acquired image."""
    kinds = list(map(kind_of, frames))
    is_t2 = _may_be_t2(frames, kinds)
    dixon_order = _DIXON_FOR_T2 if is_t2 else _DIXON_FOR_OTHERS

    def rank(kind: Kind) -> tuple[int, ...]:
        return (
            not (adc and kind.map == "ADC"),
            ("", "ADC", *_MAPS).index(kind.map),
            ("", *_COMPONENTS).index(kind.component),
            dixon_order.index(kind.dixon),
        )

    best = min(set(kinds), key=rank)
    # Series that were joined by name, and b-values, may each have their own echo time.
    groups = defaultdict(list)
    for frame, kind in zip(frames, kinds, strict=True):
        if kind == best:
            groups[frame.series_uid, frame.b_value].append(frame)
    ideal_echo_ms = _IDEAL_T2_ECHO_MS if is_t2 else 0
    kept = [frame for group in groups.values() for frame in _of_one_contrast(group, ideal_echo_ms)]
    if len(kept) < len(frames):
        echo = f" at TE {kept[0].echo_ms:g} ms" if kept[0].echo_ms else ""
        message = (
            f"it holds several kinds of image; {len(kept)} of its {len(frames)} are used, the "
            f"{best} images{echo}"
        )
        findings.append(Finding("note", message))
    if not best.shows_tissue:
        message = f"it holds only {best} images; expected magnitude images of water or all tissue"
        findings.append(Finding("warning", message, "Check that the cell names the right series."))
    return kept


def same_setting(one: float | None, other: float | None) -> bool:
    """Whether two echo times, repetition times or flip angles differ by rounding alone."""
    return isclose(one or 0, other or 0, rel_tol=0.02, abs_tol=0.3)


def _may_be_t2(frames: Sequence[Frame], kinds: list[Kind]) -> bool:
    """Slow, with no diffusion weighting, and with no image that is repeated over time."""
    images = {(kind, f.position_mm, f.echo_ms) for f, kind in zip(frames, kinds, strict=True)}
    is_slow = all((frame.repetition_ms or 0) >= MIN_T2_REPETITION_MS for frame in frames)
    return is_slow and len(images) == len(frames) and not any(frame.b_value for frame in frames)


def _of_one_contrast(frames: list[Frame], ideal_echo_ms: float) -> list[Frame]:
    """The commonest flip angle, since others only calibrate T1, and the echo nearest the ideal."""
    if len({frame.position_mm for frame in frames}) == len(frames):
        return frames
    counts = Counter(frame.flip_degrees or 0 for frame in frames)
    flip_degrees = max(counts, key=lambda flip: (counts[flip], flip))
    frames = [frame for frame in frames if same_setting(frame.flip_degrees, flip_degrees)]
    echoes_ms = sorted({frame.echo_ms or 0 for frame in frames})
    echo_ms = min(echoes_ms, key=lambda echo: abs(echo - ideal_echo_ms))
    return [frame for frame in frames if same_setting(frame.echo_ms, echo_ms)]
