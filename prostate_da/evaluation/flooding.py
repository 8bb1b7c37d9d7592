"""The connected region around one voxel."""

import numpy as np

from prostate_da.jit import kernel


@kernel
def flooded(is_open: np.ndarray, start: int, steps: np.ndarray) -> np.ndarray:
    """The open voxels that `steps` lead to from `start`. Labelling all regions is slower."""
    reached, count, done = np.empty(len(is_open), np.int64), 1, 0
    reached[0], is_open[start] = start, False
    while done < count:
        for step in steps:
            voxel = reached[done] + step
            if is_open[voxel]:
                reached[count], is_open[voxel] = voxel, False
                count += 1
        done += 1
    return reached[:count]
