"""Times that label periods: a day's sales, a month's total. Such an outcome is known when its period is over.

A series has periods if its steps are a day or more, and their length is its shortest step. A label on the last
day of a month, quarter or year closes its period. Any other label opens it.
"""

import re
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from hedgecast.compiled import Ints, Mask
from hedgecast.tables.timing.steps import Steps
from hedgecast.tables.values import clock
from hedgecast.tables.values.codes import count
from hedgecast.tables.vocabulary import plain

HOUR, DAY = 3600, 86_400
_ISSUE_DATE = (
    r"issu|creat|publish|releas|submi|generat|vintage|made|sent"
    r"|(^|_)(forecast|fcst|fc|prediction|pred|run)_?(date|time|datetime|timestamp|at|on)$"
)


def named_like_an_issue_date(column: str) -> bool:
    """Whether a column of origins says when forecasts were made, and not where their data ended.

    >>> [named_like_an_issue_date(name) for name in ("IssueDate", "created_at", "cutoff", "origin_date")]
    [True, True, False, False]
    """
    return bool(re.search(_ISSUE_DATE, plain(column)))


@dataclass(frozen=True, eq=False)
class Periods:
    """The arrays have a value for each series of `steps`."""

    steps: Steps
    days: Ints  # the shortest step; 0 if it is under a day
    months: Ints  # the same in months, if the series runs on those; else 0
    closing: Mask
    labels: Ints  # how many times the series has

    @classmethod
    def of(cls, steps: Steps) -> "Periods | None":
        """None if no series has periods."""
        given = steps.rounds["time"]
        if not (given.dtype.is_temporal() and len(given)):
            return None
        physical = given.to_physical().to_numpy()
        stamps, series = np.empty(count(steps.slots), physical.dtype), np.empty(count(steps.slots), np.int32)
        stamps[steps.slots], series[steps.slots] = physical, steps.series  # in the order of series and time
        starts = np.flatnonzero(np.append(True, series[1:] != series[:-1]))
        labels, none = np.diff(starts, append=len(stamps)), np.iinfo(np.int32).max

        def shortest(values: Ints) -> Ints:
            gaps = np.diff(values, append=values[-1:])
            gaps[starts - 1] = np.iinfo(gaps.dtype).max // 2
            return np.minimum.reduceat(gaps, starts)

        days = shortest(stamps)
        if given.dtype != pl.Date:  # A day has 23 hours when the clocks go forward.
            days = (days // _per_second(given) + HOUR) // DAY
        several = labels > 1
        months, closing = np.zeros_like(days), np.zeros(len(days), bool)
        if (days[several] >= 28).any():
            dates = _dates(pl.Series(stamps).cast(given.dtype))
            day, last = dates.dt.day().to_numpy(), (dates == dates.dt.month_end()).to_numpy()
            closing = np.logical_and.reduceat(last, starts)
            monthly = closing | (np.minimum.reduceat(day, starts) == np.maximum.reduceat(day, starts))
            months = np.where(monthly & (days >= 28), shortest(_months(dates)), 0)
        if several.any():  # A series with a single time takes after the one with the shortest step.
            like = np.where(several, np.arange(len(days)), np.where(several, days, none).argmin())
            days, months, closing = days[like], months[like], closing[like] & (months[like] > 0)
        else:
            days = np.full_like(days, 1 if given.dtype == pl.Date else 0)  # A lone date is a day.
        return cls(steps, days, months, closing, labels) if days.any() else None

    def ends(self, rows: pl.DataFrame | None = None) -> pl.Series:
        """When the period of each round is over, or that of each `series` and `time` in `rows`."""
        steps = self.steps
        if rows is None:
            times, series = steps.rounds["time"].head(steps.size), steps.series[: steps.size]
        else:
            times, series = rows["time"], steps.numbered(rows["series"], default=int(self.days.argmin()))
        unit, number = np.where(self.months > 0, "mo", "d"), np.where(self.months > 0, self.months, self.days)
        lengths = (pl.Series(number).cast(pl.String) + pl.Series(unit)).set(pl.Series(self.closing), "1d")
        by = lengths[0] if lengths.n_unique() == 1 else lengths.gather(series)
        margin = _margin(times)
        if margin:
            return clock.offset(times + margin, by, later=True) - margin
        return clock.offset(times, by, later=True)

    def are_moments(self, origins: pl.Series, sparse: bool = False) -> bool:
        """Whether any origin has a time of day or lies between two labels. A null counts as the round's own label.

        In a `sparse` table, steps of several days or months are taken for single ones with gaps between them.
        """
        steps = self.steps
        times, origins = clock.alike(steps.rounds["time"].head(steps.size), origins)
        series = steps.series[: steps.size]
        origins = origins.fill_null(times) if origins.has_nulls() else origins
        if times.dtype == pl.Datetime:
            shown = [clock.wall(one) if clock.zone(one) else one for one in (times, origins)]
            second, slack = _per_second(times), HOUR if clock.zone(times) == "UTC" else 0
            hours = (shown[0].to_physical().to_numpy() - shown[1].to_physical().to_numpy()) % (DAY * second)
            at = np.flatnonzero(hours)
            clock_change = np.isin(hours[at], (slack * second, (DAY - slack) * second))
            if (~clock_change & (self.days > 0)[series[at]]).any():
                return True

        # A few times far apart prove no long step, and neither does a sparse series among denser ones.
        weekly = self.days % 7 == 0
        spaced = (self.days > 1) & (self.days == self.days.min()) & (weekly | (self.labels > 7))
        judged = self.months > 0 if sparse else (self.months > 0) | spaced
        if not judged.any():
            return False
        at = np.flatnonzero(judged[series])
        series, time, origin = series[at], _dates(times.gather(at)), _dates(origins.gather(at))
        days = np.where((self.labels > 2) | ~weekly, self.days, 7).clip(1)[series]
        months = 1 if sparse else self.months[self.months > 0].min(initial=12)
        same_day = np.where(
            self.closing[series], origin == origin.dt.month_end(), origin.dt.day() == time.dt.day()
        )
        off = np.where(
            self.months[series] > 0,
            ~same_day | ((_months(time) - _months(origin)) % months != 0),
            (time - origin).dt.total_days().to_numpy() % days != 0,
        )
        if not off.any():
            return False
        # Where steps are uneven, an origin is still a label if it is one of the times, or comes before them all.
        labels = pl.DataFrame({"series": steps.series, "day": _dates(steps.rounds["time"])})[steps.distinct]
        gaps = pl.col("day").diff().dt.total_days()
        shapes = labels.group_by("series").agg(first=pl.min("day"), uneven=(gaps % gaps.min() != 0).any())
        issued = pl.DataFrame({"series": series, "day": origin, "monthly": self.months[series] > 0})
        between = issued.filter(off).join(labels, on=["series", "day"], how="anti").join(shapes, on="series")
        return (between["monthly"] | ~between["uneven"] | (between["day"] > between["first"])).any()


def _per_second(times: pl.Series) -> int:
    return {"ms": 10**3, "us": 10**6, "ns": 10**9}[getattr(times.dtype, "time_unit", "us")]


def _margin(times: pl.Series) -> timedelta:
    """Text with UTC offsets is read as UTC, where a local midnight may fall on the day before."""
    return timedelta(hours=12 if clock.zone(times) == "UTC" else 0)


def _dates(times: pl.Series) -> pl.Series:
    return times if times.dtype == pl.Date else (times + _margin(times)).dt.date()


def _months(dates: pl.Series) -> Ints:
    return (dates.dt.year() * 12 + dates.dt.month()).to_numpy()
