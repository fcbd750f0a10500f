"""Values so far outside a series' record that to take them at their word would wreck the forecasts.

The usual cause is a file in other units. Every value is first held against the little that the run has read
anyway. Only a series with a suspect is then held against a longer record, which can only clear it.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Mask
from hedgecast.ledger.changes import Changes
from hedgecast.ledger.slots import SLOT
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import ASIDE, Stored, matched
from hedgecast.messages import listed

FAR = 30  # widths of the record's range
RECORD = 200  # steps
FEWEST = 8  # outcomes that show how wide that range is
RUNS = 3  # that must bring such outcomes in a row to bear them out


def far_outside(values: Floats, low: Floats, high: Floats, short: Mask | bool = False) -> Mask:
    """Whether values are far beyond a range, or a tiny fraction of it. A zero or a probability never is.

    >>> far_outside(np.array([0, 0.1, 20, 400, 1000, -999]), np.array(90), np.array(110)).tolist()
    [False, True, False, False, True, True]
    """
    with np.errstate(invalid="ignore", over="ignore"):
        size, magnitude = np.maximum(np.abs(low), np.abs(high)), np.abs(values)
        width = np.where(short, size, np.maximum(high - low, size / 8))
        beyond = (values > high + FAR * width) | (values < low - FAR * width)
        tiny = (values != 0) & (magnitude * FAR < np.maximum(low, -high)) & np.logical_not(short)
        return np.asarray((beyond | tiny) & (size > 0) & (np.maximum(size, magnitude) > 1))


def _no_forecast(values: Floats, low: Floats, high: Floats) -> Mask:
    """Whether values are 0 where the range is further from 0 than it is wide, unlike that of a small count.

    >>> _no_forecast(np.array(0), np.array([90, 2, 0.7]), np.array([110, 9, 0.8])).tolist()
    [True, False, False]
    """
    return np.asarray((values == 0) & (np.maximum(low, -high) > np.maximum(high - low, 1)))


def screened(changes: Changes, new: Stored) -> Stored:
    """The rounds with their wild forecasts marked as set aside. All that are wild draw a warning."""
    wild, aside = _wild(changes.ledger, new, changes.near)
    names = np.array(changes.ledger.roster.forecasters)
    for code, flags, fate in (
        ("forecasts-set-aside", aside, "They are stored, but the expert sleeps in those rounds."),
        ("forecasts-far-outside", wild & ~aside, "They were used, since most experts agree."),
    ):
        if flags.any():
            round, expert = np.argwhere(flags)[0]
            text = (
                f"Forecasts of {listed(names[flags.any(axis=0)].tolist())} are far outside the record ({flags.sum():,} "
                f"in all; {new.cells[round, 0, expert]:.6g} at {changes.ledger.place(new.rounds, round)}). {fate} "
                "If they are in other units, send the right ones with --reissue, or take this run back with "
                "`hedgecast state undo`."
            )
            changes.warn(code, text)
    marks = {
        ASIDE + name: np.where(flags, 1.0, new.extra(ASIDE + name))
        for name, flags in zip(names.tolist(), aside.T, strict=True)
        if flags.any()
    }
    return replace(new, extras=new.extras | marks)


def _wild(ledger: Ledger, new: Stored, near: Stored) -> tuple[Mask, Mask]:
    """Which of the forecasts that a run brings are far outside the record, and which of those to set aside.

    Both have a row for each round and a column for each of the roster's forecasters. One is left in if the others
    bear it out: if it is near one of them, or if most are far outside too.
    """
    rounds, experts = new.rounds, len(ledger.roster.forecasters)
    values = new.believed[:, : ledger.roster.width, :experts]
    wild = np.zeros((rounds.height, experts), bool)
    if ledger.roster.classes or not ledger.run:
        return wild, wild
    low, high = (end[:, None, None] for end in _range(near, rounds["series"])[:2])
    suspects = np.flatnonzero(
        (far_outside(values, low, high) | _no_forecast(values, low, high)).any(axis=(1, 2))
    )
    if not suspects.size:
        return wild, wild
    rounds, values = rounds[suspects], values[suspects]
    record = ledger.around(rounds.select(SLOT), RECORD)
    low, high, short = _range(record, rounds["series"])

    # What an expert has said before is no news.
    said = record.believed[:, : ledger.roster.width, :experts]
    least, most = np.full((2, len(ledger.names), experts), np.nan)
    np.fmin.at(least, record.rounds["series"].to_numpy(), np.fmin.reduce(said, axis=1))
    np.fmax.at(most, record.rounds["series"].to_numpy(), np.fmax.reduce(said, axis=1))
    series = rounds["series"].to_numpy()
    low, high = np.fmin(low[:, None], least[series]), np.fmax(high[:, None], most[series])

    # If most say 0, the shop is closed. If few do, their feeds have failed.
    few_zeros = 2 * (values == 0).sum(axis=2, keepdims=True) < (~np.isnan(values)).sum(axis=2, keepdims=True)

    def outside(low: Floats, high: Floats) -> Mask:
        far = far_outside(values, low[:, None], high[:, None], short[:, None, None])
        far |= _no_forecast(values, low[:, None], high[:, None]) & ~short[:, None, None] & few_zeros
        return np.asarray((far | np.isnan(values)).all(axis=1) & far.any(axis=1))

    far = outside(low, high)
    sane = np.where(far[:, None], np.nan, values)
    alone = outside(
        np.fmin(low, np.fmin.reduce(sane, axis=(1, 2))[:, None]),
        np.fmax(high, np.fmax.reduce(sane, axis=(1, 2))[:, None]),
    )
    outvoted = 2 * far.sum(axis=1) <= (~np.isnan(values).all(axis=1)).sum(axis=1)
    alone &= (
        ledger.joined_after(rounds["run"])[:, :experts] | (rounds["run"] == ledger.run).to_numpy()[:, None]
    )
    aside = wild.copy()
    wild[suspects], aside[suspects] = alone, alone & outvoted[:, None]
    return wild, aside


def doubted(changes: Changes, news: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
    """Whether each new version of an outcome is doubted, and the stored ones that these bear out."""
    ledger, near = changes.ledger, changes.near
    doubt, none = np.zeros(news.height, bool), near.outcomes.clear()
    if ledger.roster.classes or not ledger.run or not news.height:
        return pl.Series("doubted", doubt), none
    forecast = ledger.with_unsaved(near)
    suspects = np.flatnonzero(_far_outcomes(ledger, news, near, forecast, sensitive=True))
    if not suspects.size:
        return pl.Series("doubted", doubt), none
    record = ledger.around(news[suspects].select(SLOT), RECORD)
    doubt[suspects] = _far_outcomes(ledger, news[suspects], record, forecast, sensitive=False)

    # A streak is made of doubted outcomes that have no believed one after them.
    today = news.with_columns(doubted=doubt, run=ledger.run)
    columns = [*SLOT, "doubted", "run"]
    latest = pl.concat([record.outcomes.select(columns), today.select(columns)], how="vertical_relaxed")
    believed = pl.col("time").filter(~pl.col("doubted")).max().over("series")
    streaks = latest.unique(SLOT, keep="last").filter("doubted", (pl.col("time") > believed).fill_null(True))
    borne_out = (
        streaks.group_by("series")
        .agg(runs=pl.n_unique("run"), since=pl.min("run"), until=pl.max("run"))
        .filter(pl.col("runs") >= RUNS, until=ledger.run)
    )
    released = record.outcomes.unique(SLOT, keep="last").join(borne_out, on="series")
    released = released.filter("doubted", pl.col("run") >= pl.col("since")).select(none.columns)
    doubt &= ~news["series"].is_in(borne_out["series"].implode()).to_numpy()
    changes.correct(matched(record.rounds, released, SLOT))
    return pl.Series("doubted", doubt), released.with_columns(doubted=False)


def _far_outcomes(
    ledger: Ledger, news: pl.DataFrame, record: Stored, rounds: Stored, sensitive: bool
) -> Mask:
    low, high, short = _range(record, news["series"])
    said = rounds.believed[:, : ledger.roster.width]
    forecasts = rounds.rounds.select(
        *SLOT,
        least=pl.Series(np.fmin.reduce(said, axis=(1, 2)), nan_to_null=True),
        most=pl.Series(np.fmax.reduce(said, axis=(1, 2)), nan_to_null=True),
    )
    forecasts = forecasts.group_by(SLOT).agg(pl.min("least"), pl.max("most"))
    least, most = (
        news.join(forecasts, on=SLOT, how="left", maintain_order="left")["least", "most"].to_numpy().T
    )
    # Experts may foresee a leap, but not of any size: a whole file in other units agrees with itself.
    size = np.maximum(np.abs(low), np.abs(high))
    reach = np.where(size > 0, 10 * size, np.inf)
    least, most = least.clip(-reach, reach), most.clip(-reach, reach)
    return far_outside(
        news["y"].to_numpy(), np.fmin(low, least), np.fmax(high, most), short & (not sensitive)
    )


def _range(stored: Stored, series: pl.Series) -> tuple[Floats, Floats, Mask]:
    """The lowest and highest believed outcome of each of these series, and whether there are only a few."""
    believed = stored.outcomes.filter(~pl.col("doubted")).unique(SLOT, keep="last")
    ranges = believed.group_by("series").agg(low=pl.min("y"), high=pl.max("y"), count=pl.len())
    found = series.to_frame().join(ranges, on="series", how="left", maintain_order="left")
    return found["low"].to_numpy(), found["high"].to_numpy(), found["count"].fill_null(0).to_numpy() < FEWEST
