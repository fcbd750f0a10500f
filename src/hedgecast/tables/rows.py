"""The keys and the outcome of each row of a table, and which rows are the same round."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hedgecast.compiled import Ints, Mask
from hedgecast.errors import InputError
from hedgecast.messages import listed
from hedgecast.tables import cells
from hedgecast.tables.facts import OUTCOME_COLUMNS
from hedgecast.tables.options import Options
from hedgecast.tables.roles import Roles
from hedgecast.tables.table import Table
from hedgecast.tables.values import clock, dates, numerals
from hedgecast.tables.values.codes import Numbers, by_appearance, codes, labelled, per_code

EVENT = {"1": "yes", "true": "yes", "0": "no", "false": "no"}  # the classes that these outcomes stand for
JOINT = " / "  # between the parts of a series' name, if several columns give it


def keyed(table: Table, roles: Roles, options: Options, classes: Sequence[str] = ()) -> pl.DataFrame:
    """One row per row of the table, with the columns of `Facts.keys`."""
    found = {"series": _series(table, roles.series)}
    if roles.time:
        columns = {"time": roles.time, "origin": roles.origin, "known_at": roles.known_at}
        given = {role: cells.times(table, column) for role, column in columns.items() if column}
        table.filled(roles.time, given["time"], "time")
        found |= zip(given, clock.alike(*given.values()), strict=True)
        on_the_wall = options.issued_at is not None or (options.by or "").lower() == "hour"
        if on_the_wall and clock.zone(given["time"]) and table.frame.schema.get(roles.time) != pl.Datetime:
            found["local"] = cells.times(table, roles.time, local=True)
        timed = roles.origin or options.issued_at is not None
        if timed and not roles.known_at and options.lag is None and given["time"].dtype == pl.Datetime:
            found |= _known_at_the_end(table, roles.time, found["time"])
    else:
        position = pl.int_range(pl.len()).over("series")
        found["time"] = found["series"].to_frame("series").select(position).to_series()
    for role, column in (("group", roles.by), ("pool", roles.pool)):
        if column:
            found[role] = table.filled(column, labelled(table, column), role)
    if roles.sample_weight:
        instead = "give --sample-weight a column of numbers, 0 or more, or drop that option"
        found["weight"] = weights = cells.numbers(table, roles.sample_weight, instead, gaps=False).fill_nan(
            None
        )
        if (bad := ((weights < 0) | weights.is_infinite()).fill_null(False)).any():
            cure = "Give every round a finite weight, 0 or more."
            raise table.refuse(roles.sample_weight, bad, "{} cannot be a sample weight", cure)
    return pl.DataFrame({**found, "y": outcomes(table, roles.outcome, classes)})


def _known_at_the_end(table: Table, column: str, starts: pl.Series) -> dict[str, pl.Series]:
    """The outcome of a range of time, such as 09:00 - 10:00, is known when the range ends."""
    text = dates.range_ends(table, column) if column in table.frame else None
    if text is None:
        return {}
    ends = cells.times(table.only(column, text), column)
    return {"known_at": ends} if ends.dtype == starts.dtype and (ends > starts).all() else {}


def _series(table: Table, columns: Sequence[str]) -> pl.Series:
    parts = [table.filled(column, labelled(table, column), "series") for column in columns]
    if not parts:
        return pl.repeat("", table.frame.height, dtype=pl.Enum([""]), eager=True)
    if len(parts) == 1:
        return parts[0]
    number, first = by_appearance(codes(*parts))
    text = pl.DataFrame(parts)[first].select(pl.concat_str(pl.all(), separator=JOINT)).to_series()
    return text.cast(pl.Enum(text.unique().sort())).gather(number)


def outcomes(table: Table, column: str | None, classes: Sequence[str] = ()) -> pl.Series:
    """The outcomes as numbers; for classes, as positions among them."""
    if column is None:
        return pl.repeat(None, table.frame.height, dtype=pl.Float64, eager=True)
    if not classes:
        instead = "name a column of numbers with --outcome, or give each expert a forecast for each class"
        return cells.numbers(table, column, instead)
    names = labelled(table, column).cast(pl.String)
    lower = {name.lower(): float(k) for k, name in enumerate(classes)}
    lower = {word: lower[name] for word, name in EVENT.items() if lower.keys() == {"no", "yes"}} | lower
    known = {name: lower.get(name.lower()) for name in names.unique().drop_nulls()}
    known |= {name: float(k) for k, name in enumerate(classes)}
    position = names.replace_strict(known, default=None, return_dtype=pl.Float64)
    unknown = position.is_null() & ~numerals.is_missing(names)
    if unknown.any():
        cure = f"Spell it as one of {listed(classes)}, or leave it empty until it is known."
        raise table.refuse(column, unknown, "The outcome {} is not one of the classes", cure)
    return position


@dataclass(frozen=True, eq=False)
class Folded:
    """Rows grouped into rounds, in order of first appearance."""

    round: Ints  # for each row; -1 if it only reports an outcome
    first: Ints  # for each round, its first row
    keys: pl.DataFrame
    reports: pl.DataFrame | None


def fold(rows: pl.DataFrame, reporting: Mask) -> Folded:
    """Group the rows by series, time and origin. Those marked `reporting` hold an outcome and no round."""
    kept = np.flatnonzero(~reporting)
    key = rows.select(name for name in ("series", "time", "origin", "event") if name in rows)
    number, first = by_appearance(codes(*(key.filter(~reporting) if reporting.any() else key)))
    round = number
    if reporting.any():
        round, first = np.full(rows.height, -1), kept[first]
        round[kept] = number
    told = rows.select(name for name in OUTCOME_COLUMNS if name in rows)
    differs = pl.Series(reporting)
    if len(first):
        for column in told.drop("series", "time"):
            differs |= column.ne_missing(column.gather(first).gather(np.maximum(round, 0)))
    reports = told.filter(differs & told["y"].is_not_null()).unique(maintain_order=True)
    keys = rows[first]
    if "weight" in rows:
        keys = keys.with_columns(weight=_round_weights(rows["weight"].gather(kept), number, keys))
    return Folded(round, first, keys, reports if reports.height else None)


def _round_weights(weights: pl.Series, round: Numbers, keys: pl.DataFrame) -> pl.Series:
    """Each round's sample weight. Any of its rows may give it, and those that do must agree."""
    given = weights.to_numpy()
    by_round, differ = per_code(round, given, keys.height)
    if differ.any():
        at = int(round[differ].min())
        low, high = np.nanmin(given[round == at]), np.nanmax(given[round == at])
        series, time = keys[at, "series"], keys[at, "time"]
        where = f"series {series!r}, time {time}" if series else f"time {time}"
        raise InputError(
            f"One round ({where}) has two sample weights, {low:g} and {high:g}. A weight is for a whole round, "
            "so give all its rows the same. To favour an expert, use --prior."
        )
    return pl.Series(by_round, nan_to_null=True)


def typed(table: Table, roles: Roles, numbers: Sequence[str]) -> pl.DataFrame:
    """The table with real times and numbers in the columns that spell them as text."""
    columns = [
        cells.numbers(table, name).alias(name) for name in numbers if table.column(name).dtype == pl.String
    ]
    for name in filter(None, (roles.time, roles.origin, roles.known_at)):
        if table.frame.schema.get(name) == pl.String and dates.range_ends(table, name) is None:
            times = cells.times(table, name)
            # No type holds UTC offsets, and without them --issued-at would read the output by another clock.
            if not clock.zone(times) or clock.wall(times).equals(cells.times(table, name, local=True)):
                columns.append(times.alias(name))
    return table.frame.with_columns(columns)
