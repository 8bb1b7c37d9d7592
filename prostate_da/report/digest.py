"""What the report keeps of one exam: counts in memory, voxels and pictures in scratch files."""

from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np

from prostate_da.evaluation.candidates import Candidate, find_candidates
from prostate_da.evaluation.lesions import Detections, match_lesions
from prostate_da.exams.exam import Anatomy
from prostate_da.files import READING_ARRAYS, atomic_path, write_json
from prostate_da.report.viewer import viewer_pictures


@dataclass(frozen=True)
class ExamDigest:
    """`voxel_file` is None for an unlabelled exam. Candidates need probabilities."""

    case: str
    patient: str
    methods: tuple[str, ...]
    threshold: float
    voxels: int
    zones: tuple[int, ...]
    is_probability: bool
    peak_score: float
    flagged_mm3: float
    candidates: tuple[Candidate, ...]
    detections: Detections | None
    viewer_file: Path
    voxel_file: Path | None

    @property
    def labelled(self) -> bool:
        return self.voxel_file is not None

    def labelled_scores(
        self, method: str, zone: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """One method's scores and the truth, for the mask's voxels or those of one zone."""
        assert self.voxel_file is not None
        with READING_ARRAYS, np.load(self.voxel_file) as stored:
            wanted = slice(None) if zone is None else stored["zones"] == zone
            return stored[f"arr_{self.methods.index(method)}"][wanted], stored["truth"][wanted]


def digest_exam(
    case: str,
    patient: str,
    anatomy: Anatomy,
    scores: dict[str, np.ndarray],
    lesions: np.ndarray | None,
    *,
    threshold: float,
    scratch: Path,
    found: tuple[np.ndarray, list[Candidate]] | None = None,
) -> ExamDigest:
    """Reduce an exam to what `write_report` needs. `scratch` must last until that returns.

    `scores` maps the name shown for each method to one finite score for each mask voxel. The first
    is the result and the others are compared with it. `lesions` is bool, on `anatomy.grid`.
    `found` is `find_candidates` of the result, where the caller has that already.
    """
    result = next(iter(scores.values()))
    score_map = np.zeros(anatomy.grid.shape, dtype=result.dtype)
    score_map[anatomy.mask] = result
    lowest, peak = float(result.min()), float(result.max())
    is_probability = lowest >= 0 and peak <= 1
    zones = np.zeros(len(result), np.uint8)
    if anatomy.zones is not None:
        zones = anatomy.zones[anatomy.mask]

    candidates: list[Candidate] = []
    detections = None
    if is_probability:
        detection_map, candidates = found or find_candidates(score_map, anatomy.grid, anatomy.zones)
        detections = None if lesions is None else match_lesions(detection_map, lesions)

    stem = uuid4().hex  # So that two jobs can share `scratch`.
    viewer_file = scratch / f"{stem}.json"
    score_range = (0.0, 1.0) if is_probability else (lowest, peak)
    write_json(viewer_file, viewer_pictures(anatomy, score_map, lesions, score_range))
    voxel_file = None
    if lesions is not None:
        voxel_file = scratch / f"{stem}.npz"
        with atomic_path(voxel_file) as partial:
            np.savez(partial, *scores.values(), truth=lesions[anatomy.mask], zones=zones)

    return ExamDigest(
        case=case,
        patient=patient,
        methods=tuple(scores),
        threshold=float(threshold),
        voxels=len(result),
        zones=tuple(int(zone) for zone in np.unique(zones) if zone),
        is_probability=is_probability,
        peak_score=peak,
        flagged_mm3=int(np.sum(result >= float(threshold))) * anatomy.grid.voxel_volume_mm3,
        candidates=tuple(candidates),
        detections=detections,
        viewer_file=viewer_file,
        voxel_file=voxel_file,
    )
