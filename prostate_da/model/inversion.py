"""The prior takes bright for cancer at high b, so an inverted image must not reach it."""

import math
from collections.abc import Sequence

from prostate_da.errors import Finding
from prostate_da.features.corrections import Correction
from prostate_da.features.polarity import polarity
from prostate_da.features.profile import DWI_BRIGHTNESS, Profile

# Upright high-b images of real and simulated glands lie above 0.5, and those of b = 0 near 0.
INVERTED_POLARITY = -0.5
LEAST_MASK_MM3 = 5000  # A smaller mask is some part of a gland, which may well be dark.


def inversion_findings(
    profile: Profile, mask_mm3: float, corrections: Sequence[Correction] = ()
) -> list[Finding]:
    """An error if an exam's high-b image is inverted once it has had the `corrections`."""
    if DWI_BRIGHTNESS not in profile or mask_mm3 < LEAST_MASK_MM3:
        return []
    names = "correlation of adc with dwi", "correlation of dwi with adc"
    correlation = sum(math.tanh(profile[name][0]) for name in names if name in profile)
    as_stored = polarity(profile[DWI_BRIGHTNESS][0], _sign("adc", corrections) * correlation)
    if _sign("dwi", corrections) * as_stored >= INVERTED_POLARITY:
        return []
    message = "its high-b image is inverted, or is another sequence"
    if as_stored > 0:
        message = "its high-b image is upright, but the model inverts those of its target scanner"
    remedy = "Check the dwi column, and store every high-b image with cancer bright."
    return [Finding("error", message, remedy)]


def _sign(sequence: str, corrections: Sequence[Correction]) -> int:
    """0 if the sequence is left out, and -1 if it is turned over."""
    if Correction(sequence, "left out") in corrections:
        return 0
    return (-1) ** sum(each.sequence == sequence and each.inverts for each in corrections)
