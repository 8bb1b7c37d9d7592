"""Which of a study's series are its axial T2, ADC, DWI and DCE."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from prostate_da.scanning.summary import Geometry, Summary

MIN_T2_ECHO_MS = 60
MIN_T2_REPETITION_MS = 1000
MIN_DIFFUSION_B = 40
MAX_DCE_ECHO_MS = 20
MIN_DCE_TIME_POINTS = 4

_ADC_WORDS = "d?adc|apparent diffusion"
_DIFFUSION_WORDS = r"[cds]?dwi|diff|diffusion|ep2d|trace|tracew|resolve|hbv|bval|b[ _=-]?\d{3,4}"
_CALCULATED_WORDS = r"[a-z]*calc[a-z]*|comp|computed|synth[a-z]*|cdwi|sdwi"
_OTHER_MAP_WORDS = "eadc|exp|exponential|colfa|tensor|mip|ktrans|ttp|wash[a-z]*|t[12][ _]?map"
_OTHER_MAP_TYPES = {"EADC", "EXP", "FA", "TENSOR", "MIP", "PROJECTION IMAGE", "T2 MAP", "T1 MAP"}
_SUBTRACTION_TYPES = {"SUB", "SUBTRACTION", "SUBTRACT"}
_DIXON_TYPES = {"W", "F", "IP", "OP"}


@dataclass(frozen=True)
class Pick:
    """One or more series that make a sequence. Of several picks, the highest `rank` wins."""

    series: list[Summary]
    reason: str
    rank: tuple[float, ...]

    def __str__(self) -> str:
        first, last = self.series[0], self.series[-1]
        if first is last:
            return str(first)
        return f"{len(self.series)} series, {first.number} to {last.number}, {first.description!r}"


def candidates(study: Iterable[Summary], segmented: Collection[str]) -> dict[str, list[Pick]]:
    """For each sequence, what could be it, best first. `segmented` are UIDs that masks refer to."""
    images = sorted(filter(_is_usable, study), key=lambda one: (one.number, one.uid))
    axial = [one for one in images if _shape(one).plane == "axial"]
    adc = [_adc(one) for one in axial if _is_adc(one)]
    picks = {
        "t2": [_t2(one, one.uid in segmented) for one in axial if _is_t2(one)],
        "adc": adc,
        "dwi": [_dwi(group, bool(adc)) for group in _diffusion_groups(axial, bool(adc))],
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
        if _shape(one).volumes == 1
        and _contrast(one) == _contrast(first)
        and (one.geometry == first.geometry or _name_without_time(one) == _name_without_time(first))
    ]


def _shape(one: Summary) -> Geometry:
    assert one.geometry is not None
    return one.geometry


def _is_usable(one: Summary) -> bool:
    if one.geometry is None or one.modality not in ("MR", "OT") or one.is_localizer:
        return False
    if one.says("locali[sz]er|scout|survey|loc"):
        return False
    if one.says("fa") and _is_diffusion(one):  # In other names, FA is the flip angle.
        return False
    is_other_map = not _OTHER_MAP_TYPES.isdisjoint(one.image_type) or one.says(_OTHER_MAP_WORDS)
    return "ADC" in one.image_type or not is_other_map  # One series can hold ADC and its exponent.


def _is_adc(one: Summary) -> bool:
    """Some protocols have ADC in the name of their diffusion images too."""
    if not one.image_type.isdisjoint({"ADC", "ADC_UNSPECIFIED"}):
        return True
    return one.says(_ADC_WORDS) and _shape(one).volumes == 1 and "TRACEW" not in one.image_type


def _is_diffusion(one: Summary) -> bool:
    is_weighted = max(one.b_values, default=0) >= MIN_DIFFUSION_B
    return "DIFFUSION" in one.image_type or is_weighted or one.says(_DIFFUSION_WORDS)


def _is_t2(one: Summary) -> bool:
    if _is_adc(one) or _is_diffusion(one) or "EP" in one.technique or _shape(one).volumes > 1:
        return False
    if not one.echo_ms:
        return one.says("t2w?")
    is_slow = (one.repetition_ms or MIN_T2_REPETITION_MS) >= MIN_T2_REPETITION_MS
    return one.echo_ms >= MIN_T2_ECHO_MS and is_slow


def _t2(one: Summary, is_segmented: bool) -> Pick:
    shape = _shape(one)
    has_fat = one.technique.isdisjoint({"FS", "SFS", "IR"}) and not one.says("fs|sp[a]?ir|stir")
    told = [
        "axial",
        f"TE {one.echo_ms:g} ms" if one.echo_ms else "named T2",
        f"{shape.slices} slices",
        f"{shape.pixel_mm:.3g} mm pixels",
        *([] if has_fat else ["fat-suppressed"]),
        *(["a segmentation refers to it"] if is_segmented else []),
    ]
    is_original = "DERIVED" not in one.image_type
    fineness = -round(shape.pixel_mm, 1)
    # Of two that are alike the later wins: a scan is repeated when the patient has moved.
    rank = (is_segmented, has_fat, shape.slices >= 10, is_original, fineness, one.number)
    return Pick([one], ", ".join(told), rank)


def _adc(one: Summary) -> Pick:
    is_typed = "ADC" in one.image_type
    rank = (is_typed, -_shape(one).pixel_mm, one.number)
    return Pick([one], "image type ADC" if is_typed else "named ADC", rank)


def _diffusion_groups(axial: list[Summary], has_adc: bool) -> list[list[Summary]]:
    """Without an ADC map, b-values that are stored apart are joined, so that one can be fitted."""
    found = [o for o in axial if _is_diffusion(o) and (not _is_adc(o) or _shape(o).volumes > 1)]
    groups = [[one] for one in found]
    if not has_adc:
        single = [one for one in found if len(one.b_values) == 1 and not _is_calculated(one)]
        for group in _grouped(single, lambda one: (one.geometry, one.echo_ms)):
            if len({one.b_values for one in group}) == len(group) > 1:
                groups = [other for other in groups if other[0] not in group] + [group]
    return groups


def _is_calculated(one: Summary) -> bool:
    return one.says(_CALCULATED_WORDS) or "CALC_BVALUE" in one.image_type


def _dwi(group: list[Summary], has_adc: bool) -> Pick:
    b_values = sorted({b for one in group for b in one.b_values})
    is_calculated = _is_calculated(group[0])
    told = ["calculated high-b image" if is_calculated else "diffusion"]
    told += [f"b = {', '.join(f'{b:g}' for b in b_values)}" if b_values else "b not recorded"]
    gives_adc = not has_adc and len(b_values) > 1
    told += ["ADC will be computed from it"] if gives_adc else []
    # An image is only ever calculated for a higher b than was acquired.
    highest_b = max(b_values, default=float("inf") if is_calculated else 0)
    return Pick(group, ", ".join(told), (gives_adc, highest_b, is_calculated, group[0].number))


def _may_be_dynamic(one: Summary) -> bool:
    is_subtraction = not _SUBTRACTION_TYPES.isdisjoint(one.image_type) or one.says("sub[a-z]*")
    if is_subtraction or _is_diffusion(one) or _is_adc(one) or _is_t2(one):
        return False
    return (one.echo_ms or 0) <= MAX_DCE_ECHO_MS and not one.says("me|multi[ _-]?echo|t2")


def _contrast(one: Summary) -> tuple:
    return one.flip_degrees, one.image_type, one.frame_of_reference


def _name_without_time(one: Summary) -> str:
    """`dyn_TT=8.0s` and `dyn_TT=12.2s` are one name, as are GE's `DCE` and `Ph1/DCE`."""
    return re.sub(r"^ph\d+/|[\d\W_]+", "", one.description.lower())


def _dynamic_groups(axial: list[Summary]) -> list[list[Summary]]:
    found = list(filter(_may_be_dynamic, axial))
    groups = [[one] for one in found if _shape(one).volumes > 1]
    single = [one for one in found if _shape(one).volumes == 1]
    groups += _grouped(single, lambda one: (one.geometry, _contrast(one), _name_without_time(one)))
    return [group for group in groups if _time_points(group) >= MIN_DCE_TIME_POINTS]


def _time_points(group: list[Summary]) -> int:
    """Philips keeps the water, fat, in-phase and opposed images of one time in one series."""
    return sum(_shape(one).volumes // (len(one.image_type & _DIXON_TYPES) or 1) for one in group)


def _dce(group: list[Summary]) -> Pick:
    first = group[0]
    flip = f", flip angle {first.flip_degrees:g}°" if first.flip_degrees else ""
    is_water = first.image_type.isdisjoint({"FAT", "F", "IN_PHASE", "OPP_PHASE", "OUT_PHASE", "P"})
    rank = (is_water, _time_points(group), "DERIVED" not in first.image_type, first.number)
    return Pick(group, f"{_time_points(group)} time points on one grid{flip}", rank)


def _grouped(series: list[Summary], key: Callable[[Summary], object]) -> list[list[Summary]]:
    groups = defaultdict(list)
    for one in series:
        groups[key(one)].append(one)
    return list(groups.values())
