"""`match_samples` against POT's dense solver, on the voxel features of real brain MRI."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nibabel as nib
import numpy as np

from benchmarks.timing import Comparison, real_data, show, timed
from prostate_da.features.block import image_block
from prostate_da.manifest.reading import read_manifest
from prostate_da.transport.exact import solve_exact
from prostate_da.transport.geometry import standardise
from prostate_da.transport.matching import match_samples

ALL_TARGET_VOXELS = 987_396
MOST_PASSES = 10
IMAGES = ("flair", "t1", "t1_post")
COST_TOLERANCE, BOUND_TOLERANCE, MEMORY_LIMIT_GIB = 1e-6, 1e-3, 2.0


def measure() -> list[Comparison]:
    source, target = voxel_features("CS", 20_000), voxel_features("DU", ALL_TARGET_VOXELS)
    match_samples(source[:50], target[:6_000])  # compiles the kernels, or loads them
    square = against_pot(source[:4_000], target[:4_000])
    paper = against_pot(source[:1_500], target[:50_000])
    return [square, paper, whole_target(source[:1_500], target), *close_sizes(source, target)]


def voxel_features(site: str, voxels: int) -> np.ndarray:
    """87 features of random mask voxels of one site."""
    folder = real_data("brain-two-sites")

    def read(case: str, name: str) -> np.ndarray:
        image = nib.load(folder / case / f"{name}.nii.gz")
        return np.ascontiguousarray(image.get_fdata(dtype=np.float32).T)

    tables = []
    for exam in read_manifest(folder / "manifest.csv").of_scanner(site):
        mask = read(exam.case, "mask") > 0
        tables.append(np.hstack([image_block(read(exam.case, name), mask) for name in IMAGES]))
    return np.random.default_rng(0).choice(np.concatenate(tables), voxels, replace=False)


def against_pot(source: np.ndarray, target: np.ndarray) -> Comparison:
    # Imported here, so that the process whose memory is measured does not load them.
    import ot
    from scipy.stats import zscore

    def dense_optimum() -> float:
        costs = ot.dist(zscore(source.astype(float)), zscore(target.astype(float)))
        _, log = ot.emd([], [], costs, numItermax=10**12, log=True)
        assert log["warning"] is None, log["warning"]
        return log["cost"]

    optimum, peer_s = timed(dense_optimum)
    difference = abs(solve_exact(standardise(source), standardise(target)).cost / optimum - 1)
    assert difference < COST_TOLERANCE, f"costs differ by {difference:.1e}"
    _, ours_s = timed(lambda: match_samples(source, target))
    work = f"match_samples, {len(source):,} x {len(target):,}"
    return Comparison(work, "POT's dense emd", peer_s, ours_s, 5, f"cost within {difference:.0e}")


def whole_target(source: np.ndarray, target: np.ndarray) -> Comparison:
    plan = solve_exact(standardise(source), standardise(target))
    gap = 1 - plan.lower_bound / plan.cost
    assert 0 <= gap < BOUND_TOLERANCE, f"the dual bound leaves a gap of {gap:.1e}"
    fresh_process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with tempfile.TemporaryDirectory() as folder, fresh_process:
        path = Path(folder) / "target.npy"
        np.save(path, target)
        ours_s, peak_gib = fresh_process.submit(time_and_memory, source, path).result()
    assert peak_gib < MEMORY_LIMIT_GIB, f"the peak was {peak_gib:.2f} GiB"
    work = f"match_samples, {len(source):,} x {len(target):,}"
    check = f"dual bound within {gap:.0e}; peak {peak_gib:.2f} GiB"
    _, pass_s = timed(lambda: one_pass(source, target), repeats=2)
    peer = f"{MOST_PASSES} passes over all pairs"
    return Comparison(work, peer, MOST_PASSES * pass_s, ours_s, 1, check)


def one_pass(source: np.ndarray, target: np.ndarray) -> None:
    """The least that sees every pair: one float32 product, in blocks that fit the CPU's cache."""
    for block in np.array_split(target, len(target) // 256):
        np.matmul(block, source.T, dtype=np.float32)


def close_sizes(source: np.ndarray, target: np.ndarray) -> list[Comparison]:
    """Unequal sizes split each row's mass, which makes longer paths for the solver."""

    def seconds(rows: int) -> float:
        return timed(lambda: match_samples(source[:rows], target[:20_000]))[1]

    equal_s, peer = seconds(20_000), "ours on 20,000 x 20,000"
    return [
        Comparison(f"match_samples, {rows:,} x 20,000", peer, equal_s, seconds(rows), 1, "")
        for rows in (13_001, 19_001)
    ]


def time_and_memory(source: np.ndarray, target_path: Path) -> tuple[float, float]:
    """Seconds for one match, and the peak memory of this whole Linux process in GiB."""
    target = np.load(target_path)
    _, seconds = timed(lambda: match_samples(source, target))
    # Unlike getrusage, this peak is not inherited from the parent process.
    peak_kib = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return seconds, int(peak_kib) / 2**20


if __name__ == "__main__":
    show(measure())
