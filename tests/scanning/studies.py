"""Small DICOM studies and file trees for the tests of `scan`."""

import shutil

import pydicom
from pydicom.uid import RTStructureSetStorage, SegmentationStorage

from prostate_da.imaging.read import source_files
from prostate_da.manifest.reading import read_manifest
from prostate_da.workflow.scan import scan
from tests.imaging.builders import (
    item,
    mr_slices,
    oblique_grid,
    random_volume,
    save_datasets,
    uid,
)

DIFFUSION = {"ScanningSequence": "EP", "EchoTime": 70}
ADC = DIFFUSION | {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}
DYNAMIC = {"ScanningSequence": "GR", "EchoTime": 1.4, "RepetitionTime": 4, "FlipAngle": 12}


def add_series(
    home, name, number, *, each=({},), degrees=(17, 0, 0), pixel_mm=0.6, slices=3, **elements
):
    """Write `home/<number>`, with one volume for each set of elements in `each`."""
    volume = random_volume(oblique_grid((6, 6, slices), (pixel_mm, pixel_mm, 3), degrees))
    common = {"study": home.name, "SeriesNumber": number, "SeriesDescription": name} | elements
    datasets = [
        dataset
        for part, own in enumerate(each)
        for dataset in mr_slices(volume, series=number, part=part, **common | own)
    ]
    save_datasets(home / str(number), datasets)
    return home / str(number)


def b_values(*values):
    return [{"DiffusionBValue": value} for value in values]


def add_segmentation(home, number, labels, *, drawn_on=1, made_by="MANUAL", contours=False, **more):
    """The header of a SEG or RTSTRUCT, which is all that `scan` reads."""
    volume = random_volume(oblique_grid((2, 2, 1)))
    (dataset,) = mr_slices(volume, series=number, study=home.name, SeriesNumber=number, **more)
    numbered = list(enumerate(labels, start=1))
    if contours:
        dataset.Modality, dataset.SOPClassUID = "RTSTRUCT", RTStructureSetStorage
        dataset.StructureSetROISequence = [item(ROINumber=n, ROIName=name) for n, name in numbered]
        frame = item(FrameOfReferenceUID=dataset.FrameOfReferenceUID)
        dataset.ReferencedFrameOfReferenceSequence = [frame]
        del dataset.PixelData, dataset.Rows, dataset.FrameOfReferenceUID
    else:
        dataset.Modality, dataset.SOPClassUID = "SEG", SegmentationStorage
        dataset.SegmentSequence = [
            item(SegmentNumber=n, SegmentLabel=name, SegmentAlgorithmType=made_by)
            for n, name in numbered
        ]
        dataset.ReferencedSeriesSequence = [item(SeriesInstanceUID=uid(home.name, drawn_on))]
    return save_datasets(home / str(number), [dataset])[0]


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("only its name matters")


def scanned(folder):
    """The exams as read back from the manifest, by case, and the warnings as one text."""
    found = scan(folder, folder / "manifest.csv")
    exams = {exam.case: exam for exam in read_manifest(found.manifest).exams}
    return exams, "\n".join(str(f) for f in found.findings if f.severity == "warning")


def series_numbers(exam):
    def numbers(source):
        headers = (pydicom.dcmread(p, specific_tags=["SeriesNumber"]) for p in source_files(source))
        return sorted({int(header.SeriesNumber) for header in headers})

    return {name: numbers(source) for name, source in exam.sequences.items()}


def flatten(files, folder):
    folder.mkdir()
    for index, path in enumerate(files):
        shutil.copy(path, folder / f"{index * 7919 % 10007}")
    return folder
