"""What a DICOM series' headers say of it, as far as choosing among series needs."""

import math
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from prostate_da.errors import Finding, InputError, raise_errors
from prostate_da.imaging.dicom import tags
from prostate_da.imaging.dicom.frames import DicomFile, Frame, group_finder
from prostate_da.imaging.dicom.kinds import Kind, kind_of
from prostate_da.imaging.dicom.series import Series, stack_series
from prostate_da.imaging.dicom.stack import same_slice
from prostate_da.imaging.guards import reading

_PLANES = ("sagittal", "coronal", "axial")
_FAT_SUPPRESSION = {"FS", "SFS", "IR"}


@dataclass(frozen=True, eq=False)
class Images:
    """What the reader takes from a series. `volumes` counts the images at each slice."""

    first: Frame
    last: Frame
    slices: int
    volumes: int
    b_values: tuple[float, ...]
    has_adc_map: bool

    @property
    def kind(self) -> Kind:
        return kind_of(self.first)

    @property
    def pixel_mm(self) -> float:
        return round(max(self.first.pixel_spacing_mm), 3)

    @property
    def length_mm(self) -> float:
        """From the first slice to the last."""
        return math.dist(self.first.position_mm, self.last.position_mm)

    def share_voxels_with(self, other: Images) -> bool:
        ends = (self.first, other.first), (self.last, other.last)
        return self.slices == other.slices and all(same_slice(*pair) for pair in ends)


@dataclass(frozen=True, eq=False)
class Summary:
    """`readable` is None for a SEG or a report, and where the reader refuses it with `refusal`.

    `folders` has all that hold one of its files, and `files` leaves out a copy kept elsewhere.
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
    title: str
    is_localizer: bool
    is_echo_planar: bool
    is_fat_suppressed: bool
    plane: str
    readable: Images | None
    refusal: Finding | None

    @property
    def images(self) -> Images:
        assert self.readable is not None
        return self.readable

    def says(self, pattern: str) -> bool:
        """Whether the description has such a word. Digits and punctuation end a word."""
        return bool(re.search(f"(?<![a-z])(?:{pattern})(?![a-z])", self.description.lower()))

    def __str__(self) -> str:
        return f"series {self.number} {self.title!r}"


def summarise(whole: Series, damage: list[Finding]) -> Summary:
    """`damage` is that of the series' files that could not be parsed."""
    series = Series(whole.uid, _one_copy(whole.members))
    readable = refusal = None
    try:
        raise_errors(damage)
        readable = _images(series) if series.frames else None
    except InputError as error:
        refusal = error.findings[0].located(file=series.files[0])
    header = series.header
    with reading(series.files[0], "DICOM"):
        technique = _technique(header)
        return Summary(
            uid=series.uid,
            files=series.files,
            folders={path.parent for path in whole.files},
            modality=series.modality,
            patient=" ".join(str(header.get("PatientID") or "").split()),
            study=tags.text(header, "StudyInstanceUID"),
            studied_at=tags.text(header, "StudyDate") + tags.text(header, "StudyTime"),
            frame_of_reference=tags.text(header, "FrameOfReferenceUID"),
            tesla=tags.number(header, "MagneticFieldStrength"),
            model=tags.text(header, "ManufacturerModelName"),
            number=int(tags.number(header, "SeriesNumber") or 0),
            description=series.description,
            title=series.title,
            is_localizer=series.is_localizer,
            is_echo_planar="EP" in technique,
            is_fat_suppressed=not technique.isdisjoint(_FAT_SUPPRESSION),
            plane=_plane(series.frames),
            readable=readable,
            refusal=refusal,
        )


def _one_copy(members: tuple[DicomFile, ...]) -> tuple[DicomFile, ...]:
    """A series exported twice counts once, unless the reader would meet both in one folder."""
    distinct: dict[object, Path] = {}
    for member in members:
        images = tuple((f.instance_uid, f.position_mm, f.counters) for f in member.frames)
        distinct.setdefault(images or member.path, member.path)
    home = Path(os.path.commonpath(list(distinct.values())))
    return tuple(member for member in members if member.path.is_relative_to(home))


def _images(series: Series) -> Images:
    stack = stack_series([series], [])
    b_values = stack.b_values
    return Images(
        first=stack.slices[0][0],
        last=stack.slices[-1][0],
        slices=len(stack.slices),
        volumes=len(stack.slices[0]),
        b_values=() if b_values is None else tuple(sorted(set(b_values.tolist()))),
        has_adc_map=_has_adc_map(series),
    )


def _has_adc_map(series: Series) -> bool:
    if all(kind_of(frame).map != "ADC" for frame in series.frames):
        return False
    return len(stack_series([series], [], adc=True).slices[0]) == 1


def _technique(header: Dataset) -> set[str]:
    """The codes of ScanningSequence and ScanOptions, which enhanced files spell out instead."""
    own = tags.first_item(header, "PerFrameFunctionalGroupsSequence") or Dataset()
    modifiers = group_finder(header, own)("MRModifierSequence")
    spelt_out = {
        "EP": tags.text(header, "EchoPlanarPulseSequence") == "YES",
        "IR": tags.text(modifiers, "InversionRecovery") == "YES",
        "FS": tags.text(header, "SpectrallySelectedSuppression").startswith("FAT")
        or tags.text(modifiers, "SpectrallySelectedExcitation") == "WATER",
    }
    codes = "\\".join(tags.text(header, key) for key in ("ScanningSequence", "ScanOptions"))
    return set(codes.upper().split("\\")) | {code for code, is_on in spelt_out.items() if is_on}


def _plane(frames: list[Frame]) -> str:
    """Of most frames, as some scanners put a reference picture into a series."""
    cosines = np.array([frame.orientation for frame in frames if len(frame.orientation) == 6])
    if not len(cosines):
        return "no plane"
    axes = np.abs(np.cross(cosines[:, :3], cosines[:, 3:])).argmax(axis=1)
    axis, count = Counter(axes.tolist()).most_common(1)[0]
    return _PLANES[axis] if count > 0.7 * len(axes) else "multi-plane"
