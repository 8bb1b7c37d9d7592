"""A default run on 1,500 real exams and on a tenth of them, and on one core against two.

    python -m benchmarks.scale [EXAMS]

The exams are copies of the nine real ones, at their own resolution and as DICOM where they were.
Noise in each T2 makes them distinct. Every run is a whole process with an empty cache. Files go to
the temporary folder (TMPDIR), about 13 MB an exam, and are removed.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
import pydicom

from benchmarks.processes import SOURCE, TARGET, run_study, warm_up
from benchmarks.timing import Comparison, real_data, show, verdict
from prostate_da.imaging.source import Source
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.manifest.writing import write_manifest

GROWTH = 10
MOST_GIB = 1.5
TWO_CORES_OVER_ONE = 1.8


def measure(count: int = 1500) -> list[Comparison]:
    originals = read_manifest(real_data("prostate-cohort/manifest.csv")).exams
    warm_up()
    with TemporaryDirectory() as scratch:
        folder, few = Path(scratch), count // GROWTH
        exams = [_copy(originals[n % len(originals)], n, folder) for n in range(count)]
        write_manifest(folder / "few.csv", exams[:few])
        write_manifest(folder / "all.csv", exams)
        one, two = (run_study(folder / "few.csv", folder / f"on-{n}", cores=n) for n in (1, 2))
        large = run_study(folder / "all.csv", folder / "all", cores=2)
    return [
        Comparison(
            f"{count} real exams, default settings",
            f"{GROWTH} times our time on {few}",
            GROWTH * two.seconds,
            large.seconds,
            1,
            f"peak {large.peak_gib:.2f} GiB (under {MOST_GIB}{verdict(large.peak_gib < MOST_GIB)})",
        ),
        Comparison(
            f"{few} real exams on two cores",
            "the same on one core",
            one.seconds,
            two.seconds,
            TWO_CORES_OVER_ONE,
            f"peak {two.peak_gib:.2f} GiB; {one.busy_threads} and {two.busy_threads} busy threads",
        ),
    ]


def _copy(exam: ExamRecord, number: int, folder: Path) -> ExamRecord:
    case, original, rng = f"exam-{number}", exam.sequences["t2"].path, np.random.default_rng(number)

    def with_noise(pixels: np.ndarray) -> np.ndarray:
        return pixels + rng.integers(0, 3, pixels.shape, np.uint8)

    path = folder / (case if original.is_dir() else f"{case}.nii")
    if original.is_dir():
        path.mkdir()
        for file in original.iterdir():
            image = pydicom.dcmread(file)
            image.PixelData = with_noise(image.pixel_array).tobytes()
            image.save_as(path / file.name)
    else:
        volume = nib.load(original)
        nib.save(nib.Nifti1Image(with_noise(np.asarray(volume.dataobj)), volume.affine), path)
    sequences = exam.sequences | {"t2": Source(path)}
    scanner = (SOURCE, TARGET)[number % 2]
    return replace(exam, case=case, patient=case, scanner=scanner, sequences=sequences)


if __name__ == "__main__":
    show(measure(*map(int, sys.argv[1:])))
