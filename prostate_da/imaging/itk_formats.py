"""MetaImage (.mha, .mhd) and NRRD (.nrrd, .nhdr), through SimpleITK."""

import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from prostate_da.errors import Finding, InputError
from prostate_da.imaging.compression import decompressed
from prostate_da.imaging.geometry import checked_grid, unoriented
from prostate_da.imaging.guards import check_complete, check_size, reading
from prostate_da.imaging.volume import Volume

ITK_SUFFIXES = (".mha", ".mhd", ".nrrd", ".nhdr")
_DATA_FILE_LINE = re.compile(rb"^(?:ElementDataFile *=|data ?file:) *(.+?) *\r?(?:\n|\Z)", re.M)
_NO_FILE_NAME = re.compile(rb"^(LOCAL|Local|local|LIST)( |$)|%\d*d")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_IS_COMPRESSED = re.compile(rb"^(CompressedData *= *[Tt1]|encoding: *gz)", re.M)
_IS_BZIP2 = re.compile(rb"^encoding: *bz", re.M)
_HAS_DIRECTIONS = re.compile(rb"^space directions:", re.M)
_UNITS_LINE = re.compile(r"^(?:space units:|DistanceUnits *=)(.*)", re.M)
_AXIS_UNITS_LINE = re.compile(r"^units:(.*)", re.M)
_MM_PER_UNIT = {
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("m", "meter", "metre"), 1000.0),
    **dict.fromkeys(("um", "µm", "μm", "micron", "micrometer", "micrometre"), 0.001),
}
UNEVEN_KEY, _MOST_UNEVEN_MM = "ITK_non_uniform_sampling_deviation", 1.0
_NO_LENGTHS = {"s", "ms", "sec", "msec", "second", "pixel", "voxel", "none", "unknown"}


def read_itk(path: Path, findings: list[Finding]) -> Volume:
    with reading(path, "MetaImage or NRRD"):
        header, stored = _header_and_voxels(path)
        reader = _header_reader(path)
        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        check_size([*size, components] if components > 1 else size)
        if len(size) + (components > 1) > 4:
            raise InputError(
                f"the image has size {size} with {components} components; expected three or four "
                "dimensions",
                "Save one file for each echo or component.",
            )
        if header.startswith(b"NRRD") and not _HAS_DIRECTIONS.search(header):
            findings.append(unoriented("no space directions"))
        _require_even_slices(reader)
        data = _voxels(reader, header, stored, findings)
        data = np.moveaxis(data, -1, 0).T if components > 1 else data.T
        if len(size) == 2:
            data = np.expand_dims(data, 2)
        if data.shape[3:] == (1,):
            data = data[..., 0]
        return Volume(data, checked_grid(data.shape, _affine(reader, _unit_mm(header))))


def header_fields(path: Path) -> dict[str, str]:
    with reading(path, "MetaImage or NRRD"):
        reader = _header_reader(path)
        return {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


def detached_data_files(path: Path) -> list[Path]:
    """The file of voxels that a .mhd or .nhdr header points to."""
    if path.suffix.lower() not in (".mhd", ".nhdr"):
        return []
    line = _DATA_FILE_LINE.search(path.read_bytes())
    return (
        [path.parent / os.fsdecode(line[1])] if line and not _NO_FILE_NAME.search(line[1]) else []
    )


def _require_even_slices(reader: Any) -> None:
    """ITK spreads any DICOM slices evenly from the first to the last, and records by how much."""
    off_mm = float(reader.GetMetaData(UNEVEN_KEY)) if reader.HasMetaDataKey(UNEVEN_KEY) else 0.0
    if off_mm > _MOST_UNEVEN_MM:
        raise InputError(
            f"its header says that its slices were up to {off_mm:.1f} mm out of step when it was "
            "converted: one was missing, or several b-values or time points were stacked",
            "Give the DICOM series itself, or convert it with dcm2niix.",
        )


def _voxels(reader: Any, header: bytes, stored: bytes, findings: list[Finding]) -> np.ndarray:
    """ITK's array. ITK goes on after a failed checksum or decompression, so zlib tests both."""
    import SimpleITK as sitk

    if not _IS_COMPRESSED.search(header):
        return sitk.GetArrayFromImage(reader.Execute())
    value_bytes = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    declared_bytes = math.prod(reader.GetSize()) * reader.GetNumberOfComponents() * value_bytes
    content = decompressed(stored, declared_bytes, findings)
    check_complete(len(content), declared_bytes)
    data = sitk.GetArrayFromImage(reader.Execute())
    is_whole = content.startswith(data.tobytes()) or content.startswith(data.byteswap().tobytes())
    if not (is_whole or header.startswith(b"NRRD")):
        raise InputError(
            f"its header's CompressedDataSize is missing or wrong; expected {len(stored)}",
            "Correct that line, or save the image uncompressed.",
        )
    return data


def _header_and_voxels(path: Path) -> tuple[bytes, bytes]:
    content = path.read_bytes()
    end = (_BLANK_LINE if content.startswith(b"NRRD") else _DATA_FILE_LINE).search(content)
    header, stored = (content[: end.end()], content[end.end() :]) if end else (content, b"")
    if _IS_BZIP2.search(header):
        raise InputError("it is compressed with bzip2; expected gzip or raw", "Save it with gzip.")
    for file in detached_data_files(path):
        if not file.is_file():
            raise InputError(
                "the file of voxels that this header names is missing",
                "Keep the two files together, under the names that they were saved with.",
            )
        stored = file.read_bytes()
    return header, stored


def _unit_mm(header: bytes) -> float:
    """ITK takes every length for millimetres, whatever unit the header states."""
    # The units of each array axis may also be those of time or of a channel.
    units = _units(_UNITS_LINE, header) or _units(_AXIS_UNITS_LINE, header) & _MM_PER_UNIT.keys()
    sizes_mm = {_MM_PER_UNIT.get(unit, 0.0) for unit in units} or {1.0}
    if len(sizes_mm) > 1 or not all(sizes_mm):
        raise InputError(
            f"its axes are in {' and '.join(sorted(units))}; expected one of mm, cm, m and µm",
            "Save it with its voxel sizes in mm.",
        )
    return sizes_mm.pop()


def _units(line: re.Pattern[str], header: bytes) -> set[str]:
    stated = " ".join(line.findall(header.decode(errors="replace"))).lower()
    words = set(re.findall(r"[^\W\d]+", stated)) - _NO_LENGTHS
    return {word.removesuffix("s") for word in words} - _NO_LENGTHS


def _header_reader(path: Path) -> Any:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _affine(reader: Any, unit_mm: float) -> np.ndarray:
    dimensions = reader.GetDimension()
    spatial = min(dimensions, 3)
    steps = np.reshape(reader.GetDirection(), (dimensions, dimensions)) * reader.GetSpacing()
    affine = np.eye(4)
    affine[:spatial, :spatial] = steps[:spatial, :spatial]
    affine[:spatial, 3] = reader.GetOrigin()[:spatial]
    affine[:spatial] *= unit_mm
    return affine
