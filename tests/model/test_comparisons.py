import numpy as np

from prostate_da.adaptation.affine import AffineMap
from prostate_da.adaptation.learners import fit_logistic
from prostate_da.model.comparisons import FeatureCountModels


def test_a_curves_model_scores_extreme_rows_as_its_learner_does():
    scaled = np.random.default_rng(0).standard_cauchy((500, 3))
    scorer = fit_logistic(scaled, scaled[:, 0] > 0, 0)
    models = FeatureCountModels(
        [3], AffineMap(np.full(3, 7), np.full(3, 2)), scorer.weights[:, None]
    )
    expected = scorer.log_odds(scaled) - scorer.bias
    np.testing.assert_allclose(models.scores(7 + 2 * scaled)[0], expected, atol=1e-5)
