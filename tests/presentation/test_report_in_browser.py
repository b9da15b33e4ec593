"""The page in a real browser: offline, inert and no wider than a phone."""

import shutil

import pytest
from studies import HOSTILE, hostile

import prognos as pg

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_the_page_asks_for_nothing_and_runs_nothing(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    path = tmp_path / "report.html"
    pg.report(*hostile(), title=HOSTILE, author={"funding": HOSTILE}).save(path)
    requests, complaints = [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        # The page must be safe even where its content security policy is not applied.
        page = browser.new_page(viewport={"width": 375, "height": 700}, bypass_csp=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        assert page.title() == page.inner_text("h1") == HOSTILE
        assert page.locator("script, [onerror], a:not([href^='#'])").count() == 0
        widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
        assert len(widths) >= 10
        assert min(widths) > 300
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        browser.close()
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert complaints == []
