from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

from prostate_da.simulation import tissues
from prostate_da.simulation.acquisition import Acquisition, phantom_lattice
from prostate_da.simulation.contrast import tissue_millimolar
from prostate_da.simulation.lattice import Lattice
from prostate_da.simulation.phantom import Phantom
from prostate_da.simulation.populations import Patient
from prostate_da.simulation.scanners import SOURCE
from tests.features.curves import parker_plasma_mm


def scan_uniform(tissue, scanner=SOURCE):
    lattice = phantom_lattice(scanner, Patient(10_000, 0))
    properties = {k: np.full(lattice.shape, v, np.float32) for k, v in tissue._asdict().items()}
    empty = np.zeros(lattice.shape, np.uint8)
    flat_coil = replace(scanner, coil_falloff_per_mm=0.0)
    return Acquisition(
        Phantom(lattice, properties, empty, empty), flat_coil, np.random.default_rng(0)
    )


@pytest.mark.parametrize(("ktrans", "ve"), [(0.05, 0.3), (0.2, 0.3), (0.6, 0.2)])
def test_concentration_solves_the_tofts_equation(ktrans, ve):
    times_s = np.array([0.0, 7.3, 15.0, 31.9, 90.0, 180.0])
    solved = integrate.solve_ivp(
        lambda t, tissue: ktrans * (parker_plasma_mm(t) - tissue / ve),
        (0, 3),
        [0.0],
        t_eval=times_s / 60,
        max_step=0.01,
    )
    (curve,) = tissue_millimolar(np.array([ktrans]), np.array([ve]), np.r_[-20, times_s])
    np.testing.assert_allclose(curve, np.r_[0, solved.y[0]], rtol=0.03, atol=1e-3)


def test_the_adc_map_recovers_the_tissues_value_at_b_800():
    scanner = replace(SOURCE, adc_b_values=(0, 800))
    adc, _ = scan_uniform(tissues.TRANSITION_ZONE, scanner).diffusion()
    assert np.median(adc.data) == pytest.approx(tissues.TRANSITION_ZONE.adc, rel=0.01)


def test_t2_contrast_follows_the_spin_echo_equation():
    short, long = (
        scan_uniform(tissues.PERIPHERAL_ZONE._replace(t2_ms=t2_ms)).t2().data.mean()
        for t2_ms in (100, 200)
    )
    assert short / long == pytest.approx(np.exp(-SOURCE.t2_echo_ms / 200), rel=0.01)


def test_noise_without_signal_is_rayleigh():
    image = scan_uniform(tissues.FLUID._replace(proton_density=0.0)).t2().data
    expected = stats.rayleigh.mean() / stats.rayleigh.std()
    assert image.mean() / image.std() == pytest.approx(expected, rel=0.01)


def test_random_fields_have_unit_variance_and_are_smooth():
    field = Lattice((40, 100, 100), (2.0, 1.0, 1.0)).random_field(3, np.random.default_rng(0))
    assert field.std() == pytest.approx(1, abs=0.05)
    assert np.corrcoef(field[..., 1:].ravel(), field[..., :-1].ravel())[0, 1] > 0.9
