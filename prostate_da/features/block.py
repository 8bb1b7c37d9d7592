"""The 29 features of one image, for each voxel of a mask."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from prostate_da.features import first_order, gradient, haralick
from prostate_da.features.windows import CENTRE, gather_windows

FAMILY: dict[str, str] = {
    "value": "intensity",
    **dict.fromkeys(first_order.NAMES, "first order"),
    **dict.fromkeys(haralick.NAMES, "Haralick"),
    **dict.fromkeys(gradient.NAMES, "gradient"),
}
BLOCK_FEATURES: tuple[str, ...] = tuple(FAMILY)


def image_block(
    image: np.ndarray,
    mask: np.ndarray,
    names: Sequence[str] = BLOCK_FEATURES,
    at: np.ndarray | None = None,
) -> np.ndarray:
    """A float32 table with a row for each voxel of `image[mask]` and a column for each name.

    Axes are (slice, row, column). With `at`, there are rows for only that part of the mask. A value
    has the same bits whatever else is asked for.
    """
    column = {name: index for index, name in enumerate(names)}
    if len(column) < len(names) or not column.keys() <= FAMILY.keys():
        raise ValueError(f"expected distinct names among {BLOCK_FEATURES}, found {tuple(names)}")
    if image.ndim != 3 or image.shape != mask.shape:
        raise ValueError(f"expected one 3D shape, found image {image.shape} and mask {mask.shape}")
    at = mask if at is None else at
    table = np.empty((np.count_nonzero(at), len(names)), np.float32)
    if not table.size:
        return table

    strip, starts = gather_windows(image, at)
    if "value" in column:
        table[:, column["value"]] = strip[starts + CENTRE]
    # A kernel writes its feature `i` to column `table_columns[i]`, or nowhere if that is negative.
    kernels = (
        (first_order.fill_moments, first_order.MOMENTS),
        (first_order.fill_median, ("median",)),
        (first_order.fill_range, ("range",)),
        (partial(haralick.fill_texture, values=image[mask].astype(np.float32)), haralick.NAMES),
        (gradient.fill_edges, gradient.EDGES),
        (gradient.fill_gaussian_gradient, ("gaussian_gradient",)),
    )
    for fill, given in kernels:
        table_columns = np.array([column.get(name, -1) for name in given])
        if table_columns.max() >= 0:
            fill(strip, starts, table_columns, table)
    return table
