"""The prior takes a low ADC and a bright high-b for cancer, so neither may reach it inverted."""

from prostate_da.errors import Finding
from prostate_da.features.corrections import Correction
from prostate_da.features.polarity import polarity
from prostate_da.features.profile import DWI_BRIGHTNESS, Profile, correlation
from prostate_da.features.recipe import FeaturePlan

# Upright high-b images of real and simulated glands lie above 0.5, and those of b = 0 near 0.
INVERTED_POLARITY = -0.5
# Free water raises both ADC and T2. In real glands they correlate by 0.4 to 0.8, and by as
# little as -0.2 under both shading and motion.
INVERTED_CORRELATION = -0.3
LEAST_MASK_MM3 = 5000  # A smaller mask is some part of a gland, in which anything may hold.


def inversion_findings(
    profile: Profile, mask_mm3: float, plan: FeaturePlan | None = None
) -> list[Finding]:
    """An error if an exam's ADC or high-b image is inverted after the plan's corrections."""
    if mask_mm3 < LEAST_MASK_MM3:
        return []
    t2, adc, dwi = (_sign(sequence, plan) if plan else 1 for sequence in ("t2", "adc", "dwi"))
    if t2 * adc * correlation(profile, "t2", "adc") < INVERTED_CORRELATION:
        fault = "its ADC falls where its T2 rises, so one is inverted, exponential or misnamed"
        return [_error(fault, by_model=t2 * adc < 0)]
    if DWI_BRIGHTNESS in profile:
        as_stored = polarity(profile[DWI_BRIGHTNESS][0], adc * correlation(profile, "adc", "dwi"))
        if dwi * as_stored < INVERTED_POLARITY:
            fault = "its high-b image is inverted, or is another sequence"
            return [_error(fault, by_model=dwi < 0)]
    return []


def _error(fault: str, *, by_model: bool) -> Finding:
    if by_model:
        fault = "its images are upright, but the model inverts those of its target scanner"
    remedy = "Check its columns. Cancer must be dark in the T2 and the ADC, and bright at high b."
    return Finding("error", fault, remedy)


def _sign(sequence: str, plan: FeaturePlan) -> int:
    """0 if the sequence is not used, and -1 if it is turned over."""
    if sequence not in plan.sequences or Correction(sequence, "left out") in plan.corrections:
        return 0
    return (-1) ** sum(each.sequence == sequence and each.inverts for each in plan.corrections)
