"""The atlas step: each exam against the benign tissue of its own scanner, place by place.

Cancer replaces what was there. A voxel of ordinary darkness is therefore suspect where the gland
should be bright, and also where the capsule or the anterior stroma should be darker still.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prostate_da.exams.exam import Anatomy
from prostate_da.features.appearance import RELATIVE, SPECKLE
from prostate_da.features.cells import Cells, Tiling
from prostate_da.features.extract import ZONE_FEATURE
from prostate_da.model.calibration import logit, sigmoid

_PLACES = ("lateral", "posterior", "superior", "inside", "depth", "midline")
_OFFSET_RIDGE = 0.05
_LEAST_SPREAD = 1e-12
_LIMIT_IN_SD = 4.0


@dataclass(frozen=True)
class AtlasFeatures:
    """The features that say where a voxel is, and those that say how it looks."""

    places: tuple[str, ...]
    looks: tuple[str, ...]

    @classmethod
    def among(cls, names: Sequence[str]) -> "AtlasFeatures | None":
        places = [f"gland.{name}" for name in _PLACES]
        looks = [n for n in names if n.endswith((f".{RELATIVE}", f".{SPECKLE}")) or n == "dce.kep"]
        if not looks or not set(places) <= set(names):
            return None
        return cls((*places, *[ZONE_FEATURE] * (ZONE_FEATURE in names)), tuple(looks))

    @property
    def names(self) -> tuple[str, ...]:
        return *self.places, *self.looks

    def survey(self, tiling: Tiling, table: np.ndarray, names: Sequence[str]) -> "Survey":
        means = tiling.to_cells(table.take([names.index(name) for name in self.names], axis=1))
        places, looks = np.split(means, [len(self.places)], axis=1)
        zone = places[:, -1] if ZONE_FEATURE in self.places else np.zeros(len(means))
        looks = looks - np.average(looks, axis=0, weights=tiling.cells.fill)
        return Survey(tiling.cells, places, looks, zone)


@dataclass(frozen=True, eq=False)
class Survey:
    """One exam, with a row for each cell. `looks` are less the exam's mean."""

    cells: Cells
    places: np.ndarray
    looks: np.ndarray
    peripheral: np.ndarray


@dataclass(frozen=True, eq=False)
class Atlas:
    """One scanner's looks, as float32: benign tissue's at each place, and cancer's at any.

    `precision` is the inverse covariance of benign tissue about its expected look.
    """

    directions: np.ndarray
    offsets: np.ndarray
    benign_weights: np.ndarray
    cancer_look: np.ndarray
    precision: np.ndarray
    evidence_sds: np.ndarray

    def expected(self, survey: Survey, log_odds: np.ndarray) -> np.ndarray:
        """Each cell's look if it were benign, with each zone moved to this patient's own level."""
        usual = place_basis(survey.places, self.directions, self.offsets) @ self.benign_weights
        zones = np.column_stack([survey.peripheral, 1 - survey.peripheral])
        weights, penalty = benign_weights(survey, log_odds), _OFFSET_RIDGE * len(zones)
        return usual + zones @ ridge(zones, survey.looks - usual, weights, penalty)

    def evidence(self, survey: Survey, log_odds: np.ndarray) -> np.ndarray:
        """Signs of cancer, each less its benign mean in the exam: two, and four for each look."""
        blur, expected = survey.cells.blur, self.expected(survey, log_odds)
        departure, towards_cancer = survey.looks - expected, self.cancer_look - expected
        likelihood = (towards_cancer @ self.precision) * (departure - 0.4 * towards_cancer)
        likelihood = np.tanh(likelihood.sum(axis=1, keepdims=True) / 2)
        # Fine structure that the atlas expects, such as the capsule, and that this exam lacks.
        pattern, detail = (each - blur(each, 2.0) for each in (expected, departure))
        erased = -pattern * (detail + 0.3 * pattern)
        erased = np.tanh(erased / np.maximum(2 * erased.std(axis=0), _LEAST_SPREAD))
        signed = np.hstack([likelihood, departure])
        scales = (signed, 2.0), (signed, 4.0), (np.abs(departure), 3.0), (erased, 4.0)
        signs = np.hstack([blur(table, sigma_mm) for table, sigma_mm in scales], dtype=np.float32)
        usual = np.average(signs, axis=0, weights=benign_weights(survey, log_odds))
        return signs - usual.astype(np.float32)


@dataclass(frozen=True, eq=False)
class AtlasStep:
    """Two logistic models in turn: of the evidence, then of `spread_terms`. Each ends in a bias.

    The atlas is the target's, and the weights the source's.
    """

    features: AtlasFeatures
    atlas: Atlas
    evidence_weights: np.ndarray
    spread_weights: np.ndarray

    def __post_init__(self) -> None:
        places, looks = len(self.features.places), len(self.features.looks)
        steps, signs = self.atlas.offsets.size, 2 + 4 * looks
        shapes = [each.shape for each in vars(self.atlas).values()]
        shapes += [self.evidence_weights.shape, self.spread_weights.shape]
        expected = [(places, steps), (steps,), (steps, looks), (looks,), (looks, looks)]
        expected += [(signs,), (signs + 2,), (4,)]
        if shapes != expected or self.atlas.evidence_sds.min() <= 0:
            raise ValueError("its atlas does not fit its features")

    def refined(
        self, log_odds: np.ndarray, table: np.ndarray, names: Sequence[str], anatomy: Anatomy
    ) -> np.ndarray:
        """New log-odds for each row of an exam's table. Detail finer than a cell is kept."""
        tiling = Tiling(anatomy.mask, anatomy.grid.spacing_mm)
        survey = self.features.survey(tiling, table, names)
        before = tiling.to_cells(log_odds[:, None])[:, 0]
        terms = evidence_terms(before, self.atlas.evidence(survey, before), self.atlas)
        spread = spread_terms(survey.cells, linear(terms, self.evidence_weights))
        return log_odds + tiling.to_voxels(linear(spread, self.spread_weights) - before)


def evidence_terms(log_odds: np.ndarray, evidence: np.ndarray, atlas: Atlas) -> np.ndarray:
    scaled = (evidence / atlas.evidence_sds).clip(-_LIMIT_IN_SD, _LIMIT_IN_SD)
    return np.hstack([log_odds[:, None], scaled], dtype=np.float32)


def spread_terms(cells: Cells, log_odds: np.ndarray) -> np.ndarray:
    """A cell's own log-odds, those of the likeliest cancer beside it, and of its wider region.

    A cancer reaches further than it shows, so a fifth power lets a clear core lift its margin.
    """
    probability = sigmoid(log_odds)[:, None]
    peak = probability.max()
    beside = peak * cells.blur((probability / peak) ** 5 + 1e-25, 1.7) ** (1 / 5)
    return np.column_stack([log_odds, logit(beside), logit(cells.blur(probability, 12.0))])


def linear(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return terms @ weights[:-1] + weights[-1]


def place_basis(places: np.ndarray, directions: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return np.tanh(places @ directions + offsets)


def benign_weights(survey: Survey, log_odds: np.ndarray) -> np.ndarray:
    return survey.cells.fill * sigmoid(-log_odds) ** 2


def ridge(terms: np.ndarray, values: np.ndarray, weights: np.ndarray, penalty: float) -> np.ndarray:
    weighted = terms.T * weights.astype(float)
    return np.linalg.solve(weighted @ terms + penalty * np.eye(len(weighted)), weighted @ values)
