"""The atlas step in whole runs, on the smallest simulated cohort that has one."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

import prostate_da
from prostate_da.config import load_settings
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.writing import write_manifest
from prostate_da.model import held_out
from prostate_da.model.file import load_model, save_model

QUICK = {
    "matching": {"draws": 1, "source_voxels": 300, "target_voxels": 300},
    "classifier": "logistic",
    "comparisons": False,
}
PAIR = {"source": "1.5T", "target": "3T"}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return prostate_da.simulate(tmp_path_factory.mktemp("cohort"), seed=5, exams=(14, 8))


@pytest.fixture(scope="module")
def experiment(manifest):
    return prostate_da.Experiment(manifest, **PAIR)


@pytest.fixture(scope="module")
def result(manifest, tmp_path_factory):
    return prostate_da.run(manifest, **PAIR, out=tmp_path_factory.mktemp("run"), config=QUICK)


def fit(experiment, **changes):
    settings = load_settings(QUICK | changes)
    return experiment._stored_study(settings).fit(settings)


def test_the_step_is_more_accurate_and_keeps_the_mean_probability(experiment):
    # With one k, both have the same classifier.
    on, off = (experiment.trial(QUICK | {"k": 40, "atlas": each}) for each in (True, False))
    assert on.features_read > off.features_read == on.features_kept == 40
    on, off = on.figures(), off.figures()
    assert on["auc_pooled"] > off["auc_pooled"] + 0.005
    assert on["brier"] < off["brier"]
    assert on["mean_probability"] == pytest.approx(off["mean_probability"], rel=0.03)


def test_predict_gives_the_maps_of_the_run(manifest, result, tmp_path):
    assert "atlas" in result.pipeline[-1]
    predicted = prostate_da.predict(result.out / "model.pda", manifest, tmp_path, scanner="3T")
    for case, path in result.maps.items():
        assert np.array_equal(nib.load(predicted.maps[case]).dataobj, nib.load(path).dataobj)


def test_the_model_is_the_same_without_the_targets_labels(manifest, result, tmp_path):
    rows = read_manifest(manifest)
    blind = [replace(each, lesions=None, benign=False) for each in rows.of_scanner("3T")]
    write_manifest(tmp_path / "blind.csv", [*reversed(blind), *rows.of_scanner("1.5T")])
    other = prostate_da.run(tmp_path / "blind.csv", **PAIR, out=tmp_path / "out", config=QUICK)
    assert (other.out / "model.pda").read_bytes() == (result.out / "model.pda").read_bytes()


def test_with_no_adaptation_the_atlas_is_the_sources(experiment):
    adapted, unadapted = fit(experiment), fit(experiment, adaptation="none")
    assert unadapted.model.atlas_step.atlas is unadapted.source_atlas
    assert not np.allclose(adapted.model.atlas_step.atlas.precision, adapted.source_atlas.precision)


def test_seven_target_patients_are_too_few(manifest, tmp_path):
    write_manifest(tmp_path / "seven.csv", read_manifest(manifest).exams[:-1])
    assert fit(prostate_da.Experiment(tmp_path / "seven.csv", **PAIR)).model.atlas_step is None


def test_a_large_source_is_surveyed_in_part_at_its_own_cancer_rate(experiment, monkeypatch):
    domains = fit(experiment, atlas=False).domains
    monkeypatch.setattr(held_out, "SURVEYED_EXAMS", 7)
    part, whole = held_out.source_to_survey(domains), domains.source_exams
    means = [np.mean([each.cancer_voxels for each in exams]) for exams in (part, whole)]
    assert len({each.exam.case for each in part}) == 7
    assert means[0] == pytest.approx(means[1], rel=0.25)


def test_a_model_whose_atlas_does_not_fit_its_features_is_refused(result, tmp_path):
    model = load_model(result.out / "model.pda")
    vars(model.atlas_step)["evidence_weights"] = np.zeros(3)
    save_model(tmp_path / "model.pda", model)
    with pytest.raises(prostate_da.InputError, match="atlas does not fit"):
        load_model(tmp_path / "model.pda")
