"""Sort and match rows by their slot, which is a series and a time.

The slots are numbered, so that all else is indexing. On a whole history that is several times quicker than a join.
"""

import numpy as np
import polars as pl

from hedgecast.compiled import Ints
from hedgecast.tables.values.codes import Numbers, codes, count, firsts

SLOT = ["series", "time"]
# In a frame that is in order: whether a row is the first of its slot, and whether it is the last.
OPENS, CLOSES = (pl.any_horizontal(pl.col(SLOT).ne_missing(pl.col(SLOT).shift(by))) for by in (1, -1))


def in_order(rows: pl.DataFrame, *then: str) -> pl.DataFrame:
    """The rows sorted by slot, and `then` by some columns. Equal rows stay in their order."""
    series, times = (rows[name].to_numpy() for name in SLOT)
    if ((series[1:] > series[:-1]) | (series[1:] == series[:-1]) & (times[1:] > times[:-1])).all():
        return rows
    (numbers,) = _numbered(rows)
    if count(numbers) == rows.height:
        return rows[firsts(numbers)]
    return rows.sort(pl.Series(numbers), *then, maintain_order=True)


def located(rows: pl.DataFrame, others: pl.DataFrame) -> tuple[Ints, Ints]:
    """For each row: where its slot starts among the `others`, if they are in order, and how many of them have it."""
    if rows.is_empty() or others.is_empty():
        return np.zeros(rows.height, np.int64), np.zeros(rows.height, np.int64)
    ours, theirs = _numbered(rows, others)
    counts = np.bincount(theirs, minlength=count(ours))
    return (counts.cumsum() - counts)[ours], counts[ours]


def beside(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """The rows with the columns of the `others`, which are in order and have each slot once. A left join."""
    if rows.select(SLOT).equals(others.select(SLOT)):
        return rows.hstack(others.drop(SLOT))
    starts, counts = located(rows, others)
    positions = pl.Series(starts).scatter(np.flatnonzero(counts == 0), None)
    return rows.hstack(others.drop(SLOT).select(pl.all().gather(positions)))


def _numbered(*frames: pl.DataFrame) -> list[Numbers]:
    """The rank of each row's slot among those of all the frames."""
    both = pl.concat([frame.select(SLOT) for frame in frames], rechunk=True)
    return np.split(codes(*both), np.cumsum([frame.height for frame in frames[:-1]], dtype=int))
