"""From an exam's images to its table of features, one row a mask voxel."""

from collections.abc import Iterator, Sequence

import numpy as np

from prostate_da.features.block import BLOCK_FEATURES, FAMILY, image_block
from prostate_da.features.context import IMAGE_CONTEXT_FEATURES, POSITION_FEATURES, GlandContext
from prostate_da.features.dce import CURVE_FEATURES
from prostate_da.features.diffusion_score import DIFFUSION_SCORE
from prostate_da.features.images import WorkingImages
from prostate_da.features.recipe import FeatureRecipe

CURVE_NAMES = [f"dce.{name}" for name in CURVE_FEATURES]
_DIFFUSION = ("adc", "dwi")
Block = tuple[list[str], np.ndarray]


def feature_names(sequences: Sequence[str], recipe: FeatureRecipe) -> list[str]:
    """The names, as `<sequence>.<feature>`, of all that `recipe` computes from `sequences`."""
    names = [f"{sequence}.{name}" for sequence in sequences for name in BLOCK_FEATURES]
    if "dce" in sequences:
        names += CURVE_NAMES
    if recipe.context:
        names += [f"{sequence}.{name}" for sequence in sequences for name in IMAGE_CONTEXT_FEATURES]
        names += [f"gland.{name}" for name in POSITION_FEATURES]
        if set(_DIFFUSION) & set(sequences):
            names.append(DIFFUSION_SCORE)
    return names


def family_of(name: str) -> str:
    feature = name.rpartition(".")[2]
    if feature in CURVE_FEATURES:
        return "DCE curve"
    if name.startswith("gland.") or name == DIFFUSION_SCORE or feature in IMAGE_CONTEXT_FEATURES:
        return "context"
    return FAMILY.get(feature, "other")


def extract_features(
    images: WorkingImages, names: Sequence[str], *, normalise: bool, rows: np.ndarray | None = None
) -> np.ndarray:
    """A float32 column for each of `names`, at the exam's mask voxels or at those `rows` of them.

    Nothing else is computed, and a value has the same bits whatever else is asked for.
    """
    blend = images.plane.blend(rows)
    blocks = list(_working_blocks(images, set(names), normalise, blend.needed))
    return blend.of(in_order(blocks, names))


def in_order(blocks: list[Block], names: Sequence[str]) -> np.ndarray:
    computed = [name for block_names, _ in blocks for name in block_names]
    columns = {name: column for column, name in enumerate(computed)}
    table = np.hstack([table for _, table in blocks], dtype=np.float32)
    return table if computed == [*names] else table.take([columns[n] for n in names], axis=1)


def _working_blocks(
    images: WorkingImages, wanted: set[str], normalise: bool, needed: np.ndarray
) -> Iterator[Block]:
    """Features at the working voxels `needed`, which lie in the plane's mask.

    They come in the order of `feature_names`, which spares `in_order` a copy.
    """

    def among(sequence: str, features: Sequence[str]) -> list[str]:
        return [feature for feature in features if f"{sequence}.{feature}" in wanted]

    rows, gland = np.flatnonzero(needed[images.plane.mask]), GlandContext(images.smoother)
    for sequence, image in images.resampled.items():
        if local := among(sequence, BLOCK_FEATURES):
            # ADC is a physical quantity, and keeps its units.
            prepared = images.standardised(sequence) if normalise and sequence != "adc" else image
            table = image_block(prepared, images.plane.mask, local, needed)
            yield [f"{sequence}.{name}" for name in local], table
    if images.curves is not None and (curves := among("dce", CURVE_FEATURES)):
        table = images.curves[rows][:, [CURVE_FEATURES.index(name) for name in curves]]
        yield [f"dce.{name}" for name in curves], table
    for sequence in images.resampled:
        if context := among(sequence, IMAGE_CONTEXT_FEATURES):
            table = gland.image_block(images.contrast(sequence), context)
            yield [f"{sequence}.{name}" for name in context], table[rows]
    if positions := among("gland", POSITION_FEATURES):
        yield [f"gland.{name}" for name in positions], gland.position_block(positions)[rows]
    if DIFFUSION_SCORE in wanted:
        yield [DIFFUSION_SCORE], images.diffusion_log_odds()[needed][:, None]
