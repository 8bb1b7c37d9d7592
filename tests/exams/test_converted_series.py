"""DICOM series as SimpleITK's reader converts them, which spreads any slices evenly."""

import numpy as np
import pytest
import SimpleITK as sitk

from prostate_da.errors import InputError
from prostate_da.exams.stacked import require_unstacked
from prostate_da.imaging.read import read_diffusion
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume
from tests.imaging.builders import mr_volumes, oblique_grid, random_volume, save_datasets

GRID = oblique_grid((24, 24, 8), (2, 2, 3))


def convert_and_read(path, signals, order):
    series = Volume(random_volume(GRID).data[..., None] / 1000 * signals, GRID)
    files = save_datasets(path.parent / "dicom", mr_volumes(series, [{}] * len(signals)))
    sitk.WriteImage(sitk.ReadImage([str(files[index]) for index in order]), path)
    dwi, _ = read_diffusion(Source(path), [])
    require_unstacked(dwi)
    return dwi


@pytest.mark.parametrize("name", ["dwi.mha", "dwi.nrrd", "dwi.nii"])
@pytest.mark.parametrize("order", [np.arange(24), np.arange(24).reshape(3, 8).T.ravel()])
def test_stacked_b_values_are_refused(tmp_path, name, order):
    with pytest.raises(InputError, match=r"several b-values.* stacked"):
        convert_and_read(tmp_path / name, [300, 150, 90], order)


def test_a_missing_slice_is_refused(tmp_path):
    assert convert_and_read(tmp_path / "whole.mha", [90], range(8)).grid.shape == GRID.shape
    with pytest.raises(InputError, match="one was missing"):
        convert_and_read(tmp_path / "dwi.mha", [90], [0, 1, 2, 4, 5, 6, 7])
