"""One exam's features, for each voxel of its mask."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from prostate_da.errors import InputError, located
from prostate_da.exams.exam import Anatomy, ExamFeatures, on_mask
from prostate_da.exams.preparing import PreparedExam, prepare_exam, working_grid
from prostate_da.features.extract import extract_features
from prostate_da.features.recipe import FeaturePlan
from prostate_da.imaging.resample import resample
from prostate_da.imaging.volume import Volume
from prostate_da.manifest.records import ExamRecord


def compute_features(record: ExamRecord, plan: FeaturePlan) -> ExamFeatures:
    exam = prepare_exam(record, plan)
    with located(case=record.case):
        table = feature_table(exam, plan)
    anatomy, names = anatomy_for_maps(exam, plan), plan.names or exam.table_names
    return ExamFeatures(
        anatomy, names, table, exam.profile, exam.b_value, exam.findings, exam.previews()
    )


def anatomy_for_maps(exam: PreparedExam, plan: FeaturePlan) -> Anatomy:
    """With the ADC that describes candidates, and the ceiling of the search beyond the mask."""
    anatomy = exam.anatomy
    if "adc" in exam.images and not plan.rescales_adc:
        adc = exam.plane.blend().of(exam.images["adc"][exam.plane.mask, None])[:, 0]
        anatomy = replace(anatomy, adc=on_mask(anatomy.mask, adc))
    # ADC alone cannot tell cancer from muscle.
    if (
        exam.margin is not None
        and "dwi" in (images := exam.working_images(plan.corrections)).resampled
    ):
        log_odds = Volume(images.diffusion_log_odds(), working_grid(anatomy, exam.plane))
        ceiling = expit(resample(log_odds, anatomy.grid, fill=None)) * exam.margin
        anatomy = replace(anatomy, margin_ceiling=ceiling)
    return anatomy


def feature_table(
    exam: PreparedExam, plan: FeaturePlan, rows: np.ndarray | None = None
) -> np.ndarray:
    """The plan's features at the mask's voxels, or at those `rows` of them."""
    if exam.table is not None:
        columns = [exam.table_names.index(name) for name in plan.names or exam.table_names]
        return (exam.table if rows is None else exam.table[rows]).take(columns, axis=1)
    images = exam.working_images(plan.corrections)
    table = extract_features(images, plan.names, normalise=plan.recipe.normalise, rows=rows)
    require_finite(table, plan.names)
    return table


def require_finite(table: np.ndarray, names: tuple[str, ...]) -> None:
    if not np.isfinite(table).all():
        name = names[int(np.isfinite(table).all(axis=0).argmin())]
        raise InputError(
            f"feature {name} is too large to store, expected image values of an ordinary size",
            "Check that this sequence is an MR image and that its file is intact.",
        )
