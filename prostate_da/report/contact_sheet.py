"""One picture of an exam: a row for each sequence, with its masks outlined."""

import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from prostate_da.exams.exam import Anatomy
from prostate_da.files import atomic_path
from prostate_da.fonts import font

SLICES_SHOWN = 7
# In pixels: a panel's longer side, and the space between, left of and above the panels.
PANEL, GAP, MARGIN, HEADING = 200, 4, 32, 70
# From the Okabe-Ito palette, which colour-blind readers can tell apart.
OUTLINE_COLOURS = {"zones": "#F0E442", "mask": "#56B4E9", "lesions": "#D55E00"}
_TITLE_SIZE, _TEXT_SIZE = 18, 13


def write_contact_sheet(
    path: Path,
    title: str,
    anatomy: Anatomy,
    images: dict[str, np.ndarray],
    lesions: np.ndarray | None,
) -> None:
    """Write a PNG of `images`, which are 3D arrays on `anatomy.grid`."""
    with atomic_path(path) as partial:
        contact_sheet(title, anatomy, images, lesions).save(partial, "PNG", compress_level=1)


def contact_sheet(
    title: str, anatomy: Anatomy, images: dict[str, np.ndarray], lesions: np.ndarray | None
) -> Image.Image:
    given = {"zones": anatomy.zones, "mask": anatomy.mask, "lesions": lesions}
    outlines = {name: labels for name, labels in given.items() if labels is not None}
    slices, cell = shown_slices(anatomy.mask, lesions), PANEL + GAP
    extent_mm = np.multiply(anatomy.mask.shape, anatomy.grid.spacing_mm)[:0:-1]
    width, height = np.ceil(PANEL * extent_mm / extent_mm.max()).astype(int).tolist()
    sheet = Image.new("RGB", (MARGIN + SLICES_SHOWN * cell, HEADING + len(images) * cell))
    drawn = [
        {kind: _outline_pixels(labels[index], (width, height)) for kind, labels in outlines.items()}
        for index in slices
    ]
    for row, (name, image) in enumerate(images.items()):
        top, window = HEADING + row * cell, np.percentile(image[slices], [0.5, 99.8])
        sheet.paste(_row_name(name), (0, top))
        for column, index in enumerate(slices):
            panel = _panel(image[index], window, drawn[column], (width, height))
            left = MARGIN + column * cell
            sheet.paste(panel, (left + (PANEL - width) // 2, top + (PANEL - height) // 2))
    _write_heading(sheet, title, list(outlines))
    draw, text = ImageDraw.Draw(sheet), font(_TEXT_SIZE)
    for column, index in enumerate(slices):
        height_mm = anatomy.grid.positions_mm(np.r_[index, np.divide(anatomy.mask.shape[1:], 2)])[2]
        left, middle = MARGIN + column * cell, HEADING + PANEL / 2
        draw.text((left + PANEL / 2, HEADING - GAP), f"z = {height_mm:.0f} mm", "white", text, "md")
        draw.text((left + GAP, middle), "R", "white", text, "lm")
        draw.text((left + PANEL - GAP, middle), "L", "white", text, "rm")
    return sheet


def shown_slices(mask: np.ndarray, lesions: np.ndarray | None) -> np.ndarray:
    """Evenly spaced slices of the mask, one of them moved to where there is most lesion."""
    filled = np.flatnonzero(mask.any(axis=(1, 2)))
    positions = np.linspace(0, len(filled) - 1, min(SLICES_SHOWN, len(filled)))
    slices = filled[positions.round().astype(int)]
    if lesions is not None and lesions.any():
        largest = lesions.sum(axis=(1, 2)).argmax()
        slices[np.abs(slices - largest).argmin()] = largest
    return slices


def voxel_edges(labels: np.ndarray) -> np.ndarray:
    """The edges between pixels of different labels, as segments of two (column, row) points."""
    padded = np.pad(labels, 1)
    above = np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1])[:, None, ::-1]
    beside = np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1])[:, None, ::-1]
    across = np.array([[0, 0], [1, 0]])
    return np.concatenate([above + across, beside + across[:, ::-1]]) - 0.5


def _outline_pixels(labels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The edges' columns and rows in a panel. Shrinking `labels` could lose a small lesion."""
    zoom = np.divide(size, labels.shape[::-1])
    starts, ends = (voxel_edges(labels).swapaxes(0, 1) + 0.5) * zoom
    points = np.linspace(starts, ends, math.ceil(zoom.max()) + 1).reshape(-1, 2)
    return np.minimum(points.astype(int), np.subtract(size, 1)).T


def _panel(
    image: np.ndarray, window: np.ndarray, outlines: dict[str, np.ndarray], size: tuple[int, int]
) -> Image.Image:
    grey = np.rint(np.interp(image, window, [0, 255])).astype(np.uint8)
    pixels = np.array(Image.fromarray(grey).resize(size, Image.Resampling.BILINEAR).convert("RGB"))
    for kind, (columns, rows) in outlines.items():
        pixels[rows, columns] = ImageColor.getrgb(OUTLINE_COLOURS[kind])
    return Image.fromarray(pixels)


def _row_name(name: str) -> Image.Image:
    strip = Image.new("RGB", (PANEL, MARGIN))
    ImageDraw.Draw(strip).text((PANEL / 2, MARGIN / 2), name, "white", font(_TEXT_SIZE), "mm")
    return strip.transpose(Image.Transpose.ROTATE_90)


def _write_heading(sheet: Image.Image, title: str, outlined: list[str]) -> None:
    draw, right = ImageDraw.Draw(sheet), float(sheet.width)
    draw.text((MARGIN, HEADING / 4), title, "white", font(_TITLE_SIZE), "lm")
    for kind in reversed(outlined):
        key = f"— {kind}    "
        draw.text((right, HEADING / 4), key, OUTLINE_COLOURS[kind], font(_TITLE_SIZE), "rm")
        right -= draw.textlength(key, font(_TITLE_SIZE))
