"""A record of each true lesion: where it is, how large, and what the map made of it."""

from dataclasses import dataclass

import numpy as np

from prostate_da.evaluation.lesions import Detections
from prostate_da.evaluation.roc import PairCounts, SortedScores
from prostate_da.exams.exam import Anatomy
from prostate_da.exams.outlines import Outlines


@dataclass(frozen=True)
class Lesion:
    """`number` counts from 1 within the exam, by falling volume. `grade` is its highest label.

    `centre_voxel` is its voxel nearest its centroid, as indices on `anatomy.grid`, and
    `position_mm` the same in LPS. With no voxel in the mask, it may lie beyond the grid's edges.
    `found` is None where the scores are not probabilities, and `score` is that of the candidate
    that found it. `auc` sets its voxels against the exam's benign ones.
    """

    number: int
    centre_voxel: tuple[int, int, int]
    position_mm: tuple[float, float, float]
    volume_mm3: float
    share_in_mask: float
    grade: int | None
    found: bool | None
    score: float | None
    auc: float | None

    def is_found_at(self, threshold: float) -> bool:
        return self.score is not None and self.score >= threshold


def describe_lesions(
    outlines: Outlines, anatomy: Anatomy, score_map: np.ndarray, detections: Detections | None
) -> list[Lesion]:
    numbers, grid = outlines.numbers(), anatomy.grid
    in_mask, scores = outlines.values_in(anatomy.mask), outlines.values_in(score_map)
    benign = np.sort(score_map[anatomy.mask & ~outlines.painted(grid.shape)])
    lesions = []
    for number in range(1, numbers.max(initial=0) + 1):
        own = numbers == number
        scored = own & in_mask
        centre = _central_voxel(outlines.voxels[scored if scored.any() else own], grid.spacing_mm)
        pairs = PairCounts.of([[SortedScores(np.sort(scores[scored]), benign)]])
        score = detections.of_lesions[number - 1] if detections else None
        lesions.append(
            Lesion(
                number=number,
                centre_voxel=tuple(centre.tolist()),
                position_mm=tuple(grid.positions_mm(centre).tolist()),
                volume_mm3=int(own.sum()) * grid.voxel_volume_mm3,
                share_in_mask=float(in_mask[own].mean()),
                grade=int(outlines.grades[own].max()) or None,
                found=None if score is None else score > 0,
                score=score or None,
                auc=pairs.patient_aucs()[0],
            )
        )
    return lesions


def _central_voxel(voxels: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """A crescent's centroid lies outside it."""
    return voxels[np.linalg.norm((voxels - voxels.mean(axis=0)) * spacing_mm, axis=1).argmin()]
