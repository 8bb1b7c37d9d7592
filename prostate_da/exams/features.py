"""One exam's features, from its manifest row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prostate_da.errors import Finding, InputError, located
from prostate_da.exams.exam import Exam, ExamFeatures
from prostate_da.exams.loading import load_exam
from prostate_da.features.extract import CURVE_NAMES, extract_features
from prostate_da.features.images import Scans, WorkingImages
from prostate_da.features.previews import previews_of
from prostate_da.features.profile import Profile, image_profile, table_profile
from prostate_da.features.recipe import FeaturePlan
from prostate_da.manifest.records import ExamRecord


def compute_features(record: ExamRecord, plans: Sequence[FeaturePlan]) -> list[ExamFeatures]:
    """The features of each plan. The plans share their sequences and spacing."""
    with located(case=record.case):
        if not plans[0].sequences:
            return [_precomputed(record, plan) for plan in plans]
        exam, spacing_mm = load_exam(record, plans[0].sequences), plans[0].recipe.spacing_mm
        curves = any(name in CURVE_NAMES for plan in plans for name in plan.names)
        images = {False: WorkingImages(scans_of(exam), spacing_mm, curves=curves)}
        if any(plan.recipe.register for plan in plans):
            findings: list[Finding] = []
            images[True] = WorkingImages(registered(exam, findings), spacing_mm, curves=curves)
            images[True].findings += findings
        profile, computed = image_profile(images[False]), []
        for plan in plans:
            own = images[plan.recipe.register]
            table = extract_features(own, plan.names, normalise=plan.recipe.normalise)
            computed.append(checked_features(exam, plan.names, table, profile, own))
        return computed


def scans_of(exam: Exam) -> Scans:
    anatomy = exam.anatomy
    return Scans(exam.images, anatomy.mask, anatomy.grid.spacing_mm, exam.dce, exam.dce_times_s)


def registered(exam: Exam, findings: list[Finding]) -> Scans:
    from prostate_da.features.registration import aligned_to_t2  # It loads SimpleITK.

    scans = scans_of(exam)
    images, dce = aligned_to_t2(scans.images, scans.dce, scans.mask, scans.spacing_mm, findings)
    return replace(scans, images=images, dce=dce)


def checked_features(
    exam: Exam, names: tuple[str, ...], table: np.ndarray, profile: Profile, images: WorkingImages
) -> ExamFeatures:
    if not np.isfinite(table).all():
        name = names[int(np.isfinite(table).all(axis=0).argmin())]
        raise InputError(
            f"feature {name} is too large to store, expected image values of an ordinary size",
            "Check that this sequence is an MR image and that its file is intact.",
        )
    previews = previews_of(images)
    findings = [*exam.findings, *images.findings]
    return ExamFeatures(exam.anatomy, names, table, profile, exam.b_value, findings, previews)


def _precomputed(record: ExamRecord, plan: FeaturePlan) -> ExamFeatures:
    from prostate_da.exams.feature_files import read_feature_file  # It loads pandas.

    findings: list[Finding] = []
    anatomy, names, table = read_feature_file(record, plan.names, findings)
    return ExamFeatures(anatomy, names, table, table_profile(list(names), table), None, findings)
