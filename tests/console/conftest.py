import shutil

import pytest

from mrc_lab import Lab
from mrc_lab.engines.choice import unavailable_reason
from mrc_lab.waiting import wait_for
from tests.conftest import SMALL_FABRIC, require_engine
from tests.console.running import run_console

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


@pytest.fixture(scope="module")
def lab():
    """One engine is enough for a page: BMv2 where it can run."""
    engine = "bmv2" if unavailable_reason("bmv2") is None else require_engine("embedded")
    with Lab.start(SMALL_FABRIC, engine=engine) as running:
        yield running


@pytest.fixture(scope="module")
def console(lab):
    with run_console(lab.name) as running:
        assert wait_for(running.is_live, 60)
        yield running
