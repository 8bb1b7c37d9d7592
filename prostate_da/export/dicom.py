"""Each exam's maps as DICOM objects in the study of its T2."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from prostate_da.errors import Finding, InputError, located
from prostate_da.evaluation.map_folder import MapFolder
from prostate_da.exams.map_names import dicom_names, fused_name
from prostate_da.export.caveats import notice
from prostate_da.imaging.read import format_of
from prostate_da.manifest.records import ExamRecord, sources_of
from prostate_da.parallel import map_keeping_faults


@dataclass(frozen=True)
class Exported:
    """The files written, and the cases that they are of. `findings` says what was not, and why.

    `notice` is what the objects say of their use and of their model.
    """

    paths: list[Path] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    cases: list[str] = field(default_factory=list)
    notice: str = ""


def require_outside_series(out: Path, records: Sequence[ExamRecord]) -> None:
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


def export_exams(records: Sequence[ExamRecord], maps: MapFolder, out: Path) -> Exported:
    """A faulty exam stops no other, and its error is among the findings."""
    task = partial(_export_exam, maps=maps, out=out)
    results, errors = map_keeping_faults(task, records, "Exporting to DICOM")
    return Exported(
        [path for _, (paths, _) in results for path in paths],
        [finding for _, (_, found) in results for finding in found] + errors,
        [record.case for record, (paths, _) in results if paths],
        notice(maps.run),
    )


def _export_exam(
    record: ExamRecord, maps: MapFolder, out: Path
) -> tuple[list[Path], list[Finding]]:
    t2 = record.sequences.get("t2")
    findings: list[Finding] = []
    with located(case=record.case):
        if t2 and format_of(t2.path) == "dicom":
            paths = _write_objects(record, maps, out, findings)
        else:
            paths = []
            message = "the T2 is not DICOM, so there is no study to export into"
            findings.append(Finding("note", message, "Use its NIfTI map, which overlays the T2."))
    return paths, [finding.located(case=record.case) for finding in findings]


def _write_objects(
    record: ExamRecord, maps: MapFolder, out: Path, findings: list[Finding]
) -> list[Path]:
    # Imported here so that a study in NIfTI does not wait for highdicom.
    from prostate_da.export.captures import write_fused_series, write_summary
    from prostate_da.export.fusion import Fusion
    from prostate_da.export.mapped_exam import read_mapped_exam
    from prostate_da.export.objects import write_parametric_map, write_segmentation

    exam = read_mapped_exam(record, maps, findings)
    parametric_map, seg, summary = (out / name for name in dicom_names(record.case))
    fused = [out / fused_name(record.case, index) for index in range(len(exam.reference.frames))]
    write_parametric_map(parametric_map, exam)
    if exam.candidates:
        write_segmentation(seg, exam)
    else:
        findings.append(Finding("note", "there is no lesion candidate, so no SEG was written"))
    fusion = Fusion(exam)
    write_summary(summary, fusion)
    write_fused_series(fused, fusion)
    return [parametric_map, *[seg] * bool(exam.candidates), summary, *fused]
