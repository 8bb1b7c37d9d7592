"""A source and a target cohort in the store, and the fit of a model to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from prostate_da.adaptation.domains import Domains, scale_domains
from prostate_da.adaptation.settings import FitSettings
from prostate_da.errors import Finding, InputError, listed, raise_errors
from prostate_da.exams.exam import Anatomy
from prostate_da.exams.hashes import HashedRecord
from prostate_da.features.recipe import FeaturePlan
from prostate_da.files import require_writable
from prostate_da.model.fit import Fit, SourceExam, fit_model
from prostate_da.model.model import Origin
from prostate_da.parallel import map_exams, map_naming_all_faults
from prostate_da.progress import progress
from prostate_da.store.cache import LabelledExam, Store, StoredExam
from prostate_da.store.plans import Study
from prostate_da.store.sampling import (
    draw_labelled,
    draw_unlabelled,
    patient_numbers,
    read_samples,
    scanner_numbers,
)
from prostate_da.transport.ranking import Ranking


@dataclass(frozen=True)
class StoredStudy:
    """`target_labels` is for evaluation alone, and has None for an unlabelled exam."""

    plan: FeaturePlan
    origin: Origin
    source: list[LabelledExam]
    target: list[StoredExam]
    target_labels: list[LabelledExam | None]

    def fit(
        self, settings: FitSettings, scheduler: str | None = None, ranking: Ranking | None = None
    ) -> Fit:
        """`ranking` is that of an earlier fit which drew and scaled the same samples."""
        exams = [each.exam for each in self.source]
        numbers = patient_numbers(exams).tolist(), scanner_numbers(exams).tolist()
        source = [
            SourceExam(partial(_arrays, each), patient, scanner, each.exam.profile)
            for each, patient, scanner in zip(self.source, *numbers, strict=True)
        ]
        return fit_model(
            self._domains(settings, scheduler),
            source,
            [exam.profile for exam in self.target],
            self.plan,
            self.origin,
            settings,
            ranking=ranking,
            map_exams=partial(map_exams, description="Calibrating", scheduler=scheduler),
        )

    @property
    def findings(self) -> list[Finding]:
        labelled = [*self.source, *filter(None, self.target_labels)]
        exams = [*(each.exam for each in self.source), *self.target]
        lists = [each.findings for each in exams] + [each.findings for each in labelled]
        return [finding for findings in lists for finding in findings]

    def _domains(self, settings: FitSettings, scheduler: str | None) -> Domains:
        _require_both_classes(self.source)
        rng, (source_size, target_size) = settings.rng("sample"), settings.pool_sizes
        source = draw_unlabelled([each.exam for each in self.source], source_size, rng)
        target = draw_unlabelled(self.target, target_size, rng)
        # A stream that no target moves, so that the source's sample is the same for any.
        size, share, rng = settings.training_voxels, settings.cancer_share, settings.rng("train")
        training = draw_labelled(self.source, size, share, rng)
        with progress("Sampling features"):
            labelled, unlabelled = read_samples([training, source], self.plan, scheduler)
            (of_target,) = read_samples([target], self.plan, scheduler)
        return scale_domains(self.plan.names, labelled, unlabelled, of_target, settings)


def _arrays(labelled: LabelledExam, plan: FeaturePlan) -> tuple[np.ndarray, np.ndarray, Anatomy]:
    return labelled.exam.table(plan), labelled.labels(), labelled.exam.anatomy()


def _require_both_classes(source: Sequence[LabelledExam]) -> None:
    cancer = sum(each.cancer_voxels for each in source)
    voxels = sum(each.exam.voxels for each in source)
    if not 0 < cancer < voxels:
        raise InputError(
            f"{cancer:,} of the {voxels:,} mask voxels of the {len(source)} labelled source exams "
            "are cancer; expected both cancer and benign voxels",
            "Check the source's lesions column, and lesion_labels in the settings.",
        )


def store_study(
    study: Study, cancer_labels: Sequence[int], cache: Path, scheduler: str | None = None
) -> StoredStudy:
    """One error names every exam that is at fault."""
    require_writable(cache, "--cache")
    store = Store(cache)
    store.prepare()
    task = partial(_store_exam, store=store, plan=study.plan, cancer_labels=cancer_labels)
    results = map_naming_all_faults(
        task, [*study.source, *study.target], "Reading exams", scheduler
    )
    exams, labels = [exam for exam, _ in results], [labelled for _, labelled in results]
    _require_same_features(exams)
    split = len(study.source)
    source, target = [each for each in labels[:split] if each], exams[split:]
    origin = Origin(
        source_scanners=sorted({each.exam.scanner for each in source}),
        target_scanners=sorted({exam.scanner for exam in target}),
        target_b_values=sorted({exam.b_value for exam in target if exam.b_value}),
        source_simulated=any(each.record.simulated for each in study.source),
    )
    plan = replace(study.plan, names=study.plan.names or exams[0].table_names)
    return StoredStudy(plan, origin, source, target, labels[split:])


def _store_exam(
    hashed: HashedRecord, store: Store, plan: FeaturePlan, cancer_labels: Sequence[int]
) -> tuple[StoredExam, LabelledExam | None]:
    exam = store.exam(hashed, plan)
    return exam, store.labels(hashed, exam, cancer_labels) if hashed.record.labelled else None


def _require_same_features(exams: Sequence[StoredExam]) -> None:
    names = {name for exam in exams for name in exam.table_names}
    raise_errors(
        [
            Finding(
                "error",
                f"its features lack {listed(sorted(missing))}, which other exams have",
                "Give every exam the same features, under the same names.",
                exam.case,
            )
            for exam in exams
            if (missing := names.difference(exam.table_names))
        ]
    )
