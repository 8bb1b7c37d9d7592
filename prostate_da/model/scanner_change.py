"""What changed between the scanners and what was done about it, in words."""

from collections.abc import Sequence

from prostate_da.errors import Finding
from prostate_da.features.corrections import Correction
from prostate_da.features.recipe import FeaturePlan

_CHECK = "Check this on a few exams."
_REMEDY = f"{_CHECK} The model will do the same to every new exam."


def described(correction: Correction) -> str:
    name, kind = correction.sequence, correction.kind
    name = name.removeprefix("image_") if name.startswith("image_") else name.upper()
    if kind == "left out":
        return f"the {name} shows no anatomy, and was left out"
    value = correction.parameters[0]
    if kind == "shading":
        return f"the {name} is shaded by its coil, and was flattened"
    if kind == "logarithm":
        return f"the {name} is exponential or inverted, and was converted back"
    if kind == "b-value":
        excess = round(1e6 * value, -2)
        return f"the {name} has a b-value about {excess:.0f} higher, and was recalculated"
    if kind == "noise":
        return f"the {name} is much noisier, and was smoothed by {value:.1f} mm"
    if value < 0:
        return f"the {name} is inverted, and was turned back"
    return f"the {name} is {1 / value:.2g} times the source's, and was rescaled"


def correction_findings(plan: FeaturePlan) -> list[Finding]:
    sides = ("source", plan.source_corrections, _CHECK), ("target", plan.corrections, _REMEDY)
    return [
        Finding("warning", f"in the {side}, {described(each)}", remedy)
        for side, corrections, remedy in sides
        for each in corrections
    ]


def scanner_change(plan: FeaturePlan, moves_mm: Sequence[float], scaled: bool) -> str:
    """A sentence for each scanner. `moves_mm` has each target exam's largest move, or 0."""
    of_source = "; ".join(map(described, plan.source_corrections))
    start = f"In the source, {of_source}. " if of_source else ""
    changes = [described(each) for each in plan.corrections]
    if moved := [mm for mm in moves_mm if mm]:
        changes.append(
            f"a sequence lay up to {max(moved):.1f} mm from the T2 in {len(moved)} of "
            f"{len(moves_mm)} exams, and was moved onto it"
        )
    rest = "were scaled to the source's" if scaled else "were taken as they are"
    if not changes:
        return f"{start}No sequence of the target was corrected, and its features {rest}."
    return f"{start}In the target, {'; '.join(changes)}; the features then {rest}."
