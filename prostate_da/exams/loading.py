"""From a manifest row to an exam in memory."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from prostate_da.errors import Finding, InputError, located
from prostate_da.exams.exam import Anatomy, Exam
from prostate_da.exams.headers import check_series
from prostate_da.exams.image_numbers import image_numbers
from prostate_da.exams.image_values import check_values, in_adc_units, require_physical_adc
from prostate_da.exams.margin import automatic_mask_findings, is_automatic, margin_of, margin_voxels
from prostate_da.exams.masks import read_gland, read_lesions, read_zones
from prostate_da.exams.outlines import Outlines
from prostate_da.exams.placing import Placed, cut_to, place_image
from prostate_da.exams.stacked import require_unstacked
from prostate_da.imaging import diffusion, geometry
from prostate_da.imaging.read import read_3d, read_diffusion, read_dynamic, read_volume
from prostate_da.imaging.resample import resample
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.records import SEQUENCES, ExamRecord

MARGIN_MM = 20.0
_THICK_SLICE_MM = 1.99
_MOST_HEIGHT_IN_WIDTHS = 15  # A whole body has about 7.


def load_anatomy(record: ExamRecord, findings: list[Finding]) -> Anatomy:
    """The T2, the mask and the zones, cropped around the mask."""
    if record.mask is None:
        remedy = "Name one in the mask column, or make it with `prostate-da segment`."
        raise InputError("there is no gland mask", remedy, case=record.case)
    t2_source = source_of(record, "t2")
    with _about(record, t2_source, findings) as found:
        stored = read_reference(t2_source, found)
        check_series(record, "t2", found)
    t2 = geometry.in_standard_order(stored)
    with _about(record, record.mask, findings) as found:
        whole_mask = read_gland(record, t2.grid, found)
    in_plane = (math.ceil(MARGIN_MM / spacing - 0.01) for spacing in t2.grid.spacing_mm[1:])
    automatic = is_automatic(record.mask)
    slices = margin_voxels(t2.grid)[0] if automatic else 1
    box = geometry.nonzero_box(whole_mask, (slices, *in_plane))
    grid, mask = geometry.cropped_grid(t2.grid, box), whole_mask[box]
    with _about(record, t2_source, findings) as found:
        values, covered = place_image(t2, grid, mask, found, may_be_padded=True)
        check_values("t2", values, mask & covered, found)
    if automatic:
        found = automatic_mask_findings(whole_mask, t2.data)
        findings += [each.located(case=record.case) for each in found]
    zones = None
    if record.zones is not None:
        with _about(record, record.zones, findings) as found:
            zones = read_zones(record, t2.grid, whole_mask, found)[box].copy()
    mask = np.ascontiguousarray(mask & covered)
    t2_hash = hashlib.sha256(t2.data[:, ::4, ::4].astype(np.float32).tobytes()).hexdigest()
    numbers = image_numbers(t2_source, grid)
    return Anatomy(stored.grid, grid, values, mask, zones, numbers, t2_hash=t2_hash)


def load_exam(record: ExamRecord, sequences: Sequence[str]) -> Exam:
    """The named sequences on the T2's grid. Gland voxels that one of them lacks leave the mask."""
    findings: list[Finding] = []
    anatomy = load_anatomy(record, findings)
    images, mask = {"t2": anatomy.t2}, anatomy.mask
    margin = margin_of(anatomy) if is_automatic(record.mask) else None
    dwi = dce = times_s = b_value = None
    for name in dict.fromkeys(name for name in sequences if name != "t2"):
        column = record.column_for(name)
        source = source_of(record, column)
        with _about(record, source, findings) as found:
            if column == "dwi":
                dwi = dwi or _diffusion_around(source, anatomy.grid, found)
                if name == "adc":
                    volume = _computed_adc(*dwi, found)
                else:
                    volume, b_value = _highest_b(*dwi)
            elif name == "dce":
                volume, times_s = read_dynamic(source, found)
            else:
                volume = read_3d(source, found, adc=name == "adc")
            check_series(record, column, found)
            if name == "adc":
                require_physical_adc(volume.data)
            # In an image_<name>, such as a subtraction, 0 may well be a value.
            volume, covered = cut_to(
                volume, anatomy.grid, anatomy.mask, found, may_be_padded=name in SEQUENCES
            )
            if name == "dce":
                dce, volume = volume, Volume(volume.data[..., -1], volume.grid)
            values = resample(volume, anatomy.grid, fill=None)
            mask = mask & covered
            margin = None if margin is None else margin & covered
            _check_left(mask, anatomy.mask)
            check_values(name, values, mask, found)
            images[name] = in_adc_units(values, mask, found) if name == "adc" else values
    findings = list(dict.fromkeys(findings))  # The DWI may have served twice.
    anatomy = replace(anatomy, mask=mask, adc=images.get("adc"))
    return Exam(anatomy, images, dce, times_s, b_value, findings, margin)


def load_lesions(
    record: ExamRecord, anatomy: Anatomy, findings: list[Finding], cancer_labels: Sequence[int] = ()
) -> np.ndarray | None:
    """Which voxels of the mask are cancer; None for an unlabelled exam."""
    outlines = load_outlines(record, anatomy, findings, cancer_labels)
    return None if outlines is None else outlines.painted(anatomy.grid.shape) & anatomy.mask


def load_outlines(
    record: ExamRecord, anatomy: Anatomy, findings: list[Finding], cancer_labels: Sequence[int] = ()
) -> Outlines | None:
    """The whole lesions, with their labels; None for an unlabelled exam."""
    if record.lesions is None:
        return Outlines.of(np.zeros(anatomy.grid.shape, bool)) if record.benign else None
    with _about(record, record.lesions, findings) as found:
        return read_lesions(record, anatomy, cancer_labels, found)


def load_on_grid(
    source: Source, anatomy: Anatomy, findings: list[Finding], *, nearest: bool = False
) -> Placed:
    """Any 3D or 4D image on `anatomy.grid`, as `(values, covered)`."""
    found: list[Finding] = []
    with located(file=source):
        volume = read_volume(source, found)
        placed = place_image(volume, anatomy.grid, anatomy.mask, found, nearest=nearest)
    findings.extend(finding.located(file=source) for finding in found)
    return placed


@contextmanager
def _about(record: ExamRecord, source: Source, findings: list[Finding]) -> Iterator[list[Finding]]:
    """Yield a list for findings; they and any error get this case and file."""
    found: list[Finding] = []
    try:
        with located(case=record.case, file=source):
            yield found
    finally:
        findings.extend(finding.located(case=record.case, file=source) for finding in found)


def source_of(record: ExamRecord, name: str) -> Source:
    if name not in record.sequences:
        raise InputError(
            f"the sequence {name} is needed, but the exam has only "
            f"{', '.join(record.sequences) or 'masks'}",
            f"Fill in the column {name}.",
            case=record.case,
        )
    return record.sequences[name]


def read_reference(source: Source, findings: list[Finding]) -> Volume:
    """The T2 on the grid of the exam's maps."""
    stored = read_3d(source, findings)
    standard = geometry.in_standard_order(stored)
    spacing_mm = standard.grid.spacing_mm
    for axis, plane in ((1, "coronal"), (2, "sagittal")):
        is_thick = spacing_mm[axis] > max(_THICK_SLICE_MM, 1.5 * spacing_mm[0])
        if is_thick or standard.grid.shape[axis] == 1:
            raise InputError(
                f"the T2 is {plane}, with slices of {spacing_mm[axis]:.1f} mm; expected axial "
                "slices or a thin-slice 3D volume, because texture is measured in the axial plane",
                "Put the axial T2 in the column t2.",
            )
    _check_geometry_was_kept(standard.grid, stored.grid, findings)
    if not geometry.is_sheared(stored.grid):
        return stored
    message = "the T2's axes are not perpendicular; it is resampled, and its map has the new grid"
    findings.append(Finding("warning", message))
    upright = geometry.with_axes_reversed(geometry.unsheared(standard.grid))
    return Volume(resample(stored, upright, fill=np.nan), upright)


def _check_geometry_was_kept(standard: Grid, stored: Grid, findings: list[Finding]) -> None:
    """An image that has passed through a bare array is easily put together wrongly."""
    height_mm, *widths_mm = standard.spacing_mm * standard.shape
    if height_mm > _MOST_HEIGHT_IN_WIDTHS * min(widths_mm):
        raise InputError(
            f"the T2 is {height_mm:,.0f} mm from head to foot, and only {min(widths_mm):.0f} mm "
            "across; expected a body's proportions",
            "Check its axes: SimpleITK's arrays have them in the reverse order of nibabel's.",
        )
    if np.array_equal(np.abs(stored.affine), np.eye(4)):
        message = "the T2 has 1 mm voxels at the origin, like an array that has lost its geometry"
        remedy = "Give every image its true voxel sizes, as the map depends on them."
        findings.append(Finding("warning", message, remedy))


def _diffusion_around(
    source: Source, grid: Grid, findings: list[Finding]
) -> tuple[Volume, np.ndarray | None]:
    dwi, b_values = read_diffusion(source, findings)
    require_unstacked(dwi)
    return geometry.cropped(dwi, geometry.box_around(dwi.grid, geometry.corners_mm(grid))), b_values


def _highest_b(dwi: Volume, b_values: np.ndarray | None) -> tuple[Volume, float | None]:
    if b_values is None:
        return Volume(dwi.data[..., 0], dwi.grid), None
    shell = diffusion.shells(b_values)[-1]
    return Volume(diffusion.trace_image(dwi.data, shell), dwi.grid), float(b_values[shell].mean())


def _computed_adc(dwi: Volume, b_values: np.ndarray | None, findings: list[Finding]) -> Volume:
    if b_values is None or len(diffusion.shells(b_values)) < 2:
        raise InputError(
            "ADC is needed, but the exam has none and its dwi has only one b-value",
            "Fill in the column adc, or name a diffusion series with several b-values.",
        )
    findings.append(Finding("note", "the exam has no ADC map, so one is computed from its dwi"))
    return Volume(diffusion.fit_adc(dwi.data, b_values), dwi.grid)


def _check_left(mask: np.ndarray, whole_mask: np.ndarray) -> None:
    share = np.count_nonzero(mask) / np.count_nonzero(whole_mask)
    if share < 0.5:
        raise InputError(
            f"only {share:.1%} of the gland has values in every sequence; expected at least half",
            "Check that the sequences are of the same exam.",
        )
