"""Cells that name a file of another exam, or the wrong series. Their pixels read without fault."""

from contextlib import suppress

from prostate_da.errors import Finding, InputError
from prostate_da.imaging.dicom.kinds import kind_of
from prostate_da.imaging.dicom.series import select_series
from prostate_da.imaging.identity import Identity, identity_of
from prostate_da.imaging.read import format_of
from prostate_da.imaging.source import Source
from prostate_da.manifest.records import ExamRecord

_LEAST_DIFFUSION_B = 50.0


def check_series(record: ExamRecord, column: str, findings: list[Finding]) -> None:
    """Whether a sequence's header agrees with its column and with the T2."""
    source = record.sequences[column]
    if column != "t2":
        check_same_exam(record, column, identity_of(source), findings)
    if kind := _other_kind(column, source):
        message = f"the {column} is {kind}, by its DICOM header"
        findings.append(Finding("warning", message, "Check that the cell names the right series."))


def check_same_exam(
    record: ExamRecord,
    column: str,
    identity: Identity,
    findings: list[Finding],
    *,
    is_segmentation: bool = False,
) -> None:
    """Compare the patient, study and frame of reference that a file names with the exam's.

    One difference alone may come from an anonymiser or a converter, and converters also give a
    plain image new UIDs throughout. A segmentation has to name the image that it was drawn on.
    """
    if not any(identity):
        return
    reference, expected = _exam_identity(record)
    differences = identity.differences(expected)
    if not differences:
        return
    message = f"the {column} file names another {' and '.join(differences)} than the {reference}"
    if len(differences) > 1 and ("patient" in differences or is_segmentation):
        raise InputError(
            f"{message}; expected the same exam",
            "Name this exam's own file. If it is that and was anonymised apart from the t2, "
            "convert it to NIfTI; if it is of another scan, register it to the t2 first.",
        )
    remedy = "Check that it is of this exam and lines up: `prostate-da check --sheets` draws it."
    findings.append(Finding("warning", message, remedy))


def _exam_identity(record: ExamRecord) -> tuple[str, Identity]:
    """The T2's or, where that was converted to NIfTI, that of the first sequence that has one."""
    for column in dict.fromkeys(["t2", *record.sequences]):
        with suppress(InputError):  # A faulty sequence is told where it is read.
            if any(identity := identity_of(record.sequences[column])):
                return column, identity
    return "t2", Identity()


def _other_kind(column: str, source: Source) -> str:
    if column not in ("t2", "dwi") or format_of(source.path) != "dicom":
        return ""
    frames = [frame for series in select_series(source, []) for frame in series.frames]
    if all(kind_of(frame).map == "ADC" for frame in frames):
        return "an ADC map"
    is_diffusion = all((frame.b_value or 0) >= _LEAST_DIFFUSION_B for frame in frames)
    return "a diffusion image" if column == "t2" and is_diffusion else ""
