"""The scanner that an image file's header or sidecar records."""

import json
from pathlib import Path
from typing import Any

from prostate_da.errors import InputError
from prostate_da.imaging.dicom import tags
from prostate_da.imaging.dicom.frames import read_dataset
from prostate_da.imaging.guards import reading
from prostate_da.imaging.itk_formats import header_fields
from prostate_da.imaging.read import format_of
from prostate_da.imaging.sidecars import sidecar_path
from prostate_da.imaging.source import Source
from prostate_da.scanning.found import FoundExam


def name_scanner_from_file(exam: FoundExam, path: Path) -> None:
    """From a DICOM header, the DICOM elements kept in an MHA or NRRD, or a BIDS sidecar."""
    try:
        with reading(path, "an image header"):
            tesla, model, exam.simulated = _recorded_scanner(path)
            exam.name_scanner(float(tesla) if tesla else None, str(model or ""))
    except InputError as error:
        message = f"the scanner is unknown, because {error.findings[0].message}"
        exam.warn(message, "Correct the scanner column.")


def _recorded_scanner(path: Path) -> tuple[Any, Any, bool]:
    """Its field strength and model, and whether it is the simulator."""
    if format_of(path) == "dicom":
        header = read_dataset(path)
        return (
            tags.number(header, "MagneticFieldStrength"),
            header.get("ManufacturerModelName"),
            False,
        )
    if (sidecar := sidecar_path(Source(path), ".json")).is_file():
        fields = json.loads(sidecar.read_bytes())
        is_simulated = fields.get("Simulated") is True
        return (
            fields.get("MagneticFieldStrength"),
            fields.get("ManufacturersModelName"),
            is_simulated,
        )
    fields = header_fields(path) if format_of(path) == "itk" else {}
    return fields.get("0018|0087"), fields.get("0008|1090"), False
