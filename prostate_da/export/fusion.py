"""The map in colour on each T2 slice, as a picture that needs no overlay from its viewer."""

import math
from functools import partial

import matplotlib
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from prostate_da.export.caveats import RESEARCH_ONLY, caveats_of
from prostate_da.export.mapped_exam import MappedExam
from prostate_da.fonts import font
from prostate_da.imaging.geometry import directions, nonzero_box

WHITE, GREY, AMBER = (255, 255, 255), (170, 170, 170), (255, 190, 60)
CANDIDATE, WEAK_CANDIDATE, SEARCHED = (90, 255, 140), (200, 200, 200), (70, 150, 190)
COLOURS = matplotlib.colormaps["plasma"](np.arange(256), bytes=True)[:, :3]
OPACITY = 0.55
_LEAST_COLUMNS = 640  # For legible text.
_HEADROOM = 1.2
_THRESHOLD_IF_UNKNOWN = 0.5
_LPS_ENDS = "RL", "AP", "FH"


def notice_lines(exam: MappedExam) -> list[str]:
    return [RESEARCH_ONLY.upper(), *(caveat.sentence for caveat in caveats_of(exam.run))]


class Fusion:
    """Pictures have the T2's own rows and columns, each pixel split `zoom` times."""

    def __init__(self, exam: MappedExam):
        self.exam = exam
        self.zoom = math.ceil(_LEAST_COLUMNS / exam.t2.shape[0])
        self.threshold: float | None = exam.run.get("threshold")
        self._black, brightest = np.nanpercentile(_around_map(exam), [0.1, 99.5])
        self._width = _HEADROOM * (brightest - self._black) or 1

    def is_weak(self, number: int) -> bool:
        return self.exam.candidates[number - 1].score < (self.threshold or 0)

    def colour_of(self, number: int) -> tuple[int, int, int]:
        return WEAK_CANDIDATE if self.is_weak(number) else CANDIDATE

    def plain(self, index: int, outlined: list[int]) -> Image.Image:
        """One slice with its colours, the outlines of some candidates, and no text."""
        grey = np.nan_to_num((self.exam.t2[..., index] - self._black) / self._width).clip(0, 1)
        scores = self.exam.probability[..., index]
        pixels = self._enlarged(self._blended(grey, scores), Image.Resampling.BILINEAR)
        numbers = self._enlarged(self.exam.numbers[..., index])
        pixels[_rim(self._enlarged(scores > 0), 1)] = SEARCHED
        for number in outlined:
            pixels[_rim(numbers == number, 1 + (not self.is_weak(number)))] = self.colour_of(number)
        return Image.fromarray(pixels)

    def annotated(self, index: int) -> Image.Image:
        numbers = [int(number) for number in np.unique(self.exam.numbers[..., index]) if number]
        picture = self.plain(index, numbers)
        width, height = picture.size
        size = width // 45
        write = partial(_write, ImageDraw.Draw(picture), size)
        for row, line in enumerate(notice_lines(self.exam)):
            write(size / 2, size * (0.4 + 1.25 * row), line, AMBER, "la")
        across, down, _ = (_ends(axis) for axis in directions(self.exam.reference.grid).T)
        write(size / 2, height / 2, across[0], WHITE, "lm")
        write(width - size / 2, height / 2, across[1], WHITE, "rm")
        write(width / 2, 4.4 * size, down[0], WHITE, "ma")

        for row, number in enumerate(reversed(numbers)):
            candidate, colour = self.exam.candidates[number - 1], self.colour_of(number)
            told = f"{number}: score {candidate.score:.2f}  {candidate.place}"
            write(size / 2, height - size * (0.4 + 1.25 * row), told, colour, "ld")
            columns, rows = np.nonzero(self.exam.numbers[..., index] == number)
            x, y = (columns.max() + 1) * self.zoom + 5, (rows.mean() + 0.5) * self.zoom
            write(x, y, str(number), colour, "lm")

        self._draw_scale(picture, size)
        return picture

    def _draw_scale(self, picture: Image.Image, size: int) -> None:
        draw = ImageDraw.Draw(picture)
        write = partial(_write, draw, size)
        left, top, length = picture.width - 2 * size, picture.height - 13 * size, 12 * size
        scores = np.linspace(1, 0, length)[:, None].repeat(size, axis=1)
        picture.paste(Image.fromarray(self._blended(0.35 + 0 * scores, scores)), (left, top))
        draw.rectangle((left - 1, top - 1, left + size, top + length), outline=WHITE)
        write(left + size, top - size / 2, "score", WHITE, "rd")
        ticks = {1.0: WHITE, 0.5: WHITE, 0.0: WHITE}
        if self.threshold is not None:
            ticks = {tick: WHITE for tick in ticks if abs(tick - self.threshold) > 0.09}
            ticks[self.threshold] = CANDIDATE
        for score, colour in ticks.items():
            y = top + (1 - score) * length
            draw.line((left - 4, y, left + size, y), colour)
            name = "threshold " * (score == self.threshold)
            write(left - 7, y, f"{name}{score:.2g}", colour, "rm")

    def _blended(self, grey: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The colour fades in up to the threshold, so that benign tissue stays readable."""
        full = self.threshold or _THRESHOLD_IF_UNKNOWN
        opacity = OPACITY * (scores / full).clip(0, 1)[..., None]
        colours = COLOURS[np.rint(scores * 255).astype(int)]
        return np.rint((1 - opacity) * 255 * grey[..., None] + opacity * colours).astype(np.uint8)

    def _enlarged(
        self, array: np.ndarray, resampling: Image.Resampling = Image.Resampling.NEAREST
    ) -> np.ndarray:
        """From (column, row) to a picture's (row, column)."""
        size = array.shape[0] * self.zoom, array.shape[1] * self.zoom
        return np.array(Image.fromarray(array.swapaxes(0, 1)).resize(size, resampling))


def _around_map(exam: MappedExam) -> np.ndarray:
    """The T2 that sets the window. Fat by a surface coil would leave the gland dark."""
    searched = exam.probability > 0
    return exam.t2[nonzero_box(searched)] if searched.any() else exam.t2


def _write(
    draw: ImageDraw.ImageDraw, size: int, x: float, y: float, text: str, colour: tuple, anchor: str
) -> None:
    draw.text((x, y), text, colour, font(size), anchor, stroke_width=2, stroke_fill="black")


def _rim(region: np.ndarray, pixels: int) -> np.ndarray:
    """Just outside, so that it hides nothing of the region."""
    return ndimage.binary_dilation(region, iterations=pixels) & ~region


def _ends(direction: np.ndarray) -> str:
    """The patient's sides at the start and the end of an image axis."""
    axis = np.abs(direction).argmax()
    return _LPS_ENDS[axis][:: 1 if direction[axis] > 0 else -1]
