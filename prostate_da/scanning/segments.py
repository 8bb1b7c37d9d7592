"""Masks from the segments of a study's DICOM SEG and RTSTRUCT files."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from prostate_da.errors import listed
from prostate_da.imaging.dicom.archive import is_zip
from prostate_da.imaging.dicom.frames import read_dataset
from prostate_da.imaging.dicom.tags import without_identity
from prostate_da.imaging.guards import reading
from prostate_da.imaging.source import Source
from prostate_da.scanning.found import FoundExam
from prostate_da.scanning.names import FILL_IN_ONE, leave_blank, segment_kind

MODALITIES = ("SEG", "RTSTRUCT")
_REFERENCES = (
    "ReferencedSeriesSequence",
    "ReferencedFrameOfReferenceSequence",
    "StructureSetROISequence",
)
_REFERENCED = ("SeriesInstanceUID", "FrameOfReferenceUID", "ReferencedFrameOfReferenceUID")


@dataclass(frozen=True)
class Segmentation:
    """`selectors` is by manifest column. `references` holds series and frame-of-reference UIDs."""

    path: Path
    series_uid: str
    selectors: dict[str, str]
    unused: list[str]
    references: set[str]

    def source(self, column: str) -> Source:
        if is_zip(self.path.parent):
            return Source(self.path.parent, f"{self.series_uid}#{self.selectors[column]}")
        return Source(self.path, self.selectors[column])


def read_segments(path: Path) -> Segmentation:
    header = read_dataset(path)
    labels, unused = defaultdict(list), []
    with reading(path, "DICOM"):
        for item in header.get("SegmentSequence") or header.get("StructureSetROISequence") or []:
            label = str(item.get("SegmentLabel") or item.get("ROIName") or "").strip()
            kind, shown = segment_kind(label), repr(without_identity(label, header))
            made_by = item.get("SegmentAlgorithmType") or item.get("ROIGenerationAlgorithm")
            # A program's candidates, such as those that `export` writes, are not the truth.
            if kind == "lesions" and made_by == "AUTOMATIC":
                unused.append(f"{shown} (found by a program)")
            elif kind is None:
                unused.append(shown)
            else:
                number = item.get("SegmentNumber") or item.get("ROINumber")
                labels[kind].append(label if "+" not in label else str(number))
        uid = str(header.get("SeriesInstanceUID"))
        return Segmentation(path, uid, _selectors(labels), unused, _references(header))


def choose_segments(exam: FoundExam, found: list[Segmentation], t2_uid: str, frame: str) -> None:
    """Fill each mask column that one segmentation offers, or one of those drawn on the T2."""
    placed = [one for one in found if not frame or frame in one.references]
    for one in found:
        if one not in placed:
            message = "it is not used: it is not in the T2's frame of reference"
            exam.warn(
                message, "Register it to the T2, and name the result in the manifest.", one.path
            )
        elif one.unused:
            exam.note(f"segments that are not used: {listed(one.unused)}", "Pick one with #label.")
    for column in ("mask", "zones", "lesions"):
        if not (offers := [one for one in placed if column in one.selectors]):
            continue
        best, *tied = [one for one in offers if t2_uid in one.references] or offers
        if tied:
            leave_blank(exam, column, [one.path for one in offers])
            continue
        exam.choose(column, best.source(column), f"segments named {best.selectors[column]}")
        for other in (one for one in offers if one is not best):
            message = f"this could also be the {column}, but is not drawn on the T2"
            exam.warn(message, FILL_IN_ONE, other.path)


def _selectors(labels: dict[str, list[str]]) -> dict[str, str]:
    has_both_zones = len(labels["peripheral"]) == len(labels["transition"]) == 1
    zones = labels["peripheral"] + labels["transition"] if has_both_zones else []
    # Beside `Prostate`, `Prostate_03` is the gland with a margin of 3 mm.
    glands = [name for name in labels["mask"] if not re.search(r"\d", name)] or labels["mask"]
    gland = glands or (zones and zones + labels["other zone"])
    columns = {"mask": gland, "zones": zones, "lesions": labels["lesions"]}
    return {column: "+".join(dict.fromkeys(names)) for column, names in columns.items() if names}


def _references(header: Dataset) -> set[str]:
    items = [item for keyword in _REFERENCES for item in header.get(keyword) or []]
    return {str(header.get("FrameOfReferenceUID"))} | {
        str(element.value)
        for item in items
        for element in item.iterall()
        if element.keyword in _REFERENCED
    }
