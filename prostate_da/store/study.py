"""A source and a target cohort in the store, and the fit of a model to them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from prostate_da.adaptation.domains import Domains, scale_domains, with_labelled_target
from prostate_da.adaptation.fitting import adapt
from prostate_da.adaptation.settings import FitSettings
from prostate_da.errors import Finding
from prostate_da.exams.hashes import HashedRecord
from prostate_da.features.recipe import FeaturePlan
from prostate_da.files import require_writable
from prostate_da.manifest.checks import repeated_exams
from prostate_da.model.comparisons import all_feature_models
from prostate_da.model.fit import Fit, calibrated_fit
from prostate_da.model.intensities import Intensities
from prostate_da.model.model import Model, Origin
from prostate_da.model.protocol import PATIENTS, find_corrections, source_corrections
from prostate_da.parallel import map_exams, map_naming_all_faults
from prostate_da.progress import progress
from prostate_da.store.cache import LabelledExam, Store, StoredExam
from prostate_da.store.checks import (
    require_both_classes,
    require_fit_for_prior,
    require_no_label_column,
    require_same_features,
)
from prostate_da.store.plans import Study, with_corrections
from prostate_da.store.sampling import (
    draw_labelled,
    draw_unlabelled,
    read_samples,
)
from prostate_da.store.source_scores import source_scores
from prostate_da.transport.ranking import Ranking


@dataclass(frozen=True)
class StoredStudy:
    """`target_labels` is for evaluation alone, and has None for an unlabelled exam.

    `copies` tells of exams with the same T2, and `also_trained` are the target exams that the user
    named for training.
    """

    plan: FeaturePlan
    origin: Origin
    source: list[LabelledExam]
    target: list[StoredExam]
    target_labels: list[LabelledExam | None]
    copies: Sequence[Finding] = ()
    also_trained: Sequence[LabelledExam] = ()

    def fit(
        self, settings: FitSettings, scheduler: str | None = None, ranking: Ranking | None = None
    ) -> Fit:
        """`ranking` is that of an earlier fit which drew and scaled the same samples."""
        exams, plan = [each.exam for each in self.source], self.plan
        if settings.adaptation == "auto" and plan.sequences:
            source, target = (_intensities(side, scheduler) for side in (exams, self.target))
            of_source = source_corrections(source)
            of_target = find_corrections([each.corrected(of_source) for each in source], target)
            plan = with_corrections(plan, of_source, of_target)
        domains = self._domains(plan, settings, scheduler)
        if not plan.sequences:
            require_no_label_column(domains)
        with progress("Ranking features and training"):
            adapted = adapt(domains, settings, ranking)
        if settings.adaptation == "auto" and adapted.classifier.prior:
            require_fit_for_prior(exams, self.target, plan)
        scores = source_scores(self.source, adapted, plan, scheduler, spatial=settings.spatial)
        profiles = [exam.profile for exam in exams], [exam.profile for exam in self.target]
        return calibrated_fit(adapted, scores, *profiles, plan, self.origin, settings)

    def baselines(
        self, fit: Fit, settings: FitSettings, scheduler: str | None = None
    ) -> dict[str, Model]:
        """Plainer models to set beside `fit`. They learn from the same patients."""
        domains = fit.adapted.domains
        if fit.model.plan.all_corrections:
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
        return [finding for findings in (self.copies, *lists) for finding in findings]

    def _domains(self, plan: FeaturePlan, settings: FitSettings, scheduler: str | None) -> Domains:
        require_both_classes(self.source)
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
    return Intensities.of(exam.prepared().acquired_images())  # A fade may be the scanner's shading.


def store_study(
    study: Study, cancer_labels: Sequence[int], cache: Path, scheduler: str | None = None
) -> StoredStudy:
    """One error names every exam that is at fault."""
    require_writable(cache, "--cache")
    store = Store(cache)
    store.prepare()
    task = partial(_store_exam, store=store, plan=study.plan, cancer_labels=cancer_labels)
    hashed = [*study.source, *study.target]
    results = map_naming_all_faults(task, hashed, "Reading exams", scheduler)
    exams, labels = [exam for exam, _ in results], [labelled for _, labelled in results]
    require_same_features(exams)
    split = len(study.source)
    source, target = [each for each in labels[:split] if each], exams[split:]
    origin = Origin(
        source_scanners=sorted({each.exam.scanner for each in source}),
        target_scanners=sorted({exam.scanner for exam in target}),
        target_b_values=sorted({exam.b_value for exam in target if exam.b_value}),
        source_simulated=any(each.record.simulated for each in study.source),
    )
    plan = replace(study.plan, names=study.plan.names or exams[0].table_names)
    copies = repeated_exams([each.record for each in hashed], [exam.t2_hash for exam in exams])
    return StoredStudy(plan, origin, source, target, labels[split:], copies)


def _store_exam(
    hashed: HashedRecord, store: Store, plan: FeaturePlan, cancer_labels: Sequence[int]
) -> tuple[StoredExam, LabelledExam | None]:
    exam = store.exam(hashed, plan)
    return exam, store.labels(hashed, exam, cancer_labels) if hashed.record.labelled else None
