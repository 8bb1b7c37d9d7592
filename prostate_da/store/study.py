"""A source and a target cohort in the store, and the fit of a model to them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from prostate_da.adaptation.domains import Domains, scale_domains, with_labelled_target
from prostate_da.adaptation.settings import FitSettings
from prostate_da.errors import Finding, InputError, listed, raise_errors
from prostate_da.exams.exam import Anatomy
from prostate_da.exams.hashes import HashedRecord
from prostate_da.features.images import WorkingImages
from prostate_da.features.recipe import FeaturePlan
from prostate_da.files import require_writable
from prostate_da.model.adc_level import TRUE_ADC, adc_level_errors
from prostate_da.model.comparisons import all_feature_models
from prostate_da.model.fit import Fit, SourceExam, fit_model
from prostate_da.model.intensities import Intensities
from prostate_da.model.model import Model, Origin
from prostate_da.model.protocol import PATIENTS, find_corrections
from prostate_da.parallel import map_exams, map_naming_all_faults
from prostate_da.progress import progress
from prostate_da.store.cache import LabelledExam, Store, StoredExam
from prostate_da.store.plans import Study, with_corrections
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
    """`target_labels` is for evaluation alone, and has None for an unlabelled exam.

    `also_trained` are the target exams that the user named for training.
    """

    plan: FeaturePlan
    origin: Origin
    source: list[LabelledExam]
    target: list[StoredExam]
    target_labels: list[LabelledExam | None]
    also_trained: Sequence[LabelledExam] = ()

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
        plan = self.plan
        if settings.adaptation == "auto" and plan.sequences:
            sides = (_intensities(side, scheduler) for side in (exams, self.target))
            plan = with_corrections(plan, find_corrections(*sides))
        fit = fit_model(
            self._domains(plan, settings, scheduler),
            source,
            [exam.profile for exam in self.target],
            plan,
            self.origin,
            settings,
            ranking=ranking,
            map_exams=partial(map_exams, description="Calibrating", scheduler=scheduler),
        )
        if settings.adaptation == "auto" and fit.model.reads_true_adc:
            _require_true_adc(exams, self.target, fit.model)
        return fit

    def baselines(
        self, fit: Fit, settings: FitSettings, scheduler: str | None = None
    ) -> dict[str, Model]:
        """Plainer models to set beside `fit`. They learn from the same patients."""
        domains = fit.adapted.domains
        if fit.model.plan.corrections:
            domains = self._domains(self.plan, settings, scheduler)
        return all_feature_models(fit.model, domains, settings)

    def also_training_on(self, cases: Collection[str]) -> StoredStudy:
        """These target exams then train, and no exam of their patients is scored."""
        named = [each for each in self.target_labels if each and each.exam.case in cases]
        patients = {each.exam.patient for each in named}
        scored = [
            None if exam.patient in patients else labelled
            for exam, labelled in zip(self.target, self.target_labels, strict=True)
        ]
        return replace(self, target_labels=scored, also_trained=named)

    @property
    def findings(self) -> list[Finding]:
        labelled = [*self.source, *self.also_trained, *filter(None, self.target_labels)]
        exams = [*(each.exam for each in self.source), *self.target]
        lists = [each.findings for each in exams] + [each.findings for each in labelled]
        return [finding for findings in lists for finding in findings]

    def _domains(self, plan: FeaturePlan, settings: FitSettings, scheduler: str | None) -> Domains:
        _require_both_classes(self.source)
        rng, (source_size, target_size) = settings.rng("sample"), settings.pool_sizes
        source = draw_unlabelled([each.exam for each in self.source], source_size, rng)
        target = draw_unlabelled(self.target, target_size, rng)
        # A stream that no target moves, so that the source's sample is the same for any.
        size, share, rng = settings.training_voxels, settings.cancer_share, settings.rng("train")
        training = draw_labelled(self.source, size, share, rng)
        with progress("Sampling features"):
            labelled, unlabelled = read_samples([training, source], plan.for_source(), scheduler)
            (of_target,) = read_samples([target], plan, scheduler)
        domains = scale_domains(plan.names, labelled, unlabelled, of_target, settings)
        if not self.also_trained:
            return domains
        # Each counts as much as a source patient, until together they equal the source.
        size = min(size, size * len(self.also_trained) // len(self.source) + 2)
        named = draw_labelled(self.also_trained, size, share, rng)
        return with_labelled_target(domains, *read_samples([named], plan, scheduler))


def _intensities(exams: Sequence[StoredExam], scheduler: str | None) -> list[Intensities]:
    """Of one exam each of a few patients, evenly through the cohort."""
    one_each = list({exam.patient: exam for exam in exams}.values())
    count = min(len(one_each), PATIENTS)
    chosen = [one_each[index * len(one_each) // count] for index in range(count)]
    return map_exams(_exam_intensities, chosen, None, scheduler)


def _exam_intensities(exam: StoredExam) -> Intensities:
    prepared = exam.prepared()
    return Intensities.of(WorkingImages(prepared.plane, prepared.images))


def _arrays(labelled: LabelledExam, plan: FeaturePlan) -> tuple[np.ndarray, np.ndarray, Anatomy]:
    return labelled.exam.table(plan), labelled.labels(), labelled.exam.anatomy()


def _require_true_adc(
    source: Sequence[StoredExam], target: Sequence[StoredExam], model: Model
) -> None:
    """The target's may be in any units, if a correction has brought them to the source's."""
    of_target = model.usual_profile if model.plan.rescales_adc else TRUE_ADC
    raise_errors(
        [
            error
            for exams, expected in ((source, TRUE_ADC), (target, of_target))
            for exam in exams
            for error in adc_level_errors(exam.case, exam.profile, expected)
        ]
    )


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
