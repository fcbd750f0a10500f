"""Tests and examples run machine code, however small they are. Plain Python differs in the last digits."""

import os

os.environ.setdefault("HEDGECAST_COMPILE", "always")
