"""The keys and the outcome of each row of a table, and which rows are the same round."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.errors import InputError
from hedgecast.messages import Message, listed
from hedgecast.tables import cells
from hedgecast.tables.facts import OUTCOME_COLUMNS
from hedgecast.tables.options import Options
from hedgecast.tables.roles import Roles
from hedgecast.tables.table import Table
from hedgecast.tables.values import clock, numerals
from hedgecast.tables.values.codes import Mask, Numbers, by_appearance, codes, count, firsts, labelled, ranks

EVENT = {"1": "yes", "true": "yes", "0": "no", "false": "no"}  # the classes that these outcomes stand for


class RepeatedKeysError(InputError):
    """Two rows have the same keys."""

    column: str | None = None  # one that tells them apart


def keyed(table: Table, roles: Roles, options: Options, classes: Sequence[str] = ()) -> pl.DataFrame:
    """One row per row of the table, with the columns of `Facts.keys`."""
    found = {"series": _series(table, roles.series)}
    if roles.time:
        columns = {"time": roles.time, "origin": roles.origin, "known_at": roles.known_at}
        given = {role: cells.times(table, column) for role, column in columns.items() if column}
        filled(table, roles.time, given["time"], "time")
        found |= zip(given, clock.alike(*given.values()), strict=True)
        on_the_wall = options.issued_at is not None or (options.by or "").lower() == "hour"
        if on_the_wall and clock.zone(given["time"]) and table.frame[roles.time].dtype != pl.Datetime:
            found["local"] = cells.times(table, roles.time, local=True)
    else:
        position = pl.int_range(pl.len()).over("series")
        found["time"] = found["series"].to_frame("series").select(position).to_series()
    for role, column in (("group", roles.by), ("pool", roles.pool)):
        if column:
            found[role] = filled(table, column, labelled(table, column), role)
    return pl.DataFrame({**found, "y": outcomes(table, roles.outcome, classes)})


def filled(table: Table, column: str, values: pl.Series, role: str) -> pl.Series:
    """The values of a column that every row needs."""
    if values.has_nulls():
        raise table.refuse(column, values.is_null(), f"A row has no {role}", "Fill it in, or remove the row.")
    return values


def _series(table: Table, columns: Sequence[str]) -> pl.Series:
    parts = [filled(table, column, labelled(table, column), "series") for column in columns]
    if not parts:
        return pl.repeat("", table.frame.height, dtype=pl.Enum([""]), eager=True)
    if len(parts) == 1:
        return parts[0]
    number, first = by_appearance(codes(*parts))
    text = pl.DataFrame(parts)[first].select(pl.concat_str(pl.all(), separator=" / ")).to_series()
    return text.cast(pl.Enum(text.unique().sort())).gather(number)


def outcomes(table: Table, column: str | None, classes: Sequence[str] = ()) -> pl.Series:
    """The outcomes as numbers; for classes, as positions among them."""
    if column is None:
        return pl.repeat(None, table.frame.height, dtype=pl.Float64, eager=True)
    if not classes:
        return cells.numbers(table, column)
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
    key = rows.select(name for name in ("series", "time", "origin", "event") if name in rows).filter(
        ~reporting
    )
    number, first = by_appearance(codes(*key))
    round, first = np.full(rows.height, -1), kept[first]
    round[kept] = number
    told = rows.select(name for name in OUTCOME_COLUMNS if name in rows)
    differs = pl.Series(reporting)
    if len(first):
        for column in told.drop("series", "time"):
            differs |= column.ne_missing(column.gather(first[round]))
    reports = told.filter(differs & told["y"].is_not_null()).unique(maintain_order=True)
    return Folded(round, first, rows[first], reports if reports.height else None)


def telling_apart(table: Table, key: Numbers, columns: Sequence[str], among: Ints) -> str | None:
    """The column with the fewest values that gives each of the rows `among` a `key` of its own.

    One that never repeats a value is a row's id, and would make a series of each row.
    """
    found = {}
    for name in columns:
        values = table.column(name).gather(among)
        if values.dtype.is_nested() or values.dtype == pl.Object:
            continue
        number = codes(values)
        recurs = count(number) < len(number) or len(np.unique(key)) == 1
        if recurs and count(codes(key, number)) == len(key):
            found[name] = count(number)
    return min(found, key=found.__getitem__, default=None)


def check_repeats(
    table: Table,
    roles: Roles,
    keys: pl.DataFrame,
    at: Ints,
    cell: Numbers,
    given: Floats,
    spare: Sequence[str] = (),
) -> tuple[Message, ...]:
    """Refuse rows that give one cell two forecasts, or that a column without a role tells apart.

    The rows `at` give the forecasts `given`, a row of them for each. Rows may agree, as they do beside two
    versions of an outcome. `spare` are the experts' columns that could be keys instead.
    """
    number = ranks(cell)
    before = firsts(number)[number]
    again = before != np.arange(len(before))
    differ = ((given != given[before]) & ~(np.isnan(given) & np.isnan(given[before]))).any(axis=1)
    key = codes(number, keys["known_at"].gather(at)) if "known_at" in keys else number
    repeats = count(key) < len(key)
    columns = [*filter(None, [roles.by, roles.pool]), *roles.rest]
    columns += [*roles.ignored, *spare] if differ.any() else []
    column = telling_apart(table, key, columns, at) if repeats else None
    if column or differ.any():
        second = differ.argmax() if differ.any() else again.argmax()
        kind = "values" if roles.expert else "forecasts"
        what = f", but different {kind}" if differ.any() else ""
        lone = not roles.expert and given.shape[1] - (column in spare) == 1
        raise repeated(table, roles, what, (at[before[second]], at[second]), column, lone)
    text = "Rows that repeat an earlier one count only once; the first is {place}."
    return (Message("repeated-rows", text, place=table.place(at[again.argmax()])),) if repeats else ()


def repeated(
    table: Table, roles: Roles, what: str, rows: tuple[int, int], column: str | None, lone: bool = False
) -> InputError:
    """The error for two rows that have the same keys, and `column` to tell them apart, if one does.

    A wide table with a `lone` expert is likely a long one whose columns have other names.
    """
    keys = [*roles.keys, *filter(None, [roles.expert, roles.quantile, roles.class_])]
    if column is None and roles.time is None:
        cure = "The rounds of a long table need a time column: name it with --time."
    elif column is None:
        cure = (
            "Remove one of them, or name the column that tells them apart with --series, --time or --origin."
        )
    else:
        series = ",".join([*roles.series, column])
        cure = (
            f"Column {column!r} tells them apart: if each of its values is a series, pass --series {series}."
        )
    if column is not None and lone:
        cure += " If each is an expert, call that column expert, and the column of forecasts value."
    if what and roles.time:
        cure += clock.clock_change(cells.times(table, roles.time)[int(rows[0])])
    places = " and ".join(table.place(row) for row in rows)
    error = RepeatedKeysError(f"Two rows have the same {listed(keys)}{what} ({places}). {cure}")
    error.column = column
    return error


def typed(table: Table, roles: Roles, numbers: Sequence[str]) -> pl.DataFrame:
    """The table with real times and numbers in the columns that spell them as text."""
    columns = [
        cells.numbers(table, name).alias(name) for name in numbers if table.column(name).dtype == pl.String
    ]
    for role in ("time", "origin", "known_at"):
        if (name := getattr(roles, role)) and table.column(name).dtype == pl.String:
            times = cells.times(table, name)
            # No type holds UTC offsets, and without them --issued-at would read the output by another clock.
            zoned = isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone
            if not zoned or times.dt.replace_time_zone(None).equals(cells.times(table, name, local=True)):
                columns.append(times.alias(name))
    return table.frame.with_columns(columns)
