"""The fused series and the summary as colour Secondary Captures, which any PACS can show."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from prostate_da import __version__
from prostate_da.exams.image_numbers import frame_numbers
from prostate_da.export.fusion import Fusion
from prostate_da.export.headers import SOFTWARE, save, series_uid
from prostate_da.export.reference import decimals, derived_uid, pointer_to_frame
from prostate_da.export.summary_image import summary_image


def write_fused_series(paths: Sequence[Path], fusion: Fusion) -> None:
    """One image for each T2 slice, with that slice's place and number."""
    exam, reference = fusion.exam, fusion.exam.reference
    pictures = [fusion.annotated(index) for index in range(len(paths))]
    uid = series_uid(exam, "fused map", *map(_hash, pictures))
    numbers = frame_numbers(reference.frames) or range(1, len(paths) + 1)
    # The first pixel's centre moves towards the corner, as the pixels are smaller than the T2's.
    corner = (1 / fusion.zoom - 1) / 2
    shift_mm = reference.grid.affine[:3, :2] @ (corner, corner)
    for path, picture, frame, number in zip(
        paths, pictures, reference.frames, numbers, strict=True
    ):
        image = _capture(picture, uid, number)
        image.FrameOfReferenceUID = reference.frame_of_reference_uid
        image.ImagePositionPatient = decimals(*(frame.position_mm + shift_mm))
        image.ImageOrientationPatient = decimals(*frame.orientation)
        image.PixelSpacing = decimals(*(mm / fusion.zoom for mm in frame.pixel_spacing_mm))
        image.SliceThickness = decimals(frame.thickness_mm or reference.grid.spacing_mm[2])
        image.SourceImageSequence = [pointer_to_frame(reference, frame)]
        save(path, image, "fused map", exam)


def write_summary(path: Path, fusion: Fusion) -> None:
    exam = fusion.exam
    picture = summary_image(fusion)
    save(path, _capture(picture, series_uid(exam, "summary", _hash(picture)), 1), "summary", exam)


def _hash(picture: Image.Image) -> str:
    return hashlib.sha256(picture.tobytes()).hexdigest()


def _capture(picture: Image.Image, series: str, number: int) -> Dataset:
    image = Dataset()
    image.set_pixel_data(np.asarray(picture), "RGB", 8, generate_instance_uid=False)
    image.SOPClassUID = SecondaryCaptureImageStorage
    image.SeriesInstanceUID = series
    image.SOPInstanceUID = derived_uid("instance", series, str(number))
    image.InstanceNumber = number
    image.Modality, image.BodyPartExamined, image.ConversionType = "OT", "PROSTATE", "WSD"
    image.ImageType = ["DERIVED", "SECONDARY"]
    image.Manufacturer = image.ManufacturerModelName = SOFTWARE
    image.SoftwareVersions = __version__
    image.PatientOrientation = None
    image.BurnedInAnnotation = "NO"  # It asks about text that identifies the patient.
    return image
