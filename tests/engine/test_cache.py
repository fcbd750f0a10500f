"""Compiled code on disk, in real processes on a copy of the package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hedgecast

# Prints the regret of the mean under each loss, and whether Numba had to compile for it.
SCRIPT = """
import json, sys
from numba.core import event
import hedgecast as hc

class Barrier(event.Listener):
    waits = "wait" in sys.argv
    def on_start(self, _):
        self.compiled = True
        if self.waits:
            self.waits = False
            print("compiling", flush=True)
            input()
    def on_end(self, _):
        pass

replay, listener = hc.replay, Barrier()
listener.compiled = False
with event.install_listener("numba:compile", listener):
    regret = replay([[0, 6]], [0], "mean", sys.argv[1]).regret
print(json.dumps([regret, listener.compiled]))
"""


def launch(home, *arguments, **variables):
    env = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT, *arguments],
        cwd=home,  # ahead of the installed package on the path
        env=env | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def result(process):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return tuple(json.loads(output))


@pytest.fixture
def home(tmp_path):
    shutil.copytree(
        Path(hedgecast.__file__).parent, tmp_path / "hedgecast", ignore=shutil.ignore_patterns("__pycache__")
    )
    return tmp_path


def test_kernels_compiled_at_once_stay_apart_and_an_edit_to_a_loss_is_seen(home):
    racing = [launch(home, loss, "wait") for loss in ("squared", "absolute")]
    for process in racing:  # both have now looked in the cache and found nothing
        assert process.stdout.readline() == "compiling\n"
    for process in racing:
        print(file=process.stdin, flush=True)
    assert [result(process) for process in racing] == [(9, True), (3, True)]
    assert len(list(home.rglob("*.nbi"))) >= 2, "the two kernels share an index"
    assert [result(launch(home, loss)) for loss in ("squared", "absolute")] == [(9, False), (3, False)]

    files, source = len(list(home.rglob("*.nb?"))), home / "hedgecast" / "losses" / "absolute.py"
    source.write_text(source.read_text().replace("return abs(p - y)", "return 5 * abs(p - y)"))
    assert result(launch(home, "absolute")) == (15, True)
    assert len(list(home.rglob("*.nb?"))) == files, "the stale kernel was not removed"


def test_it_runs_when_no_cache_can_be_written(home):
    blocked = home / "blocked"  # a file where a folder is needed stops even root
    for path in (blocked, *(package.with_name("__pycache__") for package in home.rglob("__init__.py"))):
        path.touch()
    assert result(launch(home, "squared", HOME=str(blocked), XDG_CACHE_HOME=str(blocked))) == (9, True)
    assert not list(home.rglob("*.nbi"))
