"""Data sets that a dataset.json describes: nnU-Net's raw layout, and the Decathlon's."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prostate_da.imaging.guards import reading
from prostate_da.imaging.source import Source
from prostate_da.manifest.spreadsheet import column_name
from prostate_da.scanning.found import FoundExam
from prostate_da.scanning.layouts import PICAI_CASE
from prostate_da.scanning.names import column_of, image_stem, segment_kind

_CHANNEL_FILE = re.compile(r"(?P<case>.+)_(?P<channel>\d{4})")
# PI-CAI's own tools name the ADC channel CT, to have nnU-Net keep its absolute values.
_PICAI_CHANNELS = {0: "T2W", 1: "CT", 2: "HBV"}


def nnunet(files: list[Path]) -> Iterator[FoundExam]:
    for description in files:
        if description.name == "dataset.json" and (description.parent / "imagesTr").is_dir():
            with reading(description, "an nnU-Net dataset.json"):
                fields = json.loads(description.read_bytes())
                channels = fields.get("channel_names") or fields["modality"]
                channels = {int(number): str(name) for number, name in channels.items()}
                labels = _label_values(fields["labels"])
            if _PICAI_CHANNELS.items() <= channels.items():
                channels[1] = "ADC"
            for part in ("Tr", "Ts"):
                yield from _exams(description.parent, part, channels, labels)


def _label_values(labels: dict[str, Any]) -> dict[str, list[int]]:
    """Version 1 maps a value to its name; version 2 a name to one value or several."""
    if all(key.isdecimal() for key in labels):
        labels = {str(name): value for value, name in labels.items()}
    lists = {name: value if isinstance(value, list) else [value] for name, value in labels.items()}
    return {name: [int(value) for value in values] for name, values in lists.items()}


def _exams(
    home: Path, part: str, channels: dict[int, str], labels: dict[str, list[int]]
) -> Iterator[FoundExam]:
    label_files = _image_files(home / f"labels{part}")
    for case, sources in _channel_sources(home / f"images{part}", channels, label_files).items():
        exam = FoundExam("nnU-Net", case, case, home.name)
        if match := PICAI_CASE.fullmatch(case):
            exam.patient = match["patient"]
            exam.note("nnU-Net records no scanner", "Correct that column.")
        else:
            exam.note("nnU-Net records neither scanner nor patient", "Correct those two columns.")
        for number, source in sources.items():
            exam.choose(_column(exam, number, channels[number]), source)
        if case in label_files:
            _choose_labels(exam, label_files[case], labels)
        yield exam


def _image_files(folder: Path) -> dict[str, Path]:
    return {stem: path for path in sorted(folder.glob("[!.]*")) if (stem := image_stem(path))}


def _channel_sources(
    folder: Path, channels: dict[int, str], label_files: dict[str, Path]
) -> dict[str, dict[int, Source]]:
    """By case and channel. nnU-Net has a file for each channel, the Decathlon one 4D file."""
    cases: dict[str, dict[int, Source]] = defaultdict(dict)
    for stem, path in _image_files(folder).items():
        match = _CHANNEL_FILE.fullmatch(stem)
        if not match or stem in label_files:
            cases[stem] = {n: Source(path, str(n) if len(channels) > 1 else "") for n in channels}
        elif int(match["channel"]) in channels:
            cases[match["case"]][int(match["channel"])] = Source(path)
    return cases


def _column(exam: FoundExam, number: int, channel: str) -> str:
    _, column = column_of(channel) or ("", "")
    if column not in ("t2", "adc", "dwi") or column in exam.sources:
        column = f"image_{column_name(channel)}"
        if column in exam.sources or column == "image_":
            column += f"_{number:04}"
        message = f"the channel {channel!r} is put in the column {column}"
        exam.warn(message, "Rename the column if it is t2, adc or dwi.")
    return column


def _choose_labels(exam: FoundExam, path: Path, labels: dict[str, list[int]]) -> None:
    """One map holds gland and lesions. Lesions leave holes in its zones, which give them away."""
    lesions, gland = set(), set()
    filled = {name: values for name, values in labels.items() if values != [0]}
    for name, values in filled.items():
        if segment_kind(name) == "lesions":
            lesions.update(values)
        elif segment_kind(name):
            gland.update(values)
        else:
            message = f"the label {name!r} ({_selector(set(values))}) is not used"
            exam.warn(message, "If it is gland or cancer, add its value after the # of that cell.")
    if gland:
        exam.choose("mask", Source(path, _selector(gland | lesions)))
    if lesions:
        exam.choose("lesions", Source(path, _selector(lesions)))
    elif set(map(segment_kind, filled)) == {"peripheral", "transition"}:
        exam.choose("zones", path)


def _selector(values: set[int]) -> str:
    return "+".join(map(str, sorted(values)))
