import numpy as np
import pandas as pd
import pytest
from neuroCombat import neuroCombat
from scipy.stats import zscore

from prostate_da import align
from prostate_da.adaptation.combat import combat


def scanners(rows):
    rng = np.random.default_rng(0)
    source = rng.normal(size=(40, 12)) * rng.uniform(1, 9, 12) + rng.normal(0, 20, 12)
    return source, source[:rows] * rng.uniform(0.5, 2, 12) + rng.normal(3, 2, (rows, 12))


@pytest.mark.parametrize("rows", [6, 40])
def test_it_agrees_with_neurocombat(rows, monkeypatch):
    monkeypatch.setattr(np, "int", int, raising=False)  # It predates NumPy 1.24.
    source, target = scanners(rows)
    batches = pd.DataFrame({"batch": [1] * len(source) + [2] * rows})
    both = neuroCombat(np.vstack([source, target]).T, batches, "batch", ref_batch=1)["data"].T
    np.testing.assert_allclose(combat(source, target).apply(target), both[len(source) :], atol=2e-3)


def test_align_harmonises_a_new_row_as_it_would_in_the_batch():
    source, target = scanners(6)
    alignment = align("combat", source, None, target)
    expected = (combat(source, target).apply(target) - source.mean(axis=0)) / source.std(axis=0)
    np.testing.assert_allclose(alignment.source, zscore(source))
    np.testing.assert_allclose(alignment.target_map.apply(target[3:4]), expected[3:4])
    assert not np.allclose(expected, zscore(target), atol=0.05)


def test_a_constant_feature_is_only_centred():
    source, target = scanners(20)
    source[:, 0], target[:, 0] = 2, 5
    np.testing.assert_allclose(combat(source, target).apply(target)[:, 0], 2)
