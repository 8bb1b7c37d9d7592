"""At a low b-value free water is bright, so such an image would hide a cancer from the prior."""

from prostate_da.errors import Finding, InputError
from prostate_da.features.profile import ADC_LEVEL, DWI_BRIGHTNESS, Profile, correlation
from prostate_da.imaging.diffusion import MIN_PROSTATE_B

# Below this b-value, in s/mm², the signal follows T2 and perfusion more than diffusion.
LEAST_HIGH_B = 200
# With ADC, in real glands: 0.48 to 0.85 up to b = 100, and at most 0.24 from b = 800.
LOW_B_CORRELATION = 0.45
_REMEDY = "Name the image of a high b-value under dwi. Put any other in a column image_<name>."


def low_b_findings(profile: Profile, b_value: float | None) -> list[Finding]:
    """A recorded low b-value is refused. Otherwise the image can only warn of one."""
    # The two also rise together if either is inverted, which the other two tests rule out.
    looks_low = (
        correlation(profile, "adc", "dwi") > LOW_B_CORRELATION
        and profile[DWI_BRIGHTNESS][0] > 0
        and correlation(profile, "t2", "adc") > 0
    )
    # Calculated high-b images may be marked as b = 0.
    if b_value is not None and b_value < LEAST_HIGH_B and (b_value or looks_low):
        message = f"the dwi's highest b-value is {b_value:.0f}; expected at least {LEAST_HIGH_B}"
        raise InputError(message, _REMEDY)
    if looks_low and (b_value is None or b_value >= MIN_PROSTATE_B):
        return [Finding("warning", "the dwi rises with ADC, as one of a low b-value does", _REMEDY)]
    if b_value == 0 and ADC_LEVEL not in profile:
        return [Finding("warning", "the dwi is marked as b = 0", _REMEDY)]
    return []
