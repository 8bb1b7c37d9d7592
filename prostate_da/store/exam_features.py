"""One exam's features, from its manifest row."""

from collections.abc import Sequence

import numpy as np

from prostate_da.errors import Finding, InputError, located
from prostate_da.exams.exam import Exam, ExamFeatures
from prostate_da.exams.loading import load_exam
from prostate_da.features.extract import Scans, extract_features
from prostate_da.features.profile import Profile, image_profile, table_profile
from prostate_da.features.recipe import FeaturePlan
from prostate_da.manifest.records import ExamRecord


def compute_features(record: ExamRecord, plans: Sequence[FeaturePlan]) -> list[ExamFeatures]:
    """The features of each plan. The plans share their sequences, which are read once."""
    with located(case=record.case):
        if not plans[0].sequences:
            return [_precomputed(record, plan) for plan in plans]
        exam = load_exam(record, plans[0].sequences)
        profile = image_profile(_scans(exam), plans[0].recipe.spacing_mm)
        return [_extracted(exam, plan, profile) for plan in plans]


def _scans(exam: Exam) -> Scans:
    anatomy = exam.anatomy
    spacing_mm = anatomy.grid.spacing_mm
    return Scans(exam.images, anatomy.mask, spacing_mm, anatomy.zones, exam.dce, exam.dce_times_s)


def _extracted(exam: Exam, plan: FeaturePlan, profile: Profile) -> ExamFeatures:
    findings = list(exam.findings)
    table = extract_features(_scans(exam), plan.recipe, plan.names, findings)
    if not np.isfinite(table).all():
        name = plan.names[int(np.isfinite(table).all(axis=0).argmin())]
        raise InputError(
            f"feature {name} is too large to store, expected image values of an ordinary size",
            "Check that this sequence is an MR image and that its file is intact.",
        )
    return ExamFeatures(exam.anatomy, plan.names, table, profile, exam.b_value, findings)


def _precomputed(record: ExamRecord, plan: FeaturePlan) -> ExamFeatures:
    from prostate_da.store.feature_files import read_feature_file  # It loads pandas.

    findings: list[Finding] = []
    anatomy, names, table = read_feature_file(record, plan.names, findings)
    return ExamFeatures(anatomy, names, table, table_profile(list(names), table), None, findings)
