"""The one way that hot loops are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel_with(**options: Any) -> Callable[[Callable], Any]:
    """Kernels are serial and release the GIL: threads come from dask alone.

    numba caches them beside the package or, where that is read-only, in the user's cache folder.
    """
    njit = partial(numba.njit, nogil=True, error_model="numpy", **options)

    def compiled(function: Callable) -> Any:
        try:
            return njit(function, cache=True)
        except RuntimeError:  # Neither can be written to, so each process compiles for itself.
            return njit(function)

    return compiled


kernel = kernel_with()
