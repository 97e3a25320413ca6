"""A real browser, for the tests of every page."""

import shutil

import pytest

_QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    api = pytest.importorskip("playwright.sync_api")
    api.expect.set_options(timeout=60_000)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET_CHROMIUM)


@pytest.fixture
def page(browser):
    """A tab at a laptop's size. A script error or a breach of the page's policy fails the test."""
    problems = []
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("console", lambda m: "Security Policy" in m.text and problems.append(m.text))
        yield tab
    assert problems == []
