"""What a run tells its report, beyond the exams."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from prostate_da.config import Settings
from prostate_da.features.extract import family_of
from prostate_da.files import write_csv
from prostate_da.model.comparisons import ORDERS
from prostate_da.model.fit import Fit
from prostate_da.report.content import FeatureCountCurves, FeatureShift

_HISTOGRAM_VOXELS = 4000
_SELECTIONS = {
    "balanced": "by OT stability weighed against usefulness on the source",
    "most_stable": "as the most stable by OT",
    "least_stable": "as the least stable by OT",
    "random": "at random",
}


def write_ranking(path: Path, fit: Fit) -> None:
    ranking, selection = fit.ranking, fit.selection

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


def feature_shift(fit: Fit, settings: Settings) -> FeatureShift:
    domains, rng = fit.domains, np.random.default_rng([settings.seed, 5])
    source, target = (
        each.subset(_HISTOGRAM_VOXELS, rng) for each in (domains.source, domains.target)
    )
    scales = np.array([scaling.scale for scaling in domains.source_scalings])[source.exams]
    offsets = np.array([scaling.offset for scaling in domains.source_scalings])[source.exams]
    return FeatureShift(
        names=domains.names,
        families=[family_of(name) for name in domains.names],
        stability=fit.ranking.stability,
        stability_sd=fit.ranking.spread,
        selected=np.isin(np.arange(len(domains.names)), fit.selection.columns),
        coupling=fit.ranking.coupling,
        usefulness=fit.selection.usefulness,
        retained=fit.selection.retained,
        source_sample=source.table * scales + offsets,
        target_sample=target.table * domains.target_scaling.scale + domains.target_scaling.offset,
    )


def feature_count_curves(
    ks: Sequence[int], aucs: Mapping[str, list[np.ndarray]]
) -> FeatureCountCurves:
    """`aucs` has, for each patient, the AUCs of each exam that has both classes."""
    mean = np.mean([np.mean(exams, axis=0) for exams in aucs.values()], axis=0)
    return FeatureCountCurves(ks, *mean.reshape(len(ORDERS), -1).tolist())


def pipeline_lines(fit: Fit, settings: Settings) -> list[str]:
    domains, plan = fit.domains, fit.model.plan
    origin = "read from the features column"
    if plan.sequences:
        normalised = ", normalised within each exam" * plan.recipe.normalise
        origin = f"of {', '.join(plan.sequences)} at {plan.recipe.spacing_mm:g} mm{normalised}"
    kept = f"{len(plan.names)} kept, {_SELECTIONS[settings.selection]}"
    if len(plan.names) == len(domains.names):
        kept = "all kept"
    calibrated = "calibrated on held-out source patients" if fit.calibrated else "not calibrated"
    lines = [
        f"{len(domains.names)} features {origin}; {kept}.",
        f"Adaptation: {settings.adaptation}. No label of the target was used.",
        f"Classifier: {settings.classifier}, trained on {len(domains.training):,} voxels of "
        f"{len(domains.source_exams)} source exams{', smoothed' * settings.spatial}, {calibrated}.",
    ]
    if fit.model.atlas_step:
        more = len(fit.model.whole_plan.names) - len(plan.names)
        scanner = "source" if settings.adaptation == "none" else "target"
        lines.append(
            f"Each exam is compared with an atlas of the {scanner}'s benign tissue"
            + f", which reads {more} more features" * bool(more)
            + "."
        )
    return lines


def threshold_origin(fit: Fit) -> str:
    patients = "held-out source patients" if fit.calibrated else "the source's training patients"
    return f"It is the operating point that gave the best Dice on {patients}."
