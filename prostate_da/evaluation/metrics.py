"""The numbers and curves that need labels. One method's voxels are in memory at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from prostate_da.evaluation.calibration import calibration_curve, calibration_summary, cancer_rate
from prostate_da.evaluation.detection import FALSE_POSITIVES_PER_EXAM, sensitivity_name
from prostate_da.evaluation.exam_results import (
    ExamResult,
    Patients,
    all_exams,
    by_patient,
    load_scores,
)
from prostate_da.evaluation.intervals import DRAWS, Json
from prostate_da.evaluation.lesion_results import benign_results, lesion_counts, lesion_results
from prostate_da.evaluation.lesions import froc
from prostate_da.evaluation.methods import NO_CANCER, Figures, why_no_auc
from prostate_da.evaluation.rates import patient_rates, rate_estimates, rates_at
from prostate_da.evaluation.roc import (
    Curve,
    PairCounts,
    SortedScores,
    average_precision,
    class_volumes,
    roc_curve,
)

POOLED_CURVE_STEPS = 200
PATIENT_CURVE_STEPS = 30
NOT_PROBABILITIES = "the scores are not probabilities: some lie outside 0 to 1"

PatientScores = list[list[SortedScores]]


@dataclass
class CohortResult:
    """`patients` holds each labelled patient's own results."""

    metrics: Json = field(default_factory=dict)
    patients: dict[str, Json] = field(default_factory=dict)
    curve_of_method: dict[str, Curve] = field(default_factory=dict)
    curve_of_patient: dict[str, Curve] = field(default_factory=dict)
    calibration: Curve | None = None
    froc_of_method: dict[str, Curve] = field(default_factory=dict)

    @property
    def froc(self) -> Curve | None:
        return next(iter(self.froc_of_method.values()), None)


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
    cohort = CohortResult()
    _add_methods(cohort, patients, threshold)
    _add_lesions(cohort, patients)
    cohort.metrics["zones"] = [
        {"zone": zone, "name": zone_name(zone), **_zone_results(patients, zone, threshold)}
        for zone in sorted({zone for exam in labelled for zone in exam.zones})
    ]
    return cohort


def _add_methods(cohort: CohortResult, patients: Patients, threshold: float | None) -> None:
    methods: list[Json] = []
    for name in all_exams(patients)[0].methods:
        scores = load_scores(patients, name)
        pairs = PairCounts.of(scores)
        figures = Figures.of(patients, name, pairs)
        if not methods:
            result = figures
            _add_voxel_details(cohort, patients, scores, pairs)
            _add_rates(cohort, scores, threshold)
        gain = (result - figures).estimates() if methods else {}
        together = _pooled(scores)
        methods.append(
            {
                "name": name,
                **figures.estimates(),
                "average_precision": average_precision(together),
                "gain_pooled": gain.get("auc_pooled"),
                "gain_per_patient": gain.get("auc_per_patient"),
                "gain_detection": gain.get("detection"),
            }
        )
        if all(class_volumes(together)):
            cohort.curve_of_method[name] = roc_curve(together, POOLED_CURVE_STEPS)
        del scores, together  # Before the next method's are loaded.
    cohort.metrics |= {
        "voxel_auc_pooled": methods[0]["auc_pooled"]["value"],
        "voxel_auc_per_patient": methods[0]["auc_per_patient"]["value"],
        "bootstrap_draws": DRAWS,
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


def _add_rates(cohort: CohortResult, scores: PatientScores, threshold: float | None) -> None:
    rates = rates_at(scores, threshold)
    cohort.metrics["at_threshold"] = rate_estimates(rates)
    for row, own in enumerate(cohort.patients.values()):
        own |= patient_rates(rates, row)


def _add_lesions(cohort: CohortResult, patients: Patients) -> None:
    if not _are_probabilities(patients):
        cohort.metrics |= {"lesions": {"reason": NOT_PROBABILITIES}, "benign": None}
        return
    for patient, exams in patients.items():
        cohort.patients[patient] |= lesion_counts(exams)
    cohort.metrics["benign"] = benign_results(patients)
    if not any(exam.lesions for exam in all_exams(patients)):
        cohort.metrics["lesions"] = {"reason": NO_CANCER}
        return
    cohort.froc_of_method = {
        method["name"]: froc([exam.detections[method["name"]] for exam in all_exams(patients)])
        for method in cohort.metrics["methods"]
        if method["detection"]
    }
    detection = cohort.metrics["methods"][0]["detection"]
    auroc = detection["patient_auroc"]
    cohort.metrics["lesions"] = {
        **lesion_results(patients),
        "average_precision": detection["average_precision"]["value"],
        "patient_auroc": auroc["value"],
        "patient_auroc_reason": auroc["reason"] if auroc["value"] is None else None,
        "sensitivity_at_false_positives_per_exam": {
            f"{most:g}": detection[sensitivity_name(most)]["value"]
            for most in FALSE_POSITIVES_PER_EXAM
        },
        "reason": None,
    }


def _zone_results(patients: Patients, zone: int, threshold: float | None) -> Json:
    in_zone = [exam for exam in all_exams(patients) if zone in exam.zones]
    scores = load_scores(by_patient(in_zone), in_zone[0].methods[0], zone)
    pairs = PairCounts.of(scores)
    return {
        **_counts(scores),
        "auc_pooled": pairs.pooled_auc().estimate(why_no_auc(pairs)),
        "auc_per_patient": pairs.mean_auc().estimate(why_no_auc(pairs)),
        **rate_estimates(rates_at(scores, threshold)),
    }


def _are_probabilities(patients: Patients) -> bool:
    return all(exam.is_probability for exam in all_exams(patients))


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
