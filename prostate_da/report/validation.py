"""A validation's table, figure and page, and its result in a few lines of text."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from prostate_da.evaluation.intervals import Json
from prostate_da.files import write_csv, write_json, write_text
from prostate_da.report.drawing import BLUE, GREY, ORANGE, as_svg, clipped, report_style
from prostate_da.report.page import render
from prostate_da.report.terminal import told

VALIDATION_FILES = "report.html", "scanners.csv", "figures/scanners.svg", "validation.json"
_ESTIMATE_OF_COLUMN = {
    "voxel_auc_per_patient": ("result", "auc_per_patient"),
    "voxel_auc_pooled": ("result", "auc_pooled"),
    "unadapted_auc_per_patient": ("unadapted", "auc_per_patient"),
    "cost": ("cost", "auc_per_patient"),
    "won_back": ("won_back", "auc_per_patient"),
    "gap": ("gap", "auc_per_patient"),
    "lesion_average_precision": ("result", "detection", "average_precision"),
    "patient_auroc": ("result", "detection", "patient_auroc"),
}
_COUNT_OF_COLUMN = {
    "training_patients": ("training_patients",),
    "patients": ("patients",),
    "patients_with_cancer": ("patients_with_cancer",),
    "lesions": ("lesions", "lesions"),
    "lesions_found_at_threshold": ("lesions", "lesions_found_at_threshold"),
    "benign_exams": ("benign", "exams"),
    "false_positives_per_benign_exam": ("benign", "false_positives_per_exam"),
}
_DIFFERENCES = "cost", "won_back", "gap"


def write_validation(out: Path, metrics: Json) -> None:
    rows, figures = scanner_rows(metrics), {}
    write_csv(out / "scanners.csv", list(rows[0]), (list(row.values()) for row in rows))
    write_json(out / "validation.json", metrics)
    if drawn := [row for row in rows if row["voxel_auc_per_patient"] is not None]:
        with report_style():
            figures["scanners"] = as_svg(_figure(drawn), simulated=metrics["simulated"])
        write_text(out / "figures/scanners.svg", figures["scanners"])
    findings = {"finding": _finding(metrics), "lesion_finding": _lesion_finding(rows)}
    render(out / "report.html", "validation.html", figures, m=metrics, **findings)


def scanner_rows(metrics: Json) -> list[Json]:
    rows = []
    for cell in metrics["cells"]:
        row = {name: cell[name] for name in ("source", "target", "kind")}
        for column, keys in _ESTIMATE_OF_COLUMN.items():
            estimate = _at(cell, keys) or {}
            low, high = estimate.get("interval") or (None, None)
            row |= {column: estimate.get("value"), f"{column}_low": low, f"{column}_high": high}
            if column in _DIFFERENCES:
                row[f"{column}_p_value"] = estimate.get("p_value")
        row |= {column: _at(cell, keys) for column, keys in _COUNT_OF_COLUMN.items()}
        reason = cell["reason"] or cell["result"]["auc_per_patient"]["reason"]
        rows.append(row | {"simulated": metrics["simulated"], "reason": reason})
    return rows


def validation_lines(metrics: Json) -> list[str]:
    kind = "simulated" if metrics["simulated"] else "real"
    lines = [f"Voxel AUC per patient ({kind} data), with 95% intervals"]
    for cell in metrics["cells"]:
        if cell["kind"] == "within":
            lines.append(f"Target {cell['target']}")
        name = "cross-validated" if cell["kind"] == "within" else f"from {cell['source']}"
        if cell["reason"]:
            lines.append(f"  {name}: not measured, as {cell['reason']}")
            continue
        lines.append(f"  {name}: {told(cell['result']['auc_per_patient'])}")
        changes = {key: _at(cell, (key, "auc_per_patient")) for key in ("cost", "won_back")}
        if known := [
            f"{key.replace('_', ' ')} {told(each, '+.3f', reason=False)}"
            for key, each in changes.items()
            if each and each["value"] is not None
        ]:
            lines.append(f"    {'; '.join(known)}")
        lesions, rate = cell["lesions"], cell["benign"]["false_positives_per_exam"]
        lines.append(
            f"    lesions found {lesions['lesions_found_at_threshold']} of {lesions['lesions']}"
            + (f"; {rate:.2f} false positives for each benign exam" if rate is not None else "")
        )
    return [*lines, _finding(metrics)]


def _finding(metrics: Json) -> str:
    if not (summary := metrics["summary"]):
        return (
            "The cost of a change of scanner was not measured: it needs a target that can be "
            "cross-validated, and another scanner with cancer."
        )
    pairs, cost, won = summary["pairs"], summary["cost"], summary["won_back"]
    over = f"On average over {pairs} pairs, the" if pairs > 1 else "The"
    return (
        f"{over} change of scanner cost {cost['mean']:z.3f} in AUC per patient ({_clear(cost)}), "
        f"and adaptation won back {won['mean']:z.3f} ({_clear(won)})."
    )


def _lesion_finding(rows: list[Json]) -> str:
    def span(values: list[float], spec: str) -> str:
        return " to ".join(dict.fromkeys(format(each, spec) for each in (min(values), max(values))))

    shares = [row["lesions_found_at_threshold"] / row["lesions"] for row in rows if row["lesions"]]
    false = [row["false_positives_per_benign_exam"] for row in rows if row["benign_exams"]]
    found = (
        f"The models find {span(shares, '.0%')} of the lesions"
        if shares
        else "No target has a lesion"
    )
    if not false:
        return f"{found}; no exam is benign, to count false positives in."
    return f"{found}, with {span(false, '.2f')} false positives for each benign exam."


def _clear(change: Json) -> str:
    if not change["pairs_tested"]:
        return "too few patients to test"
    sides = [
        f"{side} 0 in {n} pair{'s' * (n > 1)}"
        for side in ("above", "below")
        if (n := change[f"pairs_{side}_zero"])
    ]
    return f"clearly {' and '.join(sides)}" if sides else "not clearly different from 0"


def _at(content: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        content = content and content.get(key)
    return content


def _figure(rows: list[Json]) -> Figure:
    """A panel for each target, with a row for each source."""
    targets: dict[str, list[Json]] = {}
    for row in rows:
        targets.setdefault(row["target"], []).append(row)
    figure = Figure(figsize=(7.2, 1.1 + 0.3 * len(rows) + 0.4 * len(targets)), layout="constrained")
    heights = [len(own) for own in targets.values()]
    panels = figure.subplots(len(targets), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    marks = {}
    for axes, (target, own) in zip(panels, targets.items(), strict=True):
        for place, row in enumerate(own):
            auc, is_within = row["voxel_auc_per_patient"], row["kind"] == "within"
            colour, name = (GREY, "cross-validated") if is_within else (BLUE, "adapted")
            if row["voxel_auc_per_patient_low"] is not None:
                ends = row["voxel_auc_per_patient_low"], row["voxel_auc_per_patient_high"]
                axes.plot(ends, [place] * 2, color=colour, linewidth=1)
            (marks[name],) = axes.plot(auc, place, "s" if is_within else "o", color=colour, ms=6)
            if is_within:
                axes.axvline(auc, color=GREY, linestyle=":", linewidth=1)
            else:
                before = row["unadapted_auc_per_patient"]
                (marks["not adapted"],) = axes.plot(
                    before, place, "o", mec=ORANGE, mfc="none", mew=1.6, ms=10
                )
        names = ["itself" if r["kind"] == "within" else clipped(r["source"], 28) for r in own]
        axes.set_yticks(range(len(own)), [f"from {name}" for name in names])
        axes.set_title(f"Target {clipped(target, 50)}", loc="left", fontweight="bold")
        axes.set_ylim(len(own) - 0.5, -0.5)
        axes.grid(False, axis="y")
    panels[-1].set_xlabel("Voxel AUC per patient, with its 95% interval")
    figure.legend(marks.values(), marks, loc="outside upper right", ncols=3)
    return figure
