"""The columns that could take a role which no option gives, by their names and their values."""

import re
from collections.abc import Sequence
from itertools import takewhile

import polars as pl

from hedgecast.tables import cells, vocabulary
from hedgecast.tables.table import Table
from hedgecast.tables.values import dates, numerals, time_parts
from hedgecast.tables.vocabulary import is_ours, plain

_DISTRIBUTION = r"^(t\()?(N|sample|percentile)[(\[]"  # as fable writes one, under the outcome's name


def by_name(table: Table, role: str, free: Sequence[str]) -> list[str]:
    """The columns among `free` that are named for a role."""
    matches = [name for name in free if plain(name) in vocabulary.ROLES[role]]
    if role == "outcome":
        matches = [name for name in matches if not _holds_distributions(table.column(name))]
    if role in ("value", "quantile", "class"):
        return exact(role, matches)
    return matches or _fallbacks(table, role, free)


def exact(role: str, matches: list[str]) -> list[str]:
    """The column that has the role's own name, if there is one, and else all the matches."""
    return [name for name in matches if plain(name) == role] or matches


def _holds_distributions(values: pl.Series) -> bool:
    return values.dtype == pl.String and bool(values.head(10).str.contains(_DISTRIBUTION).any())


def _fallbacks(table: Table, role: str, free: Sequence[str]) -> list[str]:
    matches = [name for name in free if plain(name) in vocabulary.FALLBACKS.get(role, ())]
    if role == "outcome":  # A hub's `target` is the name of what is forecast.
        return [name for name in matches if cells.looks_numeric(table, name)]
    if role != "time":
        return matches
    dated = [name for name in free if dates.holds_dates(table.column(name))]
    if dated:  # Real dates outrank a `year`. They may be called "Time (UTC)", or ".index" as in modeltime.
        words = {*vocabulary.ROLES["time"], *vocabulary.FALLBACKS["time"], "index"}
        named = [name for name in dated if plain(re.sub(r"[(\[].*", "", name)) in words]
        return named if len(named) == 1 or len(named) == len(dated) else []
    counts = ("t", "round", "day", "week")  # An expert may well be called T.
    return [name for name in matches if plain(name) not in counts or not _has_fractions(table.column(name))]


def time_columns(table: Table, matches: list[str], free: list[str], chosen: bool) -> list[str]:
    """The columns of a time that is in several: a date and a time of day, or a year and what is within it."""
    clocks = [name for name in matches if time_parts.holds_clock_times(table.column(name))]
    if len(matches) == 2 and len(clocks) == 1:
        return [*(name for name in matches if name not in clocks), *clocks]
    if any(dates.holds_dates(table.column(name)) for name in matches):
        return []
    units = {
        unit: name
        for name in (*free, *matches)
        for unit, words in vocabulary.TIME_PARTS.items()
        if re.sub(vocabulary.AROUND_A_TIME_PART, "", plain(name)) in words
        and not _has_fractions(table.column(name))
    }
    if periods := [name for name in (*free, *matches) if re.fullmatch(r"(fiscal_)?period", plain(name))]:
        units.setdefault("month", periods[0])
    if not {*matches} <= {*units.values()}:
        return []
    for wanted in (("month", "day"), ("week",), ("month",), ("quarter",)):
        parts = [units.get(unit, "") for unit in ("year", *wanted)]
        if all(parts) and not (chosen and matches[0] not in parts[1:]):
            finer = takewhile(bool, (units.get(unit, "") for unit in ("hour", "minute")))
            return [*parts, *finer] if "day" in wanted else parts
    return []


def unnamed_values(table: Table, free: list[str]) -> list[str]:
    """The forecasts of a long table that has no column called value: a point beside quantiles, or all there is."""
    roles = vocabulary.ROLES["quantile"] | vocabulary.ROLES["class"] | vocabulary.ROLES["expert"]
    numeric = [n for n in free if plain(n) not in roles and not is_ours(n) and not is_horizon(table, n)]
    numeric = [name for name in numeric if cells.looks_numeric(table, name)]
    points = [name for word in vocabulary.POINTS for name in numeric if plain(name) == word]
    beside = r"0_\d+|(q|p|lo|hi)_?[\d_]+|(.*_)?(lower|upper|lo|hi|sd|std|sigma)"
    others = [
        name
        for name in numeric
        if name not in points and not re.fullmatch(beside, plain(numerals.as_level(name)))
    ]
    if points and (not others or points[0].startswith(".") or len(others) < len(numeric) - len(points)):
        return points[:1]
    return others if len(others) == 1 else []


def is_horizon(table: Table, column: str) -> bool:
    """Whether a column is named like a horizon. An expert called H gives itself away by its fractions."""
    name = plain(column)
    if name not in vocabulary.ROLES["horizon"] and not re.search(r"(^|_)horizon(_|$)|^lead_|_ahead$", name):
        return False
    return name == "horizon" or not _has_fractions(table.column(column))


def _has_fractions(values: pl.Series) -> bool:
    return values.dtype.is_float() and bool((values.fill_nan(None) % 1 > 0).any())
