"""Writing files safely: never half-written, and users' text stays text."""

import csv
import hashlib
import json
import math
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from platformdirs import user_cache_path

from prostate_da.errors import InputError

CACHE_VARIABLE = "PROSTATE_DA_CACHE"
PARTIAL_PREFIX = ".partial-"
_UNSAFE_IN_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^\.')
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffixes, which becomes `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.urandom(4).hex()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        error.add_note(f"while writing {path}")  # A full disk's error names no file.
        raise
    finally:
        remove(partial)


def require_folder(path: Path, option: str = "--out") -> None:
    """Refuse a folder that cannot be made because a file has its name, or a parent's."""
    for each in path, *path.parents:
        if each.is_file():
            remedy = f"Choose another {option}."
            raise InputError("this is a file; expected a folder", remedy, file=each)


def require_writable(folder: Path, option: str) -> None:
    """Make the folder, for its owner alone, and refuse it now if nothing can be written there."""
    require_folder(folder, option)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        message = f"nothing can be written here ({error.strerror}); expected a writable folder"
        raise InputError(message, f"Name one with {option}.", file=folder) from error


def cache_folder(chosen: str | Path | None) -> Path:
    try:
        folder = chosen or os.environ.get(CACHE_VARIABLE) or user_cache_path("prostate-da")
        return Path(folder).expanduser().absolute()
    except RuntimeError as error:  # As for a container's user who has no account.
        remedy = f"Name a folder with --cache or {CACHE_VARIABLE}."
        raise InputError("there is no home folder to keep the cache in", remedy) from error


def remove_unused(folder: Path, pattern: str, days: float, most_bytes: float = math.inf) -> None:
    """Drop what has gone unused for `days`, and the longest unused of what exceeds `most_bytes`.

    What was used in the last day stays, as another run may be reading it.
    """
    files, total = [], 0
    for path in folder.glob(pattern):
        with suppress(OSError):  # Another run may be dropping it too.
            status = path.stat()
            files.append(((time.time() - status.st_mtime) / 86_400, status.st_size, path))
    for unused_days, size, path in sorted(files):
        total += size
        if unused_days > (days if total <= most_bytes else 1):
            with suppress(OSError):
                path.unlink()


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def remove(path: Path) -> None:
    """Remove a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def safe_name(text: str) -> str:
    """`text` as part of a file name. Distinct texts stay distinct."""
    return _UNSAFE_IN_NAMES.sub(lambda match: f"%{ord(match[0]):02X}", text)


def spreadsheet_text(cell: Any) -> Any:
    """`cell`, with an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON: an undefined number must be None, not NaN."""
    write_text(path, json.dumps(content, indent=2, allow_nan=False, ensure_ascii=False) + "\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with atomic_path(path) as partial, partial.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(map(spreadsheet_text, header))
        writer.writerows(map(spreadsheet_text, row) for row in rows)
