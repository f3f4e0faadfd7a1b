"""A tab of the machine's Chrome or Chromium."""

import shutil
from contextlib import contextmanager


@contextmanager
def open_tab(**options):
    """`options` go to Playwright's `new_page`. An error in one of the page's scripts fails the test."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("google-chrome") or shutil.which("chromium")
    assert chromium, "Install Chromium."
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        tab, errors = browser.new_page(**options), []
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
        assert not errors


def expect(locator):
    """Playwright's `expect`. It is imported late, as only `make test-tools` installs it."""
    from playwright import sync_api

    return sync_api.expect(locator)
