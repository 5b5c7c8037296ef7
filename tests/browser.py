"""A real browser. Import both fixtures into a test module: `from tests.browser import ...`."""

import shutil
from pathlib import Path

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome")
# Playwright drives only its own build of Firefox, which `playwright install firefox` fetches.
ENGINES = [
    "chromium",
    *(["firefox"] if any(Path.home().glob(".cache/ms-playwright/firefox-*")) else []),
]
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


# Not for the whole session: while Playwright runs, its thread can start no other event loop.
@pytest.fixture(scope="module", params=ENGINES)
def browser(request):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        if request.param == "firefox":
            launched = playwright.firefox.launch()
        elif path := next(filter(None, map(shutil.which, NAMES)), None):
            launched = playwright.chromium.launch(
                executable_path=path, args=[*OFFLINE, "--no-proxy-server"]
            )
        else:
            pytest.skip("chromium is not on PATH")
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A fresh page. An uncaught exception in its scripts fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(60_000)
    opened = context.new_page()
    errors = []
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    context.close()
    assert not errors
