"""The default settings on a small simulated cohort, and on real exams."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

import prostate_da
from pipelines import accuracy, methods, prostate
from pipelines.protocol_changes import altered, noisy, shaded
from pipelines.recipes import PAPER
from prostate_da.config import load_settings
from prostate_da.imaging.source import Source
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.writing import write_manifest

QUICK_PAPER = PAPER | {"matching": {"target_voxels": 1500}}
QUICK = {"matching": {"draws": 2, "source_voxels": 500, "target_voxels": 500}, "comparisons": False}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return prostate_da.simulate(tmp_path_factory.mktemp("cohort"), seed=5, exams=(14, 8))


@pytest.fixture(scope="module")
def experiment(manifest):
    return prostate_da.Experiment(manifest, source="1.5T", target="3T")


@pytest.fixture(scope="module")
def result(manifest, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return prostate_da.run(manifest, source="1.5T", target="3T", out=out, config=QUICK)


def test_the_default_is_calibrated_and_beats_the_paper_recipe(experiment, result):
    trial, paper = experiment.trial(QUICK), experiment.trial(QUICK_PAPER).figures()
    ours, rate = trial.figures(), paper["cancer_rate"]
    assert ours["auc_pooled"] == pytest.approx(result.metrics["voxel_auc_pooled"], abs=1e-7)
    assert ours["auc_per_patient"] == pytest.approx(result.metrics["voxel_auc_per_patient"])
    assert ours["auc_pooled"] > paper["auc_pooled"] + 0.02
    assert trial.features_kept <= trial.features / 3
    assert rate / 1.5 < ours["mean_probability"] < rate * 1.5
    assert ours["brier"] < rate * (1 - rate)


def test_a_model_of_simulated_exams_beats_the_formula_on_real_prostates(
    manifest, real_data, tmp_path
):
    source = read_manifest(manifest).of_scanner("1.5T")
    real = read_manifest(real_data / "prostate-cohort" / "manifest.csv").exams
    target = [each for each in real if each.case[-4:] in ("0568", "0925", "0000", "0002")]
    ours, formula = (
        methods.map_by(method, source, target, tmp_path) for method in methods.METHODS[:2]
    )
    aucs = [methods.voxel_figures(exams)["auc_per_patient"] for exams in (ours, formula)]
    assert aucs[0] > aucs[1] > 0.95
    assert accuracy.hits(methods.DEFAULT, ours)["peak on a lesion"] == "4 of 4"


def test_odd_exams_are_named_and_usual_ones_are_not(manifest, result, tmp_path):
    target = read_manifest(manifest).of_scanner("3T")
    swapped, rescaled, *usual = target
    (grainy,) = altered(usual[:1], [(noisy, ["t2", "adc", "dwi"])], tmp_path)
    image = nib.load(rescaled.sequences["adc"].path)
    nib.save(nib.Nifti1Image(image.get_fdata() * 3, image.affine), tmp_path / "adc.nii")
    files = swapped.sequences
    odd = {
        "dwi": replace(swapped, sequences=files | {"dwi": files["adc"]}),
        "adc level": replace(
            rescaled, sequences=rescaled.sequences | {"adc": Source(tmp_path / "adc.nii")}
        ),
        "noise": replace(grainy, case="noisy"),
    }
    write_manifest(tmp_path / "odd.csv", [*odd.values(), *usual])
    predicted = prostate_da.predict(
        result.out / "model.pda", tmp_path / "odd.csv", tmp_path / "out"
    )
    named = {each.case: each.message for each in predicted.findings if "unlike" in each.message}
    assert set(named) == {record.case for record in odd.values()}
    for cause, record in odd.items():
        assert cause in named[record.case]


def test_a_shaded_source_is_flattened_for_training(manifest, tmp_path):
    rows = read_manifest(manifest)
    source = altered(rows.of_scanner("1.5T")[:3], [(shaded, ["t2"])], tmp_path)
    settings = load_settings(QUICK | {"sequences": ["t2", "adc"], "classifier": "logistic"})
    pair = methods.experiment_on(source, rows.of_scanner("3T")[:2], tmp_path)
    fit = pair._stored_study(settings).fit(settings)
    assert any("in the source, the T2 is shaded" in each.message for each in fit.findings)
    domains = fit.adapted.domains
    t2, posterior = (
        domains.training.table[:, domains.names.index(name)]
        for name in ("t2.value", "gland.posterior")
    )
    assert abs(np.corrcoef(t2, posterior)[0, 1]) < 0.4


def test_columns_swapped_in_every_target_exam_are_told(manifest, result, tmp_path):
    records = read_manifest(manifest).exams[10:17]
    for record in records[4:]:
        record.sequences.update(adc=record.sequences["dwi"], dwi=record.sequences["adc"])
    write_manifest(tmp_path / "swapped.csv", records)
    swapped = prostate_da.run(
        tmp_path / "swapped.csv", source="1.5T", target="3T", out=tmp_path / "out", config=QUICK
    )
    assert any("between the scanners" in each.message for each in swapped.findings)
    assert not any("between the scanners" in each.message for each in result.findings)


def test_pooled_source_scanners_are_each_scaled_by_their_own_exams(manifest, tmp_path):
    records = read_manifest(manifest).exams
    other = [replace(each, scanner="other") for each in records[14:18]]
    write_manifest(tmp_path / "pooled.csv", [*records[:4], *other, *records[18:]])
    pooled = prostate_da.Experiment(tmp_path / "pooled.csv", source=["1.5T", "other"], target="3T")
    settings = load_settings(QUICK_PAPER)
    stored = pooled._stored_study(settings)
    domains = stored.fit(settings).adapted.domains
    t2 = domains.source.table[:, domains.names.index("t2.value")]
    for scanner in domains.source.scanners == 0, domains.source.scanners == 1:
        assert (t2[scanner].mean(), t2[scanner].std()) == pytest.approx((0, 1), abs=1e-3)


def test_an_experiment_sees_a_mask_that_was_edited_since_its_last_trial(manifest, tmp_path):
    records = read_manifest(manifest).exams
    ill = next(each for each in records[14:] if each.lesions)
    lesions, path = nib.load(ill.lesions.path), tmp_path / "lesions.nii"
    write_manifest(tmp_path / "m.csv", [*records[:3], replace(ill, lesions=Source(path))])
    nib.save(lesions, path)
    pair = prostate_da.Experiment(tmp_path / "m.csv", source="1.5T", target="3T")
    settings = QUICK_PAPER | {"sequences": ["adc"]}
    assert pair.trial(settings).truth[ill.patient].any()
    nib.save(nib.Nifti1Image(0 * lesions.get_fdata(), lesions.affine), path)
    assert not pair.trial(settings).truth[ill.patient].any()


def test_the_prostate_study_shows_that_scaling_helps(tmp_path, monkeypatch):
    small = {
        "sequences": ["t2", "adc"],
        "features": {"spacing_mm": 1.6},
        "matching": {"draws": 1, "source_voxels": 200, "target_voxels": 200},
        "training_voxels": 400,
    }
    monkeypatch.setattr(prostate, "PAPER", PAPER | small)
    monkeypatch.setattr(prostate, "SHARES_KEPT", (0.25,))
    prostate.main(prostate_da.simulate(tmp_path / "cohort", seed=5, exams=(4, 3)), out=tmp_path)
    title, _, _, _, *rows = (tmp_path / "methods.md").read_text().splitlines()
    pooled = {row.split()[1]: float(row.split()[-2]) for row in rows}
    assert "simulated" in title
    assert len(pooled) == 9
    assert pooled["scaling"] > pooled["none"]
    assert len(np.loadtxt(tmp_path / "auc_against_features.csv", str, delimiter=",")) == 1 + 2 * 3
