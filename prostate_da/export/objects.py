"""A probability map as a DICOM Parametric Map, and lesion candidates as a binary SEG."""

import hashlib
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes

from prostate_da import __version__
from prostate_da.evaluation.candidates import Candidate
from prostate_da.export.caveats import RESEARCH_ONLY
from prostate_da.export.headers import SERIES_NUMBERS, SOFTWARE, plain_text, save, series_uid
from prostate_da.export.mapped_exam import MappedExam
from prostate_da.export.reference import Reference, derived_uid, point_at_t2, stand_ins

_LONGEST_LABEL, _LONGEST_DESCRIPTION = 64, 1024


def write_parametric_map(path: Path, exam: MappedExam) -> None:
    # Viewers and dcmqi read float32, but not all of them read float64 or scaled integers.
    slices = np.ascontiguousarray(exam.probability.T, "<f4")
    mapping = hd.pm.RealWorldValueMapping(
        lut_label="PROBABILITY",
        lut_explanation="Probability of cancer",
        unit=codes.UCUM.NoUnits,
        value_range=(0.0, 1.0),
        slope=1.0,
        intercept=0.0,
        quantity_definition=codes.DCM.ProbabilityOfCancer,
    )
    window = hd.VOILUTTransformation(0.5, 1.0, voi_lut_function="LINEAR_EXACT")
    exported = hd.pm.ParametricMap(
        pixel_array=slices,
        contains_recognizable_visual_features=False,
        real_world_value_mappings=[mapping],
        voi_lut_transformations=[window],
        content_label="PROBABILITY",
        **_common_arguments("probability", slices, exam),
    )
    _store_ascending(exported, slices, exam.reference)
    anatomy = Dataset()  # Optional in the standard, but dcmqi crashes without it.
    anatomy.AnatomicRegionSequence = [hd.sr.CodedConcept.from_code(codes.SCT.Prostate)]
    anatomy.FrameLaterality = "U"
    exported.SharedFunctionalGroupsSequence[0].FrameAnatomySequence = [anatomy]
    _save(path, exported, "probability", exam)


def write_segmentation(path: Path, exam: MappedExam) -> None:
    slices = np.ascontiguousarray(exam.numbers.T, np.uint8)
    segments = [_segment(number, each) for number, each in enumerate(exam.candidates, 1)]
    texts = (f"{each.SegmentLabel} {each.SegmentDescription}" for each in segments)
    exported = hd.seg.Segmentation(
        pixel_array=slices,
        segmentation_type="BINARY",
        segment_descriptions=segments,
        content_label="CANDIDATES",
        **_common_arguments("candidates", slices, exam, *texts),
    )
    _save(path, exported, "candidates", exam)


def _segment(number: int, candidate: Candidate) -> hd.seg.SegmentDescription:
    label = f"Candidate {number}, score {candidate.score:.2f}, {candidate.place}"
    segment = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=plain_text(label)[:_LONGEST_LABEL].rstrip(", "),
        segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
        segmented_property_type=codes.SCT.Lesion,
        algorithm_type="AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            SOFTWARE, codes.DCM.ArtificialIntelligence, __version__
        ),
        anatomic_regions=[codes.SCT.Prostate],
        display_color=hd.color.CIELabColor.from_rgb(230, 159, 0),
    )
    description = plain_text("; ".join(candidate.description))
    segment.SegmentDescription = description[:_LONGEST_DESCRIPTION]
    return segment


def _common_arguments(
    subject: str, slices: np.ndarray, exam: MappedExam, *texts: str
) -> dict[str, Any]:
    uid = series_uid(exam, subject, hashlib.sha256(slices.data).hexdigest(), *texts)
    return {
        "source_images": stand_ins(exam.reference),
        "series_instance_uid": uid,
        "series_number": SERIES_NUMBERS[subject],
        "sop_instance_uid": derived_uid("instance", uid),
        "instance_number": 1,
        "content_description": RESEARCH_ONLY,
        "content_qualification": "RESEARCH",
        "manufacturer": SOFTWARE,
        "manufacturer_model_name": SOFTWARE,
        "software_versions": __version__,
        "device_serial_number": "0",
    }


def _store_ascending(exported: Dataset, slices: np.ndarray, reference: Reference) -> None:
    """highdicom stores frames against the normal, and dcmqi would read that as flipped."""
    groups = sorted(exported.PerFrameFunctionalGroupsSequence, key=reference.slice_of)
    for number, own in enumerate(groups, start=1):
        own.FrameContentSequence[0].DimensionIndexValues = number
    exported.PerFrameFunctionalGroupsSequence = groups
    exported.FloatPixelData = slices.tobytes()


def _save(path: Path, exported: Dataset, subject: str, exam: MappedExam) -> None:
    point_at_t2(exported, exam.reference)
    _make_reproducible(exported)
    save(path, exported, subject, exam)


def _make_reproducible(exported: Dataset) -> None:
    """Take out the clock and the random UID that highdicom puts in."""
    del exported.InstanceCreationDate, exported.InstanceCreationTime
    del exported.ContributingEquipmentSequence
    uid = derived_uid("dimensions", exported.SOPInstanceUID)
    for item in (*exported.DimensionOrganizationSequence, *exported.DimensionIndexSequence):
        item.DimensionOrganizationUID = uid
