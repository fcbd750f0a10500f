"""A browser for the tests. Without one they are skipped, except under CI, where they fail."""

import os

import chromium
import pytest


def require() -> None:
    if not chromium.find():
        (pytest.fail if os.environ.get("HEDGECAST_REQUIRE_BROWSER") else pytest.skip)(chromium.MISSING)
