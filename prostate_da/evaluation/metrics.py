"""The numbers and curves that need labels. One method's voxels are in memory at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from prostate_da.evaluation.bootstrap import (
    FEWEST_PATIENTS,
    Resampled,
    draw_patients,
    ratio_of_sums,
)
from prostate_da.evaluation.calibration import calibration_curve, calibration_summary, cancer_rate
from prostate_da.evaluation.exam_results import ExamResult, Patients, by_patient
from prostate_da.evaluation.lesions import Detections, froc, lesion_average_precision
from prostate_da.evaluation.roc import (
    Curve,
    PairCounts,
    SortedScores,
    auc,
    average_precision,
    class_volumes,
    roc_curve,
)

POOLED_CURVE_STEPS = 200
PATIENT_CURVE_STEPS = 30
FALSE_POSITIVES_PER_EXAM = (0.25, 0.5, 1.0, 2.0)
NOT_PROBABILITIES = "the scores are not probabilities: some lie outside 0 to 1"
NO_CANCER = "no voxel is labelled as cancer"

Json = dict[str, Any]
PatientScores = list[list[SortedScores]]


@dataclass
class CohortResult:
    """`patients` holds each labelled patient's own results."""

    metrics: Json = field(default_factory=dict)
    patients: dict[str, Json] = field(default_factory=dict)
    curve_of_method: dict[str, Curve] = field(default_factory=dict)
    curve_of_patient: dict[str, Curve] = field(default_factory=dict)
    calibration: Curve | None = None
    froc: Curve | None = None


def measure_cohort(
    labelled: Sequence[ExamResult],
    zone_name: Callable[[int], str],
    *,
    threshold_is_default: bool = False,
) -> CohortResult:
    """A default threshold is one for probabilities, and gives no rates on any other scale."""
    patients = by_patient(labelled)
    is_on_scale = _are_probabilities(patients) or not threshold_is_default
    threshold = labelled[0].threshold if is_on_scale else None
    weights = draw_patients(len(patients))
    cohort = CohortResult()
    _add_methods(cohort, patients, weights, threshold)
    _add_lesions(cohort, patients)
    cohort.metrics["zones"] = [
        {"zone": zone, "name": zone_name(zone), **_zone_results(patients, zone, threshold)}
        for zone in sorted({zone for exam in labelled for zone in exam.zones})
    ]
    return cohort


def _add_methods(
    cohort: CohortResult, patients: Patients, weights: np.ndarray, threshold: float | None
) -> None:
    methods: list[Json] = []
    for name in _first_exam(patients).methods:
        scores = _load(patients, name)
        pairs = PairCounts.of(scores)
        pooled, mean = pairs.pooled_auc(weights), pairs.mean_auc(weights)
        if not methods:
            result_pooled, result_mean = pooled, mean
            _add_voxel_details(cohort, patients, scores, pairs)
            _add_rates(cohort, scores, weights, threshold)
        together = _pooled(scores)
        why = _why_no_auc(pairs)
        methods.append(
            {
                "name": name,
                "auc_pooled": _estimate(pooled, why),
                "auc_per_patient": _estimate(mean, why),
                "average_precision": average_precision(together),
                "gain_pooled": _estimate(result_pooled - pooled, why) if methods else None,
                "gain_per_patient": _estimate(result_mean - mean, why) if methods else None,
            }
        )
        if pooled.value is not None:
            cohort.curve_of_method[name] = roc_curve(together, POOLED_CURVE_STEPS)
        del scores, together  # Before the next method's are loaded.
    cohort.metrics |= {
        "voxel_auc_pooled": result_pooled.value,
        "voxel_auc_per_patient": result_mean.value,
        "bootstrap_draws": len(weights) - 1,
        "methods": methods,
    }


def _add_voxel_details(
    cohort: CohortResult, patients: Patients, scores: PatientScores, pairs: PairCounts
) -> None:
    """What is measured for the result alone, and not for the methods compared with it."""
    exams, aucs = _pooled(scores), pairs.patient_aucs()
    cohort.metrics["labelled"] = {"exams": len(exams), **_counts(scores)}
    for row, (patient, own) in enumerate(zip(patients, scores, strict=True)):
        cohort.patients[patient] = {
            "cancer_voxels": sum(len(exam.positives) for exam in own),
            "auc": aucs[row],
        }
        if aucs[row] is not None:
            cohort.curve_of_patient[patient] = roc_curve(own, PATIENT_CURVE_STEPS)
    if _are_probabilities(patients):
        cohort.calibration = calibration_curve(exams)
        cohort.metrics["calibration"] = {**calibration_summary(exams), "reason": None}
    else:
        cohort.metrics["calibration"] = {"reason": NOT_PROBABILITIES}


def _add_rates(
    cohort: CohortResult, scores: PatientScores, weights: np.ndarray, threshold: float | None
) -> None:
    rates = _rates(scores, threshold)
    cohort.metrics["at_threshold"] = _rate_estimates(rates, weights)
    for row, own in enumerate(cohort.patients.values()):
        own |= {name: _share(above[row], below[row]) for name, (above, below) in rates.items()}


def _add_lesions(cohort: CohortResult, patients: Patients) -> None:
    if not _are_probabilities(patients):
        cohort.metrics["lesions"] = {"reason": NOT_PROBABILITIES}
        return
    exams: list[Detections] = []
    peaks, has_cancer = [], []
    for patient, results in patients.items():
        own = [exam.detections[exam.methods[0]] for exam in results]
        exams += own
        peaks.append(max((c.score for exam in results for c in exam.candidates), default=0))
        has_cancer.append(any(exam.lesions for exam in own))
        cohort.patients[patient] |= _lesion_counts(own)
    if not any(has_cancer):
        cohort.metrics["lesions"] = {"reason": NO_CANCER}
        return
    cohort.froc = curve = froc(exams)
    cohort.metrics["lesions"] = {
        **_lesion_counts(exams),
        "average_precision": lesion_average_precision(exams),
        "patient_auroc": auc(np.array(peaks), np.array(has_cancer)),
        "patient_auroc_reason": "every patient has cancer" if all(has_cancer) else None,
        "sensitivity_at_false_positives_per_exam": {
            f"{most:g}": float(
                curve["sensitivity"][curve["false_positives_per_exam"] <= most].max(initial=0)
            )
            for most in FALSE_POSITIVES_PER_EXAM
        },
        "reason": None,
    }


def _zone_results(patients: Patients, zone: int, threshold: float | None) -> Json:
    in_zone = by_patient(e for exams in patients.values() for e in exams if zone in e.zones)
    scores = _load(in_zone, _first_exam(in_zone).methods[0], zone)
    pairs, weights = PairCounts.of(scores), draw_patients(len(in_zone))
    return {
        **_counts(scores),
        "auc_pooled": _estimate(pairs.pooled_auc(weights), _why_no_auc(pairs)),
        "auc_per_patient": _estimate(pairs.mean_auc(weights), _why_no_auc(pairs)),
        **_rate_estimates(_rates(scores, threshold), weights),
    }


def _are_probabilities(patients: Patients) -> bool:
    return all(exam.is_probability for exams in patients.values() for exam in exams)


def _first_exam(patients: Patients) -> ExamResult:
    return next(iter(patients.values()))[0]


def _load(patients: Patients, method: str, zone: int | None = None) -> PatientScores:
    return [[exam.sorted_scores(method, zone) for exam in exams] for exams in patients.values()]


def _pooled(patients: PatientScores) -> list[SortedScores]:
    return [exam for exams in patients for exam in exams]


def _counts(patients: PatientScores) -> Json:
    cancer, benign = np.array([class_volumes(own) for own in patients]).T
    exams = _pooled(patients)
    return {
        "patients": len(patients),
        "patients_with_cancer": int(np.count_nonzero(cancer)),
        "patients_with_auc": int(np.count_nonzero(cancer * benign)),
        "voxels": sum(len(exam.positives) + len(exam.negatives) for exam in exams),
        "cancer_voxels": sum(len(exam.positives) for exam in exams),
        "cancer_rate": cancer_rate(exams),
    }


def _lesion_counts(exams: Sequence[Detections]) -> Json:
    return {
        "lesions": sum(exam.lesions for exam in exams),
        "lesions_found": sum(len(exam.hits) for exam in exams),
        "false_positives": sum(len(exam.false_alarms) for exam in exams),
    }


def _rates(patients: PatientScores, threshold: float | None) -> dict[str, tuple[np.ndarray, ...]]:
    """Each rate's numerator and denominator, as volumes by patient."""
    if threshold is None:
        return {}
    cancer, benign = np.array([class_volumes(own) for own in patients]).T
    flagged = [[exam.at_or_above(threshold) for exam in own] for own in patients]
    hits, false_alarms = np.array([class_volumes(own) for own in flagged]).T
    return {
        "sensitivity": (hits, cancer),
        "specificity": (benign - false_alarms, benign),
        "dice": (2 * hits, cancer + hits + false_alarms),
    }


def _rate_estimates(rates: dict[str, tuple[np.ndarray, ...]], weights: np.ndarray) -> Json:
    why = {
        "sensitivity": NO_CANCER,
        "specificity": "every voxel is labelled as cancer",
        "dice": "no voxel is labelled as cancer or reaches the threshold",
    }
    if not rates:
        reason = "the scores are not probabilities, and no threshold was given"
        return {name: {"value": None, "interval": None, "reason": reason} for name in why}
    return {
        name: _estimate(ratio_of_sums(above, below, weights), why[name])
        for name, (above, below) in rates.items()
    }


def _share(above: float, below: float) -> float | None:
    return float(above / below) if below else None


def _why_no_auc(pairs: PairCounts) -> str:
    if not pairs.positives.any():
        return NO_CANCER
    if not pairs.negatives.any():
        return "every voxel is labelled as cancer"
    return "no patient has both cancer and benign voxels"


def _estimate(statistic: Resampled, why_undefined: str) -> Json:
    """A value and its 95% interval, with the reason if either is missing."""
    if statistic.value is None:
        return {"value": None, "interval": None, "reason": why_undefined}
    if interval := statistic.interval():
        return {"value": statistic.value, "interval": list(interval), "reason": None}
    reason = "the value does not vary between patients"
    if statistic.patients < FEWEST_PATIENTS:
        reason = f"an interval needs {FEWEST_PATIENTS} patients; this rests on {statistic.patients}"
    return {"value": statistic.value, "interval": None, "reason": reason}
