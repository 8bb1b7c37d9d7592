import re

import numpy as np
import pytest

from tests.report.browser.screen import (
    LESION,
    choose,
    coloured,
    outline,
    picture,
    point_at,
    wait_for,
)
from tests.report.builders import GRID, THRESHOLD, scored_exam


def values(page):
    return [
        float(re.search(r"[\d.]+", text)[0]) for text in page.locator(".value").all_inner_texts()
    ]


def test_named_panes_show_the_lesion_and_the_values_where_they_are(page):
    exam = scored_exam(0)
    assert page.locator(".pane .name").all_inner_texts() == ["T2", "ADC", "DWI", "DCE"]
    page.fill("#slice", "2")
    page.uncheck("#show-candidate")
    for pane in (0, 3):
        columns = outline(page, LESION, pane)[:, 1]
        assert (columns.min(), columns.max()) == pytest.approx((17.5, 23.5), abs=0.2)
    left, right = (page.locator(f".side.{side}").first for side in ("left", "right"))
    assert right.inner_text() == "L"
    assert right.bounding_box()["x"] > left.bounding_box()["x"]

    highest = np.unravel_index(exam.probability[2, ::2, ::2].argmax(), (12, 15))
    for (row, column), adc in (2 * np.array(highest), 800), ((6, 8), 1500):
        point_at(page, row, column)
        assert values(page)[:2] == pytest.approx([exam.anatomy.t2[2, row, column], adc], rel=0.06)
        readout = page.inner_text("#readout").replace("−", "-")
        score = float(re.search(r"score ([\d.]+)", readout)[1])
        assert score == pytest.approx(exam.probability[2, row, column], abs=0.008)
        position = re.search(r"LPS (.*) mm", readout)[1].split(", ")
        assert np.array(position, float) == pytest.approx(GRID.positions_mm([2, row, column]))


def test_threshold_changes_the_map_and_can_be_reset(page):
    page.uncheck("#show-candidate")
    page.uncheck("#show-lesion")
    at_first = coloured(page).sum()
    page.fill("#threshold", "0.01")
    assert coloured(page).sum() > 2 * at_first > 0
    page.click("#reset-threshold")
    assert page.inner_text("#threshold-text") == str(THRESHOLD)
    assert coloured(page).sum() == at_first


def test_keyboard_alone_works_the_viewer(page):
    page.focus("#save-panes")
    for _ in range(2):
        page.keyboard.press("Tab")
    page.keyboard.press("o")
    assert not coloured(page).any()
    opening = picture(page, 0), picture(page, 1)
    for key, changed in ("w", [0, 1]), ("L", [0, 1]), ("+", [1, 1]):
        page.keyboard.press(key)
        assert [(picture(page, n) != opening[n]).any() for n in (0, 1)] == changed
        page.keyboard.press("r")
    assert (picture(page, 1) == opening[1]).all()

    def place():
        return np.array(
            re.findall(r"-?\d+", page.inner_text("#readout").replace("−", "-"))[-3:], int
        )

    for key, moved_mm in ("ArrowUp", [0, 0, 3]), ("Shift+ArrowLeft", [-1, 0, 0]):
        before = place()
        page.keyboard.press(key)
        assert (place() - before).tolist() == moved_mm
    page.keyboard.press("ArrowRight")
    wait_for(page, "case-1")
    page.keyboard.press("t")
    assert page.get_attribute("#facts [aria-current=true]", "data-lesion") == "1"


def test_wheel_stops_at_the_last_slice_and_leaves_the_page_still(page):
    page.fill("#slice", "1")
    point_at(page, 10, 10)
    scrolled = page.evaluate("scrollY")
    for _ in range(3):
        page.mouse.wheel(0, 100)
    page.wait_for_url(re.compile("slice=1$"))
    assert page.inner_text("#slice-text") == "1 of 6"
    assert page.evaluate("scrollY") == scrolled


def test_reload_keeps_the_exam_slice_and_threshold(page):
    choose(page, "case-3")
    page.fill("#slice", "4")
    page.fill("#threshold", "0.5")
    page.click("nav >> text=Patients")
    page.wait_for_url(re.compile("threshold=0.5"))
    page.reload()
    wait_for(page, "case-3")
    assert [page.inner_text(f"#{name}-text") for name in ("slice", "threshold")] == [
        "5 of 6",
        "0.5",
    ]


def test_drifting_exam_and_each_exam_of_a_patient_open_from_the_page(page):
    assert "robust standard deviations" in page.inner_text("#drifting")
    page.click("#drifting a")
    wait_for(page, "case-2")
    assert "its ADC is noisy" in page.inner_text("#facts")
    for case in "case-5", "case-6":
        page.click(f"#patients tr:has-text('twice') >> text={case}")
        wait_for(page, case)
