"""Exported objects as dcmqi and dciodvfy see them."""

import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.read import read_volume
from prostate_da.imaging.source import Source
from tests.export import exams
from tests.imaging.builders import oblique_grid, reordered

ANONYMISED_AWAY = ("AccessionNumber", "StudyID", "PatientBirthDate", "PatientSex", "StudyDate")


def oblique(folder, _):
    return exams.make_study(folder)


def mirrored(folder, _):
    """Columns run to the patient's right, so the slice normal points to the feet."""
    grid = reordered(exams.detections(), (0, 1, 2), (True, False, False)).grid
    return exams.make_study(folder, grid=grid)


def coronal(folder, _):
    return exams.make_study(folder, grid=oblique_grid(exams.GRID.shape, degrees=(-80, 3, 5)))


def enhanced(folder, _):
    slices = exams.t2_slices()
    return exams.make_study(folder, [exams.as_enhanced([slices[z] for z in (3, 6, 5, 0, 1, 4, 2)])])


def anonymised(folder, _):
    slices = exams.t2_slices()
    for dataset in slices:
        for keyword in (*ANONYMISED_AWAY, "PatientName", "PatientID", "SliceThickness"):
            delattr(dataset, keyword)
    return exams.make_study(folder, slices)


def prostatex_0000(folder, request):
    t2 = request.getfixturevalue("real_data") / "prostate/ProstateX-0000/4.000000-t2tsetra-00702"
    grid = read_volume(Source(t2), []).grid
    study = exams.Study(folder)
    study.list_exams(a=t2)
    write_nifti(study.probability, exams.probabilities(grid))
    write_nifti(study.candidates, exams.detections(grid))
    return study


@pytest.fixture(
    scope="module", params=[oblique, mirrored, coronal, enhanced, anonymised, prostatex_0000]
)
def study(request, tmp_path_factory):
    study = request.param(tmp_path_factory.mktemp("study"), request)
    assert study.export().findings == []
    return study


def test_dciodvfy_finds_no_error(study):
    kinds = {study.parametric_map: "ParametricMap", study.seg: "Segmentation"}
    kinds |= {study.seg.with_name(f"a_{end}.dcm"): "SCImage" for end in ("summary", "fused_004")}
    for path, kind in kinds.items():
        lines = exams.run_tool("dciodvfy", path).stderr.splitlines()
        assert kind in lines
        assert [line for line in lines if "Error" in line] == []


def test_dcmqi_reads_the_same_probabilities_at_the_same_points(study, tmp_path):
    (image,) = exams.read_with_dcmqi("paramap2itkimage", study.parametric_map, tmp_path / "read")
    assert_array_equal(*exams.values_on(image, study.probability))

    # Nearest neighbours would forgive a shift of under half a voxel.
    original = sitk.ReadImage(study.probability)
    for corner in ((0, 0, 0), [size - 1 for size in image.GetSize()]):
        position_mm = image.TransformIndexToPhysicalPoint(corner)
        index = original.TransformPhysicalPointToContinuousIndex(position_mm)
        assert_allclose(index, np.round(index), atol=0.01)


def test_dcmqi_reads_the_same_candidates_at_the_same_points(study, tmp_path):
    images = exams.read_with_dcmqi("segimage2itkimage", study.seg, tmp_path / "read")
    layers = [exams.values_on(image, study.candidates) for image in images]
    numbers, scores = sum(found for found, _ in layers), layers[0][1]
    assert_array_equal(numbers, np.select([scores > 0.8, scores > 0.5], [1, 2]))
