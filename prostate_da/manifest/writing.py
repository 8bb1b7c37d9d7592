"""Writing exams as a manifest that reads back the same."""

import os
from collections.abc import Sequence
from pathlib import Path

from prostate_da.files import write_csv
from prostate_da.imaging.source import Source
from prostate_da.manifest.records import BENIGN, FILE_COLUMNS, SEQUENCES, ExamRecord, sources_of


def write_manifest(path: Path, records: Sequence[ExamRecord], base: Path | None = None) -> None:
    """Cells are relative to `base`, by default the manifest's own folder."""
    base = (base or path.parent).resolve()
    rows = [_cells(record, base) for record in records]
    filled = {column for row in rows for column in row} | {"t2", "mask", "lesions"}
    images = sorted(column for column in filled if column.startswith("image_"))
    order = "case", "patient", "scanner", *SEQUENCES, *images, *FILE_COLUMNS, "simulated"
    header = [column for column in order if column in filled]
    write_csv(path, header, ([row.get(column, "") for column in header] for row in rows))


def _cells(record: ExamRecord, base: Path) -> dict[str, str]:
    cells = {"case": record.case, "patient": record.patient, "scanner": record.scanner}
    cells |= {column: _cell(source, base) for column, source in sources_of(record).items()}
    if record.benign:
        cells["lesions"] = BENIGN
    if record.simulated:
        cells["simulated"] = "yes"
    return cells


def _cell(source: Source, base: Path) -> str:
    """Relative, so that the manifest can move with its data, unless the two are far apart."""
    path = source.path.parent.resolve() / source.path.name
    if path.parts[:2] == base.parts[:2]:
        path = Path(os.path.relpath(path, base))
    return path.as_posix() + (f"#{source.selector}" if source.selector else "")
