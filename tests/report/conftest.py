import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context(offline=True)


@pytest.fixture
def visit(context):
    """Return a function that opens a report, by default on a phone. It must fetch nothing, and not fail."""
    page, fetched, errors = context.new_page(), [], []
    page.set_default_timeout(10_000)
    page.on("request", lambda request: request.is_navigation_request() or fetched.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def open_report(address, width=390, height=700):
        page.set_viewport_size({"width": width, "height": height})
        page.goto(address)
        return page

    yield open_report
    assert (fetched, errors) == ([], [])
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.close()
