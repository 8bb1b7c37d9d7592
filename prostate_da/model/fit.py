"""From an adapted classifier to a model for images, calibrated on whole source exams."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from prostate_da.adaptation.calibration import Calibrated, Scores, calibrate
from prostate_da.adaptation.fitting import Adapted
from prostate_da.adaptation.settings import FitSettings
from prostate_da.errors import Finding
from prostate_da.features.profile import Profile
from prostate_da.features.recipe import FeaturePlan
from prostate_da.model.drift import scanner_findings, usual_profile
from prostate_da.model.model import SMOOTHING_MM, Model, Origin
from prostate_da.model.scanner_change import correction_findings

_HIGHEST_THRESHOLD = 0.99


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


def calibrated_fit(
    adapted: Adapted,
    source_scores: list[Scores],
    source_profiles: Sequence[Profile],
    target_profiles: Sequence[Profile],
    plan: FeaturePlan,
    origin: Origin,
    settings: FitSettings,
) -> Fit:
    calibrated = calibrate(adapted, source_scores, settings.cancer_rate)
    model = Model(
        replace(plan, names=adapted.classifier.reads),
        adapted.classifier,
        SMOOTHING_MM * settings.spatial,
        calibrated.calibration,
        min(float(f"{calibrated.threshold:.2g}"), _HIGHEST_THRESHOLD),
        usual_profile(target_profiles),
        replace(origin, calibrated=calibrated.confirmed),
    )
    unlike = scanner_findings(
        usual_profile(source_profiles), model.usual_profile, plan.all_corrections
    )
    unlike += correction_findings(plan)
    findings = adapted.findings + unlike + calibrated.findings
    return Fit(model, adapted, calibrated, findings, source_scores)
