"""report.html: the metrics, figures and viewers in one file that asks for nothing else."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import colormaps

from prostate_da.evaluation.metrics import Json
from prostate_da.files import atomic_path
from prostate_da.report.exams import ReportedExam
from prostate_da.report.viewer import TOP_LEVEL, data_url

MOST_VIEWER_BYTES = 21_000_000  # Keeps the page under 25 MB.


def write_page(
    path: Path, metrics: Json, figures: dict[str, str], exams: Sequence[ReportedExam]
) -> None:
    environment = Environment(
        loader=PackageLoader("prostate_da.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    viewed = _exams_to_view(exams, metrics)
    page = environment.get_template("report.html").stream(
        m=metrics,
        labelled="labelled" in metrics,
        figures={name: data_url("image/svg+xml", svg.encode()) for name, svg in figures.items()},
        viewed={exam.result.case: number for number, exam in enumerate(viewed)},
        pictures=(json.loads(exam.viewer_file.read_bytes()) for exam in viewed),
        colours=colormaps["plasma"](np.linspace(0, 1, TOP_LEVEL), bytes=True)[:, :3].tolist(),
    )
    with atomic_path(path) as partial:
        page.dump(str(partial), encoding="utf-8")


def _exams_to_view(exams: Sequence[ReportedExam], metrics: Json) -> list[ReportedExam]:
    """All that fit: drifting exams first, then by rising AUC, then by falling peak score."""
    aucs = {row["patient"]: row["auc"] for row in metrics["patients"] if row["auc"] is not None}

    def urgency(exam: ReportedExam) -> tuple:
        steady = not metrics["exams"][exam.result.case]["drifting"]
        return steady, aucs.get(exam.result.patient, 2), -exam.result.peak_score, exam.result.case

    ordered = sorted(exams, key=urgency)
    total_bytes = np.cumsum([exam.viewer_file.stat().st_size for exam in ordered])
    fitting = ordered[: np.searchsorted(total_bytes, MOST_VIEWER_BYTES, "right")]
    return sorted(fitting, key=lambda exam: (exam.result.patient, exam.result.case))


def _number(value: float | None, spec: str = ".3f") -> str:
    return "–" if value is None else format(value, spec).replace("-", "−")
