"""Stack tables that may differ in their columns, types and decimal marks."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import polars as pl

from hedgecast.errors import InputError
from hedgecast.tables import cells
from hedgecast.tables.table import Table, literal
from hedgecast.tables.values import numerals


def stack(tables: Sequence[Table]) -> Table:
    """The rows of several tables, under all their columns. Headers match in any letter case."""
    if len(tables) == 1:
        return tables[0]
    if not tables:
        raise InputError("There is no table to read. Name at least one file.")
    # One table has one decimal mark, so those that differ are respelled.
    respell = len({table.dialect.decimal or table.semicolons for table in tables}) > 1
    dialect = replace(tables[0].dialect, decimal=".") if respell else tables[0].dialect
    pieces: dict[str, dict[int, pl.Series]] = {}
    for i, table in enumerate(tables):
        known = {_key(name): name for name in reversed(pieces)}
        for values in table.frame:
            name = values.name if values.name in pieces else known.get(_key(values.name), values.name)
            if name != values.name and (name in table.frame or i in pieces[name]):
                name = values.name  # This table has both spellings, so they are two columns.
            pieces.setdefault(name, {})[i] = _with_points(table, values.name) if respell else literal(values)
    columns = []
    for name, parts in pieces.items():
        alike = _reconcile(name, parts, dialect.decimal or ".")
        empty = next(iter(alike.values()))
        rows = [alike[i] if i in alike else empty.clear(t.frame.height) for i, t in enumerate(tables)]
        columns.append(pl.concat(rows).alias(name))
    starts = [0, *accumulate(table.frame.height for table in tables)]
    places = [replace(table, frame=pl.DataFrame()).place for table in tables]

    def locate(row: int) -> str:
        i = bisect_right(starts, row) - 1
        return places[i](row - starts[i])

    first, more = tables[0], len(tables) - 1
    return Table(
        pl.DataFrame(columns),
        f"{first.name} and {tables[1].name if more == 1 else f'{more} more'}",
        dialect,
        tuple(dict.fromkeys(note for table in tables for note in table.notes)),
        locate,
        first.semicolons and not respell,
        tuple(start + gap for start, table in zip(starts, tables, strict=False) for gap in table.gaps),
        series=next((table.series for table in tables if table.series), ()),
        omitted=next((table.omitted for table in tables if table.omitted), None),
    )


def _key(name: str) -> str:
    return "_".join(name.casefold().split())


def _with_points(table: Table, column: str) -> pl.Series:
    values = table.column(column)
    if values.dtype != pl.String or table.dialect.decimal == "." or not cells.looks_numeric(table, column):
        return values
    text = numerals.tidy(values)
    marked = text.str.contains("[.,]").fill_null(False)
    return numerals.plain(text, cells.decimal_mark(table, column, text)).zip_with(marked, values)


def _reconcile(name: str, parts: dict[int, pl.Series], mark: str) -> dict[int, pl.Series]:
    """The parts of a column in one type that holds them all. Text holds anything."""
    filled = [part for part in parts.values() if part.count()] or [next(iter(parts.values()))]
    kinds = {part.dtype for part in filled}
    common: pl.DataType | type[pl.DataType]
    if len(kinds) == 1:
        common = filled[0].dtype
    elif all(kind.is_integer() and kind != pl.UInt64 for kind in kinds):
        common = pl.Int64
    elif all(_fits_a_float(part) for part in filled):
        common = pl.Float64
    elif all(kind in (pl.Date, pl.Datetime) for kind in kinds) and (
        len(zones := {getattr(kind, "time_zone", None) for kind in kinds}) == 1 or None not in zones
    ):
        common = pl.Datetime("us", zones.pop() if len(zones) == 1 else "UTC")
    elif any(kind.is_nested() for kind in kinds):
        raise InputError(f"Column {name!r} has types that cannot be stacked: {kinds}. Give it one type.")
    else:
        common = pl.String

    def convert(part: pl.Series) -> pl.Series:
        if not part.count():
            return pl.Series(dtype=common).clear(len(part))
        if common != pl.String:
            return part.cast(common)
        text = numerals.spell(part)
        return text.str.replace(".", mark, literal=True) if part.dtype.is_numeric() else text

    return {i: convert(part) for i, part in parts.items()}


def _fits_a_float(part: pl.Series) -> bool:
    if part.dtype.is_integer():
        return (part.cast(pl.Float64).abs() < 2**53).all()
    return part.dtype.is_numeric()
