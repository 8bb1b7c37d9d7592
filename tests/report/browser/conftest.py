import shutil

import pytest


@pytest.fixture(scope="session")
def chromium():
    if path := shutil.which("chromium") or shutil.which("chromium-browser"):
        return path
    pytest.skip("chromium is not on PATH (Debian's package is chromium)")


@pytest.fixture(scope="module")
def browser(chromium):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser):
    """Opens a report's folder, offline. The page must log no error and ask for no other file."""
    page = browser.new_page(offline=True, viewport={"width": 1280, "height": 800})
    faults, requests = [], []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(out):
        page.goto((out / "report.html").as_uri())
        page.wait_for_selector("[data-showing]")
        return page

    yield open_report
    page.close()
    assert faults == []
    files = {url.partition("#")[0] for url in requests if not url.startswith(("data:", "blob:"))}
    assert len(files) == 1


@pytest.fixture
def page(opened, report):
    return opened(report[0])
