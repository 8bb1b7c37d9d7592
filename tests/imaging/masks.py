"""Boolean arrays as the SEG, RTSTRUCT and 3D Slicer files that users bring."""

import highdicom as hd
import numpy as np
from pydicom.dataset import FileMetaDataset
from pydicom.sr.codedict import codes
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage
from skimage.measure import find_contours

from prostate_da.imaging.volume import Volume
from tests.imaging.builders import decimals, item, mr_slices, random_volume, uid, write_itk


def saved(path, dataset):
    dataset.save_as(path, enforce_file_format=True)
    return path


def seg(masks, grid, kind="BINARY", **elements):
    descriptions = [
        hd.seg.SegmentDescription(number, name, codes.SCT.Tissue, codes.SCT.Prostate, "MANUAL")
        for number, name in enumerate(masks, start=1)
    ]
    pixels = np.stack([mask.T for mask in masks.values()], axis=-1)
    return hd.seg.Segmentation(
        mr_slices(random_volume(grid), **elements),
        pixels.astype(np.float32 if kind == "FRACTIONAL" else np.uint8),
        kind,
        descriptions,
        *(uid("seg"), 2, uid("seg", 1), 1, "maker", "model", "1", "1"),
    )


def contours(mask, grid, kind="CLOSED_PLANAR", slices_up=0.0):
    """(type, LPS points) of the outlines that hold exactly the mask's voxel centres."""
    return [
        (kind, grid.positions_mm(np.column_stack([xy, np.full(len(xy), z + slices_up)])))
        for z in range(mask.shape[2])
        for xy in find_contours(mask[..., z], 0.5)
    ]


def rtstruct(structures, study="study"):
    """`structures` maps a name to its `contours`. `study` is that of `mr_slices`."""
    dataset = item(SOPClassUID=RTStructureSetStorage, SOPInstanceUID=uid("rt", 1))
    dataset.Modality, dataset.SeriesInstanceUID = "RTSTRUCT", uid("rt")
    dataset.PatientID, dataset.StudyInstanceUID = study, uid(study)
    dataset.StructureSetROISequence, dataset.ROIContourSequence = [], []
    frame = uid(study, "frame of reference")
    for number, (name, drawn) in enumerate(structures.items(), start=1):
        items = [item(ContourGeometricType=k, ContourData=decimals(mm.ravel())) for k, mm in drawn]
        dataset.StructureSetROISequence.append(
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
        )
        dataset.ROIContourSequence.append(item(ReferencedROINumber=number, ContourSequence=items))
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset


def write_slicer(path, layers, grid):
    """Each layer maps names to masks. Within a layer, a later one is painted over the earlier."""
    data, fields = np.zeros((*grid.shape, len(layers)), np.uint8), {}
    for layer, masks in enumerate(layers):
        for value, (name, mask) in enumerate(masks.items(), start=1):
            data[mask, layer] = value
            key = f"Segment{len(fields) // 3}"
            fields |= {f"{key}_Name": name, f"{key}_Layer": str(layer)}
            fields[f"{key}_LabelValue"] = str(value)
    volume = Volume(data if len(layers) > 1 else data[..., 0], grid)
    return write_itk(path, volume, vector=len(layers) > 1, fields=fields)
