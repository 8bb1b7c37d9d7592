"""CORAL, subspace alignment, TCA and OT3 beside skada and POT, at 1,024 and 4,096 features.

The 1,024 features are the real GoogleNet ones of Office-Caltech: 200 webcam rows are adapted to
all 958 of Amazon. No real 4,096 features are at hand, so those are derived from the same rows by
a fixed random ReLU layer. Both sides go from raw tables to the adapted source and target.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import ot
import sklearn

from benchmarks.timing import Comparison, show, timed
from prostate_da.adaptation.aligners import align
from prostate_da.tables import read_table

# Importing skada turns on metadata routing for the whole process; the context turns it back.
with sklearn.config_context():
    import skada

Tables = tuple[np.ndarray, np.ndarray]
Peer = Callable[[np.ndarray, np.ndarray, np.ndarray], Tables]

TARGET_RATIO = 4
# skada's subspace alignment uses a randomised PCA, whose last axes are approximate.
TOLERANCE = {"coral": 1e-5, "sa": 0.05, "tca": 1e-5, "ot3": 1e-5}


def measure() -> list[Comparison]:
    folder = os.environ.get("PROSTATE_DA_TEST_DATA")
    if not folder:
        print("Aligners skipped: PROSTATE_DA_TEST_DATA is not set", file=sys.stderr)
        return []
    source, labels, target = _real_tables(Path(folder) / "office-caltech" / "GoogleNet1024")
    layer = np.random.default_rng(0).normal(size=(source.shape[1], 4096))
    centre = source.mean(axis=0)
    wide_source, wide_target = (np.maximum((rows - centre) @ layer, 0) for rows in (source, target))
    return [
        *_compare_all("1,024 real features", source, labels, target),
        *_compare_all("4,096 derived features", wide_source, labels, wide_target),
    ]


def _real_tables(folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    source = read_table(folder / "webcam.mat").groupby("labels").head(20)
    target = read_table(folder / "amazon.mat")
    source_rows, target_rows = (
        np.ascontiguousarray(table.drop(columns="labels"), float) for table in (source, target)
    )
    return source_rows, source["labels"].to_numpy(), target_rows


def _compare_all(
    data: str, source: np.ndarray, labels: np.ndarray, target: np.ndarray
) -> list[Comparison]:
    comparisons = []
    for method, peers in _peers(_zscores(source), _zscores(target)).items():
        # One CORAL of the peer's at 4,096 features takes many seconds.
        repeats = 1 if method == "coral" and source.shape[1] > 1024 else 3
        ours, ours_s = timed(partial(_ours, method, source, labels, target), repeats)
        results = []
        for name, peer in peers.items():
            theirs, peer_s = timed(partial(peer, source, labels, target), repeats)
            gap = _distance_gap(ours, theirs)
            assert gap <= TOLERANCE[method], f"{method} differs from {name} by {gap:.1e}"
            results.append((peer_s, name, gap))
        peer_s, name, gap = min(results)
        work, agreement = f"{method.upper()}, {data}", f"distances within {gap:.0e}"
        comparisons.append(Comparison(work, name, peer_s, ours_s, TARGET_RATIO, agreement))
    return comparisons


def _peers(source: np.ndarray, target: np.ndarray) -> dict[str, dict[str, Peer]]:
    """POT has only OT3: its LinearTransport is a different map from CORAL."""
    # skada cannot divide the cost by its median, so it is handed that for free, in its weights.
    median = np.median(ot.dist(source, target))
    adapters = {
        # On z-scores, shrinking by a half gives (covariance + identity) / 2.
        "coral": skada.CORALAdapter(reg=0.5),
        "sa": skada.SubspaceAlignmentAdapter(n_components=80, random_state=0),
        "tca": skada.TransferComponentAnalysisAdapter(kernel="linear", n_components=80, mu=1.0),
        "ot3": skada.ClassRegularizerOTMappingAdapter(reg_e=2 * median, reg_cl=median),
    }
    peers: dict[str, dict[str, Peer]] = {
        method: {"skada": partial(_skada, adapter)} for method, adapter in adapters.items()
    }
    peers["ot3"]["POT"] = _pot_ot3
    return peers


def _ours(method: str, source: np.ndarray, labels: np.ndarray, target: np.ndarray) -> Tables:
    alignment = align(method, source, labels, target)
    return alignment.source, alignment.target_map.apply(target)


def _skada(
    adapter: skada.BaseAdapter, source: np.ndarray, labels: np.ndarray, target: np.ndarray
) -> Tables:
    adapted = adapter.fit_transform(
        np.vstack([_zscores(source), _zscores(target)]),
        np.concatenate([labels, np.full(len(target), -1)]),
        sample_domain=np.repeat([1, -2], [len(source), len(target)]),
    )
    return adapted[: len(source)], adapted[len(source) :]


def _pot_ot3(source: np.ndarray, labels: np.ndarray, target: np.ndarray) -> Tables:
    source, target = _zscores(source), _zscores(target)
    transport = ot.da.SinkhornLpl1Transport(reg_e=2, reg_cl=1, norm="median")
    return transport.fit(Xs=source, ys=labels, Xt=target).transform(Xs=source), target


def _zscores(rows: np.ndarray) -> np.ndarray:
    return (rows - rows.mean(axis=0)) / rows.std(axis=0)


def _distance_gap(ours: Tables, theirs: Tables) -> float:
    """How far the source-to-target distances differ, which axis signs and a factor do not alter."""
    first, second = (ot.dist(*tables) for tables in (ours, theirs))
    return float(np.linalg.norm(first / np.linalg.norm(first) - second / np.linalg.norm(second)))


if __name__ == "__main__":
    show(measure())
