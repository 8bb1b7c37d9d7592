"""Fitting the atlas step. An atlas needs no label: the first probabilities say what is benign."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import brentq
from sklearn.linear_model import LogisticRegression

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
from prostate_da.model.calibrating import best_dice_threshold
from prostate_da.model.calibration import Calibration, sigmoid
from prostate_da.model.domains import Domains
from prostate_da.model.held_out import Surveyed, source_to_survey
from prostate_da.model.settings import FitSettings
from prostate_da.parallel import map_exams

# Of source patients with cancer, and of target patients. An atlas of fewer shows their lesions.
LEAST_PATIENTS = 8
BASIS_SIZE = 256
FITTED_CELLS = 40_000
# The inverse of the regressions' penalty grows with the patients, as their cells are near copies.
FREEDOM_A_PATIENT = 0.35
_PLACES_A_DIRECTION = 3


@dataclass(frozen=True, eq=False)
class FittedStep:
    """`threshold` is at the source's cancer rate, and `source_atlas` is its largest scanner's."""

    step: AtlasStep
    threshold: float
    source_atlas: Atlas


def atlas_features(domains: Domains, settings: FitSettings) -> AtlasFeatures | None:
    """What the atlas step would read, or None if this study goes without it."""
    with_cancer = {each.exam.patient for each in source_to_survey(domains) if each.cancer_voxels}
    patients = min(len(with_cancer), len({exam.patient for exam in domains.target_exams}))
    wanted = settings.atlas and settings.spatial and patients >= LEAST_PATIENTS
    return AtlasFeatures.among(domains.names) if wanted else None


def fit_atlas_step(
    features: AtlasFeatures,
    calibration: Calibration,
    source: Sequence[Surveyed],
    target: Sequence[Surveyed],
    rate_shift: float,
    settings: FitSettings,
) -> FittedStep:
    """`calibration` is at the source's cancer rate, and `rate_shift` takes it to the target's."""
    adapts, by_scanner = settings.adaptation != "none", defaultdict(list)
    for each in source:
        by_scanner[each.exam.scanner if adapts else ""].append(each)
    groups = sorted(by_scanner.values(), key=len, reverse=True)
    source = [each for exams in groups for each in exams]
    task = partial(_atlas_and_terms, calibration=calibration, seed=settings.seed)
    of_sources = map_exams(task, [*groups, target] if adapts else groups, None)
    source_atlas = of_sources[0][0]
    atlas, target_terms = of_sources.pop() if adapts else task(target, atlas=source_atlas)

    cancer, volumes_mm3 = _thinned([each.cancer for each in source]), _volumes_mm3(source)
    freedom = FREEDOM_A_PATIENT * len({each.exam.patient for each in source if each.cancer.any()})
    regression = partial(_regression, cancer=cancer, volumes_mm3=volumes_mm3, freedom=freedom)
    terms = [each for _, of_scanner in of_sources for each in of_scanner]
    evidence_weights = regression(_thinned(terms), spared=1)
    spread = _spread(source, terms, evidence_weights)
    spread_weights = regression(spread, spared=spread.shape[1])
    threshold = best_dice_threshold(sigmoid(linear(spread, spread_weights)), cancer, volumes_mm3)

    # The step keeps the target's mean probability. A rate estimated from its own log-odds would
    # take a noisy scanner, on which the evidence is weak, for one with little cancer.
    before = _thinned([each[:, 0] for each in target_terms]) + rate_shift
    after = linear(_spread(target, target_terms, evidence_weights), spread_weights)
    spread_weights[-1] += _shift_to_same_mean(after, before, _volumes_mm3(target))
    step = AtlasStep(features, atlas, evidence_weights, spread_weights)
    return FittedStep(step, threshold, source_atlas)


def fit_atlas(
    scored: Sequence[tuple[Survey, np.ndarray]], seed: int
) -> tuple[Atlas, list[np.ndarray]]:
    """The atlas of one scanner's exams, each with its cells' log-odds, and their evidence."""
    places = _thinned([survey.places for survey, _ in scored])
    looks = _thinned([survey.looks for survey, _ in scored])
    benign = _thinned([benign_weights(*each) for each in scored])
    cancer = _thinned([survey.cells.fill * sigmoid(log_odds) ** 2 for survey, log_odds in scored])

    # Each part needs those before it, so the last two start as stand-ins.
    directions, offsets = _random_steps(places, np.random.default_rng([seed, 6]))
    weights = ridge(place_basis(places, directions, offsets), looks, benign, penalty=1.0)
    cancer_look, stand_in = np.average(looks, axis=0, weights=cancer), np.empty(0)
    atlas = Atlas(directions, offsets, _stored(weights), _stored(cancer_look), stand_in, stand_in)

    departures = looks - _thinned([atlas.expected(*each) for each in scored])
    covariance = (departures.T * benign) @ departures / benign.sum()
    atlas = replace(atlas, precision=_stored(np.linalg.pinv(covariance, 1e-6, hermitian=True)))

    evidence = [atlas.evidence(*each) for each in scored]
    # Over benign tissue, so that a scanner's share of cancer does not move the scale.
    sds = np.sqrt(np.average(_thinned(evidence) ** 2, axis=0, weights=benign))
    return replace(atlas, evidence_sds=_stored(np.where(sds > 1e-6, sds, 1))), evidence


def _atlas_and_terms(
    exams: Sequence[Surveyed], calibration: Calibration, seed: int, atlas: Atlas | None = None
) -> tuple[Atlas, list[np.ndarray]]:
    scored = [(each.survey, calibration.log_odds(each.terms)) for each in exams]
    if atlas:
        evidence = [atlas.evidence(*each) for each in scored]
    else:
        atlas, evidence = fit_atlas(scored, seed)
    pairs = zip(scored, evidence, strict=True)
    return atlas, [evidence_terms(log_odds, signs, atlas) for (_, log_odds), signs in pairs]


def _random_steps(places: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The directions and offsets of soft steps, each about one SD wide across a few places."""
    shape = places.shape[1], BASIS_SIZE
    directions = rng.normal(size=shape) * (rng.random(shape).argsort(axis=0) < _PLACES_A_DIRECTION)
    directions /= np.linalg.norm(directions, axis=0) * np.maximum(places.std(axis=0), 0.01)[:, None]
    offsets = rng.normal(size=BASIS_SIZE) - places.mean(axis=0) @ directions
    return _stored(directions), _stored(offsets)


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


def _shift_to_same_mean(log_odds: np.ndarray, like: np.ndarray, volumes_mm3: np.ndarray) -> float:
    wanted = sigmoid(like) @ volumes_mm3
    return brentq(lambda shift: sigmoid(log_odds + shift) @ volumes_mm3 - wanted, -100, 100)


def _volumes_mm3(exams: Sequence[Surveyed]) -> np.ndarray:
    return _thinned([each.survey.cells.volumes_mm3 for each in exams])


def _thinned(arrays: Sequence[np.ndarray]) -> np.ndarray:
    step = sum(map(len, arrays)) // FITTED_CELLS + 1
    return np.concatenate([each[::step] for each in arrays])


def _stored(array: np.ndarray) -> np.ndarray:
    """As a model file gives it back, so that `predict` makes the maps of `run`."""
    return np.ascontiguousarray(array, np.float32)
