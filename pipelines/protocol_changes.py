"""The changes that a new scanner can bring, made to real images or to the simulator's physics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from prostate_da.exams.exam import Anatomy
from prostate_da.exams.loading import load_exam
from prostate_da.features.corrections import shading_terms
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume
from prostate_da.manifest.records import ExamRecord

NOISE_IN_SD = 2.0
MOVE_MM = 6.0
FADED_GAIN = 0.25
COIL_BEHIND_GLAND_MM, COIL_RADIUS_MM = 5.0, 18.0
DIFFUSION_PIXEL_MM = 2.0
T1S = "image_t1", "image_t1_post"


@dataclass(frozen=True, eq=False)
class Acquired:
    """One image of an exam. `rng` starts alike for all of the exam's images."""

    name: str
    images: dict[str, np.ndarray]
    anatomy: Anatomy
    rng: np.random.Generator

    @property
    def image(self) -> np.ndarray:
        return self.images[self.name]

    @property
    def pixel(self) -> float:
        """The size of its acquired pixels, in the T2's."""
        own_mm = DIFFUSION_PIXEL_MM if self.name in ("adc", "dwi") else 0
        return max(1, own_mm / self.anatomy.grid.spacing_mm[1])

    def blurred(self, image: np.ndarray, pixels: float) -> np.ndarray:
        return ndimage.gaussian_filter(image, pixels * self.pixel, axes=(1, 2))


def inverted(each: Acquired) -> np.ndarray:
    return each.image.max() - each.image


def exponential(each: Acquired) -> np.ndarray:
    """The signal that is left at b = 1000, in thousandths."""
    return 1000 * np.exp(-each.image / 1000)


def higher_b(each: Acquired) -> np.ndarray:
    """Calculated for a b-value that is 1000 higher."""
    return each.image * np.exp(-each.images["adc"].clip(0) / 1000)


def half_resolution(each: Acquired) -> np.ndarray:
    coarse = ndimage.zoom(each.blurred(each.image, 0.74), [1, *[0.5 / each.pixel] * 2], order=1)
    return ndimage.zoom(coarse, np.divide(each.image.shape, coarse.shape), order=1, mode="nearest")


def noisy(each: Acquired) -> np.ndarray:
    """Noise in each acquired pixel, of twice the image's SD in the mask."""
    noise = each.blurred(each.rng.standard_normal(each.image.shape), 0.4)
    return each.image + noise * NOISE_IN_SD * each.image[each.anatomy.mask].std() / noise.std()


def sharpened(each: Acquired) -> np.ndarray:
    return each.image + 2 * (each.image - each.blurred(each.image, 1.2))


def shaded(each: Acquired) -> np.ndarray:
    """The sensitivity of a loop coil that lies just behind the mask."""
    voxels, spacing_mm = np.argwhere(each.anatomy.mask), each.anatomy.grid.spacing_mm
    _, rows, columns = np.indices(each.image.shape, sparse=True)
    forward_mm = (voxels[:, 1].max() - rows) * spacing_mm[1] + COIL_BEHIND_GLAND_MM
    aside_mm = (columns - voxels[:, 2].mean()) * spacing_mm[2]
    return each.image / (1 + (forward_mm**2 + aside_mm**2) / COIL_RADIUS_MM**2)


def faded(each: Acquired) -> np.ndarray:
    """As beside a hip implant, on either side."""
    aside = shading_terms(each.anatomy.mask)[1]
    return each.image * np.interp(each.rng.choice([-1, 1]) * aside, [-1.5, 0.5], [FADED_GAIN, 1])


def moved(each: Acquired) -> np.ndarray:
    angle = each.rng.uniform(0, 2 * np.pi)
    move_mm = MOVE_MM * np.array([0, np.cos(angle), np.sin(angle)])
    return ndimage.shift(
        each.image, move_mm / each.anatomy.grid.spacing_mm, order=1, mode="nearest"
    )


def moved_two_slices(each: Acquired) -> np.ndarray:
    return ndimage.shift(each.image, (each.rng.choice([-2, 2]), 0, 0), order=0, mode="nearest")


Step = tuple[Callable[[Acquired], np.ndarray], Sequence[str]]


@dataclass(frozen=True)
class Change:
    """`steps` alter the target's images unless `of_source`, and `physics` its simulated scanner.

    A change that is `held_out` played no part in the design of the default. One that `destroys`
    takes information from the images, so no method can be asked to win it all back.
    """

    name: str
    steps: Sequence[Step] = ()
    physics: dict[str, Any] = field(default_factory=dict)
    physics_affects: Sequence[str] = ()
    held_out: bool = False
    destroys: bool = False
    of_source: bool = False

    @property
    def sequences(self) -> set[str]:
        return {*self.physics_affects, *(name for _, names in self.steps for name in names)}


T2, ADC, DWI, DCE, DIFFUSION = ["t2"], ["adc"], ["dwi"], ["dce"], ["adc", "dwi"]
CHANGES = {
    "prostate": [
        Change("high b calculated 1000 higher", [(higher_b, DWI)]),
        Change("exponential ADC", [(exponential, ADC)]),
        Change("high b inverted", [(inverted, DWI)]),
        Change("diffusion at half resolution", [(half_resolution, DIFFUSION)], destroys=True),
        Change("noisy ADC", [(noisy, ADC)], destroys=True),
        Change("T2 sharpened", [(sharpened, T2)]),
        Change("endorectal shading", [(shaded, T2 + DWI)]),
        Change("endorectal shading of the source", [(shaded, T2 + DWI)], of_source=True),
        Change("high b faded on one side", [(faded, DWI)]),
        Change("diffusion moved 6 mm", [(moved, DIFFUSION)]),
        Change("diffusion moved two slices", [(moved_two_slices, DIFFUSION)]),
        Change("high b inverted and diffusion moved", [(inverted, DWI), (moved, DIFFUSION)]),
        Change("ADC inverted", [(inverted, ADC)], held_out=True),
        Change("T2 inverted", [(inverted, T2)], held_out=True),
        Change("noisy high b", [(noisy, DWI)], held_out=True, destroys=True),
        Change(
            "shading, exponential ADC and motion",
            [(shaded, T2 + DWI), (exponential, ADC), (moved, DIFFUSION)],
            held_out=True,
        ),
    ],
    # The t2 column holds FLAIR.
    "brain": [
        Change("FLAIR inverted", [(inverted, T2)]),
        Change("T1 inverted", [(inverted, T1S[:1])]),
        Change("noisy FLAIR", [(noisy, T2)], destroys=True),
        Change("noisy T1", [(noisy, T1S[:1])], destroys=True),
        Change("FLAIR sharpened", [(sharpened, T2)]),
        Change("FLAIR shaded", [(shaded, T2)]),
        Change("the source's FLAIR shaded", [(shaded, T2)], of_source=True),
        Change("FLAIR at half resolution", [(half_resolution, T2)], held_out=True, destroys=True),
        Change("both T1s moved 6 mm", [(moved, T1S)], held_out=True),
        Change(
            "contrast T1 inverted, FLAIR sharpened, T1 moved",
            [(inverted, T1S[1:]), (sharpened, T2), (moved, T1S[:1])],
            held_out=True,
        ),
    ],
    "simulated": [
        Change("high b of 800", [], {"high_b_value": 800}, DWI, destroys=True),
        Change("ADC from b = 0 and 2000", [], {"adc_b_values": (0, 2000)}, ADC),
        Change("fat-suppressed T2", [], {"t2_suppresses_fat": True}, T2),
        # Any later, and some exams rise too little, and are refused.
        Change("missed bolus", [], {"injection_s": -18.0}, DCE, destroys=True),
        Change("ADC from b = 0 and 400", [], {"adc_b_values": (0, 400)}, ADC, True, destroys=True),
        Change("DCE every 30 s", [], {"frame_s": 30.0, "frames": 8}, DCE, True, destroys=True),
    ],
}


def altered(records: Sequence[ExamRecord], steps: Sequence[Step], folder: Path) -> list[ExamRecord]:
    """Copies of the exams, whose altered images are written into `folder`."""
    names, copies = {name for _, sequences in steps for name in sequences}, []
    for number, record in enumerate(records):
        exam = load_exam(record, [name for name in record.sequences if name != "dce"])
        images = exam.images
        for alter, sequences in steps:
            images = images | {
                name: alter(Acquired(name, images, exam.anatomy, np.random.default_rng(number)))
                for name in sequences
            }
        sources = {name: Source(folder / f"{number}-{name}.nii") for name in names}
        for name, source in sources.items():
            write_nifti(source.path, Volume(images[name].astype(np.float32), exam.anatomy.grid))
        copies.append(replace(record, sequences=record.sequences | sources))
    return copies
