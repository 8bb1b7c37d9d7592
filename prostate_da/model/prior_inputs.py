"""What must not reach the prior, which takes a low ADC and a bright high-b for cancer."""

import math

from prostate_da.errors import Finding
from prostate_da.features.corrections import Correction
from prostate_da.features.polarity import polarity
from prostate_da.features.profile import ADC_LEVEL, DWI_BRIGHTNESS, Profile, correlation
from prostate_da.features.recipe import FeaturePlan

# A gland's median of 1,300 × 10⁻⁶ mm²/s, plus 800 from its 10th percentile to its 90th.
TRUE_ADC: Profile = {ADC_LEVEL: (math.log(2100), 0.0)}
MOST_ADC_RATIO = 3.0  # No disease or choice of b-values comes near this.
# Upright high-b images of real and simulated glands lie above 0.5, and those of b = 0 near 0.
INVERTED_POLARITY = -0.5
# Free water raises both ADC and T2. In real glands they correlate by 0.4 to 0.8, and by as
# little as -0.2 under both shading and motion.
INVERTED_CORRELATION = -0.3
LEAST_MASK_MM3 = 5000  # A smaller mask is some part of a gland, in which anything may hold.


def prior_errors(
    profile: Profile, mask_mm3: float, plan: FeaturePlan, expected: Profile
) -> list[Finding]:
    """Of one exam. `expected` has the level of ADC that the plan is for."""
    other_units = _adc_level_errors(profile, expected) if _sign("adc", plan) else []
    return other_units or inversion_findings(profile, mask_mm3, plan)


def inversion_findings(
    profile: Profile, mask_mm3: float, plan: FeaturePlan | None = None
) -> list[Finding]:
    """An error if an exam's ADC or high-b image is inverted after the plan's corrections."""
    if mask_mm3 < LEAST_MASK_MM3:
        return []
    t2, adc, dwi = (_sign(sequence, plan) if plan else 1 for sequence in ("t2", "adc", "dwi"))
    if t2 * adc * correlation(profile, "t2", "adc") < INVERTED_CORRELATION:
        fault = "its ADC falls where its T2 rises, so one is inverted, exponential or misnamed"
        return [_inverted(fault, by_model=t2 * adc < 0)]
    if DWI_BRIGHTNESS in profile:
        as_stored = polarity(profile[DWI_BRIGHTNESS][0], adc * correlation(profile, "adc", "dwi"))
        if dwi * as_stored < INVERTED_POLARITY:
            fault = "its high-b image is inverted, or is another sequence"
            return [_inverted(fault, by_model=dwi < 0)]
    return []


def _adc_level_errors(profile: Profile, expected: Profile) -> list[Finding]:
    if ADC_LEVEL not in profile or ADC_LEVEL not in expected:
        return []
    ratio = math.exp(profile[ADC_LEVEL][0] - expected[ADC_LEVEL][0])
    if 1 / MOST_ADC_RATIO < ratio < MOST_ADC_RATIO:
        return []
    message = (
        f"its ADC values are {ratio:.2g} times those expected, so they are in other units, or of "
        "another kind of map"
    )
    remedy = (
        "Store the ADC of a scanner's exams alike, and the source's in mm²/s, 10⁻³ or 10⁻⁶ mm²/s. "
        "Put another kind of map in a column image_<name>."
    )
    return [Finding("error", message, remedy)]


def _inverted(fault: str, *, by_model: bool) -> Finding:
    if by_model:
        fault = "its images are upright, but the model inverts those of its target scanner"
    remedy = "Check its columns. Cancer must be dark in the T2 and the ADC, and bright at high b."
    return Finding("error", fault, remedy)


def _sign(sequence: str, plan: FeaturePlan) -> int:
    """0 if the sequence is not used, and -1 if it is turned over."""
    if sequence not in plan.sequences or Correction(sequence, "left out") in plan.corrections:
        return 0
    return (-1) ** sum(each.sequence == sequence and each.inverts for each in plan.corrections)
