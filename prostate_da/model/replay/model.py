"""A model of format 1 or 2, read from its file."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from prostate_da.adaptation.classifier import Calibration
from prostate_da.adaptation.scorer import sigmoid
from prostate_da.exams.exam import Anatomy, ExamFeatures
from prostate_da.features.recipe import FeatureRecipe
from prostate_da.manifest.records import ExamRecord
from prostate_da.model.file import ModelFile
from prostate_da.model.model import Model
from prostate_da.model.replay.atlas import Atlas, AtlasFeatures, AtlasStep
from prostate_da.model.replay.calibration import SpatialCalibration
from prostate_da.model.replay.features import version_1_features, version_1_names

# The file's format, and the version of its features.
REPLAYED_VERSIONS = (1, 1), (2, 1)


@dataclass(frozen=True, eq=False)
class ReplayedModel(Model):
    correct_bias: bool
    spatial_calibration: SpatialCalibration
    atlas_step: AtlasStep | None

    def features_of(self, record: ExamRecord) -> ExamFeatures:
        if not self.plan.sequences:
            return super().features_of(record)
        return version_1_features(record, self.plan, correct_bias=self.correct_bias)

    def probability(self, table: np.ndarray, names: Sequence[str], anatomy: Anatomy) -> np.ndarray:
        log_odds = self.spatial_calibration.log_odds(
            self.classifier.log_odds(table, names), anatomy
        )
        if self.atlas_step:
            log_odds = self.atlas_step.refined(log_odds, table, names, anatomy)
        return sigmoid(log_odds).astype(np.float32)


def replayed_model(file: ModelFile) -> ReplayedModel:
    document = file.document
    recipe, calibration = dict(document["recipe"]), document["calibration"]
    correct_bias = recipe.pop("correct_bias")
    model = file.model_with(FeatureRecipe(**recipe), Calibration(slope=1, intercept=0))
    atlas_step = _atlas_step(file) if document.get("atlas_step") else None
    names = model.plan.names + (atlas_step.features.names if atlas_step else ())
    plan = replace(model.plan, names=tuple(dict.fromkeys(names)))
    file.require_known(plan, version_1_names(plan.sequences, plan.recipe))
    # These formats have no flag, but only a fitted calibration has a range of peaks.
    origin = replace(model.origin, calibrated=any(calibration["peak_range"]))
    return ReplayedModel(
        **vars(replace(model, plan=plan, origin=origin)),
        correct_bias=correct_bias,
        spatial_calibration=SpatialCalibration(
            tuple(calibration["weights"]), calibration["bias"], tuple(calibration["peak_range"])
        ),
        atlas_step=atlas_step,
    )


def _atlas_step(file: ModelFile) -> AtlasStep:
    names = file.document["atlas_step"]
    return AtlasStep(
        AtlasFeatures(tuple(names["places"]), tuple(names["looks"])),
        Atlas(*(file.array(f"atlas/{each.name}", np.float32) for each in fields(Atlas))),
        file.array("atlas/evidence_weights"),
        file.array("atlas/spread_weights"),
    )
