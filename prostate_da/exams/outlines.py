"""An exam's lesions as they were drawn: whole, also where they leave the mask."""

from dataclasses import dataclass

import numpy as np

from prostate_da.imaging.geometry import nonzero_box


@dataclass(frozen=True, eq=False)
class Outlines:
    """`voxels` has a row of indices on `anatomy.grid` for each, and they may lie beyond its edges.

    `grades` has each voxel's label, or 0 where the file names its segments and stores no value.
    """

    voxels: np.ndarray
    grades: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray) -> Outlines:
        if not labels.any():
            return cls(np.zeros((0, 3), int), np.zeros(0, int))
        box = nonzero_box(labels)  # A whole T2 is slow to search voxel by voxel.
        voxels = np.argwhere(labels[box]) + [side.start for side in box]
        return cls(voxels, labels[tuple(voxels.T)].astype(int))

    def values_in(self, array: np.ndarray) -> np.ndarray:
        """The array's value at each voxel, and 0 beyond its edges."""
        values = np.zeros(len(self.voxels), array.dtype)
        within = self._within(array.shape)
        values[within] = array[tuple(self.voxels[within].T)]
        return values

    def painted(self, shape: tuple[int, ...]) -> np.ndarray:
        """Whether each voxel of the grid is in a lesion."""
        lesions = np.zeros(shape, bool)
        lesions[tuple(self.voxels[self._within(shape)].T)] = True
        return lesions

    def numbers(self) -> np.ndarray:
        """Each voxel's lesion: a 26-connected region, numbered from 1 by falling size."""
        from scipy.ndimage import label

        if not len(self.voxels):
            return np.zeros(0, int)
        boxed = Outlines(self.voxels - self.voxels.min(axis=0), self.grades)
        box = boxed.painted(tuple(boxed.voxels.max(axis=0) + 1))
        regions = boxed.values_in(label(box, np.ones((3, 3, 3)))[0]) - 1
        by_size = np.argsort(-np.bincount(regions), kind="stable")
        return np.argsort(by_size)[regions] + 1

    def _within(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.asarray(np.all((self.voxels >= 0) & (self.voxels < shape), axis=1))
