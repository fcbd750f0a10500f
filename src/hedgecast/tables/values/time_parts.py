"""A time that is spread over several columns, such as a year and a month, or a date and an hour."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from hedgecast.errors import InputError
from hedgecast.messages import listed
from hedgecast.tables import vocabulary
from hedgecast.tables.table import Table, is_opaque
from hedgecast.tables.values import dates, numerals

_CLOCK = r"(?i)^\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?( ?(-|\u2013|to) ?\d\d?:\d\d.*)?$"
_YEAR = r"(?i)^(?:fy ?)?((?:1[6-9]|2[01])\d\d)$"
_PREFIXES = {"quarter": "Q", "week": "W", "month": ""}


def unit(name: str) -> str | None:
    """The part of a time that a column is named for.

    >>> unit("Fiscal Week"), unit("store")
    ('week', None)
    """
    words = {*vocabulary.plain(name).split("_")}
    return next((part for part, names in reversed(vocabulary.TIME_PARTS.items()) if words & names), None)


def holds_clock_times(values: pl.Series) -> bool:
    sample = values.head(100).drop_nulls()
    return values.dtype == pl.Time or (
        values.dtype == pl.String and len(sample) > 0 and sample.str.contains(_CLOCK).all()
    )


def spelled(table: Table, columns: Sequence[str], times: Callable[[Table, str], pl.Series]) -> Table:
    """A table whose one column spells the whole time. `times` reads a part that is a date already."""
    if any(is_opaque(table.column(name)) for name in columns):
        raise _unclear(table, columns)
    parts = {name: numerals.spell(table.column(name)).str.strip_chars() for name in columns}
    parts = {name: text.set(numerals.is_missing(text), None) for name, text in parts.items()}
    for name, text in parts.items():  # A spreadsheet may write 3 as 3.00.
        if (real := text.cast(pl.Float64, strict=False)).count() == text.count():
            parts[name] = numerals.spell(real)
    year = next((name for name, text in parts.items() if text.str.contains(_YEAR).all()), None)
    order = list(vocabulary.TIME_PARTS)
    rest = [name for name in columns if name != year]
    if all(map(unit, rest)):
        rest.sort(key=lambda name: order.index(str(unit(name))))
    if year is None or any(dates.holds_dates(table.column(name)) for name in rest):
        first = next((name for name in columns if dates.holds_dates(table.column(name))), columns[0])
        rest, days = [name for name in columns if name != first], times(table, first)
        if days.dtype == pl.Datetime and (days == days.dt.truncate("1d")).all():
            days = days.dt.date()
        if days.dtype != pl.Date or any(unit(name) in order[:5] for name in rest):
            raise _unclear(table, columns)
        text = days.cast(pl.String)
    else:
        text = _in_the_year(parts[year].str.extract(_YEAR), parts, rest)
    if rest:
        clock = _clock(table, parts, rest)
        if clock is None:
            raise _unclear(table, columns)
        text = text + " " + clock
    frame = text.to_frame(",".join(columns))
    return replace(table, frame=frame, dialect=replace(table.dialect, date_format=None))


def _in_the_year(year: pl.Series, parts: dict[str, pl.Series], rest: list[str]) -> pl.Series:
    """The day or period. The columns that it takes are removed from `rest`."""
    name = rest.pop(0)
    part, numbers = unit(name), parts[name].cast(pl.Int64, strict=False)
    if part == "quarter" and rest and unit(rest[0]) in ("month", "week"):
        return _in_the_year(year, parts, rest)
    if part == "day":
        days = (year + "-" + parts[name]).str.to_date("%Y-%j", strict=False)
        return days.cast(pl.String).fill_null(parts[name])
    if part not in _PREFIXES:
        part = "week" if (numbers > 12).any() else "month"
    # A part such as Q1, W05 or Mar says itself what it is.
    text = year + "-" + (_PREFIXES[part] + numbers.cast(pl.String)).fill_null(parts[name])
    if rest and unit(rest[0]) in ("day", None) and not holds_clock_times(parts[rest[0]]):
        text = text + "-" + parts[rest.pop(0)]
    return text


def _clock(table: Table, parts: dict[str, pl.Series], rest: list[str]) -> pl.Series | None:
    """The time of day. Hours and periods that count from 1 are read as their starts."""
    name, *finer = rest
    if holds_clock_times(table.column(name)):
        return None if finer else parts[name].str.replace(r" ?(-|\u2013|to) ?\d\d?:\d\d.*$", "")
    numbers = parts[name].cast(pl.Int64, strict=False)
    if numbers.count() < parts[name].count() or [unit(other) for other in finer] not in ([], ["minute"]):
        return None
    words, last = vocabulary.plain(name), numbers.max()
    if unit(name) == "hour":
        from_one = words in ("he", "hour_ending") or (last == 24 and numbers.min() != 0)
        minutes = (numbers - int(from_one)) * 60
    elif last in (24, 48, 96, 288) and numbers.min() == 1 and isinstance(last, int):
        minutes = (numbers - 1) * (1440 // last)
    else:
        return None
    if finer:
        minutes += parts[finer[0]].cast(pl.Int64, strict=False)
    return (minutes // 60).cast(pl.String) + ":" + (minutes % 60).cast(pl.String).str.zfill(2)


def _unclear(table: Table, columns: Sequence[str]) -> InputError:
    return InputError(
        f"Columns {listed(columns)} of {table.name} do not make a time. Name a year and a month, quarter or "
        "week; a year, a month and a day; or a date and an hour or a time of day."
    )
