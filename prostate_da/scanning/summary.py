"""What a DICOM series' headers say of it, as far as choosing among series needs."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from prostate_da.imaging.dicom import tags
from prostate_da.imaging.dicom.frames import DicomFile, Frame, group_finder, read_dataset
from prostate_da.imaging.dicom.series import Series
from prostate_da.imaging.dicom.stack import normal
from prostate_da.imaging.guards import reading

_PLANES = ("sagittal", "coronal", "axial")


@dataclass(frozen=True)
class Geometry:
    """Equal for series that share their voxels. `volumes` counts the images at each slice."""

    plane: str
    shape: tuple[int, int]
    pixel_mm: float
    slices: int
    volumes: int
    corner_mm: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Summary:
    """`geometry` is None for what is not a placed image, such as a SEG or a report.

    `files` has each image once; `folders` also has those that hold a second copy.
    """

    uid: str
    files: list[Path]
    folders: set[Path]
    modality: str
    patient: str
    study: str
    studied_at: str
    frame_of_reference: str
    tesla: float | None
    model: str
    number: int
    description: str
    is_localizer: bool
    image_type: frozenset[str]
    technique: frozenset[str]
    echo_ms: float | None
    repetition_ms: float | None
    flip_degrees: float | None
    b_values: tuple[float, ...]
    geometry: Geometry | None

    def says(self, pattern: str) -> bool:
        """Whether the description has such a word. Digits and punctuation end a word."""
        return bool(re.search(f"(?<![a-z])(?:{pattern})(?![a-z])", self.description.lower()))

    def __str__(self) -> str:
        return f"series {self.number} {self.description!r}"


def summarise(series: Series) -> Summary:
    members = _without_copies(series.members)
    frames = [frame for member in members for frame in member.frames if frame.is_placed]
    header = read_dataset(members[0].path)
    with reading(members[0].path, "DICOM"):
        group = group_finder(
            header, tags.first_item(header, "PerFrameFunctionalGroupsSequence") or Dataset()
        )
        timing, echo = group("MRTimingAndRelatedParametersSequence"), group("MREchoSequence")
        technique = "\\".join(tags.text(header, key) for key in ("ScanningSequence", "ScanOptions"))
        return Summary(
            uid=series.uid,
            files=[member.path for member in members],
            folders={path.parent for path in series.files},
            modality=series.modality,
            patient=" ".join(str(header.get("PatientID") or "").split()),
            study=tags.text(header, "StudyInstanceUID"),
            studied_at=tags.text(header, "StudyDate") + tags.text(header, "StudyTime"),
            frame_of_reference=tags.text(header, "FrameOfReferenceUID"),
            tesla=tags.number(header, "MagneticFieldStrength"),
            model=tags.text(header, "ManufacturerModelName"),
            number=int(tags.number(header, "SeriesNumber") or 0),
            description=str(header.get("SeriesDescription") or header.get("ProtocolName") or ""),
            is_localizer=all("LOCALIZER" in frame.image_type for frame in frames),
            image_type=frozenset(word for frame in frames for word in frame.image_type),
            technique=frozenset(technique.upper().split("\\")),
            echo_ms=tags.number(header, "EchoTime") or echo.get("EffectiveEchoTime"),
            repetition_ms=tags.number(timing, "RepetitionTime"),
            flip_degrees=tags.number(timing, "FlipAngle"),
            b_values=tuple(sorted({f.b_value for f in frames if f.b_value is not None})),
            geometry=_geometry(frames) if frames else None,
        )


def _without_copies(members: tuple[DicomFile, ...]) -> list[DicomFile]:
    """A series that was exported twice counts once."""
    distinct: dict[object, DicomFile] = {}
    for member in members:
        images = tuple((f.instance_uid, f.position_mm, f.counters) for f in member.frames)
        distinct.setdefault(images or member.path, member)
    return list(distinct.values())


def _geometry(frames: list[Frame]) -> Geometry:
    """Of the commonest plane, as some scanners put a reference picture into a series."""
    planes = {frame.orientation: frame for frame in frames}
    axes = {key: int(np.abs(normal(frame)).argmax()) for key, frame in planes.items()}
    axis, count = Counter(axes[frame.orientation] for frame in frames).most_common(1)[0]
    main = [frame for frame in frames if axes[frame.orientation] == axis]
    positions_mm = np.array([frame.position_mm for frame in main])
    heights_mm = positions_mm @ normal(main[0])
    slices = 1 + int(np.count_nonzero(np.diff(np.sort(heights_mm)) > 0.1))
    return Geometry(
        plane=_PLANES[axis] if count > 0.7 * len(frames) else "multi-plane",
        shape=main[0].shape,
        pixel_mm=round(max(main[0].pixel_spacing_mm), 3),
        slices=slices,
        volumes=round(count / slices),
        corner_mm=tuple(map(round, positions_mm[heights_mm.argmin()])),
    )
