"""The one rule for output folders: a command replaces only what it wrote there itself.

A result is written into a hidden folder, and moved into place once it is whole. Beside it lies a
ledger of the hashes of each command's files. A file that is not in the ledger, or has changed
since, is the user's: it is replaced only with `overwrite`, and only if it has an output's name.
"""

import json
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from prostate_da.errors import InputError, listed
from prostate_da.files import file_hash, remove, require_folder, write_json

HIDDEN_FOLDER = ".prostate-da"


@dataclass
class Output:
    """Write the result into `staging`. Files are named by their POSIX paths within the folder.

    `names` are the result's own, even if it has no such file this time: an earlier one is then
    removed, as it would pass for part of the result. `retired` files are removed only if they are
    still as the command wrote them. `adopted` files count as the command's without a hash.
    """

    folder: Path
    staging: Path
    overwrite: bool
    written: dict[str, list[str]]
    names: set[str] = field(default_factory=set)
    retired: set[str] = field(default_factory=set)
    adopted: set[str] = field(default_factory=set)

    def reserve(self, names: Iterable[str]) -> None:
        """Add to `names`, and refuse before any long work if a user's file has one of them."""
        self.names.update(names)
        self._require_room({})

    def placed(self, staged: Path) -> Path:
        """Where a staged file will be."""
        return self.folder / staged.relative_to(self.staging)

    def _is_ours(self, name: str, *also_hashes: str) -> bool:
        path, hashes = self.folder / name, [*self.written.get(name, ()), *also_hashes]
        return path.is_file() and (name in self.adopted or file_hash(path) in hashes)

    def _require_room(self, staged: dict[str, str]) -> None:
        in_the_way = []
        for name in sorted({*self.names, *staged}):
            path = self.folder / name
            require_folder(path.parent)
            if path.is_dir():
                raise InputError("this is a folder; expected a file", "Move it away.", file=path)
            if path.exists() and not (self.overwrite or self._is_ours(name, staged.get(name, ""))):
                in_the_way.append(name)
        if in_the_way:
            raise InputError(
                f"this folder already holds {listed(in_the_way)}, which this command did not leave "
                "as it is now, and which may hold someone's edits",
                "Write somewhere else, or pass --overwrite to replace or remove it.",
                file=self.folder,
            )

    def _move_into_place(self, ledger: Path, last: Collection[str]) -> None:
        paths = filter(Path.is_file, self.staging.rglob("*"))
        staged = {path.relative_to(self.staging).as_posix(): file_hash(path) for path in paths}
        self._require_room(staged)
        stale = {*self.names, *filter(self._is_ours, self.retired)} - set(staged)
        if not (staged or stale):
            return
        # Both hashes of each file, so that a command killed from here on can be repeated.
        both = {name: [*self.written.get(name, ()), new] for name, new in staged.items()}
        write_json(ledger, {"whole": False, "files": self.written | both})
        for name in stale:
            (self.folder / name).unlink(missing_ok=True)
        for name in sorted(staged, key=lambda name: name in last):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self.staging / name, self.folder / name)
        files = self.written | {name: [new] for name, new in staged.items()}
        left = {name: files[name] for name in sorted(files) if (self.folder / name).is_file()}
        write_json(ledger, {"whole": True, "files": left})


@contextmanager
def staged_output(
    folder: Path, command: str, *, overwrite: bool, last: Collection[str] = (), wait: bool = True
) -> Iterator[Output]:
    """Hold `folder` for `command`. If the block fails, nothing in the folder has changed.

    The files in `last` list the others, and are moved after them. Without `wait`, a folder that
    the same command is writing to is refused.
    """
    require_folder(folder)
    hidden = folder / HIDDEN_FOLDER
    made = [path for path in (hidden, *hidden.parents) if not path.exists()]
    hidden.mkdir(parents=True, exist_ok=True)
    ledger, lock, staging = (hidden / f"{command}.{end}" for end in ("json", "lock", "partial"))
    try:
        held = FileLock(lock).acquire(blocking=wait)
    except Timeout:
        remedy = "Wait for it, or choose another."
        raise InputError(
            f"another {command} is writing to this folder", remedy, file=folder
        ) from None
    with held:
        try:
            remove(staging)  # Left by a command that was killed.
            staging.mkdir()
            output = Output(folder, staging, overwrite, _read_ledger(ledger)["files"])
            yield output
            output._move_into_place(ledger, last)
        finally:
            remove(staging)
            if made and not ledger.exists():
                with suppress(OSError):  # A folder that has been given other files stays.
                    lock.unlink()
                    for path in made:
                        path.rmdir()


@contextmanager
def staged_file(path: Path, command: str, *, overwrite: bool) -> Iterator[Path]:
    """As `staged_output`, for a result of one file. Write it to the path that is yielded."""
    with staged_output(path.parent, command, overwrite=overwrite) as output:
        yield output.staging / path.name


def is_half_replaced(folder: Path, command: str) -> bool:
    """Whether the command was stopped while it moved its files into place, or is doing so now."""
    return not _read_ledger(folder / HIDDEN_FOLDER / f"{command}.json")["whole"]


def _read_ledger(path: Path) -> dict:
    """A missing or damaged ledger vouches for no file."""
    try:
        ledger = json.loads(path.read_bytes())
        files = {n: list(h) for n, h in ledger["files"].items() if _stays_inside(n)}
        return {"whole": ledger["whole"], "files": files}
    except FileNotFoundError, ValueError, TypeError, KeyError, AttributeError:
        return {"whole": True, "files": {}}


def _stays_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts
