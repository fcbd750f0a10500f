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


# The same for a kernel that compiles in a moment. Its one argument is code to run first.
SMALL = """
import json, sys
import numba, numpy as np
from numba.core import event
exec(sys.argv[1])
from hedgecast.engine.intervals import columns
from hedgecast.rules.intervals.columns import SPREAD

with event.install_recorder("numba:compile") as compilations:
    spread = columns(np.array([[[0.0, 6.0]]]), None, np.zeros(1), 1)[0, 0, SPREAD]
print(json.dumps([spread, bool(compilations.buffer)]))
"""
COMPILED, LOADED = (3, True), (3, False)


def launch(home, *arguments, script=SCRIPT, **variables):
    env = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    return subprocess.Popen(
        [sys.executable, "-c", script, *arguments],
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


def small(home, prelude="", **variables):
    return result(launch(home, prelude, script=SMALL, **variables))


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
    assert [result(launch(home, loss)) for loss in ("squared", "absolute")] == [(9, False), (3, False)]

    files, source = len(list(home.rglob("*.kernel"))), home / "hedgecast" / "losses" / "absolute.py"
    source.write_text(source.read_text().replace("return abs(p - y)", "return 5 * abs(p - y)"))
    assert result(launch(home, "absolute")) == (15, True)
    assert len(list(home.rglob("*.kernel"))) == files, "the stale kernel was not removed"


def test_it_runs_when_no_cache_can_be_written(home):
    blocked = home / "blocked"  # a file where a folder is needed stops even root
    for path in (blocked, *(package.with_name("__pycache__") for package in home.rglob("__init__.py"))):
        path.touch()
    assert small(home, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == COMPILED
    assert not list(home.rglob("*.kernel"))


def test_a_damaged_file_is_replaced(home):
    assert small(home) == COMPILED
    (path,) = home.rglob("*.kernel")
    whole = path.read_bytes()
    for damaged in (b"", whole[:1000] + bytes(1000) + whole[2000:]):
        path.write_bytes(damaged)
        assert small(home) == COMPILED
    assert small(home) == LOADED


def test_processors_of_different_kinds_keep_their_own_files(home):
    assert small(home) == COMPILED
    (ours,) = home.rglob("*.kernel")
    code = ours.read_bytes()
    assert [small(home, NUMBA_CPU_NAME="generic") for _ in range(2)] == [COMPILED, LOADED]
    assert len(list(home.rglob("*.kernel"))) == 2 and ours.read_bytes() == code


def test_files_that_are_locked_as_on_windows_do_no_harm_and_a_read_only_cache_is_used(home):
    refuse = """
def refuse(event, arguments):
    if event in {events} and "__pycache__" in str(arguments[0]) and ".pyc" not in str(arguments[0]):
        if event != "open" or arguments[1] in {modes}:
            raise PermissionError(13, "Access is denied")
sys.addaudithook(refuse)
"""
    locked = refuse.format(events=("open", "os.rename"), modes=("r",))
    read_only = refuse.format(events=("open", "os.rename", "os.mkdir", "os.remove"), modes=("w", "a"))
    folder = {"NUMBA_CACHE_DIR": str(home / "__pycache__")}
    assert small(home, **folder) == COMPILED
    files = set(home.rglob("_fill*"))
    assert small(home, locked, **folder) == COMPILED
    assert set(home.rglob("_fill*")) == files, "a draft was left behind"
    assert small(home, read_only, **folder) == LOADED


def test_an_untested_numba_gets_its_own_pipeline_and_its_internals_are_not_imported(home):
    (home / "hedgecast" / "compiled" / "fragments.py").write_text("raise ImportError('The internals moved.')")
    newer = "import numba; numba.version_info = numba.version_info._replace(short=(9, 0))"
    assert result(launch(home, "squared", script=newer + SCRIPT)) == (9, True)
