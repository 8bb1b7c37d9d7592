"""The DICOM files of a folder tree or ZIP, each parsed once however many manifest cells name it."""

import os
import stat
import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from prostate_da.errors import Finding
from prostate_da.imaging.dicom.archive import is_zip, members
from prostate_da.imaging.dicom.frames import DicomFile, read_file

_Stamp = tuple[int, int, int] | None
_TREES_LOCK = threading.Lock()


def files_by_series(root: Path, uids: Sequence[str] = ()) -> dict[str, list[DicomFile]]:
    """The files under `root` by SeriesInstanceUID, damaged ones included.

    With `uids`, only the folders and those series' files are checked for changes since the last
    call, because a PACS folder can hold 100,000 files.
    """
    with _TREES_LOCK:
        tree = _tree(root, root.absolute())
    with tree.lock:
        if not tree.is_current(uids):
            tree.update()
        return tree.by_series


class Listing(NamedTuple):
    """`unopened` warns of each folder or link that might have held more files."""

    files: list[Path]
    folders: list[Path]
    unopened: list[Finding]


def walk(root: Path) -> Listing:
    """The visible files and the folders of a tree, sorted. Linked folders are followed once."""
    if is_zip(root):
        return Listing(members(root), [root], [])
    if not root.is_dir():
        return Listing([root], [], [])
    paths: list[Path] = []
    folders: dict[Path, Path] = {}
    errors: list[OSError] = []
    for name, subfolders, file_names in os.walk(root, onerror=errors.append, followlinks=True):
        folder = Path(name)
        if folders.setdefault(folder.resolve(), folder) != folder:
            subfolders.clear()
            continue
        subfolders[:] = sorted(sub for sub in subfolders if not sub.startswith("."))
        paths += [folder / file for file in sorted(file_names) if not file.startswith(".")]
    files = []
    for path in paths:
        try:
            if stat.S_ISREG(path.stat().st_mode):  # `is_file` would hide the error.
                files.append(path)
        except OSError as error:
            errors.append(error)
    return Listing(files, list(folders.values()), list(map(_unopened, errors)))


def _unopened(error: OSError) -> Finding:
    if isinstance(error, FileNotFoundError):
        message, remedy = "it is a link that leads nowhere", "Fetch or mount what it links to."
    else:
        message, remedy = f"it cannot be opened ({error.strerror})", "Make it readable."
    return Finding("warning", message, remedy, file=error.filename)


class _Tree:
    def __init__(self, root: Path):
        self.root = root
        self.lock = threading.Lock()
        self.by_series: dict[str, list[DicomFile]] = {}
        self._parsed: dict[Path, DicomFile | None] = {}
        self._stamps: dict[Path, _Stamp] = {}
        self._folders: list[Path] = []

    def is_current(self, uids: Sequence[str]) -> bool:
        if not uids or any(uid not in self.by_series for uid in uids):
            return False
        files = [file.path for uid in uids for file in self.by_series[uid]]
        return all(_stamp(path) == self._stamps[path] for path in self._folders + files)

    def update(self) -> None:
        """Parse the files that are new or changed."""
        files, folders, unopened = walk(self.root)
        stamps = {path: _stamp(path) for path in folders + files}
        known = {path for path in self._parsed if stamps.get(path) == self._stamps[path]}
        parsed = {path: self._parsed[path] if path in known else read_file(path) for path in files}
        by_series: dict[str, list[DicomFile]] = {}
        unread = (DicomFile(Path(each.file), "", damage=each) for each in unopened)
        for file in (*filter(None, parsed.values()), *unread):
            by_series.setdefault(file.series_uid, []).append(file)
        self.by_series, self._parsed = by_series, parsed
        self._stamps, self._folders = stamps, folders


@lru_cache(maxsize=32)
def _tree(root: Path, absolute_root: Path) -> _Tree:
    """`absolute_root` keeps a relative path apart from itself in another working folder."""
    return _Tree(root)


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
