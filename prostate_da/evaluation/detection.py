"""The PI-CAI challenge's figures for a cohort, under every bootstrap draw of its patients."""

from collections.abc import Sequence

import numpy as np

from prostate_da.evaluation.intervals import Statistic, bootstrapped, draw_patients
from prostate_da.evaluation.lesions import Detections

FALSE_POSITIVES_PER_EXAM = (0.25, 0.5, 1.0, 2.0)

PatientDetections = Sequence[Sequence[Detections]]


def detection_statistics(patients: PatientDetections) -> dict[str, Statistic]:
    """Each patient is a list of exams. The same patients get the same draws, so results pair."""
    lesions = np.array([sum(exam.lesions for exam in exams) for exams in patients])
    cancer, benign = 1.0 * (lesions > 0), 1.0 * (lesions == 0)
    sizes = {"patient_auroc": [cancer, benign], "picai_score": [lesions, benign]}
    return {
        name: bootstrapped(values, *sizes.get(name, [lesions]))
        for name, values in detection_figures(patients, draw_patients(len(patients))).items()
    }


@np.errstate(divide="ignore", invalid="ignore")
def detection_figures(patients: PatientDetections, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each figure for each row of `weights`, which says how often every patient counts."""
    lesions = np.array([sum(exam.lesions for exam in exams) for exams in patients])
    hit_scores = [[score for exam in exams for score in exam.hits] for exams in patients]
    false_scores = [[s for exam in exams for s in exam.false_alarms] for exams in patients]
    # Sensitivity rises only at the score of a hit, so no other threshold matters.
    thresholds = np.unique([score for own in hit_scores for score in own])[::-1]
    hits = weights @ _reaching(hit_scores, thresholds)
    false_alarms = weights @ _reaching(false_scores, thresholds)
    total = weights @ lesions
    exams = weights @ [len(exams) for exams in patients]

    gained = np.diff(hits, axis=1, prepend=0)
    average_precision = np.nansum(gained * hits / (hits + false_alarms), axis=1) / total
    highest = np.array([max(exam.highest for exam in exams) for exams in patients])
    auroc = _auroc(highest, lesions > 0, weights)
    figures = {
        "average_precision": average_precision,
        "patient_auroc": auroc,
        "picai_score": (average_precision + auroc) / 2,
    }
    for most in FALSE_POSITIVES_PER_EXAM:
        allowed = false_alarms <= most * exams[:, None]
        figures[sensitivity_name(most)] = (hits * allowed).max(axis=1, initial=0) / total
    return figures


def sensitivity_name(false_positives_per_exam: float) -> str:
    return f"sensitivity_at_{false_positives_per_exam:g}"


def _reaching(scores: Sequence[Sequence[float]], thresholds: np.ndarray) -> np.ndarray:
    """How many of each patient's scores reach each threshold."""
    return np.array([np.sum(np.array(own)[:, None] >= thresholds, axis=0) for own in scores], float)


def _auroc(scores: np.ndarray, has_cancer: np.ndarray, weights: np.ndarray) -> np.ndarray:
    wins = (np.sign(scores[has_cancer, None] - scores[~has_cancer]) + 1) / 2
    cancer, benign = weights[:, has_cancer], weights[:, ~has_cancer]
    return np.sum(cancer @ wins * benign, axis=1) / (cancer.sum(axis=1) * benign.sum(axis=1))
