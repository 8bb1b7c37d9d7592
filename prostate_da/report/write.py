"""Write a report's files: the page, its figures, its curves and its metrics."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from prostate_da.evaluation.metrics import CohortResult, Json, measure_cohort
from prostate_da.evaluation.roc import Curve
from prostate_da.files import write_csv, write_json, write_text
from prostate_da.report.content import ReportContext
from prostate_da.report.exams import ReportedExam, agreed_zone_names
from prostate_da.report.page import write_page
from prostate_da.report.summary import summarise

CURVES = "roc", "precision_recall", "roc_per_patient", "calibration", "froc", "auc_against_features"
FIGURES = (*CURVES, "auc_against_labelled", "ranking", "coupling", "histograms")


def report_names(*, of_run: bool) -> list[str]:
    """Every file that a report may have. Only a run's knows of features."""
    curves = [name for name in CURVES if of_run or name != "auc_against_features"]
    figures = [f"figures/{name}.svg" for name in (FIGURES if of_run else curves)]
    return ["report.html", "metrics.json", *figures, *(f"curves/{name}.csv" for name in curves)]


def write_report(out: Path, exams: Sequence[ReportedExam], context: ReportContext) -> Json | None:
    """Write the report into `out`. Return the metrics, or None if no exam is labelled."""
    results = [exam.result for exam in exams]
    if len({(result.methods, result.threshold) for result in results}) != 1:
        raise ValueError("Expected one or more exams, all with the same methods and threshold.")
    context = replace(context, zone_names=context.zone_names or agreed_zone_names(exams))
    labelled = [result for result in results if result.labelled]
    cohort = CohortResult()
    if labelled:
        is_default = context.threshold_is_default
        cohort = measure_cohort(labelled, context.zone_name, threshold_is_default=is_default)
    metrics = cohort.metrics | summarise(results, context, cohort.patients)
    figures = {}
    if labelled or context.shift:
        from prostate_da.report.figures import draw_figures  # It loads matplotlib.

        figures = draw_figures(cohort, metrics, context)

    for name, svg in figures.items():
        write_text(out / "figures" / f"{name}.svg", svg)
    for name, table in _curve_tables(cohort, metrics):
        columns = (np.asarray(column).tolist() for column in table.values())
        write_csv(out / "curves" / f"{name}.csv", list(table), zip(*columns, strict=True))
    if labelled:
        write_json(out / "metrics.json", metrics)
    write_page(out / "report.html", metrics, figures, exams, context.shift)
    return metrics if labelled else None


def _curve_tables(cohort: CohortResult, metrics: Json) -> Iterator[tuple[str, Mapping]]:
    roc_columns = "threshold", "false_positive_rate", "sensitivity"
    if methods := cohort.curve_of_method:
        yield "roc", _stacked("method", methods, roc_columns)
        yield (
            "precision_recall",
            _stacked("method", methods, ("threshold", "sensitivity", "precision")),
        )
    if cohort.curve_of_patient:
        yield "roc_per_patient", _stacked("patient", cohort.curve_of_patient, roc_columns)
    if cohort.calibration:
        yield "calibration", cohort.calibration
    if cohort.froc:
        yield "froc", cohort.froc
    if cohort.curve_of_patient and metrics["auc_against_features"]:
        yield "auc_against_features", metrics["auc_against_features"]


def _stacked(key: str, curves: dict[str, Curve], columns: Sequence[str]) -> Curve:
    """Several curves as one table, whose column `key` names each row's curve."""
    names = np.repeat(list(curves), [len(curve["threshold"]) for curve in curves.values()])
    stacked = {name: np.concatenate([curve[name] for curve in curves.values()]) for name in columns}
    return {key: names, **stacked}
