"""Headless Chromium, for pages on this disk. The scripts and the tests start it here."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

NAMES = ["chromium", "chromium-browser", "google-chrome"]
MISSING = "There is no Chromium. Install it, or set CHROMIUM to its path."
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def find() -> str | None:
    """The browser that $CHROMIUM names, or one on the PATH."""
    names = [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else NAMES
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def launched() -> Iterator:
    from playwright.sync_api import sync_playwright

    if not (path := find()):
        raise SystemExit(MISSING)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()
