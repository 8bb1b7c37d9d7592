"""NIfTI in and out. NIfTI positions are RAS; ours are LPS."""

import gzip
import io
import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from prostate_da.errors import Finding, InputError
from prostate_da.files import atomic_path
from prostate_da.imaging.compression import decompressed, is_gzip
from prostate_da.imaging.geometry import checked_grid, corners_mm, unoriented
from prostate_da.imaging.guards import check_complete, check_size, reading
from prostate_da.imaging.volume import Grid, Volume

_SWAP_RAS_AND_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}
# A qform's 32-bit quaternion alone can move a far corner by a third of a millimetre.
_FORMS_AGREE_MM = 0.5
_SCANNER_COORDINATES = 1


def nifti_image(volume: Volume, *comments: str) -> nib.Nifti1Image:
    """A 3D or 4D volume in its own type, unscaled."""
    data = volume.data.astype(np.uint8) if volume.data.dtype == bool else volume.data
    affine = _SWAP_RAS_AND_LPS @ volume.grid.affine
    image = nib.Nifti1Image(data, affine, dtype=data.dtype)
    image.set_qform(affine, _SCANNER_COORDINATES)
    image.set_sform(affine, _SCANNER_COORDINATES)
    image.header.set_xyzt_units("mm")
    for comment in filter(None, comments):
        image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", comment.encode()))
    return image


def write_nifti(path: Path, volume: Volume, *comments: str) -> None:
    """The same volume gives the same bytes, which isal's faster compressor does not always do."""
    image = nifti_image(volume, *comments)
    with atomic_path(path) as partial, partial.open("wb") as file:
        is_packed = path.suffix == ".gz"
        with gzip.GzipFile("", "wb", 1, file, mtime=0) if is_packed else file as stream:
            image.to_stream(stream)


def read_comment(path: Path, prefix: str) -> str | None:
    """The rest of the header's comment that starts with `prefix`."""
    with reading(path, "NIfTI"):
        header: Any = nib.load(path).header
        for comment in (extension.content for extension in header.extensions):
            if comment.startswith(prefix.encode()):
                return str(comment.decode()).removeprefix(prefix)
    return None


def read_nifti(path: Path, findings: list[Finding]) -> Volume:
    with reading(path, "NIfTI"):
        content = path.read_bytes()
        header = _header(content)
        check_size(header.get_data_shape())
        data = _voxels(content, header, findings)
        shape = (*data.shape, 1, 1)[:3]
        extra_axes = [size for size in data.shape[3:] if size > 1]
        if len(extra_axes) > 1:
            raise InputError(
                f"the image has shape {data.shape}; expected three or four dimensions",
                "Save one file for each echo or component.",
            )
        grid = _grid(header, shape, findings)
        return Volume(data.reshape(*shape, *extra_axes, order="F"), grid)


def read_comments(path: Path) -> list[str]:
    """The text in a file's header extensions. A file of another format has none."""
    if not path.name.lower().endswith((".nii", ".nii.gz")):
        return []
    with reading(path, "NIfTI"):
        header: Any = nib.load(path).header
        return [each.content.rstrip(b"\0").decode(errors="replace") for each in header.extensions]


def _header(content: bytes) -> Any:
    """By content, since downloads and renaming leave `.gz` on plain files, and off packed ones."""
    stream = gzip.open(io.BytesIO(content)) if is_gzip(content) else io.BytesIO(content)  # noqa: SIM115
    start = stream.read(nib.Nifti2Header.sizeof_hdr)
    version = nib.Nifti2Header if nib.Nifti2Header.may_contain_header(start) else nib.Nifti1Header
    return version(start[: version.sizeof_hdr])


def _voxels(content: bytes, header: Any, findings: list[Finding]) -> np.ndarray:
    dtype, shape = header.get_data_dtype(), header.get_data_shape()
    if dtype.kind not in "iuf":
        raise InputError(
            f"the voxels are of type {dtype}; expected real numbers",
            "Export the grey-scale magnitude image.",
        )
    offset, count = max(header.get_data_offset(), header.single_vox_offset), math.prod(shape)
    # nibabel stops at the last voxel, so it never reaches the checksum that shows damage.
    if is_gzip(content):
        content = decompressed(content, offset + count * dtype.itemsize, findings)
    check_complete(len(content) - offset, count * dtype.itemsize)
    data = np.frombuffer(content, dtype, count, offset)
    data = data.astype(dtype.newbyteorder("="), copy=False).reshape(shape, order="F")
    slope, intercept = header.get_slope_inter()
    if (slope, intercept) in ((None, None), (1, 0)):
        return data
    return data * np.float32(slope) + np.float32(intercept)


def _grid(header: Any, shape: tuple[int, ...], findings: list[Finding]) -> Grid:
    """The sform if it is set, else the qform, else the voxel sizes alone."""
    unit_mm = _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0)
    to_lps_mm = np.diag([unit_mm, unit_mm, unit_mm, 1.0]) @ _SWAP_RAS_AND_LPS
    sform, qform = header.get_sform(coded=True)[0], _qform(header)
    if sform is None and qform is None:
        findings.append(unoriented("neither qform nor sform"))
        return checked_grid(shape, np.diag([*header["pixdim"][1:4] * unit_mm, 1.0]))
    grid = checked_grid(shape, to_lps_mm @ (qform if sform is None else sform))
    if sform is not None and qform is not None:
        shifts = corners_mm(grid) - corners_mm(Grid(grid.shape, to_lps_mm @ qform))
        apart_mm = np.linalg.norm(shifts, axis=1).max()
        if apart_mm > _FORMS_AGREE_MM:
            message = f"qform and sform disagree by up to {apart_mm:.1f} mm; the sform is used"
            remedy = "Check the overlay: viewers built on ITK may use the qform."
            findings.append(Finding("warning", message, remedy))
    return grid


def _qform(header: Any) -> np.ndarray | None:
    """Rounding can make the quaternion of a half turn longer than 1, which nibabel refuses."""
    keys = "quatern_b", "quatern_c", "quatern_d"
    length = math.hypot(*(header[key] for key in keys))
    for key in keys:
        header[key] /= max(length, 1.0)
    return header.get_qform(coded=True)[0]
