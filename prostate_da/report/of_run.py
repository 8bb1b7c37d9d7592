"""What a run tells its report, beyond the exams."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from prostate_da.adaptation.selection import HARMLESS_RETAINED
from prostate_da.adaptation.settings import FitSettings
from prostate_da.errors import listed
from prostate_da.features.extract import family_of
from prostate_da.files import write_csv
from prostate_da.model.fit import Fit
from prostate_da.report.content import FeatureShift

_HISTOGRAM_VOXELS = 4000
_SELECTIONS = {
    "balanced": "by OT stability weighed against usefulness on the source",
    "most_stable": "as the most stable by OT",
    "least_stable": "as the least stable by OT",
    "random": "at random",
}


def write_ranking(path: Path, fit: Fit) -> None:
    ranking, selection = fit.adapted.ranking, fit.adapted.selection

    def cell(values: np.ndarray | None, column: int) -> float | None:
        return None if values is None else float(f"{values[column]:.6g}")

    rows = (
        [
            ranking.feature_names[column],
            rank,
            cell(ranking.stability, column),
            cell(ranking.spread if ranking.draws > 1 else None, column),
            column in selection.columns,
            cell(selection.retained, column),
            cell(selection.usefulness, column),
        ]
        for rank, column in enumerate(ranking.order, start=1)
    )
    header = ["feature", "rank", "stability", "spread", "selected", "retained", "usefulness"]
    write_csv(path, header, rows)


def feature_shift(fit: Fit, settings: FitSettings) -> FeatureShift:
    domains, rng = fit.adapted.domains, settings.rng("histogram")
    source, target = (
        each.subset(_HISTOGRAM_VOXELS, rng) for each in (domains.source, domains.target)
    )
    scales = np.array([scaling.scale for scaling in domains.source_scalings])[source.scanners]
    offsets = np.array([scaling.offset for scaling in domains.source_scalings])[source.scanners]
    return FeatureShift(
        names=domains.names,
        families=[family_of(name) for name in domains.names],
        stability=fit.adapted.ranking.stability,
        stability_sd=fit.adapted.ranking.spread,
        selected=np.isin(np.arange(len(domains.names)), fit.adapted.selection.columns),
        coupling=fit.adapted.ranking.coupling,
        chance_limit=HARMLESS_RETAINED,
        usefulness=fit.adapted.selection.usefulness,
        retained=fit.adapted.selection.retained,
        source_sample=source.table * scales + offsets,
        target_sample=target.table * domains.target_scaling.scale + domains.target_scaling.offset,
    )


def pipeline_lines(fit: Fit, settings: FitSettings, also_trained: Sequence[str]) -> list[str]:
    domains, plan = fit.adapted.domains, fit.model.plan
    classifier = fit.model.classifier
    origin = "read from the features column"
    if plan.sequences:
        normalised = ", normalised within each exam" * plan.recipe.normalise
        origin = f"of {', '.join(plan.sequences)} at {plan.recipe.spacing_mm:g} mm{normalised}"
    kept = f"{len(classifier.features)} kept, {_SELECTIONS[settings.selection]}"
    if len(classifier.features) == len(domains.names):
        kept = "all kept"
    calibrated = (
        "calibrated on held-out source patients" if fit.calibrated.confirmed else "not calibrated"
    )
    patients = len(np.unique(domains.training.patients[domains.training.scanners >= 0]))
    labels = "No label of the target was used."
    if also_trained:
        labels = (
            f"The labels of {listed(also_trained)} were used in training, so those patients "
            "count in no figure."
        )
    lines = [
        f"{len(domains.names)} features {origin}; {kept}.",
        f"Adaptation: {settings.adaptation}. {labels}",
        f"Classifier: {settings.classifier}, trained on {len(domains.training):,} voxels of "
        f"{patients} source patients{' and those' * bool(also_trained)}"
        f"{', smoothed' * settings.spatial}, {calibrated}.",
    ]
    if classifier.prior:
        lines.append(
            f"{classifier.prior_share:.0%} of the score is the untrained {classifier.prior}. "
            "Its share falls as the source gains patients with cancer."
        )
    if settings.cancer_rate:
        lines.append(
            f"Probabilities assume {settings.cancer_rate:.1%} cancer, as cancer_rate says."
        )
    elif fit.calibrated.confirmed:
        lines.append(
            f"Probabilities assume the source's {fit.calibrated.source_rate:.1%} of cancer among "
            "gland voxels. For another population, set cancer_rate."
        )
    return lines


def threshold_origin(fit: Fit) -> str:
    if fit.calibrated.confirmed:
        return "It is the operating point with the best expected Dice on held-out source patients."
    return "It is the operating point that gave the best Dice on the source's training patients."
