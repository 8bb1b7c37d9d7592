"""Exams that a program holds as nibabel or SimpleITK images, and maps handed back to it."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nibabel as nib
import numpy as np

from prostate_da.errors import InputError, listed
from prostate_da.exams.exam import Anatomy, on_t2_grid
from prostate_da.exams.margin import score_map
from prostate_da.exams.provenance import Provenance
from prostate_da.imaging.nifti import nifti_image
from prostate_da.imaging.source import Source
from prostate_da.manifest.reading import source_named
from prostate_da.manifest.records import SEQUENCES, ExamRecord, is_sequence


@contextmanager
def exam_record(
    images: Mapping[str, Any], dce_times_s: Sequence[float] | None
) -> Iterator[ExamRecord]:
    """A manifest row for `images`, which are keyed by column.

    Images in memory pass through private files, so that they get every check that files get.
    """
    if unknown := [name for name in images if not (is_sequence(name) or name in ("mask", "zones"))]:
        remedy = f"Name images {', '.join(SEQUENCES)} or image_<name>, and the gland mask."
        raise InputError(f"there is no argument {listed(unknown)}", remedy)
    given = {column: image for column, image in images.items() if image is not None}
    if dce_times_s is not None and isinstance(given.get("dce"), str | os.PathLike):
        raise InputError("dce_times_s is for a DCE in memory", "Put a file's times in its sidecar.")
    with TemporaryDirectory() as folder:
        sources = {column: _source(image, Path(folder, column)) for column, image in given.items()}
        if dce_times_s is not None:
            times = {"FrameTimesStart": list(map(float, dce_times_s))}
            Path(folder, "dce.json").write_text(json.dumps(times))
        mask, zones = sources.pop("mask", None), sources.pop("zones", None)
        yield ExamRecord("", "", "", sources, mask, zones)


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
    sitk.WriteImage(image, path)
    return Source(path)
