"""The layouts of public data sets. data_manifest/README.md says what each one holds."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prostate_da.errors import InputError
from prostate_da.imaging.dicom import tags
from prostate_da.imaging.dicom.frames import read_dataset
from prostate_da.imaging.guards import reading
from prostate_da.imaging.itk_formats import header_fields
from prostate_da.imaging.read import format_of
from prostate_da.imaging.sidecars import sidecar_path
from prostate_da.imaging.source import Source
from prostate_da.manifest.spreadsheet import column_name
from prostate_da.scanning.found import FoundExam
from prostate_da.scanning.names import column_of, image_stem, segment_kind

_PICAI_IMAGE = re.compile(r"(?P<case>(?P<patient>\d{5})_\d{7})_t2w")
# Folders of picai_labels, in order of preference. Lesions found by AI are not the truth.
_PICAI_LABELS = {
    "mask": ("whole_gland/AI/Bosma22b", "whole_gland/AI/Guerbet23"),
    "zones": ("zonal_pz_tz/AI/HeviAI23",),
    "lesions": ("human_expert/resampled", "human_expert/Pooch25", "human_expert/original"),
}
_I2CVB_FOLDERS = {"t2": "t2w", "adc": "adc", "dwi": "dwi", "dce": "dce", "lesions": "gt/cap"}


def picai(files: list[Path]) -> Iterator[FoundExam]:
    paths_by_stem = defaultdict(list)
    for path in files:
        paths_by_stem[image_stem(path)].append(path)
    for t2 in files:
        if not (match := _PICAI_IMAGE.fullmatch(image_stem(t2))):
            continue
        exam = FoundExam("PI-CAI", match["case"], match["patient"])
        for column, ending in (("t2", "t2w"), ("adc", "adc"), ("dwi", "hbv")):
            paths = paths_by_stem[f"{exam.case}_{ending}"]
            exam.choose(column, next((path for path in paths if path.parent == t2.parent), None))
        for column, folders in _PICAI_LABELS.items():
            labels = (p for f in folders for p in paths_by_stem[exam.case] if p.parent.match(f))
            exam.choose(column, next(labels, None))
        if "lesions" not in exam.sources:
            remedy = "Put an up-to-date clone of picai_labels in the folder, and scan again."
            exam.warn("there is no expert's lesion mask, so the exam is unlabelled", remedy)
        name_scanner_from_file(exam, t2)
        yield exam


def prostate158(files: list[Path]) -> Iterator[FoundExam]:
    for anatomy in files:
        if image_stem(anatomy) != "t2_anatomy_reader1":
            continue
        beside = {image_stem(path): path for path in sorted(anatomy.parent.iterdir())}
        case = f"Prostate158-{anatomy.parent.name}"
        exam = FoundExam("Prostate158", case, case, "3T Prostate158")
        for column in ("t2", "adc", "dwi"):
            exam.choose(column, beside.get(column))
        exam.choose("mask", anatomy)
        exam.choose("zones", anatomy)
        exam.choose("lesions", beside.get("adc_tumor_reader1") or beside.get("t2_tumor_reader1"))
        exam.benign = "lesions" not in exam.sources and "empty" in beside
        yield exam


def i2cvb(files: list[Path]) -> Iterator[FoundExam]:
    first_files = {path.parent: path for path in reversed(files) if not image_stem(path)}
    folders = {folder.as_posix().lower(): folder for folder in first_files}
    for name, gland in sorted(folders.items()):
        home = name.removesuffix("gt/prostate")
        if home == name or f"{home}t2w" not in folders:
            continue
        case = gland.parents[1].name.replace(" ", "_")
        exam = FoundExam("I2CVB", case, case)
        exam.choose("mask", gland)
        for column, subfolder in _I2CVB_FOLDERS.items():
            exam.choose(column, folders.get(home + subfolder))
        if "lesions" not in exam.sources:
            exam.warn(
                "there is no GT/cap, so the exam is unlabelled", "Write none if it is benign."
            )
        name_scanner_from_file(exam, first_files[exam.sources["t2"].path])
        yield exam


def nnunet(files: list[Path]) -> Iterator[FoundExam]:
    for description in files:
        if description.name == "dataset.json" and (description.parent / "imagesTr").is_dir():
            with reading(description, "an nnU-Net dataset.json"):
                fields = json.loads(description.read_bytes())
                channels = fields.get("channel_names") or fields["modality"]
                channels = {f"_{int(number):04}": str(name) for number, name in channels.items()}
                labels = _nnunet_labels(fields["labels"])
            for part in ("Tr", "Ts"):
                yield from _nnunet_part(description.parent, part, channels, labels)


LAYOUTS = (picai, prostate158, i2cvb, nnunet)


def name_scanner_from_file(exam: FoundExam, path: Path) -> None:
    """From a DICOM header, the DICOM elements kept in an MHA or NRRD, or a BIDS sidecar."""
    try:
        with reading(path, "an image header"):
            tesla, model = _recorded_scanner(path)
            exam.name_scanner(float(tesla) if tesla else None, str(model or ""))
    except InputError as error:
        message = f"the scanner is unknown, because {error.findings[0].message}"
        exam.warn(message, "Correct the scanner column.")


def _recorded_scanner(path: Path) -> tuple[Any, Any]:
    if format_of(path) == "dicom":
        header = read_dataset(path)
        return tags.number(header, "MagneticFieldStrength"), header.get("ManufacturerModelName")
    if (sidecar := sidecar_path(Source(path), ".json")).is_file():
        fields = json.loads(sidecar.read_bytes())
        return fields.get("MagneticFieldStrength"), fields.get("ManufacturersModelName")
    fields = header_fields(path) if format_of(path) == "itk" else {}
    return fields.get("0018|0087"), fields.get("0008|1090")


def _nnunet_labels(labels: dict[str, Any]) -> dict[str, list[int]]:
    """Version 1 maps a value to its name; version 2 a name to one value or several."""
    if all(key.isdecimal() for key in labels):
        labels = {str(name): value for value, name in labels.items()}
    lists = {name: value if isinstance(value, list) else [value] for name, value in labels.items()}
    return {name: [int(value) for value in values] for name, values in lists.items()}


def _nnunet_part(
    home: Path, part: str, channels: dict[str, str], labels: dict[str, list[int]]
) -> Iterator[FoundExam]:
    label_files = {image_stem(path): path for path in sorted(home.glob(f"labels{part}/[!.]*"))}
    exams: dict[str, FoundExam] = {}
    for path in sorted(home.glob(f"images{part}/[!.]*")):
        case, number = image_stem(path)[:-5], image_stem(path)[-5:]
        if not case or number not in channels:
            continue
        exam = exams.setdefault(case, FoundExam("nnU-Net", case, case, home.name))
        _, column = column_of(channels[number]) or ("", "")
        if column not in ("t2", "adc", "dwi") or column in exam.sources:
            column = f"image_{column_name(channels[number])}"
            column += number * (column in exam.sources or column == "image_")
            message = f"the channel {channels[number]!r} is put in the column {column}"
            exam.warn(message, "Rename the column if it is t2, adc or dwi.")
        exam.choose(column, path)
    for case, exam in exams.items():
        exam.note("nnU-Net records neither scanner nor patient", "Correct those two columns.")
        if case in label_files:
            _choose_labels(exam, label_files[case], labels)
        yield exam


def _choose_labels(exam: FoundExam, path: Path, labels: dict[str, list[int]]) -> None:
    """One map holds gland and lesions. It is no map of zones, whose holes would give them away."""
    lesions, gland = set(), set()
    for name, values in labels.items():
        if segment_kind(name) == "lesions":
            lesions.update(values)
        elif segment_kind(name):
            gland.update(values)
        elif values != [0]:
            message = f"the label {name!r} ({_selector(set(values))}) is not used"
            exam.warn(message, "If it is gland or cancer, add its value after the # of that cell.")
    if gland:
        exam.choose("mask", Source(path, _selector(gland | lesions)))
    if lesions:
        exam.choose("lesions", Source(path, _selector(lesions)))


def _selector(values: set[int]) -> str:
    return "+".join(map(str, sorted(values)))
