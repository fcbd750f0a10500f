"""Files that cannot be used, and the file of format 1 that every release must open."""

import os
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from combining import table
from feeding import RULE_H, history, issue, sql
from polars.testing import assert_frame_equal

import hedgecast as hc
from hedgecast.jobs.record import track_record
from hedgecast.ledger import file, repair, store
from hedgecast.ledger.export import export

HERE = Path(__file__).parent
FLIPS = 40


def cut(length):
    return lambda path: path.write_bytes(path.read_bytes()[:length])


def another_database(path):
    path.unlink()
    sql(path, "CREATE TABLE rounds (id)")


@pytest.mark.parametrize(
    ("harm", "match"),
    [
        (cut(0), "is empty"),
        (cut(50), "damaged|not a hedgecast"),
        (cut(8192), "damaged"),
        (cut(-1), "damaged"),
        (lambda path: path.write_text("time,y\n" + "1,2\n" * 500), "not a hedgecast state file"),
        (another_database, "not a hedgecast state file"),
        (lambda path: sql(path, "PRAGMA user_version = 3"), "format 3, from a newer release"),
        (lambda path: sql(path, "UPDATE journal SET value = x'00' WHERE kind = 'rounds'"), "damaged"),
        (lambda path: sql(path, "UPDATE journal SET last = 0 WHERE kind = 'rounds'"), "damaged"),
        (lambda path: sql(path, "DELETE FROM journal WHERE kind = 'outcomes'"), "damaged"),
        (lambda path: sql(path, "DELETE FROM journal WHERE kind = 'run'"), "damaged"),
        (lambda path: sql(path, "DELETE FROM journal"), "damaged"),
        (lambda path: sql(path, "UPDATE journal SET value = '{' WHERE kind = 'rosters'"), "damaged"),
        (lambda path: sql(path, "DROP TABLE journal"), "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_as_it_is(tmp_path, harm, match):
    state = tmp_path / "s.db"
    issue(state, time=[1], y=[0])
    harm(state)
    before = state.read_bytes()
    for use in (lambda: issue(state, time=[2]), lambda: track_record(state), lambda: export(str(state))):
        with pytest.raises(hc.HedgecastError, match=match):
            use()
    assert state.read_bytes() == before and list(tmp_path.iterdir()) == [state]


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (table(time=[1], origin=[1], y=[0]), {}),
        (table(time=[1], y=[2]), {"loss": "log"}),
        (table(time=[1]), {"prior": "Z=2"}),
        (table(time=[1], nested=[[1]]), {"output": "out.csv"}),
        (table(time=[1]), {"report": "s.db"}),
        (pl.DataFrame({"time": [1], "y": [0]}), {}),
    ],
)
def test_a_first_run_that_is_refused_leaves_no_file(tmp_path, monkeypatch, frame, options):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(hc.HedgecastError):
        hc.combine(frame, state="s.db", **RULE_H | options)
    assert not list(tmp_path.iterdir())


def test_a_writer_does_not_wait_for_ever(tmp_path, monkeypatch):
    state = tmp_path / "s.db"
    issue(state, time=[1])
    monkeypatch.setattr(file, "PATIENCE", 0.01)
    with closing(sqlite3.connect(state)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(hc.HedgecastError, match="Another run has held"):
            issue(state, time=[2])


def test_names_stay_text(tmp_path):
    state, name = tmp_path / "what?mode=ro #1%20.db", "'); DROP TABLE rounds; --"
    frame = table(series=[name, "06"], time=[1, 1]).rename({"A": name})
    hc.combine(frame, state=state, **RULE_H)
    assert track_record(state).forecasts.select(frame.columns).equals(frame)
    assert list(tmp_path.iterdir()) == [state]


def test_format_1_opens_whole(tmp_path):
    """The file and its export are never made anew. The forecasts below follow from halving weights."""
    state = shutil.copy(HERE / "format1.db", tmp_path)
    ours = export(str(state))
    assert_frame_equal(ours, pl.read_csv(HERE / "format1.csv", schema=ours.schema))
    record = track_record(state)
    assert record.forecasts["hedgecast"].to_list()[:4] == pytest.approx([1 / 3, 1 / 3, 1 / 5, 1 / 2])
    assert [record.summary[key] for key in ("rounds", "series", "experts", "scored")] == [6, 2, 3, 4]

    frame = table(shop=["north", "süd"], time=[datetime(2025, 3, day, tzinfo=UTC) for day in (5, 6)])
    result = hc.combine(frame, state=state)
    # A starts 2 to 1 ahead. North had 1 (corrected) and 0; süd had 1, then 1 (late), and one is still to come.
    assert result.forecasts["hedgecast"].to_list() == pytest.approx([1 / 3, 2 / 3])
    assert (result.summary["rounds"], result.summary["scored"]) == (8, 5)


@pytest.mark.parametrize("kind", ["points", "intervals", "quantiles", "classes"])
def test_files_of_release_0_1_open_whole_and_go_on(tmp_path, kind):
    """That release wrote each file, its export, and the forecasts for the next table. Each has a correction."""
    state, folder = shutil.copy(HERE / "format1" / f"{kind}.db", tmp_path), HERE / "format1"
    before, ours = Path(state).read_bytes(), export(state)
    assert_frame_equal(ours, pl.read_csv(folder / f"{kind}.csv", schema=ours.schema))
    assert track_record(state).summary["state"]["format"] == 1
    hc.combine(folder / f"{kind}_next.csv", state=state, dry_run=True)
    assert Path(state).read_bytes() == before

    result = hc.combine(folder / f"{kind}_next.csv", state=state)
    assert_frame_equal(result.forecasts.select("^hedgecast.*$"), pl.read_csv(folder / f"{kind}_issued.csv"))
    assert (result.summary["rounds"], result.summary["scored"], result.summary["warnings"]) == (12, 10, [])
    assert sql(state, "PRAGMA user_version") == [(2,)]
    repair.undo(state)
    assert_frame_equal(export(state), ours)
    if kind != "points":  # Under a --lag in steps, format 1 did not keep the run that brought each outcome.
        for run in (5, 4):
            repair.undo(state)
            assert_frame_equal(export(state), ours.filter((pl.col("run") < run).fill_null(True)))


@pytest.mark.parametrize("small", [2**20, 0], ids=["checked whole", "checked as it is read"])
def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path, monkeypatch, small):
    monkeypatch.setattr(store, "SMALL", small)
    state, frame = tmp_path / "s.db", history(40)
    for rows in (frame[:60], frame[60:78], frame[:1].with_columns(y=9.0)):
        hc.combine(rows, state=state, rule="mlpoly")
    sound = state.read_bytes()

    def seen():
        today = hc.combine(frame[76:], state=state)
        return today.forecasts.rows(), round(today.summary["loss"]["combined"], 9), export(str(state)).rows()

    expected, refusals = seen(), 0
    # Most of the file is empty or is checkpoints, so the bits are drawn from the pages that hold the journal.
    size, roots = (
        sql(state, "PRAGMA page_size")[0][0],
        "SELECT rootpage FROM sqlite_master WHERE tbl_name = 'journal'",
    )
    pages = {0, *(root - 1 for (root,) in sql(state, roots))}
    pages |= {at.start() // size for at in re.finditer(b'{"real"|{"release"', sound)}
    filled = np.flatnonzero(np.frombuffer(sound, np.uint8))
    filled = filled[np.isin(filled // size, list(pages))]
    rng = np.random.default_rng(small)
    for at in rng.choice(filled, FLIPS):
        harmed = bytearray(sound)
        harmed[at] ^= 1 << rng.integers(8)
        state.write_bytes(harmed)
        try:
            assert seen() == expected, at
        except hc.HedgecastError as error:
            assert re.search("damaged|not a hedgecast|newer release", str(error)), at
            refusals += 1
    assert refusals > FLIPS / 4


@pytest.mark.parametrize("at", [18, 47], ids=["write version", "schema format"])
def test_a_damaged_header_is_not_blamed_on_permissions(tmp_path, at):
    state = tmp_path / "s.db"
    issue(state, time=[1])
    harmed = bytearray(state.read_bytes())
    harmed[at] ^= 8
    state.write_bytes(harmed)
    with pytest.raises(hc.HedgecastError, match="damaged: its header"):
        issue(state, time=[2])


def test_a_disk_without_hard_links_or_permissions(tmp_path, monkeypatch):
    def refuse(*arguments, **keywords):
        raise PermissionError

    for name in ("link", "chmod", "chown"):
        monkeypatch.setattr(os, name, refuse, raising=False)
    for time in (1, 2):
        hc.combine(table(time=[time], y=[0]), state=tmp_path / "s.db", output=tmp_path / "out.csv", **RULE_H)
    assert pl.read_csv(tmp_path / "out.csv")["hedgecast"].item() == pytest.approx(1 / 3)
    assert {path.name for path in tmp_path.iterdir()} == {"s.db", "out.csv"}


def test_another_error_of_sqlite_is_not_called_damage(tmp_path, monkeypatch):
    issue(tmp_path / "s.db", time=[1])
    monkeypatch.setattr(
        store.Ledger, "around", lambda ledger, *_: ledger.db.execute("SELECT no_such_function()")
    )
    with pytest.raises(hc.HedgecastError, match=r"Cannot use the state file.*no such function"):
        issue(tmp_path / "s.db", time=[2])


def test_format_2_opens_whole(tmp_path):
    """The file and its export are never made anew. It has a reissue, a rename and a doubted outcome."""
    state = shutil.copy(HERE / "format2.db", tmp_path)
    ours = export(str(state))
    assert_frame_equal(ours, pl.read_csv(HERE / "format2.csv", schema=ours.schema))
    # Times 1 and 2 had 0, and the outcome of time 3 is doubted.
    result = hc.combine(table(time=[5]).rename({"B": "C"}), state=state)
    assert result.forecasts["hedgecast"].to_list() == pytest.approx([1 / 5])
    for _ in range(2):
        repair.undo(str(state))
    assert track_record(state).summary["roles"]["experts"] == ["A", "B"]


def test_damage_to_the_index_is_refused_by_the_run_that_it_would_mislead(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SMALL", 0)
    state, frame = tmp_path / "s.db", history(40)
    for rows in (frame[:76], frame[76:78].drop("y")):
        hc.combine(rows, state=state, rule="mlpoly")
    size = sql(state, "PRAGMA page_size")[0][0]
    start = size * (sql(state, "SELECT rootpage FROM sqlite_master WHERE name = 'blocks'")[0][0] - 1)
    sound = state.read_bytes()
    entries = [
        at.start() for at in re.finditer(b"rounds|outcomes", sound) if start <= at.start() < start + size
    ]
    assert len(entries) >= 3
    for at in entries:
        state.write_bytes(sound[:at] + b"b" + sound[at + 1 :])
        with pytest.raises(hc.HedgecastError, match="damaged"):
            hc.combine(frame[76:], state=state)


@pytest.mark.parametrize("name", ["unstored", "known_at", "issued_at", "ignore"])
def test_a_damaged_name_in_the_settings_of_format_1_is_refused(tmp_path, name):
    state = Path(shutil.copy(HERE / "format1.db", tmp_path))
    sql(
        state,
        f"UPDATE settings SET name = replace(name, '{name}', 'x'), value = replace(value, '{name}', 'x')",
    )
    with pytest.raises(hc.HedgecastError, match="damaged"):
        track_record(state)
