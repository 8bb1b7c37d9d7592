"""The default model as a scikit-learn classifier, for any tables."""

import re
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from prostate_da.adaptation.calibration import SCORED_VOXELS, Scores, calibrate
from prostate_da.adaptation.domains import scale_domains
from prostate_da.adaptation.fitting import adapt
from prostate_da.adaptation.frames import columns_of, in_column_order
from prostate_da.adaptation.likeness import Likeness
from prostate_da.adaptation.samples import Sample
from prostate_da.adaptation.selector import seed_from
from prostate_da.adaptation.settings import FitSettings
from prostate_da.errors import InputError
from prostate_da.transport.inputs import paired_tables
from prostate_da.transport.ranking import RankingWarning

# Rows with no groups are dealt into this many, which then differ only by chance.
_STAND_IN_GROUPS = 30
_BENIGN_WORDS = "normal|healthy|control|ctrl|benign|background|neg|negative|no|false|0"
_SOURCE_ROWS = (
    "These rows look like the source's, but are scaled as the target's, so their probabilities "
    "are wrong. To cross-validate on the source, fit without X_target."
)


class AdaptedClassifier(ClassifierMixin, BaseEstimator):
    """Learn two classes on a source, and predict them on an unlabelled target.

    It scales, ranks, selects, learns and calibrates as `run` does. The greater of the two labels is
    the disease, unless it is a word such as `normal` or `control`. A data-frame column whose name
    ends in `prior_log_odds` is the prior.

    Parameters
    ----------
    k, selection, adaptation, classifier, cancer_rate :
        The settings of those names.
    random_state : int, RandomState or None
        Seeds the draws.

    Attributes
    ----------
    classes_ : the two labels.
    disease_ : the one of them that `cancer_rate` and `threshold_` are for.
    ranking_ : the `Ranking` of the features by stability.
    support_ : whether each column was selected.
    threshold_ : the probability above which a row raises the expected Dice, on source groups.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(600) < 0.2
    >>> X = rng.normal(size=(600, 4)) + 3 * y[:, None]
    >>> target = 10 * X + 50
    >>> AdaptedClassifier().fit(X, y, X_target=target).score(target, y) > 0.95
    True
    """

    __metadata_request__fit: ClassVar = {"X_target": True, "groups": True, "target_groups": True}

    def __init__(
        self,
        *,
        k: int | float | str = "auto",
        selection: str = "balanced",
        adaptation: str = "auto",
        classifier: str = "trees",
        cancer_rate: float | None = None,
        random_state: Any = 0,
    ):
        self.k = k
        self.selection = selection
        self.adaptation = adaptation
        self.classifier = classifier
        self.cancer_rate = cancer_rate
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, X_target: Any = None, groups: Any = None, target_groups: Any = None
    ) -> Self:
        """`groups` and `target_groups` name each row's patient. Without them rows are independent.

        scikit-learn requires that `fit(X, y)` works, so without `X_target` this warns, and adapts
        to `X` itself.
        """
        settings = self._settings()
        values, y = validate_data(self, X, y, ensure_min_samples=2)
        labels = self._binary(y)
        named = X if hasattr(X, "columns") else values
        if X_target is None:
            message = "No X_target was given, so nothing is adapted. Call fit(X, y, X_target=T)."
            warnings.warn(message, RankingWarning, stacklevel=2)
            X_target, target_groups = named, groups
        pair = paired_tables(named, X_target)
        names = pair.feature_names
        source = _sample(pair.source, labels, groups)
        target = _sample(pair.target, np.zeros(len(pair.target), bool), target_groups)

        rng, (source_size, target_size) = settings.rng("sample"), settings.pool_sizes
        pools = source.subset(source_size, rng), target.subset(target_size, rng)
        training = source.subset(
            settings.training_voxels, settings.rng("train"), settings.cancer_share
        )
        adapted = adapt(scale_domains(names, training, *pools, settings), settings)
        patients = np.unique(source.patients)

        def scores_of(patient: int) -> Scores:
            own, classifier = source[source.patients == patient], adapted.for_source(patient, 0)
            return Scores.thinned(
                lambda rows: classifier.log_odds(own.table[rows], names),
                own.labels,
                1,
                SCORED_VOXELS // len(patients),
            )

        calibrated = calibrate(adapted, list(map(scores_of, patients)), settings.cancer_rate)
        for finding in adapted.findings + calibrated.findings:
            warnings.warn(str(finding), RankingWarning, stacklevel=2)

        self.ranking_, self.threshold_ = adapted.ranking, calibrated.threshold
        self.support_ = np.isin(np.arange(len(names)), adapted.selection.columns)
        self._columns = columns_of(X)
        self._likeness = Likeness.of(*(each.table for each in pools))
        self._fitted = names, adapted.classifier, calibrated.calibration
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """For rows of the target."""
        check_is_fitted(self, "support_")
        names, classifier, calibration = self._fitted
        rows = validate_data(self, in_column_order(X, self._columns), reset=False)
        if self._likeness.is_source(rows):
            warnings.warn(_SOURCE_ROWS, RankingWarning, stacklevel=2)
        probability = calibration.probability(classifier.log_odds(rows, names))
        columns = [1 - probability, probability]
        return np.column_stack(columns if self.disease_ == self.classes_[1] else columns[::-1])

    def predict(self, X: Any) -> np.ndarray:
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def _settings(self) -> FitSettings:
        chosen = self.get_params()
        try:
            return FitSettings(seed=seed_from(chosen.pop("random_state")), **chosen)
        except ValidationError as error:
            problem = error.errors()[0]
            message = f"{problem['loc'][0]} is {problem['input']!r}. {problem['msg']}"
            raise InputError(message) from error

    def _binary(self, y: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) != 2:
            count = len(self.classes_)
            raise InputError(f"Only binary classification is supported. y has {count} class(es)")
        self.disease_ = _disease(*self.classes_.tolist())
        return np.asarray(y == self.disease_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _disease(lesser: Any, greater: Any) -> Any:
    def is_benign(label: str, other: str) -> bool:
        pattern = f"(?:{_BENIGN_WORDS})(?![a-z]).*|(?:n|non|not)[ _-]?{re.escape(other)}"
        return bool(re.fullmatch(pattern, label, re.IGNORECASE))

    if not isinstance(lesser, str) or is_benign(lesser, greater):
        return greater
    if is_benign(greater, lesser):
        return lesser
    message = f"{greater!r} is taken for the disease. To settle that, pass y as True and False."
    warnings.warn(message, RankingWarning, stacklevel=4)
    return greater


def _sample(table: np.ndarray, labels: np.ndarray, groups: Any) -> Sample:
    if groups is None:
        groups = np.argsort(np.argsort(labels, kind="stable")) % _STAND_IN_GROUPS
    check_consistent_length(table, groups)
    patients = np.unique(column_or_1d(groups), return_inverse=True)[1]
    return Sample(table, np.zeros(len(table), int), patients, labels)
