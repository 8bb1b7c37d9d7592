"""The files of a ZIP, read where they lie. Nothing is unpacked, so nothing is left or escapes."""

import io
import os
import stat
import threading
import zipfile
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

from prostate_da.errors import InputError
from prostate_da.files import safe_name
from prostate_da.imaging.guards import reading

MOST_FILES = 100_000
MOST_FILE_GIB = 1
MOST_TOTAL_GIB = 20
# Python unpacks the other methods with no bound on memory, or not at all.
_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
_ENCRYPTED = 1
_UNPACK = "Unpack it, and name the folder."
_LOCK = threading.Lock()


class Member(Path):
    """`study.zip/<place in the ZIP>-<name>`: a path that can be opened and measured."""

    @property
    def parent(self) -> Path:  # type: ignore[override]
        return Path(*self.parts[:-1])

    def exists(self, **_: Any) -> bool:
        return self.parent.is_file()

    is_file = exists

    def open(self, *_: Any, **__: Any) -> io.BytesIO:  # type: ignore[override]
        archive, entry = self._entry()
        with reading(self, "part of a ZIP"), _LOCK, archive.open(entry) as stream:
            return io.BytesIO(stream.read(entry.file_size))

    def stat(self, **_: Any) -> os.stat_result:
        whole = self.parent.stat()
        fields = stat.S_IFREG, *whole[1:6], self._entry()[1].file_size, *whole[7:]
        return os.stat_result(
            fields, {"st_mtime_ns": whole.st_mtime_ns, "st_ctime_ns": whole.st_ctime_ns}
        )

    def _entry(self) -> tuple[zipfile.ZipFile, zipfile.ZipInfo]:
        archive = _opened(self.parent)
        return archive, archive.infolist()[int(self.name.partition("-")[0])]


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not isinstance(path, Member) and path.is_file()


def members(path: Path) -> list[Path]:
    """The visible files, side by side whatever their folders in the ZIP."""
    entries = enumerate(_opened(path).infolist())
    names = ((n, PurePosixPath(one.filename).name) for n, one in entries if not one.is_dir())
    return [Member(path, f"{n}-{safe_name(name)}") for n, name in names if not name.startswith(".")]


def _opened(path: Path) -> zipfile.ZipFile:
    status = path.stat()
    return _checked(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=4)
def _checked(path: Path, *stamp: int) -> zipfile.ZipFile:
    """`stamp` has a ZIP that was replaced opened again."""
    with reading(path, "a ZIP"):
        archive = zipfile.ZipFile(path)
        entries = archive.infolist()
        sizes_gib = [entry.file_size / 2**30 for entry in entries]
        largest_gib, total_gib = max(sizes_gib, default=0), sum(sizes_gib)
        if len(entries) > MOST_FILES or largest_gib > MOST_FILE_GIB or total_gib > MOST_TOTAL_GIB:
            raise InputError(
                f"the ZIP holds {len(entries):,} files of {total_gib:.1f} GiB, the largest of "
                f"{largest_gib:.1f} GiB; expected at most {MOST_FILES:,} files, "
                f"{MOST_TOTAL_GIB} GiB in all and {MOST_FILE_GIB} GiB each",
                _UNPACK,
            )
        if any(entry.flag_bits & _ENCRYPTED for entry in entries):
            raise InputError("the ZIP needs a password", _UNPACK)
        if any(entry.compress_type not in _METHODS for entry in entries):
            raise InputError("the ZIP is packed by another method than Deflate", _UNPACK)
    return archive
