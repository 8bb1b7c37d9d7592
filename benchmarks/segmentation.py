"""`segment` beside the command of TAPS's makers, on the nine real exams, from start to exit.

Their package brings PyTorch, so install `lavlab-taps==1.1.2` in an environment of its own, and put
the path of its `taps` in TAPS_COMMAND. Each side gets one process an exam, the same NIfTI file and
every core. The weights are already on disk, and we have no mask in the cache.
"""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.timing import Comparison, real_data, show, timed
from pipelines.gland_masks import dice, t2_and_mask
from prostate_da.exams.map_names import gland_path
from prostate_da.files import CACHE_VARIABLE
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.read import read_3d
from prostate_da.imaging.source import Source
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.manifest.writing import write_manifest

TARGET = 3
MOST_DICE_LOST = 0.02
_CROPPED_MM = 150


class Result(NamedTuple):
    seconds: float
    cpu_s: float
    dice: float


def measure() -> list[Comparison]:
    if "TAPS_COMMAND" not in os.environ:
        raise SystemExit(__doc__)
    exams = read_manifest(real_data("prostate-cohort/manifest.csv")).exams
    with TemporaryDirectory() as scratch:
        _both_sides(exams[0], Path(scratch))  # Fetches the weights, and compiles what it must.
        results = np.array([_both_sides(exam, Path(scratch)) for exam in exams])
    grids = [t2_and_mask(exam)[0].grid for exam in exams]
    is_cropped = np.array([grid.spacing_mm[2] * grid.shape[2] < _CROPPED_MM for grid in grids])
    groups = {
        "all": results,
        "whole field of view": results[~is_cropped],
        "cropped to the gland": results[is_cropped],
    }
    return [_comparison(name, group) for name, group in groups.items()]


def _comparison(name: str, results: np.ndarray) -> Comparison:
    theirs, ours = (Result(*side) for side in results.mean(axis=0))
    assert ours.dice > theirs.dice - MOST_DICE_LOST, f"Dice is {ours.dice}, theirs {theirs.dice}"
    return Comparison(
        f"`segment`, mean of {len(results)} real exams: {name}",
        "`taps segment`",
        theirs.seconds,
        ours.seconds,
        TARGET,
        f"{theirs.cpu_s:.1f} s of CPU against our {ours.cpu_s:.1f}; "
        f"Dice {theirs.dice:.3f} against our {ours.dice:.3f}",
    )


def _both_sides(exam: ExamRecord, scratch: Path) -> tuple[Result, Result]:
    t2, manifest, cache = scratch / "t2.nii.gz", scratch / "exam.csv", scratch / "cache"
    write_nifti(t2, read_3d(exam.sequences["t2"], []))
    write_manifest(manifest, [ExamRecord(exam.case, exam.scanner, exam.case, {"t2": Source(t2)})])
    for mask in cache.glob("gland-*"):
        mask.unlink()
    environment = os.environ | {CACHE_VARIABLE: str(cache), "ORT_DISABLE_TELEMETRY": "1"}

    def result(command: list[str | Path], mask: Path) -> Result:
        before = os.times()
        _, seconds = timed(
            lambda: subprocess.run(command, env=environment, check=True, capture_output=True)
        )
        cpu_s = sum(os.times()[2:4]) - sum(before[2:4])
        masks = (t2_and_mask(each)[1] for each in (exam, replace(exam, mask=Source(mask))))
        return Result(seconds, cpu_s, dice(*masks))

    their_mask, out = scratch / "theirs.nii.gz", scratch / "ours"
    theirs = [os.environ["TAPS_COMMAND"], "segment", t2, their_mask, "--exact", "--device", "cpu"]
    ours = [sys.executable, "-m", "prostate_da", "segment", manifest, "--out", out]
    return result(theirs, their_mask), result(ours, gland_path(out, exam.case))


if __name__ == "__main__":
    show(measure())
