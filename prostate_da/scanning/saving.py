"""The manifest of the exams that `scan` found."""

from pathlib import Path

from prostate_da.errors import InputError
from prostate_da.manifest.records import ExamRecord
from prostate_da.manifest.writing import write_manifest
from prostate_da.outputs import staged_file


def require_csv_name(out: Path) -> None:
    if out.is_dir() or out.suffix.lower() != ".csv":
        raise InputError("expected the name of a CSV file", "Try --out manifest.csv.", file=out)


def save_manifest(out: Path, records: list[ExamRecord], *, overwrite: bool) -> None:
    try:
        with staged_file(out, "scan", overwrite=overwrite) as staged:
            write_manifest(staged, records, base=out.parent)
    except UnicodeEncodeError as error:
        row = ascii(error.object.strip())
        raise InputError("a file or folder name is not UTF-8", "Rename it.", file=row) from error
