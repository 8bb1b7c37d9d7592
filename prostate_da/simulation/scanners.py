"""The two scanners' protocols."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Readout:
    """How one sequence samples the signal. Signals are shares of water's full magnetisation."""

    pixel_mm: float
    repetition_ms: float
    noise: float  # standard deviation in each of the real and imaginary channels
    gain: float  # stored units for a signal of 1


@dataclass(frozen=True)
class Scanner:
    name: str
    case_prefix: str
    slice_mm: float
    t1_factor: float
    t2_factor: float
    coil_falloff_per_mm: float
    t2: Readout
    t2_echo_ms: float
    t2_sharpening: float
    diffusion: Readout
    diffusion_echo_ms: float
    adc_b_values: tuple[float, float]
    distortion_mm: float
    dce: Readout
    flip_degrees: float
    relaxivity: float  # per millimolar and second
    frame_s: float
    frames: int
    injection_s: float
    high_b_value: float = 1400
    t2_suppresses_fat: bool = False


SOURCE = Scanner(
    name="1.5T",
    case_prefix="sim15",
    slice_mm=4.0,
    t1_factor=1.0,
    t2_factor=1.0,
    coil_falloff_per_mm=0.004,
    t2=Readout(pixel_mm=0.9, repetition_ms=5500, noise=0.020, gain=650),
    t2_echo_ms=115,
    t2_sharpening=0.0,
    diffusion=Readout(pixel_mm=2.4, repetition_ms=4000, noise=0.008, gain=600),
    diffusion_echo_ms=85,
    adc_b_values=(0, 600),
    distortion_mm=0.7,
    dce=Readout(pixel_mm=1.8, repetition_ms=5.4, noise=0.0020, gain=4000),
    flip_degrees=10,
    relaxivity=3.9,
    frame_s=15.0,
    frames=14,
    injection_s=35.0,
)
TARGET = Scanner(
    name="3T",
    case_prefix="sim30",
    slice_mm=3.3,
    t1_factor=1.21,
    t2_factor=0.88,
    coil_falloff_per_mm=0.010,
    t2=Readout(pixel_mm=0.6, repetition_ms=5000, noise=0.015, gain=8000),
    t2_echo_ms=104,
    t2_sharpening=0.8,
    diffusion=Readout(pixel_mm=1.8, repetition_ms=5000, noise=0.007, gain=2500),
    diffusion_echo_ms=70,
    adc_b_values=(50, 1000),
    distortion_mm=1.2,
    dce=Readout(pixel_mm=1.5, repetition_ms=3.9, noise=0.0012, gain=14000),
    flip_degrees=13,
    relaxivity=3.4,
    frame_s=8.0,
    frames=26,
    injection_s=24.0,
)
SCANNERS = SOURCE, TARGET
