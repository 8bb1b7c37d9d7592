"""Features of version 1: images referred to the whole mask, and some that have been retired."""

from collections.abc import Sequence

import numpy as np

from prostate_da.errors import Finding, located
from prostate_da.exams.exam import Anatomy, ExamFeatures
from prostate_da.exams.features import checked_features, registered, scans_of
from prostate_da.exams.loading import load_exam
from prostate_da.features.extract import (
    CURVE_NAMES,
    Block,
    extract_features,
    feature_names,
    in_order,
)
from prostate_da.features.images import Scans, WorkingImages
from prostate_da.features.normalise import CONTRAST_LIMIT_SD, standardise
from prostate_da.features.profile import image_profile
from prostate_da.features.recipe import FeaturePlan, FeatureRecipe
from prostate_da.manifest.records import ExamRecord
from prostate_da.model.replay.appearance import RELATIVE, SPECKLE, relative_level, speckle
from prostate_da.model.replay.coil_bias import without_coil_bias
from prostate_da.model.replay.excess import excess_block, excess_names
from prostate_da.model.replay.zones import (
    ZONE_FEATURE,
    in_peripheral_zone,
    without_gaps,
    zones_from_shape,
)

# Ratios of signals, in which the coil's gain cancels.
_FREE_OF_COIL_BIAS = ("adc", "dce")


def version_1_names(sequences: Sequence[str], recipe: FeatureRecipe) -> list[str]:
    return [
        *feature_names(sequences, recipe),
        *(f"{sequence}.{RELATIVE}" for sequence in sequences),
        *excess_names(sequences, zones=False),
        *excess_names(sequences, zones=True),
        f"t2.{SPECKLE}",
        ZONE_FEATURE,
    ]


def version_1_features(
    record: ExamRecord, plan: FeaturePlan, *, correct_bias: bool
) -> ExamFeatures:
    with located(case=record.case):
        exam, recipe = load_exam(record, plan.sequences), plan.recipe
        findings: list[Finding] = []
        scans = registered(exam, findings) if recipe.register else scans_of(exam)
        images = _Version1Images(scans, plan, correct_bias)
        images.findings += findings
        blocks = _retired_blocks(images, exam.anatomy, set(plan.names))
        retired = {name for names, _ in blocks for name in names}
        if kept := [name for name in plan.names if name not in retired]:
            blocks.append((kept, extract_features(images, kept, normalise=recipe.normalise)))
        profile = image_profile(WorkingImages(scans_of(exam), recipe.spacing_mm))
        table = in_order(blocks, plan.names)
        return checked_features(exam, plan.names, table, profile, images)


class _Version1Images(WorkingImages):
    def __init__(self, scans: Scans, plan: FeaturePlan, correct_bias: bool):
        curves = not set(CURVE_NAMES).isdisjoint(plan.names)
        super().__init__(scans, plan.recipe.spacing_mm, curves=curves)
        self.reference = self.plane.mask
        self._normalise, self._correct_bias = plan.recipe.normalise, correct_bias

    def resampled(self, sequence: str) -> np.ndarray:
        image = super().resampled(sequence)
        if self._correct_bias and sequence not in _FREE_OF_COIL_BIAS:
            return self._once("flat", sequence, lambda: without_coil_bias(image, self.reference))
        return image

    def contrast(self, sequence: str) -> np.ndarray:
        prepared = self.standardised if self._normalise and sequence != "adc" else self.resampled
        values = standardise(prepared(sequence), self.reference)[self.reference]
        return np.clip(values, -CONTRAST_LIMIT_SD, CONTRAST_LIMIT_SD)


def _retired_blocks(images: WorkingImages, anatomy: Anatomy, wanted: set[str]) -> list[Block]:
    plane, smoother, mask = images.plane, images.smoother, anatomy.mask
    working = [
        ([name], relative_level(images.resampled(sequence)[plane.mask])[:, None])
        for sequence in images.sequences
        if (name := f"{sequence}.{RELATIVE}") in wanted
    ]
    if (name := f"t2.{SPECKLE}") in wanted:
        working.append(([name], speckle(images.contrast("t2"), smoother)[:, None]))
    plain, zoned = (
        [name for name in excess_names(images.sequences, zones=zones) if name in wanted]
        for zones in (False, True)
    )
    if plain:
        working.append((plain, excess_block(plain, images.contrast, smoother, None)))
    blocks = []
    if zoned or ZONE_FEATURE in wanted:
        zones = _zones(anatomy, images.findings)
        blocks.append(([ZONE_FEATURE], in_peripheral_zone(zones, mask)[:, None]))
        whole_zones = without_gaps(zones, mask, anatomy.grid.spacing_mm)
        peripheral = plane.to_working_rows(in_peripheral_zone(whole_zones, mask))
        if zoned:
            working.append((zoned, excess_block(zoned, images.contrast, smoother, peripheral)))
    return blocks + [(names, plane.to_exam_rows(table)) for names, table in working]


def _zones(anatomy: Anatomy, findings: list[Finding]) -> np.ndarray:
    if anatomy.zones is not None:
        return anatomy.zones
    message = "the model was trained with zones, so they are estimated from the gland's shape"
    remedy = "Fill in the zones column, or train the model again: new models use no zones."
    findings.append(Finding("warning", message, remedy))
    return zones_from_shape(anatomy.mask)
