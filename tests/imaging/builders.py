"""Write arrays as the files that users bring. A volume's first axis is a DICOM image's columns."""

from copy import deepcopy
from itertools import permutations, product

import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid
from pydicom.valuerep import DSfloat
from scipy.spatial.transform import Rotation

from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.volume import Grid, Volume

AXIS_ORDERS = list(product(permutations(range(3)), product((False, True), repeat=3)))
PATIENT_NAME = "Hidden^Name"


def uid(*words):
    """The same UID for the same words."""
    return generate_uid(entropy_srcs=[str(word) for word in words])


def oblique_grid(
    shape=(20, 16, 6), spacing_mm=(0.6, 0.7, 3.0), degrees=(17, -4, 6), centre_mm=(5, 21, -33)
):
    """A near-axial grid with axes (column, row, slice), turned about x, y and z."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * spacing_mm
    affine[:3, 3] = centre_mm - affine[:3, :3] @ (np.array(shape) - 1) / 2
    return Grid(tuple(shape), affine)


def voxel_centres_mm(grid):
    return grid.positions_mm(np.moveaxis(np.indices(grid.shape), 0, -1))


def random_volume(grid=None, frames=(), seed=0):
    grid = grid or oblique_grid()
    data = np.random.default_rng(seed).integers(100, 2000, (*grid.shape, *frames), dtype=np.int16)
    return Volume(data, grid)


def reordered(volume, order, flips):
    """The same image in space, stored in another of the `AXIS_ORDERS`."""
    data = volume.data.transpose(*order, *range(3, volume.data.ndim))
    to_old_index = np.eye(4)[:, [*order, 3]]
    for axis in np.flatnonzero(flips):
        data = np.flip(data, axis)
        to_old_index[order[axis], [axis, 3]] = -1, data.shape[axis] - 1
    return Volume(data, Grid(data.shape[:3], volume.grid.affine @ to_old_index))


def write_volume(path, volume):
    """Write in the format of the suffix; a path with none becomes a DICOM folder."""
    if path.name.endswith((".nii", ".nii.gz")):
        write_nifti(path, volume)
    elif path.suffix:
        write_itk(path, volume)
    else:
        write_dicom_series(path, volume)
    return path


def write_itk(path, volume, *, vector=False, compress=False, fields=None):
    """A 4D volume becomes a 4D image, or a 3D image of vectors."""
    import SimpleITK as sitk

    data = volume.data.transpose(2, 1, 0, 3) if vector else volume.data.T
    image = sitk.GetImageFromArray(np.ascontiguousarray(data), isVector=vector)
    extra = image.GetDimension() - 3
    direction = np.eye(3 + extra)
    direction[:3, :3] = volume.grid.affine[:3, :3] / volume.grid.spacing_mm
    image.SetDirection(direction.ravel().tolist())
    image.SetSpacing([*volume.grid.spacing_mm, *[1.0] * extra])
    image.SetOrigin([*volume.grid.affine[:3, 3], *[0.0] * extra])
    for key, value in (fields or {}).items():
        image.SetMetaData(key, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(path), compress)
    return path


def write_dicom_series(folder, volume, *, series=None, study="study", **elements):
    """Write a 3D volume as classic MR files and return their datasets, in slice order.

    `series` and `study` are any words: they give the UIDs. `elements` are DICOM keywords.
    """
    datasets = mr_slices(volume, series=series or folder.name, study=study, **elements)
    save_datasets(folder, datasets)
    return datasets


def save_datasets(folder, datasets):
    """File names follow the instance UID, so their order says nothing of position."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"IM{dataset.SOPInstanceUID[-12:]}" for dataset in datasets]
    for path, dataset in zip(paths, datasets, strict=True):
        dataset.save_as(path, enforce_file_format=True)
    return paths


def mr_slices(volume, *, series="series", study="study", part=0, **elements):
    """One dataset a slice, with values rounded to int16. `part` tells a series' volumes apart."""
    grid = volume.grid
    datasets = []
    for z in range(grid.shape[2]):
        dataset = item(**_ANY_MR_IMAGE)
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.PatientID = str(study)
        dataset.StudyInstanceUID = uid(study)
        dataset.FrameOfReferenceUID = uid(study, "frame of reference")
        dataset.SeriesInstanceUID = uid(study, series)
        dataset.SOPInstanceUID = uid(study, series, part, "/", z)
        dataset.SeriesDescription = str(series)
        dataset.InstanceNumber = part * grid.shape[2] + z + 1
        dataset.Columns, dataset.Rows = grid.shape[:2]
        dataset.PixelSpacing = decimals(grid.spacing_mm[1::-1])
        dataset.SliceThickness = decimals(grid.spacing_mm)[2]
        dataset.ImagePositionPatient = decimals(grid.positions_mm(np.array([0, 0, z])))
        in_plane = grid.affine[:3, :2] / grid.spacing_mm[:2]
        dataset.ImageOrientationPatient = decimals(in_plane.T.ravel())
        dataset.PixelData = np.rint(volume.data[:, :, z].T).astype("<i2").tobytes()
        for keyword, value in elements.items():
            setattr(dataset, keyword, value)
        datasets.append(dataset)
    return datasets


def mr_volumes(volume, elements_of_each, **common):
    """The slices of a 4D volume in one list, each volume with its own DICOM elements."""
    return [
        dataset
        for part, elements in enumerate(elements_of_each)
        for dataset in mr_slices(
            Volume(volume.data[..., part], volume.grid), part=part, **common | elements
        )
    ]


def as_enhanced(slices):
    """The slices as the frames of one enhanced MR file, with their elements in its groups."""
    groups = []
    for one in slices:
        time = f"20200101{one.AcquisitionTime}" if "AcquisitionTime" in one else ""
        own = {
            "PlanePositionSequence": {"ImagePositionPatient": one.ImagePositionPatient},
            "PlaneOrientationSequence": {"ImageOrientationPatient": one.ImageOrientationPatient},
            "PixelMeasuresSequence": {"PixelSpacing": one.PixelSpacing},
            "FrameContentSequence": {"FrameAcquisitionDateTime": time},
            "MREchoSequence": {"EffectiveEchoTime": float(one.EchoTime)},
            "MRTimingAndRelatedParametersSequence": {
                "RepetitionTime": one.RepetitionTime,
                "FlipAngle": one.get("FlipAngle"),
            },
            "MRImageFrameTypeSequence": {
                "FrameType": one.ImageType,
                "ComplexImageComponent": one.get("ComplexImageComponent", ""),
            },
        }
        groups.append(item(**{name: [item(**fields)] for name, fields in own.items()}))
    dataset = deepcopy(slices[0])
    for keyword in _ONLY_CLASSIC:
        dataset.pop(keyword, None)
    dataset.SOPClassUID, dataset.NumberOfFrames = EnhancedMRImageStorage, len(slices)
    dataset.ImageType = ["ORIGINAL", "PRIMARY", "T1", "MIXED"]
    dataset.PerFrameFunctionalGroupsSequence = groups
    dataset.PixelData = b"".join(one.PixelData for one in slices)
    return dataset


def item(**elements):
    dataset = Dataset()
    for keyword, value in elements.items():
        setattr(dataset, keyword, value)
    return dataset


def decimals(values):
    return [DSfloat(round(float(value), 8), auto_format=True) for value in values]


_ONLY_CLASSIC = (
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "AcquisitionTime"),
    *("EchoTime", "RepetitionTime", "FlipAngle", "ScanningSequence", "ScanOptions"),
)
_ANY_MR_IMAGE = {
    "SOPClassUID": MRImageStorage,
    "Modality": "MR",
    "ImageType": ["ORIGINAL", "PRIMARY", "M", "ND"],
    "PatientName": PATIENT_NAME,
    "PatientBirthDate": "19500203",
    "PatientSex": "M",
    "PatientPosition": "FFS",
    "StudyDate": "20200101",
    "StudyTime": "100000",
    "StudyID": "1",
    "AccessionNumber": "1",
    "ReferringPhysicianName": "",
    "SeriesNumber": 1,
    "BodyPartExamined": "PROSTATE",
    "PositionReferenceIndicator": "",
    "Manufacturer": "Simulated",
    "ManufacturerModelName": "Phantom",
    "MagneticFieldStrength": 3,
    "ScanningSequence": "SE",
    "SequenceVariant": "NONE",
    "ScanOptions": "",
    "MRAcquisitionType": "2D",
    "RepetitionTime": 4000,
    "EchoTime": 100,
    "EchoTrainLength": 16,
    "SamplesPerPixel": 1,
    "PhotometricInterpretation": "MONOCHROME2",
    "BitsAllocated": 16,
    "BitsStored": 16,
    "HighBit": 15,
    "PixelRepresentation": 1,
}
