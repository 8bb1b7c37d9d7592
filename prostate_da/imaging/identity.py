"""The patient, study and frame of reference that a file's header names."""

from collections.abc import Iterable
from typing import NamedTuple

from pydicom import Dataset

from prostate_da.imaging.dicom import tags
from prostate_da.imaging.dicom.series import select_series
from prostate_da.imaging.itk_formats import header_fields
from prostate_da.imaging.read import format_of
from prostate_da.imaging.source import Source

# ITK keeps the elements of a converted DICOM image under these keys.
_ITK_KEYS = {
    "PatientID": "0010|0020",
    "StudyInstanceUID": "0020|000d",
    "FrameOfReferenceUID": "0020|0052",
}


class Identity(NamedTuple):
    """Sets, since a cell may join several series. One is empty where the header does not say."""

    patient: frozenset[str] = frozenset()
    study: frozenset[str] = frozenset()
    frame_of_reference: frozenset[str] = frozenset()

    def differences(self, other: Identity) -> list[str]:
        """The fields that both state, and on which they disagree."""
        return [
            name.replace("_", " ")
            for name, ours, theirs in zip(self._fields, self, other, strict=True)
            if ours and theirs and ours.isdisjoint(theirs)
        ]


def identity_of(source: Source) -> Identity:
    """Of an image or a label image. A NIfTI header names nothing."""
    stored_as = format_of(source.path)
    if stored_as == "dicom":
        return dicom_identity([one.header for one in select_series(source, []) if one.frames])
    fields = header_fields(source.path) if stored_as == "itk" else {}
    return Identity(*(stated([fields.get(key, "")]) for key in _ITK_KEYS.values()))


def dicom_identity(headers: list[Dataset]) -> Identity:
    return Identity(*(stated(tags.text(one, name) for one in headers) for name in _ITK_KEYS))


def stated(values: Iterable[str]) -> frozenset[str]:
    return frozenset(filter(None, map(str.strip, values)))
