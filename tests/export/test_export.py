import highdicom as hd
import numpy as np
import pydicom
import pytest
import typer
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from prostate_da.cli.export import export
from prostate_da.errors import InputError
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.workflow.export import export_dicom
from tests.export.exams import GRID, as_enhanced, detections, make_study, probabilities, t2_slices
from tests.imaging.builders import oblique_grid, reordered, voxel_centres_mm


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path)


def exported_objects(study):
    study.export()
    return pydicom.dcmread(study.parametric_map), pydicom.dcmread(study.seg)


def exported_bytes(study):
    return [path.read_bytes() for path in study.export().paths]


def source_and_position(exported):
    for groups in exported.PerFrameFunctionalGroupsSequence:
        pointer = groups.DerivationImageSequence[0].SourceImageSequence[0]
        yield pointer, groups.PlanePositionSequence[0].ImagePositionPatient


def test_objects_join_the_source_study_as_research(tmp_path):
    slices = t2_slices(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jörg")
    for exported in exported_objects(make_study(tmp_path, slices)):
        for keyword in ("StudyInstanceUID", "FrameOfReferenceUID", "PatientName", "PatientID"):
            assert exported[keyword].value == slices[0][keyword].value
        (series,) = exported.ReferencedSeriesSequence
        assert series.SeriesInstanceUID == slices[0].SeriesInstanceUID != exported.SeriesInstanceUID
        assert exported.ContentQualification == "RESEARCH"
        assert exported.SeriesDescription.startswith("RESEARCH ONLY")


def test_the_map_is_float32_and_the_seg_is_binary_by_falling_score(study):
    parametric_map, seg = exported_objects(study)
    assert parametric_map.pixel_array.dtype == np.float32
    assert seg.SegmentationType == "BINARY"
    labels = [segment.SegmentLabel for segment in seg.SegmentSequence]
    assert labels == ["Candidate 1, score 0.90", "Candidate 2, score 0.60"]


def test_each_frame_points_at_its_slice(tmp_path):
    slices = t2_slices()
    positions = {one.SOPInstanceUID: one.ImagePositionPatient for one in slices}
    for exported in exported_objects(make_study(tmp_path, slices)):
        for pointer, position in source_and_position(exported):
            assert_allclose(positions[pointer.ReferencedSOPInstanceUID], position)


def test_each_frame_points_at_its_frame_of_an_enhanced_source(tmp_path):
    source = as_enhanced(t2_slices()[::-1])
    for exported in exported_objects(make_study(tmp_path, [source])):
        assert len(exported.ReferencedSeriesSequence[0].ReferencedInstanceSequence) == 1
        for pointer, position in source_and_position(exported):
            assert pointer.ReferencedSOPClassUID == source.SOPClassUID
            assert pointer.ReferencedSOPInstanceUID == source.SOPInstanceUID
            groups = source.PerFrameFunctionalGroupsSequence[pointer.ReferencedFrameNumber - 1]
            assert_allclose(groups.PlanePositionSequence[0].ImagePositionPatient, position)


def test_a_single_slice_is_exported(tmp_path):
    study = make_study(tmp_path, grid=oblique_grid((23, 17, 1)))
    write_nifti(study.candidates, Volume(detections().data[..., 2:3], oblique_grid((23, 17, 1))))
    assert [exported.NumberOfFrames for exported in exported_objects(study)] == [1, 2]


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_garbled_patient_attributes_are_passed_on(tmp_path):
    slices = t2_slices(PatientSex="U", PatientBirthDate="ANON", StudyDate="ANON", StudyTime="")
    for exported in exported_objects(make_study(tmp_path, slices)):
        assert (exported.PatientSex, exported.PatientBirthDate) == ("U", "ANON")
        assert (exported.ContentDate, exported.ContentTime) == ("19000101", "000000")


def test_a_source_without_a_frame_of_reference_gets_one_and_a_warning(tmp_path):
    study = make_study(tmp_path, t2_slices(FrameOfReferenceUID=""))
    (finding,) = study.export().findings
    assert "FrameOfReferenceUID" in finding.message
    parametric_map, seg = exported_objects(study)
    assert parametric_map.FrameOfReferenceUID == seg.FrameOfReferenceUID != ""


def test_a_source_without_a_study_is_refused(tmp_path):
    with pytest.raises(InputError, match="no StudyInstanceUID"):
        make_study(tmp_path, t2_slices(StudyInstanceUID="")).export()


def test_the_same_map_gives_the_same_bytes_in_any_axis_order(study):
    first = exported_bytes(study)
    assert exported_bytes(study) == first
    write_nifti(study.probability, reordered(probabilities(), (2, 0, 1), (True, False, True)))
    assert exported_bytes(study) == first
    assert study.export().findings == []


def test_another_map_or_exam_gets_other_uids(tmp_path):
    changed = make_study(tmp_path / "changed")
    write_nifti(changed.probability, Volume(probabilities().data / 2, GRID))
    write_nifti(changed.candidates, Volume(detections().data / 2, GRID))
    studies = make_study(tmp_path / "a"), make_study(tmp_path / "b", t2_slices(study="b")), changed
    objects = [exported for study in studies for exported in exported_objects(study)]
    assert len({uid for o in objects for uid in (o.SOPInstanceUID, o.SeriesInstanceUID)}) == 12


def test_a_map_on_another_grid_is_placed_by_position(study):
    def ramp(grid):
        return 0.5 + (voxel_centres_mm(grid) - (5, 21, -33)) @ np.array([0.01, -0.02, 0.015])

    finer = oblique_grid((12, 12, 12), (0.5, 0.5, 0.9), degrees=(0, 0, 0))
    write_nifti(study.probability, Volume(ramp(finer).astype(np.float32), finer))
    (finding,) = study.export().findings
    assert "placed by position" in finding.message
    found = pydicom.dcmread(study.parametric_map).pixel_array.T
    central = np.s_[9:14, 6:11, 3]
    assert_allclose(found[central], ramp(GRID)[central], atol=1e-5)
    assert not found[0].any()


def test_a_map_of_another_place_is_refused(study):
    affine = GRID.affine.copy()
    affine[:3, 3] += 20 * affine[:3, 2]
    write_nifti(study.probability, Volume(probabilities().data[1:], Grid((22, 17, 7), affine)))
    with pytest.raises(InputError, match=r"case a: .*100% .* outside the T2, by up to 58.5 mm"):
        study.export()
    assert not study.parametric_map.exists()


@pytest.mark.parametrize("value", [np.nan, -0.5, 255])
def test_a_map_that_is_not_of_probabilities_is_refused(study, value):
    volume = probabilities()
    volume.data[0, 0, 0] = value
    write_nifti(study.probability, volume)
    with pytest.raises(InputError, match="expected probabilities"):
        study.export()


def test_without_their_file_the_candidates_come_from_the_map(study):
    study.candidates.unlink()
    study.export()
    instances = [one.SOPInstanceUID for one in t2_slices()]
    numbers = hd.seg.segread(study.seg).get_pixels_by_source_instance(
        instances, combine_segments=True
    )
    scores = detections().data.T
    assert_array_equal(numbers, np.select([scores > 0.8, scores > 0.5], [1, 2]))


def test_an_exam_with_no_candidate_is_told_and_keeps_no_earlier_seg(study):
    study.export()
    write_nifti(study.candidates, Volume(0 * detections().data, GRID))
    exported = study.export()
    assert study.parametric_map in exported.paths and not study.seg.exists()
    assert str(*exported.findings) == "case a: there is no lesion candidate, so no SEG was written."


def test_a_speckled_candidate_file_is_refused(study):
    speckles = np.zeros(GRID.shape, np.float32)
    speckles[::2, ::2, ::2] = 0.5
    write_nifti(study.candidates, Volume(speckles, GRID))
    with pytest.raises(InputError, match=r"a_candidates.*432 separate"):
        study.export()


def test_a_faulty_exam_does_not_hold_back_the_others(study):
    study.list_exams(b="missing", a="t2")
    write_nifti(study.probability.with_name("b_probability.nii.gz"), probabilities())
    with pytest.raises(InputError, match=r"case b: .*no such file"):
        study.export()
    assert study.seg.exists()


def test_a_folder_with_no_map_is_refused(study):
    with pytest.raises(InputError, match=r"a_probability\.nii\.gz"):
        export_dicom(study.folder / "t2", study.manifest, study.folder / "out")


def test_a_case_name_cannot_leave_the_output_folder(study):
    study.list_exams(**{"../a": "t2"})
    study.probability.rename(study.probability.with_name("%2E.%2Fa_probability.nii.gz"))
    assert {path.resolve().parent for path in study.export().paths} == {study.seg.resolve().parent}


def test_the_command_says_what_it_wrote_and_what_it_did_not(study):
    study.list_exams(a="t2", nifti=study.probability, source="t2")
    write_nifti(study.probability.with_name("nifti_probability.nii.gz"), probabilities())
    app = typer.Typer()
    app.command()(export)
    arguments = [study.probability.parent, study.manifest, "--out", study.seg.parent]
    printed = CliRunner().invoke(app, list(map(str, arguments))).stdout.splitlines()
    assert printed[0].startswith("case nifti: the T2 is not DICOM") and "NIfTI" in printed[0]
    assert printed[1].startswith("no map for 1 of 3 exams (source)")
    assert printed[2].startswith("For research, not for diagnosis. It is not known whether")
    assert printed[3:] == [f"Wrote 10 files for a to {study.seg.parent}"]


def test_an_export_into_the_t2s_own_folder_is_refused(study):
    with pytest.raises(InputError, match="lies in the t2 folder"):
        export_dicom(study.folder / "run", study.manifest, study.folder / "t2" / "maps")
    assert not (study.folder / "t2" / "maps").exists()
