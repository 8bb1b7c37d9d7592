"""One DICOM file's header, reduced to what positions, orders and scales each of its frames."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pydicom
from pydicom import Dataset
from pydicom.pixels.utils import get_expected_length
from pydicom.uid import (
    UID,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    UncompressedTransferSyntaxes,
)

from prostate_da.errors import Finding, InputError
from prostate_da.imaging.dicom import tags
from prostate_da.imaging.dicom.deflated import check_inflated_size
from prostate_da.imaging.guards import COPY_AGAIN, check_complete, check_size, reading

_SHORTEST_ELEMENT_HEADER_BYTES = 8


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """One slice: a classic file, or one frame of a multi-frame file. Absent vectors are empty.

    `photometric` is empty where a real-world mapping gives the values their meaning.
    """

    path: Path
    index: int
    series_uid: str
    instance_uid: str
    image_type: tuple[str, ...]
    component: str
    photometric: str
    shape: tuple[int, int]
    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_spacing_mm: tuple[float, ...]
    slice_spacing_mm: float | None
    thickness_mm: float | None
    slope: float
    intercept: float
    philips_scale_slope: float | None
    b_value: float | None
    echo_ms: float | None
    repetition_ms: float | None
    flip_degrees: float | None
    time_of_day_s: float | None
    time_offset_s: float | None
    counters: tuple[float, ...]
    is_lossy: bool

    @property
    def is_placed(self) -> bool:
        lengths = len(self.position_mm), len(self.orientation), len(self.pixel_spacing_mm)
        return lengths == (3, 6, 2)


@dataclass(frozen=True, slots=True, eq=False)
class DicomFile:
    path: Path
    series_uid: str
    study_uid: str = ""
    modality: str = ""
    frames: tuple[Frame, ...] = ()
    damage: Finding | None = None


def read_dataset(path: Path, *, pixels: bool = False) -> Dataset:
    with reading(path, "DICOM"), path.open("rb") as stream:
        return _parse(stream, pixels)


def read_file(path: Path) -> DicomFile | None:
    """The file's frames or its damage, with no pixel read. None if it is in no DICOM series."""
    series_uid = ""
    try:
        with reading(path, "DICOM"), path.open("rb") as stream:
            start = stream.read(132)
            if not _starts_as_dicom(path, start):
                return _blank_file(path) if not any(start[:128]) and len(start) < 132 else None
            stream.seek(0)
            dataset = _parse(stream, pixels=False)
            series_uid = tags.text(dataset, "SeriesInstanceUID")
            frames = _image_frames(dataset, path, stream)
            study_uid, modality = (tags.text(dataset, k) for k in ("StudyInstanceUID", "Modality"))
            found = DicomFile(path, series_uid, study_uid, modality, frames)
            return found if series_uid or frames else None
    except InputError as error:
        return DicomFile(path, series_uid, damage=error.findings[0])


def frames_of(dataset: Dataset, path: Path) -> tuple[Frame, ...]:
    count = int(tags.number(dataset, "NumberOfFrames") or 1)
    check_size((dataset.Columns, dataset.Rows, count))
    own_groups = dataset.get("PerFrameFunctionalGroupsSequence")
    if not own_groups:
        # Without groups only one frame can have a position, so a cine loop is not a volume.
        return (_frame(dataset, Dataset(), path, 0),) if count == 1 else ()
    if len(own_groups) != count:
        raise InputError(f"it has {count} frames but describes {len(own_groups)}", COPY_AGAIN)
    return tuple(_frame(dataset, own, path, index) for index, own in enumerate(own_groups))


def group_finder(dataset: Dataset, own: Dataset) -> Callable[[str], Dataset]:
    """Finds a functional group: the frame's own, else the shared one, else the top level."""
    shared = tags.first_item(dataset, "SharedFunctionalGroupsSequence") or Dataset()
    return lambda name: tags.first_item(own, name) or tags.first_item(shared, name) or dataset


def _parse(stream: BinaryIO, pixels: bool) -> Dataset:
    check_inflated_size(stream)
    dataset = pydicom.dcmread(stream, stop_before_pixels=not pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit = dataset.original_encoding[0]
        syntax = ImplicitVRLittleEndian if is_implicit else ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    if "Rows" in dataset:  # Some anonymisers drop these, and pydicom decodes nothing without them.
        dataset.setdefault("SamplesPerPixel", 1)
        dataset.setdefault("PhotometricInterpretation", "MONOCHROME2")
    return dataset


def _starts_as_dicom(path: Path, start: bytes) -> bool:
    has_no_preamble = start[:2] == b"\x08\x00" and start[3:4] == b"\x00"
    if start[128:] == b"DICM" or has_no_preamble:
        return True
    if path.suffix.lower() in (".dcm", ".ima"):
        raise InputError("it is named as DICOM, but has no DICOM header", COPY_AGAIN)
    return False


def _blank_file(path: Path) -> DicomFile:
    """Only a warning, since it may as well be a marker that the exporting program left."""
    message = "the file is empty, and may be a slice that failed to copy"
    return DicomFile(path, "", damage=Finding("warning", message, COPY_AGAIN, file=str(path)))


def _image_frames(dataset: Dataset, path: Path, stream: BinaryIO) -> tuple[Frame, ...]:
    """The frames of a grey-scale image, with `stream` standing where its header ended."""
    syntax = dataset.file_meta.TransferSyntaxUID
    bytes_left = path.stat().st_size - stream.tell()
    is_deflated = syntax.name.startswith("Deflated")
    if "Rows" not in dataset or not (bytes_left or is_deflated):
        if _should_have_pixels(dataset):
            raise InputError(
                "it has no pixels: it is truncated, or only its header was exported", COPY_AGAIN
            )
        return ()
    if tags.text(dataset, "Modality") == "SEG" or dataset.get("SamplesPerPixel", 1) != 1:
        return ()
    _check_pixel_elements(dataset)
    frames = frames_of(dataset, path)
    if syntax in UncompressedTransferSyntaxes and not is_deflated:
        check_complete(bytes_left - _SHORTEST_ELEMENT_HEADER_BYTES, get_expected_length(dataset))
    return frames


def _check_pixel_elements(dataset: Dataset) -> None:
    may_be_float = (dataset.get("BitsAllocated") or 0) >= 32
    for_integers = () if may_be_float else ("BitsStored", "PixelRepresentation")
    for keyword in ("Rows", "Columns", "BitsAllocated", *for_integers):
        if dataset.get(keyword) is None:
            raise InputError(
                f"its header has no {keyword}, without which its pixels cannot be decoded",
                "Export it again, and have the anonymiser keep this element.",
            )


def _should_have_pixels(dataset: Dataset) -> bool:
    sop_class = UID(dataset.file_meta.get("MediaStorageSOPClassUID") or "")
    is_image = any(word in sop_class.name for word in ("Image", "Parametric Map", "Segmentation"))
    return (is_image and "Surface" not in sop_class.name) or len(dataset) == 0


def _frame(dataset: Dataset, own: Dataset, path: Path, index: int) -> Frame:
    is_enhanced = "PerFrameFunctionalGroupsSequence" in dataset
    group = group_finder(dataset, own) if is_enhanced else lambda _: dataset
    measures, content = group("PixelMeasuresSequence"), group("FrameContentSequence")
    frame_type = group("MRImageFrameTypeSequence")
    image_type = tags.text(frame_type, "FrameType") or tags.text(dataset, "ImageType")
    timing, echo = group("MRTimingAndRelatedParametersSequence"), group("MREchoSequence")
    mapping = _real_world_mapping(group)
    slope, intercept = mapping or _rescaling(group("PixelValueTransformationSequence"))
    counters = (
        tags.number(dataset, "TemporalPositionIdentifier") or content.get("TemporalPositionIndex"),
        tags.number(dataset, "AcquisitionNumber"),
        tags.number(dataset, "SeriesNumber"),
        tags.number(dataset, "InstanceNumber"),
        index,
    )
    return Frame(
        path=path,
        index=index,
        series_uid=tags.text(dataset, "SeriesInstanceUID"),
        instance_uid=tags.text(dataset, "SOPInstanceUID"),
        image_type=tuple(image_type.upper().split("\\")),
        component=tags.complex_component(frame_type),
        photometric="" if mapping else tags.text(dataset, "PhotometricInterpretation"),
        shape=(int(dataset.Rows), int(dataset.Columns)),
        position_mm=tags.numbers(group("PlanePositionSequence"), "ImagePositionPatient"),
        orientation=tags.numbers(group("PlaneOrientationSequence"), "ImageOrientationPatient"),
        pixel_spacing_mm=tags.numbers(measures, "PixelSpacing"),
        slice_spacing_mm=tags.number(measures, "SpacingBetweenSlices"),
        thickness_mm=tags.number(measures, "SliceThickness"),
        slope=slope,
        intercept=intercept,
        philips_scale_slope=tags.philips_scale_slope(dataset, own),
        b_value=tags.b_value(group("MRDiffusionSequence")),
        echo_ms=echo.get("EffectiveEchoTime") or tags.number(dataset, "EchoTime"),
        repetition_ms=tags.number(timing, "RepetitionTime"),
        flip_degrees=tags.number(timing, "FlipAngle"),
        time_of_day_s=tags.time_of_day_s(
            tags.text(content, "FrameAcquisitionDateTime")[8:]
            or tags.text(dataset, "AcquisitionTime")
            or tags.text(dataset, "AcquisitionDateTime")[8:]
        ),
        time_offset_s=_time_offset_s(dataset, group("TemporalPositionSequence")),
        counters=tuple(float(counter or 0) for counter in counters),
        is_lossy=tags.text(dataset, "LossyImageCompression") == "01",
    )


def _real_world_mapping(group: Callable[[str], Dataset]) -> tuple[float, float] | None:
    """Slope and intercept. They apply to the stored values, in place of the rescaling."""
    mapping = group("RealWorldValueMappingSequence")
    mapping = tags.first_item(mapping, "RealWorldValueMappingSequence") or mapping
    if "RealWorldValueLUTData" in mapping or "ModalityLUTSequence" in mapping:
        raise InputError(
            "its values are scaled through a look-up table; expected a slope and an intercept",
            "Export it with linear scaling, or as NIfTI.",
        )
    if slope := mapping.get("RealWorldValueSlope"):
        return float(slope), float(mapping.get("RealWorldValueIntercept") or 0)
    return None


def _rescaling(rescale: Dataset) -> tuple[float, float]:
    slopes, intercepts = (tags.numbers(rescale, f"Rescale{end}") for end in ("Slope", "Intercept"))
    return (slopes[0] or 1.0) if slopes else 1.0, intercepts[0] if intercepts else 0.0


def _time_offset_s(dataset: Dataset, temporal_position: Dataset) -> float | None:
    if (offset_s := temporal_position.get("TemporalPositionTimeOffset")) is not None:
        return float(offset_s)
    trigger_ms = tags.number(dataset, "TriggerTime")
    return None if trigger_ms is None else trigger_ms / 1000
