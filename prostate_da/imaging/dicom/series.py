"""The series in a folder tree, from headers alone, and the choice among them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydicom import Dataset

from prostate_da.errors import Finding, InputError, located, raise_errors
from prostate_da.imaging.dicom import tags
from prostate_da.imaging.dicom.frames import DicomFile, Frame, read_dataset
from prostate_da.imaging.dicom.kinds import of_one_kind, same_setting
from prostate_da.imaging.dicom.stack import Stack, stack_frames
from prostate_da.imaging.dicom.tree import files_by_series, walk
from prostate_da.imaging.source import Source

_LOCALIZER_NAME = re.compile(r"locali[sz]er|scout|survey|(?<![a-z])loc(?![a-z])", re.IGNORECASE)
_MOST_LISTED = 12


@dataclass(frozen=True, eq=False)
class Series:
    uid: str
    members: tuple[DicomFile, ...]

    @property
    def files(self) -> list[Path]:
        return [member.path for member in self.members]

    @property
    def modality(self) -> str:
        return self.members[0].modality

    @property
    def frames(self) -> list[Frame]:
        """The grey-scale slices, in no order. Segmentations and reports have none."""
        return [frame for member in self.members for frame in member.frames]

    @cached_property
    def header(self) -> Dataset:
        """The first file's whole header."""
        return read_dataset(self.members[0].path)

    @property
    def description(self) -> str:
        return str(self.header.get("SeriesDescription") or self.header.get("ProtocolName") or "")

    @property
    def title(self) -> str:
        """The description, for messages."""
        return tags.without_identity(self.description, self.header)

    @property
    def is_localizer(self) -> bool:
        is_marked = all("LOCALIZER" in frame.image_type for frame in self.frames)
        return bool(self.frames) and (is_marked or bool(_LOCALIZER_NAME.search(self.description)))


def select_series(source: Source, findings: list[Finding]) -> list[Series]:
    """The series that the selector names, or all of them where there is no selector."""
    uids = _uids(source)
    by_series = files_by_series(source.path, uids)
    if missing := [uid for uid in uids if uid not in by_series]:
        raise InputError(
            f"there is no series {missing[0]}; it holds {_describe(_sound_series(by_series))}",
            "Put one of these SeriesInstanceUIDs after the #.",
            file=source.path,
        )
    chosen = {uid: by_series[uid] for uid in uids} or by_series
    raise_errors(_damage(chosen.values())[:_MOST_LISTED])
    # A file that does not even say its series may be another exam's, or this one's last slice.
    findings.extend(map(as_skipped, _damage([by_series.get("", [])])[:1]))
    return _sound_series(chosen)


def select_stack(source: Source, findings: list[Finding], *, adc: bool = False) -> Stack:
    """The source's frames in order. `adc` picks the map where a series also holds its inputs."""
    with located(file=source):
        found = select_series(source, findings)
        series = [one for one in found if one.frames]
        if not series:
            raise InputError(
                f"it holds {_describe(found)}; expected grey-scale images",
                "Name a DICOM series, or a .nii, .nii.gz, .mha, .mhd, .nrrd or .nhdr file. Unpack "
                "an archive first, and convert other formats.",
            )
        if len(series) > 1 and not source.selector:
            series = [one for one in series if any(f.is_placed for f in one.frames)] or series
            series = [one for one in series if not one.is_localizer] or series
            _check_one_acquisition(series, adc)
        return stack_series(series, findings, adc=adc)


def stack_series(series: Sequence[Series], findings: list[Finding], *, adc: bool = False) -> Stack:
    """The images of one kind, in order. `scan` judges each series by this too."""
    frames = [frame for one in series for frame in one.frames]
    return stack_frames(of_one_kind(frames, findings, adc=adc), findings)


def folder_files(source: Source) -> list[Path]:
    """The files that a folder source may read. Headers are parsed only if it has a selector."""
    if uids := _uids(source):
        by_series = files_by_series(source.path, uids)
        if all(uid in by_series for uid in uids):
            return [file.path for uid in uids for file in by_series[uid]]
    return walk(source.path).files


def _same_protocol(one: Frame, other: Frame) -> bool:
    """Whether two images were acquired alike. A higher b-value may need a longer echo time."""
    return (
        one.image_type == other.image_type
        and same_setting(one.flip_degrees, other.flip_degrees)
        and same_setting(one.repetition_ms, other.repetition_ms)
        and (same_setting(one.echo_ms, other.echo_ms) or bool(one.b_value or other.b_value))
    )


def _uids(source: Source) -> list[str]:
    named = source.selector.partition("#")[0].split("+")
    return list(dict.fromkeys(filter(None, map(str.strip, named))))


def _check_one_acquisition(series: list[Series], adc: bool) -> None:
    """Unnamed series are joined only as the time points or b-values of one acquisition."""
    images = [of_one_kind(one.frames, [], adc=adc) for one in series]
    are_volumes = all(len({f.position_mm for f in frames}) == len(frames) for frames in images)
    is_one_study = len({one.members[0].study_uid for one in series}) == 1
    are_alike = all(_same_protocol(frames[0], images[0][0]) for frames in images)
    if len(series) > 1 and not (are_volumes and is_one_study and are_alike):
        raise InputError(
            f"it holds {_describe(series)}; expected one, or the time points of one acquisition",
            "Pick with folder#<SeriesInstanceUID>, joining several with +, or let "
            "`prostate-da scan` choose.",
        )


def _describe(series: Iterable[Series]) -> str:
    series = list(series)
    if not series:
        return "no DICOM series"
    told = [
        f"{one.uid} ({one.modality} {one.title!r}, {len(one.members)} files)"
        for one in series[:_MOST_LISTED]
    ]
    return f"{len(series)} series: {', '.join(told)}{', …' if len(series) > len(told) else ''}"


def _sound_series(by_series: dict[str, list[DicomFile]]) -> list[Series]:
    sound = {uid: [file for file in files if not file.damage] for uid, files in by_series.items()}
    return [Series(uid, tuple(files)) for uid, files in sound.items() if files]


def _damage(groups: Iterable[list[DicomFile]]) -> list[Finding]:
    return [file.damage for files in groups for file in files if file.damage]


def as_skipped(error: Finding) -> Finding:
    return Finding("warning", f"skipped, because {error.message}", error.remedy, file=error.file)
