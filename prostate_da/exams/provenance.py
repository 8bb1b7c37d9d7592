"""What ties a map to the image that it was made from, wherever the map is copied.

The map's NIfTI header holds the T2's brightness at some points of the gland. Unlike a hash of the
file, that still knows the image once it is converted, cropped, rescaled or anonymised again.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from prostate_da.exams.exam import Anatomy
from prostate_da.imaging.geometry import distances_outside_mm, indices_at
from prostate_da.imaging.guards import reading
from prostate_da.imaging.nifti import read_comments
from prostate_da.imaging.volume import Volume

POINTS = 512
# On real prostates, another patient's T2 reaches 0.65, and the same T2 blurred by 0.5 mm 0.92.
LEAST_CORRELATION = 0.9
_LEAST_SHARE_IN_VIEW = 1 / 8  # Among fewer points, another image could correlate by chance.
_PREFIX = "prostate-da provenance "


@dataclass(frozen=True, eq=False)
class Provenance:
    """`t2` has the z-score at each LPS position."""

    positions_mm: np.ndarray
    t2: np.ndarray

    @classmethod
    def of(cls, anatomy: Anatomy) -> Provenance:
        voxels = np.argwhere(anatomy.mask)
        voxels = voxels[np.unique(np.linspace(0, len(voxels) - 1, POINTS).astype(int))]
        values = anatomy.t2[tuple(voxels.T)]
        return cls(anatomy.grid.positions_mm(voxels), _z_scores(values))

    def as_comment(self) -> str:
        content = {
            # Adding 0 turns -0.0 into 0.0, so that the last bits do not change the bytes.
            "positions_mm": (self.positions_mm.round(3) + 0).tolist(),
            "t2": (self.t2.round(2) + 0).tolist(),
        }
        return _PREFIX + json.dumps(content, separators=(",", ":"))

    def mismatch(self, t2: Volume) -> str | None:
        """Why `t2` is not the image that the map was made from; None if it is."""
        indices = indices_at(t2.grid, self.positions_mm).T
        found = ndimage.map_coordinates(t2.data, indices, float, order=1, mode="nearest")
        in_view = (distances_outside_mm(t2.grid, self.positions_mm) < 0.01) & np.isfinite(found)
        if in_view.mean() < _LEAST_SHARE_IN_VIEW:
            return f"{1 - in_view.mean():.0%} of its gland lies away from this exam's"
        # The correlation, in a form that is also 1 for two constant images.
        stored, found = _z_scores(self.t2[in_view]), _z_scores(found[in_view])
        correlation = 1 - np.mean((stored - found) ** 2) / 2
        if correlation < LEAST_CORRELATION:
            return (
                f"its T2 and this exam's have a correlation of {correlation:.2f} in the gland, "
                f"where the same image has over {LEAST_CORRELATION}"
            )
        return None


def read_provenance(path: Path) -> Provenance | None:
    """None for another tool's map, or one of release 0.3 or earlier."""
    for comment in read_comments(path):
        if comment.startswith(_PREFIX):
            with reading(path, "NIfTI"):
                content = json.loads(comment.removeprefix(_PREFIX))
                positions_mm, t2 = (np.array(content[key], float) for key in ("positions_mm", "t2"))
                return Provenance(positions_mm.reshape(len(t2), 3), t2)
    return None


def _z_scores(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float32).astype(float)  # Drops the rounding noise of interpolation.
    return (values - values.mean()) / (values.std() or 1)
