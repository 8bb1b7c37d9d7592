"""What the report sets beside a run. None of it has a say in the run's own model."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from prostate_da.model.classifiers import CLASSIFIERS, fit_logistic
from prostate_da.model.fit import Fit
from prostate_da.model.model import Model
from prostate_da.model.selection import label_blind_order
from prostate_da.model.settings import FitSettings

ORDERS = ("most_stable", "least_stable", "random")
_SHARES_KEPT = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)
_CURVE_TRAINING_VOXELS = 6000


def all_feature_models(fit: Fit, settings: FitSettings) -> dict[str, Model]:
    """The run's features, classifier and spatial step, with no selection."""
    domains, training = fit.domains, fit.domains.training
    scorer = CLASSIFIERS[settings.classifier](training.table, training.labels, settings.seed)
    scaled = replace(
        fit.model,
        plan=replace(fit.model.plan, names=domains.names),
        target_map=domains.target_scaling,
        scorer=scorer,
    )
    scanners = [each.exam.scanner for each in domains.source_exams]
    commonest = scanners.index(Counter(scanners).most_common(1)[0][0])
    unadapted = replace(scaled, target_map=domains.source_scalings[commonest])
    if scaled.atlas_step and fit.source_atlas:
        unadapted = replace(
            unadapted, atlas_step=replace(scaled.atlas_step, atlas=fit.source_atlas)
        )
    models = {"no adaptation": unadapted}
    if settings.adaptation != "none":
        models["scaling, all features"] = scaled
    return models


@dataclass(frozen=True, eq=False)
class FeatureCountModels:
    """Linear models of the first k features of each order, as weights on unscaled target rows."""

    ks: list[int]
    weights: np.ndarray  # (features, orders × ks)


def feature_count_models(fit: Fit, settings: FitSettings) -> FeatureCountModels:
    count = len(fit.domains.names)
    ks = sorted({max(1, round(share * count)) for share in _SHARES_KEPT})
    rng = np.random.default_rng([settings.seed, 4])
    training = fit.domains.training.subset(_CURVE_TRAINING_VOXELS, rng, settings.cancer_share)
    weights = np.zeros((count, len(ORDERS), len(ks)))
    for row, method in enumerate(ORDERS):
        order = label_blind_order(method, fit.ranking, settings.seed)
        for place, k in enumerate(ks):
            columns = np.sort(order[:k])
            scorer = fit_logistic(training.table[:, columns], training.labels, settings.seed)
            weights[columns, row, place] = scorer.weights
    scale = fit.domains.target_scaling.scale
    return FeatureCountModels(ks, weights.reshape(count, -1) / scale[:, None])
