"""A label that was drawn reaches its own exam whole, or the user is told."""

from dataclasses import replace

import numpy as np
import pytest
from pydicom.encaps import encapsulate
from pydicom.uid import RLELossless
from scipy.ndimage import uniform_filter

from prostate_da.errors import InputError
from prostate_da.exams.exam import on_t2_grid
from prostate_da.exams.loading import load_anatomy, load_exam, load_lesions
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.records import ExamRecord
from tests.imaging.builders import (
    oblique_grid,
    random_volume,
    uid,
    write_dicom_series,
    write_itk,
    write_volume,
)
from tests.imaging.masks import contours, rtstruct, saved, seg, write_slicer

GRID = oblique_grid((28, 24, 9), (1.0, 1.0, 3.0))


def block(*box, grid=GRID):
    mask = np.zeros(grid.shape, bool)
    mask[tuple(slice(*ends) for ends in box)] = True
    return mask


GLAND = block((3, 25), (3, 21), (1, 8))
# At the gland's back edge, where most cancers are.
LESION = block((8, 14), (16, 21), (3, 5))


def moved(grid, slices=0.0, scale=1.0):
    affine = grid.affine @ np.diag([scale, scale, scale, 1])
    affine[:, 3] += slices * affine[:, 2]
    return Grid(grid.shape, affine)


class Exam:
    def __init__(self, folder):
        self.folder = folder
        write_dicom_series(folder / "t2", random_volume(GRID))
        t2 = {"t2": Source(folder / "t2")}
        self.record = ExamRecord("a", "3T", "a", t2, self.image("gland", GLAND))

    def image(self, name, data, grid=GRID):
        return Source(write_volume(self.folder / f"{name}.nii", Volume(np.uint8(data), grid)))

    def dicom(self, dataset, selector="Lesion"):
        return Source(saved(self.folder / "masks.dcm", dataset), selector)

    def structure(self, lesion):
        return self.dicom(rtstruct({"Prostate": contours(GLAND, GRID), "Lesion": lesion}))

    def load(self, **cells):
        """Sets `mask`, `zones` and `cancer` on the T2 as stored, and returns the messages."""
        record, findings = replace(self.record, **cells), []
        anatomy = load_anatomy(record, findings)
        cancer = load_lesions(record, anatomy, findings)
        self.mask, self.zones, self.cancer = (
            None if array is None else on_t2_grid(anatomy, array).data
            for array in (anatomy.mask, anatomy.zones, cancer)
        )
        return " | ".join(f"{finding.severity}: {finding.message}" for finding in findings)

    def assert_reads(self, lesions, expected=LESION):
        assert self.load(lesions=lesions) == ""
        np.testing.assert_array_equal(self.cancer, expected)


@pytest.fixture
def exam(tmp_path):
    return Exam(tmp_path)


@pytest.mark.parametrize("offset_mm", [0.5, 1.0, 1.4, -1.0])
@pytest.mark.parametrize("slices", [(3, 4), (3, 5), (2, 7)])
def test_a_lesion_on_other_planes_than_the_gland_is_whole(exam, offset_mm, slices):
    lesion = block((8, 14), (10, 15), slices)
    exam.assert_reads(exam.structure(contours(lesion, GRID, slices_up=offset_mm / 3)), lesion)


def test_a_structure_on_tilted_planes_has_its_volume(exam):
    tilted = oblique_grid(GRID.shape, (1.0, 1.0, 4.0), degrees=(5, 0, 6))
    lesion = block((8, 20), (6, 18), (3, 6))
    assert exam.load(lesions=exam.structure(contours(lesion, tilted))) == ""
    assert exam.cancer.sum() * 3 == pytest.approx(lesion.sum() * 4, rel=0.05)


def test_two_lesions_far_apart_on_offset_planes_do_not_grow(exam):
    lesions = block((5, 9), (5, 9), (2, 3)) | block((15, 19), (12, 16), (6, 7))
    exam.assert_reads(exam.structure(contours(lesions, GRID, slices_up=0.3)), lesions)


def test_a_lesion_outlined_on_every_second_slice_keeps_its_volume(exam):
    sparse = block((8, 14), (10, 15), (2, 7, 2))
    assert "only every 6.0 mm" in exam.load(lesions=exam.structure(contours(sparse, GRID)))
    assert exam.cancer.sum() == 2 * sparse.sum()


def test_interpolated_outlines_and_lines_that_meet_themselves_are_closed(exam):
    (_, first), (_, second) = contours(LESION, GRID)
    exam.assert_reads(exam.structure([("OPEN_PLANAR", first), ("INTERPOLATED_PLANAR", second)]))


@pytest.mark.parametrize("shift", [0, 2])
def test_outlines_that_cross_or_repeat_are_joined(exam, shift):
    other = np.roll(LESION, shift, axis=0)
    drawn = contours(LESION, GRID) + contours(other, GRID)
    exam.assert_reads(exam.structure(drawn), LESION | other)


def test_outlines_marked_as_xor_are_combined_so(exam):
    wide, other = block((5, 21), (5, 9), (3, 5)), block((19, 23), (7, 19), (3, 5))
    drawn = [one for mask in (wide, other) for one in contours(mask, GRID, "CLOSEDPLANAR_XOR")]
    exam.assert_reads(exam.structure(drawn), wide ^ other)


def test_a_hole_that_takes_much_of_a_structure_is_a_warning(exam):
    ring = LESION & ~block((9, 13), (17, 20), (3, 5))
    assert "take 40% of 'Lesion'" in exam.load(lesions=exam.structure(contours(ring, GRID)))
    np.testing.assert_array_equal(exam.cancer, ring)


FIRST, SECOND = (points for _, points in contours(LESION, GRID))


@pytest.mark.parametrize(
    ("drawn", "cause"),
    [
        ([("POINT", FIRST[:1])], "has only points"),
        ([("CLOSED_PLANAR", FIRST[:1])], "has only points"),
        ([("CLOSED_PLANAR", FIRST), ("OPEN_PLANAR", SECOND[:-3])], "type 'OPEN_PLANAR'"),
        ([("CLOSED_PLANAR", FIRST), ("SPLINE", SECOND)], "type 'SPLINE'"),
        ([("CLOSEDPLANAR_XOR", FIRST)] * 2, "encloses no voxel"),
        ([("CLOSED_PLANAR", FIRST[0] + (FIRST - FIRST[0]) / 100)], "encloses no voxel"),
    ],
)
def test_a_structure_that_cannot_be_filled_is_an_error(exam, drawn, cause):
    with pytest.raises(InputError, match=f"case a: .*masks.dcm: .*{cause}"):
        exam.load(lesions=exam.structure(drawn))


def test_a_point_among_outlines_is_a_warning(exam):
    drawn = [*contours(LESION, GRID), ("POINT", FIRST[:1] + 5)]
    assert "warning: 1 of the 3 contours" in exam.load(lesions=exam.structure(drawn))


@pytest.mark.parametrize("slices", [(3, 4), (3, 5), (2, 7)])
@pytest.mark.parametrize("stated_spacing_mm", [None, 1])
def test_seg_frames_thinner_than_their_spacing_fill_it(exam, slices, stated_spacing_mm):
    lesion = block((8, 14), (10, 15), slices)
    dataset = seg({"Lesion": lesion}, moved(GRID, slices=1 / 3))
    measures = dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.SliceThickness, measures.SpacingBetweenSlices = 1, stated_spacing_mm
    exam.assert_reads(exam.dicom(dataset), lesion)


def test_frames_omitted_at_a_stated_spacing_stay_empty(exam):
    lesion = block((8, 14), (10, 15), (2, 7, 2))
    exam.assert_reads(exam.dicom(seg({"Lesion": lesion}, GRID)), lesion)


@pytest.mark.parametrize(
    ("syntax", "name"), [(RLELossless, "RLE"), ("1.2.840.10008.1.2.8.1", "Deflated Image Frame")]
)
def test_a_seg_whose_compression_is_not_read_is_refused_by_name(exam, syntax, name):
    dataset = seg({"Lesion": LESION}, GRID)
    dataset.PixelData = encapsulate([b"ab", b"cd"])
    dataset.file_meta.TransferSyntaxUID = RLELossless
    source = exam.dicom(dataset)
    # pydicom writes no syntax that it does not know, and Explicit VR encodes both alike.
    old, new = (b"UI" + bytes([len(u) + 1, 0]) + u.encode() + b"\0" for u in (RLELossless, syntax))
    source.path.write_bytes(source.path.read_bytes().replace(old, new, 1))
    with pytest.raises(InputError, match=f"compressed with {name}"):
        exam.load(lesions=source)


@pytest.mark.parametrize("form", ["image", "seg", "rtstruct"])
def test_a_second_lesion_that_falls_between_the_slices_is_a_warning(exam, form):
    thin = oblique_grid((28, 24, 27), (1.0, 1.0, 1.0))
    lesions = LESION.repeat(3, axis=2) | block((17, 22), (5, 10), (17, 19), grid=thin)
    source = {
        "image": lambda: exam.image("lesions", lesions, thin),
        "seg": lambda: exam.dicom(seg({"Lesion": lesions}, thin)),
        "rtstruct": lambda: exam.structure(contours(lesions, thin)),
    }[form]()
    assert "warning: 1 of its 2 regions fall largely between" in exam.load(lesions=source)
    np.testing.assert_array_equal(exam.cancer, LESION)


@pytest.mark.parametrize("selector", ["Prostate", "1", "Prostate+Lesion"])
@pytest.mark.parametrize("form", ["slicer", "seg"])
def test_a_gland_gets_back_what_a_lesion_was_painted_over(exam, form, selector):
    masks = {"Prostate": GLAND & ~LESION, "Lesion": LESION}
    path = write_slicer(exam.folder / "s.seg.nrrd", [masks], GRID)
    path = exam.dicom(seg(masks, GRID)).path if form == "seg" else path
    exam.load(mask=Source(path, selector))
    np.testing.assert_array_equal(exam.mask, GLAND)
    assert "warning" not in exam.load(mask=Source(path, selector), lesions=Source(path, "Lesion"))
    np.testing.assert_array_equal(exam.cancer, LESION)


PERIPHERAL = GLAND & block((0, 28), (13, 24), (0, 9))


def test_zones_do_not_give_away_a_lesion_that_was_painted_over_them(exam):
    lesion = block((8, 14), (17, 21), (3, 5))
    masks = {"TZ": GLAND, "PZ": PERIPHERAL, "Tumour 1": lesion}
    path = write_slicer(exam.folder / "s.seg.nrrd", [masks], GRID)
    exam.load(zones=Source(path, "PZ+TZ"))
    np.testing.assert_array_equal(exam.zones, 2 * GLAND - PERIPHERAL)


def test_a_peripheral_zone_stays_itself_beside_a_lesion_of_the_transition_zone(exam):
    masks = {"TZ": GLAND, "PZ": PERIPHERAL, "Lesion": block((8, 14), (7, 13), (3, 5))}
    path = write_slicer(exam.folder / "s.seg.nrrd", [masks], GRID)
    told = exam.load(mask=Source(path, "PZ"), lesions=Source(path, "Lesion"))
    np.testing.assert_array_equal(exam.mask, PERIPHERAL)
    assert told.startswith("warning") and told.endswith("every lesion counts as missed")


@pytest.mark.parametrize("column", ["mask", "zones"])
def test_an_unnamed_lesion_cut_out_of_a_mask_is_an_error(exam, column):
    path = exam.image("labels", np.where(LESION, 3, 1 * GLAND + PERIPHERAL)).path
    with pytest.raises(InputError, match=f"cut out of the {column}"):
        exam.load(**{column: Source(path, "1+2")}, lesions=Source(path, "3"))


def test_a_lesion_segment_that_the_cell_leaves_out_is_a_warning(exam):
    second = block((18, 22), (8, 12), (3, 5))
    layers = [{"Lesion": LESION, "Lesion_1": second}, {"Lesion_2": LESION, "Tumour": GLAND & False}]
    path = write_slicer(exam.folder / "s.seg.nrrd", layers, GRID)
    assert "count as benign" in exam.load(lesions=Source(path, "Lesion"))
    assert "count as benign" not in exam.load(lesions=Source(path, "Lesion+2"))


@pytest.mark.parametrize("top", [100, 255])
def test_a_soft_mask_of_whole_numbers_is_an_error(exam, top):
    soft = np.rint(top * uniform_filter(LESION.astype(float), (3, 3, 1)))
    with pytest.raises(InputError, match="fades at its edge"):
        exam.load(lesions=exam.image("soft", soft))


def test_many_regions_with_large_labels_are_no_soft_mask(exam):
    exam.load(zones=exam.image("sectors", GLAND * (100 + np.indices(GRID.shape)[0] // 4)))
    assert len(np.unique(exam.zones)) > 5


def test_a_gland_on_a_background_that_is_not_0_must_be_picked(exam):
    path = exam.image("labels", np.where(GLAND, 1, 255)).path
    with pytest.raises(InputError, match="expected 0 for the background"):
        exam.load(mask=Source(path))
    exam.load(mask=Source(path, "1"))
    np.testing.assert_array_equal(exam.mask, GLAND)


def test_slicer_layers_are_listed_and_picked_by_those_names_or_numbers(exam):
    other = np.roll(LESION, 2, axis=0)
    path = write_slicer(exam.folder / "s.seg.nrrd", [{"A": LESION}, {"B": other}], GRID)
    with pytest.raises(InputError, match=r"2 segments: 'A' \(1\), 'B' \(2\)"):
        exam.load(lesions=Source(path))
    exam.assert_reads(Source(path, "2"), other)
    exam.assert_reads(Source(path, "A+B"), LESION | other)


def test_the_segments_of_one_layer_are_named_if_all_are_used(exam):
    path = write_slicer(exam.folder / "s.seg.nrrd", [{"TZ": GLAND, "PZ": PERIPHERAL}], GRID)
    assert exam.load(mask=Source(path)) == "note: all its segments are used: 'TZ', 'PZ'"
    np.testing.assert_array_equal(exam.mask, GLAND)


def test_one_lesion_of_two_outside_the_gland_is_a_warning(exam):
    lesions = exam.image("lesions", LESION | block((0, 2), (0, 8), (3, 5)))
    assert exam.load(lesions=lesions).startswith("warning: 32 of 92 lesion voxels")


def test_lesions_far_from_the_gland_are_an_error(exam):
    mask = exam.image("low", block((3, 25), (3, 21), (0, 2)))
    with pytest.raises(InputError, match="far from the gland"):
        exam.load(mask=mask, lesions=exam.image("high", block((8, 14), (8, 14), (8, 9))))


def test_the_gland_named_as_the_lesions_is_an_error(exam):
    with pytest.raises(InputError, match="lesions cover 100% of the mask"):
        exam.load(lesions=exam.record.mask)


def test_a_gland_with_skipped_slices_is_a_warning(exam):
    assert "empty on 3 of the slices" in exam.load(mask=exam.image("g", GLAND & (np.r_[:9] % 2)))


@pytest.mark.parametrize(("scale", "volume"), [(0.1, "0.008 mL"), (10, "8,316 mL")])
def test_a_gland_of_an_impossible_volume_is_an_error(exam, scale, volume):
    grid = moved(GRID, scale=scale)
    t2 = exam.image("t2", random_volume(GRID).data, grid)
    with pytest.raises(InputError, match=f"holds {volume}.*in millimetres"):
        exam.load(sequences={"t2": t2}, mask=exam.image("g", GLAND, grid))


def test_a_lesion_named_as_the_gland_is_a_warning(exam):
    assert exam.load(mask=exam.image("g", LESION)).startswith("warning: the mask holds 0.18 mL")


def of_study(exam, form, study):
    if form == "seg":
        return exam.dicom(seg({"Lesion": LESION}, GRID, study=study))
    if form == "rtstruct":
        return exam.dicom(rtstruct({"Lesion": contours(LESION, GRID)}, study))
    volume = Volume(np.uint8(LESION), GRID)
    if form == "series":
        write_dicom_series(exam.folder / study, volume, study=study)
        return Source(exam.folder / study)
    fields = {"0010|0020": study, "0020|000d": uid(study)}
    return Source(write_itk(exam.folder / f"{study}.{form}", volume, fields=fields))


@pytest.mark.parametrize("form", ["seg", "rtstruct", "series", "mha", "nrrd"])
def test_a_mask_of_another_patient_is_an_error_that_quotes_no_id(exam, form):
    exam.assert_reads(of_study(exam, form, "study"))
    for column in ("mask", "zones", "lesions"):
        with pytest.raises(InputError, match=f"{column} file names another patient") as caught:
            exam.load(**{column: of_study(exam, form, "stranger")})
        assert "stranger" not in caught.value.findings[0].message


def test_a_structure_of_the_same_patients_other_scan_is_an_error(exam):
    dataset = rtstruct({"Lesion": contours(LESION, GRID)}, "planning CT")
    dataset.PatientID = "study"
    with pytest.raises(InputError, match="another study and frame of reference"):
        exam.load(lesions=exam.dicom(dataset))


def test_a_structure_in_another_frame_of_reference_alone_is_a_warning(exam):
    dataset = rtstruct({"Prostate": contours(GLAND, GRID), "Lesion": contours(LESION, GRID)})
    dataset.StructureSetROISequence[1].ReferencedFrameOfReferenceUID = uid("other")
    told = exam.load(mask=exam.dicom(dataset, "Prostate"), lesions=exam.dicom(dataset))
    assert told == "warning: the lesions file names another frame of reference than the t2"


def test_a_sequence_of_another_patient_is_an_error(exam):
    write_dicom_series(exam.folder / "adc", random_volume(GRID), study="stranger")
    sequences = exam.record.sequences | {"adc": Source(exam.folder / "adc")}
    with pytest.raises(InputError, match="adc file names another patient"):
        load_exam(replace(exam.record, sequences=sequences), ["adc"])


def test_beside_a_nifti_t2_a_mask_is_compared_with_the_dicom_sequences(exam):
    sequences = {
        "t2": exam.image("t2", random_volume(GRID).data),
        "adc": Source(exam.folder / "t2"),
    }
    with pytest.raises(InputError, match=r"another patient .* than the adc"):
        exam.load(sequences=sequences, lesions=of_study(exam, "seg", "stranger"))
