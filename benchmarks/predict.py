"""`predict` on one real DICOM exam, beside a process that only reads the same files.

Each side is timed from its start to its exit. The peers are our own readers, pydicom and nibabel,
and SimpleITK, which is compiled. The model has the default settings, and is trained on the other
site's real exams.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.processes import run_python, run_study, warm_up
from benchmarks.timing import Comparison, real_data, show
from prostate_da.exams.map_names import probability_path
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.writing import write_manifest

CASE = "ProstateX-0000"
SCANNERS = "site-a", "site-b"
MOST_TIMES_READING = 3
REPEATS = 7
# Each takes the mask's file, then a folder for each series.
READERS = {
    "pydicom and nibabel": """
import os, sys, nibabel, numpy, pydicom
numpy.asarray(nibabel.load(sys.argv[1]).dataobj)
for folder in sys.argv[2:]:
    numpy.stack([pydicom.dcmread(file.path).pixel_array for file in os.scandir(folder)])
""",
    "SimpleITK": """
import sys, SimpleITK as sitk
sitk.ReadImage(sys.argv[1])
for folder in sys.argv[2:]:
    sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder))
""",
}


def measure() -> list[Comparison]:
    manifest = real_data("prostate/manifest.csv")
    (exam,) = (each for each in read_manifest(manifest).exams if each.case == CASE)
    assert exam.mask is not None
    files = [exam.mask.path, *(source.path for source in exam.sequences.values())]
    warm_up()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run_study(manifest, folder / "run", scanners=SCANNERS)
        write_manifest(folder / "exam.csv", [exam])
        predict = "-m", "prostate_da", "predict", folder / "run/model.pda", folder / "exam.csv"
        # The sides take turns, so that a busy spell slows them all.
        turns = [
            [
                run_python(*predict, "--out", folder / str(turn)).seconds,
                *(run_python("-c", script, *files).seconds for script in READERS.values()),
            ]
            for turn in range(REPEATS)
        ]
        maps = (probability_path(folder / name / "maps", CASE) for name in ("run", "0"))
        assert len({path.read_bytes() for path in maps}) == 1, "the maps differ"

    ours_s, *peers_s = np.min(turns, axis=0)
    return [
        Comparison(
            "`predict`, one real DICOM exam, start to exit",
            f"importing {reader} and reading the files",
            peer_s,
            ours_s,
            1 / MOST_TIMES_READING,
            f"{ours_s / peer_s:.1f} times the reading; the same map as `run`",
        )
        for reader, peer_s in zip(READERS, peers_s, strict=True)
    ]


if __name__ == "__main__":
    show(measure())
