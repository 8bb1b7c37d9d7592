"""The last step of a run, and the only one that sees the target's labels: maps, then the report."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from prostate_da.config import Settings, load_settings
from prostate_da.errors import located
from prostate_da.evaluation.candidates import write_candidate_table
from prostate_da.evaluation.exam_results import measure_exam
from prostate_da.evaluation.feature_counts import feature_count_aucs, feature_count_curves
from prostate_da.exams.features import anatomy_for_maps, feature_table
from prostate_da.export.nifti_maps import write_maps
from prostate_da.features.recipe import FeaturePlan
from prostate_da.files import PARTIAL_PREFIX
from prostate_da.model.comparisons import FeatureCountModels
from prostate_da.model.fit import Fit
from prostate_da.model.model import Model
from prostate_da.parallel import map_exams
from prostate_da.progress import progress
from prostate_da.report.content import ReportContext
from prostate_da.report.exams import ReportedExam, draw_exam
from prostate_da.report.write import write_report
from prostate_da.store.cache import LabelledExam, StoredExam
from prostate_da.store.comparisons import RESULT, Comparisons, fit_comparisons, probabilities
from prostate_da.store.study import StoredStudy


def map_and_report(
    out: Path,
    fit: Fit,
    study: StoredStudy,
    settings: Settings,
    context: ReportContext,
    scheduler: str | None,
) -> dict[str, Any] | None:
    compared, plan = Comparisons({RESULT: fit.model}), fit.model.plan
    if settings.comparisons and any(study.target_labels):
        paper = load_settings({"preset": "paper", "seed": settings.seed})
        compared = fit_comparisons(study, fit, settings, paper, paper.features, scheduler)
        plan = replace(plan, names=fit.adapted.domains.names)
    context = replace(context, labelled_counts=compared.labelled_counts)
    models, count_models = compared.models, compared.count_models

    # In the output folder, which a cluster's workers can reach too.
    with TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=out) as scratch:
        mapper = _Mapper(
            plan, models, count_models, out / "maps", Path(scratch), settings.zone_names
        )
        exams = list(zip(study.target, study.target_labels, strict=True))
        results = map_exams(mapper.map_exam, exams, "Writing maps", scheduler)
        reported = [exam for exam, _ in results]
        write_candidate_table(
            out / "candidates.csv", {e.result.case: e.result.candidates for e in reported}
        )
        if count_models:
            aucs = ((exam.result.patient, aucs) for exam, aucs in results)
            context = replace(context, feature_counts=feature_count_curves(count_models.ks, aucs))
        with progress("Writing the report"):
            return write_report(out, reported, context)


@dataclass(frozen=True)
class _Mapper:
    plan: FeaturePlan
    models: dict[str, Model]
    count_models: FeatureCountModels | None
    maps: Path
    scratch: Path
    zone_names: dict[int, str]

    def map_exam(
        self, job: tuple[StoredExam, LabelledExam | None]
    ) -> tuple[ReportedExam, np.ndarray | None]:
        exam, labelled = job
        prepared = exam.prepared()
        anatomy = anatomy_for_maps(prepared, self.plan)
        with located(case=exam.case):
            table = feature_table(prepared, self.plan)
            scores = probabilities(self.models, prepared, self.plan, table)
        found = write_maps(self.maps, exam.case, anatomy, scores[RESULT], self.zone_names)

        outlines = lesions = count_aucs = None
        if labelled:
            outlines = labelled.outlines()
            lesions = outlines.painted(anatomy.grid.shape)
            if self.count_models:
                count_aucs = feature_count_aucs(self.count_models.scores, table, labelled.labels())
        result = measure_exam(
            exam.case,
            exam.patient,
            anatomy,
            scores,
            outlines,
            threshold=self.models[RESULT].threshold,
            scratch=self.scratch,
            found=found,
        )
        shown = anatomy, scores[RESULT], lesions, self.scratch
        drawn = draw_exam(result, *shown, detections=found[0], previews=prepared.previews())
        return drawn, count_aucs
