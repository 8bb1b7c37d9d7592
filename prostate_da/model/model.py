"""A fitted model: all that is needed to map an exam of the target scanner."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from prostate_da.adaptation.classifier import Calibration, Classifier
from prostate_da.adaptation.scorer import logit, sigmoid
from prostate_da.errors import InputError, located, raise_errors
from prostate_da.exams.exam import Anatomy, ExamFeatures
from prostate_da.exams.features import compute_features
from prostate_da.exams.in_memory import exam_record, nibabel_image, of_argument
from prostate_da.features.profile import Profile
from prostate_da.features.recipe import FeaturePlan
from prostate_da.features.smoothing import MaskSmoother
from prostate_da.manifest.records import ExamRecord
from prostate_da.model.drift import drift_findings, drift_of
from prostate_da.model.prior_inputs import prior_errors
from prostate_da.segmentation.gland_file import with_mask

# About the error of a lesion's outline, and a third of the smallest lesion that matters.
SMOOTHING_MM = 1.75


@dataclass(frozen=True)
class Origin:
    """The scanners and the protocol that a model was made for.

    It is `calibrated` once held-out source patients have set its probabilities.
    """

    source_scanners: list[str]
    target_scanners: list[str]
    target_b_values: list[float]
    source_simulated: bool
    calibrated: bool = False


@dataclass(frozen=True, eq=False)
class Model:
    """`plan.names` are the features that it reads. `threshold` is its operating point."""

    plan: FeaturePlan
    classifier: Classifier
    smoothing_mm: float
    calibration: Calibration
    threshold: float
    usual_profile: Profile
    origin: Origin

    def predict(
        self,
        *,
        mask: Any = None,
        b_values: Sequence[float] | None = None,
        dce_times_s: Sequence[float] | None = None,
        **images: Any,
    ) -> Any:
        """The probability map of one exam, as a nibabel image on its T2's grid.

        Images are named as a manifest's columns are: `t2`, `adc`, `dwi`, `dce` or `image_<name>`.
        Each is a path, or a nibabel or SimpleITK image. Doubts about them come as warnings.
        With no `mask`, the gland is segmented. `b_values` and `dce_times_s` describe the volumes
        of a `dwi` and a `dce` that are in memory.
        """
        if not self.plan.sequences:
            raise InputError(
                "the model was trained on features computed elsewhere, so it cannot read images",
                "Use `predict`, with a manifest that has a features column.",
            )
        given = exam_record(images | {"mask": mask}, b_values, dce_times_s)
        with given as record, with_mask(record) as exam:
            features = self.features_of(exam)
        drift = {"": drift_of(features.profile, self.usual_profile)}
        for finding in features.findings + drift_findings(drift):
            if finding.severity == "warning":
                _warn_every_time(str(of_argument(finding)))
        anatomy = features.anatomy
        return nibabel_image(anatomy, self.probability(features.table, features.names, anatomy))

    def features_of(self, record: ExamRecord) -> ExamFeatures:
        features = compute_features(record, self.plan)
        if self.classifier.prior:
            exam = features.profile, features.anatomy.mask_mm3
            with located(case=record.case):
                raise_errors(prior_errors(*exam, self.plan, self.usual_profile))
        return features

    def probability(self, table: np.ndarray, names: Sequence[str], anatomy: Anatomy) -> np.ndarray:
        """The probability of cancer for each row of one exam's table, whose columns are `names`."""
        log_odds = smoothed(self.classifier.log_odds(table, names), anatomy, self.smoothing_mm)
        return self.calibration.probability(log_odds).astype(np.float32)


def _warn_every_time(message: str) -> None:
    """`warnings.warn` shows a text once, which in a loop would hide it for every later patient."""
    user = sys._getframe(2)
    place = user.f_code.co_filename, user.f_lineno, user.f_globals.get("__name__", "")
    warnings.warn_explicit(message, UserWarning, *place)


def smoothed(log_odds: np.ndarray, anatomy: Anatomy, sigma_mm: float) -> np.ndarray:
    """Probabilities are averaged, not log-odds, so that a clear core lifts its margin."""
    if not sigma_mm:
        return log_odds
    smoother = MaskSmoother(anatomy.mask, anatomy.grid.spacing_mm)
    return logit(smoother.mean(sigmoid(log_odds), sigma_mm).astype(float))
