"""Hashes of what an exam's files hold. They name store entries and identify runs."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from prostate_da.errors import InputError, located
from prostate_da.exams.map_names import IMAGE_SUFFIXES, named_maps
from prostate_da.files import file_hash
from prostate_da.imaging.read import source_files
from prostate_da.manifest.records import ExamRecord, sources_of


@dataclass(frozen=True)
class HashedRecord:
    """A manifest row, and a hash for each of its columns that a study reads."""

    record: ExamRecord
    hashes: dict[str, str]

    def description(self) -> dict[str, Any]:
        """The exam as run.json lists it, with no path."""
        fields = "case", "patient", "scanner", "benign", "simulated"
        return {name: getattr(self.record, name) for name in fields} | {"hashes": self.hashes}

    def require_unchanged(self, columns: Sequence[str]) -> None:
        for column, source in sources_of(self.record).items():
            if column in columns and source_hash(self.record, column) != self.hashes[column]:
                raise InputError(
                    "changed while it was being read",
                    "Run again once the file is complete.",
                    case=self.record.case,
                    file=source,
                )


def hash_record(record: ExamRecord, sequences: Sequence[str]) -> HashedRecord:
    read = {"mask", "zones", "lesions", *record.columns_read_for(sequences or ["features"])}
    columns = [column for column in sources_of(record) if column in read]
    return HashedRecord(record, {column: source_hash(record, column) for column in columns})


def content_hash(content: Any) -> str:
    """A hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


def source_hash(record: ExamRecord, column: str) -> str:
    source = sources_of(record)[column]
    with located(case=record.case, file=source):
        if column == "features" and source.path.is_dir():
            maps = named_maps(source.path)
            return content_hash({name: file_hash(path) for name, path in maps.items()})
        if column == "features" and source.path.suffix.lower() not in IMAGE_SUFFIXES:
            return content_hash([record.case, file_hash(source.path)])  # The case picks the rows.
        return content_hash([source.selector, sorted(map(file_hash, source_files(source)))])
