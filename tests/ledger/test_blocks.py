"""Searches of the blocks find what a search of the whole history would, and read little else."""

import numpy as np
import polars as pl
import pytest
from feeding import RULE_H
from polars.testing import assert_frame_equal

import hedgecast as hc
from hedgecast.ledger import blocks, file, journal
from hedgecast.ledger.store import Ledger

SLOT = ["series", "time"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BYTES", 400)


def rounds(slots):
    return pl.DataFrame(slots, SLOT, orient="row").with_columns(y=1.0, A=0.0, B=1.0)


@pytest.mark.parametrize("unit", [1, 0.25, 10**16], ids=["whole", "real", "beyond doubles"])
def test_a_search_finds_the_nearest_rounds_of_each_series(tmp_path, unit):
    rng, state = np.random.default_rng(0), str(tmp_path / "s.db")
    times = {"dense": range(60), "sparse": range(0, 60, 13), "ended": range(9), "late": range(50, 60)}
    frame = rounds([(name, time * unit) for name, some in times.items() for time in some])
    for rows in (frame.filter(pl.col("time") < 40 * unit), frame, frame[::7].with_columns(y=0.0)):
        hc.combine(rows, state=state, **RULE_H)
    with file.reading(state) as db:
        ledger = Ledger(db, state)
        whole = ledger.everything()
        for steps in (1, 3, 8) * 4:
            slots = pl.DataFrame({"series": range(4), "time": rng.integers(-5, 70, 4) * unit})
            found, wanted = ledger.around(slots, steps), []
            for series, time in slots.iter_rows():
                own, distance = whole.rounds.filter(series=series), pl.col("time") - time
                wanted += [own.filter(distance < 0).top_k(steps, by="time"), own.filter(time=time)]
                wanted.append(own.filter(distance > 0).bottom_k(steps, by="time"))
            assert_frame_equal(found.rounds, pl.concat(wanted).sort("id"))
            last = whole.outcomes.group_by("series").agg(pl.max("time"))
            told = whole.outcomes.join(pl.concat([found.rounds.select(SLOT), last]), on=SLOT, how="semi")
            assert_frame_equal(found.outcomes, told.sort(*SLOT, "version"))


@pytest.mark.parametrize("options", [{"pool": "none"}, {"pool": "all", "known_at": "seen"}], ids=str)
def test_a_daily_run_reads_no_more_when_many_series_have_ended(tmp_path, monkeypatch, options):
    """An ended series' last outcome is never learned if it is a pool of its own, but counts in every summary."""
    monkeypatch.setattr("hedgecast.ledger.store.SMALL", 0)
    read, entry = [], journal.Journal.entry
    monkeypatch.setattr(journal.Journal, "entry", lambda self, id: read.append(id) or entry(self, id))

    def entries_read(days):
        slots = [(f"from {start}", start + age) for start in range(days) for age in range(4)]
        frame, state = rounds(slots), tmp_path / f"{days}.db"
        frame = frame.with_columns(seen="time") if "known_at" in options else frame
        hc.combine(frame.filter(pl.col("time") < days - 2), state=state, **RULE_H, **options)
        for day in (days - 2, days - 1):
            read.clear()
            summary = hc.combine(frame.filter(time=day), state=state).summary
        whole = hc.combine(frame.filter(pl.col("time") < days), **RULE_H, **options).summary
        assert not summary["state"]["relearned"] and summary["regret"] == pytest.approx(whole["regret"])
        return len(read)

    assert entries_read(200) <= entries_read(20) + 4
