"""An output folder holds one job: it is never mixed with another, nor silently replaced.

`run.json` is written first, as `running`, and last, as `finished`. It names the job's exams, and
so its files. Nothing else in the folder is ever removed.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from prostate_da.errors import InputError, listed
from prostate_da.exams.hashes import content_hash
from prostate_da.exams.map_names import candidates_path, probability_path
from prostate_da.files import PARTIAL_PREFIX, remove, require_folder, safe_name, write_json

RECORD = "run.json"
LOCK = ".prostate-da.lock"
Record = dict[str, Any]


@contextmanager
def claimed(out: Path, job: Record, *, overwrite: bool) -> Iterator[Record]:
    """Hold `out` for the job that `job` identifies. What the block adds to the record is saved."""
    with _locked(out):
        record = {"status": "running", "identity": content_hash(job), **job}
        earlier = _earlier_record(out)
        is_repeat = earlier.get("identity") == record["identity"]
        ours = {out / RECORD, *_outputs(out, earlier)} if earlier else set()
        _require_room(out, job, ours, overwrite)
        if earlier.get("command") == "run" != job["command"]:
            raise InputError(
                "this folder holds a run, whose model would be lost",
                f"Choose another folder, such as --out {out / 'predicted'}.",
                file=out,
            )
        if earlier.get("status") == "finished" and not is_repeat:
            _require_replaceable(out, earlier, job, overwrite)
        if not (is_repeat and earlier["status"] == "finished"):
            if earlier:  # Its record stays until its files have gone, in case we are killed.
                write_json(out / RECORD, earlier | {"status": "running"})
            for path in (ours | _outputs(out, job)) - {out / RECORD}:
                path.unlink(missing_ok=True)
            write_json(out / RECORD, record)
        for folder in "", "maps", "dicom", "figures", "curves":
            for path in (out / folder).glob(f"{PARTIAL_PREFIX}*"):
                remove(path)
        yield record
        write_json(out / RECORD, record | {"status": "finished"})


def _locked(out: Path) -> Any:
    require_folder(out)
    out.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(out / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(
            "another run is writing to this folder", "Wait for it, or choose another.", file=out
        ) from None


def _earlier_record(out: Path) -> Record:
    """Empty unless the folder has a run.json of ours."""
    try:
        record = json.loads((out / RECORD).read_bytes())
        is_ours = record["identity"] and record["status"] in ("running", "finished")
        return record if is_ours and _outputs(out, record) else {}
    except (FileNotFoundError, ValueError, TypeError, KeyError):
        return {}


def _outputs(out: Path, job: Record) -> set[Path]:
    """Every file that the job may write, besides its record."""
    is_run = job["command"] == "run"
    paths = {out / "candidates.csv"}
    for case in (exam["case"] for exam in job["target" if is_run else "exams"]):
        paths |= {probability_path(out / "maps", case), candidates_path(out / "maps", case)}
        paths |= {
            out / "dicom" / f"{safe_name(case)}_{kind}.dcm"
            for kind in ("probability", "candidates")
        }
    if is_run:
        from prostate_da.report.write import CURVES, FIGURES  # `predict` has no time for this.

        paths |= {out / "model.pda", out / "ranking.csv", out / "metrics.json", out / "report.html"}
        paths |= {out / "figures" / f"{name}.svg" for name in FIGURES}
        paths |= {out / "curves" / f"{name}.csv" for name in CURVES}
    return paths


def _require_room(out: Path, job: Record, ours: set[Path], overwrite: bool) -> None:
    """Files of unknown origin must neither be lost nor pass for the job's."""
    planned = {out / RECORD, *_outputs(out, job)}
    if strays := sorted(set((out / "maps").glob("[!.]*_probability.nii.gz")) - ours - planned):
        raise InputError(
            "this map belongs to no run in the folder, and would pass for one of this run's",
            "Choose another folder, or move the map away.",
            file=strays[0],
        )
    if not overwrite and (in_the_way := sorted(filter(Path.exists, planned - ours))):
        raise InputError(
            f"this folder already holds {in_the_way[0].relative_to(out)}",
            "Choose another folder, or pass --overwrite to replace it.",
            file=out,
        )


def _require_replaceable(out: Path, earlier: Record, job: Record, overwrite: bool) -> None:
    if not overwrite:
        differing = [
            _difference(key, earlier.get(key), job[key])
            for key in _differing_keys(earlier, job)
            if key in job
        ]
        raise InputError(
            f"this folder already holds a finished run that differs in {' and '.join(differing)}",
            "Choose another folder, or pass --overwrite to replace it.",
            file=out,
        )


def _differing_keys(earlier: Record, now: Record) -> list[str]:
    return [
        key for key in earlier | now if content_hash(earlier.get(key)) != content_hash(now.get(key))
    ]


def _difference(key: str, earlier: Any, now: Any) -> str:
    """A part of a job, with the settings, versions or cases in it that have changed."""
    if isinstance(earlier, list) and isinstance(now, list):
        earlier, now = ({exam["case"]: exam for exam in exams} for exams in (earlier, now))
    if isinstance(earlier, dict) and isinstance(now, dict):
        return f"{key} ({listed(_differing_keys(earlier, now)) or 'their order'})"
    return key
