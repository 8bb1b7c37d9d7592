"""What became of a cohort's lesions and of its benign exams, at each exam's own threshold."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from prostate_da.evaluation.exam_results import ExamResult, Patients, all_exams
from prostate_da.evaluation.intervals import Json, ratio_of_sums
from prostate_da.evaluation.methods import NO_LESION
from prostate_da.evaluation.true_lesions import Lesion

# 0.5 mL is the usual least volume of a significant cancer.
SIZE_EDGES_ML = (0.0, 0.5, 2.0, np.inf)
_SIZE_NAMES = ("under 0.5 mL", "0.5 to 2 mL", "2 mL or more")


def lesion_counts(exams: Sequence[ExamResult]) -> Json:
    """By candidates of any score."""
    return {
        "lesions": sum(len(exam.lesions) for exam in exams),
        "lesions_found": sum(len(exam.own_detections.hits) for exam in exams),
        "false_positives": sum(len(exam.own_detections.false_alarms) for exam in exams),
    }


def lesion_results(patients: Patients) -> Json:
    exams = all_exams(patients)
    lesions = [lesion for exam in exams for lesion in exam.lesions]
    sizes = zip(_SIZE_NAMES, pairwise(1000 * edge for edge in SIZE_EDGES_ML), strict=True)
    grades = sorted({lesion.grade for lesion in lesions}, key=lambda grade: grade or np.inf)
    by_size = (
        {"size": name, **_group(patients, lambda e, mm3=mm3: mm3[0] <= e.volume_mm3 < mm3[1])}
        for name, mm3 in sizes
    )
    return {
        **_group(patients, lambda lesion: True),
        "false_positives": lesion_counts(exams)["false_positives"],
        "false_positives_at_threshold": sum(map(_false_positives, exams)),
        "outside_mask": sum(not lesion.share_in_mask for lesion in lesions),
        "by_size": [group for group in by_size if group["lesions"]],
        "by_grade": [
            {"grade": grade, **_group(patients, lambda e, grade=grade: e.grade == grade)}
            for grade in grades
        ],
    }


def benign_results(patients: Patients) -> Json:
    """The exams without a lesion, the most suspicious first."""
    exams = all_exams(patients)
    cancer_scores = np.array([exam.own_detections.highest for exam in exams if exam.lesions])
    rows: list[Json] = [
        {
            "case": exam.case,
            "false_positives": _false_positives(exam),
            "highest_score": exam.own_detections.highest,
            "cancer_exams_outranked": int(np.sum(cancer_scores < exam.own_detections.highest)),
        }
        for exam in exams
        if not exam.lesions
    ]
    false_positives = sum(row["false_positives"] for row in rows)
    return {
        "exams": len(rows),
        "flagged": sum(row["false_positives"] > 0 for row in rows),
        "false_positives": false_positives,
        "false_positives_per_exam": false_positives / len(rows) if rows else None,
        "outranking_cancer": sum(row["cancer_exams_outranked"] > 0 for row in rows),
        "cases": sorted(rows, key=lambda row: -row["highest_score"]),
    }


def _false_positives(exam: ExamResult) -> int:
    return sum(score >= exam.threshold for score in exam.own_detections.false_alarms)


def _group(patients: Patients, belongs: Callable[..., bool]) -> Json:
    """The other lesions are left out, and never taken for benign tissue."""
    groups = [
        [(exam, lesion) for exam in exams for lesion in exam.lesions if belongs(lesion)]
        for exams in patients.values()
    ]

    def by_patient(amount: Callable[[ExamResult, Lesion], float]) -> np.ndarray:
        return np.array([sum(amount(*each) for each in own) for own in groups], float)

    lesions = by_patient(lambda exam, lesion: 1)
    found = by_patient(lambda exam, lesion: bool(lesion.found))
    called = by_patient(lambda exam, lesion: lesion.is_found_at(exam.threshold))
    aucs = by_patient(lambda exam, lesion: lesion.auc or 0)
    with_auc = by_patient(lambda exam, lesion: lesion.auc is not None)
    return {
        "lesions": int(lesions.sum()),
        "lesions_found": int(found.sum()),
        "lesions_found_at_threshold": int(called.sum()),
        "sensitivity_at_threshold": ratio_of_sums(called, lesions, is_counted=True).estimate(
            NO_LESION
        ),
        "auc_per_lesion": ratio_of_sums(aucs, with_auc).estimate("none lies in the mask"),
    }
