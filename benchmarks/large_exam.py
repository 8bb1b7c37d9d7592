"""The memory of `predict` on a simulated exam with a 1024 × 1024 × 60 T2 and 100 DCE phases."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.processes import run_python, run_study, warm_up
from benchmarks.timing import Comparison, show, verdict
from prostate_da import simulate
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.read import read_volume
from prostate_da.imaging.resample import resample
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.writing import write_manifest
from prostate_da.simulation.scanners import SOURCE, TARGET

SHAPE, SPACING_MM = np.array([1024, 1024, 60]), np.array([0.2, 0.2, 1.5])
PHASES = 100
MOST_GIB = 2


def measure() -> list[Comparison]:
    warm_up()
    with TemporaryDirectory() as scratch:
        folder, scanners = Path(scratch), (SOURCE, replace(TARGET, frames=PHASES, frame_s=3.0))
        manifest = simulate(folder / "cohort", exams=(6, 1), population="clinic", scanners=scanners)
        run_study(manifest, folder / "run")
        (exam,) = read_manifest(manifest).of_scanner(TARGET.name)
        assert exam.mask is not None
        t2, mask = (_enlarged(each, folder) for each in (exam.sequences["t2"], exam.mask))
        large = replace(exam, sequences=exam.sequences | {"t2": t2}, mask=mask, zones=None)
        usages = []
        for name, record in ("usual", exam), ("large", large):
            write_manifest(folder / f"{name}.csv", [record])
            inputs = folder / "run/model.pda", folder / f"{name}.csv"
            usages.append(
                run_python("-m", "prostate_da", "predict", *inputs, "--out", folder / name)
            )
    usual, peak_gib = usages[0], usages[1].peak_gib
    check = f"peak {peak_gib:.2f} GiB (under {MOST_GIB}{verdict(peak_gib < MOST_GIB)})"
    work, peer = "`predict`, the large exam", "the same with a T2 of 0.6 mm"
    return [Comparison(work, peer, usual.seconds, usages[1].seconds, 0, check)]


def _enlarged(source: Source, folder: Path) -> Source:
    volume = read_volume(source, [])
    affine = np.eye(4)
    affine[:3, :3] = volume.grid.affine[:3, :3] / volume.grid.spacing_mm * SPACING_MM
    centre_mm = volume.grid.positions_mm((np.array(volume.grid.shape) - 1) / 2)
    affine[:3, 3] = centre_mm - affine[:3, :3] @ (SHAPE - 1) / 2
    grid, path = Grid(tuple(SHAPE.tolist()), affine), folder / source.path.name
    write_nifti(path, Volume(resample(volume, grid, nearest=True), grid))
    return Source(path)


if __name__ == "__main__":
    show(measure())
