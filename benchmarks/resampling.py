"""The compiled linear interpolation against SciPy and SimpleITK, on a real exam and one thread.

Each side gets the same array and index matrix. CPU time is measured, since other work on the
machine disturbs it least.
"""

import time
import timeit
from collections.abc import Callable, Iterator

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from benchmarks.timing import Comparison, real_data, show
from prostate_da.imaging import geometry
from prostate_da.imaging.read import read_volume
from prostate_da.imaging.resample import resample
from prostate_da.imaging.source import Source
from prostate_da.imaging.trilinear import interpolated

EXAM = "prostate/ProstateX-0218"
MARGINS = (1, 32, 32)  # One slice, and 20 mm within it.
TOLERANCE = 1e-3


def with_scipy(data: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    frames = np.moveaxis(data.reshape(*data.shape[:3], -1), 3, 0)
    options = {"output_shape": shape, "output": np.float32, "order": 1, "mode": "nearest"}
    return np.stack([ndimage.affine_transform(one, matrix, **options) for one in frames], axis=3)


def with_simpleitk(data: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Time points are the components of one vector image, so that they share their weights."""
    image = sitk.GetImageFromArray(data.astype(np.float32), isVector=data.ndim == 4)
    transform = sitk.AffineTransform(matrix[::-1, 2::-1].ravel(), matrix[::-1, 3])
    result = sitk.Resample(image, shape[::-1], transform, useNearestNeighborExtrapolator=True)
    return sitk.GetArrayFromImage(result)


def cpu_s(function: Callable[..., np.ndarray], *arguments: object) -> float:
    return min(timeit.Timer(lambda: function(*arguments), timer=time.process_time).repeat(9, 1))


def measure() -> Iterator[Comparison]:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    t2, gland, adc, dce = (
        geometry.in_standard_order(read_volume(Source(next(real_data(EXAM).glob(name))), []))
        for name in ("5.*", "gland.nii.gz", "9.*", "dce")
    )
    box = geometry.nonzero_box(resample(gland, t2.grid, nearest=True), MARGINS)
    grid = geometry.cropped_grid(t2.grid, box)
    for name, whole in (("ADC", adc), ("DCE of 24 time points", dce)):
        volume = geometry.cropped(whole, geometry.box_around(whole.grid, geometry.corners_mm(grid)))
        job = volume.data, np.linalg.solve(volume.grid.affine, grid.affine)[:3], grid.shape
        ours = interpolated(*job)
        for peer, function in (("SciPy", with_scipy), ("SimpleITK", with_simpleitk)):
            difference = np.abs(function(*job).reshape(ours.shape) - ours).max() / ours.max()
            if not difference < TOLERANCE:
                raise AssertionError(f"the {name} differs from {peer}'s by {difference:.2g}")
            yield Comparison(
                f"resampling a real {name} onto {np.prod(grid.shape):,} voxels",
                peer,
                cpu_s(function, *job),
                cpu_s(interpolated, *job),
                target=2,
                agreement=f"within {difference:.0e} of the largest value",
            )


if __name__ == "__main__":
    show(measure())
