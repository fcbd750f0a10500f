"""Columns which show that forecasts were issued in blocks of several steps, whatever the columns are called.

In the order of time, a horizon counts 1, 2, 3 and starts again. The number of a fold or a window stays the
same for some steps, and then moves on by one. A part of the date does likewise, but says nothing of origins.

A few forecasts of small counts can fall into either pattern by chance. To take a horizon for a forecast would
leak, so the pattern is believed, unless it is very short or another series breaks it.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.tables import cells
from hedgecast.tables.table import TEXT, Table
from hedgecast.tables.vocabulary import plain

MOST_ROWS = 20_000
FEW_ROWS = 16
_COUNT = r"^[\p{L} _+#-]*(\d+)(?:[.,]0*)?[\p{L} _]*$"  # 3, h3, D+3, "3 days" or "Fold 03"
_OF_THE_CALENDAR = (
    r"(.*_)?(year|yr|quarter|qtr|month|mon|week|wk|day|weekday|dow|dom|doy|period|season)"
    r"(_?(of.*|num.*|nr|no))?"
)
_OF_A_FORECAST = r"forecast|fcst|predict|lead|ahead|horizon"
_OF_A_BACKTEST = r"fold|window|split|slice|block|batch|(^|_)cv"


def telling_column(
    table: Table, columns: Sequence[str], series: Sequence[str], time: str | None, outcome: str | None
) -> tuple[str, int] | None:
    """The first of `columns` that is a horizon or numbers the blocks, and the steps in the longest block."""
    head = table.head(50)
    counting = [name for name in columns if _may_count(head.column(name))]
    if not counting:
        return None
    rows = {0, table.frame.height // 2, table.frame.height - 1} if series else {0}
    samples = [_in_order(table, series, time, row) for row in sorted(rows)]
    for name in counting:
        marks = []  # for each series, its length and its longest block
        for sample, times in samples:
            counts = _counts(sample.column(name))
            far = outcome in sample.frame.columns and _far_below(counts, sample.column(str(outcome)))
            block = _longest_block(plain(name), counts, times, far)
            if block and (far or len(times) >= FEW_ROWS or not table.column(name).dtype.is_numeric()):
                return name, block
            marks.append((len(times), block))
        longest = max(length for length, _ in marks)
        if block := min(block for length, block in marks if length == longest):
            return name, block
    return None


def _in_order(table: Table, series: Sequence[str], time: str | None, row: int) -> tuple[Table, pl.Series]:
    """The first rows of the series that a row belongs to, one for each time and in that order, and their times."""
    own = pl.repeat(True, table.frame.height, eager=True)
    for name in series:
        own &= table.column(name).eq_missing(table.column(name).slice(row, 1))
    rows = own.arg_true().head(MOST_ROWS)
    sample = _some(table, rows)
    times = cells.times(sample, time) if time else rows
    order = times.arg_sort().filter(times.sort().is_first_distinct() & times.sort().is_not_null())
    return _some(sample, order), times.gather(order)


def _some(table: Table, rows: pl.Series) -> Table:
    return replace(table, frame=table.frame[rows], locate=lambda at: table.place(rows[at]))


def _may_count(values: pl.Series) -> bool:
    if values.dtype.is_float():
        return not any(value % 1 > 0 for value in values.to_list() if value is not None)
    if values.dtype in TEXT:
        return bool(values.cast(pl.String).str.contains(_COUNT).all())
    return values.dtype.is_integer() or values.dtype == pl.Duration


def _counts(values: pl.Series) -> Floats:
    if not (values.dtype.is_numeric() or values.dtype == pl.Duration):
        values = values.cast(pl.String).str.extract(_COUNT)
    return values.to_physical().cast(pl.Float64, strict=False).to_numpy()


def _far_below(counts: Floats, outcomes: pl.Series) -> bool:
    """Whether the counts are too small to be forecasts of these outcomes."""
    sizes = outcomes.cast(pl.Float64, strict=False).abs().drop_nulls().to_numpy()
    return len(sizes) > 0 and bool(sizes.min() > 2 * np.fmax.reduce(counts, initial=0))


def _longest_block(name: str, counts: Floats, times: pl.Series, far: bool) -> int:
    """The steps in the longest block that a column marks, or 0 if it marks none.

    A column that is `far` from the outcomes is no forecast, so the shortest pattern will do.
    """
    given = np.isfinite(counts)
    counts, times = counts[given], times.filter(given)
    moves = np.diff(counts)
    if len(counts) < 4 or not moves.any():
        return 0
    calendar = re.fullmatch(_OF_THE_CALENDAR, name) and not re.search(_OF_A_FORECAST, name)

    def lengths(starts: Mask) -> Ints:
        return np.diff(np.flatnonzero(starts), prepend=-1, append=len(moves))

    # Rows may be missing here and there, so most steps must fit, and not all.
    low, unit = counts.min(), np.abs(moves[moves != 0]).min()
    rises, restarts = moves == unit, (moves < 0) & (counts[1:] == low)
    period = int(np.ptp(counts) // unit) + 1
    regular = (rises | restarts).mean() >= 0.85 and rises.sum() >= restarts.sum() > 0
    if len(counts) < FEW_ROWS:  # A few small forecasts fall into a rough pattern by chance.
        fewest = period + 1 if far else max(period + 2, 6 if period == 2 else 5)
        regular = regular and (counts[period:] == counts[:-period]).all() and len(counts) >= fewest
    if regular and (period > 2 or low == 1) and low in (0, 1, unit, 2 * unit):  # 0, 1, 0, 1 is a flag.
        return 0 if calendar and _follows_the_date(counts, times) else int(lengths(moves < 0).max())

    blocks = lengths(moves != 0)
    if calendar or not ((moves >= 0).all() or (moves <= 0).all()) or np.median(blocks) < 2:
        return 0
    numbered = low in (0, 1) and np.abs(moves).max() == 1
    even = len(blocks) >= 3 and np.median(blocks) >= max(3, 0.8 * blocks.max())
    return int(blocks.max()) if (numbered and even) or re.search(_OF_A_BACKTEST, name) else 0


def _follows_the_date(counts: Floats, times: pl.Series) -> bool:
    """Whether some part of the date settles the count. Times that are plain numbers cannot say otherwise."""
    if not times.dtype.is_temporal():
        return True
    parts = (times.dt.weekday(), times.dt.day(), times.dt.week(), times.dt.month(), times.dt.ordinal_day())
    recurring = [part for part in parts if part.n_unique() < len(part)]
    return any(
        pl.DataFrame({"part": part, "count": counts}).n_unique() == part.n_unique() for part in recurring
    )
