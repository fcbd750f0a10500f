"""An export starts the history again under another rule."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from feeding import classes, history, quantiles, with_intervals, with_origins

import hedgecast as hc
from hedgecast.cli import main
from hedgecast.jobs.record import track_record
from hedgecast.ledger import repair
from hedgecast.ledger.export import export

NAMES = {"series": "shop", "time": "when", "y": "sales"}
KINDS = {
    "points": (history(), {}),
    "own names": (history().rename(NAMES), {"series": "shop", "time": "when", "outcome": "sales", "lag": 1}),
    "blocks": (history(), {"issued_at": "09:00", "prior": "A=3", "loss": "absolute"}),
    "origins": (with_origins(history()), {"by": "horizon"}),
    "a frame": (history().with_columns(y=pl.when(pl.col("time").dt.day() < 9).then("y")), {}),
    "known_at": (history().with_columns(known_at=pl.col("time").dt.offset_by("2d")), {}),
    "pools": (
        history(series="abc").with_columns(region=pl.col("series").replace("a", "b")),
        {"pool": "region"},
    ),
    "intervals": (with_intervals(history()), {"ahead": 2}),
    "weights": (history().with_columns(price=pl.int_range(pl.len()) % 5), {"sample_weight": "price"}),
    "reference": (history(), {"reference": "A", "ignore": "A", "never_worse_than": 0.05}),
    "learned intervals": (history(), {"level": [80]}),
    "quantiles": (quantiles(history()), {}),
    "classes": (classes(), {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_is_the_history(tmp_path, kind):
    (frame, options), state = KINDS[kind], tmp_path / "s.db"
    hc.combine(frame, state=state, rule="mean", **options)
    expected = hc.combine(frame, rule="mlpoly", **options).forecasts
    keys = [
        name for name in ("series", "shop", "time", "when", "origin", "quantile", "class") if name in expected
    ]
    for name, again in (("all.csv", None), ("all.parquet", tmp_path / "new.db")):
        CliRunner().invoke(
            main, ["state", "export", str(state), "-o", str(tmp_path / name)], catch_exceptions=False
        )
        ours = hc.combine(tmp_path / name, rule="mlpoly", state=again).forecasts
        ours, theirs = (one.sort(keys).select("^hedgecast.*$").to_numpy() for one in (ours, expected))
        assert ours == pytest.approx(theirs, nan_ok=True)  # The first rounds have no learned intervals.
    assert hc.combine(frame, state=again).summary["state"]["new_rounds"] == 0
    with pytest.raises(hc.HedgecastError, match="would overwrite"):
        hc.combine(tmp_path / "all.csv", output=tmp_path / "all.csv")


def test_an_export_that_was_edited_loses_no_row_in_silence(tmp_path):
    hc.combine(history(), state=tmp_path / "s.db", rule="mean")
    facts = export(str(tmp_path / "s.db"))
    with pytest.raises(hc.HedgecastError, match="'Outcome' is no fact"):
        hc.combine(facts.with_columns(pl.col("fact").replace("outcome", "Outcome")))
    for column in ("origin", "value", "known_at"):
        with pytest.raises(hc.HedgecastError, match=f"has no column '{column}'"):
            hc.combine(facts.drop(column))


TIMES = {
    "dates": (lambda t: date(2024, 1, 1) + timedelta(t), {}),
    "issued in the morning": (lambda t: date(2024, 1, 1) + timedelta(t), {"issued_at": "09:00"}),
    "hours": (lambda t: datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=t), {"ahead": "1h"}),
    "whole": (lambda t: t, {"ahead": 2}),
    "real": (lambda t: t + 0.5, {}),
}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("times", TIMES)
def test_a_restart_under_the_same_rule_knows_no_more_than_was_known(tmp_path, times, suffix):
    (time, options), old, new = TIMES[times], tmp_path / "old.db", tmp_path / "new.db"
    values = np.random.default_rng(0).normal(100, 5, (20, 3))
    frame = pl.DataFrame(values, ["y", "A", "B"]).with_columns(
        pl.Series("time", [time(t) for t in range(20)]), shop=pl.lit("north"), item=pl.lit("tea")
    )
    corrected = frame[5:6].with_columns(pl.col("y") + 9)
    days = [frame[:10], *(frame[t : t + 1].drop("y") for t in range(10, 14))]
    days += [pl.concat([corrected, frame[10:13]]).drop("A", "B"), frame[14:16], frame[13:14].drop("A", "B")]
    for day in days:
        hc.combine(day, state=old, rule="mlpoly", series="shop,item", **options)
    exported = str(tmp_path / f"all.{suffix}")
    CliRunner().invoke(main, ["state", "export", str(old), "-o", exported], catch_exceptions=False)
    hc.combine(exported, rule="mlpoly", state=new)
    for state in (old, new):
        hc.combine(frame[16:], state=state)
    before, after = (track_record(state).forecasts["hedgecast"].to_list() for state in (old, new))
    assert after == pytest.approx(before)


def test_a_restart_says_when_it_leaves_an_outcome_out(tmp_path):
    frame, state = history(), tmp_path / "s.db"
    hc.combine(frame[:-2], state=state, rule="mean")
    hc.combine(frame[-2:].select("series", "time", "y"), state=state)
    notes = hc.combine(export(str(state)), rule="mlpoly").summary["notes"]
    assert any("have no round, and were left out: 2" in note for note in notes)


@pytest.mark.parametrize("name", ["y", "time", "series", "hedgecast"])
def test_an_expert_cannot_take_a_name_that_an_export_would_misread(tmp_path, name):
    hc.combine(history(), state=tmp_path / "s.db", rule="mean")
    with pytest.raises(hc.HedgecastError, match="has another role"):
        repair.rename(str(tmp_path / "s.db"), "expert", "A", name)
