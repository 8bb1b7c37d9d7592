"""An exam in memory: every sequence and mask on one grid."""

from dataclasses import dataclass, field

import numpy as np

from prostate_da.errors import Finding
from prostate_da.features.previews import Preview
from prostate_da.features.profile import Profile
from prostate_da.imaging.geometry import with_axes_reversed
from prostate_da.imaging.resample import resample
from prostate_da.imaging.volume import Grid, Volume


@dataclass(frozen=True, eq=False)
class Anatomy:
    """What maps and reports need of an exam.

    `grid` is the T2's own voxels, cropped to the mask and a margin, with axes (slice, row, column)
    running towards superior, posterior and left. Per-voxel tables list `array[mask]` in that
    order, however the files were stored. `t2_grid` is the whole T2 as stored. `image_numbers`
    has each slice's DICOM series and image number. `adc` is there, within the mask, if the
    features use it. `margin_ceiling` is the highest score that each voxel outside the mask may get,
    where the search goes beyond it. `t2_hash` is the same for any copy of the T2's pixels.
    """

    t2_grid: Grid
    grid: Grid
    t2: np.ndarray
    mask: np.ndarray
    zones: np.ndarray | None = None
    image_numbers: np.ndarray | None = None
    adc: np.ndarray | None = None
    margin_ceiling: np.ndarray | None = None
    t2_hash: str = ""

    @property
    def mask_mm3(self) -> float:
        return int(np.count_nonzero(self.mask)) * self.grid.voxel_volume_mm3


def on_mask(mask: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The volume that has `values` at the mask's voxels, and 0 elsewhere."""
    volume = np.zeros(mask.shape, values.dtype)
    volume[mask] = values
    return volume


def on_t2_grid(anatomy: Anatomy, array: np.ndarray) -> Volume:
    """A 3D or 4D array on `anatomy.grid`, put back on the whole T2 as stored, 0 elsewhere."""
    # Laid out as a file is, first axis fastest, so that writing it is a plain copy.
    backwards = with_axes_reversed(anatomy.t2_grid)
    data = resample(Volume(array, anatomy.grid), backwards, nearest=True)
    return Volume(data.swapaxes(0, 2), anatomy.t2_grid)


@dataclass(frozen=True, eq=False)
class Exam:
    """Finite float32 arrays on `anatomy.grid`. It holds no labels.

    `images` has the 3D sequences, `t2` included, with ADC in 10⁻⁶ mm²/s. That of `dce` is
    its last frame. The whole series is in `dce`, on its own voxels and with time last, as it could
    take gigabytes on the T2's. `margin` is what every sequence covers around an automatic mask.
    """

    anatomy: Anatomy
    images: dict[str, np.ndarray]
    dce: Volume | None = None
    dce_times_s: np.ndarray | None = None
    b_value: float | None = None
    findings: list[Finding] = field(default_factory=list)
    margin: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class ExamFeatures:
    anatomy: Anatomy
    names: tuple[str, ...]
    table: np.ndarray
    profile: Profile
    b_value: float | None
    findings: list[Finding]
    previews: dict[str, Preview] = field(default_factory=dict)
