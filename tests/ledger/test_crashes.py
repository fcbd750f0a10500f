"""Real processes that are killed, run out of disk, or write at the same time."""

import itertools
import shutil
import signal
import sys
from pathlib import Path

import crashing
import polars as pl
import pytest
from feeding import RULE_H, facts, history, sql

import hedgecast as hc
from hedgecast.jobs.record import track_record

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
HISTORY = history(40)
FORMAT_1 = Path(__file__).with_name("format1")


def combine(folder, table):
    return hc.combine(table, state=folder / "s.db", output=folder / "out.csv", **RULE_H)


def found(folder):
    """The stored facts and the output, each None if there is no such file."""
    state, output = folder / "s.db", folder / "out.csv"
    if state.exists():
        track_record(state)  # The product, and not the test, is the first to open what was left.
        assert sql(state, "PRAGMA integrity_check") == [("ok",)]
    return facts(state) if state.exists() else None, output.read_bytes() if output.exists() else None


class Trial:
    def __init__(self, root, first):
        self.root, self.table, self.copies = root, root / "today.csv", itertools.count()
        (root / "old").mkdir()
        if not first:
            combine(root / "old", HISTORY[:10])
        HISTORY[10:].with_columns(y=pl.when(pl.int_range(pl.len()) < 60).then("y")).write_csv(self.table)
        undisturbed = self.copy()
        combine(undisturbed, self.table)
        self.old, self.new = found(root / "old"), found(undisturbed)

    def copy(self):
        return shutil.copytree(self.root / "old", self.root / f"copy{next(self.copies)}")

    def survives(self, folder):
        """Check that all is old or new and that a retry is exact, and say which was left."""
        state, output = found(folder)
        assert (state, output) in (self.old, (self.new[0], self.old[1]), self.new)
        assert not combine(folder, self.table).summary["state"]["relearned"]
        assert found(folder) == self.new
        return "new" if state == self.new[0] else "old"


@pytest.fixture(params=["first run", "later run"])
def trial(request, tmp_path):
    return Trial(tmp_path.resolve(), request.param == "first run")


def test_killed_at_every_step_of_the_write(trial):
    left = []
    for step in itertools.count():
        code = crashing.run(folder := trial.copy(), trial.table, kill_at=step)
        left.append(trial.survives(folder))
        if code == 0:
            break
        assert code == -signal.SIGKILL
    assert left.count("old") > 8 and left.count("new") > 1 and left == sorted(left, reverse=True)


@pytest.mark.parametrize("fatal", [False, True], ids=["refused", "killed within the commit"])
def test_a_full_disk(trial, fatal):
    undisturbed = trial.root / "copy0" / "s.db"
    for room in (1000, 10_000, undisturbed.stat().st_size - 1):  # for the output, the journal and the file
        code = crashing.run(folder := trial.copy(), trial.table, room=room, fatal=fatal)
        assert code == (-signal.SIGXFSZ if fatal else crashing.REFUSED)
        assert fatal or not list(folder.glob(".*"))
        assert trial.survives(folder) == "old"


def test_writers_at_once(trial):
    folder, writers = trial.copy(), []
    for name in "abc":
        HISTORY.filter(series="north").with_columns(series=pl.lit(name)).write_csv(trial.root / f"{name}.csv")
    for name in "abca":
        writers.append(crashing.start(folder, trial.root / f"{name}.csv", output=f"{len(writers)}.csv"))
    for writer in writers:
        writer.join(120)
    assert [writer.exitcode for writer in writers] == [0] * 4
    assert track_record(folder / "s.db").summary["rounds"] == 120 + 10 * bool(trial.old[0])
    alone = hc.combine(HISTORY.filter(series="north"), **RULE_H).forecasts["hedgecast"].to_list()
    for number in range(4):
        assert pl.read_csv(folder / f"{number}.csv")["hedgecast"].to_list() == pytest.approx(alone)


@pytest.mark.parametrize("action", crashing.ACTIONS)
def test_a_repair_or_an_upgrade_that_is_killed_leaves_the_old_file(tmp_path, action):
    """The reissue also brings a correction, a doubted outcome and a backtest."""
    old, table = tmp_path.resolve() / "old", tmp_path / "today.csv"
    old.mkdir()
    if action == "upgrade":
        shutil.copy(FORMAT_1 / "quantiles.db", old / "s.db")
        table = FORMAT_1 / "quantiles_next.csv"
    else:
        combine(old, HISTORY[:20])
        pending = HISTORY[20:24].with_columns(pl.col("series").replace("south", "South"), y=None)
        combine(old, pending)
        fixed = pending[2:].with_columns(pl.col("A") + 1)
        told = HISTORY[18:20].with_columns(pl.col("y") * pl.Series([1.1, 1000]), D=10.0)
        pl.concat([told, fixed], how="diagonal_relaxed").write_csv(table)
    undisturbed = shutil.copytree(old, tmp_path / "undisturbed")
    crashing.ACTIONS[action](str(undisturbed / "s.db"), table)
    before, after = found(old)[0], found(undisturbed)[0]
    assert before != after

    for step in itertools.count(0, 3):
        folder = shutil.copytree(old, old.with_name(f"copy{step}"))
        code = crashing.run(folder, table, kill_at=step, action=action)
        assert found(folder)[0] == (after if code == 0 else before)
        if code == 0:
            break
        assert code == -signal.SIGKILL
    assert step > 3
    crashing.ACTIONS[action](str(old.with_name(f"copy{step - 3}") / "s.db"), table)
    assert found(old.with_name(f"copy{step - 3}"))[0] == after
