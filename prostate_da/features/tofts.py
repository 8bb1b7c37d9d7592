"""The standard Tofts model, dC/dt = Ktrans · Cp - kep · C, with a population input function.

Delays are seconds after the bolus arrives, concentrations are mM and rates are per minute. The
input ignores dose and cardiac output, and there is no plasma term.
"""

from functools import cache

import numpy as np

HAEMATOCRIT = 0.42
MAX_KTRANS_PER_MIN = 5.0
# A slower kep cannot be told from 0 in a few minutes, and would give ve = 1 to mere noise.
KEP_RANGE_PER_MIN = (0.1, 10.0)

_STEP_S = 0.25
_FINE_DELAYS_S = np.arange(0, 900, _STEP_S)
_REFINEMENTS = 2


def plasma_mm(delays_s: np.ndarray) -> np.ndarray:
    """The input function of Parker et al. 2006: two passes of the bolus, then its wash-out."""
    minutes = delays_s / 60
    blood = 1.050 * np.exp(-0.1685 * minutes) / (1 + np.exp(-38.078 * (minutes - 0.483)))
    for area, centre, width in ((0.809, 0.17046, 0.0563), (0.330, 0.365, 0.132)):
        height = area / (width * np.sqrt(2 * np.pi))
        blood += height * np.exp(-0.5 * ((minutes - centre) / width) ** 2)
    return blood / (1 - HAEMATOCRIT)


def unit_response(delays_s: np.ndarray, kep_per_min: float) -> np.ndarray:
    """The tissue concentration for a Ktrans of 1 a minute. It is 0 before the arrival."""
    return np.interp(delays_s, _FINE_DELAYS_S, _fine_response(kep_per_min))


@cache
def _fine_response(kep_per_min: float) -> np.ndarray:
    growth = np.exp(kep_per_min * _FINE_DELAYS_S / 60)
    return _running_integral(plasma_mm(_FINE_DELAYS_S) * growth, _FINE_DELAYS_S) / growth


def _running_integral(curves: np.ndarray, delays_s: np.ndarray) -> np.ndarray:
    """By trapezoids along the last axis, in minutes, from a value of 0 at the arrival."""
    steps_min = np.diff(delays_s, prepend=0) / 60
    midpoints = curves - np.diff(curves, prepend=0) / 2
    return np.cumsum(midpoints * steps_min, axis=-1)


def fit_tofts(concentrations_mm: np.ndarray, delays_s: np.ndarray) -> np.ndarray:
    """Ktrans, kep and ve for each row, from its frames after the arrival.

    Linear least squares on the integrated model (Murase 2004): C = Ktrans · ∫Cp - kep · ∫C.
    Trapezoids between coarse frames cut the corner that the first pass puts into C. That error is
    Ktrans times the error that they make on ∫Cp, which is known, so it is put back.
    """
    supply = unit_response(delays_s, 0.0)
    exact = _running_integral(_fine_response(0.0), _FINE_DELAYS_S)
    missed = np.interp(delays_s, _FINE_DELAYS_S, exact) - _running_integral(supply, delays_s)
    held = concentrations_mm @ _running_integral(np.eye(len(delays_s)), delays_s)

    # Frames count for the time that they stand for, so a dense stretch does not rule the fit.
    weights = np.gradient(np.concatenate([[0], delays_s]))[1:]
    known = np.column_stack([supply, missed])
    (ss, sm), (_, mm) = known.T @ (known * weights[:, None])
    cs, cm = (concentrations_mm @ (known * weights[:, None])).T
    hs, hm = (held @ (known * weights[:, None])).T
    hh = np.einsum("vt,vt,t->v", held, held, weights)
    hc = np.einsum("vt,vt,t->v", held, concentrations_mm, weights)

    ktrans = np.zeros(len(held))
    for _ in range(1 + _REFINEMENTS):
        # Inner products of the corrected ∫C with itself, with the supply and with C.
        own = hh + ktrans * (2 * hm + ktrans * mm)
        supplied, seen = hs + ktrans * sm, hc + ktrans * cm
        determinant = np.maximum(ss * own - supplied**2, np.finfo(np.float32).tiny)
        kep = np.clip((supplied * cs - ss * seen) / determinant, *KEP_RANGE_PER_MIN)
        ktrans = np.clip((cs + kep * supplied) / ss, 0, MAX_KTRANS_PER_MIN)
    kep = np.maximum(kep, ktrans)  # The leakage space cannot be larger than the voxel.
    return np.column_stack([ktrans, kep, ktrans / kep])
