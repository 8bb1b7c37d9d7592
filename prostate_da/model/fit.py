"""From samples to a model for images: adapt, then calibrate on whole source exams."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from prostate_da.adaptation.calibration import SCORED_VOXELS, Calibrated, Scores, calibrate
from prostate_da.adaptation.classifier import Classifier
from prostate_da.adaptation.domains import Domains
from prostate_da.adaptation.fitting import Adapted, adapt
from prostate_da.adaptation.settings import FitSettings
from prostate_da.errors import Finding, InputError
from prostate_da.exams.exam import Anatomy
from prostate_da.features.profile import Profile
from prostate_da.features.recipe import FeaturePlan
from prostate_da.model.drift import scanner_findings, usual_profile
from prostate_da.model.model import SMOOTHING_MM, Model, Origin, smoothed
from prostate_da.model.scanner_change import correction_findings
from prostate_da.progress import progress
from prostate_da.transport.ranking import Ranking

_MOST_GRADES = 10
_HIGHEST_THRESHOLD = 0.99


@dataclass(frozen=True, eq=False)
class SourceExam:
    """`arrays` gives its table by a plan, its labels and its anatomy, one exam at a time.

    `patient` and `scanner` are its numbers in the samples.
    """

    arrays: Callable[[FeaturePlan], tuple[np.ndarray, np.ndarray, Anatomy]]
    patient: int
    scanner: int
    profile: Profile


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, with what the report shows of how it came about.

    `source_scores` has each source exam's, held out if `adapted.by_fold` says so.
    """

    model: Model
    adapted: Adapted
    calibrated: Calibrated
    findings: list[Finding]
    source_scores: list[Scores]


def fit_model(
    domains: Domains,
    source: Sequence[SourceExam],
    target_profiles: Sequence[Profile],
    plan: FeaturePlan,
    origin: Origin,
    settings: FitSettings,
    *,
    ranking: Ranking | None = None,
    map_exams: Callable = map,
) -> Fit:
    """`ranking` saves ranking the same domains again. `map_exams` may work in parallel."""
    if not plan.sequences:
        _require_no_label_column(domains)
    with progress("Ranking features and training"):
        adapted = adapt(domains, settings, ranking)
    smoothing_mm = SMOOTHING_MM * settings.spatial
    plan = replace(plan, names=adapted.classifier.reads)
    score = partial(
        _scores,
        plan=plan.for_source(),
        smoothing_mm=smoothing_mm,
        most=SCORED_VOXELS // len(source),
    )
    jobs = [(exam, adapted.for_source(exam.patient, exam.scanner)) for exam in source]
    scores = list(map_exams(score, jobs))
    calibrated = calibrate(adapted, scores, settings.cancer_rate)
    model = Model(
        plan,
        adapted.classifier,
        smoothing_mm,
        calibrated.calibration,
        min(float(f"{calibrated.threshold:.2g}"), _HIGHEST_THRESHOLD),
        usual_profile(target_profiles),
        replace(origin, calibrated=calibrated.confirmed),
    )
    unlike = scanner_findings(
        usual_profile([exam.profile for exam in source]), model.usual_profile, plan.corrections
    )
    unlike += correction_findings(plan.corrections)
    return Fit(model, adapted, calibrated, adapted.findings + unlike + calibrated.findings, scores)


def _scores(
    job: tuple[SourceExam, Classifier], plan: FeaturePlan, smoothing_mm: float, most: int
) -> Scores:
    exam, classifier = job
    table, labels, anatomy = exam.arrays(plan)
    log_odds = smoothed(classifier.log_odds(table, plan.names), anatomy, smoothing_mm)
    return Scores.thinned(log_odds, labels, round(anatomy.grid.voxel_volume_mm3, 4), most)


def _require_no_label_column(domains: Domains) -> None:
    """Labels left among precomputed features would carry the target's labels into its maps."""
    table, labels = domains.training.table, domains.training.labels
    for name, benign, cancer in zip(domains.names, table[~labels].T, table[labels].T, strict=True):
        if (
            np.ptp(benign) == 0
            and len(np.unique(cancer)) < _MOST_GRADES
            and benign[0] not in cancer
        ):
            raise InputError(
                f"the feature {name} is the same as the source's lesion labels",
                "Remove it from the feature files, or name the column `label`.",
            )
