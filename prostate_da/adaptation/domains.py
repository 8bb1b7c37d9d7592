"""Putting the source's and the target's features on one scale, that of benign tissue."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from prostate_da.adaptation.affine import AffineMap
from prostate_da.adaptation.combat import combat
from prostate_da.adaptation.learners import LIMIT_IN_SD, fit_logistic
from prostate_da.adaptation.samples import Sample
from prostate_da.adaptation.settings import POOL_VOXELS, FitSettings
from prostate_da.transport.geometry import constant_columns

# A voxel looks benign if it scores below this share of the source's benign voxels.
BENIGN_QUANTILE = 0.9
LEAST_BENIGN_SHARE = 0.25  # No scanner sees more cancer than three quarters of its glands.
ROUNDS = 5  # Each one at least halves the error that is left.
SCREENING_VOXELS = 6000
CHANCE_SES = 3  # Among hundreds of features, a shift of fewer standard errors is luck.
ONE_PATIENT_SES = 5  # Nothing then shows how much the target's patients vary.
# No patient moves or stretches benign tissue by this many SDs, so such a change is undone whole.
OTHER_UNITS_SD = 4
_QUARTILES_APART_IN_SD = 1.387  # For normal values, with quartiles as `quartile_scaling` has them.
_LEAST_PATIENT_SD = 0.1  # A feature may be constant in one patient, and 0 has no logarithm.


@dataclass(frozen=True, eq=False)
class Domains:
    """Samples, each scaled by its own scanner. Only `training` has labels.

    `source` and `target` are the voxels by which the scanners are compared, and `whole_target`
    those that `target` was picked from. `source_scalings` is indexed by scanner. `combat_scaling`
    is fitted only if called, as few fits need it.
    """

    names: tuple[str, ...]
    training: Sample
    source: Sample
    target: Sample
    whole_target: Sample
    source_scalings: Sequence[AffineMap]
    unadapted_scaling: AffineMap
    combat_scaling: Callable[[], AffineMap]
    target_scaling: AffineMap


def scale_domains(
    names: tuple[str, ...], training: Sample, source: Sample, target: Sample, settings: FitSettings
) -> Domains:
    """`source` and `target` were drawn without labels, and `training` with extra cancer."""
    robust = settings.robust_scaling
    scaling_of, typical = (
        (quartile_scaling, training[~training.labels]) if robust else (z_scaling, source)
    )
    unadapted = scaling_of(typical.table)
    scalings = [unadapted] * (1 + max(training.scanners.max(), source.scanners.max()))
    if settings.adaptation != "none" and len(scalings) > 1:
        for scanner in np.unique(typical.scanners):
            scalings[scanner] = scaling_of(typical.table[typical.scanners == scanner])
    training, source = _scaled(training, scalings), _scaled(source, scalings)

    screen = _BenignScreen(training, settings) if robust else None
    harmonised = partial(_combat_scaling, unadapted, source.table, target.table)
    if screen:
        source = source[screen.passes(source.table)]
    if settings.adaptation == "none":
        target_scaling = unadapted
    elif settings.adaptation == "combat":
        target_scaling = harmonised()
    elif screen:
        pool = target.subset(POOL_VOXELS, settings.rng("scale"))
        estimate = _benign_scaling(pool.table, source.table, screen, unadapted)
        pool = replace(pool, table=estimate.apply(pool.table))
        target_scaling = _shrunk(estimate, unadapted, source, pool[screen.passes(pool.table)])
    else:
        target_scaling = z_scaling(target.table)
    whole = replace(target, table=target_scaling.apply(target.table).astype(target.table.dtype))
    compared = whole[screen.passes(whole.table)] if screen else whole
    return Domains(
        names, training, source, compared, whole, scalings, unadapted, harmonised, target_scaling
    )


def with_labelled_target(domains: Domains, labelled: Sample) -> Domains:
    """Some of the target's patients join the training sample, scaled as the rest of them are."""
    training = domains.training
    joined = Sample(
        np.vstack(
            [training.table, domains.target_scaling.apply(labelled.table)],
            dtype=training.table.dtype,
        ),
        np.append(training.scanners, np.full(len(labelled), -1)),
        np.append(
            training.patients,
            labelled.patients + 1 + max(training.patients.max(), domains.source.patients.max()),
        ),
        np.append(training.labels, labelled.labels),
    )
    return replace(domains, training=joined)


def _combat_scaling(unadapted: AffineMap, source: np.ndarray, target: np.ndarray) -> AffineMap:
    return unadapted.then(combat(source, unadapted.apply(target)))


def z_scaling(table: np.ndarray) -> AffineMap:
    sd = np.where(np.ptp(table, axis=0) > 0, table.std(axis=0, dtype=float), 1.0)
    return AffineMap(table.mean(axis=0, dtype=float), sd)


def quartile_scaling(table: np.ndarray) -> AffineMap:
    """Each quartile is a mean of the quarter of values around it, or whole numbers would jump."""
    ordered, rows = np.sort(np.ascontiguousarray(table.T)), len(table)
    quarters = (ordered[:, start * rows // 8 : (start + 2) * rows // 8 + 1] for start in (1, 3, 5))
    low, offset, high = (quarter.mean(axis=1, dtype=float) for quarter in quarters)
    scale = (high - low) / _QUARTILES_APART_IN_SD
    # Quartiles say nothing of a feature that mostly takes one or two values.
    coarse = (np.diff(ordered[:, [rows // 4, rows // 2, 3 * rows // 4]]) == 0).any(axis=1)
    plain = z_scaling(table.compress(coarse, axis=1))
    offset[coarse], scale[coarse] = plain.offset, plain.scale
    return AffineMap(offset, scale)


class _BenignScreen:
    """Both sides pass through one screen, so both lose the same tail of their benign tissue."""

    def __init__(self, training: Sample, settings: FitSettings):
        sample = training.subset(SCREENING_VOXELS, settings.rng("scale"), settings.cancer_share)
        self.scores = fit_logistic(sample.table, sample.labels, settings.seed).log_odds
        benign_scores = self.scores(sample.table[~sample.labels])
        self._ceiling = np.quantile(benign_scores, BENIGN_QUANTILE)

    def passes(self, scaled: np.ndarray) -> np.ndarray:
        scores = self.scores(scaled)
        least = np.quantile(scores, LEAST_BENIGN_SHARE, method="higher")
        return scores <= max(self._ceiling, least)


def _benign_scaling(
    target: np.ndarray, source: np.ndarray, screen: _BenignScreen, unadapted: AffineMap
) -> AffineMap:
    """The scaling under which the target's benign-looking rows have the quartiles of `source`."""
    wanted, scores = quartile_scaling(source), screen.scores(quartile_scaling(target).apply(target))
    # From the milder half, since a start on all rows can stay stuck where half of them are cancer.
    benign = scores <= np.median(scores)
    is_flat_in_source = constant_columns(source)
    for _ in range(ROUNDS):
        rows = target[benign]
        found = quartile_scaling(rows)
        # Benign tissue shows no scale for a feature that only disease moves.
        is_flat = is_flat_in_source | constant_columns(rows)
        scale = np.where(is_flat, unadapted.scale, found.scale / wanted.scale)
        scaling = AffineMap(found.offset - wanted.offset * scale, scale)
        benign = screen.passes(scaling.apply(target))
    return scaling


def _shrunk(estimate: AffineMap, unadapted: AffineMap, source: Sample, target: Sample) -> AffineMap:
    """The part of a shift that the luck of the target's patients cannot explain (James–Stein).

    Both samples are scaled and benign-looking. The source's own luck is no error, since those very
    patients teach the classifier.
    """
    patients = len(np.unique(target.patients))
    ses = CHANCE_SES if patients > 1 else ONE_PATIENT_SES
    # The larger, as a few patients may agree by luck, and simulated ones vary too little.
    variances = np.maximum(_variances_between_patients(source), _variances_between_patients(target))
    of_mean, of_log_sd = ses**2 * variances / patients

    moved, stretched = estimate.offset - unadapted.offset, estimate.scale / unadapted.scale
    moved_sds = np.abs(moved) / np.minimum(estimate.scale, unadapted.scale)
    has_other_units = np.max([moved_sds, stretched, 1 / stretched], axis=0) > OTHER_UNITS_SD

    def share(shift: np.ndarray, noise: np.ndarray) -> np.ndarray:
        beyond_luck = np.maximum(shift**2 - noise, 0) / np.where(shift == 0, 1, shift**2)
        return np.where(has_other_units, 1, beyond_luck)

    return AffineMap(
        unadapted.offset + moved * share(moved_sds, of_mean),
        unadapted.scale * stretched ** share(np.log(stretched), of_log_sd),
    )


def _variances_between_patients(sample: Sample) -> np.ndarray:
    """Of each feature's mean, then of its log SD. One patient gives 0."""
    table = sample.table.clip(-LIMIT_IN_SD, LIMIT_IN_SD)
    by_patient = (table[sample.patients == patient] for patient in np.unique(sample.patients))
    moments = [
        (rows.mean(axis=0), np.log(np.maximum(rows.std(axis=0), _LEAST_PATIENT_SD)))
        for rows in by_patient
    ]
    return np.var(moments, axis=0, ddof=min(len(moments) - 1, 1))


def _scaled(sample: Sample, scalings: Sequence[AffineMap]) -> Sample:
    table = np.empty_like(sample.table)
    for scanner, scaling in enumerate(scalings):
        rows = sample.scanners == scanner
        table[rows] = scaling.apply(sample.table[rows])
    return replace(sample, table=table)
