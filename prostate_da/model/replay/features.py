"""Features of version 1: images referred to the whole mask, and some that have been retired."""

from collections.abc import Sequence

import numpy as np

from prostate_da.errors import Finding, located
from prostate_da.exams.exam import Anatomy, Exam, ExamFeatures
from prostate_da.exams.features import require_finite
from prostate_da.exams.loading import load_exam
from prostate_da.features.dce import analyse_dce
from prostate_da.features.extract import (
    CURVE_NAMES,
    Block,
    extract_features,
    feature_names,
    in_order,
)
from prostate_da.features.images import WorkingImages
from prostate_da.features.normalise import CONTRAST_LIMIT_SD, standardise
from prostate_da.features.plane import WorkingPlane
from prostate_da.features.previews import previews_of
from prostate_da.features.profile import image_profile
from prostate_da.features.recipe import FeaturePlan, FeatureRecipe
from prostate_da.imaging.resample import resample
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
        anatomy, findings = exam.anatomy, list(exam.findings)
        plane = WorkingPlane(anatomy.mask, anatomy.grid.spacing_mm, recipe.spacing_mm)
        resampled = {name: plane.resample(image) for name, image in exam.images.items()}
        profile = image_profile(resampled, plane.mask)
        on_t2_voxels, blocks = _on_t2_voxels(exam, plan, findings)
        resampled = {name: plane.resample(image) for name, image in on_t2_voxels.items()}
        if correct_bias:
            for name in set(resampled).difference(_FREE_OF_COIL_BIAS):
                resampled[name] = without_coil_bias(resampled[name], plane.mask)
        images = _Version1Images(plane, resampled, recipe.normalise)
        blocks += _retired_blocks(images, anatomy, set(plan.names), findings)
        done = {name for names, _ in blocks for name in names}
        if kept := [name for name in plan.names if name not in done]:
            blocks.append((kept, extract_features(images, kept, normalise=recipe.normalise)))
        table = in_order(blocks, plan.names)
        require_finite(table, plan.names)
        return ExamFeatures(
            anatomy, plan.names, table, profile, exam.b_value, findings, previews_of(images)
        )


def _on_t2_voxels(
    exam: Exam, plan: FeaturePlan, findings: list[Finding]
) -> tuple[dict[str, np.ndarray], list[Block]]:
    """The images and the DCE's curve features, which were found before any resampling."""
    grid, mask = exam.anatomy.grid, exam.anatomy.mask
    images = {name: image for name, image in exam.images.items() if name != "dce"}
    dce = resample(exam.dce, grid, fill=None) if exam.dce else None
    if plan.recipe.register:
        from prostate_da.model.replay.registration import aligned_to_t2  # It loads SimpleITK.

        images, dce = aligned_to_t2(images, dce, mask, grid.spacing_mm, findings)
    if dce is None or exam.dce_times_s is None:
        return images, []
    wanted = not set(CURVE_NAMES).isdisjoint(plan.names)
    images["dce"], curves = analyse_dce(dce, exam.dce_times_s, mask, findings, curves=wanted)
    return images, [] if curves is None else [(CURVE_NAMES, curves)]


class _Version1Images(WorkingImages):
    def __init__(self, plane: WorkingPlane, resampled: dict[str, np.ndarray], normalise: bool):
        super().__init__(plane, resampled)
        self.reference, self._normalise = plane.mask, normalise

    def contrast(self, sequence: str) -> np.ndarray:
        is_normalised = self._normalise and sequence != "adc"
        image = self.standardised(sequence) if is_normalised else self.resampled[sequence]
        values = standardise(image, self.reference)[self.reference]
        return np.clip(values, -CONTRAST_LIMIT_SD, CONTRAST_LIMIT_SD)


def _retired_blocks(
    images: WorkingImages, anatomy: Anatomy, wanted: set[str], findings: list[Finding]
) -> list[Block]:
    plane, smoother, mask = images.plane, images.smoother, anatomy.mask
    working = [
        ([name], relative_level(images.resampled[sequence][plane.mask])[:, None])
        for sequence in images.resampled
        if (name := f"{sequence}.{RELATIVE}") in wanted
    ]
    if (name := f"t2.{SPECKLE}") in wanted:
        working.append(([name], speckle(images.contrast("t2"), smoother)[:, None]))
    plain, zoned = (
        [name for name in excess_names(list(images.resampled), zones=zones) if name in wanted]
        for zones in (False, True)
    )
    if plain:
        working.append((plain, excess_block(plain, images.contrast, smoother, None)))
    blocks = []
    if zoned or ZONE_FEATURE in wanted:
        zones = _zones(anatomy, findings)
        blocks.append(([ZONE_FEATURE], in_peripheral_zone(zones, mask)[:, None]))
        whole_zones = without_gaps(zones, mask, anatomy.grid.spacing_mm)
        peripheral = plane.to_working_rows(in_peripheral_zone(whole_zones, mask))
        if zoned:
            working.append((zoned, excess_block(zoned, images.contrast, smoother, peripheral)))
    return blocks + [(names, plane.blend().of(table)) for names, table in working]


def _zones(anatomy: Anatomy, findings: list[Finding]) -> np.ndarray:
    if anatomy.zones is not None:
        return anatomy.zones
    message = "the model was trained with zones, so they are estimated from the gland's shape"
    remedy = "Fill in the zones column, or train the model again: new models use no zones."
    findings.append(Finding("warning", message, remedy))
    return zones_from_shape(anatomy.mask)
