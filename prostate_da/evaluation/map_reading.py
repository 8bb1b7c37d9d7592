"""One exam's scores, from its map in each folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from prostate_da.errors import Finding, InputError, located
from prostate_da.evaluation.map_folder import MapFolder
from prostate_da.evaluation.map_origin import require_map_of
from prostate_da.exams.exam import Anatomy
from prostate_da.exams.feature_files import read_feature_file
from prostate_da.exams.loading import load_anatomy, load_exam
from prostate_da.exams.margin import is_automatic, margin_of
from prostate_da.exams.placing import place_image
from prostate_da.exams.provenance import read_provenance
from prostate_da.imaging.read import read_volume
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume
from prostate_da.manifest.checks import has_sequence
from prostate_da.manifest.records import ExamRecord

_ROUNDING = 1e-5  # Scaled integers and interpolation can carry a probability just past 1.


def with_t2_alone(record: ExamRecord) -> ExamRecord:
    """The row with only the cells that every evaluation reads."""
    t2 = {name: source for name, source in record.sequences.items() if name == "t2"}
    return replace(record, sequences=t2, features=None)


def read_scores(
    record: ExamRecord, folders: Mapping[str, MapFolder], findings: list[Finding]
) -> tuple[Anatomy, dict[str, np.ndarray]]:
    """The anatomy, with only the mask voxels that every map scores, and their scores."""
    anatomy = load_anatomy(record, findings)
    mask, maps = anatomy.mask, {}
    for name, folder in folders.items():
        path = folder.paths[record.case]
        maps[name], covered = _read_map(record, anatomy, path, folder, findings)
        mask = mask & covered
        if not maps[name][mask].all() and ("sequences" in folder.run or read_provenance(path)):
            sequences = folder.run.get("sequences", () if record.features else [*record.sequences])
            mask &= (maps[name] != 0) | _covered_by_inputs(record, sequences, anatomy, findings)
    if not mask.any():
        raise InputError("its maps share no voxel of the mask", "Check their positions.")
    # Beside another map, ours is judged within the mask alone, as that one is.
    if len(maps) == 1 and is_automatic(record.mask) and read_provenance(path):
        anatomy = replace(anatomy, margin_ceiling=maps[name] * margin_of(anatomy))
    return replace(anatomy, mask=mask), {name: values[mask] for name, values in maps.items()}


def _read_map(
    record: ExamRecord, anatomy: Anatomy, path: Path, folder: MapFolder, findings: list[Finding]
) -> tuple[np.ndarray, np.ndarray]:
    found: list[Finding] = []
    with located(file=path):
        volume = read_volume(Source(path), found)
        if volume.data.ndim > 3:
            raise InputError(
                f"the map has {volume.data.shape[3]} values for each voxel; expected one",
                "Save only the channel of the cancer class.",
            )
        t2 = Volume(anatomy.t2, anatomy.grid)
        require_map_of(record, t2, anatomy.t2_grid, path, volume.grid, folder.run)
        values, covered = place_image(volume, anatomy.grid, anatomy.mask, found)
    findings += [
        replace(each, message=f"in its map, {each.message}").located(file=path) for each in found
    ]
    values[(values > 1) & (values < 1 + _ROUNDING)] = 1
    return values, covered


def _covered_by_inputs(
    record: ExamRecord, sequences: Sequence[str], anatomy: Anatomy, findings: list[Finding]
) -> np.ndarray:
    """Our maps are 0, and have no score, where the model's inputs do not cover the gland."""
    if sequences and all(has_sequence(record, name) for name in sequences):
        exam = load_exam(record, sequences)
        findings += exam.findings
        return exam.anatomy.mask
    if record.features:
        return read_feature_file(record, (), findings)[0].mask
    message = "its map is 0 in part of the mask, which counts as a score of 0"
    findings.append(Finding("warning", message, "Give the manifest that the run read."))
    return anatomy.mask
