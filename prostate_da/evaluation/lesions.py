"""Lesion detection, scored by the rules of the PI-CAI challenge (picai_eval's defaults)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from prostate_da.evaluation.candidates import numbered
from prostate_da.evaluation.roc import Curve, SortedScores, volumes_at
from prostate_da.exams.outlines import Outlines

LEAST_OVERLAP = 0.1  # Intersection over union.


@dataclass(frozen=True)
class Detections:
    """The scores of one exam's candidates. `of_lesions` has 0 for a lesion that none found."""

    of_lesions: tuple[float, ...]
    false_alarms: tuple[float, ...]
    highest: float

    @property
    def lesions(self) -> int:
        return len(self.of_lesions)

    @property
    def hits(self) -> tuple[float, ...]:
        return tuple(score for score in self.of_lesions if score)


def match_lesions(detection_map: np.ndarray, outlines: Outlines) -> Detections:
    """Pair candidates with lesions one to one: most pairs first, then most overlap."""
    lesion_of = outlines.numbers()
    candidate_of, candidate_count = numbered(detection_map)
    flagged = candidate_of > 0
    scores = np.zeros(candidate_count + 1)
    np.maximum.at(scores, candidate_of[flagged], detection_map[flagged])
    shared = np.zeros((lesion_of.max(initial=0) + 1, candidate_count + 1))
    np.add.at(shared, (lesion_of, outlines.values_in(candidate_of)), 1)

    sizes = np.bincount(candidate_of[flagged], minlength=1)
    union = shared.sum(axis=1, keepdims=True) + sizes - shared
    overlap = shared[1:, 1:] / union[1:, 1:]
    enough = overlap >= LEAST_OVERLAP
    rows, columns = linear_sum_assignment(enough * (1 + overlap), maximize=True)
    of_lesions = np.zeros(len(overlap))
    of_lesions[rows] = scores[1:][columns] * enough[rows, columns]
    # A second candidate on a lesion that is already found counts neither way.
    false_alarms = scores[1:][~enough.any(axis=0)]
    return Detections(tuple(of_lesions.tolist()), tuple(false_alarms.tolist()), float(scores.max()))


def froc(exams: Sequence[Detections]) -> Curve:
    """Lesion sensitivity against false positives an exam, at every candidate's score."""
    scores = _candidate_scores(exams)
    thresholds = np.union1d(scores.positives, scores.negatives)
    hits, false_alarms = volumes_at([scores], thresholds)[:, ::-1]
    return {
        "threshold": thresholds[::-1],
        "false_positives_per_exam": false_alarms / len(exams),
        "sensitivity": hits / sum(exam.lesions for exam in exams),
    }


def _candidate_scores(exams: Sequence[Detections]) -> SortedScores:
    """Each candidate has a size of 1, so its volumes are counts."""
    return SortedScores(
        np.sort([score for exam in exams for score in exam.hits]),
        np.sort([score for exam in exams for score in exam.false_alarms]),
    )
