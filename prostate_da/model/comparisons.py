"""What the report sets beside a run. None of it has a say in the run's own model."""

from dataclasses import dataclass, replace

import numpy as np

from prostate_da.adaptation.affine import AffineMap
from prostate_da.adaptation.domains import Domains
from prostate_da.adaptation.learners import LEARNERS, LIMIT_IN_SD, fit_logistic
from prostate_da.adaptation.selection import label_blind_order
from prostate_da.adaptation.settings import FitSettings
from prostate_da.model.fit import Fit
from prostate_da.model.model import Model

ORDERS = ("most_stable", "least_stable", "random")
_SHARES_KEPT = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)
_CURVE_TRAINING_VOXELS = 6000


def all_feature_models(model: Model, domains: Domains, settings: FitSettings) -> dict[str, Model]:
    """The model's learner, prior and calibration, with no corrections and no selection.

    `domains` are of uncorrected images.
    """
    training = domains.training
    scorer = LEARNERS[settings.classifier](training.table, training.labels, settings.seed)
    classifier = replace(model.classifier, features=domains.names, scorer=scorer)
    plan = replace(model.plan, names=domains.names, corrections=())
    scalings = {"no adaptation": domains.unadapted_scaling, "ComBat": domains.combat_scaling()}
    if settings.adaptation not in ("none", "combat"):
        scalings["scaling, all features"] = domains.target_scaling
    return {
        name: replace(model, plan=plan, classifier=replace(classifier, scaling=scaling))
        for name, scaling in scalings.items()
    }


@dataclass(frozen=True, eq=False)
class FeatureCountModels:
    """Linear models of the first k features of each order."""

    ks: list[int]
    scaling: AffineMap
    weights: np.ndarray  # (features, orders × ks)

    def scores(self, table: np.ndarray) -> np.ndarray:
        """A row for each model, from target rows that are clipped as its training rows were."""
        return (self.scaling.apply(table).clip(-LIMIT_IN_SD, LIMIT_IN_SD) @ self.weights).T


def feature_count_models(fit: Fit, settings: FitSettings) -> FeatureCountModels:
    domains = fit.adapted.domains
    count = len(domains.names)
    ks = sorted({max(1, round(share * count)) for share in _SHARES_KEPT})
    rng = settings.rng("curve")
    training = domains.training.subset(_CURVE_TRAINING_VOXELS, rng, settings.cancer_share)
    weights = np.zeros((count, len(ORDERS), len(ks)))
    for row, method in enumerate(ORDERS):
        order = label_blind_order(method, fit.adapted.ranking, settings)
        for step, k in enumerate(ks):
            columns = np.sort(order[:k])
            scorer = fit_logistic(training.table[:, columns], training.labels, settings.seed)
            weights[columns, row, step] = scorer.weights
    return FeatureCountModels(ks, domains.target_scaling, weights.reshape(count, -1))
