"""Seeded results of every kind, for the report's tests."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

import hedgecast as hc

MARKUP = "</script><img src=x onerror=alert(1)>"


def points(times=200, series=1, experts=3, seed=0):
    """Hourly forecasts, issued at midnight. Expert i is off by about i + 1."""
    rng, size = np.random.default_rng(seed), times * series
    time = np.datetime64(datetime(2024, 1, 1)) + np.tile(np.arange(1, times + 1), series) * np.timedelta64(
        1, "h"
    )
    y = 50 + 10 * np.sin(np.arange(size) / 4) + rng.normal(size=size)
    return pl.DataFrame(
        {
            "series": [f"s{s}" for s in np.arange(series).repeat(times)],
            "time": time,
            "origin": (time - np.timedelta64(1, "h")).astype("datetime64[D]").astype(time.dtype),
            "y": y,
            **{f"e{i}": y + (i + 1) * rng.normal(size=size) for i in range(experts)},
        }
    )


def asleep(frame, expert, start, stop):
    return frame.with_columns(
        pl.when(~pl.int_range(pl.len()).is_between(start, stop - 1)).then(expert).alias(expert)
    )


def quantiles(weeks=90):
    rng, spread = np.random.default_rng(1), {0.1: -1.28, 0.25: -0.67, 0.5: 0.0, 0.75: 0.67, 0.9: 1.28}
    rows = [
        (date(2024, 1, 6) + timedelta(weeks=week), expert, level, week + width * z, y)
        for week, y in enumerate(np.arange(weeks) + rng.normal(size=weeks))
        for expert, width in (("narrow", 0.3), ("wide", 3.0))
        for level, z in spread.items()
    ]
    return pl.DataFrame(rows, ["time", "expert", "quantile", "value", "y"], orient="row")


def classes(rounds=100, names=("home", "draw", "away")):
    rng = np.random.default_rng(2)
    rows = [
        (time, expert, name, p, y)
        for time, y in enumerate(rng.choice(names, rounds, p=[0.6, 0.3, 0.1]).tolist())
        for expert, said in (("sharp", (0.65, 0.25, 0.1)), ("flat", (0.35, 0.35, 0.3)))
        for name, p in zip(names, said, strict=True)
    ]
    return pl.DataFrame(rows, ["time", "expert", "class", "value", "y"], orient="row")


def events(rounds=300):
    rng = np.random.default_rng(3)
    p = rng.random(rounds)
    return pl.DataFrame({"y": (rng.random(rounds) < p) * 1.0, "sharp": p, "timid": 0.25 + p / 2})


def combined(frame, **options):
    """ML-Poly, unless told otherwise: it compiles in a fraction of the default's time."""
    return hc.combine(frame, **{"rule": "mlpoly", **options})
