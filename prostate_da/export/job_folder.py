"""The folder of a `run` or a `predict` holds one job, which its run.json names.

On top of the rule for all outputs, a finished job is replaced by another only when asked.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from prostate_da.errors import Finding, InputError, listed, raise_errors
from prostate_da.exams.hashes import content_hash
from prostate_da.exams.map_names import candidates_path, dicom_names, probability_path
from prostate_da.files import require_folder, write_json
from prostate_da.manifest.records import ExamRecord, sources_of
from prostate_da.model.model import Model
from prostate_da.outputs import Output, staged_output

RECORD = "run.json"
# A record without a format is of release 0.3 or earlier, which kept no hashes of its outputs.
FORMAT = 2
Record = dict[str, Any]


@contextmanager
def claimed(
    out: Path,
    job: Record,
    names: Iterable[str] = (),
    exams: Iterable[ExamRecord] = (),
    *,
    overwrite: bool,
) -> Iterator[tuple[Output, Record]]:
    """Hold `out` for the job that `job` identifies. What the block adds to the record is saved.

    `names` are the files that the job may write besides its maps, candidates and record. A file
    that `exams` name stays, even if an earlier job wrote it, as it did an automatic mask.
    """
    with staged_output(out, "run", overwrite=overwrite, last=[RECORD], wait=False) as output:
        record = {"status": "finished", "format": FORMAT, "identity": content_hash(job), **job}
        earlier, planned = _earlier_record(out), {RECORD, *names, *_map_names(job)}
        if earlier:
            _require_replaceable(out, earlier, job, overwrite)
            if earlier["status"] == "running" or "format" not in earlier:
                output.adopted = {RECORD}
            if "format" not in earlier:
                output.adopted |= _names_in_release_0_3(earlier)
            if earlier["identity"] != record["identity"]:
                inputs = {
                    each.path.resolve() for exam in exams for each in sources_of(exam).values()
                }
                old = {*output.written, *output.adopted}
                output.retired = {name for name in old if (out / name).resolve() not in inputs}
        _require_no_stray_map(out, planned | output.adopted | set(output.written))
        output.reserve(planned)
        if not (out / RECORD).exists():
            write_json(out / RECORD, record | {"status": "running"})
            output.adopted.add(RECORD)
        yield output, record
        write_json(output.staging / RECORD, record)


def model_facts(model: Model) -> Record:
    """What a job's record tells `evaluate` and `export` of the model behind its maps."""
    return {
        "threshold": model.threshold,
        "source_simulated": model.origin.source_simulated,
        "calibrated": model.origin.calibrated,
        "sequences": model.plan.sequences,
    }


def record_failures(
    out: Path,
    record: Record,
    cases: Sequence[str],
    mapped: Collection[str],
    findings: list[Finding],
) -> None:
    """Mark a job that could not map all its cases, so that it can be repeated without asking.

    Its errors are raised here instead if nothing is worth keeping, or an earlier map would be lost.
    """
    if not (failed := [case for case in cases if case not in mapped]):
        return
    if not mapped or any(probability_path(out / "maps", case).exists() for case in failed):
        raise_errors(findings, f"No map in {out} was written or changed.")
    record |= {"status": "incomplete", "failed": failed}


def require_no_job(out: Path) -> None:
    """Refuse to write another report into a run's folder."""
    require_folder(out)
    if (out / RECORD).exists():
        raise InputError(
            "this folder holds a run, whose report would be replaced",
            f"Choose another folder, such as --out {out / 'evaluation'}.",
            file=out,
        )


def exported_names(cases: Iterable[str]) -> list[str]:
    """The DICOM files of a job that exports these cases, but for the fused slices."""
    return [f"dicom/{name}" for case in cases for name in dicom_names(case)]


def _cases(job: Record) -> list[str]:
    return [exam["case"] for exam in job["target" if job["command"] == "run" else "exams"]]


def _map_names(job: Record) -> set[str]:
    paths = (
        path_of(Path("maps"), case)
        for case in _cases(job)
        for path_of in (probability_path, candidates_path)
    )
    return {"candidates.csv", *(path.as_posix() for path in paths)}


def _names_in_release_0_3(job: Record) -> set[str]:
    objects = (f"dicom/{name}" for case in _cases(job) for name in dicom_names(case)[:2])
    names = {*_map_names(job), *objects}
    if job["command"] == "run":
        curves = "roc precision_recall roc_per_patient calibration froc auc_against_features"
        names |= {"model.pda", "ranking.csv", "metrics.json", "report.html"}
        names |= {f"curves/{name}.csv" for name in curves.split()}
        names |= {f"figures/{name}.svg" for name in f"{curves} ranking coupling histograms".split()}
    return names


def _earlier_record(out: Path) -> Record:
    """Empty unless the folder has a run.json of ours."""
    try:
        record = json.loads((out / RECORD).read_bytes())
        return record if record["identity"] and record["status"] and _map_names(record) else {}
    except FileNotFoundError, ValueError, TypeError, KeyError:
        return {}


def _require_no_stray_map(out: Path, known: set[str]) -> None:
    for path in sorted(out.glob("maps/[!.]*_probability.nii.gz")):
        if f"maps/{path.name}" not in known:
            raise InputError(
                "this map belongs to no run in the folder, and would pass for one of this run's",
                "Choose another folder, or move the map away.",
                file=path,
            )


def _require_replaceable(out: Path, earlier: Record, job: Record, overwrite: bool) -> None:
    has_results = earlier["status"] == "finished" or (out / "model.pda").exists()
    if earlier["command"] == "run" != job["command"] and has_results:
        raise InputError(
            "this folder holds a run, whose results would be lost",
            f"Choose another folder, such as --out {out / 'predicted'}.",
            file=out,
        )
    is_free = earlier["status"] == "running" or earlier["identity"] == content_hash(job)
    if not (overwrite or is_free or _completes(earlier, job)):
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


def _completes(earlier: Record, job: Record) -> bool:
    """Whether `job` maps again, by the same model, every exam that an incomplete one did."""
    if earlier["status"] != "incomplete" or earlier["model"] != job.get("model"):
        return False
    mapped = [exam for exam in earlier["exams"] if exam["case"] not in earlier["failed"]]
    return all(exam in job["exams"] for exam in mapped)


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
