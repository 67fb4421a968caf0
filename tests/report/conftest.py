import shutil

import pytest

import knowtrace as kt
from knowtrace.cli.demo_class import demo_class

QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def demo_log():
    return demo_class(0)


@pytest.fixture(scope="session")
def demo_report(demo_log):
    return kt.report(demo_log)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_FLAGS)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a saved page. The test fails if it logs anything, opens a dialog or makes a request."""
    trouble, pages = [], []

    def open_page(document, width=1280, ready="#find-learner", **options):
        path = tmp_path / f"page{len(pages)}.html"
        document.save(path)
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        pages.append(page)
        page.set_default_timeout(20_000)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector(ready)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []
