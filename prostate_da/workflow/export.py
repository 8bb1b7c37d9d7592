"""DICOM objects from a folder of maps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from prostate_da.errors import Finding, InputError, listed, located
from prostate_da.evaluation.candidates import find_candidates
from prostate_da.evaluation.map_folder import read_map_folder
from prostate_da.exams.map_names import candidates_path, probability_path
from prostate_da.export.layers import number_candidates, read_layer
from prostate_da.files import require_folder, safe_name
from prostate_da.imaging.read import format_of
from prostate_da.imaging.source import Source
from prostate_da.manifest.checks import sources_of
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.parallel import map_naming_all_faults


@dataclass(frozen=True)
class Exported:
    """The files written. `findings` says what was not written, and why."""

    paths: list[Path] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def export_dicom(maps: str | Path, manifest: str | Path, out: str | Path) -> Exported:
    """Write a Parametric Map and a SEG to `out` for each exam that has a map and a DICOM T2.

    `maps` is a run's folder or its `maps` folder. Faulty exams are raised together, after the
    others are written.
    """
    folder = Path(maps, "maps") if Path(maps, "maps").is_dir() else Path(maps)
    rows = read_manifest(Path(manifest))
    _check_out(Path(out), rows.exams)
    records = [one for one in rows.exams if probability_path(folder, one.case).is_file()]
    if not records:
        example = probability_path(folder, rows.exams[0].case).name
        raise InputError(
            f"there is no map of any exam in the manifest; expected files such as {example}",
            "Name the folder that `run` or `predict` wrote, and the manifest that it read.",
            file=folder,
        )

    # This also refuses the maps of a run that has not finished.
    mapped = read_map_folder(folder, [record.case for record in records]).paths
    exported = export_exams(records, folder, Path(out))
    if unmapped := [record.case for record in rows.exams if record.case not in mapped]:
        message = f"no map for {len(unmapped)} of {len(rows.exams)} exams ({listed(unmapped)})"
        remedy = "A run maps only its target scanner's exams."
        exported.findings.append(Finding("note", message, remedy))
    return exported


def _check_out(out: Path, records: Sequence[ExamRecord]) -> None:
    require_folder(out)
    for record in records:
        for column, source in sources_of(record).items():
            if not source.selector and out.resolve().is_relative_to(source.path.resolve()):
                raise InputError(
                    f"--out lies in the {column} folder, which could then no longer be read as "
                    "one series",
                    "Choose a folder outside it.",
                    case=record.case,
                    file=source,
                )


def export_exams(records: Sequence[ExamRecord], maps: Path, out: Path) -> Exported:
    task = partial(export_exam, maps=maps, out=out)
    results = map_naming_all_faults(task, records, "Exporting to DICOM")
    findings = [finding for result in results for finding in result.findings]
    return Exported([path for result in results for path in result.paths], findings)


def export_exam(record: ExamRecord, maps: Path, out: Path) -> Exported:
    """Export one exam whose map is in the folder `maps`. It is safe on several threads."""
    t2 = record.sequences.get("t2")
    findings: list[Finding] = []
    with located(case=record.case):
        if t2 and format_of(t2.path) == "dicom":
            paths = _write_objects(record.case, t2, maps, out, findings)
        else:
            paths = []
            message = "the T2 is not DICOM, so there is no study to export into"
            remedy = f"NIfTI is the form to use: {probability_path(maps, record.case)}"
            findings.append(Finding("note", message, remedy))
    return Exported(paths, [finding.located(case=record.case) for finding in findings])


def _write_objects(
    case: str, t2: Source, maps: Path, out: Path, findings: list[Finding]
) -> list[Path]:
    # Imported here so that a study in NIfTI does not wait for highdicom.
    from prostate_da.export.objects import write_parametric_map, write_segmentation
    from prostate_da.export.reference import read_reference

    reference = read_reference(t2, findings)
    probability = read_layer(probability_path(maps, case), reference.grid, findings, nearest=False)
    if (saved := candidates_path(maps, case)).is_file():
        detections = read_layer(saved, reference.grid, findings, nearest=True)
    else:
        detections, _ = find_candidates(probability, reference.grid)
    with located(file=saved):
        numbers, scores = number_candidates(detections)

    map_path = out / f"{safe_name(case)}_probability.dcm"
    seg_path = out / f"{safe_name(case)}_candidates.dcm"
    seg_path.unlink(missing_ok=True)  # An earlier map's SEG must not stay beside this map.
    write_parametric_map(map_path, probability, reference)
    if not scores:
        findings.append(Finding("note", "there is no lesion candidate, so no SEG was written"))
        return [map_path]
    write_segmentation(seg_path, numbers, scores, reference)
    return [map_path, seg_path]
