"""Features and labels on disk, one entry an exam, named by the content that they came from.

An entry is a table (`.npy`) and its description (`.npz`), each written atomically and checked
before use. Runs that share a store write the same bytes to the same names, so they need no lock.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from prostate_da.errors import Finding, located
from prostate_da.exams.exam import Anatomy, ExamFeatures
from prostate_da.exams.features import compute_features
from prostate_da.exams.hashes import HashedRecord, content_hash
from prostate_da.exams.loading import load_outlines
from prostate_da.exams.outlines import Outlines
from prostate_da.features.previews import Preview
from prostate_da.features.profile import Profile
from prostate_da.features.recipe import FeaturePlan
from prostate_da.files import PARTIAL_PREFIX, READING_ARRAYS, atomic_path, remove_unused
from prostate_da.imaging.volume import Grid
from prostate_da.manifest.checks import sources_of
from prostate_da.manifest.records import ExamRecord

KEEP_UNUSED_DAYS = 30
_MADE_BY = "imaging", "exams", "features", "manifest", "store"
_OPTIONAL_ANATOMY = "zones", "image_numbers", "adc"
_ENTRY = f"exam-{'[0-9a-f]' * 32}.np[yz]"
# Damaged bytes make zipfile and numpy raise errors of a dozen kinds, and each has the same cure.
_MISSING_OR_DAMAGED = Exception


@dataclass(frozen=True)
class StoredExam:
    """A small handle on an exam's features. It has no way to the exam's labels."""

    case: str
    patient: str
    scanner: str
    path: Path
    names: tuple[str, ...]
    voxels: int
    voxel_mm3: float
    profile: Profile
    b_value: float | None
    findings: list[Finding]

    def table(self) -> np.ndarray:
        with READING_ARRAYS:
            return np.load(self.path.with_suffix(".npy"), mmap_mode="r")

    def anatomy(self) -> Anatomy:
        with READING_ARRAYS, np.load(self.path) as stored:
            t2_grid = Grid(tuple(stored["t2_shape"].tolist()), stored["t2_affine"])
            mask = stored["mask"]
            grid = Grid(mask.shape, stored["affine"])
            optional = {name: stored.get(name) for name in _OPTIONAL_ANATOMY}
            return Anatomy(t2_grid, grid, stored["t2"], mask, **optional)

    def previews(self) -> dict[str, Preview]:
        with READING_ARRAYS, np.load(self.path) as stored:
            placings = json.loads(stored["about"].item())["previews"]
            return {name: Preview(stored[f"preview_{name}"], *each) for name, each in placings}


@dataclass(frozen=True)
class LabelledExam:
    exam: StoredExam
    path: Path
    cancer_voxels: int
    findings: list[Finding]

    def labels(self) -> np.ndarray:
        """Whether each row of the exam's table is cancer."""
        with READING_ARRAYS, np.load(self.path) as stored:
            return stored["labels"]

    def outlines(self) -> Outlines:
        with READING_ARRAYS, np.load(self.path) as stored:
            return Outlines(stored["voxels"], stored["grades"])


@dataclass(frozen=True)
class Store:
    folder: Path

    def features(self, hashed: HashedRecord, plans: Sequence[FeaturePlan]) -> list[StoredExam]:
        """The exam's entry for each plan, computed where it is missing or damaged."""
        images = {column: each for column, each in hashed.hashes.items() if column != "lesions"}
        paths = [self._path(images, asdict(plan), _code_hash()) for plan in plans]
        entries = [_checked_entry(path, hashed.record) for path in paths]
        missing = [index for index, entry in enumerate(entries) if entry is None]
        if missing:
            computed = compute_features(hashed.record, [plans[index] for index in missing])
            hashed.require_unchanged(list(images))
            for index, features in zip(missing, computed, strict=True):
                about = _write_features(paths[index], features, hashed.record)
                entries[index] = _entry(paths[index], about, hashed.record)
        return [entry for entry in entries if entry]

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
        """Make the folder, for its owner alone as it holds images, and drop stale entries."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for pattern, days in (_ENTRY, KEEP_UNUSED_DAYS), (f"{PARTIAL_PREFIX}*-{_ENTRY}", 1):
            remove_unused(self.folder, pattern, days)

    def _path(self, *content: Any) -> Path:
        return self.folder / f"exam-{content_hash(content)}.npz"


@cache
def _code_hash() -> str:
    """Of the code that reads exams and computes features, so that no entry outlives a change."""
    package = Path(__file__).parents[1]
    paths = sorted(path for name in _MADE_BY for path in (package / name).rglob("*.py"))
    return content_hash([path.read_text("utf-8") for path in paths])


def _checked_entry(path: Path, record: ExamRecord) -> StoredExam | None:
    try:
        about = _read_about(path)
        entry = _entry(path, about, record)
        intact = _checksum(entry.table()) == about["checksum"]
    except _MISSING_OR_DAMAGED:
        return None
    _mark_used(path.with_suffix(".npy"))
    return entry if intact else None


def _entry(path: Path, about: dict[str, Any], record: ExamRecord) -> StoredExam:
    return StoredExam(
        case=record.case,
        patient=record.patient,
        scanner=record.scanner,
        path=path,
        names=tuple(about["names"]),
        voxels=about["voxels"],
        voxel_mm3=about["voxel_mm3"],
        profile=about["profile"],
        b_value=about["b_value"],
        findings=_by_file(about["findings"], record),
    )


def _write_features(path: Path, features: ExamFeatures, record: ExamRecord) -> dict[str, Any]:
    with atomic_path(path.with_suffix(".npy")) as partial:
        np.save(partial, features.table)
    anatomy = features.anatomy
    about = {
        "names": features.names,
        "voxels": len(features.table),
        "voxel_mm3": round(anatomy.grid.voxel_volume_mm3, 4),
        "checksum": _checksum(features.table),
        "profile": features.profile,
        "b_value": features.b_value,
        "findings": _by_column(features.findings, record),
        "previews": [
            (name, (each.value_range, each.corner_mm, each.spacing_mm))
            for name, each in features.previews.items()
        ],
    }
    _write_about(
        path,
        about,
        t2_shape=np.array(anatomy.t2_grid.shape),
        t2_affine=anatomy.t2_grid.affine,
        affine=anatomy.grid.affine,
        t2=anatomy.t2,
        mask=anatomy.mask,
        **{n: array for n in _OPTIONAL_ANATOMY if (array := getattr(anatomy, n)) is not None},
        **{f"preview_{name}": each.levels for name, each in features.previews.items()},
    )
    return about


def _checksum(table: np.ndarray) -> str:
    return f"{table.dtype.str} {table.shape} {zlib.crc32(table.data)}"


def _write_about(path: Path, about: dict[str, Any], **arrays: Any) -> None:
    with atomic_path(path) as partial:
        np.savez(partial, about=json.dumps(about | {"arrays": list(arrays)}), **arrays)


def _read_about(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream, np.load(stream) as stored:
        if damaged := stored.zip.testzip():
            raise zipfile.BadZipFile(damaged)
        with READING_ARRAYS:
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
