"""The step that gives a mask to each exam whose mask cell is blank. Every workflow calls it.

Masks are kept in the cache, named by the T2's content, so an exam is segmented once however many
commands read it. A command that has an output folder copies them there.
"""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from prostate_da.errors import Finding, InputError, raise_errors
from prostate_da.exams.hashes import content_hash, source_hash
from prostate_da.exams.map_names import gland_path
from prostate_da.files import CACHE_VARIABLE, cache_folder, remove_unused, require_writable
from prostate_da.imaging.nifti import read_nifti
from prostate_da.manifest.records import ExamRecord
from prostate_da.outputs import Output
from prostate_da.parallel import map_keeping_faults
from prostate_da.segmentation.gland_file import with_gland, write_gland
from prostate_da.segmentation.network import shared_network
from prostate_da.segmentation.weights import read_weights

_KEEP_UNUSED_DAYS = 30


def fill_masks(
    records: Sequence[ExamRecord], cache: Path | None = None, scheduler: str | None = None
) -> list[ExamRecord]:
    """The exams, each with a mask. One error names all in which no gland is found."""
    filled, errors = fill_masks_keeping_faults(records, cache, scheduler)
    raise_errors(errors)
    return filled


def fill_masks_keeping_faults(
    records: Sequence[ExamRecord], cache: Path | None = None, scheduler: str | None = None
) -> tuple[list[ExamRecord], list[Finding]]:
    """The exams that now have a mask, in order, and the errors of the rest. Each needs a T2."""
    if not (blank := [record for record in records if record.mask is None]):
        return list(records), []
    cache = cache_folder(cache)
    require_writable(cache, CACHE_VARIABLE)
    remove_unused(cache, f"gland-{'[0-9a-f]' * 32}.nii.gz", _KEEP_UNUSED_DAYS)
    entry = partial(_entry, cache=cache, code_hash=_code_hash())
    entries, errors = map_keeping_faults(entry, blank, None, scheduler)
    if missing := [exam for _, (exam, is_kept) in entries if not is_kept]:
        read_weights(cache)  # A failure is told once, and not for each exam.
        task = partial(_segment, cache=cache)
        errors += map_keeping_faults(task, missing, "Segmenting glands", scheduler)[1]
    filled = {exam.case: exam for _, (exam, _) in entries}
    faulty = {error.case for error in errors}
    return [filled.get(each.case, each) for each in records if each.case not in faulty], errors


def copy_masks(records: Sequence[ExamRecord], output: Output, folder: Path = Path("masks")) -> None:
    """Put the masks that were filled in into that folder of `output`."""
    made = {gland_path(folder, r.case): r.mask.path for r in records if r.segmented and r.mask}
    output.reserve(path.as_posix() for path in made)
    for path, cached in made.items():
        (output.staging / folder).mkdir(exist_ok=True)
        shutil.copyfile(cached, output.staging / path)


def with_masks_in(folder: Path, records: Sequence[ExamRecord]) -> list[ExamRecord]:
    """The exams, with each blank mask that `folder` holds filled in from there."""
    paths = [gland_path(folder, record.case) for record in records]
    return [
        with_gland(record, path) if record.mask is None and path.is_file() else record
        for record, path in zip(records, paths, strict=True)
    ]


def _entry(record: ExamRecord, cache: Path, code_hash: str) -> tuple[ExamRecord, bool]:
    """The exam with its mask's place in the cache, and whether an intact mask is there."""
    path = cache / f"gland-{content_hash([source_hash(record, 't2'), code_hash])}.nii.gz"
    try:
        read_nifti(path, [])
    except InputError:
        return with_gland(record, path), False
    with suppress(OSError):  # A colleague's entry.
        os.utime(path)
    return with_gland(record, path), True


def _segment(record: ExamRecord, cache: Path) -> None:
    assert record.mask is not None
    write_gland(record.mask.path, record, shared_network(cache))


def _code_hash() -> str:
    """Of the code that reads and segments a T2, so that no mask outlives a change."""
    package = Path(__file__).parents[1]
    paths = sorted(
        p for name in ("imaging", "segmentation") for p in (package / name).rglob("*.py")
    )
    return content_hash([path.read_text("utf-8") for path in paths])
