"""A fitted model: all that is needed to map an exam of the target scanner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prostate_da.adaptation.affine import AffineMap
from prostate_da.exams.exam import Anatomy
from prostate_da.features.profile import Profile
from prostate_da.features.recipe import FeaturePlan
from prostate_da.model.atlas import AtlasStep
from prostate_da.model.calibration import Calibration, calibration_terms, sigmoid
from prostate_da.model.scorer import Scorer

_BATCH_ROWS = 8192


@dataclass(frozen=True)
class Origin:
    """The scanners and the protocol that a model was made for."""

    source_scanners: list[str]
    target_scanners: list[str]
    target_b_values: list[float]
    source_simulated: bool


@dataclass(frozen=True, eq=False)
class Model:
    """`plan.names` are the selected features, in the order that `target_map` takes them."""

    plan: FeaturePlan
    target_map: AffineMap
    scorer: Scorer
    calibration: Calibration
    threshold: float
    usual_profile: Profile
    origin: Origin
    atlas_step: AtlasStep | None = None

    @property
    def whole_plan(self) -> FeaturePlan:
        """The selected features, and any others that the atlas step reads."""
        others = self.atlas_step.features.names if self.atlas_step else ()
        return replace(self.plan, names=tuple(dict.fromkeys((*self.plan.names, *others))))

    def probability(self, table: np.ndarray, names: Sequence[str], anatomy: Anatomy) -> np.ndarray:
        """The probability of cancer for each row of one exam's table, whose columns are `names`."""
        columns = [names.index(name) for name in self.plan.names]
        spatial = self.calibration.spatial
        terms = exam_terms(table, anatomy, columns, self.target_map, self.scorer, spatial=spatial)
        log_odds = self.calibration.log_odds(terms)
        if self.atlas_step:
            log_odds = self.atlas_step.refined(log_odds, table, names, anatomy)
        return sigmoid(log_odds).astype(np.float32)


def exam_terms(
    table: np.ndarray,
    anatomy: Anatomy,
    columns: Sequence[int] | np.ndarray,
    scaling: AffineMap,
    scorer: Scorer,
    *,
    spatial: bool,
) -> np.ndarray:
    """The calibration's terms for each row of one exam's table."""
    batches = (table[start : start + _BATCH_ROWS] for start in range(0, len(table), _BATCH_ROWS))
    scores = [scorer.log_odds(scaling.apply(batch.take(columns, axis=1))) for batch in batches]
    return calibration_terms(np.concatenate(scores), anatomy, spatial=spatial)
