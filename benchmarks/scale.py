"""A default run on ten times the paper's cohort, and on one core against two.

    python -m benchmarks.scale [SOURCE_EXAMS TARGET_EXAMS]

The numbers are those of the smaller cohort. All exams are simulated, and every run is a whole
process with an empty feature cache. Files go to the temporary folder (TMPDIR) and are removed.
"""

import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from benchmarks.processes import Usage, run_study, warm_up
from benchmarks.timing import Comparison, show, verdict
from prostate_da.simulation.cohort import EXAMS, simulate

GROWTH = 10
MOST_TIME_GROWTH = 12
MOST_MEMORY_GROWTH = 1.5
DISK_GB_AN_EXAM = 0.03


def measure(exams: tuple[int, int] = EXAMS["paper"]) -> list[Comparison]:
    count = sum(exams)
    _require_room(GROWTH * count)
    warm_up()
    two_cores, one_core = _runs(exams, 2, 1)
    (large,) = _runs((GROWTH * exams[0], GROWTH * exams[1]), 2)
    memory_growth = large.peak_gib / two_cores.peak_gib
    is_within_cores = one_core.busy_threads <= 1 and two_cores.busy_threads <= 2
    return [
        Comparison(
            f"{GROWTH * count} simulated exams, default settings",
            f"{GROWTH} times our time on {count}",
            GROWTH * two_cores.seconds,
            large.seconds,
            GROWTH / MOST_TIME_GROWTH,
            f"time grows {large.seconds / two_cores.seconds:.1f}x; peak {large.peak_gib:.2f} GiB, "
            f"{memory_growth:.2f}x (at most {MOST_MEMORY_GROWTH}x"
            f"{verdict(memory_growth <= MOST_MEMORY_GROWTH)})",
        ),
        Comparison(
            f"{count} simulated exams on two cores",
            "the same on one core",
            one_core.seconds,
            two_cores.seconds,
            1,
            f"busy threads: {one_core.busy_threads} on one core, {two_cores.busy_threads} on two "
            f"(at most one a core{verdict(is_within_cores)})",
        ),
    ]


def _runs(exams: tuple[int, int], *cores: int) -> list[Usage]:
    with TemporaryDirectory() as scratch:
        manifest = simulate(Path(scratch) / "cohort", exams=exams)
        return [run_study(manifest, Path(scratch) / str(each), cores=each) for each in cores]


def _require_room(exams: int) -> None:
    needed_gb, free_gb = exams * DISK_GB_AN_EXAM, shutil.disk_usage(gettempdir()).free / 1e9
    if free_gb < needed_gb:
        raise SystemExit(f"Set TMPDIR to a folder with {needed_gb:.0f} GB free.")
    if len(os.sched_getaffinity(0)) < 2:
        raise SystemExit("This benchmark needs two cores.")


if __name__ == "__main__":
    show(measure((int(sys.argv[1]), int(sys.argv[2]))) if sys.argv[1:] else measure())
