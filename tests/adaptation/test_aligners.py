import numpy as np
import ot
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import zscore
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from prostate_da import InputError, align
from prostate_da.adaptation.aligners import METHODS
from tests.adaptation.builders import shifted_domains

# Importing skada turns on metadata routing for the whole process; the context turns it back.
with sklearn.config_context():
    import skada

every_method = pytest.mark.parametrize("method", METHODS)
# The largest takes the float32 eigensolver, for a few vectors only.
every_shape = pytest.mark.parametrize(
    ("features", "source_rows", "target_rows", "tolerance"),
    [(12, 90, 150, 1e-7), (130, 90, 120, 1e-7), (100, 90, 150, 1e-7), (450, 90, 420, 1e-3)],
)


def aligned(method, source, labels, target):
    alignment = align(method, source, labels, target)
    return alignment.source, alignment.target_map.apply(target)


def by_skada(adapter, source, labels, target):
    rows = adapter.fit_transform(
        np.vstack([zscore(source), zscore(target)]),
        np.concatenate([labels, np.full(len(target), -1)]),
        sample_domain=np.repeat([1, -2], [len(source), len(target)]),
    )
    return rows[: len(source)], rows[len(source) :]


@every_method
def test_every_method_but_none_carries_a_classifier_to_the_target(method):
    source, labels, target, hidden_labels = shifted_domains()
    source, target = aligned(method, source, labels, target)
    accuracy = KNeighborsClassifier(1).fit(source, labels).score(target, hidden_labels)
    assert accuracy < 0.5 if method == "none" else accuracy > 0.95


@every_method
def test_the_target_map_serves_new_rows_in_any_batch(method):
    source, labels, target, hidden_labels = shifted_domains(target_rows=300)
    alignment = align(method, source, labels, target[:150])
    new_rows = alignment.target_map.apply(target[150:])
    one_by_one = np.vstack([alignment.target_map.apply(row[None]) for row in target[150:]])
    np.testing.assert_allclose(one_by_one, new_rows, atol=1e-10)
    classifier = KNeighborsClassifier(1).fit(alignment.source, labels)
    assert method == "none" or classifier.score(new_rows, hidden_labels[150:]) > 0.95


def test_none_standardises_both_by_the_source():
    source, labels, target, _ = shifted_domains()
    ours = aligned("none", source, labels, target)
    np.testing.assert_allclose(ours[0], zscore(source))
    np.testing.assert_allclose(ours[1], (target - source.mean(axis=0)) / source.std(axis=0))


def test_scaling_standardises_each_by_its_own():
    source, labels, target, _ = shifted_domains()
    ours = aligned("scaling", source, labels, target)
    np.testing.assert_allclose(np.vstack(ours), np.vstack([zscore(source), zscore(target)]))


def test_without_rescaling_the_tables_are_only_centred():
    source, labels, target, _ = shifted_domains()
    alignment = align("scaling", source, labels, target, rescale=False)
    np.testing.assert_allclose(alignment.source, source - source.mean(axis=0))
    np.testing.assert_allclose(alignment.target_map.apply(target), target - target.mean(axis=0))


@pytest.mark.parametrize(
    ("method", "transport"),
    [
        ("ot", ot.da.EMDTransport()),
        ("ot2", ot.da.SinkhornTransport(reg_e=2, norm="median")),
        ("ot3", ot.da.SinkhornLpl1Transport(reg_e=2, reg_cl=1, norm="median", max_inner_iter=5000)),
    ],
)
def test_transported_rows_equal_those_of_pot(method, transport):
    source, labels, target, _ = shifted_domains()
    expected = transport.fit_transform(Xs=zscore(source), ys=labels, Xt=zscore(target))
    np.testing.assert_allclose(align(method, source, labels, target).source, expected, atol=1e-3)


def test_exact_transport_equals_skada():
    source, labels, target, _ = shifted_domains()
    expected = by_skada(skada.OTMappingAdapter(), source, labels, target)
    np.testing.assert_allclose(align("ot", source, labels, target).source, expected[0], atol=1e-9)


@every_shape
def test_coral_equals_skada(features, source_rows, target_rows, tolerance):
    source, labels, target, _ = shifted_domains(features, source_rows, target_rows)
    # On z-scores, shrinking by a half gives (covariance + identity) / 2.
    expected = by_skada(skada.CORALAdapter(reg=0.5), source, labels, target)
    ours = aligned("coral", source, labels, target)
    np.testing.assert_allclose(np.vstack(ours), np.vstack(expected), atol=tolerance)


@every_shape
def test_subspace_alignment_equals_skada(features, source_rows, target_rows, tolerance):
    source, labels, target, _ = shifted_domains(features, source_rows, target_rows)
    adapter = skada.SubspaceAlignmentAdapter(n_components=min(80, features))
    expected = by_skada(adapter, source, labels, target)
    ours = aligned("sa", source, labels, target)
    np.testing.assert_allclose(ot.dist(*ours), ot.dist(*expected), rtol=tolerance)


@every_shape
def test_tca_equals_skada_up_to_a_factor(features, source_rows, target_rows, tolerance):
    source, labels, target, _ = shifted_domains(features, source_rows, target_rows)
    adapter = skada.TransferComponentAnalysisAdapter("linear", min(80, features), mu=1.0)
    expected = ot.dist(*by_skada(adapter, source, labels, target))
    ours = ot.dist(*aligned("tca", source, labels, target))
    np.testing.assert_allclose(ours / ours.mean(), expected / expected.mean(), rtol=tolerance)


def test_subspace_alignment_uses_no_axis_that_a_small_target_lacks():
    source, labels, target, _ = shifted_domains(features=40, target_rows=10)
    axes = align("sa", source, labels, target).target_map.matrix
    expected = PCA(9).fit(zscore(target)).components_
    np.testing.assert_allclose(axes @ axes.T, expected.T @ expected, atol=1e-9)


@every_method
def test_a_feature_constant_in_both_tables_changes_nothing(method):
    source, labels, target, _ = shifted_domains()
    expected = ot.dist(*aligned(method, source, labels, target))
    source, target = (np.insert(rows, 3, 0.1, axis=1) for rows in (source, target))
    ours = ot.dist(*aligned(method, source, labels, target))
    np.testing.assert_allclose(ours / ours.mean(), expected / expected.mean(), atol=1e-8)


def test_a_feature_constant_in_the_target_keeps_the_scale_of_the_source():
    source, labels, target, _ = shifted_domains()
    source[:, 0], target[:, 0] = 1000 * source[:, 0], 0.1
    scale = align("scaling", source, labels, target).target_map.scale
    assert scale[0] == pytest.approx(source[:, 0].std())


@every_method
@given(st.integers(1, 6), st.integers(1, 6), st.integers(1, 8), st.integers(0, 99))
def test_tiny_tables_full_of_ties_give_finite_rows(method, sources, targets, features, seed):
    rng = np.random.default_rng(seed)
    source, target = (rng.random((rows, features)) < 0.2 for rows in (sources, targets))
    source, target = aligned(method, source, np.arange(sources) % 2, target)
    assert np.isfinite(np.vstack([source, target])).all()


@every_method
def test_the_inputs_are_left_as_they_were(method):
    source, labels, target, _ = shifted_domains()
    before = np.vstack([source, target])
    aligned(method, source, labels, target)
    np.testing.assert_array_equal(np.vstack([source, target]), before)


def test_an_unknown_method_lists_the_known_ones():
    with pytest.raises(InputError, match=r"'corral'.*ot3, coral"):
        align("corral", np.eye(3), None, np.eye(3))


@pytest.mark.parametrize("labels", [None, [0, 1]])
def test_ot3_refuses_missing_labels(labels):
    with pytest.raises(InputError, match="one label for each of the 3 source rows"):
        align("ot3", np.eye(3), labels, np.eye(3))


@every_method
def test_data_frames_are_matched_by_column_name(method):
    rng = np.random.default_rng(0)
    source, target = (rng.normal(size=(20, 3)) * [1, 10, 100] + shift for shift in (0, 5))
    labels = np.arange(20) % 2
    expected = align(method, source, labels, target).target_map.apply(target)
    source, target = (pd.DataFrame(rows, columns=list("abc")) for rows in (source, target))
    target_map = align(method, source, labels, target[list("cab")]).target_map
    np.testing.assert_allclose(target_map.apply(target[list("bca")]), expected, atol=1e-9)


def test_the_map_refuses_other_features():
    frame = pd.DataFrame(np.eye(3), columns=list("abc"))
    target_map = align("scaling", frame, None, frame).target_map
    with pytest.raises(InputError, match=r"Missing from the target: 'b'.*Unexpected.*'d'"):
        target_map.apply(frame.rename(columns={"b": "d"}))
    with pytest.raises(InputError, match="expected 3 features"):
        target_map.apply(np.ones((5, 1)))


def test_nan_is_refused():
    with pytest.raises(InputError, match="NaN"):
        align("coral", np.eye(3), None, np.full((3, 3), np.nan))
