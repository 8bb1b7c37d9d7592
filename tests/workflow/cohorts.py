"""A tiny simulated cohort that tests can copy and spoil, and quick runs on it."""

import csv
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

import prostate_da

SOURCE_CASES = "sim15-001", "sim15-002", "sim15-003", "sim15-004"
TARGET_CASES = "sim30-001", "sim30-002", "sim30-003"
FIRST, LAST = TARGET_CASES[0], TARGET_CASES[-1]
SMALL = {
    "matching": {"draws": 2, "source_voxels": 100, "target_voxels": 100},
    "features": {"spacing_mm": 1.2},
    "training_voxels": 1000,
    "classifier": "logistic",
    "comparisons": False,
}


@dataclass
class Cohort:
    folder: Path

    @property
    def manifest(self):
        return self.folder / "manifest.csv"

    def copy(self, folder):
        return Cohort(shutil.copytree(self.folder, folder))

    def path(self, case, column):
        return self.folder / case / f"{column}.nii.gz"

    def rows(self):
        with self.manifest.open(encoding="utf-8") as stream:
            return list(csv.DictReader(stream))

    def write(self, rows):
        with self.manifest.open("w", newline="", encoding="utf-8") as stream:
            writer = csv.DictWriter(stream, list(dict.fromkeys(key for r in rows for key in r)))
            writer.writeheader()
            writer.writerows(rows)

    def set_cells(self, cases, /, **cells):
        self.write([row | cells if row["case"] in cases else row for row in self.rows()])

    def keep(self, cases):
        self.write([row for row in self.rows() if row["case"] in cases])

    def image(self, case, column):
        return values(self.path(case, column))

    def save(self, case, column, data):
        """Replace an image's values, on the same grid."""
        path = self.path(case, column)
        nib.save(nib.Nifti1Image(data, nib.load(path).affine), path)

    def run(self, out, settings=None, **options):
        config = SMALL | (settings or {})
        return prostate_da.run(
            self.manifest, source="1.5T", target="3T", out=out, config=config, **options
        )

    def run_for_maps(self, out, settings=None, **options):
        """A run without the report, which takes most of a small run's time."""
        with without_report():
            return self.run(out, settings, **options)

    def command(self, out, *more):
        """The arguments of `prostate-da` for the same run as `run`."""
        config = self.folder / "small.yaml"
        arguments = "run", self.manifest, "--source", "1.5T", "--target", "3T", "--out", out
        return [str(each) for each in (*arguments, "--config", config, *more)]


def without_report():
    return mock.patch("prostate_da.workflow.run_maps.write_report", return_value=None)


def make_cohort(folder):
    """Simulated exams with coarser pixels, cropped off centre, and turned about every axis."""
    prostate_da.simulate(folder, exams=(len(SOURCE_CASES), len(TARGET_CASES)))
    turn = nib.affines.from_matvec(
        Rotation.from_euler("xyz", (17, -4, 6), degrees=True).as_matrix(), (5, 21, -33)
    )
    for path in folder.glob("*/*.nii.gz"):
        image = nib.load(path)
        if path.name.startswith(("t2", "mask", "zones", "lesions")):
            image = image.slicer[7::2, :-4:2]
        nib.save(nib.Nifti1Image(np.asanyarray(image.dataobj), turn @ image.affine), path)
    (folder / "small.yaml").write_text(json.dumps(SMALL))
    return Cohort(folder)


def values(path):
    return np.asanyarray(nib.load(path).dataobj)


def contents(folder):
    """The bytes of every file in a folder, by relative name."""
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    assert paths, f"{folder} is empty"
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def differing_files(first, second):
    first, second = contents(first), contents(second)
    return sorted(name for name in first | second if first.get(name) != second.get(name))


def same_maps(first, second):
    return not differing_files(first / "maps", second / "maps")


def status(out):
    return json.loads((out / "run.json").read_text())["status"]


def told(result):
    return "\n".join(map(str, result.findings))
