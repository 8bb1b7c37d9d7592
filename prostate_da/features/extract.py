"""From an exam's images to its table of features, one row a mask voxel."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from prostate_da.errors import Finding
from prostate_da.features.appearance import (
    RELATIVE,
    SPECKLE,
    appearance_names,
    relative_level,
    speckle,
)
from prostate_da.features.block import BLOCK_FEATURES, FAMILY, image_block
from prostate_da.features.context import IMAGE_CONTEXT_FEATURES, POSITION_FEATURES, GlandContext
from prostate_da.features.dce import CURVE_FEATURES, analyse_dce
from prostate_da.features.excess import ZONED, excess_block, excess_names, is_excess_feature
from prostate_da.features.normalise import contrast_to_gland, standardise, without_coil_bias
from prostate_da.features.plane import WorkingPlane
from prostate_da.features.recipe import FeatureRecipe
from prostate_da.features.smoothing import MaskSmoother
from prostate_da.features.zones import in_peripheral_zone, without_gaps

ZONE_FEATURE = "gland.peripheral_zone"
# Ratios of signals, in which the coil's gain cancels.
_FREE_OF_COIL_BIAS = ("adc", "dce")


@dataclass(frozen=True, eq=False)
class Scans:
    """An exam's arrays on one (slice, row, column) grid."""

    images: dict[str, np.ndarray]
    mask: np.ndarray
    spacing_mm: np.ndarray
    zones: np.ndarray | None = None
    dce: np.ndarray | None = None
    dce_times_s: np.ndarray | None = None


def feature_names(sequences: Sequence[str], recipe: FeatureRecipe, *, zones: bool) -> list[str]:
    """The names, as `<sequence>.<feature>`, of all that `recipe` computes from `sequences`."""
    names = [f"{sequence}.{name}" for sequence in sequences for name in BLOCK_FEATURES]
    if "dce" in sequences:
        names += [f"dce.{name}" for name in CURVE_FEATURES]
    if recipe.context:
        names += [f"{sequence}.{name}" for sequence in sequences for name in IMAGE_CONTEXT_FEATURES]
        names += [f"gland.{name}" for name in POSITION_FEATURES] + [ZONE_FEATURE] * zones
        names += appearance_names(sequences)
        if recipe.excess:
            names += excess_names(sequences, zones=zones)
    return names


def needs_zones(names: Iterable[str]) -> bool:
    return any(name == ZONE_FEATURE or name.rpartition(".")[2].startswith(ZONED) for name in names)


def family_of(name: str) -> str:
    feature = name.rpartition(".")[2]
    if feature in CURVE_FEATURES:
        return "DCE curve"
    if name.startswith("gland.") or feature in (*IMAGE_CONTEXT_FEATURES, RELATIVE, SPECKLE):
        return "context"
    if is_excess_feature(feature):
        return "excess"
    return FAMILY.get(feature, "other")


def extract_features(
    scans: Scans, recipe: FeatureRecipe, names: Sequence[str], findings: list[Finding]
) -> np.ndarray:
    """A float32 column for each of `names`. Nothing else is computed."""
    plane = WorkingPlane(scans.mask, scans.spacing_mm, recipe.spacing_mm)
    images, dce = dict(scans.images), scans.dce
    if recipe.register:
        from prostate_da.features.registration import aligned_to_t2  # It loads SimpleITK.

        images, dce = aligned_to_t2(images, dce, scans.mask, scans.spacing_mm, findings)
    blocks = []
    if any(name.startswith("dce.") for name in names):
        assert dce is not None and scans.dce_times_s is not None
        curve_names = [f"dce.{name}" for name in CURVE_FEATURES]
        images["dce"], curves = analyse_dce(
            dce, scans.dce_times_s, scans.mask, findings,
            curves=not set(curve_names).isdisjoint(names),
        )  # fmt: skip
        if curves is not None:
            blocks.append((curve_names, curves))
    peripheral = None
    if needs_zones(names):
        assert scans.zones is not None
        blocks.append(([ZONE_FEATURE], in_peripheral_zone(scans.zones, scans.mask)[:, None]))
        whole_zones = without_gaps(scans.zones, scans.mask, scans.spacing_mm)
        peripheral = plane.to_working_rows(in_peripheral_zone(whole_zones, scans.mask))

    if working := list(_working_blocks(images, peripheral, plane, recipe, set(names))):
        working_names, working_table = _side_by_side(working)
        blocks.append((working_names, plane.to_exam_rows(working_table)))
    computed_names, table = _side_by_side(blocks)
    return table.take([computed_names.index(name) for name in names], axis=1)


def _working_blocks(
    images: dict[str, np.ndarray],
    peripheral: np.ndarray | None,
    plane: WorkingPlane,
    recipe: FeatureRecipe,
    wanted: set[str],
) -> Iterator[tuple[list[str], np.ndarray]]:
    def among(sequence: str, features: Sequence[str]) -> list[str]:
        return [feature for feature in features if f"{sequence}.{feature}" in wanted]

    @cache
    def resampled(sequence: str) -> np.ndarray:
        image = plane.resample(images[sequence])
        if recipe.correct_bias and sequence not in _FREE_OF_COIL_BIAS:
            return without_coil_bias(image, plane.mask)
        return image

    @cache
    def prepared(sequence: str) -> np.ndarray:
        image = resampled(sequence)
        return standardise(image, plane.mask) if recipe.normalise and sequence != "adc" else image

    @cache
    def contrast(sequence: str) -> np.ndarray:
        return contrast_to_gland(prepared(sequence)[plane.mask])

    smoother = MaskSmoother(plane.mask, plane.spacing_mm)
    gland = GlandContext(smoother)
    if positions := among("gland", POSITION_FEATURES):
        yield [f"gland.{name}" for name in positions], gland.position_block(positions)
    for sequence in images:
        if local := among(sequence, BLOCK_FEATURES):
            table = image_block(prepared(sequence), plane.mask, local)
            yield [f"{sequence}.{name}" for name in local], table
        if context := among(sequence, IMAGE_CONTEXT_FEATURES):
            table = gland.image_block(contrast(sequence), context)
            yield [f"{sequence}.{name}" for name in context], table
        if among(sequence, [RELATIVE]):
            yield (
                [f"{sequence}.{RELATIVE}"],
                relative_level(resampled(sequence)[plane.mask])[:, None],
            )
        if among(sequence, [SPECKLE]):
            yield [f"{sequence}.{SPECKLE}"], speckle(contrast(sequence), smoother)[:, None]
    for zones in False, True:
        if names := [name for name in excess_names(list(images), zones=zones) if name in wanted]:
            yield names, excess_block(names, contrast, smoother, peripheral if zones else None)


def _side_by_side(blocks: list[tuple[list[str], np.ndarray]]) -> tuple[list[str], np.ndarray]:
    names = [name for block_names, _ in blocks for name in block_names]
    return names, np.hstack([table for _, table in blocks], dtype=np.float32)
