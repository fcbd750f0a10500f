"""Assigned times as the engine takes them: integers that are in the same order."""

import numpy as np
import polars as pl

from hedgecast.compiled import Ints
from hedgecast.tables.values.codes import beyond, codes, ranks

FINE = 2**20  # ticks to the unit, where times have fractions


def ticks(origin: pl.Series, *known: pl.Series, runs: pl.Series | None = None) -> list[Ints]:
    """Origins, and times at which outcomes were known, on one clock. A null is first or last, respectively.

    `runs` has a value for each row of all the columns. Among equal times, that of an earlier run comes first.

    >>> [part.tolist() for part in ticks(pl.Series([None, 5]), pl.Series([5, None]))]
    [[4, 5], [5, 6]]
    """
    count = len(origin)
    stamps = pl.concat([column.to_physical() for column in (origin, *known)], rechunk=False)
    if stamps.dtype.is_float():
        stamps = stamps.rank("dense").cast(pl.Int64)
    if stamps.has_nulls():
        low, high = beyond(stamps)
        stamps = pl.concat([stamps[:count].fill_null(low), stamps[count:].fill_null(high)], rechunk=False)
    order = np.concatenate([chunk.to_numpy() for chunk in stamps.get_chunks()], dtype=np.int64)
    if runs is not None:
        order[:] = codes(ranks(order), runs)
    elif origin.dtype == pl.Datetime:  # The engine sorts fastest when times take few bits.
        order[:] = ranks(order)
    return np.split(order, np.cumsum([count, *map(len, known)])[:-1])


def lasting(times: pl.Series) -> Ints:
    """Numeric times as integers that do not depend on the other rows, so that scores add up over runs."""
    if times.dtype.is_float():
        times = (times * FINE).floor().clip(-(2**61), 2**61)
    return times.cast(pl.Int64).to_numpy()
