import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeRegressor

from prostate_da.adaptation import learners
from prostate_da.adaptation.scorer import Scorer


def problem(rule, seed, rows=3000):
    table = np.random.default_rng(seed).normal(size=(rows, 6)).astype(np.float32)
    return table, rule(table)


@pytest.mark.parametrize("name", learners.LEARNERS)
def test_every_classifier_learns_a_linear_rule(name):
    train, test = (problem(lambda x: x[:, 0] - x[:, 3] > 0.5, seed) for seed in (0, 1))
    scorer = learners.LEARNERS[name](*train, 0)
    assert roc_auc_score(test[1], scorer.log_odds(test[0])) > 0.99


@pytest.mark.parametrize("name", learners.LEARNERS)
def test_a_feature_with_an_extreme_tail_does_not_drown_the_others(name):
    train, test = (problem(lambda x: x[:, 0] > 0.5, seed) for seed in (0, 1))
    for table, _ in train, test:
        table[:, 1] = np.exp(15 * table[:, 1])
    scorer = learners.LEARNERS[name](*train, 0)
    assert roc_auc_score(test[1], scorer.log_odds(test[0])) > 0.99


def test_trees_learn_what_no_linear_model_can():
    train, test = (problem(lambda x: x[:, 0] * x[:, 1] > 0, seed) for seed in (0, 1))
    assert roc_auc_score(test[1], learners.fit_trees(*train, 0).log_odds(test[0])) > 0.97


@pytest.mark.parametrize("least_rows", [1, 400, 5000])
def test_a_stored_tree_predicts_as_scikit_learn_does(least_rows):
    table, values = problem(lambda x: np.sin(x).sum(axis=1), 0)
    tree = ExtraTreeRegressor(
        max_depth=learners.TREE_DEPTH, min_samples_leaf=least_rows, random_state=0
    )
    parts = learners._complete_tree(tree.fit(table, values).tree_)
    scorer = Scorer(np.zeros(6), 0.0, None, *(part[None] for part in parts))
    np.testing.assert_allclose(scorer.log_odds(table[:1001]), tree.predict(table[:1001]))


def test_the_stored_svm_scores_as_scikit_learn_does():
    table, labels = problem(lambda x: x[:, 0] + x[:, 1] ** 2 > 1, 0)
    expected = LinearSVC(dual=False).fit(table, labels).decision_function(10 * table)
    found = learners.fit_svm(table, labels, 0).log_odds(10 * table)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_tree_that_reads_past_the_features_is_refused():
    with pytest.raises(ValueError, match="do not fit"):
        Scorer(np.zeros(2), 0.0, None, np.array([[2]]), np.zeros((1, 1)), np.zeros((1, 2)))
