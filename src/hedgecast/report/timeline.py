"""Fit any number of rounds onto a time axis of a few hundred points."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgecast.compiled import Floats, Ints
from hedgecast.tables.panel import Panel
from hedgecast.tables.timing.steps import Steps
from hedgecast.tables.values import clock

DAY = 86_400_000
PERIODS = 240  # points of a line of sums
MOST_GAPS = 60  # a pause is drawn as a gap if it takes up more of the axis than one part in so many


@dataclass(frozen=True)
class Axis:
    """Times are plain numbers inside the report: for dates, milliseconds on the wall clock."""

    title: str
    dated: bool

    @staticmethod
    def numbers(times: pl.Series) -> Floats:
        ticks = clock.wall(times).dt.epoch("ms") if times.dtype.is_temporal() else times
        return ticks.cast(pl.Float64).to_numpy()

    def shown(self, times: Floats) -> NDArray[Any]:
        """Dates go to Plotly as text, because it would move numbers into the reader's time zone."""
        return np.datetime_as_string(times.astype("datetime64[ms]"), "auto") if self.dated else times

    def spelled(self, time: float) -> str:
        """One time, for a sentence."""
        return str(self.shown(np.array([time]))[0]).replace("T", " ") if self.dated else f"{time:.15g}"

    @property
    def layout(self) -> dict[str, Any]:
        spelling = {"type": "date"} if self.dated else {"exponentformat": "none"}
        return {"title": {"text": self.title}, "showgrid": False, "ticks": "outside", **spelling}


@dataclass(frozen=True, eq=False)
class Timeline:
    """The times of a panel's rounds, as the numbers of its axis."""

    panel: Panel

    @cached_property
    def axis(self) -> Axis:
        times, name = self.panel.keys["time"], self.panel.facts.roles.time
        if times.dtype.is_temporal():
            return Axis("Date" if times.dtype == pl.Date else f"Date and time{zone_of(times)}", True)
        return Axis("Round" if not name else "Time" if name.lower() == "time" else f"Time ({name})", False)

    @cached_property
    def times(self) -> Floats:
        return self._numbers("time")

    @cached_property
    def issued(self) -> Floats:
        """When each round was forecast. Where the table names no origins, each time has one of its own."""
        origins = self._numbers("origin") if self.panel.facts.roles.origin else self.times
        return np.where(np.isnan(origins), self.times, origins)

    @cached_property
    def known(self) -> Floats:
        """When each outcome was known. One that is known only after the last origin has no date of its own."""
        return np.nan_to_num(self._numbers("known_at"), nan=self.times.max())

    @cached_property
    def horizons(self) -> pl.Series | None:
        """How many steps ahead each round was forecast, if the table tells."""
        panel = self.panel
        if panel.by == "horizon" and panel.keys["group"].dtype.is_numeric():
            return panel.keys["group"]
        return Steps.of(panel.facts).horizons(panel.keys["origin"]) if panel.facts.roles.origin else None

    def _numbers(self, key: str) -> Floats:
        numbers = Axis.numbers(self.panel.keys[key])
        return numbers if self.panel.facts.roles.time else numbers + 1  # Readers count rounds from 1.


def zone_of(times: pl.Series) -> str:
    """The time zone in brackets, for the title of an axis, if the times have one."""
    return f" ({clock.zone(times)})" if clock.zone(times) else ""


def stretches(times: Floats) -> Ints:
    """For times in order, a number that goes up after each long pause, such as a hub's summer break.

    >>> stretches(np.array([1.0, 2, 3, 50, 51])).tolist()
    [0, 0, 0, 1, 1]
    """
    steps = np.diff(times, prepend=times[:1])
    if times.size < 3:
        return np.zeros(times.size, np.int64)
    return np.cumsum(steps > max(5 * np.median(steps[1:]), np.ptp(times) / MOST_GAPS))


def extremes(values: Floats, most: int) -> Ints:
    """The positions of about `most` values: the ends, and the lowest and highest of each short run.

    >>> extremes(np.array([0.0, 1, 9, 1, 1, 1, -7, 1, 2, 1]), 4).tolist()
    [0, 2, 6, 8, 9]
    """
    if values.size <= most:
        return np.arange(values.size)
    width = -(-2 * values.size // most)
    runs = np.append(values, np.full(-values.size % width, np.nan)).reshape(-1, width)
    missing, starts = np.isnan(runs), np.arange(0, values.size, width)
    lows, highs = np.where(missing, np.inf, runs).argmin(1), np.where(missing, -np.inf, runs).argmax(1)
    return np.unique(np.concatenate([[0, values.size - 1], starts + lows, starts + highs]))


@dataclass(frozen=True)
class Trail:
    """Times in order, and those of them that are drawn. Lines that share a trail can be compared at any point."""

    times: Floats
    kept: Ints

    @classmethod
    def of(cls, times: Floats, most: int, *guides: Floats) -> "Trail":
        """About `most` of the times, which include every spike of each guide."""
        if times.size <= most:
            return cls(times, np.arange(times.size))
        return cls(times, np.unique(np.concatenate([extremes(one, most // len(guides)) for one in guides])))

    @cached_property
    def _pauses(self) -> Ints:
        return np.flatnonzero(np.diff(stretches(self.times)[self.kept])) + 1

    @cached_property
    def x(self) -> Floats:
        times = self.times[self.kept]
        return np.insert(times, self._pauses, times[self._pauses])

    def line(self, values: Floats) -> Floats:
        """The values at `x`, with a NaN in each pause."""
        return np.insert(values[self.kept], self._pauses, np.nan)

    def band(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The outlines of the area from `low` to `high`, with a NaN after each."""
        low, high = self.line(low), self.line(high)
        present = np.flatnonzero(~np.isnan(low + high))
        pieces = [
            piece for piece in np.split(present, np.flatnonzero(np.diff(present) > 1) + 1) if piece.size
        ]
        x = [self.x[np.concatenate([piece, piece[::-1], piece[:1]])] for piece in pieces]
        y = [np.concatenate([low[piece], high[piece[::-1]], [np.nan]]) for piece in pieces]
        return np.concatenate([[], *x]), np.concatenate([[], *y])


@dataclass(frozen=True)
class Periods:
    """Rounds in any order, gathered into consecutive periods."""

    of_round: Ints
    first: Floats  # each period's first time
    last: Floats
    edges: Floats  # of the cells of a chart: a cell for each period and each pause
    cells: Ints  # each cell's period; -1 for a pause

    @classmethod
    def of(cls, times: Floats, most: int) -> "Periods":
        distinct = np.unique(times)
        stretch = stretches(distinct)
        # The periods are about equally long, and none spans a pause.
        even = np.arange(0, distinct.size, -(-distinct.size // most))
        starts = np.union1d(even, np.flatnonzero(np.diff(stretch)) + 1)
        first, last = distinct[starts], distinct[np.append(starts[1:], distinct.size) - 1]
        step = max(np.median(np.diff(distinct)), np.ptp(distinct) / 500) if distinct.size > 1 else 1.0
        ends = np.append(np.flatnonzero(np.diff(stretch[starts])) + 1, starts.size)
        edges = np.insert(first, ends, last[ends - 1] + step)
        cells = np.insert(np.arange(starts.size), ends[:-1], -1)
        return cls(first.searchsorted(times, "right") - 1, first, last, edges, cells)

    @property
    def size(self) -> int:
        return self.first.size

    def sums(self, values: NDArray[Any]) -> Floats:
        """Sums by period, leaving out NaN."""
        return np.bincount(self.of_round, np.where(np.isnan(values), 0.0, values), self.size).astype(float)

    def spread(self, values: Floats) -> Floats:
        """Values by period as values by cell, with NaN in the pauses."""
        return np.concatenate([values, np.full_like(values[:1], np.nan)])[self.cells]
