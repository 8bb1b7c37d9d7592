"""What is measured on one exam. Counts stay in memory, and voxels go to a scratch file."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np

from prostate_da.evaluation.candidate_terms import described
from prostate_da.evaluation.candidates import Candidate, find_candidates
from prostate_da.evaluation.lesions import Detections, match_lesions
from prostate_da.evaluation.roc import SortedScores
from prostate_da.evaluation.true_lesions import Lesion, describe_lesions
from prostate_da.exams.exam import Anatomy
from prostate_da.exams.margin import score_map
from prostate_da.exams.outlines import Outlines
from prostate_da.files import atomic_path


@dataclass(frozen=True)
class ExamResult:
    """`voxel_file` is None for an unlabelled exam. Candidates need probabilities.

    `detections` has each method whose scores are probabilities, if the exam is labelled.
    """

    case: str
    patient: str
    methods: tuple[str, ...]
    threshold: float
    voxels: int
    voxel_mm3: float
    zones: tuple[int, ...]
    is_probability: bool
    lowest_score: float
    peak_score: float
    flagged_mm3: float
    candidates: tuple[Candidate, ...]
    lesions: tuple[Lesion, ...]
    detections: dict[str, Detections]
    voxel_file: Path | None

    @property
    def labelled(self) -> bool:
        return self.voxel_file is not None

    @property
    def own_detections(self) -> Detections:
        return self.detections[self.methods[0]]

    def sorted_scores(self, method: str, zone: int | None = None) -> SortedScores:
        """One method's scores by class, for the mask's voxels or those of one zone."""
        assert self.voxel_file is not None
        with np.load(self.voxel_file) as stored:
            wanted = slice(None) if zone is None else stored["zones"] == zone
            scores, truth = stored[f"arr_{self.methods.index(method)}"], stored["truth"]
        return SortedScores.split(scores[wanted], truth[wanted], self.voxel_mm3)


Patients = dict[str, list[ExamResult]]


def by_patient(exams: Iterable[ExamResult]) -> Patients:
    """Sorted, so that the order of a manifest's rows does not change the bootstrap's draws."""
    patients: Patients = {}
    for exam in sorted(exams, key=lambda exam: (exam.patient, exam.case)):
        patients.setdefault(exam.patient, []).append(exam)
    return patients


def all_exams(patients: Patients) -> list[ExamResult]:
    return [exam for exams in patients.values() for exam in exams]


def load_scores(
    patients: Patients, method: str, zone: int | None = None
) -> list[list[SortedScores]]:
    return [[exam.sorted_scores(method, zone) for exam in exams] for exams in patients.values()]


def search(anatomy: Anatomy, scores: np.ndarray) -> tuple[np.ndarray, list[Candidate]] | None:
    """`find_candidates` for the mask voxels' scores, or None if they are not probabilities."""
    if scores.min() < 0 or scores.max() > 1:
        return None
    return find_candidates(score_map(anatomy, scores), anatomy.grid, anatomy.zones)


def measure_exam(
    case: str,
    patient: str,
    anatomy: Anatomy,
    scores: dict[str, np.ndarray],
    outlines: Outlines | None,
    *,
    threshold: float,
    scratch: Path,
    found: tuple[np.ndarray, list[Candidate]] | None = None,
) -> ExamResult:
    """Reduce an exam to what `measure_cohort` needs. `scratch` must last until that returns.

    `scores` maps the name shown for each method to one finite score for each mask voxel. The first
    is the result and the others are compared with it. `outlines` is None for an unlabelled exam.
    `found` is `find_candidates` of the result, where the caller has that already.
    """
    result, grid = next(iter(scores.values())), anatomy.grid
    zones = np.zeros(len(result), np.uint8)
    if anatomy.zones is not None:
        zones = anatomy.zones[anatomy.mask]

    if not found and (found := search(anatomy, result)):
        found = described(found, anatomy)
    lesions: list[Lesion] = []
    detections, voxel_file = {}, None
    if outlines is not None:
        for name, values in scores.items():
            if searched := found if values is result else search(anatomy, values):
                detections[name] = match_lesions(searched[0], outlines)
        own = detections.get(next(iter(scores)))
        lesions = describe_lesions(outlines, anatomy, score_map(anatomy, result), own)
        truth = outlines.painted(grid.shape)[anatomy.mask]
        voxel_file = scratch / f"{uuid4().hex}.npz"
        with atomic_path(voxel_file) as partial:
            np.savez(partial, *scores.values(), truth=truth, zones=zones)

    return ExamResult(
        case=case,
        patient=patient,
        methods=tuple(scores),
        threshold=float(threshold),
        voxels=len(result),
        voxel_mm3=grid.voxel_volume_mm3,
        zones=tuple(int(zone) for zone in np.unique(zones) if zone),
        is_probability=found is not None,
        lowest_score=float(result.min()),
        peak_score=float(result.max()),
        flagged_mm3=int(np.sum(result >= float(threshold))) * grid.voxel_volume_mm3,
        candidates=tuple(found[1] if found else ()),
        lesions=tuple(lesions),
        detections=detections,
        voxel_file=voxel_file,
    )
