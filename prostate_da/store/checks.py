"""Faults of a study that show only once its exams are stored, sampled or fitted."""

from collections.abc import Sequence

import numpy as np

from prostate_da.adaptation.domains import Domains
from prostate_da.errors import Finding, InputError, listed, raise_errors
from prostate_da.features.recipe import FeaturePlan
from prostate_da.model.drift import usual_profile
from prostate_da.model.prior_inputs import TRUE_ADC, prior_errors
from prostate_da.store.cache import LabelledExam, StoredExam

_MOST_GRADES = 10


def require_same_features(exams: Sequence[StoredExam]) -> None:
    names = {name for exam in exams for name in exam.table_names}
    raise_errors(
        [
            Finding(
                "error",
                f"its features lack {listed(sorted(missing))}, which other exams have",
                "Give every exam the same features, under the same names.",
                exam.case,
            )
            for exam in exams
            if (missing := names.difference(exam.table_names))
        ]
    )


def require_both_classes(source: Sequence[LabelledExam]) -> None:
    cancer = sum(each.cancer_voxels for each in source)
    voxels = sum(each.exam.voxels for each in source)
    if not 0 < cancer < voxels:
        raise InputError(
            f"{cancer:,} of the {voxels:,} mask voxels of the {len(source)} labelled source exams "
            "are cancer; expected both cancer and benign voxels",
            "Check the source's lesions column, and lesion_labels in the settings.",
        )


def require_no_label_column(domains: Domains) -> None:
    """Labels left among precomputed features would carry the target's labels into its maps."""
    table, labels = domains.training.table, domains.training.labels
    for name, benign, cancer in zip(domains.names, table[~labels].T, table[labels].T, strict=True):
        if (
            np.ptp(benign) == 0
            and len(np.unique(cancer)) < _MOST_GRADES
            and benign[0] not in cancer
        ):
            raise InputError(
                f"the feature {name} is the same as the source's lesion labels",
                "Remove it from the feature files, or name the column `label`.",
            )


def require_fit_for_prior(
    source: Sequence[StoredExam], target: Sequence[StoredExam], plan: FeaturePlan
) -> None:
    """The target's ADC may be in any units, if a correction has brought them to the source's."""
    of_target = usual_profile([exam.profile for exam in target]) if plan.rescales_adc else TRUE_ADC
    sides = (source, plan.for_source(), TRUE_ADC), (target, plan, of_target)
    raise_errors(
        [
            error.located(case=exam.case)
            for exams, own, expected in sides
            for exam in exams
            for error in prior_errors(exam.profile, exam.voxels * exam.voxel_mm3, own, expected)
        ]
    )
