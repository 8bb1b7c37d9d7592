"""What all exported objects have in common: who made them, their caveats, and their dates."""

import unicodedata
from pathlib import Path

from pydicom import Dataset

from prostate_da import __version__
from prostate_da.export.caveats import caveats_of, notice
from prostate_da.export.mapped_exam import MappedExam
from prostate_da.export.reference import derived_uid, join_study
from prostate_da.files import atomic_path

SOFTWARE = "prostate-da"
SERIES_NUMBERS = {"probability": 9001, "candidates": 9002, "fused map": 9003, "summary": 9004}
# A date is required, and the day of export would give one UID several contents.
_DATE_OF_UNDATED_STUDY = "19000101"


def series_uid(exam: MappedExam, subject: str, *content: str) -> str:
    """The UIDs follow from the content, so a PACS takes a second export for the same object."""
    reference = exam.reference
    sources = reference.header.StudyInstanceUID, *(each.instance_uid for each in reference.frames)
    return derived_uid("series", __version__, subject, notice(exam.run), *content, *sources)


def plain_text(text: str) -> str:
    """In ASCII, which every T2's character set holds, and with no value separator."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return " ".join(letters.replace("\\", "/").split())


def save(path: Path, exported: Dataset, subject: str, exam: MappedExam) -> None:
    """Mark an object as research, put it into the T2's study, and write it."""
    tags = [caveat.tag for caveat in caveats_of(exam.run)]
    exported.SeriesNumber = SERIES_NUMBERS[subject]
    exported.SeriesDescription = ", ".join([f"RESEARCH ONLY {subject}", *tags])
    exported.ImageComments = notice(exam.run)
    join_study(exported, exam.reference)
    exported.ContentDate, exported.ContentTime = _DATE_OF_UNDATED_STUDY, "000000"
    for content, study in (("ContentDate", "StudyDate"), ("ContentTime", "StudyTime")):
        if str(exported.get(study))[:6].isdigit():
            setattr(exported, content, exported.get(study))
    with atomic_path(path) as partial:
        exported.save_as(partial, enforce_file_format=True)
