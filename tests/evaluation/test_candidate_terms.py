"""A gland and lesions defined in the patient's coordinates, then stored in many orientations."""

import csv

import numpy as np
import pytest

from prostate_da.evaluation.candidates import write_candidate_table
from prostate_da.exams.loading import load_exam
from prostate_da.export.nifti_maps import write_maps
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume
from prostate_da.manifest.records import ExamRecord
from tests.imaging import builders
from tests.imaging.builders import oblique_grid, reordered, voxel_centres_mm, write_volume

CENTRE_MM = np.array([-40, 21, -33])  # Far to the right of the scanner's axis.
# By falling score: the LPS offset from the gland's centre, the radius and the ADC.
LESIONS = [((10, 12, -11), 5, 650), ((-9, -7, 11), 4, 800), ((0, -9, 0), 4, 950)]
PLACES = [
    "left apex posterior peripheral",
    "right base anterior transition",
    "midline mid anterior transition",
]
AS_IS = (0, 1, 2), (False, False, False)


def images(positions_mm, peripheral_label=1):
    offsets_mm = positions_mm - CENTRE_MM
    mask = np.linalg.norm(offsets_mm / (24, 22, 24), axis=-1) < 1
    zones = mask * np.where(offsets_mm[..., 1] > 5, peripheral_label, 3 - peripheral_label)
    adc, score = np.full(mask.shape, 1500.0), np.zeros(mask.shape)
    for rank, (centre_mm, radius_mm, value) in enumerate(LESIONS):
        distance_mm = np.linalg.norm(offsets_mm - centre_mm, axis=-1)
        adc[distance_mm < radius_mm], score[distance_mm < radius_mm] = value, 0.9 - rank / 10
    return {"mask": mask, "zones": zones.astype(np.uint8), "adc": adc, "score": score}


def candidates_of(
    folder, degrees=(0, 0, 0), order=AS_IS, peripheral_label=1, store=list, **options
):
    grid = oblique_grid((60, 64, 22), (1.0, 0.9, 2.5), degrees, CENTRE_MM)
    t2 = reordered(builders.random_volume(grid), *order)
    slices = builders.mr_slices(t2, SeriesNumber=4)
    for number, dataset in enumerate(slices[::-1], 101):
        dataset.InstanceNumber = number
    builders.save_datasets(folder / "t2", store(slices))
    arrays = images(voxel_centres_mm(grid), peripheral_label)
    adc, mask, zones = (
        Source(write_volume(folder / f"{name}.nii", Volume(arrays[name], grid)))
        for name in ("adc", "mask", "zones")
    )
    record = ExamRecord("a", "3T", "a", {"t2": Source(folder / "t2"), "adc": adc}, mask, zones)
    anatomy = load_exam(record, ["t2", "adc"]).anatomy
    score = images(voxel_centres_mm(anatomy.grid))["score"]
    return write_maps(folder, "a", anatomy, score[anatomy.mask], **options)[1], slices


def distance_from_slice_mm(position_mm, dataset):
    normal = np.cross(*np.array(dataset.ImageOrientationPatient, float).reshape(2, 3))
    return abs((position_mm - np.array(dataset.ImagePositionPatient, float)) @ normal)


@pytest.mark.parametrize(
    ("degrees", "order"),
    [
        ((0, 0, 0), AS_IS),
        ((0, 0, 0), ((0, 1, 2), (True, False, False))),
        ((10, -4, 6), ((0, 1, 2), (False, True, True))),
        ((-12, 5, 40), ((1, 0, 2), (True, False, False))),
        ((8, 0, 175), AS_IS),
    ],
    ids=["plain", "mirrored", "oblique-upside-down", "transposed-and-turned", "half-turn"],
)
def test_terms_are_the_patients_whatever_the_orientation(tmp_path, degrees, order):
    found, slices = candidates_of(tmp_path, degrees, order)
    assert [candidate.place for candidate in found] == PLACES
    for candidate, (centre_mm, radius_mm, adc) in zip(found, LESIONS, strict=True):
        assert candidate.diameter_mm == pytest.approx(2 * radius_mm, abs=1.1)
        assert candidate.volume_ml == pytest.approx(4 / 3 * np.pi * radius_mm**3 / 1000, rel=0.15)
        assert (candidate.adc, candidate.t2_series) == (adc, 4)
        (image,) = (one for one in slices if one.InstanceNumber == candidate.t2_image)
        assert distance_from_slice_mm(CENTRE_MM + centre_mm, image) < 2


def test_zones_are_named_in_any_numbering_or_as_the_settings_say(tmp_path):
    assert [each.place for each in candidates_of(tmp_path, peripheral_label=2)[0]] == PLACES
    found, _ = candidates_of(tmp_path, zone_names={1: "PZ"})
    assert [each.zone_name for each in found] == ["PZ", "zone 2", "zone 2"]


def test_an_enhanced_t2_gives_its_frame_number(tmp_path):
    found, slices = candidates_of(tmp_path, store=lambda s: [builders.as_enhanced(s[::-1])])
    assert distance_from_slice_mm(CENTRE_MM + LESIONS[0][0], slices[-found[0].t2_image]) < 2


def test_images_that_are_numbered_alike_give_no_number(tmp_path):
    def anonymised(slices):
        for dataset in slices:
            dataset.InstanceNumber = 1
        return slices

    assert candidates_of(tmp_path, store=anonymised)[0][0].t2_image is None


def test_the_table_has_the_terms(tmp_path):
    (first, *_), _ = candidates_of(tmp_path)
    write_candidate_table(tmp_path / "table.csv", {"a": [first]})
    (row,) = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert " ".join(row[key] for key in ("side", "level", "depth", "zone_name")) == PLACES[0]
    assert (row["t2_series"], row["t2_image"], row["adc"]) == ("4", "116", "650")
    assert float(row["volume_ml"]) == pytest.approx(float(row["volume_mm3"]) / 1000, abs=1e-3)
