"""An exam's probability map and lesion candidates as NIfTI, on its own T2 grid."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from prostate_da.evaluation.candidate_terms import described
from prostate_da.evaluation.candidates import Candidate, find_candidates
from prostate_da.exams.exam import Anatomy, on_t2_grid
from prostate_da.exams.map_names import candidates_path, probability_path
from prostate_da.exams.margin import score_map
from prostate_da.exams.provenance import Provenance
from prostate_da.export.candidate_comment import as_comment
from prostate_da.imaging.nifti import write_nifti


def write_maps(
    folder: Path,
    case: str,
    anatomy: Anatomy,
    probability: np.ndarray,
    zone_names: Mapping[int, str] | None = None,
) -> tuple[np.ndarray, list[Candidate]]:
    """`probability` has a value for each mask voxel. Returns the detections and candidates."""
    volume = score_map(anatomy, probability.astype(np.float32))
    found = find_candidates(volume, anatomy.grid, anatomy.zones)
    detections, candidates = described(found, anatomy, zone_names)
    comment = Provenance.of(anatomy).as_comment()
    write_nifti(
        candidates_path(folder, case),
        on_t2_grid(anatomy, detections),
        comment,
        as_comment(candidates),
    )
    write_nifti(probability_path(folder, case), on_t2_grid(anatomy, volume), comment)
    return detections, candidates
