"""From scaled samples to a classifier for the target: rank, select, learn, align."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.metrics import roc_auc_score

from prostate_da.adaptation.aligners import align
from prostate_da.adaptation.classifier import Classifier
from prostate_da.adaptation.domains import Domains
from prostate_da.adaptation.learners import LEARNERS
from prostate_da.adaptation.samples import Sample
from prostate_da.adaptation.scorer import Scorer
from prostate_da.adaptation.selection import Selection, select
from prostate_da.adaptation.settings import FitSettings
from prostate_da.adaptation.stability import rank_by_stability
from prostate_da.adaptation.threads import map_on_threads
from prostate_da.errors import Finding
from prostate_da.transport.matching import match_samples
from prostate_da.transport.ranking import Ranking

PRIOR_SUFFIX = "prior_log_odds"
# The prior weighs as much as this many patients with cancer. Fewer teach their own quirks.
PRIOR_PATIENTS = 30
LEAST_PRIOR_AUC = 0.6  # Below it on the source, the prior is about another task.
FOLDS = 3
# Couplings and kernels grow with the square of these.
ALIGNED_VOXELS, MATCHED_POOL_VOXELS = 3000, 50_000
_ONLY_SCALED = ("auto", "none", "scaling", "combat")


@dataclass(frozen=True, eq=False)
class Adapted:
    """`classifier` is for the target. `by_fold` is empty if no source patient could be held out."""

    domains: Domains
    ranking: Ranking
    selection: Selection
    classifier: Classifier
    by_fold: list[Scorer]
    patient_folds: dict[int, int]
    source_scorer: Scorer
    findings: list[Finding]

    def for_source(self, patient: int, scanner: int) -> Classifier:
        """The classifier for a source patient, which has not seen them if that can be."""
        fold = self.patient_folds.get(patient)
        scorer = self.source_scorer if fold is None else self.by_fold[fold]
        scaling = self.domains.source_scalings[scanner].of_columns(self.selection.columns)
        return replace(self.classifier, scaling=scaling, scorer=scorer)


def adapt(domains: Domains, settings: FitSettings, ranking: Ranking | None = None) -> Adapted:
    """`ranking` saves ranking the same domains again."""
    ranking = ranking or rank_by_stability(domains, settings)
    selection = select(domains, ranking, settings)
    columns, training = selection.columns, domains.training
    table, folds = training.table.take(columns, axis=1), _patient_folds(training)
    row_folds = np.array([folds.get(patient, -1) for patient in training.patients.tolist()])

    def learn_without(fold: int | None) -> Scorer:
        rows = row_folds != fold
        return LEARNERS[settings.classifier](table[rows], training.labels[rows], settings.seed)

    scorer, *by_fold = map_on_threads(learn_without, [None, *sorted(set(folds.values()))])
    findings = list(ranking.findings)
    classifier = Classifier(
        tuple(domains.names[column] for column in columns),
        domains.target_scaling.of_columns(columns),
        scorer,
        *_prior(domains, findings),
    )
    if settings.adaptation not in _ONLY_SCALED:
        classifier = _aligned(classifier, domains, columns, settings)
    return Adapted(domains, ranking, selection, classifier, by_fold, folds, scorer, findings)


def _patient_folds(training: Sample) -> dict[int, int]:
    """Patients with cancer are dealt out first. Empty unless every fold gets one."""
    patients, rows = np.unique(training.patients, return_inverse=True)
    cancer = np.bincount(rows, training.labels)
    folds = np.argsort(np.argsort(-cancer, kind="stable")) % FOLDS
    if np.count_nonzero(cancer) < FOLDS or len(set(folds[rows[~training.labels]])) < 2:
        return {}
    return dict(zip(patients.tolist(), folds.tolist(), strict=True))


def _prior(domains: Domains, findings: list[Finding]) -> tuple[str | None, float]:
    """The column of prior log-odds, and its share of the score."""
    training = domains.training
    name = next((name for name in domains.names if name.endswith(PRIOR_SUFFIX)), None)
    if name is None:
        return None, 0.0
    auc = roc_auc_score(training.labels, training.table[:, domains.names.index(name)])
    if auc < LEAST_PRIOR_AUC:
        message = f"{name} has an AUC of only {auc:.2f} on the source, so it is not used as a prior"
        findings.append(Finding("warning", message, "Check the source's images and labels."))
        return None, 0.0
    return name, PRIOR_PATIENTS / (PRIOR_PATIENTS + training.patients_with_cancer)


def _aligned(
    scaled: Classifier, domains: Domains, columns: np.ndarray, settings: FitSettings
) -> Classifier:
    """Learnt again, from source voxels aligned with the target voxels that they match."""
    rng = settings.rng("align")
    source = domains.training.subset(ALIGNED_VOXELS, rng, settings.cancer_share)
    pool = domains.whole_target.subset(MATCHED_POOL_VOXELS, rng).table.take(columns, axis=1)
    source_table = source.table.take(columns, axis=1)
    target_rows = match_samples(source_table, pool)[1]
    alignment = align(settings.adaptation, source_table, source.labels, pool[target_rows])
    scorer = LEARNERS[settings.classifier](alignment.source, source.labels, settings.seed)

    # Held-out source patients cannot be moved by a coupling, so the calibration is that of the
    # scaled classifier. It applies once the scores have the same mean and SD on the target.
    scores, wanted = scorer.log_odds(alignment.target_map.apply(pool)), scaled.scorer.log_odds(pool)
    stretch = wanted.std() / (scores.std() or 1)
    scorer = scorer.rescaled(stretch, wanted.mean() - stretch * scores.mean())
    return replace(scaled, scaling=scaled.scaling.then(alignment.target_map), scorer=scorer)
