"""The default model reads ADC as a physical quantity, so a map in other units must not reach it."""

import math

from prostate_da.errors import Finding
from prostate_da.features.profile import Profile

_LEVEL = "adc level"
# A gland's median of 1,300 × 10⁻⁶ mm²/s, plus 800 from its 10th percentile to its 90th.
TRUE_ADC: Profile = {_LEVEL: (math.log(2100), 0.0)}
# No disease or choice of b-values comes near this.
MOST_RATIO = 3.0


def adc_level_errors(case: str, profile: Profile, expected: Profile) -> list[Finding]:
    if _LEVEL not in profile or _LEVEL not in expected:
        return []
    ratio = math.exp(profile[_LEVEL][0] - expected[_LEVEL][0])
    if 1 / MOST_RATIO < ratio < MOST_RATIO:
        return []
    message = (
        f"its ADC values are {ratio:.2g} times those expected, so they are in other units, or of "
        "another kind of map"
    )
    remedy = (
        "Store the ADC of a scanner's exams alike, and the source's in mm²/s, 10⁻³ or 10⁻⁶ mm²/s. "
        "Put another kind of map in a column image_<name>."
    )
    return [Finding("error", message, remedy, case)]
