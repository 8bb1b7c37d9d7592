import csv
import re
from io import BytesIO

import pytest
from PIL import Image

from tests.report.browser.screen import saved


def test_patients_sort_by_auc(page, report):
    rows = [row for row in report[1]["patients"] if row["auc"] is not None]
    rising = [row["patient"] for row in sorted(rows, key=lambda row: row["auc"])]
    for expected in (rising, rising[::-1]):
        page.click("#patients thead >> text=AUC")
        shown = [text.split()[0] for text in page.locator("#patients tbody th").all_inner_texts()]
        assert shown == [*expected, "case-7", "case-8"]


def test_no_table_is_cut_on_a_tablet_and_the_page_fits_a_phone(page):
    hidden = "boxes => Math.max(...boxes.map(box => box.scrollWidth - box.clientWidth))"
    for width in 820, 640:
        page.set_viewport_size({"width": width, "height": 700})
        assert page.locator(".scroll").evaluate_all(hidden) == 0
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a4_has_every_heading_and_the_viewer_on_one_sheet(page):
    def letters(text):
        return re.sub(r"\s", "", text).replace("ﬁ", "fi").replace("ﬀ", "ff").replace("ﬂ", "fl")

    headings = page.locator("h2, h3, summary, thead tr").all_text_contents()
    pdf = pytest.importorskip("pypdf").PdfReader(BytesIO(page.pdf(format="A4")))
    sheets = [letters(sheet.extract_text()) for sheet in pdf.pages]
    assert len(headings) > 12
    assert [each for each in map(letters, headings) if not any(each in s for s in sheets)] == []
    viewer = "T2", "DCE", letters(page.inner_text("#readout")), "Truelesion"
    assert any(all(part in sheet for part in viewer) for sheet in sheets)


def test_every_figure_can_be_saved(page, report):
    figures = len(list(report[0].glob("figures/*")))
    assert page.locator("figure button:text('SVG')").count() == figures
    svg = saved(page, "figure.roc button:text('SVG')")
    assert svg.suggested_filename == "ROC-pooled-simulated.svg"
    assert svg.path().read_bytes() == (report[0] / "figures/roc.svg").read_bytes()
    for button, width in ("figure.roc button:text('PNG')", 4.4 * 300), ("#save-panes", 4 * 720):
        with Image.open(saved(page, button).path()) as image:
            assert image.width == pytest.approx(width, abs=3)
            assert len(image.convert("L").getcolors()) > 50


def test_tables_are_saved_as_plain_numbers_and_inert_text(page, report):
    def rows(section):
        text = saved(page, f"#{section} button:text('CSV')").path().read_text("utf-8-sig")
        return list(csv.DictReader(text.splitlines()))

    assert page.locator("button:text('CSV')").count() == page.locator("table").count()
    row, auc = rows("comparison")[1], report[1]["methods"][1]["auc_pooled"]
    numbers = [float(row[f"AUC, pooled{end}"]) for end in ("", ", low", ", high")]
    assert numbers == pytest.approx([auc["value"], *auc["interval"]], abs=5e-4)
    assert (row["Method"], row["AUC, pooled, note"]) == ("weaker", "worse")
    assert float(row["First row minus this, pooled, p"].lstrip("< ")) < 0.05
    assert rows("lesions")[0]["Figure"] == "Lesion average precision"
    page.locator("#patients tbody th").first.evaluate("cell => cell.textContent = '=1,\"2'")
    first = rows("patients")[0]
    assert (first["Patient"], float(first["AUC"])) == ("'=1,\"2", report[1]["patients"][0]["auc"])
