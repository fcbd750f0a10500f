"""Arithmetic on times: one type for all of them, spans such as 36h, and the wall clock."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from datetime import time as ClockTime
from numbers import Real

import numpy as np
import polars as pl

from hedgecast.errors import InputError, SettingError

_UNITS = {
    "s": "s sec second",
    "m": "m min minute",
    "h": "h hr hour",
    "d": "d day",
    "w": "w wk week",
    "mo": "mo month",
    "q": "q quarter",
    "y": "y yr year",
}
_SPELLINGS = {word + s: unit for unit, words in _UNITS.items() for word in words.split() for s in ("", "s")}
del _SPELLINGS["ms"]  # which is no plural of minutes
_SECONDS = {"s": 1, "m": 60, "h": 3600}
_TERM = r"(\d+)\s*([a-z]+)\s*"


@dataclass(frozen=True)
class Span:
    """A number of steps, or a duration: calendar units such as "1mo2d", and then seconds."""

    text: str
    steps: int | None = None
    calendar: str = ""
    seconds: float = 0

    @classmethod
    def of(cls, given: int | str | timedelta, option: str) -> "Span":
        """
        >>> Span.of("1d 12h", "--ahead")
        Span(text='1d 12h', steps=None, calendar='1d', seconds=43200)
        """
        if isinstance(given, np.timedelta64):
            given = given.astype("m8[us]").item()
        text = f"{given:.0f}" if isinstance(given, Real) and given % 1 == 0 else str(given).strip()
        if isinstance(given, timedelta) and given >= timedelta(0):
            days = f"{given.days}d" if given.days else ""
            return cls(text, None, days, (given % timedelta(1)).total_seconds())
        if text.isdecimal() and len(text) < 10:
            return cls("1 step" if int(text) == 1 else f"{int(text)} steps", int(text))
        terms = [(int(number), _SPELLINGS.get(word)) for number, word in re.findall(_TERM, text.lower())]
        unclear = re.search(r"\dM\b", text)  # minutes or months?
        fits = re.fullmatch(f"({_TERM})+", text.lower()) and not unclear
        if not fits or any(unit is None or number >= 10**5 for number, unit in terms):
            raise SettingError(
                f"{option} takes a number of steps, such as 4, or a duration, such as 36h, but got {text!r}. "
                "The units are s, min, h, d, w, mo, q and y."
            )
        calendar = "".join(f"{number}{unit}" for number, unit in terms if number and unit not in _SECONDS)
        return cls(text, None, calendar, sum(number * _SECONDS.get(unit or "", 0) for number, unit in terms))

    def __bool__(self) -> bool:
        return bool(self.steps or self.calendar or self.seconds)


def zone(times: pl.Series) -> str | None:
    return getattr(times.dtype, "time_zone", None)


def alike(*columns: pl.Series) -> list[pl.Series]:
    """Columns of times in one type that holds them all. Dates take the zone of the others."""
    filled = [column for column in columns if column.count()] or columns[:1]
    first = filled[0]
    for other in filled[1:]:
        if other.dtype.is_temporal() != first.dtype.is_temporal():
            which = (
                f"{first.name!r} of two tables"
                if first.name == other.name
                else f"{first.name!r} and {other.name!r}"
            )
            raise InputError(
                f"Columns {which} cannot be compared: one holds dates and the other plain numbers. "
                "Give both as dates, or both as numbers."
            )
    stamped = sorted((column for column in filled if column.dtype == pl.Datetime), key=lambda c: not zone(c))
    if stamped and zone(stamped[0]) and not zone(stamped[-1]):
        raise InputError(
            f"Column {stamped[0].name!r} has a time zone and column {stamped[-1].name!r} has none, so they "
            "cannot be compared. Give both a zone or a UTC offset, or neither."
        )
    common = first.dtype
    if any(column.dtype != common for column in filled):
        common = pl.Datetime("us", zone(stamped[0])) if stamped else pl.Float64()
    return [_as(column, common) for column in columns]


def _as(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    if not column.count():
        return pl.Series(column.name, dtype=dtype).clear(len(column))
    if column.dtype == pl.Date and (where := getattr(dtype, "time_zone", None)):
        column = _in_zone(column.cast(pl.Datetime("us")), where, later=False)
    return column.cast(dtype)


def wall(times: pl.Series) -> pl.Series:
    """What the clock on the wall showed, without a zone."""
    return times.dt.replace_time_zone(None) if zone(times) else times.cast(pl.Datetime("us"))


def _in_zone(shown: pl.Series, where: str | None, later: bool) -> pl.Series:
    """Wall-clock times as instants. Around a clock change, `later` says which way to err."""
    if where is None:
        return shown

    def placed(times: pl.Series) -> pl.Series:
        return times.dt.replace_time_zone(
            where, ambiguous="latest" if later else "earliest", non_existent="null"
        )

    instants = placed(shown)
    if instants.has_nulls():  # These fall in the hour that spring skips.
        return instants.fill_null(placed(shown + timedelta(hours=1 if later else -1)))
    return instants


def offset(times: pl.Series, by: str | pl.Series, later: bool) -> pl.Series:
    """Times moved on the wall clock, by days or months as Polars spells them."""
    return _in_zone((wall(times) if zone(times) else times).dt.offset_by(by), zone(times), later)


def shifted(times: pl.Series, span: Span, later: bool, option: str) -> pl.Series:
    """Times moved by a duration. Days and months follow the calendar, across clock changes too."""
    if not times.dtype.is_temporal():
        raise SettingError(
            f"{option} {span.text} is a duration, but the times are not dates. Give a number of steps, "
            "or name a column of dates with --time."
        )
    if span.calendar:
        times = offset(times, span.calendar if later else f"-{span.calendar}", later)
    if span.seconds:
        times = times if times.dtype == pl.Datetime else wall(times)
        times += timedelta(seconds=span.seconds if later else -span.seconds)
    return times


def time_of_day(given: str | ClockTime) -> ClockTime:
    at = given if isinstance(given, ClockTime) else None
    if isinstance(given, str):
        with suppress(ValueError):
            at = ClockTime.fromisoformat(re.sub(r"^(\d:)", r"0\1", given))
    if at is None or at.tzinfo:
        raise SettingError(f"--issued-at takes a time of day, such as 09:00, but got {given!r}.")
    return at


def day_before(keys: pl.DataFrame, given: str | ClockTime, timeline: pl.DataFrame | None = None) -> pl.Series:
    """That time of day, on the wall clock, on the day before each round's time.

    The `timeline` of rounds that are kept elsewhere may show the UTC offsets of earlier days.
    """
    at, times = time_of_day(given), keys["time"]
    if not times.dtype.is_temporal():
        raise SettingError(
            "--issued-at needs dates, but the times are plain numbers. Use --ahead or --origin."
        )
    shown = wall(keys.get_column("local", default=times))
    issued = (shown.dt.date() - timedelta(1)).dt.combine(at)
    if "local" not in keys:
        return _in_zone(issued, zone(times), later=False)
    # Text gives UTC offsets but no zone, so the offset at the origin is that of the last time before it, or
    # else that of the series' first time.
    series = keys["series"].cast(pl.String)
    frame = pl.DataFrame({"series": series, "issued": issued, "offset": shown - wall(times)})
    earlier = frame.select("series", issued=shown, then="offset")
    if timeline is not None and "local" in timeline:
        stored = timeline.select("series", issued="local", then=pl.col("local") - wall(timeline["time"]))
        earlier = pl.concat([stored.drop_nulls().cast(earlier.schema), earlier])
    earlier = earlier.sort("issued")
    firsts = earlier.unique("series", keep="first").select("series", first="then")
    frame = frame.with_row_index().join(firsts, on="series").sort("issued")
    frame = frame.join_asof(earlier, on="issued", by="series", check_sortedness=False)
    utc = pl.col("issued") - pl.max_horizontal(pl.coalesce("then", "first"), "offset")
    return frame.sort("index").select(utc.dt.replace_time_zone("UTC")).to_series()


def just_before(times: pl.Series) -> pl.Series:
    """The last value of the type that is earlier than each time."""
    if times.dtype.is_float():
        return pl.Series(np.nextafter(times.to_numpy(), -np.inf))
    return (times.to_physical() - 1).cast(times.dtype)


def clock_change(time: object) -> str:
    """A cure for a repeated time, if it may be the hour that local time has twice in autumn."""
    if isinstance(time, datetime) and time.tzinfo is None and 1 <= time.hour <= 3:
        return (
            " If the clock went back that night, write all times with their UTC offsets, as in 02:00+01:00."
        )
    return ""
