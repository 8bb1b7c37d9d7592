"""The layouts of public data sets. data_manifest/README.md says what each one holds."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from prostate_da.imaging.guards import reading
from prostate_da.scanning.found import FoundExam
from prostate_da.scanning.names import image_stem
from prostate_da.scanning.scanner import name_scanner_from_file

PICAI_CASE = re.compile(r"(?P<patient>\d{5})_\d{7}")
_PICAI_IMAGE = re.compile(rf"(?P<case>{PICAI_CASE.pattern})_t2w")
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


def link_prostatex(exams: list[FoundExam], files: list[Path]) -> None:
    """Give each PROSTATEx exam that PI-CAI holds too, under another name, PI-CAI's patient."""
    in_picai = {exam.patient for exam in exams if PICAI_CASE.fullmatch(exam.case)}
    prostatex = [exam for exam in exams if exam.patient.lower().startswith("prostatex-")]
    if not (in_picai and prostatex):
        return
    if not (patients := _picai_patients(files)):
        message = "PI-CAI may hold this exam too, and its list of the shared exams is missing"
        for exam in prostatex:
            exam.warn(message, "Put a clone of picai_labels in the folder, and scan again.")
    for exam in prostatex:
        if (patient := patients.get(exam.patient.lower(), "")) in in_picai:
            exam.patient = patient
            message = "PI-CAI holds this exam too, so both rows have its patient"
            exam.warn(message, "Drop one of the two rows, or the exam counts twice.")


def _picai_patients(files: list[Path]) -> dict[str, str]:
    """From entries such as `"ProstateX-0000_07-07-2011": "11373_1001396"`."""
    patients = {}
    for path in files:
        if path.name == "ProstateX-mapping.json":
            with reading(path, "PI-CAI's list of PROSTATEx exams"):
                for theirs, ours in json.loads(path.read_bytes()).items():
                    patients[theirs.split("_")[0].lower()] = ours.split("_")[0]
    return patients
