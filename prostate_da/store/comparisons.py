"""Fitting and applying the models that the report sets beside a run's own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from prostate_da.adaptation.settings import FitSettings
from prostate_da.exams.features import feature_table
from prostate_da.exams.preparing import PreparedExam
from prostate_da.features.recipe import FeaturePlan, FeatureRecipe
from prostate_da.model.comparisons import FeatureCountModels, feature_count_models
from prostate_da.model.fit import Fit
from prostate_da.model.model import Model
from prostate_da.parallel import map_exams
from prostate_da.progress import progress
from prostate_da.store.plans import with_recipe
from prostate_da.store.study import StoredStudy

RESULT = "this run"
PAPER_RECIPE = "paper recipe"


@dataclass(frozen=True)
class Comparisons:
    """`labelled_counts` has, by model, how many target patients it trained on, if the run did."""

    models: dict[str, Model]
    count_models: FeatureCountModels | None = None
    labelled_counts: dict[str, int] = field(default_factory=dict)


def fit_comparisons(
    study: StoredStudy,
    fit: Fit,
    settings: FitSettings,
    paper_settings: FitSettings,
    paper_features: FeatureRecipe,
    scheduler: str | None,
) -> Comparisons:
    recipe = replace(paper_features, spacing_mm=study.plan.recipe.spacing_mm)
    paper = replace(study, plan=with_recipe(study.plan, recipe))
    fits: list[Callable[[], Any]] = [
        lambda: paper.fit(paper_settings, scheduler).model,
        lambda: study.baselines(fit, settings, scheduler),
        lambda: feature_count_models(fit, settings),
    ]
    with progress("Fitting the comparisons"):
        paper_model, baselines, count_models = map_exams(lambda job: job(), fits, None)
        models, counts = {RESULT: fit.model, **baselines, PAPER_RECIPE: paper_model}, {}
        if patients := sorted({each.exam.patient for each in study.also_trained}):
            for count in sorted({thirds * len(patients) // 3 for thirds in range(3)}):
                fewer = [e for e in study.also_trained if e.exam.patient in patients[:count]]
                name = f"{count} labelled"
                models[name] = replace(study, also_trained=fewer).fit(settings, scheduler).model
                counts[name] = count
            counts[RESULT] = len(patients)
    return Comparisons(models, count_models, counts)


def probabilities(
    models: dict[str, Model], exam: PreparedExam, plan: FeaturePlan, table: np.ndarray
) -> dict[str, np.ndarray]:
    """Each model's map. `table` has the features of `plan`, and serves every model that it can."""
    tables, maps = {plan: table}, {}
    for name, model in models.items():
        own = plan if replace(model.plan, names=plan.names) == plan else model.plan
        if own not in tables:
            tables[own] = feature_table(exam, own)
        maps[name] = model.probability(tables[own], own.names, exam.anatomy)
    return maps
