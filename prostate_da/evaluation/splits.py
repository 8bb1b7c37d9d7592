"""Who trains and who is scored in each cell of a validation. No patient is ever on both sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from prostate_da.errors import Finding, InputError, listed
from prostate_da.manifest.reading import scanner_key
from prostate_da.manifest.records import ExamRecord
from prostate_da.store.cache import LabelledExam, StoredExam
from prostate_da.store.study import StoredStudy

REST = "all others"

Kind = Literal["within", "across", "pooled"]


@dataclass(frozen=True)
class Split:
    """One fit, and the exams that it scores."""

    study: StoredStudy
    scored: list[LabelledExam]


@dataclass(frozen=True)
class Cell:
    """A source and a target. Without `splits`, `reason` says why nothing can be fitted."""

    kind: Kind
    source: str
    target: str
    splits: list[Split]
    reason: str | None = None

    @property
    def name(self) -> str:
        return (
            f"within {self.target}" if self.kind == "within" else f"{self.source} to {self.target}"
        )


def labelled_scanners(records: Sequence[ExamRecord], findings: list[Finding]) -> list[ExamRecord]:
    """All exams of the scanners that have some labelled. The others can neither train nor score."""
    scanners = {scanner_key(record.scanner) for record in records if record.labelled}
    if not scanners:
        raise InputError(
            f"none of the {len(records)} exams has labels; expected some to train on and to score",
            "Put a lesion mask, or `none` if benign, in the lesions column.",
        )
    if left_out := {r.scanner for r in records if scanner_key(r.scanner) not in scanners}:
        message = f"scanners with no labelled exam are left out: {listed(sorted(left_out))}"
        findings.append(Finding("warning", message, "Use `run` to map their exams."))
    return [record for record in records if scanner_key(record.scanner) in scanners]


def plan_cells(study: StoredStudy, folds: int, seed: int, findings: list[Finding]) -> list[Cell]:
    """By target, its own cell first. `study` has the exams of every scanner as its target."""
    exams = _by_scanner(study.target)
    labelled = {each.exam.case: each for each in study.target_labels if each}
    labels = {
        scanner: [labelled[exam.case] for exam in own if exam.case in labelled]
        for scanner, own in exams.items()
    }
    cells = []
    for target, scored in labels.items():
        cells.append(_within(study, target, scored, folds, seed))
        others = {name: own for name, own in labels.items() if name != target}
        sources: list[tuple[Kind, str, list]] = [("across", *each) for each in others.items()]
        if len(others) > 1:
            sources.append(("pooled", REST, [each for own in others.values() for each in own]))
        for kind, name, source in sources:
            split = Split(_with_exams(study, _unseen(source, scored), exams[target]), scored)
            cell = Cell(kind, name, target, [split])
            if not _cancer_patients(split.study.source):
                reason = "the source has no patient with cancer who is not also in the target"
                if not _cancer_patients(source):
                    reason = "the source has no patient with cancer"
                cell = replace(cell, splits=[], reason=reason)
            cells.append(cell)
    if not any(cell.splits for cell in cells):
        raise InputError(
            f"nothing can be validated, as {cells[0].reason}",
            "Add patients with cancer, or check lesion_labels in the settings.",
        )
    findings += _patients_on_several_scanners(labels)
    return cells


def patient_folds(exams: Sequence[LabelledExam], folds: int, seed: int) -> dict[str, int]:
    """Patients are shuffled and dealt out, those with cancer first so that the folds share them."""
    patients, cancer = sorted({each.exam.patient for each in exams}), _cancer_patients(exams)
    shuffled = (patients[row] for row in np.random.default_rng(seed).permutation(len(patients)))
    dealt = sorted(shuffled, key=lambda patient: patient not in cancer)
    return {patient: place % folds for place, patient in enumerate(dealt)}


def _within(
    study: StoredStudy, scanner: str, exams: list[LabelledExam], folds: int, seed: int
) -> Cell:
    if (patients := len(_cancer_patients(exams))) < 2:
        reason = f"cross-validation needs 2 patients with cancer; the scanner has {patients}"
        return Cell("within", scanner, scanner, [], reason)
    fold_of, splits = patient_folds(exams, folds, seed), []
    for fold in sorted(set(fold_of.values())):
        scored = [each for each in exams if fold_of[each.exam.patient] == fold]
        training = _unseen(exams, scored)
        # There is no other scanner to adapt to, so the fit sees nothing of the scored exams.
        splits.append(Split(_with_exams(study, training, [e.exam for e in training]), scored))
    return Cell("within", scanner, scanner, splits)


def _with_exams(
    study: StoredStudy, source: list[LabelledExam], target: list[StoredExam]
) -> StoredStudy:
    """In the order that a run has them, and without the target's labels."""
    source = sorted(source, key=lambda each: each.exam.case)
    origin = replace(
        study.origin,
        source_scanners=sorted({each.exam.scanner for each in source}),
        target_scanners=sorted({exam.scanner for exam in target}),
    )
    return replace(
        study, origin=origin, source=source, target=target, target_labels=[None] * len(target)
    )


def _by_scanner(exams: Sequence[StoredExam]) -> dict[str, list[StoredExam]]:
    groups: dict[str, list[StoredExam]] = {}
    for exam in exams:
        groups.setdefault(scanner_key(exam.scanner), []).append(exam)
    return {own[0].scanner: own for _, own in sorted(groups.items())}


def _unseen(source: Sequence[LabelledExam], scored: Sequence[LabelledExam]) -> list[LabelledExam]:
    patients = {each.exam.patient for each in scored}
    return [each for each in source if each.exam.patient not in patients]


def _cancer_patients(exams: Sequence[LabelledExam]) -> set[str]:
    return {each.exam.patient for each in exams if each.cancer_voxels}


def _patients_on_several_scanners(labels: dict[str, list[LabelledExam]]) -> list[Finding]:
    seen = [patient for own in labels.values() for patient in {e.exam.patient for e in own}]
    patients, scanners = np.unique(seen, return_counts=True)
    if not (shared := patients[scanners > 1].tolist()):
        return []
    message = (
        f"patients with labelled exams on several scanners: {listed(shared)}. Wherever they are "
        "scored they are left out of the source, which `run` does not do"
    )
    return [Finding("warning", message)]
