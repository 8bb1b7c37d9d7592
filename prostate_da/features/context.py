"""Features that place a voxel in its gland, and compare it with the rest of that gland."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np
from scipy import ndimage

from prostate_da.features.normalise import FLAT_CONTRAST
from prostate_da.features.smoothing import MaskSmoother

POSITION_FEATURES = (
    *("lateral", "posterior", "superior", "edge_distance_mm", "depth"),
    *("inside", "midline", "polar", "diagonal", "midline_diagonal"),
)
_SCALES_MM = {
    "contrast": (1, 2, 4, 8),
    "layer_contrast": (1, 3),
    "blobness": (2, 4, 8),
    "asymmetry": (2, 4, 8),
    "roughness": (2, 4),
    "roughness_asymmetry": (3,),
    "steepness": (2,),
    "peak": (5,),
    "trough": (5,),
}
IMAGE_CONTEXT_FEATURES = tuple(
    f"{kind}_{scale}mm" for kind, scales in _SCALES_MM.items() for scale in scales
)
_LAYERS = 5


class GlandContext:
    """Context features for the voxels of one mask, as `array[mask]` lists them."""

    def __init__(self, smoother: MaskSmoother):
        self._smoother = smoother
        self._indices = np.nonzero(self._smoother.mask)

    def position_block(self, names: Sequence[str]) -> np.ndarray:
        superior, posterior, left = (
            (index - index.mean()) / (index.std() or 1) for index in self._indices
        )
        columns = {
            "lateral": np.abs(left),
            "posterior": posterior,
            "superior": superior,
            "edge_distance_mm": self._edge_distance_mm,
            "depth": self._depth,
            "inside": self._smoother.coverage(2.0),
            # The urethra, central zone and anterior stroma are dark, and lie along the midline.
            "midline": np.exp(-3 * left**2),
            "polar": superior**2,
            "diagonal": superior * posterior,
            "midline_diagonal": np.exp(-2 * left**2) * superior * posterior,
        }
        return np.array([columns[name] for name in names], np.float32).T

    def image_block(self, contrast: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """`contrast` is each voxel's SDs from the exam's benign tissue."""
        smoother = self._smoother

        @cache
        def mean(scale_mm: float) -> np.ndarray:
            return smoother.mean(contrast, scale_mm)

        def roughness(scale_mm: float) -> np.ndarray:
            change = np.abs(mean(1.0) - mean(2.0))
            return smoother.mean(change, scale_mm) / max(change.mean(), FLAT_CONTRAST)

        def steepness(scale_mm: float) -> np.ndarray:
            slope = smoother.slope(mean(1.0))
            return smoother.mean(np.log(slope / max(slope.mean(), FLAT_CONTRAST) + 0.1), scale_mm)

        formulas: dict[str, Callable[[float], np.ndarray]] = {
            "contrast": mean,
            "layer_contrast": lambda scale_mm: self._against_layer(mean(scale_mm)),
            "blobness": lambda scale_mm: mean(scale_mm) - mean(2 * scale_mm),
            "asymmetry": lambda scale_mm: self._against_mirror(mean(scale_mm)),
            "roughness": roughness,
            "roughness_asymmetry": lambda scale_mm: self._against_mirror(roughness(scale_mm)),
            "steepness": steepness,
            "peak": lambda scale_mm: smoother.highest(mean(2.0), scale_mm),
            "trough": lambda scale_mm: -smoother.highest(-mean(2.0), scale_mm),
        }
        parts = (name.removesuffix("mm").rsplit("_", 1) for name in names)
        return np.array([formulas[kind](float(scale)) for kind, scale in parts], np.float32).T

    def _against_mirror(self, values: np.ndarray) -> np.ndarray:
        return values - values[self._mirror_rows]

    def _against_layer(self, values: np.ndarray) -> np.ndarray:
        """`values` less the median of the voxels that lie as deep in the gland."""
        medians = [np.median(values[rows]) for rows in self._layers.values()]
        return values - np.interp(self._depth, list(self._layers), medians)

    @cached_property
    def _layers(self) -> dict[float, np.ndarray]:
        """The voxels of each layer, by its middle depth."""
        layers = np.minimum(self._depth * _LAYERS, _LAYERS - 1).astype(int)
        present = np.flatnonzero(np.bincount(layers))
        return {(layer + 0.5) / _LAYERS: np.flatnonzero(layers == layer) for layer in present}

    @cached_property
    def _depth(self) -> np.ndarray:
        return self._edge_distance_mm / self._edge_distance_mm.max()

    @cached_property
    def _edge_distance_mm(self) -> np.ndarray:
        """In-plane, since a mask may be cut off by the first or last slice."""
        padded = np.pad(self._smoother.mask, ((0, 0), (1, 1), (1, 1)))
        pixel_mm = self._smoother.spacing_mm[1]
        pixels = np.stack([ndimage.distance_transform_edt(plane) for plane in padded])
        return pixels[padded] * pixel_mm

    @cached_property
    def _mirror_rows(self) -> np.ndarray:
        """For each voxel, the mask voxel nearest to its mirror image across the slice's midline."""
        mask = self._smoother.mask
        slices, rows, columns = self._indices
        midlines = np.bincount(slices, columns) / np.maximum(np.bincount(slices), 1)
        mirrored = np.rint(2 * midlines[slices] - columns).astype(int).clip(0, mask.shape[2] - 1)
        numbers = (np.cumsum(mask) - 1).reshape(mask.shape)
        for plane, plane_numbers in zip(mask, numbers, strict=True):
            if plane.any():
                nearest = ndimage.distance_transform_edt(
                    ~plane, return_distances=False, return_indices=True
                )
                plane_numbers[:] = plane_numbers[tuple(nearest)]
        return numbers[slices, rows, mirrored]
