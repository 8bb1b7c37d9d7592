"""The paper's feature selection as a scikit-learn selector."""

import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from prostate_da.adaptation.frames import columns_of, in_column_order
from prostate_da.errors import InputError
from prostate_da.transport.ranking import RankingWarning, rank_features


class OTFeatureSelector(SelectorMixin, BaseEstimator):
    """Keep the features that are most stable between a source and an unlabelled target.

    Parameters
    ----------
    n_features : int or None
        How many to keep. None keeps half, rounded up.
    draws, draw_size : int
        As in `rank_features`. By default all rows are matched once.
    random_state : int, RandomState or None
        Seeds the draws.

    Attributes
    ----------
    scores_ : the stability of each feature; higher is more stable.
    order_ : column positions, most stable first.
    ranking_ : the whole `Ranking`, with the coupling and the SD of the scores over the draws.

    Notes
    -----
    Earlier steps of a pipeline do not transform the target. Unless they only scale each feature,
    turn metadata routing on and use `Pipeline(..., transform_input=["X_target"])`. With routing,
    which importing skada turns on, pass `X_target=target` with no step name.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> source = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 6))
    >>> target = source.copy()
    >>> target[:, 4] = rng.normal(size=200)
    >>> OTFeatureSelector(n_features=5).fit(source, X_target=target).get_support(indices=True)
    array([0, 1, 2, 3, 5])
    """

    # With metadata routing on, X_target reaches fit with no call to set_fit_request.
    __metadata_request__fit: ClassVar = {"X_target": True}

    def __init__(
        self,
        n_features: int | None = None,
        *,
        draws: int = 1,
        draw_size: int | None = None,
        random_state: Any = 0,
    ):
        self.n_features = n_features
        self.draws = draws
        self.draw_size = draw_size
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, X_target: Any = None) -> Self:
        """Rank the columns of `X` against those of `X_target`. `y` is not used.

        Two data frames are matched by column name. scikit-learn requires that `fit(X, y)` works,
        so without `X_target` this warns, and ranks `X` against itself.
        """
        values = validate_data(self, X, ensure_min_samples=2)
        self._count = self._count_to_keep(values.shape[1])
        source = X if hasattr(X, "columns") else values
        if X_target is None:
            warnings.warn(
                "No X_target was given, so the selection says nothing about shift. Call "
                "fit(X, X_target=T), or pipeline.fit(X, y, <step name>__X_target=T).",
                RankingWarning,
                stacklevel=2,
            )
            X_target = source
        self.ranking_ = rank_features(
            source,
            X_target,
            draws=self.draws,
            draw_size=self.draw_size,
            seed=seed_from(self.random_state),
        )
        self.scores_ = self.ranking_.stability
        self.order_ = self.ranking_.order
        self._columns = columns_of(X)
        return self

    def transform(self, X: Any) -> Any:
        """The selected columns, in the order of those that it was fitted on."""
        check_is_fitted(self, "order_")
        return super().transform(in_column_order(X, self._columns))

    def _count_to_keep(self, available: int) -> int:
        if self.n_features is None:
            return (available + 1) // 2
        if not isinstance(self.n_features, Integral) or self.n_features < 1:
            raise InputError(
                f"n_features is {self.n_features!r}; expected None or a whole number of at least 1"
            )
        if self.n_features > available:
            message = f"n_features is {self.n_features}, but X has {available}: all are kept."
            warnings.warn(message, RankingWarning, stacklevel=3)
        return int(self.n_features)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "order_")
        return np.isin(np.arange(len(self.order_)), self.order_[: self._count])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def seed_from(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
