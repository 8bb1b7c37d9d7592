"""Copies of a cohort in which the target scanner is worse in one known way."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from prostate_da.exams.exam import Anatomy
from prostate_da.exams.loading import load_anatomy, load_exam, on_t2_grid
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.manifest.writing import write_manifest

NOISE_IN_SD = 1.5
SHADING_PER_MM = 0.04
MOVE_MM = 5.0
Fault = Callable[[str, np.ndarray, Anatomy, np.random.Generator], Volume]


def noise(name: str, image: np.ndarray, anatomy: Anatomy, rng: np.random.Generator) -> Volume:
    """Gaussian noise in every image, at 1.5 times its SD inside the mask."""
    added = NOISE_IN_SD * image[anatomy.mask].std() * rng.standard_normal(image.shape, np.float32)
    return Volume(image + added, anatomy.grid)


def shading(name: str, image: np.ndarray, anatomy: Anatomy, rng: np.random.Generator) -> Volume:
    """Signal that rises by 4% a mm towards the back, as near an endorectal coil."""
    posterior_mm = np.arange(image.shape[1])[:, None] * anatomy.grid.spacing_mm[1]
    gain = np.exp(SHADING_PER_MM * (posterior_mm - posterior_mm.mean())).astype(np.float32)
    return Volume(image if name == "adc" else image * gain, anatomy.grid)


def gain(name: str, image: np.ndarray, anatomy: Anatomy, rng: np.random.Generator) -> Volume:
    """Each exam in its own arbitrary units, from a quarter to four times the usual."""
    factor = np.float32(4 ** rng.uniform(-1, 1))
    return Volume(image if name == "adc" else image * factor, anatomy.grid)


def motion(name: str, image: np.ndarray, anatomy: Anatomy, rng: np.random.Generator) -> Volume:
    """Diffusion that lies 5 mm from the T2, in a random direction within the slice."""
    affine, angle = anatomy.grid.affine.copy(), rng.uniform(0, 2 * np.pi)
    if name in ("adc", "dwi"):
        move_mm = MOVE_MM * np.array([0, np.cos(angle), np.sin(angle)])
        affine[:3, 3] += affine[:3, :3] @ (move_mm / anatomy.grid.spacing_mm)
    return Volume(image, Grid(anatomy.grid.shape, affine))


def degraded(manifest: Path, scanner: str, fault: Fault, folder: Path) -> Path:
    """The manifest of a cohort whose 3D images from `scanner` have the `fault`."""
    records = read_manifest(manifest).exams
    for number, record in enumerate(records):
        if record.scanner == scanner:
            exam = load_exam(record, [name for name in record.sequences if name != "dce"])
            sources = {name: Source(folder / f"{number}-{name}.nii") for name in exam.images}
            for place, (name, image) in enumerate(exam.images.items()):
                # A patient's images move together, but each has its own noise.
                rng = np.random.default_rng([number, place * (fault is noise)])
                write_nifti(sources[name].path, fault(name, image, exam.anatomy, rng))
            records[number] = replace(record, sequences=record.sequences | sources)
    write_manifest(folder / "manifest.csv", records)
    return folder / "manifest.csv"


def with_resized_mask(record: ExamRecord, mm: float, folder: Path) -> ExamRecord:
    """The exam with a mask that is `mm` larger all round, or smaller if that is negative."""
    anatomy = load_anatomy(record, [])
    mask, spacing_mm = anatomy.mask, anatomy.grid.spacing_mm
    outside_mm, inside_mm = (ndimage.distance_transform_edt(m, spacing_mm) for m in (~mask, mask))
    resized = outside_mm <= mm if mm > 0 else inside_mm > -mm
    path = folder / f"{record.case}-mask{mm:+}.nii.gz"
    write_nifti(path, on_t2_grid(anatomy, resized))
    return replace(record, mask=Source(path))
