"""Cells that name the wrong DICOM series. Their pixels are read without any fault."""

from collections.abc import Sequence

from prostate_da.errors import Finding
from prostate_da.imaging.dicom.series import Series, select_series
from prostate_da.imaging.read import format_of
from prostate_da.manifest.records import ExamRecord

_LEAST_DIFFUSION_B = 50.0


def header_findings(record: ExamRecord, columns: Sequence[str]) -> list[Finding]:
    """`columns` have been read already, so their headers are sound and are not parsed again."""
    series = {
        column: [one for one in select_series(source, []) if one.frames]
        for column, source in record.sequences.items()
        if column in columns and format_of(source.path) == "dicom"
    }
    remedy = "Check that the cell names the right series."
    return [
        Finding("warning", message, remedy, record.case, str(record.sequences[column]))
        for column in series
        for message in _doubts(column, series[column], series.get("t2", []))
    ]


def _doubts(column: str, series: list[Series], t2: list[Series]) -> list[str]:
    doubts = []
    if t2 and _studies(series).isdisjoint(_studies(t2)):
        doubts.append(f"the {column} is of another DICOM study than the t2")
    frames = [frame for one in series for frame in one.frames]
    if column in ("t2", "dwi") and all("ADC" in frame.image_type for frame in frames):
        doubts.append(f"the {column} is an ADC map, by its DICOM header")
    elif column == "t2" and all((frame.b_value or 0) >= _LEAST_DIFFUSION_B for frame in frames):
        doubts.append("the t2 is a diffusion image, by its DICOM header")
    return doubts


def _studies(series: list[Series]) -> set[str]:
    return {one.members[0].study_uid for one in series}
