"""The order of the fitting steps: rank, select, fit, calibrate, align."""

from dataclasses import dataclass, replace

import numpy as np

from prostate_da.adaptation.affine import AffineMap
from prostate_da.adaptation.aligners import align
from prostate_da.errors import Finding
from prostate_da.features.recipe import FeaturePlan
from prostate_da.model.atlas import Atlas, AtlasFeatures
from prostate_da.model.atlas_fitting import FittedStep, atlas_features, fit_atlas_step
from prostate_da.model.calibrating import Calibrated, calibrate_on_source, shift_to_target_rate
from prostate_da.model.calibration import logit, sigmoid
from prostate_da.model.classifiers import CLASSIFIERS
from prostate_da.model.domains import Domains, require_no_label_column
from prostate_da.model.drift import scanner_findings, usual_profile
from prostate_da.model.held_out import SourceScores, TargetScores, fit_and_score, score_target
from prostate_da.model.model import Model, Origin
from prostate_da.model.scorer import Scorer
from prostate_da.model.selection import Selection, select
from prostate_da.model.settings import FitSettings
from prostate_da.model.stability import rank_study_features
from prostate_da.progress import progress
from prostate_da.transport.matching import match_samples
from prostate_da.transport.ranking import Ranking

ALIGNED_VOXELS = 3000
MATCHED_POOL_VOXELS = 50_000
_ONLY_SCALED = ("none", "scaling")


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, with what the report shows of how it came about.

    `source_atlas` is what the model's atlas step would use with no adaptation.
    """

    model: Model
    domains: Domains
    ranking: Ranking
    selection: Selection
    calibrated: bool
    findings: list[Finding]
    source_atlas: Atlas | None


def fit_model(
    domains: Domains,
    plan: FeaturePlan,
    origin: Origin,
    settings: FitSettings,
    scheduler: str | None = None,
    ranking: Ranking | None = None,
) -> Fit:
    """Fit on `domains`. `ranking` saves ranking them again where only later steps differ."""
    if not plan.sequences:
        require_no_label_column(domains)
    atlas = atlas_features(domains, settings)
    with progress("Ranking features"):
        ranking = ranking or rank_study_features(domains, settings)
        selection = select(domains, ranking, settings, atlas.names if atlas else ())
    columns = selection.columns
    scorer, source = fit_and_score(domains, columns, atlas, settings, scheduler)
    calibrated = calibrate_on_source(source, training_rate=domains.training.labels.mean())
    fitted_step = None
    if calibrated.trusted:
        target = score_target(domains, columns, atlas, scorer, settings, scheduler)
        calibrated, fitted_step = _for_target(calibrated, atlas, source, target, settings)
    target_map = domains.target_scaling.of_columns(columns)
    if settings.adaptation not in _ONLY_SCALED:
        with progress(f"Aligning by {settings.adaptation}"):
            target_map, scorer = _aligned(domains, columns, scorer, settings)
    model = Model(
        replace(plan, names=tuple(domains.names[column] for column in columns)),
        target_map,
        scorer,
        calibrated.calibration,
        min(float(f"{calibrated.threshold:.2g}"), 0.99),
        usual_profile([exam.profile for exam in domains.target_exams]),
        origin,
        fitted_step.step if fitted_step else None,
    )
    source_profile = usual_profile([each.exam.profile for each in domains.source_exams])
    findings = ranking.findings + scanner_findings(source_profile, model.usual_profile)
    if not calibrated.trusted:
        message = (
            "the source has too few patients with a detectable cancer to calibrate on held-out "
            "ones, so the maps rank voxels but their probabilities may be far off"
        )
        findings.append(Finding("warning", message, "Add source patients with cancer."))
    source_atlas = fitted_step.source_atlas if fitted_step else None
    return Fit(model, domains, ranking, selection, calibrated.trusted, findings, source_atlas)


def _for_target(
    calibrated: Calibrated,
    atlas: AtlasFeatures | None,
    source: SourceScores,
    target: TargetScores,
    settings: FitSettings,
) -> tuple[Calibrated, FittedStep | None]:
    """Move the odds to the target's cancer rate: in the atlas step, if there is one."""
    calibration, threshold, fitted = calibrated.calibration, calibrated.threshold, None
    log_odds = calibration.log_odds(target.terms)
    shift = shift_to_target_rate(log_odds, source.cancer_rate, target.patients)
    if atlas:
        with progress("Fitting the atlases"):
            fitted = fit_atlas_step(
                atlas, calibration, source.surveyed, target.surveyed, shift, settings
            )
        threshold = fitted.threshold
    else:
        calibration = replace(calibration, bias=calibration.bias + shift)
    # By the rate alone: the rest of the step's bias only undoes its own error on the target.
    threshold = float(sigmoid(logit(threshold) + shift))
    return replace(calibrated, calibration=calibration, threshold=threshold), fitted


def _aligned(
    domains: Domains, columns: np.ndarray, scaled_scorer: Scorer, settings: FitSettings
) -> tuple[AffineMap, Scorer]:
    """The target's map and a classifier, from source voxels and the target voxels they match."""
    rng = np.random.default_rng([settings.seed, 3])
    source = domains.training.subset(ALIGNED_VOXELS, rng, settings.cancer_share)
    pool = domains.target.subset(MATCHED_POOL_VOXELS, rng).table.take(columns, axis=1)
    source_table = source.table.take(columns, axis=1)
    target_rows = match_samples(source_table, pool)[1]
    alignment = align(settings.adaptation, source_table, source.labels, pool[target_rows])
    scorer = CLASSIFIERS[settings.classifier](alignment.source, source.labels, settings.seed)

    # Held-out source patients cannot be moved by a coupling, so the calibration is that of the
    # scaled classifier. It applies once the scores have the same mean and SD on the target.
    scores, wanted = scorer.log_odds(alignment.target_map.apply(pool)), scaled_scorer.log_odds(pool)
    stretch = wanted.std() / (scores.std() or 1)
    scorer = scorer.rescaled(stretch, wanted.mean() - stretch * scores.mean())
    return domains.target_scaling.of_columns(columns).then(alignment.target_map), scorer
