import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from prostate_da.exams.loading import load_exam
from prostate_da.features import motion
from prostate_da.features.motion import without_motion
from prostate_da.features.plane import WorkingPlane
from prostate_da.manifest.reading import read_manifest
from tests.features.test_extract import MASK, SPACING_MM, tissue

PLANE = WorkingPlane(MASK, SPACING_MM, 0.8)
T2 = PLANE.resample(tissue(0))


def moved(image, rows, columns, slices=0):
    return ndimage.shift(image, (slices, rows, columns), order=1, mode="nearest")


@given(st.integers(5, 10), st.integers(-10, 10))
def test_a_clear_move_is_undone_whatever_the_contrast(rows, columns):
    adc = 3000 - T2
    images = {"t2": T2, "adc": moved(adc, rows, columns), "dwi": moved(T2**2, rows, columns)}
    images["dce"] = np.stack([moved(T2, -rows, 0)] * 2, axis=3)
    still, moved_mm = without_motion(images, PLANE, [])
    assert moved_mm == pytest.approx(
        {"diffusion": 0.8 * np.hypot(rows, columns), "dce": 0.8 * rows}
    )
    for found, expected in (still["adc"], adc), (still["dwi"], T2**2), (still["dce"][..., 1], T2):
        np.testing.assert_allclose(found[PLANE.mask], expected[PLANE.mask], rtol=1e-6)


@pytest.mark.parametrize(("slices", "rows"), [(1, 0), (-1, 0), (1, 7)])
def test_a_move_between_slices_is_undone(slices, rows, monkeypatch):
    monkeypatch.setattr(motion, "LEAST_MASK_SLICES", 4)
    adc = 3000 - T2
    images = {"t2": T2, "adc": moved(adc, rows, 0, slices), "dwi": moved(T2**2, rows, 0, slices)}
    still, moved_mm = without_motion(images, PLANE, [])
    assert moved_mm == pytest.approx({"diffusion": np.hypot(SPACING_MM[0], 0.8 * rows)})
    for found, expected in (still["adc"], adc), (still["dwi"], T2**2):
        np.testing.assert_allclose(found[PLANE.mask], expected[PLANE.mask], rtol=1e-6)


@pytest.mark.parametrize("seed", range(1, 9))
def test_an_unrelated_or_blank_image_stays_where_it_is(seed):
    images = {"t2": T2, "adc": PLANE.resample(tissue(seed)), "image_blank": 0 * T2}
    assert without_motion(images, PLANE, [])[1] == {}


def test_real_exams_stay_still_and_come_back_from_6_mm_but_not_from_reversed_slices(real_data):
    for record in read_manifest(real_data / "prostate-cohort/manifest.csv").exams:
        exam = load_exam(record, ["adc"])
        plane = WorkingPlane(exam.anatomy.mask, exam.anatomy.grid.spacing_mm, 0.8)
        t2, adc = (plane.resample(exam.images[name]) for name in ("t2", "adc"))
        findings = []
        assert without_motion({"t2": t2, "adc": adc}, plane, findings)[1] == {}
        assert findings == []
        without_motion({"t2": t2, "adc": adc[::-1]}, plane, findings)
        assert ["does not match the T2's" in each.message for each in findings] == [True]
        moved_mm = without_motion({"t2": t2, "adc": moved(adc, -4.5, 6)}, plane, [])[1]
        assert moved_mm["diffusion"] == pytest.approx(6, abs=3.5)
        slice_mm = plane.spacing_mm[0]
        moved_mm = without_motion({"t2": t2, "adc": moved(adc, 0, 0, slices=-2)}, plane, [])[1]
        assert round(moved_mm["diffusion"] / slice_mm) in (2, 3)  # Two lie half a slice off.
