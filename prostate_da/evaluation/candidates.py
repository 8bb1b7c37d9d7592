"""Lesion candidates: the hills of a probability map, each cut at a share of its own peak."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from scipy import ndimage

from prostate_da.files import write_csv
from prostate_da.imaging.geometry import nonzero_box
from prostate_da.imaging.volume import Grid

SHARE_OF_PEAK = 0.4
LOWEST_PEAK = 0.01
SMALLEST_MM3 = 20.0
MOST_CANDIDATES = 5
MOST_PEAKS_TRIED = 100
NEIGHBOURS = np.ones((3, 3, 3), dtype=bool)


@dataclass(frozen=True)
class Candidate:
    """`score` is the peak probability, `position_mm` the LPS centroid, `zone` the commonest.

    `candidate_terms.described` fills in the rest, as far as it is known. `side` is the patient's
    left, right or midline, `level` base, mid or apex, and `depth` anterior or posterior.
    `diameter_mm` is the longest in any slice, and `t2_image` has the largest section. `adc` is the
    median, in 10⁻⁶ mm²/s.
    """

    score: float
    position_mm: tuple[float, float, float]
    volume_mm3: float
    zone: int | None
    zone_name: str | None = None
    side: str | None = None
    level: str | None = None
    depth: str | None = None
    t2_series: int | None = None
    t2_image: int | None = None
    diameter_mm: float | None = None
    adc: int | None = None

    @property
    def volume_ml(self) -> float:
        return self.volume_mm3 / 1000

    @property
    def place(self) -> str:
        """Such as `left mid posterior peripheral`."""
        return " ".join(filter(None, (self.side, self.level, self.depth, self.zone_name)))

    @property
    def description(self) -> list[str]:
        """Lines on its place, its size and its image, in ASCII as DICOM headers need."""
        size = f"{self.diameter_mm:.0f} mm, " if self.diameter_mm else ""
        adc = f", ADC {self.adc} x 10^-6 mm2/s" * (self.adc is not None)
        image = f"T2 series {self.t2_series}, image {self.t2_image}" * (self.t2_image is not None)
        return list(filter(None, (self.place, f"{size}{self.volume_ml:.2f} ml{adc}", image)))


def find_candidates(
    probability: np.ndarray, grid: Grid, zones: np.ndarray | None = None
) -> tuple[np.ndarray, list[Candidate]]:
    """A detection map, and its candidates by falling score. All arrays are 3D, on `grid`.

    In the map each candidate is one 26-connected region that holds its score and touches no other.
    """
    detections = np.zeros(probability.shape, dtype=np.float32)
    candidates = []
    hills = _hills(probability, SMALLEST_MM3 / grid.voxel_volume_mm3)
    for peak, indices in islice(hills, MOST_CANDIDATES):
        detections[tuple(indices.T)] = peak
        candidates.append(candidate_at(indices, peak, grid, zones))
    return detections, candidates


def numbered(detections: np.ndarray) -> tuple[np.ndarray, int]:
    """A number from 1 for each connected region that is not 0, and how many there are."""
    flagged = detections != 0
    labels = np.zeros(flagged.shape, np.int32)
    if not flagged.any():
        return labels, 0
    box = nonzero_box(flagged)
    labels[box], count = ndimage.label(flagged[box], NEIGHBOURS)
    return labels, count


def candidate_at(
    indices: np.ndarray, peak: float, grid: Grid, zones: np.ndarray | None = None
) -> Candidate:
    left, posterior, superior = grid.positions_mm(indices.mean(axis=0)).tolist()
    return Candidate(
        score=float(np.float32(peak)),
        position_mm=(left, posterior, superior),
        volume_mm3=len(indices) * grid.voxel_volume_mm3,
        zone=None if zones is None else _commonest_zone(zones[tuple(indices.T)]),
    )


def candidate_voxels(
    detections: np.ndarray, grid: Grid, candidates: Sequence[Candidate]
) -> list[np.ndarray]:
    """Each candidate's voxel indices, found by position and size since scores may tie."""
    labels, _ = numbered(detections)
    regions = [np.column_stack(at) for at in ndimage.value_indices(labels, ignore_value=0).values()]
    found = np.array([_whereabouts(candidate_at(region, 0, grid)) for region in regions])
    return [regions[np.abs(found - _whereabouts(each)).sum(axis=1).argmin()] for each in candidates]


def write_candidate_table(path: Path, candidates: Mapping[str, Sequence[Candidate]]) -> None:
    """One row for each candidate of each case. Positions are LPS."""
    header = ["case", "candidate", "score", "x_mm", "y_mm", "z_mm", "volume_mm3", "zone"]
    terms = ["zone_name", "side", "level", "depth", "t2_series", "t2_image", "diameter_mm", "adc"]
    rows = (
        [
            case,
            number,
            round(candidate.score, 6),
            *(round(mm, 2) for mm in candidate.position_mm),
            round(candidate.volume_mm3, 1),
            candidate.zone,
            *(getattr(candidate, term) for term in terms),
            round(candidate.volume_ml, 3),
        ]
        for case, found in candidates.items()
        for number, candidate in enumerate(found, start=1)
    )
    write_csv(path, [*header, *terms, "volume_ml"], rows)


def _hills(probability: np.ndarray, fewest_voxels: float) -> Iterator[tuple[float, np.ndarray]]:
    """The peak and voxel indices of each hill that stands clear of all higher ones."""
    from prostate_da.evaluation.flooding import flooded  # It loads numba.

    if float(probability.max()) < LOWEST_PEAK:
        return
    box = nonzero_box(probability >= SHARE_OF_PEAK * LOWEST_PEAK)
    heights = np.pad(probability[box], 1)  # So that every voxel of a hill has all its neighbours.
    corner = np.array([side.start for side in box]) - 1
    steps = (np.argwhere(NEIGHBOURS) - 1) @ [heights[0].size, heights.shape[2], 1]
    unvisited, taken = heights.flatten(), np.zeros(heights.size, dtype=bool)
    for _ in range(MOST_PEAKS_TRIED):
        summit = int(unvisited.argmax())
        peak = float(unvisited[summit])
        if peak < LOWEST_PEAK:
            return
        hill = flooded((heights >= SHARE_OF_PEAK * peak).ravel(), summit, steps)
        unvisited[hill] = 0
        # A region that reaches a higher candidate is only that candidate's flank.
        if len(hill) >= fewest_voxels and not taken[hill].any():
            taken[hill] = True
            yield peak, np.column_stack(np.unravel_index(np.sort(hill), heights.shape)) + corner


def _whereabouts(candidate: Candidate) -> tuple[float, ...]:
    return *candidate.position_mm, candidate.volume_mm3 ** (1 / 3)


def _commonest_zone(labels: np.ndarray) -> int | None:
    zones, counts = np.unique(labels[labels != 0], return_counts=True)
    return int(zones[counts.argmax()]) if len(zones) else None
