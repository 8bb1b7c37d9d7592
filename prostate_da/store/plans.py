"""What a set of exams has in common, and so which features a study of them uses."""

from collections.abc import Sequence

from prostate_da.errors import Finding, InputError, listed, raise_errors
from prostate_da.features.extract import feature_names, needs_zones
from prostate_da.features.recipe import FeaturePlan, FeatureRecipe
from prostate_da.manifest.checks import study_sequences
from prostate_da.manifest.records import ExamRecord


def plan_features(
    records: Sequence[ExamRecord],
    wanted_sequences: Sequence[str] | None,
    recipe: FeatureRecipe,
    findings: list[Finding],
) -> FeaturePlan:
    if any(record.features for record in records):
        require_column(records, "features", "other exams have features computed elsewhere")
        return FeaturePlan((), recipe, ())
    sequences, found = study_sequences(records, wanted_sequences)
    raise_errors(found)
    findings += found
    without_zones = [record.case for record in records if not record.zones]
    if recipe.context and 0 < len(without_zones) < len(records):
        message = f"the zone is not used as a feature, as it is missing in {listed(without_zones)}"
        findings.append(Finding("note", message))
    return _plan(sequences, recipe, zones=not without_zones)


def with_recipe(plan: FeaturePlan, recipe: FeatureRecipe) -> FeaturePlan:
    """The plan for the same exams by another recipe."""
    return _plan(plan.sequences, recipe, zones=needs_zones(plan.names)) if plan.sequences else plan


def _plan(sequences: Sequence[str], recipe: FeatureRecipe, *, zones: bool) -> FeaturePlan:
    # Sorted as features from files are, so that ours give the same model when fed back.
    names = sorted(feature_names(sequences, recipe, zones=zones))
    return FeaturePlan(tuple(sequences), recipe, tuple(names))


def require_column(records: Sequence[ExamRecord], column: str, reason: str) -> None:
    if lacking := [record.case for record in records if getattr(record, column) is None]:
        raise InputError(
            f"{reason}, but the {column} column is blank for {listed(lacking)}",
            "Fill it in for every exam.",
        )
