"""One picture that lists an exam's candidates, each beside its slice."""

import textwrap

import numpy as np
from PIL import Image, ImageDraw

from prostate_da import __version__
from prostate_da.export.fusion import AMBER, GREY, WHITE, Fusion, notice_lines
from prostate_da.fonts import font
from prostate_da.imaging.geometry import indices_at

MOST_LISTED = 5
MOST_WARNINGS = 6
_WIDTH, _MARGIN, _THUMBNAIL = 1024, 24, 150
_THUMBNAIL_MM = 70
_CHARACTERS_A_LINE = 105


def summary_image(fusion: Fusion) -> Image.Image:
    exam = fusion.exam
    picture = Image.new("RGB", (_WIDTH, 2 * _WIDTH))
    draw, y = ImageDraw.Draw(picture), _MARGIN

    def write(text: str, colour: tuple, size: int, x: int = _MARGIN) -> None:
        nonlocal y
        draw.text((x, y), text, colour, font(size))
        y += round(1.45 * size)

    write("Lesion candidates", WHITE, 30)
    for line in notice_lines(exam):
        write(line, AMBER, 22)
    y += _MARGIN // 2
    if not exam.candidates:
        write("No candidate was found. That does not rule out cancer.", WHITE, 22)
    for number, candidate in enumerate(exam.candidates[:MOST_LISTED], start=1):
        top, x = y, _THUMBNAIL + 2 * _MARGIN
        picture.paste(_thumbnail(fusion, number), (_MARGIN, top))
        weak = ", below the threshold" * fusion.is_weak(number)
        write(f"{number}   score {candidate.score:.2f}{weak}", fusion.colour_of(number), 26, x)
        for line in candidate.description:
            write(line, WHITE, 22, x)
        y = top + _THUMBNAIL + _MARGIN // 2
    if (more := len(exam.candidates) - MOST_LISTED) > 0:
        write(f"The fused series and the segmentation have {more} more.", WHITE, 22)

    y += _MARGIN // 2
    shown = list(filter(None, exam.warnings))[:MOST_WARNINGS]
    for warning in shown:
        for line in textwrap.wrap(f"Warning: {warning}.", _CHARACTERS_A_LINE, max_lines=3):
            write(line, AMBER, 17)
    if more := len(exam.warnings) - len(shown):
        write(f"Warnings that are only in the report: {more}", AMBER, 17)
    write("Only the region within the blue line was searched.", GREY, 17)
    threshold = "" if fusion.threshold is None else f"The threshold is {fusion.threshold:.2g}. "
    write(f"{threshold}Left and right are the patient's. prostate-da {__version__}", GREY, 17)
    return picture.crop((0, 0, _WIDTH, y + _MARGIN))


def _thumbnail(fusion: Fusion, number: int) -> Image.Image:
    """Round the candidate, on the slice where it is largest."""
    exam, grid = fusion.exam, fusion.exam.reference.grid
    index = int(np.count_nonzero(exam.numbers == number, axis=(0, 1)).argmax())
    centre = indices_at(grid, np.array(exam.candidates[number - 1].position_mm))[:2] + 0.5
    half = _THUMBNAIL_MM / 2 / grid.spacing_mm[:2]
    left, top, right, bottom = np.concatenate([centre - half, centre + half]) * fusion.zoom
    crop = fusion.plain(index, [number]).crop((left, top, right, bottom))
    return crop.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.LANCZOS)
