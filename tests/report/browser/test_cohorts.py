"""Reports on unusual cohorts."""

from dataclasses import replace

import numpy as np
import pytest

from prostate_da.report import page as page_module
from prostate_da.report.content import ReportContext
from prostate_da.report.write import write_report
from tests.report.browser.screen import CANDIDATE, LESION, choose, coloured, outline, wait_for
from tests.report.builders import scored_exam


def with_hills(case, *peaks, labelled=False):
    """Hills of 60 mm³ on the patient's right, in the second slice and then in the fifth."""
    exam = scored_exam(0, case=case, labelled=labelled)
    probability = np.zeros_like(exam.probability)
    for index, peak in zip((1, 4), peaks, strict=False):
        probability[index, 5:9, 5:10] = peak
    return replace(exam, probability=probability)


def test_unlabelled_exams_with_weak_candidates_or_none_say_so(opened, tmp_path):
    exams = with_hills("empty"), with_hills("weak", 0.2, 0.1)
    write_report(tmp_path, [exam.reported(tmp_path) for exam in exams], ReportContext())
    page = opened(tmp_path)
    assert "There is no candidate" in page.inner_text("#facts")
    assert not coloured(page).any()
    facts = choose(page, "weak")
    for told in "No voxel reaches the threshold", "2 candidates under the", "No labels were read":
        assert told in facts
    assert page.inner_text("#slice-text") == "2 of 6"
    page.click("tr[data-candidate='2']")
    assert page.inner_text("#slice-text") == "5 of 6"
    marked = outline(page, CANDIDATE, pane=1)
    assert marked.max(axis=0) == pytest.approx([8.5, 9.5], abs=0.3)


def test_1500_exams_fit_and_a_missed_lesion_opens_from_its_row(opened, tmp_path, monkeypatch):
    missed = with_hills("missed", 0.9, labelled=True).reported(tmp_path)
    usual = with_hills("usual", 0.5).reported(tmp_path)
    names = [f"exam-{number:04}" for number in range(1499)]
    exams = [replace(usual, result=replace(usual.result, case=n, patient=n)) for n in names]
    # These pictures are tiny, so the limit is too.
    room = 1500 * usual.key_slices.stat().st_size
    monkeypatch.setattr(page_module, "MOST_VIEWER_BYTES", room)
    write_report(tmp_path, [*exams, missed], ReportContext())
    assert (tmp_path / "report.html").stat().st_size < room + 3_000_000

    page = opened(tmp_path)
    assert page.locator("#patients tbody tr").count() == 1500
    assert 1190 < page.locator("#exam option").count() <= 1200
    page.click("#every-lesion .badge")
    wait_for(page, "missed")
    assert "missed" in page.inner_text("#facts [aria-current=true]")
    assert page.inner_text("#slice-text") in ("3 of 6", "4 of 6")
    assert outline(page, LESION)[:, 1].min() == pytest.approx(17.5, abs=0.3)
    page.keyboard.press("ArrowLeft")
    page.wait_for_selector("[data-showing^='exam-11']")
    assert "Only its key slices" in page.inner_text("#facts")
    assert len(outline(page, CANDIDATE))
