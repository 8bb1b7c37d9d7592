"""The samples that fitting works on, each standardised by its own scanner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prostate_da.adaptation.affine import AffineMap
from prostate_da.errors import InputError
from prostate_da.model.settings import FitSettings
from prostate_da.store.cache import LabelledExam, StoredExam
from prostate_da.store.sampling import Sample, draw_labelled, draw_unlabelled

POOL_VOXELS = 20_000
_IQR_TO_SD = 1 / 1.349


@dataclass(frozen=True, eq=False)
class Domains:
    """`source` and `target` are drawn without labels, `training` with extra cancer voxels.

    `source_scalings` has an entry for each of `source_exams`. Of the target only features are held.
    """

    names: tuple[str, ...]
    source_exams: Sequence[LabelledExam]
    target_exams: Sequence[StoredExam]
    source: Sample
    training: Sample
    target: Sample
    source_scalings: Sequence[AffineMap]
    target_scaling: AffineMap


def sample_domains(
    source: Sequence[LabelledExam],
    target: Sequence[StoredExam],
    settings: FitSettings,
    scheduler: str | None = None,
) -> Domains:
    _require_both_classes(source)
    rng = np.random.default_rng([settings.seed, 0])
    matching = settings.matching
    source_size = max(POOL_VOXELS, matching.draws * matching.source_voxels)
    target_size = max(POOL_VOXELS, min(matching.draws * matching.target_voxels, 1_000_000))
    source_pool = draw_unlabelled([each.exam for each in source], source_size, rng, scheduler)
    target_pool = draw_unlabelled(target, target_size, rng, scheduler)
    training = draw_labelled(
        source, settings.training_voxels, settings.cancer_share, rng, scheduler
    )

    scanners = np.array([each.exam.scanner for each in source])
    by_scanner = {
        scanner: scaling_of(source_pool.table[scanners[source_pool.exams] == scanner], settings)
        for scanner in set(scanners)
    }
    scalings = [by_scanner[scanner] for scanner in scanners]
    target_scaling = scaling_of(target_pool.table, settings)
    if settings.adaptation == "none":
        target_scaling = scaling_of(source_pool.table, settings)
        scalings = [target_scaling] * len(source)
    return Domains(
        names=target[0].names,
        source_exams=source,
        target_exams=target,
        source=_scaled(source_pool, scalings),
        training=_scaled(training, scalings),
        target=_scaled(target_pool, [target_scaling] * len(target)),
        source_scalings=scalings,
        target_scaling=target_scaling,
    )


def scaling_of(table: np.ndarray, settings: FitSettings) -> AffineMap:
    """Z-scores, or their robust kin, which a scanner's share of cancer moves less."""
    centre, spread = table.mean(axis=0, dtype=float), table.std(axis=0, dtype=float)
    if settings.robust_scaling:
        ordered = np.sort(np.ascontiguousarray(table.T))
        low, median, high = ordered[:, [len(table) // 4, len(table) // 2, 3 * len(table) // 4]].T
        # Quartiles say nothing of a feature that mostly takes one or two values.
        graded = (low < median) & (median < high)
        centre = np.where(graded, median, centre)
        spread = np.where(graded, np.maximum((high - low) * _IQR_TO_SD, spread / 10), spread)
    return AffineMap(centre, np.where(np.ptp(table, axis=0) > 0, spread, 1.0))


def _scaled(sample: Sample, scalings: Sequence[AffineMap]) -> Sample:
    table = np.empty_like(sample.table)
    for exam in np.unique(sample.exams):
        rows = sample.exams == exam
        table[rows] = scalings[exam].apply(sample.table[rows])
    return replace(sample, table=table)


def _require_both_classes(source: Sequence[LabelledExam]) -> None:
    cancer = sum(each.cancer_voxels for each in source)
    voxels = sum(each.exam.voxels for each in source)
    if not 0 < cancer < voxels:
        raise InputError(
            f"{cancer:,} of the {voxels:,} mask voxels of the {len(source)} labelled source exams "
            "are cancer; expected both cancer and benign voxels",
            "Check the source's lesions column, and lesion_labels in the settings.",
        )


def require_no_label_column(domains: Domains) -> None:
    """Labels left among precomputed features would carry the target's labels into its maps."""
    table, labels = domains.training.table, domains.training.labels
    for name, benign, cancer in zip(domains.names, table[~labels].T, table[labels].T, strict=True):
        if np.ptp(benign) == 0 and len(np.unique(cancer)) < 10 and benign[0] not in cancer:
            raise InputError(
                f"the feature {name} is the same as the source's lesion labels",
                "Remove it from the feature files, or name the column `label`.",
            )
