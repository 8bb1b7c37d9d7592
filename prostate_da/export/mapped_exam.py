"""All that the DICOM objects show of one exam, read from its T2 and its saved maps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from prostate_da.errors import Finding, located
from prostate_da.evaluation.candidate_terms import described
from prostate_da.evaluation.candidates import Candidate, candidate_voxels, find_candidates
from prostate_da.evaluation.map_folder import MapFolder
from prostate_da.evaluation.map_origin import require_map_of
from prostate_da.exams.exam import Anatomy
from prostate_da.exams.image_numbers import image_numbers
from prostate_da.exams.map_names import candidates_path
from prostate_da.export.candidate_comment import read_candidates
from prostate_da.export.layers import candidates_in, layer_on
from prostate_da.export.reference import Reference, read_reference
from prostate_da.imaging.geometry import in_standard_order
from prostate_da.imaging.read import read_3d
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume
from prostate_da.manifest.records import ExamRecord


@dataclass(frozen=True, eq=False)
class MappedExam:
    """Arrays are on the reference's grid. `numbers` is 1 in the first candidate, 2 in the next.

    `run` is the maps' run.json, or empty. `warnings` are those in it that concern this exam,
    with None for one that names an exam: nobody's ID may be burned into a patient's images.
    """

    reference: Reference
    t2: np.ndarray
    probability: np.ndarray
    numbers: np.ndarray
    candidates: Sequence[Candidate]
    run: dict[str, Any]
    warnings: Sequence[str | None]


def read_mapped_exam(record: ExamRecord, maps: MapFolder, findings: list[Finding]) -> MappedExam:
    source = record.sequences["t2"]
    reference, t2 = read_reference(source, findings), read_3d(source, [])

    def layer(path: Path, *, nearest: bool) -> np.ndarray:
        volume = read_3d(Source(path), findings)
        require_map_of(record, t2, t2.grid, path, volume.grid, maps.run)
        return layer_on(reference.grid, volume, path, findings, nearest=nearest)

    path = maps.paths[record.case]
    probability, stored = layer(path, nearest=False), []
    if (saved := candidates_path(path.parent, record.case)).is_file():
        detections, stored = layer(saved, nearest=True), read_candidates(saved)
    else:
        detections, _ = find_candidates(probability, reference.grid)
    with located(file=saved):
        candidates = _described(Volume(detections, reference.grid), source, stored)

    numbers = np.zeros(detections.shape, np.uint8)
    for number, voxels in enumerate(candidate_voxels(detections, reference.grid, candidates), 1):
        numbers[tuple(voxels.T)] = number
    warnings = _warnings(maps.run, record.case)
    return MappedExam(reference, t2.data, probability, numbers, candidates, maps.run, warnings)


def _described(detections: Volume, t2: Source, stored: list[Candidate]) -> list[Candidate]:
    """As stored, unless the map was edited since; else all that can be said without the gland."""
    standard = in_standard_order(detections)
    found = candidates_in(standard)
    if len(stored) == len(found) and all(any(_same(a, b) for b in stored) for a in found):
        return stored
    grid, no_gland = standard.grid, np.zeros(standard.grid.shape, bool)
    anatomy = Anatomy(grid, grid, standard.data, no_gland, image_numbers=image_numbers(t2, grid))
    return described((standard.data, found), anatomy)[1]


def _same(one: Candidate, other: Candidate) -> bool:
    measures = [(each.score * 100, each.volume_mm3, *each.position_mm) for each in (one, other)]
    return np.allclose(measures[0], measures[1], rtol=1e-4, atol=0.06)


def _warnings(run: dict[str, Any], case: str) -> list[str | None]:
    if "identity" not in run:  # Another tool may write a run.json too.
        return []
    exams = [exam for role in ("source", "target", "exams") for exam in run.get(role, ())]
    findings = run.get("findings", ())
    names = {exam[key] for exam in exams for key in ("case", "patient")}
    names.update(name for each in findings for name in each["cases"])
    naming = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, names))})(?!\w)")
    own_first = sorted(findings, key=lambda each: not each["cases"])
    return [
        None if naming.search(each["message"]) else each["message"]
        for each in own_first
        if each["severity"] == "warning" and case in (each["cases"] or [case])
    ]
