"""The T2 series that exported objects belong to, and how they point back at it.

highdicom is strict about its sources: it wants patient attributes that anonymisers drop or
garble, equal orientation strings, and either classic slices or one enhanced file. So it is given
clean stand-ins, and the true identity and references are filled in afterwards.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.uid import UID, MRImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from prostate_da.errors import Finding, InputError
from prostate_da.imaging.dicom.frames import Frame, read_dataset
from prostate_da.imaging.dicom.series import select_stack
from prostate_da.imaging.geometry import indices_at
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid

# Must be present, if only empty.
_IDENTITY = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "ReferringPhysicianName",
    "StudyID",
    "StudyDate",
    "StudyTime",
)
_COPIED_IF_PRESENT = (
    "SpecificCharacterSet",
    "IssuerOfPatientID",
    "PatientAge",
    "PatientIdentityRemoved",
    "DeidentificationMethod",
    "DeidentificationMethodCodeSequence",
    "StudyDescription",
    "LossyImageCompression",
    "LossyImageCompressionRatio",
    "LossyImageCompressionMethod",
)


@dataclass(frozen=True, eq=False)
class Reference:
    """`frames` ascend along the normal. The grid's axes are (column, row, slice)."""

    grid: Grid
    frames: list[Frame]
    headers: dict[Path, Dataset]
    frame_of_reference_uid: str

    @property
    def header(self) -> Dataset:
        return self.headers[self.frames[0].path]

    def slice_of(self, frame_groups: Dataset) -> int:
        """Which slice an exported frame lies on."""
        position_mm = np.array(frame_groups.PlanePositionSequence[0].ImagePositionPatient, float)
        return round(indices_at(self.grid, position_mm)[2])


def derived_uid(*parts: str) -> UID:
    """The same UID for the same parts."""
    return generate_uid(entropy_srcs=["\n".join(parts)])


def read_reference(t2: Source, findings: list[Finding]) -> Reference:
    stack = select_stack(t2, [])
    frames = [at_position[0] for at_position in stack.slices]
    headers = {path: read_dataset(path) for path in dict.fromkeys(frame.path for frame in frames)}
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID"):
        if lacking := [path for path, header in headers.items() if not header.get(keyword)]:
            raise InputError(
                f"the T2 has no {keyword}; an exported object needs it to refer to the T2",
                "Use the NIfTI map, or anonymise with a tool that replaces UIDs.",
                file=lacking[0],
            )
    first = headers[frames[0].path]
    if not (frame_of_reference_uid := first.get("FrameOfReferenceUID")):
        frame_of_reference_uid = derived_uid("frame of reference", first.SeriesInstanceUID)
        message = "the T2 has no FrameOfReferenceUID, so the exported objects have their own"
        remedy = "If a viewer will not overlay them, use the NIfTI map."
        findings.append(Finding("warning", message, remedy, file=str(t2)))
    return Reference(stack.grid, frames, headers, frame_of_reference_uid)


def stand_ins(reference: Reference) -> list[Dataset]:
    """A classic MR header for each slice, with the T2's geometry and no identity."""
    first, slice_spacing_mm = reference.frames[0], reference.grid.spacing_mm[2]
    datasets = []
    for number, frame in enumerate(reference.frames):
        dataset = Dataset()
        for keyword in (*_IDENTITY, "PositionReferenceIndicator"):
            setattr(dataset, keyword, None)
        dataset.SOPClassUID = MRImageStorage
        dataset.SOPInstanceUID = derived_uid(str(number))
        dataset.StudyInstanceUID = dataset.SeriesInstanceUID = derived_uid()
        dataset.FrameOfReferenceUID = derived_uid()
        dataset.Rows, dataset.Columns = first.shape
        dataset.ImagePositionPatient = decimals(*frame.position_mm)
        dataset.ImageOrientationPatient = decimals(*first.orientation)
        dataset.PixelSpacing = decimals(*first.pixel_spacing_mm)
        dataset.SliceThickness = decimals(first.thickness_mm or slice_spacing_mm)
        dataset.SpacingBetweenSlices = decimals(slice_spacing_mm)
        datasets.append(dataset)
    return datasets


def decimals(*numbers: float) -> list[str]:
    return [format_number_as_ds(float(number)) for number in numbers]


def join_study(exported: Dataset, reference: Reference) -> None:
    """Give `exported` the T2's patient and study and, if it has a place, its frame of reference."""
    required = [*_IDENTITY]
    if "FrameOfReferenceUID" in exported:
        exported.FrameOfReferenceUID = reference.frame_of_reference_uid
        required.append("PositionReferenceIndicator")
    for keyword in required:
        setattr(exported, keyword, None)
    for keyword in (*required, *_COPIED_IF_PRESENT, "StudyInstanceUID"):
        if keyword in reference.header:
            exported.add(reference.header[keyword])


def point_at_t2(exported: Dataset, reference: Reference) -> None:
    """Replace a multi-frame object's references to the stand-ins."""
    for groups in exported.PerFrameFunctionalGroupsSequence:
        pointer = groups.DerivationImageSequence[0].SourceImageSequence[0]
        pointer.update(pointer_to_frame(reference, reference.frames[reference.slice_of(groups)]))

    exported.SourceImageSequence = [_pointer_to(header) for header in reference.headers.values()]
    series: dict[str, Dataset] = {}
    for header in reference.headers.values():
        if (uid := header.SeriesInstanceUID) not in series:
            series[uid] = Dataset()
            series[uid].SeriesInstanceUID = uid
            series[uid].ReferencedInstanceSequence = []
        series[uid].ReferencedInstanceSequence.append(_pointer_to(header))
    exported.ReferencedSeriesSequence = list(series.values())


def pointer_to_frame(reference: Reference, frame: Frame) -> Dataset:
    header = reference.headers[frame.path]
    pointer = _pointer_to(header)
    if int(header.get("NumberOfFrames") or 1) > 1:
        pointer.ReferencedFrameNumber = frame.index + 1
    return pointer


def _pointer_to(header: Dataset) -> Dataset:
    pointer = Dataset()
    pointer.ReferencedSOPClassUID = header.SOPClassUID
    pointer.ReferencedSOPInstanceUID = header.SOPInstanceUID
    return pointer
