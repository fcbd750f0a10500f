"""Number the distinct values of a column, so that grouping and joining become indexing."""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgecast.compiled import Ints
from hedgecast.tables import cells
from hedgecast.tables.table import Table

_FEW = 4096  # so many sorted values stay in the processor's cache while they are searched


def ranks(values: Ints) -> Ints:
    """0 for the smallest value, 1 for the next, and so on.

    >>> ranks(np.array([70, 5, 70, 9])).tolist()
    [2, 0, 2, 1]
    """
    if not len(values):
        return values
    low = int(values.min())
    span = int(values.max()) - low + 1
    if span <= 4 * len(values):
        offsets = values - low if low else values
        seen = np.zeros(span, bool)
        seen[offsets] = True
        return offsets if seen.all() else (np.cumsum(seen) - 1)[offsets]
    column = pl.Series(values)
    if column.gather_every(1 + len(values) // (8 * _FEW)).n_unique() <= _FEW:
        return np.searchsorted(column.unique().sort().to_numpy(), values)
    return column.rank("dense").to_numpy().astype(np.int64) - 1


def codes(*columns: pl.Series) -> Ints:
    """The ranks of the rows of some columns, in the columns' order. Null is the smallest value."""
    combined, *others = map(_codes, columns)
    for other in others:
        combined = paired(combined, other)
    return combined


def paired(major: Ints, minor: Ints) -> Ints:
    """The ranks of pairs of codes."""
    key = major * count(minor)
    key += minor
    return ranks(key)


def _codes(column: pl.Series) -> Ints:
    if column.dtype == pl.Categorical:
        column = column.cast(pl.String)
    column = column.to_physical()
    if not column.dtype.is_integer() or column.dtype == pl.UInt64:
        column = column.rank("dense")
    column = column.cast(pl.Int64)
    if column.has_nulls():
        column = column.fill_null(column.min() - 1 if column.count() else 0)  # type: ignore[operator]
    return ranks(column.to_numpy())


def count(numbers: Ints) -> int:
    """How many distinct codes there are."""
    return int(numbers.max(initial=-1)) + 1


def firsts(numbers: Ints) -> Ints:
    """For each code, the first row that has it."""
    rows = np.empty(count(numbers), np.int64)
    rows[numbers[::-1]] = np.arange(len(numbers) - 1, -1, -1)
    return rows


def by_appearance(numbers: Ints) -> tuple[Ints, Ints]:
    """The codes renumbered in order of first appearance, and the rows where they first appear.

    >>> [part.tolist() for part in by_appearance(np.array([1, 1, 0, 1]))]
    [[0, 0, 1, 0], [0, 2]]
    """
    rows = firsts(numbers)
    opens = np.zeros(len(numbers), bool)
    opens[rows] = True
    return (np.cumsum(opens)[rows] - 1)[numbers], np.flatnonzero(opens)


def labelled(table: Table, column: str) -> pl.Series:
    """The column's labels as an Enum, in the order of the alphabet. Each is spelled out only once."""
    values = table.frame[column]
    cells.labels(replace(table, frame=values.head(1).to_frame()), column)  # refuses what cannot be a label
    if values.dtype in (pl.Null, pl.Categorical):
        values = values.cast(pl.String)
    run = values.rle_id()
    heads = values.filter(run.diff().fill_null(1) > 0)
    distinct = heads.unique()
    spelled = cells.labels(replace(table, frame=distinct.to_frame()), column)
    enum = pl.Enum(spelled.drop_nulls().unique().sort())
    return heads.replace_strict(distinct, spelled.cast(enum), return_dtype=enum).gather(run)
