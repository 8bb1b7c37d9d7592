import json
import zipfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import prostate_da
from prostate_da import InputError
from prostate_da.adaptation.aligners import METHODS
from prostate_da.imaging.read import read_volume
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume
from prostate_da.model.loading import load_model
from tests.imaging.builders import AXIS_ORDERS, reordered, write_volume
from tests.workflow.cohorts import FIRST, LAST, SOURCE_CASES, contents, same_maps, told

RECIPES = [{"adaptation": method} for method in METHODS] + [
    {"classifier": "svm", "spatial": False},
    {"classifier": "trees"},
    {"classifier": "trees", "adaptation": "coral"},
]


@pytest.fixture
def model(baseline):
    return baseline.out / "model.pda"


@pytest.mark.parametrize("settings", RECIPES, ids=lambda each: "-".join(map(str, each.values())))
def test_predict_gives_the_runs_map_alone_or_in_a_batch(cohort, tmp_path, settings):
    small = {"sequences": "t2, adc", "training_voxels": 300, "k": 12}
    result = cohort.run_for_maps(tmp_path / "run", small | settings)
    rows = cohort.rows()
    for cases in [LAST], [SOURCE_CASES[0], LAST]:
        cohort.write([row for row in rows if row["case"] in cases])
        out = tmp_path / f"batch-of-{len(cases)}"
        predicted = prostate_da.predict(result.out / "model.pda", cohort.manifest, out)
        assert list(predicted.maps) == cases
        assert predicted.maps[LAST].read_bytes() == result.maps[LAST].read_bytes()


def test_predict_gives_the_runs_maps_and_candidates_from_all_sequences(cohort, model, out):
    cohort.set_cells([FIRST], lesions="no-such-file.nii.gz")
    prostate_da.predict(model, cohort.manifest, out, scanner="3T")
    assert same_maps(out, model.parent)
    assert (out / "candidates.csv").read_text() == (model.parent / "candidates.csv").read_text()


@pytest.mark.parametrize("spoil", [Path.unlink, Path.touch], ids=["missing", "truncated"])
def test_one_damaged_exam_leaves_the_others_complete(cohort, model, out, spoil):
    adc, whole = cohort.path(FIRST, "adc"), cohort.path(FIRST, "adc").read_bytes()
    adc.write_bytes(whole[:2000])
    spoil(adc)
    with pytest.raises(InputError, match=f"(?s)case {FIRST}.*other exams .2. are complete"):
        prostate_da.predict(model, cohort.manifest, out, scanner="3T")
    expected = (model.parent / "candidates.csv").read_text().splitlines()
    others = [line for line in expected if not line.startswith(FIRST)]
    assert (out / "candidates.csv").read_text().splitlines() == others
    assert len(others) > 2
    assert json.loads((out / "run.json").read_bytes())["failed"] == [FIRST]

    with pytest.raises(InputError, match="differs in exams"):
        prostate_da.predict(model, cohort.manifest, out, scanner="1.5T")

    adc.write_bytes(whole)
    prostate_da.predict(model, cohort.manifest, out, scanner="3T")
    assert same_maps(out, model.parent)
    before = contents(out)
    adc.write_bytes(whole[:2000])
    with pytest.raises(InputError, match=r"No map in .* was written or changed"):
        prostate_da.predict(model, cohort.manifest, out, scanner="3T", overwrite=True)
    assert contents(out) == before


def test_the_training_exams_do_not_enter_the_figures_of_a_whole_manifest(
    cohort, baseline, model, tmp_path, out
):
    prostate_da.predict(model, cohort.manifest, out)
    result = prostate_da.evaluate(out, cohort.manifest, tmp_path / "evaluation")
    assert result.metrics["voxel_auc_pooled"] == baseline.metrics["voxel_auc_pooled"]
    assert "4 labelled exams are left out" in told(result)


def test_another_scanner_and_b_value_are_told(cohort, model, out):
    cohort.keep([SOURCE_CASES[0]])
    (cohort.folder / SOURCE_CASES[0] / "dwi.bval").write_text("800\n")
    result = prostate_da.predict(model, cohort.manifest, out)
    assert "adapted to 3T, not to 1.5T" in told(result)
    assert "b = 800" in told(result)


def test_a_sequence_that_the_model_needs_is_asked_for(cohort, model, out):
    cohort.set_cells([LAST], adc="")
    with pytest.raises(InputError, match=f"case {LAST}: the exam has no adc"):
        prostate_da.predict(model, cohort.manifest, out)


def test_every_format_and_axis_order_gives_the_same_map_in_space(cohort, tmp_path):
    """Formats take turns. tests/exams/test_loading.py loads each in every order."""
    columns = "t2", "adc", "mask", "zones"
    x, y, z = np.argwhere(cohort.image(FIRST, "mask")).mean(axis=0).astype(int)
    for column in "t2", "mask", "zones", "lesions":  # A small part of the exam, for speed.
        path = cohort.path(FIRST, column)
        nib.save(nib.load(path).slicer[x - 6 : x + 7, y + 5 : y + 16, z - 2 : z + 2], path)
    fitted = cohort.run_for_maps(tmp_path / "run", {"sequences": "t2, adc", "k": "all"})
    expected = read_volume(Source(fitted.maps[FIRST]), [])
    assert np.ptp(expected.data) > 0.05
    volumes = [read_volume(Source(cohort.path(FIRST, column)), []) for column in columns]
    rows = []
    for number in range(len(AXIS_ORDERS)):
        row = {"case": f"order-{number}", "scanner": "3T"}
        suffix = [".nii.gz", ".mha", ".nrrd", ""][number % 4]
        for shift, (column, volume) in enumerate(zip(columns, volumes, strict=True)):
            # Each file of the exam has an order of its own, and masks are never classic DICOM.
            stored = reordered(volume, *AXIS_ORDERS[(number + 13 * shift) % len(AXIS_ORDERS)])
            ending = suffix or ("" if column == "t2" else ".nii")
            row[column] = f"{number}-{column}{ending}"
            write_volume(cohort.folder / row[column], stored)
        rows.append(row)
    cohort.write(rows)

    predicted = prostate_da.predict(fitted.out / "model.pda", cohort.manifest, tmp_path / "out")
    assert len(predicted.maps) == 48
    for path in predicted.maps.values():
        found = read_volume(Source(path), [])
        assert np.abs(at_voxels_of(expected, found) - expected.data).max() < 1e-3, path.name


def at_voxels_of(reference: Volume, volume: Volume):
    indices = np.moveaxis(np.indices(reference.data.shape), 0, -1)
    to_volume = np.linalg.solve(volume.grid.affine, reference.grid.affine)
    placed = indices @ to_volume[:3, :3].T + to_volume[:3, 3]
    assert np.abs(placed - placed.round()).max() < 0.01
    return volume.data[*np.moveaxis(placed.round().astype(int), -1, 0)]


def rewritten(model, path, change):
    with zipfile.ZipFile(model) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    change(document, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document, members: document.update(format=99), "format 99"),
        (lambda document, members: document.pop("threshold"), "not a whole model"),
        (lambda document, members: document["features"].pop(), "not a whole model"),
        (lambda document, members: document.update(prior="t2.new"), "lacks: t2.new"),
        (lambda document, members: members.pop("weights.npy"), "not a whole model"),
        (lambda document, members: members.update({"scale.npy": b"text"}), "not a whole model"),
    ],
)
def test_a_model_with_a_part_missing_or_from_a_later_release(model, tmp_path, change, message):
    with pytest.raises(InputError, match=rf"changed\.pda.*{message}"):
        load_model(rewritten(model, tmp_path / "changed.pda", change))


def test_a_cut_or_spoilt_model_is_refused_or_unchanged(model, tmp_path):
    whole, path = model.read_bytes(), tmp_path / "damaged.pda"
    original = load_model(model)
    for offset in range(0, len(whole), 23):
        path.write_bytes(whole[:offset])
        with pytest.raises(InputError, match="not a whole model"):
            load_model(path)
        path.write_bytes(whole[:offset] + bytes([whole[offset] ^ 0xFF]) + whole[offset + 1 :])
        try:
            loaded = load_model(path)
        except InputError:
            continue
        assert loaded.calibration == original.calibration
        assert np.array_equal(loaded.classifier.scorer.weights, original.classifier.scorer.weights)


def test_an_image_in_place_of_the_model_is_refused(cohort, out):
    with pytest.raises(InputError, match="not a whole model"):
        prostate_da.predict(cohort.path(FIRST, "t2"), cohort.manifest, out)
    assert not out.exists()
