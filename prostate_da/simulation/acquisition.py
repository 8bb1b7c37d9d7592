"""From a phantom to images: signal equations, coil, resolution, motion and noise."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from prostate_da.imaging.volume import Grid, Volume
from prostate_da.simulation.contrast import tissue_millimolar
from prostate_da.simulation.gland import mean_radius_mm
from prostate_da.simulation.lattice import Lattice, along_axes, gaussian_weights
from prostate_da.simulation.phantom import Phantom
from prostate_da.simulation.populations import Patient
from prostate_da.simulation.scanners import Readout, Scanner

FIELD_OF_VIEW_MM = 90.0  # Wider where the gland needs it.
MOTION_MM = 0.7
GAIN_LOG_SD = 0.2
NOISE_LOG_SD = 0.2
ADC_BLANKING_SIGNAL = 0.06  # Scanners blank the ADC map where there is little signal to fit.
# Diffusion in tissue is not Gaussian: the signal decays as exp(-b ** 0.85), so ADC depends on b.
STRETCH, REFERENCE_B_VALUE = 0.85, 800


def phantom_lattice(scanner: Scanner, patient: Patient) -> Lattice:
    """The T2's pixels, with a phantom slice at the centre and at each face of every T2 slice."""
    radius_mm = mean_radius_mm(patient.gland_mm3)
    slices = int(np.ceil((2.3 * radius_mm + 10) / scanner.slice_mm))
    pixel_mm = scanner.t2.pixel_mm
    pixels = round(max(FIELD_OF_VIEW_MM, 3.4 * radius_mm) / pixel_mm)
    return Lattice((2 * slices + 1, pixels, pixels), (scanner.slice_mm / 2, pixel_mm, pixel_mm))


def frame_starts_s(scanner: Scanner) -> np.ndarray:
    return scanner.frame_s * np.arange(scanner.frames)


class Acquisition:
    """One patient's visit to a scanner. All sequences share the slice planning and the coil."""

    def __init__(self, phantom: Phantom, scanner: Scanner, rng: np.random.Generator):
        self.phantom, self.scanner, self.rng = phantom, scanner, rng
        tilt_degrees = rng.normal(0, [7.0, 1.5, 1.5])
        self.rotation = Rotation.from_euler("xyz", tilt_degrees, degrees=True).as_matrix()
        self.centre_mm = rng.normal([0, 15, -10], [4, 10, 20])
        self.noise_factor = rng.lognormal(0, NOISE_LOG_SD)

        self.t1_ms = phantom.properties["t1_ms"] * scanner.t1_factor
        self.t2_ms = phantom.properties["t2_ms"] * scanner.t2_factor
        self.received = phantom.properties["proton_density"] * self._coil_sensitivity()
        self.received_water = self.received * phantom.properties["water_fraction"]

    def mask(self, labels: np.ndarray) -> Volume:
        return self._volume(labels[1::2], self.scanner.t2)

    def t2(self) -> Volume:
        readout = self.scanner.t2
        received = self.received_water if self.scanner.t2_suppresses_fat else self.received
        signal = received * self._spin_echo(readout, self.scanner.t2_echo_ms)
        image = self._with_noise(along_axes(signal, self._sampling(readout, np.zeros(3))), readout)
        z, y, x = self._lattice(readout).axes_mm
        blur = [gaussian_weights(axis, axis, 1.2 * readout.pixel_mm) for axis in (y, x)]
        image += self.scanner.t2_sharpening * (
            image - along_axes(image, [np.eye(len(z), dtype=np.float32), *blur])
        )
        return self._stored(image * self._gain(readout), readout)

    def diffusion(self) -> tuple[Volume, Volume]:
        """The ADC map, fitted to two noisy images as a scanner does, and the high-b image."""
        readout = self.scanner.diffusion
        shift_mm = self.rng.normal(0, MOTION_MM, 3)
        shift_mm[1] += self.rng.normal(0, self.scanner.distortion_mm)  # along the phase encoding
        sampling = self._sampling(readout, shift_mm)
        unweighted = self.received_water * self._spin_echo(readout, self.scanner.diffusion_echo_ms)

        def weighted(b_value: float) -> np.ndarray:
            weight = 1e-6 * REFERENCE_B_VALUE * (b_value / REFERENCE_B_VALUE) ** STRETCH
            signal = unweighted * np.exp(-weight * self.phantom.properties["adc"])
            return self._with_noise(along_axes(signal, sampling), readout)

        low_b, high_b = self.scanner.adc_b_values
        low = weighted(low_b)
        adc = 1e6 * np.log(low / weighted(high_b)) / (high_b - low_b)
        adc[low < ADC_BLANKING_SIGNAL] = 0
        dwi = weighted(self.scanner.high_b_value) * self._gain(readout)
        return self._stored(adc, readout), self._stored(dwi, readout)

    def dce(self) -> Volume:
        """A fat-suppressed spoiled gradient echo, with time last."""
        scanner, readout, properties = self.scanner, self.scanner.dce, self.phantom.properties
        sampling = self._sampling(readout, self.rng.normal(0, MOTION_MM, 3))
        received = along_axes(self.received_water, sampling)
        r1_per_s, ktrans_per_min, ve = (
            along_axes(self.received_water * values, sampling) / received
            for values in (1000 / self.t1_ms, properties["ktrans_per_min"], properties["ve"])
        )
        arrival_s = scanner.injection_s + self.rng.uniform(5, 17)
        centres_s = frame_starts_s(scanner) + scanner.frame_s / 2
        # Blood volume and cardiac output scale the input function of each patient.
        relaxivity = scanner.relaxivity * self.rng.lognormal(0, 0.2)
        concentration = tissue_millimolar(ktrans_per_min, ve, centres_s - arrival_s)
        r1_per_s = r1_per_s[..., None] + relaxivity * concentration

        flip = float(np.radians(scanner.flip_degrees) * self.rng.lognormal(0, 0.08))
        decay = np.exp(-readout.repetition_ms / 1000 * r1_per_s)
        steady_state = math.sin(flip) * (1 - decay) / (1 - math.cos(flip) * decay)
        image = self._with_noise(received[..., None] * steady_state, readout)
        return self._stored(image * self._gain(readout), readout)

    def _coil_sensitivity(self) -> np.ndarray:
        """Brighter towards the posterior coil, with shading that differs for each patient."""
        lattice, falloff = self.phantom.lattice, self.scanner.coil_falloff_per_mm
        slope = self.rng.normal(falloff, falloff / 2)
        shading = 10 * falloff * lattice.random_field(35, self.rng)
        return np.exp(slope * lattice.coordinates_mm[1] + shading)

    def _spin_echo(self, readout: Readout, echo_ms: float) -> np.ndarray:
        return (1 - np.exp(-readout.repetition_ms / self.t1_ms)) * np.exp(-echo_ms / self.t2_ms)

    def _lattice(self, readout: Readout) -> Lattice:
        width_mm = self.phantom.lattice.shape[1] * self.phantom.lattice.spacing_mm[1]
        pixels = math.ceil(round(width_mm / readout.pixel_mm, 3))
        shape = self.phantom.lattice.shape[0] // 2, pixels, pixels
        return Lattice(shape, (self.scanner.slice_mm, readout.pixel_mm, readout.pixel_mm))

    def _sampling(self, readout: Readout, shift_mm: np.ndarray) -> list[np.ndarray]:
        """Each axis's point-spread function. The headers do not know of the patient's shift."""
        lattice = self._lattice(readout)
        sigmas_mm = np.multiply(lattice.spacing_mm, [0.4, 0.5, 0.5])
        axes = zip(lattice.axes_mm, shift_mm, self.phantom.lattice.axes_mm, sigmas_mm, strict=True)
        return [gaussian_weights(at + shift, of, sigma) for at, shift, of, sigma in axes]

    def _with_noise(self, signal: np.ndarray, readout: Readout) -> np.ndarray:
        """The magnitude of the signal plus complex Gaussian noise, which is Rician."""
        noise = self.rng.standard_normal((2, *signal.shape), np.float32)
        noise *= readout.noise * self.noise_factor
        return np.sqrt((signal + noise[0]) ** 2 + noise[1] ** 2)

    def _gain(self, readout: Readout) -> float:
        return readout.gain * self.rng.lognormal(0, GAIN_LOG_SD)

    def _stored(self, image: np.ndarray, readout: Readout) -> Volume:
        return self._volume(np.clip(np.rint(image), 0, 32767).astype(np.int16), readout)

    def _volume(self, array: np.ndarray, readout: Readout) -> Volume:
        """An array of (slice, row, column) as scanners' converters store it: columns first."""
        lattice = self._lattice(readout)
        affine = np.eye(4)
        affine[:3, :3] = self.rotation * lattice.spacing_mm[::-1]
        corner_mm = [axis[0] for axis in lattice.axes_mm[::-1]]
        affine[:3, 3] = self.centre_mm + self.rotation @ corner_mm
        return Volume(array.swapaxes(0, 2), Grid(lattice.shape[::-1], affine))
