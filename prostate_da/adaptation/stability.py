"""The optimal-transport ranking of the features, over several draws of voxels."""

from dataclasses import replace

import numpy as np

from prostate_da.adaptation.domains import Domains
from prostate_da.adaptation.samples import Sample
from prostate_da.adaptation.settings import FitSettings
from prostate_da.adaptation.threads import map_on_threads
from prostate_da.transport.geometry import standardise
from prostate_da.transport.matching import match_standardised
from prostate_da.transport.ranking import Ranking, average_rankings, rank_matched


def rank_by_stability(domains: Domains, settings: FitSettings) -> Ranking:
    rng = settings.rng("rank")
    matching = settings.matching
    source = domains.source if matching.cancer_share is None else domains.training
    pairs = [
        (
            source.subset(matching.source_voxels, rng, matching.cancer_share),
            domains.target.subset(matching.target_voxels, rng),
        )
        for _ in range(matching.draws)
    ]
    return replace(_rank_draws(pairs), feature_names=domains.names)


def retained_stability(domains: Domains, ranking: Ranking, settings: FitSettings) -> np.ndarray:
    """Each feature's stability, as a share of what it has between two halves of the source.

    Features with many near twins score low even with no change of scanner. This share does not.
    """
    rng = settings.rng("halve")
    source, matching = domains.source, settings.matching
    patients = np.unique(source.patients, return_inverse=True)[1]
    groups = patients if patients.any() else np.arange(len(source))
    pairs = []
    for _ in range(matching.draws):
        first = rng.permutation(groups.max() + 1)[groups] % 2 == 0
        halves = source[first], source[~first]
        pairs.append(
            (
                halves[0].subset(matching.source_voxels, rng),
                halves[1].subset(matching.target_voxels, rng),
            )
        )
    within_source = _rank_draws(pairs).stability
    return ranking.stability / np.where(within_source > 0, within_source, np.inf)


def _rank_draws(pairs: list[tuple[Sample, Sample]]) -> Ranking:
    return average_rankings(map_on_threads(_rank_draw, pairs))


def _rank_draw(pair: tuple[Sample, Sample]) -> Ranking:
    source, target = (standardise(sample.table) for sample in pair)
    source_rows, target_rows = match_standardised(source, target)
    return rank_matched(source[source_rows], target[target_rows])
