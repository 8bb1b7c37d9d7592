"""What a plain PACS shows: the fused series and the summary, and the caveats on every object."""

import json
from unittest import mock

import nibabel as nib
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose
from PIL import ImageDraw

from prostate_da.evaluation.candidates import Candidate
from prostate_da.export.candidate_comment import as_comment
from prostate_da.export.fusion import CANDIDATE, COLOURS, OPACITY
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.read import read_3d
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume
from tests.export.exams import GRID, detections, make_study, t2_slices
from tests.imaging.builders import oblique_grid, reordered

SIMULATED, UNCALIBRATED = "trained on simulated exams", "is uncalibrated"


def export_with_texts(study):
    """The objects by the end of their name, and all text drawn, with its place."""
    with mock.patch.object(
        ImageDraw.ImageDraw, "text", autospec=True, side_effect=ImageDraw.ImageDraw.text
    ) as spy:
        paths = study.export().paths
    texts = [(call.args[2], call.args[1]) for call in spy.call_args_list]
    return {path.stem.removeprefix("a_"): pydicom.dcmread(path) for path in paths}, texts


def pixel_at(image, position_mm):
    """The fractional (row, column) of a position, by the image's own header."""
    across, down = np.array(image.ImageOrientationPatient, float).reshape(2, 3)
    offset_mm = position_mm - np.array(image.ImagePositionPatient, float)
    assert abs(offset_mm @ np.cross(across, down)) < 0.01
    return np.array([offset_mm @ down, offset_mm @ across]) / np.array(image.PixelSpacing, float)


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_each_fused_image_is_its_t2_slice_with_the_map_in_place(tmp_path, is_mirrored):
    grid = reordered(detections(), (0, 1, 2), (is_mirrored, False, False)).grid
    slices = t2_slices(grid)
    for number, dataset in enumerate(slices[::-1], 11):
        dataset.InstanceNumber = number
    objects, texts = export_with_texts(make_study(tmp_path, slices, grid))
    fused = {o.InstanceNumber: o for name, o in objects.items() if name.startswith("fused")}
    assert len(fused) == len(slices)
    for dataset in slices:
        (source,) = fused[dataset.InstanceNumber].SourceImageSequence
        assert source.ReferencedSOPInstanceUID == dataset.SOPInstanceUID

    image = fused[slices[3].InstanceNumber]  # Candidate 1 alone, in columns 12-19 and rows 10-12.
    centre = pixel_at(image, grid.positions_mm(np.array([15.5, 11, 3])))
    rim = np.argwhere((image.pixel_array[100:400, :562] == CANDIDATE).all(axis=-1))
    rim[:, 0] += 100
    assert_allclose((rim.min(axis=0) + rim.max(axis=0)) / 2, centre, atol=0.05)
    red, _, blue = image.pixel_array[*centre.astype(int)].astype(int)
    expected = OPACITY * COLOURS[round(0.9 * 255)]
    assert red - blue == pytest.approx(expected[0] - expected[2], abs=3)
    assert np.ptp(image.pixel_array[120:200, 100:500], axis=-1).max() <= 2
    places = dict(texts)
    assert (places["R"][0] > places["L"][0]) == is_mirrored


@pytest.mark.parametrize(
    ("run", "said", "tags"),
    [
        ({"source_simulated": False, "calibrated": True}, [], ""),
        ({"source_simulated": True, "calibrated": True}, [SIMULATED], ", simulated training"),
        ({"source_simulated": False, "calibrated": False}, [UNCALIBRATED], ", uncalibrated"),
        ({}, ["not known whether"], ", unverified"),
    ],
)
def test_pixels_and_headers_say_what_the_model_is(tmp_path, run, said, tags):
    study = make_study(tmp_path)
    (tmp_path / "run/run.json").write_text(json.dumps(run))
    objects, texts = export_with_texts(study)
    for words in ("for research", SIMULATED, UNCALIBRATED, "not known whether"):
        is_said = words in ("for research", *said)
        pictures = GRID.shape[2] + 1
        assert sum(words in text.lower() for text, _ in texts) == pictures * is_said
        assert {words in o.ImageComments.lower() for o in objects.values()} == {is_said}
    for subject in "probability", "candidates", "summary":
        assert objects[subject].SeriesDescription == f"RESEARCH ONLY {subject}{tags}"


def test_stored_terms_are_shown_until_the_candidates_are_edited(tmp_path):
    study = make_study(tmp_path)
    stored = [
        Candidate(score, tuple(GRID.positions_mm(voxels.mean(axis=0))), 1.26 * len(voxels), 1,
                  "périphérique", side, "apex", "posterior", 4, 7, 12.4, 780)
        for score, side in ((0.9, "left"), (0.6, "right"))
        for voxels in [np.argwhere(detections().data == np.float32(score))]
    ]  # fmt: skip
    write_nifti(study.candidates, detections(), as_comment(stored))
    objects, texts = export_with_texts(study)
    first = objects["candidates"].SegmentSequence[0]
    assert first.SegmentLabel == "Candidate 1, score 0.90, left apex posterior peripherique"
    assert first.SegmentDescription.endswith("0.09 ml, ADC 780 x 10^-6 mm2/s; T2 series 4, image 7")
    assert {"right apex posterior périphérique", "T2 series 4, image 7"} <= set(dict(texts))

    image = nib.load(study.candidates)
    edited = image.get_fdata(dtype=np.float32)
    edited[12:14] = 0
    nib.save(nib.Nifti1Image(edited, image.affine, image.header), study.candidates)
    first = export_with_texts(study)[0]["candidates"].SegmentSequence[0]
    assert first.SegmentLabel == "Candidate 1, score 0.90"
    assert first.SegmentDescription.startswith("4 mm, 0.07 ml; T2 series")


def test_the_summary_says_when_there_is_no_candidate(tmp_path):
    study = make_study(tmp_path)
    write_nifti(study.candidates, Volume(0 * detections().data, GRID))
    assert any(text.startswith("No candidate") for text, _ in export_with_texts(study)[1])


def test_the_summary_has_this_exams_warnings_and_no_other_patients_id(tmp_path):
    study = make_study(tmp_path)
    told = {"it drifts": ["a"], "it is blank": ["P-17"], "b differs (P-17)": [], "new scanner": []}
    run = {
        "identity": "x",
        "command": "predict",
        "exams": [{"case": "P-17", "patient": "P-17"}],
        "findings": [{"severity": "warning", "message": m, "cases": c} for m, c in told.items()],
    }
    (tmp_path / "run/run.json").write_text(json.dumps(run))
    assert [text for text, _ in export_with_texts(study)[1] if text.startswith("Warning")] == [
        "Warning: it drifts.",
        "Warning: new scanner.",
        "Warnings that are only in the report: 1",
    ]


def test_a_shorter_t2_leaves_no_earlier_slice(tmp_path):
    make_study(tmp_path).export()
    for path in (tmp_path / "t2").iterdir():
        path.unlink()
    study = make_study(tmp_path, grid=oblique_grid((23, 17, 5)))
    assert read_3d(Source(tmp_path / "t2"), []).grid.shape[2] == 5
    paths = study.export().paths
    assert sorted((tmp_path / "out").glob("*.dcm")) == sorted(paths)
