"""Fitting the learners with scikit-learn, and turning them into plain arrays."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeRegressor

from prostate_da.adaptation.scorer import Scorer, add_leaves, sigmoid

LIMIT_IN_SD = 4.0  # An artefact must not outvote the other features.
# The paper does not clip. No z-score of its samples reaches this, but a tail scaled by quartiles
# can, and then stalls the solver.
SVM_LIMIT_IN_SD = 1000.0
# Voxels of one patient are near copies, so a sample of any size counts as this many.
EFFECTIVE_VOXELS = 30
# Many small steps by shallow trees, each on a fresh subsample, as is usual against overfitting.
TREES = 150
TREE_DEPTH = 5
ROWS_A_TREE = 4000
SPLITS_TRIED = 10
LEAST_ROWS_A_LEAF = 20
LEARNING_RATE = 0.1
LINEAR_HEAD_START = 0.6  # The linear model is weakened, to leave the trees something to fit.
_LEAST_CURVATURE = 0.02  # It bounds the Newton step of a voxel that is confidently wrong.


def fit_svm(rows: np.ndarray, labels: np.ndarray, seed: int) -> Scorer:
    fitted = LinearSVC(dual=False, random_state=seed)
    fitted.fit(np.clip(rows, -SVM_LIMIT_IN_SD, SVM_LIMIT_IN_SD), labels)
    return Scorer.linear(fitted.coef_[0], fitted.intercept_[0], SVM_LIMIT_IN_SD)


def fit_logistic(rows: np.ndarray, labels: np.ndarray, seed: int) -> Scorer:
    penalty = len(rows) / EFFECTIVE_VOXELS
    fitted = LogisticRegression(alpha=penalty, solver="newton-cholesky", tol=1e-3)
    fitted.fit(np.clip(rows, -LIMIT_IN_SD, LIMIT_IN_SD), labels)
    return Scorer.linear(fitted.coef_[0], fitted.intercept_[0], LIMIT_IN_SD)


def fit_trees(rows: np.ndarray, labels: np.ndarray, seed: int) -> Scorer:
    """Gradient boosting of trees with random thresholds, from a weakened linear model.

    Trees that search for their thresholds learn the few source patients by heart.
    """
    rows = np.ascontiguousarray(np.clip(rows, -LIMIT_IN_SD, LIMIT_IN_SD), dtype=np.float32)
    linear = fit_logistic(rows, labels, seed).rescaled(LINEAR_HEAD_START)
    log_odds, columns = linear.log_odds(rows), np.ascontiguousarray(rows.T)
    rng = np.random.RandomState(seed)
    trees = []
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for _ in range(TREES):
            drawn = rng.randint(len(rows), size=min(ROWS_A_TREE, len(rows)))
            probability = sigmoid(log_odds[drawn])
            curvature = probability * (1 - probability) + _LEAST_CURVATURE
            newton_steps = LEARNING_RATE * (labels[drawn] - probability) / curvature
            tree = ExtraTreeRegressor(
                max_depth=TREE_DEPTH,
                max_features=min(SPLITS_TRIED, rows.shape[1]),
                min_samples_leaf=LEAST_ROWS_A_LEAF,
                random_state=rng,
            ).fit(rows.take(drawn, axis=0), newton_steps, curvature, check_input=False)
            trees.append(_complete_tree(tree.tree_))
            add_leaves(columns, *(part[None] for part in trees[-1]), log_odds)
    features, thresholds, leaves = map(np.stack, zip(*trees, strict=True))
    return replace(linear, split_features=features, thresholds=thresholds, leaves=leaves)


LEARNERS: dict[str, Callable[[np.ndarray, np.ndarray, int], Scorer]] = {
    "trees": fit_trees,
    "logistic": fit_logistic,
    "svm": fit_svm,
}


def _complete_tree(tree: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, thresholds and leaves of a full-depth tree, in which an early leaf repeats."""
    children = np.column_stack([tree.children_left, tree.children_right])
    children = np.where(children < 0, np.arange(len(children))[:, None], children)
    levels = [np.array([0])]
    for _ in range(TREE_DEPTH):
        levels.append(children[levels[-1]].ravel())
    splits = np.concatenate(levels[:-1])
    features = np.maximum(tree.feature[splits], 0).astype(np.uint32)
    return features, tree.threshold[splits].astype(np.float32), tree.value[levels[-1], 0, 0]
