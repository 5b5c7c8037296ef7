"""A real browser. Import both fixtures into a test module: `from tests.browser import ...`."""

import shutil

import pytest

PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox", "firefox-esr"),
}
CHROMIUM_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
]
FIREFOX_OFFLINE = {"network.dns.disabled": True, "network.proxy.type": 0}


# Not for the whole session: while Playwright runs, its thread can start no other event loop.
@pytest.fixture(scope="module", params=list(PROGRAMS))
def browser(request):
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, PROGRAMS[request.param])), None)
    if path is None:
        pytest.skip(f"{request.param} is not on PATH")
    with sync_playwright() as playwright:
        if request.param == "firefox":
            # This channel drives Mozilla's build. Without it, Playwright needs a patched one.
            launched = playwright.firefox.launch(
                channel="moz-firefox", executable_path=path, firefox_user_prefs=FIREFOX_OFFLINE
            )
        else:
            launched = playwright.chromium.launch(executable_path=path, args=CHROMIUM_OFFLINE)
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


def is_firefox(page):
    return page.context.browser.browser_type.name == "firefox"


def switch_media(page, query, **emulated):
    """Playwright cannot emulate media in Firefox, so there the rules under `query` are set on."""
    if not is_firefox(page):
        page.emulate_media(**emulated)
        return
    switched = page.evaluate(
        """query => [...document.styleSheets].flatMap(sheet => [...sheet.cssRules])
            .filter(rule => rule.media?.mediaText.includes(query))
            .map(rule => rule.media.mediaText = "all").length""",
        query,
    )
    assert switched, f"no rule is under {query}"
