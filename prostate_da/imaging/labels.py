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
from prostate_da.imaging.guards import reading
from prostate_da.imaging.identity import Identity, dicom_identity, identity_of, stated
from prostate_da.imaging.itk_formats import header_fields
from prostate_da.imaging.read import format_of, read_3d, read_volume
from prostate_da.imaging.segments import Segment, choose_segments, empty_segment
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid, Volume

# Saving labels as scaled 8-bit integers moves them by up to about 0.01.
_ROUNDING = 0.02
_MOST_LABELS = 100
_LARGEST_LABEL = 65_535
_UID_THEN_LABEL = re.compile(r"(\d+(?:\.\d+){2,})(?:#(.*))?")
_VALUES = re.compile(r"\s*\d+\s*(\+\s*\d+\s*)*")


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
        volume = _whole_numbers(read_3d(Source(source.path), findings))
        return Labels(_picked_values(volume, source.selector, findings), True, identity_of(source))


def _dicom_labels(source: Source, reference: Grid, findings: list[Finding]) -> Labels:
    match = _UID_THEN_LABEL.fullmatch(source.selector)
    uid, selector = (match[1], match[2] or "") if match else ("", source.selector)
    series = select_series(Source(source.path, uid), findings)
    paths = [path for one in series if one.modality in ("SEG", "RTSTRUCT") for path in one.files]
    if not paths:
        images = Source(source.path, uid)
        volume = _picked_values(_whole_numbers(read_3d(images, findings)), selector, findings)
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
            drawings = [structure_drawing(one, contours, reference, findings) for one in chosen]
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
    for (segment, label), drawing in zip(chosen.items(), drawings, strict=True):
        if drawing is None:
            findings.append(empty_segment(segment))
        elif (inside := drawing.fill(grid)).any():
            data[inside] = label
        else:
            raise InputError(
                f"{segment.name!r} encloses no voxel of the T2: it is smaller than one, or its "
                "outlines cancel each other",
                "Draw it again on the T2.",
            )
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
    if not is_layered and (not source.selector or _VALUES.fullmatch(source.selector)):
        volume = _picked_values(_whole_numbers(stored), source.selector, findings)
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


def _picked_values(volume: Volume, selector: str, findings: list[Finding]) -> Volume:
    if not selector:
        return volume
    if not _VALUES.fullmatch(selector):
        raise InputError(
            f"#{selector} names a segment, but this file's labels are only numbers",
            "Pick values instead, such as #2 or #1+2.",
        )
    data = volume.data * np.isin(volume.data, [int(part) for part in selector.split("+")])
    if volume.data.any() and not data.any():
        message = f"no voxel has the value {selector}; found {_values_in(volume.data)}"
        findings.append(Finding("warning", message, "Check what follows #."))
    return Volume(data, volume.grid)


def _whole_numbers(volume: Volume) -> Volume:
    data = volume.data
    if data.dtype.kind == "f":
        stored = np.nan_to_num(data, nan=0.0, posinf=-1.0, neginf=-1.0)
        data = np.rint(stored)
        if np.abs(stored - data).max() > _ROUNDING or (stored.any() and not data.any()):
            raise InputError(
                f"the mask holds fractions: {_values_in(stored)}; expected whole numbers",
                "Threshold it, and resample masks with nearest-neighbour interpolation.",
            )
    largest = data.max()
    if data.min() < 0 or largest > _LARGEST_LABEL or _has_many_values(data, largest):
        raise InputError(
            f"the mask holds {_values_in(data)}; expected 0 outside and at most {_MOST_LABELS} "
            f"labels from 1 to {_LARGEST_LABEL}",
            "Check that the cell names a mask and not an image.",
        )
    return Volume(data.astype(np.uint8 if largest < 256 else np.uint16, copy=False), volume.grid)


def _has_many_values(data: np.ndarray, largest: float) -> bool:
    return largest > _MOST_LABELS and len(np.unique(data[data != 0])) > _MOST_LABELS


def _values_in(data: np.ndarray) -> str:
    values = np.unique(data)
    if len(values) <= 8:
        return ", ".join(f"{value:.4g}" for value in values)
    some = values[np.linspace(0, len(values) - 1, 6).astype(int)]
    return f"{len(values):,} values such as {_values_in(some)}"
