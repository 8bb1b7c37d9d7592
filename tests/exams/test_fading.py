import numpy as np

from prostate_da.exams.fading import fading_findings
from prostate_da.exams.preparing import prepare_exam
from prostate_da.features.recipe import FeaturePlan, FeatureRecipe
from prostate_da.manifest.reading import read_manifest


def test_real_glands_pass_as_they_are_but_not_with_one_side_faded(real_data):
    plan = FeaturePlan(("t2", "adc", "dwi"), FeatureRecipe(register=False), ())
    for record in read_manifest(real_data / "prostate-cohort/manifest.csv").exams[1:4]:
        exam = prepare_exam(record, plan)
        images, mask = exam.images, exam.plane.mask
        assert fading_findings(images, mask) == []
        is_left = np.arange(mask.shape[2]) > np.nonzero(mask)[2].mean()
        for side, faded in ("left", is_left), ("right", ~is_left):
            dwi = images["dwi"] * np.where(faded, 0.4, 1)
            (found,) = fading_findings(images | {"dwi": dwi}, mask)
            assert f"on the patient's {side}" in found.message
