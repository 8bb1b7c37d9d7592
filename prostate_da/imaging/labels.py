"""Masks from any format, as whole numbers: label images, 3D Slicer's segments, SEG and RTSTRUCT."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from prostate_da.errors import Finding, InputError, listed, located
from prostate_da.imaging.dicom import tags
from prostate_da.imaging.dicom.contours import read_contours, structure_drawing
from prostate_da.imaging.dicom.frames import read_dataset
from prostate_da.imaging.dicom.planes import Drawing, grid_for
from prostate_da.imaging.dicom.segmentation import seg_drawings
from prostate_da.imaging.dicom.series import select_series
from prostate_da.imaging.dicom.traced import traced_rim_mm
from prostate_da.imaging.guards import reading
from prostate_da.imaging.identity import Identity, dicom_identity, identity_of, stated
from prostate_da.imaging.itk_formats import header_fields
from prostate_da.imaging.label_images import VALUES, picked_values, whole_numbers
from prostate_da.imaging.read import format_of, read_3d, read_volume
from prostate_da.imaging.segments import Segment, choose_segments, empty_segment, enclosing_lesions
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid, Volume

_UID_THEN_LABEL = re.compile(r"(\d+(?:\.\d+){2,})(?:#(.*))?")


class Labels(NamedTuple):
    """Unsigned labels on a grid of their own.

    They are a label image's stored values, or segments numbered from 1 in the order named.
    `other_lesions` picks the file's segments that are named as lesions and were not asked for.
    """

    volume: Volume
    are_stored_values: bool
    identity: Identity
    other_lesions: Source | None = None


def read_labels(source: Source, reference: Grid, findings: list[Finding]) -> Labels:
    """SEG and RTSTRUCT are filled on the voxels of `reference`; other masks keep their grid."""
    with located(file=source):
        stored_as = format_of(source.path)
        if stored_as == "dicom":
            return _dicom_labels(source, reference, findings)
        fields = header_fields(source.path) if stored_as == "itk" else {}
        if "Segment0_Name" in fields:
            return _slicer_labels(source, fields, findings)
        volume = whole_numbers(read_3d(Source(source.path), findings))
        return Labels(picked_values(volume, source.selector, findings), True, identity_of(source))


def _dicom_labels(source: Source, reference: Grid, findings: list[Finding]) -> Labels:
    match = _UID_THEN_LABEL.fullmatch(source.selector)
    uid, selector = (match[1], match[2] or "") if match else ("", source.selector)
    series = select_series(Source(source.path, uid), findings)
    paths = [path for one in series if one.modality in ("SEG", "RTSTRUCT") for path in one.files]
    if not paths:
        images = Source(source.path, uid)
        volume = picked_values(whole_numbers(read_3d(images, findings)), selector, findings)
        return Labels(volume, True, identity_of(images))
    if len(paths) > 1:
        raise InputError(
            f"it holds {len(paths)} segmentation files; expected one",
            "Name the file itself, as in seg.dcm#Prostate.",
        )
    dataset = read_dataset(paths[0], pixels=True)
    with reading(paths[0], f"DICOM {dataset.Modality}"):
        segments = _dicom_segments(dataset)
        chosen = choose_segments(segments, selector)
        identity = dicom_identity([dataset])
        if dataset.Modality == "SEG":
            drawings = seg_drawings(dataset, paths[0], list(chosen), reference)
        else:
            contours = read_contours(dataset)
            outlines = [each.points_mm for drawn in contours.values() for each in drawn]
            rim_mm = traced_rim_mm(dataset, outlines, reference)
            drawings = [structure_drawing(s, contours, reference, findings, rim_mm) for s in chosen]
            frames = _frames_of_reference(dataset, chosen) or identity.frame_of_reference
            identity = identity._replace(frame_of_reference=frames)
        volume = _filled(chosen, drawings, reference, findings)
    return Labels(volume, False, identity, _other_lesions(paths[0], segments, chosen))


def _dicom_segments(dataset: Dataset) -> list[Segment]:
    if dataset.Modality == "RTSTRUCT":
        items = dataset.StructureSetROISequence
        return [Segment(int(item.ROINumber), str(item.get("ROIName") or "")) for item in items]
    items = [item for item in dataset.SegmentSequence if item.SegmentNumber != 0]
    return [Segment(int(item.SegmentNumber), str(item.get("SegmentLabel") or "")) for item in items]


def _frames_of_reference(dataset: Dataset, chosen: Collection[Segment]) -> frozenset[str]:
    """An RTSTRUCT may hold structures of several images, so each one names its own frame."""
    numbers = {segment.number for segment in chosen}
    own = [item for item in dataset.StructureSetROISequence if item.ROINumber in numbers]
    every = dataset.get("ReferencedFrameOfReferenceSequence") or []
    frames = stated(tags.text(item, "ReferencedFrameOfReferenceUID") for item in own)
    return frames or stated(tags.text(item, "FrameOfReferenceUID") for item in every)


def _filled(
    chosen: dict[Segment, int],
    drawings: Sequence[Drawing | None],
    reference: Grid,
    findings: list[Finding],
) -> Volume:
    drawn = [drawing for drawing in drawings if drawing]
    grid = grid_for(drawn, reference) if drawn else reference
    data = np.zeros(grid.shape, np.uint8)
    lesions: dict[Segment, np.ndarray] = {}
    for (segment, label), drawing in zip(chosen.items(), drawings, strict=True):
        if drawing is None:
            findings.append(empty_segment(segment))
        elif (inside := drawing.fill(grid)).any():
            data[inside] = label
            if segment.is_lesion:
                lesions[segment] = inside
        else:
            raise InputError(
                f"{segment.name!r} encloses no voxel of the T2: it is smaller than one, or its "
                "outlines cancel each other",
                "Draw it again on the T2.",
            )
    findings += enclosing_lesions(lesions)
    return Volume(data, grid)


def _slicer_labels(source: Source, fields: dict[str, str], findings: list[Finding]) -> Labels:
    """A .seg.nrrd names its segments, and puts those that overlap in separate layers."""
    stored = read_volume(Source(source.path), findings)
    layers = stored.data.reshape(*stored.grid.shape, -1)
    is_layered = layers.shape[3] > 1
    voxels: dict[Segment, np.ndarray] = {}
    while f"{(key := f'Segment{len(voxels)}')}_Name" in fields:
        # Slicer 4.10 and older give each segment a layer, and state neither field.
        layer = int(fields.get(f"{key}_Layer", len(voxels)))
        value = int(fields.get(f"{key}_LabelValue", 1))
        if layer >= layers.shape[3] and layers.size > 1:
            message = f"its header names layer {layer}, but it has {layers.shape[3]}"
            raise InputError(message, "Save the segmentation again from 3D Slicer.")
        number = len(voxels) + 1 if is_layered or layer else value
        segment = Segment(number, fields[f"{key}_Name"])
        voxels[segment] = (layers[..., layer : layer + 1] == value).any(axis=3)
    segments, identity = list(voxels), identity_of(source)
    if not is_layered and (not source.selector or VALUES.fullmatch(source.selector)):
        volume = picked_values(whole_numbers(stored), source.selector, findings)
        picked = [segment for segment in segments if volume.data[voxels[segment]].any()]
        if not source.selector and len(picked) > 1:
            message = f"all its segments are used: {listed(repr(one.name) for one in picked)}"
            findings.append(Finding("note", message, "Pick some with #, as in file#Prostate."))
        return Labels(volume, True, identity, _other_lesions(source.path, segments, picked))
    chosen = choose_segments(segments, source.selector)
    data = np.zeros(stored.grid.shape, np.uint8)
    for segment, label in chosen.items():
        data[voxels[segment]] = label
        if not voxels[segment].any():
            findings.append(empty_segment(segment))
    others = _other_lesions(source.path, segments, chosen)
    return Labels(Volume(data, stored.grid), False, identity, others)


def _other_lesions(
    path: Path, segments: Sequence[Segment], chosen: Collection[Segment]
) -> Source | None:
    numbers = [str(one.number) for one in segments if one.is_lesion and one not in chosen]
    return Source(path, "+".join(numbers)) if numbers else None
