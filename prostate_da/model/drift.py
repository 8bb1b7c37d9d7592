"""How unlike an exam is to those that a model was adapted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from prostate_da.errors import Finding
from prostate_da.features.corrections import Correction
from prostate_da.features.profile import Profile

DRIFT_LIMIT = 5.0
SCANNER_LIMIT = 3.0
_MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Drift:
    """The largest departure of any measure of an exam, in robust SDs, and which it was."""

    score: float
    flagged: bool
    reason: str = ""


def usual_profile(profiles: Sequence[Profile]) -> Profile:
    """Each measure's median and robust SD over exams, so that odd exams do not hide themselves."""
    usual = {}
    for name in profiles[0]:
        values, least_changes = np.array([profile[name] for profile in profiles]).T
        median = float(np.median(values))
        sd = _MAD_TO_SD * np.median(np.abs(values - median))
        usual[name] = (median, float(max(sd, np.median(least_changes))))
    return usual


def drift_of(profile: Profile, usual: Profile) -> Drift:
    departures = {
        name: (profile[name][0] - median) / sd
        for name, (median, sd) in usual.items()
        if name in profile and sd > 0
    }
    if not departures:
        return Drift(0.0, False)
    name = max(departures, key=lambda each: abs(departures[each]))
    side = "above" if departures[name] > 0 else "below"
    score = abs(departures[name])
    reason = f"{name} is {score:.3g} SD {side} that of the target's usual exam"
    return Drift(score, score > DRIFT_LIMIT, reason)


def drift_findings(drift: Mapping[str, Drift]) -> list[Finding]:
    remedy = "Check its columns, units and image quality before trusting its map."
    return [
        Finding("warning", f"it is unlike the other exams: {each.reason}", remedy, case)
        for case, each in drift.items()
        if each.flagged
    ]


def scanner_findings(
    source: Profile, target: Profile, corrections: Sequence[Correction]
) -> list[Finding]:
    """A fault that all target exams share, seen in the measures that no scanner should change."""
    # A gain must not hide that ADC and high-b are swapped.
    explained = {each.sequence for each in corrections if not each.is_gain}
    departures = {
        name: abs(target[name][0] - median) / max(sd, target[name][1])
        for name, (median, sd) in source.items()
        if name.startswith(("correlation of", "adc level")) and explained.isdisjoint(name.split())
    }
    remedy = "Check that each column holds the same sequence for both scanners."
    return [
        Finding("warning", f"the {name} differs by {sds:.3g} SD between the scanners", remedy)
        for name, sds in departures.items()
        if sds > SCANNER_LIMIT
    ]
