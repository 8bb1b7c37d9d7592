"""DICOM objects from a folder of maps."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from prostate_da.errors import Finding, listed, raise_errors
from prostate_da.evaluation.map_folder import read_map_folder
from prostate_da.exams.map_names import dicom_names, is_fused
from prostate_da.export.dicom import Exported, export_exams, require_outside_series
from prostate_da.export.job_folder import Record
from prostate_da.files import require_folder
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.outputs import staged_output


def export_dicom(
    maps: str | Path, manifest: str | Path, out: str | Path, *, overwrite: bool = False
) -> Exported:
    """Write the DICOM objects to `out` for each exam that has a map and a DICOM T2.

    `maps` is a run's folder or a folder of maps. Faulty exams are raised together, after the
    others are written.
    """
    exams, out = read_manifest(Path(manifest)).exams, Path(out)
    require_folder(out)
    require_outside_series(out, exams)
    folder = read_map_folder(Path(maps), [record.case for record in exams], ["_probability"])
    mapped = [record for record in exams if record.case in folder.paths]
    with staged_output(out, "export", overwrite=overwrite) as output:
        exported = export_exams(mapped, folder, output.staging)
        output.names.update(name for case in exported.cases for name in dicom_names(case))
        # An earlier T2 of the same case may have had more slices.
        output.retired = {name for name in output.written if is_fused(name, exported.cases)}
    findings = exported.findings
    raise_errors(findings, f"The other exams are in {out}." if exported.paths else "")
    if unmapped := [record.case for record in exams if record.case not in folder.paths]:
        message = f"no map for {len(unmapped)} of {len(exams)} exams ({listed(unmapped)})"
        findings.append(Finding("note", message, "A run maps only its target scanner's exams."))
    return replace(exported, paths=[output.placed(path) for path in exported.paths])


def export_job(records: Sequence[ExamRecord], staging: Path, record: Record) -> Exported:
    """Export the maps of a `run` or `predict` whose run.json, `record`, is yet to be written."""
    maps = replace(read_map_folder(staging, [each.case for each in records]), run=record)
    return export_exams(records, maps, staging / "dicom")
