"""Values computed independently of hedgecast."""

import json
from pathlib import Path

DATA = Path(__file__).parent / "data"
OPERA = json.loads((DATA / "opera_golden.json").read_text())
CASES = json.loads((DATA / "reference_values.json").read_text())["cases"]


def cases(prefix):
    found = [case for case in CASES if case["id"] == prefix or case["id"].startswith(prefix + "/")]
    assert found, prefix
    return found
