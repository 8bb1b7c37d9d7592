"""Exams that a program holds as nibabel or SimpleITK images, and maps handed back to it."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nibabel as nib
import numpy as np

from prostate_da.errors import Finding, InputError, listed
from prostate_da.exams.exam import Anatomy, on_t2_grid
from prostate_da.exams.margin import score_map
from prostate_da.exams.provenance import Provenance
from prostate_da.imaging.itk_formats import UNEVEN_KEY
from prostate_da.imaging.nifti import nifti_image
from prostate_da.imaging.source import Source
from prostate_da.manifest.reading import source_named
from prostate_da.manifest.records import SEQUENCES, ExamRecord, is_sequence

_FOLDER_PREFIX = "prostate-da-argument-"
# By column: a file's sidecar, and the argument that stands for it.
_SIDECARS = {"dwi": (".bval", "b_values"), "dce": (".json", "dce_times_s")}


@contextmanager
def exam_record(
    images: Mapping[str, Any],
    b_values: Sequence[float] | None,
    dce_times_s: Sequence[float] | None,
) -> Iterator[ExamRecord]:
    """A manifest row for `images`, which are keyed by column.

    Images in memory pass through private files, so that they get every check that files get.
    """
    if unknown := [name for name in images if not (is_sequence(name) or name in ("mask", "zones"))]:
        remedy = f"Name images {', '.join(SEQUENCES)} or image_<name>, and the gland mask."
        raise InputError(f"there is no argument {listed(unknown)}", remedy)
    given = {column: image for column, image in images.items() if image is not None}
    for column, values in ("dwi", b_values), ("dce", dce_times_s):
        if values is not None and isinstance(given.get(column), str | os.PathLike):
            message = f"{_SIDECARS[column][1]} is for a {column.upper()} in memory"
            raise InputError(message, "Put a file's own in its sidecar.")
    with TemporaryDirectory(prefix=_FOLDER_PREFIX) as folder:
        sources = {column: _source(image, Path(folder, column)) for column, image in given.items()}
        if b_values is not None:
            np.savetxt(Path(folder, "dwi.bval"), np.ravel(b_values))
        if dce_times_s is not None:
            times = {"FrameTimesStart": list(map(float, dce_times_s))}
            Path(folder, "dce.json").write_text(json.dumps(times))
        mask, zones = sources.pop("mask", None), sources.pop("zones", None)
        try:
            yield ExamRecord("", "", "", sources, mask, zones)
        except InputError as error:
            error.findings = list(map(of_argument, error.findings))
            raise


def of_argument(finding: Finding) -> Finding:
    """A finding on a private file, told of the argument that it came from."""
    path = Path(finding.file)
    if not path.parent.name.startswith(_FOLDER_PREFIX):
        return finding
    sidecar, argument = _SIDECARS.get(path.stem, (None, None))
    is_of_sidecar = sidecar and sidecar in finding.remedy
    remedy = f"List them in the argument {argument}." if is_of_sidecar else finding.remedy
    return replace(finding, file=path.stem, remedy=remedy)


def nibabel_image(anatomy: Anatomy, values: np.ndarray) -> nib.Nifti1Image:
    """`values` has one for each mask voxel. The image is on the T2's grid."""
    volume = score_map(anatomy, values)
    return nifti_image(on_t2_grid(anatomy, volume), Provenance.of(anatomy).as_comment())


def _source(image: Any, stem: Path) -> Source:
    if isinstance(image, str | os.PathLike):
        return source_named(os.fspath(image), Path())
    path = stem.with_name(f"{stem.name}.nii")
    if isinstance(image, nib.spatialimages.SpatialImage):
        # From the values, as saving a scaled image in its stored type would round them.
        values = np.asanyarray(image.dataobj)
        values = values.astype(np.float32) if values.dtype in (bool, np.float16) else values
        nib.save(nib.Nifti1Image(values, image.affine, image.header, dtype=values.dtype), path)
        return Source(path)

    import SimpleITK as sitk

    if not isinstance(image, sitk.Image):
        raise InputError(
            f"{stem.name} is of type {type(image).__name__}; expected a path, or a nibabel or "
            "SimpleITK image",
            "An array has no geometry. Wrap it, as in nibabel.Nifti1Image(array, affine).",
        )
    if image.HasMetaDataKey(UNEVEN_KEY):  # A NIfTI would lose this sign of a missing slice.
        path = path.with_suffix(".mha")
    sitk.WriteImage(image, path)
    return Source(path)
