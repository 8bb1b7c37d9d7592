"""The parts of the metrics that need no labels."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from prostate_da import __version__
from prostate_da.errors import Finding
from prostate_da.evaluation.exam_results import ExamResult, by_patient
from prostate_da.evaluation.metrics import Json
from prostate_da.report.content import FeatureCountCurves, FeatureShift, ReportContext

_PATIENT_RESULTS = (
    *("cancer_voxels", "auc", "sensitivity", "specificity", "dice"),
    *("lesions", "lesions_found", "false_positives"),
)


def summarise(
    results: Sequence[ExamResult], context: ReportContext, patient_results: dict[str, Json]
) -> Json:
    patients = by_patient(results)
    counts = context.feature_counts
    return {
        "version": __version__,
        "source": context.source,
        "target": context.target,
        "source_simulated": bool(context.source_simulated),
        "target_simulated": bool(context.target_simulated),
        "cohort": {
            "exams": len(results),
            "patients": len(patients),
            "voxels": sum(result.voxels for result in results),
        },
        "threshold": results[0].threshold,
        "threshold_origin": context.threshold_origin,
        "pipeline": list(context.pipeline),
        "scanner_change": context.scanner_change,
        "source_held_out": context.source_held_out,
        "findings": grouped_findings(context.findings),
        "patients": [
            {
                "patient": patient,
                "cases": [exam.case for exam in exams],
                "voxels": sum(exam.voxels for exam in exams),
                "peak_score": max(exam.peak_score for exam in exams),
                "drift_score": _highest_drift(exams, context),
                **dict.fromkeys(_PATIENT_RESULTS),
                **patient_results.get(patient, {}),
            }
            for patient, exams in patients.items()
        ],
        "exams": {e.case: _exam(e, context) for exams in patients.values() for e in exams},
        "features": _features(context.shift) if context.shift else [],
        "labelled_counts": dict(context.labelled_counts),
        "auc_against_features": _feature_counts(counts) if counts else None,
    }


def grouped_findings(findings: Sequence[Finding]) -> list[Json]:
    """Gravest first, each message once. File paths stay out: reports get passed on."""
    cases: dict[tuple[str, str, str], dict[str, None]] = {}
    for finding in findings:
        told = finding.severity, finding.message, finding.remedy
        cases.setdefault(told, {})[finding.case] = None
    return [
        {"severity": severity, "message": message, "remedy": remedy, "cases": [*filter(None, of)]}
        for wanted in ("error", "warning", "note")
        for (severity, message, remedy), of in cases.items()
        if severity == wanted
    ]


def _highest_drift(exams: Sequence[ExamResult], context: ReportContext) -> float | None:
    scores = [context.drift[exam.case].score for exam in exams if exam.case in context.drift]
    return _number(max(scores, default=None))


def _exam(result: ExamResult, context: ReportContext) -> Json:
    drift = context.drift.get(result.case)
    return {
        "patient": result.patient,
        "labelled": result.labelled,
        "voxels": result.voxels,
        "peak_score": result.peak_score,
        "volume_at_threshold_mm3": result.flagged_mm3,
        "drift_score": _number(drift.score) if drift else None,
        "drifting": bool(drift and drift.flagged),
        "drift_reason": drift.reason if drift else "",
        "candidates": [
            asdict(candidate)
            | {
                "position_mm": list(candidate.position_mm),
                "volume_ml": candidate.volume_ml,
                "place": candidate.place,
            }
            for candidate in result.candidates
        ],
        "lesions": [
            asdict(lesion)
            | {
                "centre_voxel": list(lesion.centre_voxel),
                "position_mm": list(lesion.position_mm),
                "found_at_threshold": lesion.found and lesion.is_found_at(result.threshold),
            }
            for lesion in result.lesions
        ],
    }


def _features(shift: FeatureShift) -> list[Json]:
    return [
        {
            "rank": rank,
            "feature": shift.names[column],
            "sequence": shift.sequences[column],
            "family": shift.families[column],
            "stability": _number(shift.stability[column]),
            "spread": _number(shift.stability_sd[column]),
            "retained": None if shift.retained is None else _number(shift.retained[column]),
            "usefulness": None if shift.usefulness is None else _number(shift.usefulness[column]),
            "selected": bool(shift.selected[column]),
        }
        for rank, column in enumerate(shift.order, start=1)
    ]


def _feature_counts(curves: FeatureCountCurves) -> Json:
    orders = {
        "most_stable": curves.most_stable,
        "least_stable": curves.least_stable,
        "random": curves.random,
    }
    aucs = {order: [_number(auc) for auc in values] for order, values in orders.items()}
    return {"features": [int(k) for k in curves.ks], **aucs}


def _number(value: float | None) -> float | None:
    return float(value) if value is not None and np.isfinite(value) else None
