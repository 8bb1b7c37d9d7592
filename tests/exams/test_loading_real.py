"""Known facts of the public prostate exams."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from prostate_da.errors import InputError
from prostate_da.exams.loading import load_exam, load_lesions
from prostate_da.imaging.dicom.series import select_series
from prostate_da.imaging.labels import read_labels
from prostate_da.imaging.read import has_several_b_values, read_diffusion, read_volume
from prostate_da.imaging.resample import resample
from prostate_da.imaging.source import Source
from prostate_da.manifest.records import ExamRecord


def real_record(real_data, case, **patterns):
    folder = real_data / "prostate" / case
    sources = {name: Source(next(folder.glob(pattern))) for name, pattern in patterns.items()}
    masks = {"mask": Source(folder / "gland.nii.gz"), "lesions": Source(folder / "lesions.nii.gz")}
    return ExamRecord(case, "3T", case, sources, **masks)


def single_sequence_aucs(exam, cancer):
    mask = exam.anatomy.mask
    scores = -exam.images["adc"], exam.images["dwi"]
    return [roc_auc_score(cancer[mask], score[mask]) for score in scores]


def test_oblique_dicom_exam_has_its_known_gland_lesion_and_adc(real_data):
    record = real_record(real_data, "ProstateX-0000", t2="4.*", adc="7.*", dwi="8.*")
    exam = load_exam(record, ["t2", "adc", "dwi"])
    cancer = load_lesions(record, exam.anatomy, [], cancer_labels=[3])

    assert exam.findings == []
    assert exam.anatomy.t2_grid.shape == (384, 384, 19)
    assert (exam.anatomy.mask.sum(), cancer.sum()) == (59_043, 414)
    centre_mm = exam.anatomy.grid.positions_mm(np.argwhere(cancer)).mean(axis=0)
    assert centre_mm == pytest.approx([28.0, 33.2, -38.4], abs=0.06)
    assert np.median(exam.images["adc"][exam.anatomy.mask]) == pytest.approx(1385, abs=1)
    assert np.median(exam.images["adc"][cancer]) == pytest.approx(1087, abs=1)
    assert single_sequence_aucs(exam, cancer) == pytest.approx([0.79, 0.98], abs=0.006)


def test_nifti_exam_reports_the_lesion_voxels_outside_its_gland(real_data):
    record = real_record(real_data, "PI-CAI-10021", t2="t2w*", adc="adc*", dwi="dwi*")
    exam, findings = load_exam(record, ["adc", "dwi"]), []
    cancer = load_lesions(record, exam.anatomy, findings)

    assert cancer.sum() == 11_145
    assert "500 of 11,645 lesion voxels" in findings[0].message
    assert single_sequence_aucs(exam, cancer) == pytest.approx([0.91, 0.97], abs=0.006)


def test_an_empty_lesion_mask_is_benign(real_data):
    record = real_record(real_data, "PI-CAI-10000", t2="t2w*")
    assert load_lesions(record, load_exam(record, []).anatomy, []).sum() == 0


def test_dce_stored_as_one_series_a_time_point_has_its_real_times(real_data):
    record = real_record(real_data, "ProstateX-0218", t2="5.*", adc="9.*", dce="dce")
    exam = load_exam(record, ["adc", "dce"])
    times_s, signal = (
        exam.dce_times_s,
        resample(exam.dce, exam.anatomy.grid)[exam.anatomy.mask].mean(axis=0),
    )

    assert len(times_s) == 24
    assert times_s[[0, 1, 2, -2, -1]] == pytest.approx([0, 8.9, 13.1, 245.9, 296.7], abs=0.06)
    assert signal[times_s < 38.6] == pytest.approx(48, abs=1.5)
    assert signal[-1] == pytest.approx(107, abs=1)
    assert np.median(exam.images["adc"][exam.anatomy.mask]) == pytest.approx(1406, abs=1)


def test_a_whole_study_is_not_taken_for_a_dce_series(real_data):
    study = real_data / "prostate" / "ProstateX-0218"
    assert len(select_series(Source(study), [])) == 29
    with pytest.raises(InputError, match="29 series"):
        read_volume(Source(study), [])


@pytest.mark.parametrize(
    ("case", "t2", "dwi", "b_values", "scanner_median"),
    [
        ("ProstateX-0000", "4.*", "6.*", [50, 400, 800], 1385),
        ("ProstateX-0218", "5.*", "8.*", [0, 100, 400, 800], 1406),
    ],
)
def test_computed_adc_is_close_to_the_scanners(real_data, case, t2, dwi, b_values, scanner_median):
    record = real_record(real_data, case, t2=t2, dwi=dwi)
    exam = load_exam(record, ["adc", "dwi"])

    assert has_several_b_values(record.sequences["dwi"])
    assert read_diffusion(record.sequences["dwi"], [])[1].tolist() == b_values
    assert exam.b_value == 800
    median = np.median(exam.images["adc"][exam.anatomy.mask])
    assert median == pytest.approx(scanner_median, rel=0.05)


@pytest.mark.parametrize(
    ("label", "voxels"),
    [
        ("Normal", 140),
        ("Peripheral zone of the prostate", 2158),
        ("Lesion", 118),
        ("Prostate", 15_306),
    ],
)
def test_overlapping_seg_segments_have_their_known_sizes(real_data, label, voxels):
    folder = real_data / "prostate" / "QIN-PROSTATE-001"
    grid = read_volume(Source(folder / "ADC"), []).grid
    segment = read_labels(Source(folder / "seg" / "1-1.dcm", label), grid, []).volume
    assert resample(segment, grid, nearest=True).sum() == voxels
