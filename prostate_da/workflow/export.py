"""DICOM objects from a folder of maps."""

from pathlib import Path

from prostate_da.errors import Finding, listed, raise_errors
from prostate_da.evaluation.map_folder import read_map_folder
from prostate_da.exams.map_names import dicom_names
from prostate_da.export.dicom import Exported, export_exams, require_outside_series
from prostate_da.files import require_folder
from prostate_da.manifest.reading import read_manifest
from prostate_da.outputs import staged_output
from prostate_da.segmentation.blank_masks import with_masks_in


def export_dicom(
    maps: str | Path, manifest: str | Path, out: str | Path, *, overwrite: bool = False
) -> Exported:
    """Write a Parametric Map and a SEG to `out` for each exam that has a map and a DICOM T2.

    `maps` is a run's folder or a folder of maps. Faulty exams are raised together, after the
    others are written.
    """
    exams, out = read_manifest(Path(manifest)).exams, Path(out)
    require_folder(out)
    require_outside_series(out, exams)
    folder = read_map_folder(Path(maps), [record.case for record in exams], ["_probability"])
    mapped = [record for record in exams if record.case in folder.paths]
    mapped = with_masks_in(folder.masks, mapped)
    with staged_output(out, "export", overwrite=overwrite) as output:
        exported = export_exams(mapped, folder, output.staging)
        output.names.update(name for case in exported.cases for name in dicom_names(case))
    findings = exported.findings
    raise_errors(findings, f"The other exams are in {out}." if exported.paths else "")
    if unmapped := [record.case for record in exams if record.case not in folder.paths]:
        message = f"no map for {len(unmapped)} of {len(exams)} exams ({listed(unmapped)})"
        findings.append(Finding("note", message, "A run maps only its target scanner's exams."))
    return Exported([output.placed(path) for path in exported.paths], findings, exported.cases)
