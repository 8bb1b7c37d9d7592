"""What a report is told beyond the exams. A run fills in all of it, `evaluate` a part."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from prostate_da.errors import Finding
from prostate_da.evaluation.feature_counts import FeatureCountCurves
from prostate_da.evaluation.intervals import Json
from prostate_da.model.drift import Drift

MOST_SHIFTED = 6


@dataclass(frozen=True, eq=False)
class FeatureShift:
    """The ranking. Every array lists the features in the order of `names`, not by rank.

    `stability_sd` is over draws of voxels, and `selected` is bool. The samples are (rows,
    features), before per-scanner scaling; a few thousand rows are enough for their histograms.
    `retained` falls to `chance_limit` with no change of scanner.
    """

    names: Sequence[str]
    families: Sequence[str]
    stability: np.ndarray
    stability_sd: np.ndarray
    selected: np.ndarray
    coupling: np.ndarray
    chance_limit: float
    usefulness: np.ndarray | None = None
    retained: np.ndarray | None = None
    source_sample: np.ndarray | None = None
    target_sample: np.ndarray | None = None

    @property
    def order(self) -> np.ndarray:
        """Positions in `names`, most stable first."""
        return np.argsort(-self.stability, kind="stable")

    @cached_property
    def sequences(self) -> list[str]:
        """The first part of each `<sequence>.<name>`. Other names have none."""
        return [name.rpartition(".")[0] for name in self.names]

    @property
    def measure(self) -> np.ndarray:
        """What the report ranks by. Plain stability is low for some features with no shift."""
        return self.stability if self.retained is None else self.retained

    @property
    def measure_name(self) -> str:
        return "stability" if self.retained is None else "retained stability"

    @cached_property
    def varies(self) -> np.ndarray:
        """A feature with one value on both scanners has no stability, but has not shifted."""
        if self.source_sample is None or self.target_sample is None:
            return np.ones(len(self.names), bool)
        return np.ptp(np.vstack([self.source_sample, self.target_sample]), axis=0) > 0

    @property
    def most_shifted_first(self) -> np.ndarray:
        return np.lexsort((self.measure, ~self.varies))

    @property
    def beyond_chance(self) -> np.ndarray:
        return self.varies & (self.retained is not None and self.retained < self.chance_limit)

    def most_shifted_sequence(self) -> tuple[str, int, int]:
        """The sequence with most of the shifted features, how many it has, and how many there are.

        They are those beyond chance or, failing any, the first few.
        """
        shifted = self.most_shifted_first[: self.beyond_chance.sum() or MOST_SHIFTED]
        sequence, count = Counter(self.sequences[column] for column in shifted).most_common(1)[0]
        return sequence, count, len(shifted)


@dataclass(frozen=True, eq=False)
class ReportContext:
    """`threshold_origin` is a sentence on how the threshold given to `measure_exam` was chosen.

    `pipeline` is a few lines on how the maps were made. `drift` is keyed by case.
    `scanner_change` is a sentence on what changed between the scanners, and what was done.
    `labelled_counts` has, by method, how many target patients it trained on, if the run did.
    `threshold_is_default` says that nobody chose the threshold for these scores.
    """

    source: str = ""
    target: str = ""
    source_simulated: bool = False
    target_simulated: bool = False
    threshold_origin: str = ""
    threshold_is_default: bool = False
    pipeline: Sequence[str] = ()
    scanner_change: str = ""
    source_held_out: Json | None = None
    findings: Sequence[Finding] = ()
    drift: Mapping[str, Drift] = field(default_factory=dict)
    zone_names: Mapping[int, str] = field(default_factory=dict)
    shift: FeatureShift | None = None
    feature_counts: FeatureCountCurves | None = None
    labelled_counts: Mapping[str, int] = field(default_factory=dict)

    def zone_name(self, zone: int) -> str:
        return self.zone_names.get(zone, f"zone {zone}")
