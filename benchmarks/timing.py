"""What every benchmark reports, and how it times."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Comparison:
    """Both sides of one job, timed in one run. `target` is the ratio to reach."""

    work: str
    peer: str
    peer_s: float
    ours_s: float
    target: float
    agreement: str

    @property
    def ratio(self) -> float:
        return self.peer_s / self.ours_s


def timed[Result](function: Callable[[], Result], repeats: int = 1) -> tuple[Result, float]:
    """The result of `function`, and the least wall time of `repeats` calls."""
    best_s = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        best_s = min(best_s, time.perf_counter() - start)
    return result, best_s


def real_data(name: str) -> Path:
    if "PROSTATE_DA_TEST_DATA" not in os.environ:
        raise SystemExit(f"Set PROSTATE_DA_TEST_DATA to the folder that holds {name}.")
    return Path(os.environ["PROSTATE_DA_TEST_DATA"]) / name


def verdict(is_met: bool) -> str:
    return "" if is_met else ", missed"


def show(comparisons: Iterable[Comparison]) -> None:
    """Print Markdown table rows as they are measured."""
    print("| work | peer | peer (s) | ours (s) | ratio | target | check |\n" + "|---" * 7 + "|")
    for row in comparisons:
        print(
            f"| {row.work} | {row.peer} | {row.peer_s:.3g} | {row.ours_s:.3g} | {row.ratio:.3g}x "
            f"| {row.target:.2g}x{verdict(row.ratio >= row.target)} | {row.agreement} |",
            flush=True,
        )
