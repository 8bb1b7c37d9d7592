"""The figures of each cell of a validation, and what the change of scanner cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prostate_da.adaptation.settings import FitSettings, Matching
from prostate_da.evaluation.exam_results import ExamResult, by_patient, load_scores, measure_exam
from prostate_da.evaluation.intervals import Json
from prostate_da.evaluation.lesion_results import benign_results, lesion_results
from prostate_da.evaluation.methods import Figures
from prostate_da.evaluation.roc import PairCounts
from prostate_da.evaluation.splits import Cell
from prostate_da.exams.features import anatomy_for_maps
from prostate_da.model.model import Model
from prostate_da.store.cache import LabelledExam

ADAPTED, UNADAPTED = "adapted", "no adaptation"


@dataclass(frozen=True, eq=False)
class MeasuredCell:
    """`figures` is by method. `details` are those of the adapted model alone."""

    cell: Cell
    figures: dict[str, Figures]
    details: Json


def without_adaptation(settings: FitSettings) -> FitSettings:
    """For one scanner: the learner of the unadapted baseline, so that only the scanner differs."""
    unused = Matching(draws=1, source_voxels=100, target_voxels=100)  # No feature is left out.
    return settings.model_copy(update={"adaptation": "none", "k": "all", "matching": unused})


def score_exam(labelled: LabelledExam, models: dict[str, Model], scratch: Path) -> ExamResult:
    exam = labelled.exam
    scores = {name: exam.probability(model) for name, model in models.items()}
    anatomy = anatomy_for_maps(exam.prepared(), models[ADAPTED].plan)
    scored = exam.case, exam.patient, anatomy, scores, labelled.outlines()
    return measure_exam(*scored, threshold=models[ADAPTED].threshold, scratch=scratch)


def measure_cell(cell: Cell, exams: Sequence[ExamResult]) -> MeasuredCell:
    if not exams:
        return MeasuredCell(cell, {}, {})
    patients = by_patient(exams)
    pairs = {method: PairCounts.of(load_scores(patients, method)) for method in exams[0].methods}
    trained = [len({each.exam.patient for each in split.study.source}) for split in cell.splits]
    details = {
        "training_patients": round(float(np.mean(trained))),
        "patients": len(patients),
        "patients_with_cancer": int(np.count_nonzero(pairs[ADAPTED].positives)),
        "lesions": lesion_results(patients),
        "benign": benign_results(patients),
        "auc_of_patient": dict(zip(patients, pairs[ADAPTED].patient_aucs(), strict=True)),
        "scored_by_each_fit": [[each.exam.case for each in s.scored] for s in cell.splits],
    }
    figures = {method: Figures.of(patients, method, own) for method, own in pairs.items()}
    return MeasuredCell(cell, figures, details)


def compare_cells(measured: Sequence[MeasuredCell]) -> Json:
    """All cells of a target score the same patients, so every difference is paired."""
    within = {m.cell.target: m.figures.get(ADAPTED) for m in measured if m.cell.kind == "within"}
    cells = [_compared(each, within[each.cell.target]) for each in measured]
    across = [cell for cell in cells if cell["kind"] == "across"]
    return {"summary": _summary(across), "cells": cells}


def _compared(measured: MeasuredCell, within: Figures | None) -> Json:
    cell = measured.cell
    adapted, unadapted = measured.figures.get(ADAPTED), measured.figures.get(UNADAPTED)
    figures = {
        "result": adapted,
        "unadapted": unadapted,
        "cost": within - unadapted if within and unadapted else None,
        "won_back": adapted - unadapted if adapted and unadapted else None,
        "gap": within - adapted if within and adapted and unadapted else None,
    }
    return {
        **{name: getattr(cell, name) for name in ("source", "target", "kind", "reason")},
        **{name: each and each.estimates() for name, each in figures.items()},
        **measured.details,
    }


def _summary(cells: Sequence[Json]) -> Json | None:
    """Means of the AUC per patient, over the pairs of scanners whose cost is known."""
    known = [c for c in cells if c["cost"] and c["cost"]["auc_per_patient"]["value"] is not None]
    if not known:
        return None
    summary: Json = {"pairs": len(known)}
    for name in "cost", "won_back":
        estimates = [cell[name]["auc_per_patient"] for cell in known]
        intervals = [each["interval"] for each in estimates if each["interval"]]
        summary[name] = {
            "mean": float(np.mean([each["value"] for each in estimates])),
            "pairs_tested": len(intervals),
            "pairs_above_zero": sum(low > 0 for low, _ in intervals),
            "pairs_below_zero": sum(high < 0 for _, high in intervals),
        }
    return summary
