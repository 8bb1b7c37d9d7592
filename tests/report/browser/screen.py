"""What the viewer shows, read back from the page."""

from base64 import b64decode
from io import BytesIO

import numpy as np
from PIL import Image

CANDIDATE, LESION = (255, 176, 0), (63, 245, 255)
# The builders' mask is 24 by 18 mm about this voxel position, and a pane adds 9 mm on each side.
CENTRE, PANE_MM = np.array([11.5, 14.5]), 42


def picture(page, pane=0):
    url = page.locator(".pane canvas").nth(pane).evaluate("canvas => canvas.toDataURL()")
    return np.asarray(Image.open(BytesIO(b64decode(url.partition(",")[2]))).convert("RGB"))


def coloured(page, pane=0):
    return np.ptp(picture(page, pane), axis=2) > 8


def outline(page, colour, pane=0):
    """The (row, column) on the exam's grid of each pixel of that colour, at the opening zoom."""
    pixels = picture(page, pane)
    return CENTRE + (np.argwhere((pixels == colour).all(axis=2)) / len(pixels) - 0.5) * PANE_MM


def point_at(page, row, column):
    pane = page.locator(".pane").first
    y, x = ((np.array([row, column]) - CENTRE) / PANE_MM + 0.5) * pane.bounding_box()["width"]
    pane.hover(position={"x": x, "y": y})


def wait_for(page, case):
    page.wait_for_selector(f"[data-showing='{case}']")


def choose(page, case):
    page.select_option("#exam", case)
    wait_for(page, case)
    return page.inner_text("#facts")


def saved(page, button):
    with page.expect_download() as download:
        page.locator(button).first.click()
    return download.value
