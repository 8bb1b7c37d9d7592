"""Fitting the atlas step. An atlas needs no label: the first probabilities say what is benign."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

from prostate_da.adaptation.affine import AffineMap
from prostate_da.cohort.parallel import map_exams
from prostate_da.model.atlas import (
    Atlas,
    AtlasFeatures,
    AtlasStep,
    Survey,
    benign_weights,
    evidence_terms,
    linear,
    place_basis,
    ridge,
    spread_terms,
)
from prostate_da.model.calibrating import Calibrated, at_target_rate, best_dice_threshold
from prostate_da.model.calibration import Calibration, sigmoid
from prostate_da.model.domains import Domains
from prostate_da.model.held_out import Surveyed
from prostate_da.model.settings import FitSettings

# Source patients with cancer, and target patients.
# An atlas of fewer takes their lesions for normal.
LEAST_PATIENTS = 8
BASIS_SIZE = 256
FITTED_CELLS = 40_000
# The inverse of the penalty on the evidence grows with the patients, as cells are near copies.
FREEDOM_A_PATIENT = 0.35
_PLACES_A_DIRECTION = 3


@dataclass(frozen=True, eq=False)
class _ScannerAtlas:
    """An atlas, and the `evidence_terms` of each exam that it was made from."""

    atlas: Atlas
    scaling: AffineMap
    terms: list[np.ndarray]


def atlas_features(domains: Domains, settings: FitSettings) -> AtlasFeatures | None:
    """What the atlas step would read, or None if this study goes without it."""
    with_cancer = {each.exam.patient for each in domains.source_exams if each.cancer_voxels}
    patients = min(len(with_cancer), len({exam.patient for exam in domains.target_exams}))
    wanted = settings.atlas and settings.spatial and patients >= LEAST_PATIENTS
    return AtlasFeatures.among(domains.names) if wanted else None


def with_atlas_step(
    calibrated: Calibrated,
    features: AtlasFeatures,
    source: Sequence[Surveyed],
    target: Sequence[Surveyed],
    seed: int,
) -> tuple[Calibrated, AtlasStep]:
    """The step at the target's cancer rate, and the same with the main source's atlas."""
    by_scanner = defaultdict(list)
    for each in source:
        by_scanner[each.exam.scanner].append(each)
    source = [each for exams in by_scanner.values() for each in exams]
    task = partial(_scanner_atlas, calibration=calibrated.calibration, seed=seed)
    of_target, *of_sources = map_exams(task, [target, *by_scanner.values()], None)

    cancer = _thinned([each.cancer for each in source])
    volumes_mm3 = _thinned([each.survey.cells.volumes_mm3 for each in source])
    freedom = FREEDOM_A_PATIENT * len({each.exam.patient for each in source if each.cancer.any()})
    regression = partial(_regression, cancer=cancer, volumes_mm3=volumes_mm3, freedom=freedom)
    terms = [each for scanner in of_sources for each in scanner.terms]
    evidence_weights = regression(_thinned(terms), spared=1)
    spread = _spread(source, terms, evidence_weights)
    spread_weights = regression(spread, spared=spread.shape[1])
    threshold = best_dice_threshold(sigmoid(linear(spread, spread_weights)), cancer, volumes_mm3)

    step = AtlasStep(features, of_target.atlas, of_target.scaling, evidence_weights, spread_weights)
    calibrated = at_target_rate(
        replace(calibrated, threshold=threshold, atlas_step=step),
        source_rate=float(np.average(cancer, weights=volumes_mm3)),
        log_odds=linear(_spread(target, of_target.terms, evidence_weights), spread_weights),
        patients=len({each.exam.patient for each in target}),
        volumes_mm3=_thinned([each.survey.cells.volumes_mm3 for each in target]),
    )
    assert calibrated.atlas_step
    largest = max(of_sources, key=lambda each: len(each.terms))
    return calibrated, replace(calibrated.atlas_step, atlas=largest.atlas, scaling=largest.scaling)


def _scanner_atlas(exams: Sequence[Surveyed], calibration: Calibration, seed: int) -> _ScannerAtlas:
    scored = [(each.survey, calibration.log_odds(each.terms)) for each in exams]
    benign = _thinned([benign_weights(*each) for each in scored])
    atlas = _atlas(scored, benign, np.random.default_rng([seed, 6]))
    evidence = [atlas.evidence(*each) for each in scored]
    # By benign tissue, so that a scanner's share of cancer does not move the scale.
    rows = _thinned(evidence)
    centre = np.average(rows, axis=0, weights=benign)
    spread = np.sqrt(np.average((rows - centre) ** 2, axis=0, weights=benign))
    scaling = AffineMap(centre, np.where(spread > 1e-6, spread, 1.0))
    pairs = zip(scored, evidence, strict=True)
    terms = [evidence_terms(log_odds, signs, scaling) for (_, log_odds), signs in pairs]
    return _ScannerAtlas(atlas, scaling, terms)


def _atlas(
    scored: Sequence[tuple[Survey, np.ndarray]], benign: np.ndarray, rng: np.random.Generator
) -> Atlas:
    """Benign looks are a ridge regression on random soft steps, each across a few places."""
    places = _thinned([survey.places for survey, _ in scored])
    looks = _thinned([survey.looks for survey, _ in scored])
    cancer = _thinned([survey.cells.fill * sigmoid(log_odds) ** 2 for survey, log_odds in scored])

    shape = places.shape[1], BASIS_SIZE
    directions = rng.normal(size=shape) * (rng.random(shape).argsort(axis=0) < _PLACES_A_DIRECTION)
    directions /= np.linalg.norm(directions, axis=0) * np.maximum(places.std(axis=0), 0.01)[:, None]
    offsets = rng.normal(size=BASIS_SIZE) - places.mean(axis=0) @ directions
    weights = ridge(place_basis(places, directions, offsets), looks, benign, penalty=1.0)
    cancer_look = np.average(looks, axis=0, weights=cancer)
    parts = directions, offsets, weights, cancer_look, np.eye(len(cancer_look))
    atlas = Atlas(*(np.ascontiguousarray(part, np.float32) for part in parts))

    departures = looks - _thinned([atlas.expected(*each) for each in scored])
    covariance = (departures.T * benign) @ departures / benign.sum()
    precision = np.linalg.pinv(covariance, rcond=1e-6, hermitian=True)
    return replace(atlas, precision=np.ascontiguousarray(precision, np.float32))


def _spread(
    exams: Sequence[Surveyed], terms: Sequence[np.ndarray], weights: np.ndarray
) -> np.ndarray:
    pairs = zip(exams, terms, strict=True)
    return _thinned([spread_terms(each.survey.cells, linear(own, weights)) for each, own in pairs])


def _regression(
    terms: np.ndarray, spared: int, cancer: np.ndarray, volumes_mm3: np.ndarray, freedom: float
) -> np.ndarray:
    """Logistic weights and then the bias. The first `spared` terms are hardly penalised."""
    stretch = np.where(np.arange(terms.shape[1]) < spared, 10.0, 1.0)
    # A cell counts both as cancer and as benign, by its share of each.
    weights = np.r_[cancer * volumes_mm3, (1 - cancer) * volumes_mm3] / (cancer @ volumes_mm3)
    kept = np.flatnonzero(weights)
    regression = LogisticRegression(C=freedom, solver="newton-cholesky", tol=1e-6)
    regression.fit(terms[kept % len(terms)] * stretch, kept < len(terms), weights[kept])
    return np.r_[regression.coef_[0] * stretch, regression.intercept_]


def _thinned(arrays: Sequence[np.ndarray]) -> np.ndarray:
    step = sum(map(len, arrays)) // FITTED_CELLS + 1
    return np.concatenate([each[::step] for each in arrays])
