import subprocess
import sys

import pytest

SCRIPT = """
import os, signal
import polars as pl
import hedgecast as hc

def combine():
    table = pl.DataFrame({"time": [1, 2], "y": [1.0, 2.0], "A": [1.0, 1.0], "B": [3.0, 5.0]})
    return hc.combine(table, rule="mean").forecasts["hedgecast"].to_list()

def in_a_child():
    if not os.fork():
        signal.alarm(100)
        try:
            print(combine(), combine(), flush=True)
        except hc.HedgecastError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()

in_a_child()
pl.DataFrame({"x": [2, 1]}).sort("x")
in_a_child()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_a_forked_child_works_until_its_parent_has_used_polars_and_is_then_refused():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    first, second = done.stdout.splitlines()
    assert first == "[2.0, 3.0] [2.0, 3.0]" and 'get_context("spawn")' in second
