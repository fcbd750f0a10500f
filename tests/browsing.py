"""Headless Chromium, for pages on this disk."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def executable() -> str:
    """The browser that $CHROMIUM names, or one on the PATH. Without one, tests skip; under CI they fail."""
    names = (
        [os.environ["CHROMIUM"]]
        if os.environ.get("CHROMIUM")
        else ["chromium", "chromium-browser", "google-chrome"]
    )
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    reason = "There is no Chromium. Install it, or set CHROMIUM to its path."
    if os.environ.get("HEDGECAST_REQUIRE_BROWSER"):
        pytest.fail(reason)
    pytest.skip(reason)


@contextmanager
def chromium() -> Iterator:
    path = executable()
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()
