"""The figures that need labels."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from prostate_da.evaluation.detection import FALSE_POSITIVES_PER_EXAM, sensitivity_name
from prostate_da.evaluation.metrics import CohortResult, Json
from prostate_da.evaluation.roc import Curve
from prostate_da.report.drawing import BLUE, GREEN, GREY, ORANGE, PINK, RED, clipped, plot_area

_UNIT_RANGE = (-0.015, 1.015)
_RESULT_LINE = {"color": BLUE, "linewidth": 2.2, "zorder": 3}
_OTHER_LINES = (
    (ORANGE, "--"),
    (GREEN, "-."),
    (PINK, ":"),
    (RED, "-"),
    ("black", "--"),
    (GREY, "-"),
)


def curve_figures(cohort: CohortResult, metrics: Json) -> Iterator[tuple[str, Figure]]:
    if cohort.curve_of_method:
        yield "roc", _roc(cohort.curve_of_method, metrics)
        yield "precision_recall", _precision_recall(cohort.curve_of_method, metrics)
    if cohort.curve_of_patient:
        yield "roc_per_patient", _roc_per_patient(cohort.curve_of_patient)
    if cohort.calibration:
        yield "calibration", _calibration(cohort.calibration)
    if cohort.froc:
        yield "froc", _froc(cohort.froc_of_method, metrics)
    if metrics["voxel_auc_per_patient"] is not None and metrics["auc_against_features"]:
        yield "auc_against_features", _auc_against_features(metrics)
    if metrics["voxel_auc_per_patient"] is not None and metrics["labelled_counts"]:
        yield "auc_against_labelled", _auc_against_labelled(metrics)


def _unit_square(x_label: str, y_label: str, *, diagonal: bool = True) -> tuple[Figure, Axes]:
    figure, axes = plot_area(x_label, y_label)
    axes.set(xlim=_UNIT_RANGE, ylim=_UNIT_RANGE)
    if diagonal:
        axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
    return figure, axes


def _method_lines() -> Iterator[dict]:
    yield _RESULT_LINE
    for colour, dashes in cycle(_OTHER_LINES):
        yield {"color": colour, "linestyle": dashes}


def _roc_points(curve: Curve) -> np.ndarray:
    return np.vstack(
        [[0, 0], np.column_stack([curve["false_positive_rate"], curve["sensitivity"]])]
    )


def _roc(curves: dict[str, Curve], metrics: Json) -> Figure:
    figure, axes = _unit_square("1 − specificity", "Sensitivity")
    lines, labels = [], []
    for method, line in zip(metrics["methods"], _method_lines(), strict=False):
        lines += axes.plot(*_roc_points(curves[method["name"]]).T, **line)
        labels.append(f"{clipped(method['name'], 36)}: {method['auc_pooled']['value']:.3f}")
    rates = metrics["at_threshold"]
    if rates["sensitivity"]["value"] is not None:
        point = 1 - rates["specificity"]["value"], rates["sensitivity"]["value"]
        lines += axes.plot(*point, "o", color=BLUE, markeredgecolor="white", markersize=9, zorder=4)
        labels.append(f"threshold {metrics['threshold']:.3g}")
    axes.legend(lines, labels, loc="lower right")
    return figure


def _precision_recall(curves: dict[str, Curve], metrics: Json) -> Figure:
    figure, axes = _unit_square("Recall (sensitivity)", "Precision", diagonal=False)
    lines, labels = [], []
    for method, line in zip(metrics["methods"], _method_lines(), strict=False):
        curve = curves[method["name"]]
        recall = np.concatenate([[0], curve["sensitivity"]])
        precision = np.concatenate([curve["precision"][:1], curve["precision"]])
        lines += axes.plot(recall, precision, drawstyle="steps-pre", **line)
        labels.append(f"{clipped(method['name'], 36)}: {method['average_precision']:.3f}")
    axes.axhline(metrics["labelled"]["cancer_rate"], linestyle=":", color=GREY, linewidth=1)
    axes.legend(lines, labels, loc="best")
    return figure


def _roc_per_patient(curves: dict[str, Curve]) -> Figure:
    figure, axes = _unit_square("1 − specificity", "Sensitivity")
    points = [_roc_points(curve) for curve in curves.values()]
    opacity = min(1, 2.5 / np.sqrt(len(points)))
    axes.add_collection(LineCollection(points, colors=BLUE, linewidths=1, alpha=opacity))
    return figure


def _calibration(curve: Curve) -> Figure:
    figure, axes = _unit_square("Mean predicted probability", "Share of the volume that is cancer")
    axes.plot(curve["mean_probability"], curve["cancer_rate"], "o-", color=BLUE)
    return figure


def _froc(curves: dict[str, Curve], metrics: Json) -> Figure:
    figure, axes = plot_area("False positives per exam", "Share of lesions found")
    ends = (curve["false_positives_per_exam"].max(initial=0) for curve in curves.values())
    right = 1.05 * max(*FALSE_POSITIVES_PER_EXAM, *ends)
    for method, line in zip(metrics["methods"], _method_lines(), strict=False):
        if curve := curves.get(method["name"]):
            false_positives = [0, *curve["false_positives_per_exam"], right]
            sensitivity = [0, *curve["sensitivity"], curve["sensitivity"].max(initial=0)]
            name = clipped(method["name"], 36)
            axes.step(false_positives, sensitivity, where="post", label=name, **line)
    for most in FALSE_POSITIVES_PER_EXAM:
        if interval := metrics["methods"][0]["detection"][sensitivity_name(most)]["interval"]:
            axes.plot([most] * 2, interval, "_-", color=BLUE, linewidth=1, markersize=7)
    if len(curves) > 1:
        axes.legend(loc="best")
    axes.set(xlim=(-0.015 * right, right), ylim=_UNIT_RANGE)
    return figure


def _auc_against_labelled(metrics: Json) -> Figure:
    figure, axes = plot_area("Target patients labelled for training", "Mean AUC per patient")
    aucs = {method["name"]: method["auc_per_patient"] for method in metrics["methods"]}
    counts = metrics["labelled_counts"]
    axes.plot(list(counts.values()), [aucs[name]["value"] for name in counts], "o-", color=BLUE)
    for name, count in counts.items():
        if interval := aucs[name]["interval"]:
            axes.vlines(count, *interval, color=GREY, linewidth=1)
    axes.set_xticks(list(counts.values()))
    return figure


def _auc_against_features(metrics: Json) -> Figure:
    figure, axes = plot_area("Number of features", "Mean AUC per patient")
    curves = metrics["auc_against_features"]
    orders = ("most_stable", "o-", BLUE), ("random", "s:", GREY), ("least_stable", "^--", RED)
    for order, line, colour in orders:
        aucs = np.array(curves[order], dtype=float)
        axes.plot(curves["features"], aucs, line, color=colour, label=order.replace("_", " "))
    point = sum(row["selected"] for row in metrics["features"]), metrics["voxel_auc_per_patient"]
    label = f"this run's own classifier: {point[1]:.3f}"
    axes.plot(*point, "*", color="black", markersize=12, label=label)
    axes.set_xlim(left=0)
    title = "Curves: plain logistic regression,\nnot this run's classifier"
    axes.legend(loc="lower right", title=title, title_fontsize=9, alignment="left")
    return figure
