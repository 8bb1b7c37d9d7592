import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

from prostate_da import AdaptedClassifier, InputError, OTFeatureSelector
from prostate_da.adaptation import learners


def patients(seed, rate, count=20, rows=150):
    """Four features show the disease, and four do not. Each patient has levels of their own."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), rows)
    labels = rng.random(len(groups)) < rate
    table = rng.normal(size=(len(groups), 8)) + rng.normal(0, 0.2, (count, 8))[groups]
    table[:, :4] += 1.5 * labels[:, None]
    return table, labels, groups


def fitted(target, target_groups, **settings):
    table, labels, groups = patients(0, 0.1)
    model = AdaptedClassifier(**{"classifier": "logistic"} | settings)
    return model.fit(table, labels, X_target=target, groups=groups, target_groups=target_groups)


def test_it_passes_scikit_learns_own_checks(monkeypatch):
    monkeypatch.setattr(learners, "TREES", 3)
    with warnings.catch_warnings(action="ignore"):
        check_estimator(AdaptedClassifier(k="all"), on_skip=None)


def test_a_change_of_units_is_undone_and_probabilities_stay_calibrated():
    table, labels, groups = patients(1, 0.1)
    target = table * np.geomspace(0.01, 100, 8) + 500
    probability = fitted(target, groups, classifier="trees").predict_proba(target)[:, 1]
    assert roc_auc_score(labels, probability) > 0.97
    assert probability.mean() == pytest.approx(0.1, rel=0.25)
    unadapted = fitted(target, groups, adaptation="none").predict_proba(target)[:, 1]
    assert roc_auc_score(labels, unadapted) < 0.6


@pytest.mark.parametrize(("rate", "count"), [(0, 20), (0.45, 20), (0.45, 1)])
def test_disease_in_the_target_is_not_taken_for_a_change_of_scanner(rate, count):
    target, _, groups = patients(1, rate, count, 3000 // count)
    table, labels, _ = patients(2, 0.1)
    usual = fitted(table, None).predict(table[labels]).mean()
    assert fitted(target, groups).predict(table[labels]).mean() == pytest.approx(usual, abs=0.05)


def test_a_prior_column_has_the_share_of_thirty_patients():
    table, labels, groups = patients(0, 0.1, count=10)
    frame = pd.DataFrame(table).add_prefix("x").assign(prior_log_odds=3.0 * table[:, 0])
    model = AdaptedClassifier(classifier="logistic").fit(frame, labels, frame, groups)
    assert model._fitted[1].prior_share == 0.75
    frame["prior_log_odds"] *= -1
    with pytest.warns(UserWarning, match="not used as a prior"):
        assert model.fit(frame, labels, frame, groups)._fitted[1].prior is None


@pytest.mark.parametrize("names", [list("abcdefgh"), list(range(8))])
def test_data_frames_are_matched_by_name(names):
    table, labels, groups = patients(0, 0.1)
    source, target = (pd.DataFrame(t, columns=names) for t in (table, 3 * patients(1, 0.1)[0]))
    model, turned = AdaptedClassifier(classifier="logistic"), target.iloc[:, ::-1]
    expected = model.fit(source, labels, target, groups).predict_proba(target)
    found = model.fit(source, labels, turned, groups).predict_proba(turned)
    np.testing.assert_array_equal(found, expected)
    selector = OTFeatureSelector(3).fit(source[:200], X_target=turned[:200])
    np.testing.assert_array_equal(selector.transform(turned), selector.transform(target))


def test_rows_of_the_source_are_told_from_any_rows_of_the_target():
    table, labels, groups = patients(1, 0.1)
    model = fitted(table - 1.7, groups)
    with pytest.warns(UserWarning, match="look like the source's"):
        model.predict_proba(table[:150])
    with warnings.catch_warnings(action="error"):
        model.predict_proba(table[labels] - 1.7)


@pytest.mark.parametrize("benign", ["benign", "normal", "no cancer", "non-cancer", "control"])
def test_a_label_that_means_benign_is_not_the_disease(benign):
    table, labels, groups = patients(0, 0.1)
    model = AdaptedClassifier(classifier="logistic", cancer_rate=0.1)
    expected = model.fit(table, labels, table, groups).predict_proba(table)[:, 1]
    model.fit(table, np.where(labels, "cancer", benign), table, groups)
    found = model.predict_proba(table)[:, model.classes_.tolist().index("cancer")]
    np.testing.assert_array_equal(found, expected)


def test_a_guess_at_the_disease_is_told():
    table, labels, groups = patients(0, 0.1, count=6)
    model = AdaptedClassifier(classifier="logistic")
    with pytest.warns(UserWarning, match="'nonresponder' is taken for the disease"):
        model.fit(table, np.where(labels, "nonresponder", "CR"), table, groups)
    assert model.disease_ == "nonresponder"


def test_a_bad_setting_is_named():
    with pytest.raises(InputError, match="classifier is 'forest'"):
        fitted(*patients(1, 0.1)[::2], classifier="forest")
