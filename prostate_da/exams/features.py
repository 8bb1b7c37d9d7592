"""One exam's features, for each voxel of its mask."""

import numpy as np

from prostate_da.errors import InputError, located
from prostate_da.exams.exam import ExamFeatures
from prostate_da.exams.preparing import PreparedExam, prepare_exam
from prostate_da.features.extract import extract_features
from prostate_da.features.images import WorkingImages
from prostate_da.features.recipe import FeaturePlan
from prostate_da.manifest.records import ExamRecord


def compute_features(record: ExamRecord, plan: FeaturePlan) -> ExamFeatures:
    exam = prepare_exam(record, plan)
    with located(case=record.case):
        table = feature_table(exam, plan)
    names = plan.names or exam.table_names
    return ExamFeatures(
        exam.anatomy, names, table, exam.profile, exam.b_value, exam.findings, exam.previews()
    )


def feature_table(
    exam: PreparedExam, plan: FeaturePlan, rows: np.ndarray | None = None
) -> np.ndarray:
    """The plan's features at the mask's voxels, or at those `rows` of them."""
    if exam.table is not None:
        columns = [exam.table_names.index(name) for name in plan.names or exam.table_names]
        return (exam.table if rows is None else exam.table[rows]).take(columns, axis=1)
    images = working_images(exam, plan)
    table = extract_features(images, plan.names, normalise=plan.recipe.normalise, rows=rows)
    require_finite(table, plan.names)
    return table


def working_images(exam: PreparedExam, plan: FeaturePlan) -> WorkingImages:
    return WorkingImages(exam.plane, exam.images, exam.curves)


def require_finite(table: np.ndarray, names: tuple[str, ...]) -> None:
    if not np.isfinite(table).all():
        name = names[int(np.isfinite(table).all(axis=0).argmin())]
        raise InputError(
            f"feature {name} is too large to store, expected image values of an ordinary size",
            "Check that this sequence is an MR image and that its file is intact.",
        )
