"""Which exams and features a study uses, settled before any feature is computed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from prostate_da.errors import Finding, InputError, listed, raise_errors
from prostate_da.exams.hashes import HashedRecord, hash_record
from prostate_da.features.corrections import Correction
from prostate_da.features.extract import feature_names
from prostate_da.features.recipe import FeaturePlan, FeatureRecipe
from prostate_da.manifest.checks import (
    partly_labelled,
    quick_findings,
    shared_patients,
    study_sequences,
)
from prostate_da.manifest.records import ExamRecord
from prostate_da.parallel import map_exams
from prostate_da.segmentation.blank_masks import fill_masks


@dataclass(frozen=True)
class Study:
    """The exams of a run, each with a mask, and checked as far as their rows allow."""

    source: list[HashedRecord]
    target: list[HashedRecord]
    plan: FeaturePlan
    findings: list[Finding]


def plan_study(
    source: Sequence[ExamRecord],
    target: Sequence[ExamRecord],
    sequences: Sequence[str] | None,
    recipe: FeatureRecipe,
    scheduler: str | None = None,
    cache: Path | None = None,
) -> Study:
    """Exams with no mask are segmented here, into `cache`."""
    findings = shared_patients(source, target)
    raise_errors(findings)
    if unlabelled := [record.case for record in source if not record.labelled]:
        is_all = len(unlabelled) == len(source)
        message = (
            f"{len(unlabelled)} of {len(source)} source exams have no labels: {listed(unlabelled)}"
        )
        remedy = "To train on them, put a lesion mask, or `none` if benign, in the lesions column."
        findings.append(Finding("error" if is_all else "warning", message, remedy))
    # Sorted, so that the order of a manifest's rows changes nothing.
    source = sorted((each for each in source if each.labelled), key=lambda each: each.case)
    records = [*source, *sorted(target, key=lambda each: each.case)]
    findings += quick_findings(records) + partly_labelled(records[len(source) :])
    raise_errors(findings)
    plan = plan_features(records, sequences, recipe, findings)
    records = fill_masks(records, cache, scheduler)
    hashing = partial(hash_record, sequences=plan.sequences)
    hashed = map_exams(hashing, records, "Checking files", scheduler)
    return Study(hashed[: len(source)], hashed[len(source) :], plan, findings)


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
    return _plan(sequences, recipe)


def with_recipe(plan: FeaturePlan, recipe: FeatureRecipe) -> FeaturePlan:
    """The plan for the same exams by another recipe."""
    return _plan(plan.sequences, recipe) if plan.sequences else plan


def with_corrections(
    plan: FeaturePlan, of_source: Sequence[Correction], of_target: Sequence[Correction]
) -> FeaturePlan:
    """The plan for the target, without the features of any sequence that is left out."""
    own = tuple(each for each in of_target if each.sequence in plan.sequences)
    if not (kept := [name for name in plan.sequences if Correction(name, "left out") not in own]):
        return plan
    return replace(
        plan,
        names=_plan(kept, plan.recipe).names,
        corrections=own,
        source_corrections=tuple(each for each in of_source if each.sequence in kept),
    )


def _plan(sequences: Sequence[str], recipe: FeatureRecipe) -> FeaturePlan:
    # Sorted as features from files are, so that ours give the same model when fed back.
    names = sorted(feature_names(sequences, recipe))
    return FeaturePlan(tuple(sequences), recipe, tuple(names))


def require_column(records: Sequence[ExamRecord], column: str, reason: str) -> None:
    if lacking := [record.case for record in records if getattr(record, column) is None]:
        raise InputError(
            f"{reason}, but the {column} column is blank for {listed(lacking)}",
            "Fill it in for every exam.",
        )
