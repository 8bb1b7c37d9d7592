"""One exam for each study in a tree of DICOM files, however the files are named and nested."""

import hashlib
import os
import pickle
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile

from prostate_da.errors import Finding, InputError, listed
from prostate_da.imaging.dicom.archive import is_zip
from prostate_da.imaging.dicom.frames import DicomFile, read_file
from prostate_da.imaging.dicom.series import Series, as_skipped
from prostate_da.imaging.source import Source
from prostate_da.scanning import segments
from prostate_da.scanning.found import FoundExam
from prostate_da.scanning.names import MASK_COLUMNS, NamedFile, NamedFiles, choose_named
from prostate_da.scanning.numbered import drawn_on_study
from prostate_da.scanning.picking import (
    Pick,
    candidates,
    is_axial_mr,
    is_rival_dwi,
    left_out_of_dce,
)
from prostate_da.scanning.summary import Summary, summarise

_Study = list[Summary]
_NO_UID = Finding(
    "warning",
    "some images have no SeriesInstanceUID, so their series cannot be told apart",
    "Have the anonymiser replace UIDs, not remove them, or name each series' folder in a manifest.",
)


def dicom_exams(
    root: Path,
    files: list[Path],
    named: NamedFiles,
    taken: set[Path],
    findings: list[Finding],
    model_b_values: Collection[float],
) -> list[FoundExam]:
    """Studies with a series in one of the folders `taken` belong to a known layout already."""
    skipped: list[Finding] = []
    series = _summaries(files, skipped)
    findings += map(as_skipped, dict.fromkeys(skipped))
    tree = _Tree(root, series, [Path(one.file) for one in skipped if one.severity == "error"])
    with_mr = _studies(series)
    findings += _strays(series, with_mr)
    if any(not one.uid for one in series):
        findings.append(_NO_UID)
    studies = [study for study in with_mr if not tree.folders_of(study) & taken]
    exams = []
    for study, case in zip(studies, _cases(studies), strict=True):
        exam = FoundExam("DICOM", case, study[0].patient or case)
        if not study[0].patient:
            exam.warn("the study has no PatientID", "Correct its case and patient cells.")
        _fill(exam, study, tree, model_b_values)
        if not exam.sources:
            message = f"left out, with no axial T2, ADC, DWI or DCE among {_told(study)}"
            findings.append(Finding("warning", message, "If one is, write the row yourself.", case))
            findings += [finding.located(case=case) for finding in exam.findings]
            continue
        choose_named(exam, _masks_nearby(exam, study, tree, named))
        exams.append(exam)
    return exams


class _Tree:
    """Which series lie below each folder."""

    def __init__(self, root: Path, series: Iterable[Summary], damaged: Iterable[Path]):
        self._root = root
        self._with_damage = {folder for path in damaged for folder in path.parents}
        self._below: dict[Path, set[Summary]] = defaultdict(set)
        for one in series:
            for folder in self.folders_of([one]):
                self._below[folder].add(one)

    def folders_of(self, series: Iterable[Summary]) -> set[Path]:
        homes = {folder for one in series for folder in one.folders}
        above = {folder for home in homes for folder in (home, *home.parents)}
        return above - set(self._root.parents)

    def own_folders(self, study: _Study) -> list[Path]:
        folders = sorted(self.folders_of(study))
        return [folder for folder in folders if self._below[folder] <= set(study)]

    def holds_only_others(self, folder: Path, study: _Study) -> bool:
        below = self._below[folder]
        return below.isdisjoint(study) and any(one.modality == "MR" for one in below)

    def source(self, series: list[Summary]) -> Source:
        """The shortest cell that names just these series."""
        uids = "+".join(one.uid for one in series)
        if is_zip(self._root):
            return Source(self._root, uids)
        files = [path for one in series for path in one.files]
        folder = Path(os.path.commonpath(files))
        is_alone = self._below[folder] == {series[0]} and folder not in self._with_damage
        if len(files) == 1 or is_alone:
            return Source(folder)
        return Source(folder, uids)


def _summaries(files: list[Path], skipped: list[Finding]) -> list[Summary]:
    summaries = []
    for uid, members in _files_by_series(files):
        damage = [member.damage for member in members if member.damage]
        skipped += damage
        if not (sound := tuple(member for member in members if not member.damage)):
            continue
        try:
            summaries.append(summarise(Series(uid, sound), damage if uid else []))
        except InputError as error:
            skipped.append(error.findings[0])
    return summaries


def _files_by_series(files: list[Path]) -> Iterator[tuple[str, list[DicomFile]]]:
    """Headers wait in a nameless file until their series is whole. An archive's take gigabytes."""
    offsets: dict[str, list[int]] = defaultdict(list)
    with TemporaryFile() as waiting:

        def header_at(offset: int) -> DicomFile:
            waiting.seek(offset)
            return pickle.load(waiting)

        for file in filter(None, map(read_file, files)):
            offsets[file.series_uid].append(waiting.tell())
            pickle.dump(file, waiting)
        for uid, of_series in offsets.items():
            yield uid, list(map(header_at, of_series))


def _studies(series: list[Summary]) -> list[_Study]:
    """The studies with MR images, by patient and then by date."""
    studies = defaultdict(list)
    for one in sorted(series, key=lambda one: (one.number, one.uid)):
        studies[one.patient, one.study].append(one)
    with_mr = [study for study in studies.values() if any(s.modality == "MR" for s in study)]
    return sorted(with_mr, key=lambda s: (s[0].patient, s[0].studied_at, s[0].study))


def _strays(series: list[Summary], studies: list[_Study]) -> list[Finding]:
    in_a_study = {one for study in studies for one in study}
    message = "this segmentation is not used, as its patient and study have no MR images"
    remedy = "If it is drawn on an exam here, name it in the manifest."
    return [
        Finding("warning", message, remedy, file=str(one.files[0]))
        for one in series
        if one.modality in segments.MODALITIES and one not in in_a_study
    ]


def _cases(studies: list[_Study]) -> list[str]:
    """The PatientID, numbered where a patient has several studies. A date would identify them."""
    totals = Counter(study[0].patient for study in studies)
    seen: Counter[str] = Counter()
    cases = []
    for first, *_ in studies:
        seen[first.patient] += 1
        if not first.patient:
            cases.append(f"study-{hashlib.sha256(first.study.encode()).hexdigest()[:8]}")
        else:
            cases.append(first.patient + f"_{seen[first.patient]}" * (totals[first.patient] > 1))
    return cases


def _fill(exam: FoundExam, study: _Study, tree: _Tree, model_b_values: Collection[float]) -> None:
    for one in filter(is_axial_mr, study):
        if one.refusal:
            message = f"{one} is not used, because {one.refusal.message}"
            exam.warn(message, one.refusal.remedy, one.refusal.file)
    masks = _segmentations(exam, study)
    picks = candidates(study, {uid for mask in masks for uid in mask.references}, model_b_values)
    chosen = {column: found[0] for column, found in picks.items() if found}
    if not chosen:
        return
    for column, (best, *others) in ((column, picks[column]) for column in chosen):
        exam.choose(column, tree.source(best.series), f"{best}: {best.reason}")
        _flag_rivals(exam, column, best, others, tree)
    if "t2" not in chosen:
        exam.warn(
            f"no series is an axial T2; it has {_told(study)}", "Fill in t2, or drop the row."
        )
    if (dce := chosen.get("dce")) and (alike := left_out_of_dce(study, dce)):
        message = f"like the DCE but for its name or its slices, and so left out: {_told(alike)}"
        uids = "+".join(one.uid for one in alike)
        exam.warn(message, f"If it is a whole time point, add +{uids} to the dce cell.")
    reference = next(iter(chosen.values())).series[0]
    for column, pick in chosen.items():
        if pick.series[0].frame_of_reference != reference.frame_of_reference:
            message = f"{column} has another frame of reference, so the patient may have moved"
            exam.warn(message, "Check its contact sheet: `prostate-da check --sheets`.")
    exam.name_scanner(reference.tesla, reference.model)
    segments.choose_segments(exam, masks, reference.uid, reference.frame_of_reference)


def _segmentations(exam: FoundExam, study: _Study) -> list[segments.Segmentation]:
    found = []
    for path in (p for one in study if one.modality in segments.MODALITIES for p in one.files):
        try:
            found.append(segments.read_segments(path))
        except InputError as error:
            exam.findings.append(as_skipped(error.findings[0]))
    return found


def _flag_rivals(exam: FoundExam, column: str, best: Pick, others: list[Pick], tree: _Tree) -> None:
    if column == "dwi":
        others = [other for other in others if is_rival_dwi(other, best)]
    for other in others:
        message = f"{column} is {best}, but could also be {other} ({other.reason})"
        remedy = "To use that one, put the path given here in the cell."
        exam.warn(message, remedy, tree.source(other.series))


def _masks_nearby(
    exam: FoundExam, study: _Study, tree: _Tree, named: NamedFiles
) -> list[NamedFile]:
    homes = tree.own_folders(study)
    own = [f for home in homes for f in named.in_folder(home) if f.column in MASK_COLUMNS]
    by_case = [
        file
        for file in named.of_case(exam.case)
        if file.column in MASK_COLUMNS
        and (file.owner or not tree.holds_only_others(file.folder, study))
    ]
    own += [file for file in by_case if file.folder in homes]
    elsewhere = [file for file in by_case if file.folder not in homes]
    is_numbered = exam.case != exam.patient
    return own + (drawn_on_study(exam, study, elsewhere) if is_numbered else elsewhere)


def _told(series: Iterable[Summary]) -> str:
    return listed(f"{one} ({one.plane})" for one in series)
