"""A stored model must give the same map in every later release. Never rewrite these files.

All were trained on simulated exams. Between them they use every feature of T2, ADC, DWI, DCE and
zones. `options.pda` has bias correction, subspace alignment, and no normalisation or spatial step.
 `exam.npz` holds part of another simulated exam, and the map of `model.pda`. The other
`.npz` files hold the map of the model of their name. Each is from the release that wrote its model.
"""

import json
import zipfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import prostate_da

STORED = Path(__file__).parent
EXAM = STORED / "format_1/exam.npz"
COLUMNS = "t2", "adc", "dwi", "dce", "mask", "zones"


def predicted(model, exam, folder, columns=COLUMNS):
    for column in columns:
        nib.save(nib.Nifti1Image(exam[column], exam[f"{column}_affine"]), folder / f"{column}.nii")
    (folder / "dce.json").write_text(json.dumps({"FrameTimesStart": exam["times_s"].tolist()}))
    files = ",".join(f"{column}.nii" for column in columns)
    (folder / "manifest.csv").write_text(f"case,scanner,{','.join(columns)}\nexam,3T,{files}\n")
    result = prostate_da.predict(model, folder / "manifest.csv", folder / "out")
    return nib.load(result.maps["exam"]).get_fdata()


@pytest.mark.parametrize(
    ("model", "known"),
    [
        ("format_1/model.pda", "format_1/exam.npz"),
        ("format_1/excess.pda", "format_1/excess.npz"),
        ("format_2/atlas.pda", "format_2/atlas.npz"),
        ("format_2/options.pda", "format_2/options.npz"),
        ("format_3/model.pda", "format_3/model.npz"),
    ],
)
def test_a_stored_model_gives_the_map_that_it_always_gave(model, known, tmp_path):
    with np.load(EXAM) as exam, np.load(STORED / known) as stored:
        found = predicted(STORED / model, exam, tmp_path)
        errors = np.abs(found - stored["probability"])[exam["mask"] > 0]
        assert stored["probability"].max() > 0.5
    # Another processor's rounding can send a few voxels down another branch of a tree.
    assert errors.mean() < 1e-4
    assert errors.max() < 0.03


@pytest.mark.parametrize("model", ["format_1/excess", "format_2/atlas"])
def test_a_model_that_uses_zones_maps_an_exam_without_them(model, tmp_path):
    with np.load(EXAM) as exam, np.load(STORED / f"{model}.npz") as stored:
        found = predicted(STORED / f"{model}.pda", exam, tmp_path, COLUMNS[:-1])
        mask = exam["mask"] > 0
        assert np.corrcoef(found[mask], stored["probability"][mask])[0, 1] > 0.9


@pytest.mark.parametrize("model", ["format_1/model.pda", "format_2/options.pda"])
def test_an_earlier_format_tells_whether_it_was_calibrated(model, tmp_path):
    assert prostate_da.load_model(STORED / model).origin.calibrated
    with zipfile.ZipFile(STORED / model) as stored, zipfile.ZipFile(tmp_path / "m", "w") as copy:
        document = json.loads(stored.read("model.json"))
        document["calibration"]["peak_range"] = [0.0, 0.0]  # As written with too few patients.
        copy.writestr("model.json", json.dumps(document))
        for name in set(stored.namelist()) - {"model.json"}:
            copy.writestr(name, stored.read(name))
    assert not prostate_da.load_model(tmp_path / "m").origin.calibrated
