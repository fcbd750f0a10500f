"""A series' steps. A step leads from one of the series' own times to the next.

Counting the times that are there needs no calendar, so it is right for months, business days and quarters
written 1969.4 alike. Across a gap it errs toward knowing less, and no later row can change it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.tables.facts import Facts
from hedgecast.tables.values import clock
from hedgecast.tables.values.codes import Numbers, codes, count, firsts

SHORTEST_DAY = 23 * 3600 * 10**6  # in microseconds, when the clocks go forward
UNIX_FROM = 10**8  # seconds, in 1973


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps among a table's rounds, which come first, and the rounds that are kept elsewhere."""

    rounds: pl.DataFrame  # series and time, and perhaps the origins of those kept elsewhere
    series: Numbers
    slots: Numbers  # as in `Facts`
    size: int  # the number of the table's own rounds

    @classmethod
    def of(cls, facts: Facts) -> "Steps":
        own = facts.keys.select("series", "time")
        if facts.timeline is None:
            return cls(own, facts.series, facts.slots, own.height)
        # Only origins from a column are times of the series. Others may lie just before one.
        names = ("series", "time", "origin") if facts.roles.origin else ("series", "time")
        return cls._joined(own, facts.timeline.select(name for name in names if name in facts.timeline))

    @classmethod
    def of_pools(cls, facts: Facts) -> "Steps":
        """Each pool as one series. Its steps reach a series that starts late or has gaps."""

        def pooled(rounds: pl.DataFrame) -> pl.DataFrame:
            pool = pl.lit(None if facts.roles.pool else "", pl.String)
            return rounds.select("time", series=pl.col("pool") if "pool" in rounds else pool)

        own = pooled(facts.keys)
        return cls._joined(own, own.clear() if facts.timeline is None else pooled(facts.timeline))

    @classmethod
    def _joined(cls, own: pl.DataFrame, elsewhere: pl.DataFrame) -> "Steps":
        names = pl.concat(part["series"].unique().cast(pl.String) for part in (own, elsewhere))
        labels = pl.col("series").cast(pl.String).cast(pl.Enum(names.drop_nulls().unique().sort()))
        # As an Enum, the names are numbered without sorting a column of text that is as long as the table.
        rounds = pl.concat([part.with_columns(labels) for part in (own, elsewhere)], how="diagonal_relaxed")
        series = codes(rounds["series"])
        return cls(rounds, series, codes(series, rounds["time"]), own.height)

    @cached_property
    def distinct(self) -> Ints:
        """One round for each series and time, in that order."""
        return firsts(self.slots)

    def _moved(self, steps: int) -> pl.Series:
        """Every round's time so many steps later, those kept elsewhere included."""
        steps, series, times = (
            max(-len(self.slots), min(steps, len(self.slots))),
            self.series,
            self.rounds["time"],
        )
        # Usually the rows of each series are together and in order, and then nothing has to be sorted.
        goes_on = series[1:] == series[:-1]
        in_order = np.count_nonzero(~goes_on) < count(series) and (~goes_on | (np.diff(self.slots) > 0)).all()
        if not in_order:
            series, times = series[self.distinct], times.gather(self.distinct)
        own = pl.Series(series).shift(-steps) == pl.Series(series)
        moved = pl.select(pl.when(own).then(times.shift(-steps))).to_series()
        return moved if in_order else moved.gather(self.slots)

    def moved(self, steps: int) -> pl.Series:
        """Each round's time so many steps later, or earlier if negative; null beyond the series' ends."""
        return self._moved(steps).head(self.size)

    def moved_from(self, starts: pl.DataFrame, steps: int) -> pl.Series:
        """The same from any `series` and `time`; null where there is no such round."""
        known = self.rounds.select(pl.col("series").cast(pl.String), "time", moved=self._moved(steps))
        found = starts.join(known[self.distinct], on=["series", "time"], how="left", maintain_order="left")
        return found["moved"]

    def numbered(self, names: pl.Series, default: int) -> Numbers:
        """The numbers of the series that have these names."""
        known = self.rounds["series"].gather(firsts(self.series)).cast(pl.String)
        numbers = names.replace_strict(known, range(len(known)), default=default, return_dtype=pl.Int64)
        return numbers.to_numpy()

    def under_a_day(self) -> bool:
        """Whether any step is that short. Large whole numbers are taken for Unix time, in s, ms, us or ns."""
        times = self.rounds["time"]
        microseconds = 1.0
        if times.dtype.is_numeric() and len(times) and (low := float(times.to_numpy().min())) >= UNIX_FROM:
            microseconds = 1e6 / 1000 ** int(np.log10(low / UNIX_FROM) // 3)
        elif times.dtype != pl.Datetime:
            return False
        shortest = _shortest(self.series[self.distinct], times.gather(self.distinct))
        return shortest * microseconds < SHORTEST_DAY

    def horizons(self, origins: pl.Series) -> pl.Series:
        """The steps from each origin to its time: months or business days if the table runs on those."""
        if not origins.count():
            return pl.repeat(None, len(origins), dtype=pl.Int64, eager=True)
        series, times = self.series, self.rounds["time"]
        earlier = self.rounds.get_column("origin", default=times.clear(len(times)))[self.size :]
        times, origins, earlier = clock.alike(times, origins, earlier)
        origins = pl.concat([origins, earlier])
        if times.dtype.is_temporal():
            times, origins = _on_the_calendar(series, times, origins)
        elapsed = _numbers(times) - _numbers(origins)
        step = min(_step(series, times), _step(series, origins))
        if not np.isfinite(step):
            step = elapsed[elapsed > 0].min(initial=np.inf)
        return pl.Series(np.ceil(elapsed / step - 1e-6), nan_to_null=True).cast(pl.Int64).head(self.size)


def places(series: Numbers, origins: pl.Series, times: pl.Series) -> Ints | None:
    """Each round's place, from 1, among the times that its series forecasts at its origin. None if all are 1.

    >>> places(np.zeros(4, int), pl.Series([5, 0, 0, None]), pl.Series([6, 7, 2, 1])).tolist()
    [1, 2, 1, 1]
    """
    if not len(series):
        return None
    # Usually the rows of one issue are together and in order, and then nothing has to be sorted.
    time, same_origin = times.to_physical().to_numpy(), origins[1:].eq_missing(origins[:-1]).to_numpy()
    goes_on = (series[1:] == series[:-1]) & same_origin
    starts = np.flatnonzero(np.append(True, ~goes_on))
    issue = codes(series[starts], origins.gather(starts))
    if count(issue) == len(series):
        return None
    if count(issue) == len(starts) and ((time[1:] > time[:-1]) | ~goes_on).all():
        place = np.ones(len(series), np.int64)
        place[starts[1:]] -= np.diff(starts)
        place.cumsum(out=place)
    else:
        issue = issue.repeat(np.diff(starts, append=len(series)))
        order = codes(issue, times)
        issues = np.empty(count(order), issue.dtype)
        issues[order] = issue
        place = (order - np.flatnonzero(np.diff(issues, prepend=-1))[issue]) + 1
    if origins.has_nulls():
        place[origins.is_null().to_numpy()] = 1
    return place if place.max() > 1 else None


def _on_the_calendar(series: Numbers, times: pl.Series, origins: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Times and origins on a scale on which the table's steps are equally long."""
    if times.dtype == pl.Datetime and _step(series, times) < SHORTEST_DAY:
        return times, origins
    if clock.zone(times) == "UTC":  # As text with offsets is read, so that a day may have 23 or 25 hours.
        times, origins = _whole_days(times, origins)
    times, origins = clock.wall(times), clock.wall(origins)
    days = times.dt.date().unique()
    issued = origins.dt.date().drop_nulls().unique()
    if len(days) > 1 and (days.dt.day().n_unique() == 1 or (days == days.dt.month_end()).all()):
        return times.dt.year() * 12 + times.dt.month(), origins.dt.year() * 12 + origins.dt.month()
    weekdays = pl.concat([days, issued]).dt.weekday()
    if (weekdays <= 5).all() and weekdays.n_unique() > 1:
        return _business_days(times), _business_days(origins)
    return times, origins


def _business_days(times: pl.Series) -> pl.Series:
    return pl.select(pl.business_day_count(pl.date(1970, 1, 1), times.dt.date())).to_series()


def _whole_days(times: pl.Series, origins: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Instants that are an hour off the times' usual time of day, moved onto it."""
    usual = (times.dt.epoch("s") % 86400).min()

    def moved(instants: pl.Series) -> pl.Series:
        off = (instants.dt.epoch("s") - usual + 3600) % 86400 - 3600
        return instants - (1000 * off.set((off.abs() != 3600).fill_null(False), 0)).cast(pl.Duration("ms"))

    return moved(times), moved(origins)


def _numbers(times: pl.Series) -> Floats:
    return (times.dt.epoch("us") if times.dtype.is_temporal() else times).cast(pl.Float64).to_numpy()


def _step(series: Numbers, times: pl.Series) -> float:
    """The shortest gap between two times of one series."""
    rounds = firsts(codes(series, times))
    return _shortest(series[rounds], times.gather(rounds))


def _shortest(series: Numbers, times: pl.Series) -> float:
    gaps = np.diff(_numbers(times))[series[1:] == series[:-1]]
    return float(gaps[gaps > 0].min(initial=np.inf))
