"""Prepared exams and their labels on disk, named by the content that they came from.

An entry holds an exam's images on the working plane. Its features are computed from them when they
are wanted, which takes about as long as reading them would. Entries are written atomically and
checked before use. Runs that share a store write the same bytes to the same names, with no lock.
"""

import json
import os
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from prostate_da.errors import Finding, located
from prostate_da.exams.exam import Anatomy
from prostate_da.exams.features import feature_table
from prostate_da.exams.hashes import HashedRecord, content_hash
from prostate_da.exams.loading import load_outlines
from prostate_da.exams.outlines import Outlines
from prostate_da.exams.preparing import PreparedExam, plane_of, prepare_exam
from prostate_da.features.profile import Profile
from prostate_da.features.recipe import FeaturePlan
from prostate_da.files import PARTIAL_PREFIX, atomic_path, remove_unused
from prostate_da.imaging.volume import Grid
from prostate_da.manifest.checks import sources_of
from prostate_da.manifest.records import ExamRecord
from prostate_da.model.model import Model

KEEP_UNUSED_DAYS = 30
MOST_GB = 20  # About three times PI-CAI's 1,500 exams.
_MADE_BY = "imaging", "exams", "features", "manifest", "store"
_OPTIONAL_ANATOMY = "zones", "image_numbers"
_OPTIONAL_ARRAYS = "curves", "table", "margin"
_ENTRY = f"exam-{'[0-9a-f]' * 32}.np[yz]"
# Damaged bytes make zipfile and numpy raise errors of a dozen kinds, and each has the same cure.
_MISSING_OR_DAMAGED = Exception
_IMAGE = "image "


@dataclass(frozen=True)
class StoredExam:
    """A small handle on a prepared exam. It has no way to the exam's labels.

    `table_names` are those of its features, if they were computed elsewhere.
    """

    case: str
    patient: str
    scanner: str
    path: Path
    table_names: tuple[str, ...]
    voxels: int
    voxel_mm3: float
    profile: Profile
    b_value: float | None
    spacing_mm: float
    moved_mm: float
    is_faded: bool
    t2_hash: str
    findings: list[Finding]

    def table(self, plan: FeaturePlan, rows: np.ndarray | None = None) -> np.ndarray:
        """The plan's features at the mask's voxels, or at those `rows` of them."""
        with located(case=self.case):
            return feature_table(self.prepared(), plan, rows)

    def probability(self, model: Model) -> np.ndarray:
        return model.probability(self.table(model.plan), model.plan.names, self.anatomy())

    def anatomy(self) -> Anatomy:
        with np.load(self.path) as stored:
            t2_grid = Grid(tuple(stored["t2_shape"].tolist()), stored["t2_affine"])
            mask, t2 = stored["mask"], stored["t2"]
            grid = Grid(mask.shape, stored["affine"])
            optional = {name: stored.get(name) for name in _OPTIONAL_ANATOMY}
            return Anatomy(t2_grid, grid, t2, mask, **optional)

    def prepared(self) -> PreparedExam:
        anatomy = self.anatomy()
        plane = plane_of(anatomy, self.spacing_mm)
        with np.load(self.path) as stored:
            images = {k.removeprefix(_IMAGE): stored[k] for k in stored if k.startswith(_IMAGE)}
            optional = {name: stored.get(name) for name in _OPTIONAL_ARRAYS}
            if images:
                plane.mask = stored["plane_mask"]
        about = self.profile, self.findings, self.b_value, plane
        return PreparedExam(
            anatomy,
            *about,
            images,
            table_names=self.table_names,
            moved_mm=self.moved_mm,
            is_faded=self.is_faded,
            **optional,
        )


@dataclass(frozen=True)
class LabelledExam:
    exam: StoredExam
    path: Path
    cancer_voxels: int
    findings: list[Finding]

    def labels(self) -> np.ndarray:
        """Whether each row of the exam's table is cancer."""
        with np.load(self.path) as stored:
            return stored["labels"]

    def outlines(self) -> Outlines:
        with np.load(self.path) as stored:
            return Outlines(stored["voxels"], stored["grades"])


@dataclass(frozen=True)
class Store:
    folder: Path

    def exam(self, hashed: HashedRecord, plan: FeaturePlan) -> StoredExam:
        """The exam's entry, made if it is missing or damaged."""
        images = {column: each for column, each in hashed.hashes.items() if column != "lesions"}
        prepared_by = plan.sequences, plan.recipe.spacing_mm, plan.recipe.register
        path = self._path(images, prepared_by, _code_hash())
        try:
            about = _read_about(path)
        except _MISSING_OR_DAMAGED:
            prepared = prepare_exam(hashed.record, plan)
            hashed.require_unchanged(list(images))
            about = _write_exam(path, prepared, hashed.record)
        return _entry(path, about, hashed.record)

    def labels(
        self, hashed: HashedRecord, exam: StoredExam, cancer_labels: Sequence[int]
    ) -> LabelledExam:
        record = hashed.record
        path = self._path(exam.path.name, hashed.hashes.get("lesions"), list(cancer_labels))
        try:
            about = _read_about(path)
        except _MISSING_OR_DAMAGED:
            findings: list[Finding] = []
            anatomy = exam.anatomy()
            with located(case=record.case):
                outlines = load_outlines(record, anatomy, findings, cancer_labels)
            assert outlines is not None
            hashed.require_unchanged(["lesions"])
            labels = outlines.painted(anatomy.grid.shape)[anatomy.mask]
            about = {"cancer": int(labels.sum()), "findings": _by_column(findings, record)}
            _write_about(path, about, labels=labels, **vars(outlines))
        return LabelledExam(exam, path, about["cancer"], _by_file(about["findings"], record))

    def prepare(self) -> None:
        """Make the folder, for its owner alone as it holds images, and trim it."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        remove_unused(self.folder, f"{PARTIAL_PREFIX}*-{_ENTRY}", 1)
        remove_unused(self.folder, _ENTRY, KEEP_UNUSED_DAYS, MOST_GB * 1e9)

    def _path(self, *content: Any) -> Path:
        return self.folder / f"exam-{content_hash(content)}.npz"


@cache
def _code_hash() -> str:
    """Of the code that reads and prepares exams, so that no entry outlives a change."""
    package = Path(__file__).parents[1]
    paths = sorted(path for name in _MADE_BY for path in (package / name).rglob("*.py"))
    return content_hash([path.read_text("utf-8") for path in paths])


def _entry(path: Path, about: dict[str, Any], record: ExamRecord) -> StoredExam:
    return StoredExam(
        case=record.case,
        patient=record.patient,
        scanner=record.scanner,
        path=path,
        table_names=tuple(about["table_names"]),
        voxels=about["voxels"],
        voxel_mm3=about["voxel_mm3"],
        profile=about["profile"],
        b_value=about["b_value"],
        spacing_mm=about["spacing_mm"],
        moved_mm=about["moved_mm"],
        is_faded=about["is_faded"],
        t2_hash=about["t2_hash"],
        findings=_by_file(about["findings"], record),
    )


def _write_exam(path: Path, exam: PreparedExam, record: ExamRecord) -> dict[str, Any]:
    anatomy = exam.anatomy
    about = {
        "table_names": exam.table_names,
        "voxels": int(np.count_nonzero(anatomy.mask)),
        "voxel_mm3": round(anatomy.grid.voxel_volume_mm3, 4),
        "profile": exam.profile,
        "b_value": exam.b_value,
        "spacing_mm": float(exam.plane.spacing_mm[1]),
        "moved_mm": exam.moved_mm,
        "is_faded": exam.is_faded,
        "t2_hash": anatomy.t2_hash,
        "findings": _by_column(exam.findings, record),
    }
    optional = {name: getattr(anatomy, name) for name in _OPTIONAL_ANATOMY}
    optional |= {name: getattr(exam, name) for name in _OPTIONAL_ARRAYS}
    optional["plane_mask"] = exam.plane.mask if exam.images else None
    _write_about(
        path,
        about,
        t2_shape=np.array(anatomy.t2_grid.shape),
        t2_affine=anatomy.t2_grid.affine,
        affine=anatomy.grid.affine,
        t2=anatomy.t2,
        mask=anatomy.mask,
        **{_IMAGE + name: image for name, image in exam.images.items()},
        **{name: array for name, array in optional.items() if array is not None},
    )
    return about


def _write_about(path: Path, about: dict[str, Any], **arrays: Any) -> None:
    with atomic_path(path) as partial:
        np.savez(partial, about=json.dumps(about | {"arrays": list(arrays)}), **arrays)


def _read_about(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream, np.load(stream) as stored:
        if damaged := stored.zip.testzip():
            raise zipfile.BadZipFile(damaged)
        about = json.loads(stored["about"].item())
        if not set(about["arrays"]) <= set(stored):  # No checksum covers a ZIP's own index.
            raise zipfile.BadZipFile(path)
    _mark_used(path)
    return about


def _mark_used(path: Path) -> None:
    with suppress(OSError):  # A colleague's entry, or a read-only store.
        os.utime(path)


def _by_column(findings: list[Finding], record: ExamRecord) -> list[dict[str, str]]:
    """Findings that name a column in place of a file, since the same content may move."""
    columns = {str(source): column for column, source in sources_of(record).items()}
    return [asdict(replace(each, case="", file=columns.get(each.file, ""))) for each in findings]


def _by_file(stored: list[dict[str, Any]], record: ExamRecord) -> list[Finding]:
    sources = sources_of(record)
    files = (str(sources.get(each["file"], "")) for each in stored)
    return [
        replace(Finding(**each), case=record.case, file=file)
        for each, file in zip(stored, files, strict=True)
    ]
