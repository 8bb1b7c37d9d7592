"""A folder of maps, from a run or from another tool, and which file is whose."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prostate_da.errors import Finding, InputError, listed
from prostate_da.files import safe_name
from prostate_da.imaging.itk_formats import ITK_SUFFIXES
from prostate_da.manifest.reading import name_key
from prostate_da.outputs import is_half_replaced

SUFFIXES = (".nii.gz", ".nii", *ITK_SUFFIXES)
# What may follow the case in a map's name, the preferred first. The last is picai_eval's.
ENDINGS = ("_probability", "", "_detection_map")


@dataclass(frozen=True)
class MapFolder:
    """`paths` is keyed by case. `run` is the run.json beside the maps, or empty.

    `masks` is where a run puts the gland masks that it made.
    """

    path: Path
    paths: dict[str, Path]
    run: dict[str, Any]
    findings: list[Finding]
    masks: Path

    @property
    def lesion_labels(self) -> Sequence[int]:
        return self._settings.get("lesion_labels", ())

    @property
    def zone_names(self) -> dict[int, str]:
        return {int(zone): name for zone, name in self._settings.get("zone_names", {}).items()}

    @property
    def undid_motion(self) -> bool:
        """Another tool is taken to have read the images as they were acquired."""
        return self._settings.get("features", {}).get("register", "sequences" in self.run)

    @property
    def trained_cases(self) -> list[str]:
        """The run's target exams whose patients it trained on."""
        if not (named := self.run.get("also_train")):
            return []
        patients = {exam["patient"] for exam in self.run["target"] if exam["case"] in named}
        return [exam["case"] for exam in self.run["target"] if exam["patient"] in patients]

    @property
    def _settings(self) -> dict[str, Any]:
        return self.run.get("settings", {})


def read_map_folder(
    given: Path, cases: Sequence[str], endings: Sequence[str] = ENDINGS
) -> MapFolder:
    """Find the map of each of `cases` in a run's folder or a plain folder of maps."""
    if not given.is_dir():
        raise InputError("this is not a folder", "Name a folder of maps.", file=given)
    folder = (given / "maps" if (given / "maps").is_dir() else given).resolve()
    home = folder.parent if folder.name == "maps" else folder
    run, images = _run_record(home / "run.json"), _images_by_stem(folder)
    paths = {case: path for case in cases if (path := _map_of(case, images, endings))}
    if not paths:
        found = listed(path.name for same in images.values() for path in same) or "no images"
        examples = " or ".join(f"{safe_name(cases[0])}{ending}.nii.gz" for ending in endings)
        raise InputError(
            f"no map is named after an exam of the manifest; found {found}, and expected names "
            f"such as {examples}",
            "Name each map after its case, or give the manifest that the maps were made from.",
            file=folder,
        )
    known = {_stem(case, ending) for case in cases for ending in (*ENDINGS, "_candidates")}
    findings = []
    if strays := [str(same[0]) for stem, same in images.items() if stem not in known]:
        message = f"images named after no exam of the manifest ({len(strays)}) are not used"
        findings.append(Finding("note", message, file=listed(strays)))
    return MapFolder(given, paths, run, findings, home / "masks")


def _stem(case: str, ending: str) -> str:
    return name_key(safe_name(case) + ending)


def _images_by_stem(folder: Path) -> dict[str, list[Path]]:
    images: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("[!.]*")):
        for suffix in SUFFIXES:
            if path.name.lower().endswith(suffix):
                images.setdefault(name_key(path.name[: -len(suffix)]), []).append(path)
    return images


def _map_of(case: str, images: dict[str, list[Path]], endings: Sequence[str]) -> Path | None:
    for ending in endings:
        paths = images.get(_stem(case, ending), [])
        if len(paths) > 1:
            raise InputError(
                f"it has {len(paths)} maps, {listed(path.name for path in paths)}; expected one",
                "Move the others out of the folder.",
                case=case,
                file=paths[0].parent,
            )
        if paths:
            return paths[0]
    return None


def _run_record(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    remedy = "Restore it, or move it away from the maps."
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"it is not valid JSON ({error})", remedy, file=path) from error
    threshold = record.get("threshold", 0) if isinstance(record, dict) else None
    if not isinstance(threshold, int | float) or not math.isfinite(threshold):
        raise InputError("expected a JSON object whose threshold is a number", remedy, file=path)
    if record.get("status") == "running" or is_half_replaced(path.parent, "run"):
        raise InputError(
            "the run that writes these maps has not finished",
            "Wait for it, or repeat its command to resume it.",
            file=path,
        )
    return record
