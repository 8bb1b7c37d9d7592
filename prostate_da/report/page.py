"""report.html: the metrics, figures and viewer in one file that asks for nothing else."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from prostate_da.evaluation.metrics import Json
from prostate_da.files import atomic_path
from prostate_da.model.drift import DRIFT_LIMIT
from prostate_da.report.content import FeatureShift
from prostate_da.report.exams import ReportedExam
from prostate_da.report.layers import data_url
from prostate_da.report.wording import METHODS, UNADAPTED, sequence_name

MOST_VIEWER_BYTES = 21_000_000
MOST_KEY_SLICE_SHARE = 0.8


def write_page(
    path: Path,
    metrics: Json,
    figures: dict[str, str],
    exams: Sequence[ReportedExam],
    shift: FeatureShift | None,
) -> None:
    files = _picture_files(exams, metrics)
    render(
        path,
        "report.html",
        figures,
        m=metrics,
        labelled="labelled" in metrics,
        shift=shift,
        viewed=files,
        whole=sum(files.get(exam.result.case) == exam.every_slice for exam in exams),
        pictures=(json.loads(file.read_bytes()) for file in files.values()),
    )


def render(path: Path, template: str, figures: dict[str, str], **content: Any) -> None:
    """Write any page that extends layout.html. `figures` are SVG."""
    environment = Environment(
        loader=PackageLoader("prostate_da.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "sequence_name": sequence_name}
    environment.globals.update(METHODS=METHODS, UNADAPTED=UNADAPTED, DRIFT_LIMIT=DRIFT_LIMIT)
    urls = {name: data_url("image/svg+xml", svg.encode()) for name, svg in figures.items()}
    page = environment.get_template(template).stream(figures=urls, **content)
    with atomic_path(path) as partial:
        page.dump(str(partial), encoding="utf-8")


def _picture_files(exams: Sequence[ReportedExam], metrics: Json) -> dict[str, Path]:
    """By case. Key slices go to as many exams as fit, and the room left makes exams whole."""
    ordered = _by_urgency(exams, metrics)
    brief = np.cumsum([exam.key_slices.stat().st_size for exam in ordered])
    held = ordered[: np.searchsorted(brief, MOST_KEY_SLICE_SHARE * MOST_VIEWER_BYTES, "right")]
    added = np.cumsum([exam.every_slice.stat().st_size for exam in held]) - brief[: len(held)]
    whole = np.count_nonzero(brief[len(held) - 1] + added <= MOST_VIEWER_BYTES)
    files = {exam.result.case: exam.key_slices for exam in held}
    files |= {exam.result.case: exam.every_slice for exam in held[:whole]}
    return {case: files[case] for case in metrics["exams"] if case in files}


def _by_urgency(exams: Sequence[ReportedExam], metrics: Json) -> list[ReportedExam]:
    """Drifting exams first, then by rising AUC, then by falling peak score."""
    aucs = {row["patient"]: row["auc"] for row in metrics["patients"] if row["auc"] is not None}

    def urgency(exam: ReportedExam) -> tuple:
        result = exam.result
        steady = not metrics["exams"][result.case]["drifting"]
        auc = aucs.get(result.patient, 1) if result.lesions else 2
        return steady, auc, -result.peak_score, result.case

    return sorted(exams, key=urgency)


def _number(value: float | None, spec: str = ".3f") -> str:
    return "–" if value is None else format(value, spec).replace("-", "−")
