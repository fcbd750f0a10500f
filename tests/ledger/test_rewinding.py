"""A correction goes back to an older checkpoint, and ends where relearning everything would."""

import numpy as np
import polars as pl
import pytest
from feeding import assert_same_summary, history, sql, with_intervals, with_origins
from polars.testing import assert_frame_equal

import hedgecast as hc
from hedgecast.jobs.daily import plan
from hedgecast.ledger import blocks, checkpoint


@pytest.fixture
def rounds_read(monkeypatch):
    """For each search of the file, how many rounds were in the blocks that it read."""
    sizes, read = [], blocks.Blocks._read

    def counted(self, entries, *chosen):
        entries = list(entries)
        sizes.append(sum(len(records) for _, records in read(self, entries)) if self.kind == "rounds" else 0)
        return read(self, entries, *chosen)

    monkeypatch.setattr(blocks, "BYTES", 300)
    monkeypatch.setattr(blocks.Blocks, "_read", counted)
    return sizes


@pytest.mark.parametrize(
    ("options", "shape"),
    [({}, with_origins), ({"lag": 2}, lambda frame: frame), ({"rule": "mlpoly", "ahead": 2}, with_intervals)],
    ids=["rolling", "lag", "intervals"],
)
def test_going_back_equals_relearning(tmp_path, monkeypatch, options, shape):
    monkeypatch.setattr(plan, "MANY", 10)
    monkeypatch.setattr(checkpoint, "SLIGHT", 10**9)
    rng, frame = np.random.default_rng(0), shape(history(54))
    clock, days = "origin" if "origin" in frame else "time", frame["time"].unique().sort()
    carried, rebuilt, partly = tmp_path / "carried.db", tmp_path / "rebuilt.db", 0

    def send(rounds, outcomes, **more):
        ours, theirs = (
            hc.combine(rounds.drop("y"), outcome_file=outcomes, state=state, **options, **more)
            for state in (carried, rebuilt)
        )
        sql(rebuilt, "DELETE FROM checkpoint")
        assert_frame_equal(ours.forecasts, theirs.forecasts, rel_tol=1e-9)
        assert_same_summary(ours.summary, theirs.summary)
        assert ours.summary["recent"]["loss"] == pytest.approx(theirs.summary["recent"]["loss"])
        return "Relearned from the last" in str(ours.summary["notes"])

    truth = frame.select("series", "time", "y").unique(maintain_order=True)
    send(frame.filter(pl.col(clock) < days[40]), truth.filter(pl.col("time") < days[39]))
    for day in range(40, 50):
        today, told = frame.filter(pl.col(clock) == days[day]), truth.filter(time=days[day - 1])
        wrong = truth.filter(time=days[day - int(rng.choice([2, 3, 6, 15]))]).head(day % 2)
        wild = 1000 if day == 44 else 1
        partly += send(
            today, pl.concat([told.with_columns(pl.col("y") * wild), wrong.with_columns(y=float(day) / 4)])
        )
        if day % 4 == 0:
            partly += send(today.with_columns(pl.col("A") + 0.1), told, reissue=True)
    assert partly >= 6


def test_a_correction_reads_in_line_with_how_far_back_it_reaches(tmp_path, monkeypatch, rounds_read):
    frame, state = history(3000, series=["north"]), tmp_path / "s.db"
    hc.combine(frame[:2960], state=state, rule="mlpoly")
    for row in frame[2960:].iter_slices(1):
        hc.combine(row, state=state)
    assert len(sql(state, "SELECT stage FROM checkpoint")) <= 12
    for back in (1, 10, 100):
        rounds_read.clear()
        hc.combine(frame[-back].select("series", "time", pl.col("y") + 1), state=state)
        assert back <= max(rounds_read) <= 8 * back
