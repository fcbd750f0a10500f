"""Number the distinct values of a column, so that grouping and joining become indexing."""

import math
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.tables import cells
from hedgecast.tables.table import Table, is_opaque

Numbers = NDArray[np.integer[Any]]
_MOST = 2**31 - 1  # codes are 32 bits wide, as the engine's streams are
_BLOCK = 1 << 16
_FEW = 4096  # so many sorted values stay in the processor's cache while they are searched


def ranks(values: Numbers) -> Numbers:
    """0 for the smallest value, 1 for the next, and so on.

    >>> ranks(np.array([70, 5, 70, 9])).tolist()
    [2, 0, 2, 1]
    >>> ranks(np.array([700, -50, 700, 100])).tolist()
    [2, 0, 2, 1]
    """
    if not len(values):
        return np.empty(0, np.int32)
    low = int(values.min())
    span = int(values.max()) - low + 1
    if span <= min(4 * len(values), _MOST):
        offsets = (values - low if low else values).astype(np.int32, copy=False)
        seen = np.zeros(span, bool)
        for start in range(0, len(offsets), _BLOCK):  # A table's first rows often have all its dates.
            seen[offsets[start : start + _BLOCK]] = True
            if span < _BLOCK and seen.all():
                break
        return offsets if seen.all() else (np.cumsum(seen, dtype=np.int32) - 1)[offsets]
    # Dates held as microseconds, say, lie close together once they are counted in days.
    unit = math.gcd(*(value - low for value in values[:: 1 + len(values) // 97].tolist()), span - 1)
    if unit > 1 and span <= np.iinfo(values.dtype).max:
        units = (values - low) // unit
        if (units * unit + low == values).all():
            return ranks(units)
    column = pl.Series(values)
    if column.gather_every(1 + len(values) // (8 * _FEW)).n_unique() <= _FEW:
        return np.searchsorted(column.unique().sort().to_numpy(), values).astype(np.int32)
    return column.rank("dense").to_numpy().astype(np.int32) - 1


def codes(*columns: pl.Series | Numbers) -> Numbers:
    """The ranks of the rows of some columns, in the columns' order. Null is the smallest value.

    An array is taken to be codes already.
    """
    combined, *others = (_codes(column) if isinstance(column, pl.Series) else column for column in columns)
    for other in others:
        size = count(other)
        key = np.multiply(combined, size, dtype=np.int32 if count(combined) * size <= _MOST else np.int64)
        key += other
        in_order = len(key) and (key[1:] > key[:-1]).all()  # as the rows of most tables are
        combined = np.arange(len(key), dtype=np.int32) if in_order else ranks(key)
    return combined


def _codes(column: pl.Series) -> Numbers:
    if column.dtype == pl.Categorical:
        column = column.cast(pl.String)
    column = column.to_physical()
    if column.dtype not in (pl.UInt8, pl.UInt16, pl.UInt32, pl.Int32, pl.Int64):
        column = column.rank("dense")
    if column.has_nulls():
        column = column.cast(pl.Int64).fill_null(beyond(column)[0])
    return ranks(column.to_numpy())


def beyond(values: pl.Series) -> tuple[int, int]:
    """A number below all of these whole numbers, and one above."""
    low, high = values.min(), values.max()
    return (low - 1, high + 1) if isinstance(low, int) and isinstance(high, int) else (0, 1)


def count(numbers: Numbers) -> int:
    """How many distinct codes there are."""
    return int(numbers.max(initial=-1)) + 1


def firsts(numbers: Numbers) -> Ints:
    """For each code, the first row that has it."""
    rows = np.empty(count(numbers), np.int64)
    rows[numbers[::-1]] = np.arange(len(numbers) - 1, -1, -1)
    return rows


def per_code(numbers: Numbers, values: Floats, size: int, tolerance: float = 0) -> tuple[Floats, Mask]:
    """The last value that is given for each of `size` codes, or NaN, and the rows that give their code another.

    >>> [part.tolist() for part in per_code(np.array([1, 1, 1]), np.array([5, 7, np.nan]), 2)]
    [[nan, 7.0], [True, False, False]]
    """
    given, last = ~np.isnan(values), np.full(size, np.nan)
    last[numbers[given]] = values[given]
    return last, given & ~np.isclose(last[numbers], values, rtol=tolerance, atol=0)


def by_appearance(numbers: Numbers) -> tuple[Ints, Ints]:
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
    values = table.column(column)
    if is_opaque(values):
        raise cells.wrong_type(table, column, "names")
    if values.dtype in (pl.Null, pl.Categorical):
        values = values.cast(pl.String)
    # The rows of a series usually follow each other, and then only the first has to be looked up.
    in_runs = 2 * values.head(_FEW).rle().len() < min(len(values), _FEW)
    runs = values.rle().struct.unnest() if in_runs else values.to_frame("value")
    heads = runs["value"].alias(values.name)
    unique = heads.unique()
    spelled = cells.as_labels(unique)
    enum = pl.Enum(spelled.drop_nulls().unique().sort())
    if heads.dtype != pl.String or not spelled.equals(unique):
        heads = heads.replace_strict(unique, spelled.cast(enum), return_dtype=enum)
    heads = heads.cast(enum)
    if not in_runs:
        return heads
    return heads.gather(np.arange(len(heads), dtype=np.uint32).repeat(runs["len"].to_numpy()))


def distinct(labels: pl.Series) -> pl.Series:
    """The names in a `labelled` column, each at the position of its code."""
    assert isinstance(labels.dtype, pl.Enum)
    return labels.dtype.categories
