"""Which of a study's series are its axial T2, ADC, DWI and DCE."""

import math
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from prostate_da.imaging.dicom.kinds import MIN_T2_REPETITION_MS, same_setting
from prostate_da.imaging.diffusion import MIN_PROSTATE_B, same_b_value
from prostate_da.scanning.summary import Summary

MIN_T2_ECHO_MS = 60
MIN_DIFFUSION_B = 40
# PI-RADS asks for 2.5 mm. Coarser diffusion images are mostly of the whole pelvis.
MAX_DWI_PIXEL_MM = 2.9
# A T2 that covers less of what its repeats cover was stopped early.
MIN_T2_COVERAGE = 0.75
MAX_DCE_ECHO_MS = 20
MIN_DCE_TIME_POINTS = 4

_ADC_WORDS = "(?:d|iso)?adc(?:map)?|apparent diffusion"
# Siemens' RESOLVE is a diffusion sequence, and its Deep Resolve a reconstruction of any.
_DIFFUSION_WORDS = (
    r"[cds]?dwi|diff|diffusion|ep2d|trace|tracew|(?<!deep[ _-])resolve|hbv|bval|b[ _=-]?\d{3,4}"
)
_B_IN_NAME = re.compile(r"(?<![a-z])b[ _=-]?(\d{1,4})(?!\d)", re.IGNORECASE)
_CALCULATED_WORDS = r"[a-z]*calc[a-z]*|comp|computed|synth[a-z]*|cdwi|sdwi"
_OTHER_MAP_WORDS = "eadc|exponential|colfa|tensor|mip|ktrans|ttp|wash[a-z]*|t[12][ _]?map"


@dataclass(frozen=True)
class Pick:
    """One or more series that make a sequence. Of several picks, the highest `rank` wins."""

    series: list[Summary]
    reason: str
    rank: tuple[float, ...]
    highest_b: float = 0.0

    def __str__(self) -> str:
        first, last = self.series[0], self.series[-1]
        if first is last:
            return str(first)
        return f"{len(self.series)} series, {first.number} to {last.number}, {first.title!r}"


def candidates(
    study: Iterable[Summary], segmented: Collection[str], model_b_values: Collection[float]
) -> dict[str, list[Pick]]:
    """For each sequence, what could be it, best first. `segmented` are UIDs that masks refer to."""
    axial = sorted(filter(_is_usable, study), key=lambda one: (one.number, one.uid))
    adc = [_adc(one) for one in axial if _is_adc(one)]
    t2s, diffusion = list(filter(_is_t2, axial)), _diffusion_groups(axial, bool(adc))
    picks = {
        "t2": [_t2(one, t2s, one.uid in segmented) for one in t2s],
        "adc": adc,
        "dwi": [_dwi(group, bool(adc), model_b_values) for group in diffusion],
        "dce": [_dce(group) for group in _dynamic_groups(axial)],
    }
    return {name: sorted(found, key=lambda p: p.rank)[::-1] for name, found in picks.items()}


def left_out_of_dce(study: Iterable[Summary], dce: Pick) -> list[Summary]:
    """Series that may be further time points: named otherwise, or with a slice missing."""
    first = dce.series[0]
    others = [o for o in study if o not in dce.series and _is_usable(o) and _may_be_dynamic(o)]
    return [
        one
        for one in others
        if one.images.volumes == 1
        and _same_contrast(one, first)
        and (one.images.share_voxels_with(first.images) or _same_name(one, first))
    ]


def is_rival_dwi(other: Pick, best: Pick) -> bool:
    """A lower b-value is no rival, but one that is not recorded may be higher."""
    is_unknown = best.series[0].images.b_values and not other.series[0].images.b_values
    gives_as_much = other.rank[0] == best.rank[0]  # The first place is for giving the ADC.
    return bool(is_unknown) or (gives_as_much and other.highest_b >= best.highest_b)


def is_axial_mr(one: Summary) -> bool:
    return one.modality in ("MR", "OT") and one.plane == "axial" and not one.is_localizer


def _is_usable(one: Summary) -> bool:
    if one.readable is None or not is_axial_mr(one):
        return False
    kind = one.images.kind
    if kind.map:
        return one.images.has_adc_map
    return kind.shows_tissue and (one.images.has_adc_map or not _is_named_as_map(one))


def _is_named_as_map(one: Summary) -> bool:
    """An acquisition may be named after the maps that it is for, as GE's `DWI TENSOR` is."""
    images = one.images
    is_series = images.volumes > 1 or any(images.b_values)
    if len(images.b_values) > 1 or (is_series and "ORIGINAL" in images.first.image_type):
        return False
    # Outside diffusion, FA is the flip angle, and exp is expiration.
    is_of_diffusion = _is_diffusion(one) or one.is_echo_planar or one.says(_ADC_WORDS)
    return one.says(_OTHER_MAP_WORDS) or (one.says("fa|exp") and is_of_diffusion)


def _is_adc(one: Summary) -> bool:
    """Some protocols have ADC in the name of their diffusion images too."""
    is_lone_image = one.images.volumes == 1 and "TRACEW" not in one.images.first.image_type
    return one.images.has_adc_map or (one.says(_ADC_WORDS) and is_lone_image)


def _is_diffusion(one: Summary) -> bool:
    is_weighted = max(one.images.b_values, default=0) >= MIN_DIFFUSION_B
    return "DIFFUSION" in one.images.first.image_type or is_weighted or one.says(_DIFFUSION_WORDS)


def _is_t2(one: Summary) -> bool:
    if _is_adc(one) or _is_diffusion(one) or one.is_echo_planar or one.images.volumes > 1:
        return False
    first = one.images.first
    if not first.echo_ms:
        return one.says("t2w?")
    is_slow = (first.repetition_ms or MIN_T2_REPETITION_MS) >= MIN_T2_REPETITION_MS
    return first.echo_ms >= MIN_T2_ECHO_MS and is_slow


def _t2(one: Summary, t2s: list[Summary], is_segmented: bool) -> Pick:
    images, echo_ms = one.images, one.images.first.echo_ms
    has_fat = not (
        one.is_fat_suppressed or images.kind.dixon == "water" or one.says("fs|sp[a]?ir|stir")
    )
    told = [
        "axial",
        f"TE {echo_ms:g} ms" if echo_ms else "named T2",
        f"{images.slices} slices",
        f"{images.pixel_mm:.3g} mm pixels",
        *([] if has_fat else ["fat-suppressed"]),
        *(["a segmentation refers to it"] if is_segmented else []),
    ]
    is_original = "DERIVED" not in one.images.first.image_type
    fineness = -round(images.pixel_mm, 1)
    is_in_phase = images.kind.dixon != "opposed-phase"
    repeats = (o for o in t2s if _same_name(o, one) and o.images.pixel_mm == images.pixel_mm)
    longest_mm = max(repeat.images.length_mm for repeat in repeats)
    is_whole = images.slices >= 10 and images.length_mm >= MIN_T2_COVERAGE * longest_mm
    # Of two that are alike the later wins: a scan is repeated when the patient has moved.
    rank = (is_segmented, has_fat, is_in_phase, is_whole, is_original, fineness, one.number)
    return Pick([one], ", ".join(told), rank)


def _adc(one: Summary) -> Pick:
    is_typed = one.images.has_adc_map
    rank = (is_typed, -one.images.pixel_mm, one.number)
    return Pick([one], "image type ADC" if is_typed else "named ADC", rank)


def _diffusion_groups(axial: list[Summary], has_adc: bool) -> list[list[Summary]]:
    """Without an ADC map, b-values that are stored apart are joined, so that one can be fitted."""
    found = [o for o in axial if _is_diffusion(o) and not _is_only_adc(o)]
    groups = [[one] for one in found]
    if not has_adc:
        single = [one for one in found if len(one.images.b_values) == 1 and not _is_calculated(one)]
        for group in _grouped(single, _fit_together):
            if len({one.images.b_values for one in group}) == len(group) > 1:
                groups = [other for other in groups if other[0] not in group] + [group]
    return groups


def _is_only_adc(one: Summary) -> bool:
    return one.images.kind.map == "ADC" if one.images.has_adc_map else _is_adc(one)


def _fit_together(one: Summary, other: Summary) -> bool:
    same_echo = same_setting(one.images.first.echo_ms, other.images.first.echo_ms)
    return same_echo and one.images.share_voxels_with(other.images)


def _is_calculated(one: Summary) -> bool:
    return one.says(_CALCULATED_WORDS) or "CALC_BVALUE" in one.images.first.image_type


def _dwi(group: list[Summary], has_adc: bool, model_b_values: Collection[float]) -> Pick:
    b_values = sorted({b for one in group for b in one.images.b_values})
    is_calculated = _is_calculated(group[0])
    told = ["calculated high-b image" if is_calculated else "diffusion"]
    if b_values == [0] and is_calculated:
        b_values = []  # Some scanners mark a calculated image so.
    told += [f"b = {', '.join(f'{b:g}' for b in b_values)}" if b_values else "b not recorded"]
    gives_adc = not has_adc and len(b_values) > 1
    told += ["ADC will be computed from it"] if gives_adc else []
    # An image is only ever calculated for a higher b than was acquired.
    highest_b = max(b_values, default=math.inf if is_calculated else _named_b(group[0]))
    suits_model = bool(b_values) and any(same_b_value(highest_b, b) for b in model_b_values)
    told += ["as the model was adapted to"] if suits_model else []
    meets_pi_rads = highest_b >= MIN_PROSTATE_B and group[0].images.pixel_mm <= MAX_DWI_PIXEL_MM
    rank = (gives_adc, meets_pi_rads, suits_model, highest_b, is_calculated, group[0].number)
    return Pick(group, ", ".join(told), rank, highest_b)


def _named_b(one: Summary) -> float:
    """A name cannot say which of several volumes has its b-value."""
    named = _B_IN_NAME.findall(one.description) if one.images.volumes == 1 else []
    return max(map(float, named), default=0)


def _may_be_dynamic(one: Summary) -> bool:
    if one.says("sub[a-z]*") or _is_diffusion(one) or _is_adc(one) or _is_t2(one):
        return False
    return (one.images.first.echo_ms or 0) <= MAX_DCE_ECHO_MS and not one.says(
        "me|multi[ _-]?echo|t2"
    )


def _same_contrast(one: Summary, other: Summary) -> bool:
    first, second = one.images.first, other.images.first
    return (
        same_setting(first.flip_degrees, second.flip_degrees)
        and (first.image_type, one.images.kind) == (second.image_type, other.images.kind)
        and one.frame_of_reference == other.frame_of_reference
    )


def _same_name(*series: Summary) -> bool:
    """`dyn_TT=8.0s` and `dyn_TT=12.2s` are one name, as are GE's `DCE` and `Ph1/DCE`."""
    return len({re.sub(r"\bph\d+/|[\d\W_]", "", one.description.lower()) for one in series}) == 1


def _are_time_points(one: Summary, other: Summary) -> bool:
    return _fit_together(one, other) and _same_contrast(one, other) and _same_name(one, other)


def _dynamic_groups(axial: list[Summary]) -> list[list[Summary]]:
    found = list(filter(_may_be_dynamic, axial))
    groups = [[one] for one in found if one.images.volumes > 1]
    single = [one for one in found if one.images.volumes == 1]
    groups += _grouped(single, _are_time_points)
    return [group for group in groups if _time_points(group) >= MIN_DCE_TIME_POINTS]


def _time_points(group: list[Summary]) -> int:
    return sum(one.images.volumes for one in group)


def _dce(group: list[Summary]) -> Pick:
    first, dixon = group[0].images.first, group[0].images.kind.dixon
    told = [f"{_time_points(group)} time points on one grid"]
    told += [f"flip angle {first.flip_degrees:g}°"] if first.flip_degrees else []
    told += [f"{dixon} images"] if dixon else []
    is_original = "DERIVED" not in first.image_type
    rank = (dixon in ("", "water"), _time_points(group), is_original, group[0].number)
    return Pick(group, ", ".join(told), rank)


def _grouped(
    series: list[Summary], belong_together: Callable[[Summary, Summary], bool]
) -> list[list[Summary]]:
    groups: list[list[Summary]] = []
    for one in series:
        if group := next((group for group in groups if belong_together(group[0], one)), None):
            group.append(one)
        else:
            groups.append([one])
    return groups
