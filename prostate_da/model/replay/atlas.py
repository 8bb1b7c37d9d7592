"""The atlas step: each exam against the benign tissue of its own scanner, position by position.

Cancer repositions what was there. A voxel of ordinary darkness is therefore suspect where the gland
should be bright, and also where the capsule or the anterior stroma should be darker still.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prostate_da.adaptation.scorer import logit, sigmoid
from prostate_da.exams.exam import Anatomy
from prostate_da.model.replay.cells import Cells, Tiling
from prostate_da.model.replay.zones import ZONE_FEATURE

_OFFSET_RIDGE = 0.05
_LEAST_SD = 1e-12
_LIMIT_IN_SD = 4.0


@dataclass(frozen=True)
class AtlasFeatures:
    """The features that say where a voxel is, and those that say how bright it is."""

    positions: tuple[str, ...]
    intensities: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return *self.positions, *self.intensities

    def in_cells(self, tiling: Tiling, table: np.ndarray, names: Sequence[str]) -> CellMeans:
        means = tiling.to_cells(table.take([names.index(name) for name in self.names], axis=1))
        positions, intensities = np.split(means, [len(self.positions)], axis=1)
        zone = positions[:, -1] if ZONE_FEATURE in self.positions else np.zeros(len(means))
        intensities = intensities - np.average(intensities, axis=0, weights=tiling.cells.fill)
        return CellMeans(tiling.cells, positions, intensities, zone)


@dataclass(frozen=True, eq=False)
class CellMeans:
    """One exam, with a row for each cell. `intensities` are less the exam's mean."""

    cells: Cells
    positions: np.ndarray
    intensities: np.ndarray
    peripheral: np.ndarray


@dataclass(frozen=True, eq=False)
class Atlas:
    """One scanner's intensities, as float32: benign tissue's at each position, and cancer's at any.

    `precision` is the inverse covariance of benign tissue about its expected intensities.
    """

    directions: np.ndarray
    offsets: np.ndarray
    benign_weights: np.ndarray
    cancer_look: np.ndarray
    precision: np.ndarray
    evidence_sds: np.ndarray

    def expected(self, means: CellMeans, log_odds: np.ndarray) -> np.ndarray:
        """Each cell's intensities if it were benign, with each zone at this patient's level."""
        usual = position_basis(means.positions, self.directions, self.offsets) @ self.benign_weights
        zones = np.column_stack([means.peripheral, 1 - means.peripheral])
        weights, penalty = benign_weights(means, log_odds), _OFFSET_RIDGE * len(zones)
        return usual + zones @ ridge(zones, means.intensities - usual, weights, penalty)

    def evidence(self, means: CellMeans, log_odds: np.ndarray) -> np.ndarray:
        """Signs of cancer, each less its benign mean in the exam: two, and four an intensity."""
        blur, expected = means.cells.blur, self.expected(means, log_odds)
        departure, towards_cancer = means.intensities - expected, self.cancer_look - expected
        likelihood = (towards_cancer @ self.precision) * (departure - 0.4 * towards_cancer)
        likelihood = np.tanh(likelihood.sum(axis=1, keepdims=True) / 2)
        # Fine structure that the atlas expects, such as the capsule, and that this exam lacks.
        pattern, detail = (each - blur(each, 2.0) for each in (expected, departure))
        missing = -pattern * (detail + 0.3 * pattern)
        missing = np.tanh(missing / np.maximum(2 * missing.std(axis=0), _LEAST_SD))
        signed = np.hstack([likelihood, departure])
        scales = (signed, 2.0), (signed, 4.0), (np.abs(departure), 3.0), (missing, 4.0)
        signs = np.hstack([blur(table, sigma_mm) for table, sigma_mm in scales], dtype=np.float32)
        usual = np.average(signs, axis=0, weights=benign_weights(means, log_odds))
        return signs - usual.astype(np.float32)


@dataclass(frozen=True, eq=False)
class AtlasStep:
    """Two logistic models in turn, of the evidence and of the neighbourhood. Each ends in a bias.

    The atlas is the target's, and the weights the source's.
    """

    features: AtlasFeatures
    atlas: Atlas
    evidence_weights: np.ndarray
    neighbourhood_weights: np.ndarray

    def __post_init__(self) -> None:
        positions, intensities = len(self.features.positions), len(self.features.intensities)
        steps, signs = self.atlas.offsets.size, 2 + 4 * intensities
        shapes = [each.shape for each in vars(self.atlas).values()]
        shapes += [self.evidence_weights.shape, self.neighbourhood_weights.shape]
        expected = [
            (positions, steps),
            (steps,),
            (steps, intensities),
            (intensities,),
            (intensities, intensities),
        ]
        expected += [(signs,), (signs + 2,), (4,)]
        if shapes != expected or self.atlas.evidence_sds.min() <= 0:
            raise ValueError("its atlas does not fit its features")

    def refined(
        self, log_odds: np.ndarray, table: np.ndarray, names: Sequence[str], anatomy: Anatomy
    ) -> np.ndarray:
        """New log-odds for each row of an exam's table. Detail finer than a cell is kept."""
        tiling = Tiling(anatomy.mask, anatomy.grid.spacing_mm)
        means = self.features.in_cells(tiling, table, names)
        before = tiling.to_cells(log_odds[:, None])[:, 0]
        terms = evidence_terms(before, self.atlas.evidence(means, before), self.atlas)
        neighbourhood = neighbourhood_terms(means.cells, linear(terms, self.evidence_weights))
        return log_odds + tiling.to_voxels(
            linear(neighbourhood, self.neighbourhood_weights) - before
        )


def evidence_terms(log_odds: np.ndarray, evidence: np.ndarray, atlas: Atlas) -> np.ndarray:
    scaled = (evidence / atlas.evidence_sds).clip(-_LIMIT_IN_SD, _LIMIT_IN_SD)
    return np.hstack([log_odds[:, None], scaled], dtype=np.float32)


def neighbourhood_terms(cells: Cells, log_odds: np.ndarray) -> np.ndarray:
    """A cell's own log-odds, those of the likeliest cancer beside it, and of its wider region.

    A cancer reaches further than it shows, so a fifth power lets a clear core lift its margin.
    """
    probability = sigmoid(log_odds)[:, None]
    peak = probability.max()
    beside = peak * cells.blur((probability / peak) ** 5 + 1e-25, 1.7) ** (1 / 5)
    return np.column_stack([log_odds, logit(beside), logit(cells.blur(probability, 12.0))])


def linear(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return terms @ weights[:-1] + weights[-1]


def position_basis(
    positions: np.ndarray, directions: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    return np.tanh(positions @ directions + offsets)


def benign_weights(means: CellMeans, log_odds: np.ndarray) -> np.ndarray:
    return means.cells.fill * sigmoid(-log_odds) ** 2


def ridge(terms: np.ndarray, values: np.ndarray, weights: np.ndarray, penalty: float) -> np.ndarray:
    weighted = terms.T * weights.astype(float)
    return np.linalg.solve(weighted @ terms + penalty * np.eye(len(weighted)), weighted @ values)
