"""Reading any supported image, whatever its format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from prostate_da.errors import Finding, InputError, located
from prostate_da.imaging.dicom.archive import is_zip
from prostate_da.imaging.dicom.pixels import stack_volume
from prostate_da.imaging.dicom.series import folder_files, select_stack
from prostate_da.imaging.diffusion import shells, signal_follows
from prostate_da.imaging.itk_formats import ITK_SUFFIXES, detached_data_files, read_itk
from prostate_da.imaging.nifti import read_nifti
from prostate_da.imaging.sidecars import (
    sidecar_b_values,
    sidecar_hint,
    sidecar_path,
    sidecar_times_s,
)
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume

_LONGEST_DCE_S = 3600.0
_SHORTEST_USUAL_DCE_S = 30.0
_LOSSY = Finding(
    "warning",
    "it has been compressed with loss, which changes texture and can fade a lesion",
    "Export the original images.",
)


@dataclass(frozen=True, eq=False)
class _Image:
    """A volume, and what its own headers say of the fourth axis."""

    volume: Volume
    b_values: np.ndarray | None = None
    times_s: np.ndarray | None = None
    is_ordered: bool = True

    @property
    def count(self) -> int:
        return self.volume.data[0, 0, 0].size


def format_of(path: Path) -> Literal["nifti", "itk", "dicom"]:
    """DICOM files have any name or none, so whatever is not named otherwise is taken for DICOM."""
    if not path.exists():
        raise InputError("there is no such file or folder", "Correct the path.", file=path)
    name = "" if path.is_dir() else path.name.lower()
    if name.endswith((".nii", ".nii.gz")):
        return "nifti"
    return "itk" if name.endswith(ITK_SUFFIXES) else "dicom"


def read_volume(source: Source, findings: list[Finding]) -> Volume:
    """A 3D or 4D image in its stored axis order; DICOM is (column, row, slice along the normal).

    The values are scaled as the header says. Unscaled ones keep their type, and may be read-only.
    """
    return _read(source, findings).volume


def read_3d(source: Source, findings: list[Finding], *, adc: bool = False) -> Volume:
    """A single volume. With `adc`, the ADC map of a series that also holds diffusion images."""
    image = _read(source, findings, adc=adc)
    if image.count > 1:
        raise InputError(
            f"it holds {image.count} images at each slice position; expected one",
            "Check the column: only dwi and dce take several. Pick one volume of a file with "
            "file#0, or one series of a folder with folder#<SeriesInstanceUID>.",
            file=source,
        )
    return image.volume


def read_diffusion(source: Source, findings: list[Finding]) -> tuple[Volume, np.ndarray | None]:
    """A 4D volume and the b-value of each image. Only a lone image may be without one."""
    image = _read(source, findings)
    b_values = _listed_b_values(source)
    if b_values is None:
        b_values = image.b_values
    found = 0 if b_values is None else len(b_values)
    if found != image.count and (found or image.count > 1):
        raise InputError(
            f"it holds {image.count} diffusion images and {found} b-values; expected one for each",
            f"List them in {sidecar_hint(source, '.bval')}, such as: 50 400 800",
            file=source,
        )
    grid = image.volume.grid
    data = image.volume.data.reshape(*grid.shape, -1)
    if b_values is not None and not signal_follows(data, b_values):
        raise InputError(
            f"its b-values are given as {b_values.tolist()}, which its images contradict; "
            "expected the signal to fall as b rises, and to be alike at one b-value",
            f"List them in {sidecar_hint(source, '.bval')}, in the order of its images.",
            file=source,
        )
    return Volume(data, grid), b_values


def read_dynamic(source: Source, findings: list[Finding]) -> tuple[Volume, np.ndarray]:
    """A 4D volume and its real times, in seconds from the first image."""
    image = _read(source, findings)
    _check_dynamic(image, source)
    times_s = sidecar_times_s(source)
    if times_s is None:
        times_s = image.times_s
    remedy = (
        f"Give each time point's start, in seconds, in {sidecar_hint(source, '.json')}, such as "
        '{"FrameTimesStart": [0, 7.5, 15]}.'
    )
    if times_s is None:
        problem = f"the times of its {image.count} time points are not recorded, or were wiped"
    elif len(times_s) != image.count:
        problem = f"it has {image.count} time points but {len(times_s)} times"
    elif not np.all(np.diff(times_s) > 0):
        problem = f"its times are {times_s.tolist()}; expected each to be later than the last"
    elif np.ptp(times_s) > _LONGEST_DCE_S:
        problem = f"its times span {np.ptp(times_s):g} s; expected at most {_LONGEST_DCE_S:g} s"
    else:
        if np.ptp(times_s) < _SHORTEST_USUAL_DCE_S:
            message = f"its times span only {np.ptp(times_s):g} s; a DCE series lasts minutes"
            findings.append(Finding("warning", message, remedy, file=str(source)))
        return image.volume, times_s - times_s[0]
    raise InputError(problem, remedy, file=source)


def has_several_b_values(source: Source) -> bool:
    """Whether ADC can be computed from this series. No pixel is read; a bad series gives False."""
    try:
        b_values = _listed_b_values(source)
        if b_values is None and format_of(source.path) == "dicom":
            b_values = select_stack(source, []).b_values
    except InputError:
        return False
    return b_values is not None and len(shells(b_values)) > 1


def source_files(source: Source) -> list[Path]:
    """Every file whose bytes can affect what is read from `source`, sidecars included."""
    is_folder = format_of(source.path) == "dicom" and (source.path.is_dir() or is_zip(source.path))
    files = folder_files(source) if is_folder else [source.path]
    beside = [sidecar_path(source, ".json"), sidecar_path(source, ".bval")]
    if not is_folder:
        beside += detached_data_files(source.path)
    return files + [path for path in beside if path.is_file()]


def _check_dynamic(image: _Image, source: Source) -> None:
    if image.count == 1:
        raise InputError(
            "it holds one time point; expected a dynamic series",
            "Name a 4D file, or the folder that holds all time points. A single enhanced image "
            "belongs in a column image_<name>.",
            file=source,
        )
    if image.b_values is not None and len(shells(image.b_values)) > 1:
        raise InputError(
            "it holds several b-values; expected a dynamic series",
            "Move it to the column dwi.",
            file=source,
        )
    if not image.is_ordered:
        raise InputError(
            "neither times nor series or instance numbers give the order of its time points",
            "Export it again with the acquisition times kept.",
            file=source,
        )


def _read(source: Source, findings: list[Finding], *, adc: bool = False) -> _Image:
    found: list[Finding] = []
    with located(file=source):
        stored_as = format_of(source.path)
        if stored_as == "dicom":
            stack = select_stack(source, found, adc=adc)
            image = _Image(stack_volume(stack), stack.b_values, stack.times_s, stack.is_ordered)
            if stack.slices[0][0].is_lossy:
                found.append(_LOSSY)
        else:
            volume = (read_nifti if stored_as == "nifti" else read_itk)(source.path, found)
            image = _Image(_numbered_volume(volume, source.selector) if source.selector else volume)
    findings.extend(finding.located(file=source) for finding in found)
    return image


def _numbered_volume(volume: Volume, selector: str) -> Volume:
    """One channel of a 4D file, counted from 0 as in a data set's description."""
    channels = volume.data.reshape(*volume.grid.shape, -1)
    if not (selector.isdecimal() and int(selector) < channels.shape[3]):
        raise InputError(
            f"#{selector} follows an image file; expected the number of one of its volumes, from "
            f"0 to {channels.shape[3] - 1}",
            "Correct it, or remove it.",
        )
    return Volume(channels[..., int(selector)], volume.grid)


def _listed_b_values(source: Source) -> np.ndarray | None:
    """The sidecar's b-values for the volumes that the cell names."""
    b_values = sidecar_b_values(source)
    if b_values is None or format_of(source.path) == "dicom" or not source.selector.isdecimal():
        return b_values
    return b_values[int(source.selector) :][:1]
