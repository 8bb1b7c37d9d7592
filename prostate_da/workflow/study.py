"""A source and a target cohort, from their manifest rows to their stored features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from prostate_da.config import Settings
from prostate_da.errors import Finding, listed, raise_errors
from prostate_da.exams.hashes import HashedRecord, hash_record
from prostate_da.features.recipe import FeaturePlan
from prostate_da.files import require_writable
from prostate_da.manifest.checks import (
    partly_labelled,
    quick_findings,
    repeated_exams,
    shared_patients,
)
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.model.domains import sample_domains
from prostate_da.model.fit import Fit, fit_model
from prostate_da.model.model import Origin
from prostate_da.parallel import map_exams, map_naming_all_faults
from prostate_da.store.cache import LabelledExam, Store, StoredExam
from prostate_da.store.plans import plan_features


@dataclass(frozen=True)
class Study:
    """The exams of a run, checked as far as can be done without reading a pixel."""

    source: list[HashedRecord]
    target: list[HashedRecord]
    plan: FeaturePlan
    findings: list[Finding]


@dataclass(frozen=True)
class StoredStudy:
    """`target_labels` is for evaluation alone, and has None for an unlabelled exam."""

    plan: FeaturePlan
    origin: Origin
    source: list[LabelledExam]
    target: list[StoredExam]
    target_labels: list[LabelledExam | None]

    def fit(self, settings: Settings, scheduler: str | None = None) -> Fit:
        domains = sample_domains(self.source, self.target, settings, scheduler)
        return fit_model(domains, self.plan, self.origin, settings, scheduler)

    @property
    def findings(self) -> list[Finding]:
        labelled = [*self.source, *filter(None, self.target_labels)]
        exams = [*(each.exam for each in self.source), *self.target]
        lists = [each.findings for each in exams] + [each.findings for each in labelled]
        return [finding for findings in lists for finding in findings]


def read_cohorts(
    manifest: str | Path, source: str | Sequence[str], target: str
) -> tuple[list[ExamRecord], list[ExamRecord], list[Finding]]:
    """The source's and the target's rows, and the manifest's findings."""
    rows = read_manifest(manifest)
    names = list(source) if isinstance(source, list | tuple) else [str(source)]
    sources = {record.case: record for name in names for record in rows.of_scanner(name)}
    targets, findings = rows.of_scanner(target), list(rows.findings)
    used = {*sources, *(record.case for record in targets)}
    for name in *names, target:
        if others := {r.scanner for r in rows.of_field_strength(name) if r.case not in used}:
            message = (
                f"some exams have the scanner {name!r} exactly, so those of "
                f"{listed(map(repr, sorted(others)))} are left out"
            )
            remedy = "To use them, give them that name in the scanner column."
            findings.append(Finding("warning", message, remedy))
    return list(sources.values()), targets, findings


def plan_study(
    source: Sequence[ExamRecord],
    target: Sequence[ExamRecord],
    settings: Settings,
    scheduler: str | None = None,
) -> Study:
    findings = shared_patients(source, target)
    raise_errors(findings)
    if unlabelled := [record.case for record in source if not record.labelled]:
        is_all = len(unlabelled) == len(source)
        message = (
            f"{len(unlabelled)} of {len(source)} source exams have no labels: {listed(unlabelled)}"
        )
        remedy = "To train on them, put a lesion mask, or `none` if benign, in the lesions column."
        findings.append(Finding("error" if is_all else "warning", message, remedy))
    # Sorted, so that the order of a manifest's rows changes nothing.
    source = sorted((each for each in source if each.labelled), key=lambda each: each.case)
    records = [*source, *sorted(target, key=lambda each: each.case)]
    findings += quick_findings(records) + partly_labelled(records[len(source) :])
    raise_errors(findings)
    plan = plan_features(records, settings.sequences, settings.features, findings)
    hashing = partial(hash_record, sequences=plan.sequences)
    hashed = map_exams(hashing, records, "Checking files", scheduler)
    findings += repeated_exams(records, [each.hashes["t2"] for each in hashed])
    return Study(hashed[: len(source)], hashed[len(source) :], plan, findings)


def store_study(
    study: Study,
    plans: Sequence[FeaturePlan],
    settings: Settings,
    cache: Path,
    scheduler: str | None = None,
) -> list[StoredStudy]:
    """The study's features by each of `plans`. One error names every exam that is at fault."""
    require_writable(cache, "--cache")
    store = Store(cache)
    store.prepare()
    task = partial(_store_exam, store=store, plans=plans, cancer_labels=settings.lesion_labels)
    results = map_naming_all_faults(
        task, [*study.source, *study.target], "Computing features", scheduler
    )
    stored = []
    for index, plan in enumerate(plans):
        exams = [entries[index] for entries, _ in results]
        _require_same_features(exams)
        labels = [each and replace(each, exam=entries[index]) for entries, each in results]
        split = len(study.source)
        source, target = [each for each in labels[:split] if each], exams[split:]
        origin = Origin(
            source_scanners=sorted({each.exam.scanner for each in source}),
            target_scanners=sorted({exam.scanner for exam in target}),
            target_b_values=sorted({exam.b_value for exam in target if exam.b_value}),
            source_simulated=any(each.record.simulated for each in study.source),
        )
        stored.append(StoredStudy(plan, origin, source, target, labels[split:]))
    return stored


def _store_exam(
    hashed: HashedRecord, store: Store, plans: Sequence[FeaturePlan], cancer_labels: Sequence[int]
) -> tuple[list[StoredExam], LabelledExam | None]:
    entries = store.features(hashed, plans)
    labelled = store.labels(hashed, entries[0], cancer_labels) if hashed.record.labelled else None
    return entries, labelled


def _require_same_features(exams: Sequence[StoredExam]) -> None:
    names = {name for exam in exams for name in exam.names}
    raise_errors(
        [
            Finding(
                "error",
                f"its features lack {listed(sorted(missing))}, which other exams have",
                "Give every exam the same features, under the same names.",
                exam.case,
            )
            for exam in exams
            if (missing := names.difference(exam.names))
        ]
    )
