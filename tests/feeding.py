"""Feed a state file, a day at a time."""

import sqlite3
from contextlib import closing
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from combining import HALVING_RULE, table

import hedgecast as hc

RULE_H = {"rule": HALVING_RULE, "loss": "absolute"}
KINDS = ("settings", "run", "rosters", "series", "streams", "rounds", "outcomes")
FACTS = ("settings", "runs", "rosters", "series", "streams", "rounds", "outcomes")


def issue(state, options=RULE_H, **columns):
    """The forecasts for rounds in which A says 0 and B says 1."""
    return hc.combine(table(**columns), state=state, **options).forecasts["hedgecast"].to_list()


def tell(state, **columns):
    """Send outcomes alone, and return the summary."""
    return hc.combine(pl.DataFrame(columns, strict=False), state=state).summary


def sql(state, statement):
    with closing(sqlite3.connect(state)) as db, db:
        return db.execute(statement).fetchall()


def facts(state):
    """The rows of the journal, or of the tables of format 1, by their kind."""
    if sql(state, "PRAGMA user_version") == [(1,)]:
        return {name: sql(state, f"SELECT * FROM {name}") for name in FACTS}
    return {kind: sql(state, f"SELECT * FROM journal WHERE kind = '{kind}'") for kind in KINDS}


def history(
    days=12, series=("north", "south"), experts="ABC", seed=0, step=timedelta(1), start=date(2025, 1, 1)
):
    rng = np.random.default_rng(seed)
    keys = [(name, start + day * step) for day in range(days) for name in series]
    y = 10 + rng.normal(size=len(keys))
    frame = pl.DataFrame(keys, ["series", "time"], orient="row").with_columns(y=y)
    return frame.with_columns(
        **{name: y + rng.normal(i / 2, 1 + i, y.size) for i, name in enumerate(experts)}
    )


def day_by_day(state, frame, clock="time", **options):
    """Each day's file has the outcomes so far that are new, and that day's forecasts. Options are given once."""
    results, told = [], frame.clear()
    for (day,), rows in frame.sort(clock, maintain_order=True).group_by(clock, maintain_order=True):
        known = frame.filter(pl.col("time") < day if clock == "time" else pl.col("time") <= day)
        news = known.filter(pl.col(clock) < day).join(told, on=["series", "time"], how="anti")
        file = pl.concat([news, rows.with_columns(y=pl.lit(None, frame["y"].dtype))])
        results.append(hc.combine(file, state=state, **({} if results else options)))
        told = pl.concat([told, news])
    return results


def issued(results, like):
    """The forecasts of many runs, in the order of the rows of `like`."""
    keys = [name for name in ("series", "time", "origin", "quantile", "class") if name in like]
    every = pl.concat([result.forecasts for result in results], how="diagonal_relaxed").unique(
        keys, keep="first"
    )
    return like.select(keys).join(every, on=keys, how="left", maintain_order="left").select("^hedgecast.*$")


FIGURES = ("rounds", "series", "experts", "scored", "not_scored", "regret", "bound", "drift", "mean_bound")


def assert_same_summary(ours, theirs):
    for key in (*FIGURES, "loss"):
        assert ours[key] == theirs[key] or ours[key] == pytest.approx(theirs[key], rel=1e-6, abs=1e-9), key
    for name, expert in theirs["by_expert"].items():
        assert ours["by_expert"][name]["loss"] == pytest.approx(expert["loss"])


def with_origins(frame, horizons=(1, 2, 3)):
    """Each time forecast from several origins, and worse from further away."""
    return pl.concat(
        frame.with_columns(origin=pl.col("time") - timedelta(h), A=pl.col("A") + h / 3) for h in horizons
    ).sort("origin", "series", "time")


def as_long(frame, experts="ABC"):
    return frame.unpivot(list(experts), index=["series", "time", "y"], variable_name="expert")


def quantiles(frame):
    levels = pl.DataFrame({"quantile": [0.1, 0.5, 0.9]})
    return as_long(frame).join(levels, how="cross").with_columns(pl.col("value") + 3 * pl.col("quantile"))


def classes(days=12):
    rng, frame = np.random.default_rng(1), history(days)
    frame = frame.with_columns(y=pl.Series(rng.choice(["home", "draw", "away"], frame.height)))
    frame = as_long(frame).join(pl.DataFrame({"class": ["home", "draw", "away"]}), how="cross")
    return frame.with_columns(value=rng.dirichlet([2, 1, 1], frame.height // 3).ravel())


def with_intervals(frame):
    edges = {f"{e}-{side}-80": pl.col(e) + by for e in "AB" for side, by in (("lo", -1), ("hi", 2))}
    return frame.with_columns(**edges)
