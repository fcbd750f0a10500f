"""Columns that were computed from a series' outcomes over time, with their own row's or later ones."""

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import product

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from hedgecast.compiled import Floats
from hedgecast.tables.experts.leaks import FEWEST_ROWS, FIRST_ROWS, fits, last_digit

_ROWS = 96
_WINDOWS = (*range(2, 16), 20, 21, 24, 26, 28, 30, 48, 52)
_FEWEST_MOVES = 3  # A column that is level but for fewer could fit a window by chance.
_STATISTICS: dict[str, Callable[..., Floats]] = {
    "average": np.mean,
    "maximum": np.max,
    "minimum": np.min,
    "median": np.median,
}


def telling_rows(keys: pl.DataFrame) -> pl.Series:
    """The first rows with an outcome `y` of one `series`, in the order of `time`. It is one whose outcomes vary."""
    known = keys.select("series", "y").head(FIRST_ROWS).drop_nulls("y")
    if known.is_empty():
        known = keys.select("series", "y").drop_nulls("y").head(FIRST_ROWS)
    variety = known.group_by("series", maintain_order=True).agg(pl.n_unique("y"))
    series = variety["series"][variety["y"].arg_max() or 0] if variety.height else None
    rows = (keys["series"].eq_missing(series) & keys["y"].is_not_null()).arg_true()
    own = pl.DataFrame({"row": rows, "time": keys["time"].gather(rows)}).sort("time", "row")
    return own.filter(pl.col("time").is_first_distinct())["row"].head(_ROWS)


def found(columns: Mapping[str, Floats], y: Floats) -> dict[str, str]:
    """Those columns, each with what it is, given their values and the outcomes in the `telling_rows`."""
    if not columns or not np.isfinite(y).all() or len(np.unique(np.diff(y, 2))) < FEWEST_ROWS:
        return {}
    windows = _Windows(y)
    sums = windows.around("average")[:, 0] * np.array(_WINDOWS)[:, None]
    later = sliding_window_view(np.append(y[1:], np.full(max(_WINDOWS), np.nan)), len(y))
    varied = len(np.unique(y)) >= FEWEST_ROWS and not fits(y, 0, later).any()  # A cycle's future is its past.

    def what(column: Floats) -> str | None:
        rounding, enough = 0.51 * last_digit(column), np.isfinite(column).sum() >= 2 * FEWEST_ROWS
        # Where outcomes hardly move, a good forecast is within rounding of their average too.
        if np.nansum(abs(column - y)) <= 4 * rounding * len(y) or not enough:
            rounding = 0
        # A maximum, minimum or median stays level at times. A copy of the outcome is left to `copies`.
        stepped = enough and (column[1:] == column[:-1]).any() and (abs(column - y) > 0).any()
        for statistic in _STATISTICS if stepped else ["average"]:
            if windows.leak(column, rounding, statistic):
                return f"a moving {statistic} that includes the outcome"
        if enough and _smooths(column, y):
            return "a moving average that includes the outcome"
        if fits(np.diff(column), 0, y[1:]) or (enough and fits(column, 0, sums).any()):
            return "a running total of the outcome"
        if fits(column[1:], 0, np.diff(y)) or (enough and fits(column[:-1], 0, np.diff(y))):
            return "the change in the outcome"
        if enough and varied and fits(column, 0, later).any():
            return "a later outcome"
        return None

    with np.errstate(all="ignore"):
        return {name: kind for name, column in columns.items() if (kind := what(column))}


class _Windows:
    """Statistics of moving windows of the outcomes. Each is computed when a column first needs it."""

    def __init__(self, y: Floats) -> None:
        self._y = y
        self._around: dict[str, Floats] = {}

    def leak(self, column: Floats, rounding: float, statistic: str) -> bool:
        """Whether a column is this statistic of a window that holds its own row, and of no earlier window.

        With ties, a trend or a cycle, an honest forecast may be both.
        """
        around = self.around(statistic)
        for window in around[fits(column, rounding, around)]:
            compared = np.where(np.isnan(window), np.nan, column)
            moves = (abs(np.diff(compared)) > 0).sum()
            if (statistic == "average" or moves >= _FEWEST_MOVES) and not fits(
                compared, rounding, self._earlier
            ).any():
                return True
        return False

    def around(self, statistic: str) -> Floats:
        """Of the windows that hold each row, as (size, trailing or centred, row)."""
        if statistic not in self._around:
            values = self._around[statistic] = np.full((len(_WINDOWS), 2, len(self._y)), np.nan)
            for i, size in enumerate(size for size in _WINDOWS if size <= len(self._y)):
                full = self._full(statistic, size)
                for centred, start in enumerate((size - 1, size // 2)):
                    values[i, centred, start : start + len(full)] = full
        return self._around[statistic]

    @cached_property
    def _earlier(self) -> Floats:
        """Of the windows that end before each row, as (statistic, size, lag, row)."""
        rows, longest = len(self._y), len(self._y) // 2 + 1
        values = np.full((len(_STATISTICS), longest, longest + rows), np.nan)
        for (i, statistic), size in product(enumerate(_STATISTICS), range(1, longest + 1)):
            values[i, size - 1, longest + size - 1 :] = self._full(statistic, size)
        return sliding_window_view(values[..., :-1], rows, axis=-1)

    def _full(self, statistic: str, size: int) -> Floats:
        return _STATISTICS[statistic](sliding_window_view(self._y, size), axis=1)


def _smooths(column: Floats, y: Floats) -> bool:
    """Whether each value moves a fixed share of the way from the last one to its own row's outcome.

    That is an exponential average. As a forecast, it would move toward the outcome of the row before.
    """
    rows = np.arange(len(y) // 4 + 1, len(y))
    rows = rows[np.isfinite(column[rows] + column[rows - 1])]
    moves = column[rows] - column[rows - 1]
    if len(moves) < 2 * FEWEST_ROWS or np.mean(moves * (y[rows] - column[rows]) >= 0) < 0.8:
        return False  # It would seldom pass the outcome, or move away from it.

    def fit(toward: Floats) -> tuple[float, float]:
        gaps = toward - column[rows - 1]
        design = np.column_stack([gaps, gaps / rows])  # In pandas and Polars, the share is larger at first.
        shares = np.linalg.lstsq(design, moves)[0]
        return shares @ [1, 1 / rows[-1]], float(np.mean((moves - design @ shares) ** 2))

    share, unexplained = fit(y[rows])
    varied = len(np.unique(moves)) >= 2 * FEWEST_ROWS
    return bool(
        varied and 0 < share < 0.95 and 500 * unexplained < min(float(np.var(moves)), fit(y[rows - 1])[1])
    )
