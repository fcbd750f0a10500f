"""Find the table in a grid of cells, be it a text file or a sheet: its header, rows and columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import mode

import polars as pl

from hedgecast.errors import InputError
from hedgecast.messages import Message
from hedgecast.tables.table import Table, headers
from hedgecast.tables.values import numerals

SAMPLE_ROWS = 100
_BLOCK_ROWS = 4  # So many rows of details may stand above a table that is even shorter.
_VALUE = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?%?|\d+[-/.]\d+[-/.]\d+.*")
_DAY = re.compile(r"\d+[-/.]\d+[-/.]\d+.*")
# What pandas and readr call the row names of a file that they have read and written again.
_ROW_NAMES = re.compile(r"|Unnamed: 0|\.\.\.1|__index_level_0__")


def is_value(cell: str) -> bool:
    """Whether a cell is a number or a date, which a header seldom is."""
    return bool(_VALUE.fullmatch(cell.strip()))


def find_header(rows: Sequence[Sequence[str]], lines: Sequence[int]) -> int:
    """Which of the first rows, none of them empty, names the columns. `lines` shows where empty ones were."""
    filled = [{i for i, cell in enumerate(row) if cell.strip()} for row in rows]
    return _below_other_blocks(rows, lines, filled) or _below_titles(rows, filled)


def _below_other_blocks(rows: Sequence[Sequence[str]], lines: Sequence[int], filled: list[set[int]]) -> int:
    """The header below a short block of details that is as wide as the table or wider; 0 if there is none."""
    for i in reversed(range(1, min(len(rows) - 1, max(len(rows) // 2, _BLOCK_ROWS) + 1))):
        apart = lines[i] > lines[i - 1] + 1
        narrower = max(filled[i]) < max(filled[i - 1]) and any(map(is_value, rows[i - 1]))
        if not (apart or narrower) or len(filled[i]) < 2 or rows[i] in rows[:i]:
            continue
        names = not any(is_value(rows[i][j]) or rows[i][j] in numerals.MISSING for j in filled[i])
        covers = all(cells - {0} <= filled[i] for cells in filled[i + 1 :])
        wider = max(map(max, filled[:i])) > max(filled[i])
        if names and covers and any(map(is_value, rows[i + 1])) and (wider or 2 * i <= len(rows)):
            return i
    return 0


def _below_titles(rows: Sequence[Sequence[str]], filled: list[set[int]]) -> int:
    """The header below any titles, which fill fewer columns than the table does."""
    width = mode(len(row) for row in rows[len(rows) // 2 :])  # One row that runs on must not count.
    used = {i for cells in filled[len(rows) // 2 :] for i in cells if i < width}

    def words(i: int) -> int:
        return sum(not is_value(rows[i][j]) and rows[i][j] not in numerals.MISSING for j in filled[i])

    wide = (i for i, cells in enumerate(filled) if 2 * len(cells) > len(used) or cells == used - {0})
    first = next(wide, 0)
    whole = next((i for i in range(first, len(rows)) if filled[i] >= used - {0}), first)
    if words(whole) == len(filled[whole]):
        return whole
    days = sum(bool(_DAY.fullmatch(cell.strip())) for cell in rows[first])
    if days > 1 and words(first) + days == len(filled[first]):  # Periods across the columns.
        return first
    if 2 * words(first) <= len(filled[first]):  # Likely values, below a header that lacks names.
        return next((i for i in reversed(range(first)) if words(i) == len(filled[i]) > 1), first)
    return first


def assemble(table: Table, header: Sequence[str], lines: pl.Series, at: int, unit: str) -> Table:
    """Name the columns of the cells below a header, and drop the rows and columns that are empty.

    `lines` numbers the rows and `at` the header as the user sees them, in `unit`s: lines or rows.
    """
    name = table.name
    place = f"{unit} {at} of {name}"
    names = headers(header, place)
    given = [name for name in names if name]
    numbered = len(names) > 1 and all(map(str.isdecimal, given))
    across = len(given) > 1 and not names[0] and all(map(_DAY.fullmatch, given))
    if all(map(is_value, given)) and not (numbered or across):
        raise InputError(f"The table starts with values, not column names ({place}). Add a header row.")
    frame, notes = table.frame, table.notes
    if at > 1:
        notes += (
            Message("above-header", f"The header of {name} is {unit} {at}; what is above it was left out."),
        )
        table = replace(table, omitted="what is above the header")
    if all(column.has_nulls() for column in frame):
        kept = is_filled(frame)
        inside = kept.cum_max(reverse=True)
        if len(given) == frame.width == 1:
            kept = inside  # In a lone column, an empty row is a missing value.
        elif gaps := tuple(kept.cum_sum().filter(inside & ~kept)):
            notes += (Message("empty-rows", f"Empty rows of {table.name} were left out: {len(gaps):,}."),)
            table = replace(table, gaps=gaps, omitted=table.omitted or "the empty rows")
        frame, lines = frame.filter(kept), lines.filter(kept)
    table = replace(table, frame=frame, notes=notes, locate=lambda row: f"{unit} {lines[row]} of {name}")
    table = name_columns(table, names)
    _refuse_totals(table)
    return table


def is_filled(frame: pl.DataFrame) -> pl.Series:
    """Which rows hold anything."""
    if not all(column.has_nulls() for column in frame):
        return pl.repeat(True, frame.height, eager=True)
    return frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()


def name_columns(table: Table, names: Sequence[str]) -> Table:
    """Give the columns their names. Of those without one, only row names may hold anything."""
    columns: list[pl.Series] = []
    notes, omitted = list(table.notes), table.omitted
    for position, (values, name) in enumerate(zip(table.frame, names, strict=True), 1):
        if not _ROW_NAMES.fullmatch(name):
            columns.append(values.alias(name))
        elif not values.count():
            continue
        elif columns and not name:
            place = table.place(values.is_not_null().arg_true()[0])
            raise InputError(
                f"Column {position} has no name, but holds a value ({place}). "
                "Name it in the header, or remove it."
            )
        elif (cells := numerals.spell(values)).str.contains(r"^\d{1,7}$").all():
            text = f"The unnamed column of {table.name} holds row numbers, and was left out."
            notes.append(Message("row-numbers", text))
            omitted = "the unnamed column of row numbers"
        else:
            dated = cells.str.contains(r"^\d+[-/.]\d+[-/.]\d+|^\d{4}([-:]\d\d|Q\d)$").all()
            name = "time" if dated and "time" not in map(str.lower, names) else "row_name"
            name = f"{name}_" if name in names else name
            text = f"The unnamed column of {table.name} is called {name!r} here."
            notes.append(Message("unnamed-column", text))
            columns.append(values.alias(name))
    return replace(table, frame=pl.DataFrame(columns), notes=tuple(notes), omitted=omitted)


def _refuse_totals(table: Table) -> None:
    """A last row of totals would pass for a round. A series that is called Total has its keys filled."""
    if table.frame.height < 3:
        return
    last, before = table.frame.row(-1), table.frame.row(-2)
    gaps = any(cell is None and above is not None for cell, above in zip(last, before, strict=True))
    for name, cell, above in zip(table.frame.columns, last, before, strict=True):
        total = isinstance(cell, str) and re.fullmatch(r"(grand )?totals?:?|sum", cell.lower())
        if total and (gaps or is_value(above or "")) and (found := table.column(name) == cell).sum() == 1:
            raise table.refuse(name, found, "The last row, {}, sums up the others", "Remove it.")


def with_types(table: Table, floats: bool) -> Table:
    """Convert the columns of text that lose nothing as numbers. One with the id 06 or the month 1969.10 stays text."""
    cell = pl.all()
    present = pl.when(~cell.is_in(numerals.MISSING)).then(cell).name.keep()
    whole, real = cell.cast(pl.Int64, strict=False), cell.cast(pl.Float64, strict=False)
    tests = [
        (pl.Int64, whole.cast(pl.String).eq_missing(cell)),
        (pl.Float64, real.cast(pl.String).str.strip_suffix(".0").eq_missing(cell.str.strip_suffix(".0"))),
    ]

    def columns_that_pass(text: pl.DataFrame, test: pl.Expr) -> pl.DataFrame:
        for rows in (SAMPLE_ROWS, None):  # Most columns that fail do so early.
            passed = text[:rows].select(test.all())
            text = pl.DataFrame([column for column, ok in zip(text, passed, strict=True) if ok[0]])
        return text

    text = table.frame.select(pl.col(pl.String)).select(present)
    text = pl.DataFrame([column for column in text if column.null_count() < len(column)])
    typed: dict[str, pl.Series] = {}
    for dtype, test in tests if floats else tests[:1]:
        rest = pl.DataFrame([column for column in text if column.name not in typed])
        typed |= columns_that_pass(rest, test).cast(dtype).to_dict()
    return replace(table, frame=pl.DataFrame([typed.get(column.name, column) for column in table.frame]))


def stripped(frame: pl.DataFrame) -> pl.DataFrame:
    """Text without the spaces around it, and null where there is nothing else."""
    text = pl.col(pl.String).str.strip_chars()
    return frame.with_columns(pl.when(text != "").then(text).name.keep())
