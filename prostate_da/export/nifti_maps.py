"""An exam's probability map and lesion candidates as NIfTI, on its own T2 grid."""

from pathlib import Path

import numpy as np

from prostate_da.evaluation.candidates import Candidate, find_candidates
from prostate_da.exams.exam import Anatomy
from prostate_da.exams.loading import on_t2_grid
from prostate_da.exams.map_names import candidates_path, probability_path
from prostate_da.exams.provenance import Provenance
from prostate_da.imaging.nifti import write_nifti


def write_maps(
    folder: Path, case: str, anatomy: Anatomy, probability: np.ndarray
) -> tuple[np.ndarray, list[Candidate]]:
    """`probability` has a value for each mask voxel. Returns what `find_candidates` found."""
    volume = np.zeros(anatomy.grid.shape, dtype=np.float32)
    volume[anatomy.mask] = probability
    detections, candidates = find_candidates(volume, anatomy.grid, anatomy.zones)
    comment = Provenance.of(anatomy).as_comment()
    write_nifti(candidates_path(folder, case), on_t2_grid(anatomy, detections), comment)
    write_nifti(probability_path(folder, case), on_t2_grid(anatomy, volume), comment)
    return detections, candidates
