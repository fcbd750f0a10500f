"""Read CSV and its kin.

The first rows settle the separator, the header and the decimal mark. Polars then parses the rest. It pads a
short row and cannot say where it failed, so the `csv` module looks for the bad line if there may be one.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from hedgecast.errors import InputError
from hedgecast.tables.files import formulas, grid
from hedgecast.tables.table import Dialect, Table, each
from hedgecast.tables.values import numerals

_SEPARATORS = "\t;|,"  # On a tie the earlier wins: commas also occur inside numbers and names.
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
# Nobody writes an id or a period with this many decimals.
_MEASURED = r"^-?\d+\.\d{5,}([eE][-+]?\d+)?$"
# Ids and periods such as 1969.10 end in 0 one time in ten. So many decimals that never do are measurements.
_ROUNDED, _PADDED, _MANY = r"^-?\d+\.\d+[1-9]$", r"\.\d+0$|^0\d", 60
_NUMERIC = r"^[^\p{L}\d/:]*\d[^\p{L}/:-]*([eE][-+]?\d+)?$"
_PIECE = 1 << 18  # bytes that are searched at a time, which stay in the processor's cache
_BEYOND = "beyond"  # a column past the last, which catches a cell too many
# Polars 1 fits rows of any width to the schema, and Polars 2 has to be asked to.
_ANY_WIDTH: dict[str, Any] = (
    {} if pl.__version__.startswith("1.") else {"extra_columns": "ignore", "missing_columns": "insert"}
)
_TOO_FEW = (
    "If the file was cut short, fetch it again; otherwise give the row a cell for each column, or remove it."
)
_TOO_MANY = "Put quotes around a cell that holds the separator, or name every column in the header."


@dataclass(frozen=True)
class _Shape:
    separator: str
    header: list[str]
    line: int  # The header's last line, counted from 1.
    sample: pl.DataFrame  # The first rows below the header.


def read(text: bytes, name: str, dialect: Dialect) -> Table:
    """The table in some UTF-8 text whose lines end with a line feed. Polars reads it without decoding."""
    shape = _shape(text, name)
    semicolons = shape.separator == ";"
    marks = {} if dialect.decimal else numerals.proofs([numerals.tidy(_numeric_cells(shape.sample))])
    if len(marks) == 1:
        dialect = replace(dialect, decimal=next(iter(marks)))
    floats = dialect.decimal == "." or (dialect.decimal is None and not semicolons and not marks)
    frame, lines = _cells(text, shape, floats, name)
    header = formulas.unescaped(pl.Series(shape.header)).to_list()
    table = Table(frame, name, dialect, semicolons=semicolons)
    return grid.with_types(grid.assemble(table, header, lines, shape.line, "line"), floats)


def _numeric_cells(sample: pl.DataFrame) -> pl.Series:
    cells = sample.unpivot()["value"]
    return cells.filter(cells.str.contains(_NUMERIC)).unique()


def _records(text: bytes, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it ends."""
    lines = (match[0].decode() for match in _LINE.finditer(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, row) for row in reader)


def _line(text: bytes, number: int) -> re.Match[bytes]:
    return next(islice(_LINE.finditer(text), number - 1, None))


def _is_blank(row: list[str]) -> bool:
    return not "".join(row).strip()


def _shape(text: bytes, name: str) -> _Shape:
    # Excel's way to name the separator.
    told = re.match(r'"?sep=([^\w"\n])"?\n', text[:16].decode(errors="ignore"))
    offered = [mark for mark in _SEPARATORS if mark == "," or mark.encode() in text[:_PIECE]]
    samples = {separator: _sample(text, separator) for separator in (told[1] if told else offered)}
    scores = {separator: _regularity([row for _, row in rows]) for separator, rows in samples.items()}
    separator = max(scores, key=scores.__getitem__) if told or any(scores.values()) else ","
    records = samples[separator]
    if not records and text.strip(f" \n{_SEPARATORS}".encode()):
        raise InputError(f"{name} has no rows that read as CSV. Check that its quotes are closed.")
    if not records:
        raise InputError(f"{name} is empty. Check the step that wrote it.")
    if separator == "," and _one_column([row for _, row in records]):
        separator, records = "\t", _sample(text, "\t")
    elif not any(scores.values()) and _spaced(row[0] for _, row in records):
        separator, records = " ", _sample(text, " ")
    at = grid.find_header([row for _, row in records], [line for line, _ in records])
    line, header = records[at]
    header[0] = header[0].removeprefix("# ")  # As NumPy's savetxt writes it.
    header = header[1:] if separator == " " and header[0] == "#" else header
    body = [row for _, row in records[at + 1 :]]
    # R's write.table quotes the row names, and gives them no cell in the header.
    longer = body and all(len(row) == len(header) + 1 and row[-1] for row in body)
    if longer and _line(text, records[at + 1][0])[0].startswith(b'"'):
        header = ["", *header]
    schema = {str(i): pl.String for i in range(len(header))}
    sample = pl.DataFrame([row for row in body if len(row) == len(header)], schema=schema, orient="row")
    return _Shape(separator, header, line, grid.stripped(sample))


def _sample(text: bytes, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows that hold something, as far as they can be read with this separator."""
    rows: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):
        for line, row in _records(text, separator):
            if not _is_blank(row) and (rows or not re.match(r"sep=.?$|```", row[0])):
                rows.append((line, row))
            if len(rows) == grid.SAMPLE_ROWS:
                break
    return rows


def _regularity(rows: list[list[str]]) -> int:
    """How many rows a separator cuts into the usual number of cells."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    most = max(widths.values(), default=0)
    return most if 4 * widths.total() >= len(rows) else 0


def _one_column(rows: list[list[str]]) -> bool:
    """Whether the commas below a lone name are decimal commas."""
    numbers = (
        len(row) <= 2 and (grid.is_value(",".join(row)) or row[0] in numerals.MISSING) for row in rows[1:]
    )
    return len(rows[0]) == 1 and any(len(row) == 2 for row in rows) and all(numbers)


def _spaced(lines: Iterable[str]) -> bool:
    """Whether spaces set the values apart, as R and NumPy write them, rather than group thousands."""
    last = list(lines)[-1]
    grouped = numerals.fits(numerals.tidy(pl.Series([last])), ".").all()
    return sum(map(grid.is_value, last.split())) > 1 and not grouped


def _cells(text: bytes, shape: _Shape, floats: bool, name: str) -> tuple[pl.DataFrame, pl.Series]:
    """The cells below the header, and the line on which each row starts."""
    start, end, separator = _line(text, shape.line).end(), len(text), shape.separator
    while end > start and text[end - 1] in b"\n`":  # Pasted text may end with a Markdown fence.
        end -= 1
    between, others = _census(memoryview(text)[start:end], separator)
    bare = not others and separator != " "  # Then no cell has quotes, or spaces around it.
    quoted = not bare and text.find(b'"', start) >= 0
    padded = separator == " " or (quoted and text.find(f'{separator} "'.encode(), start) >= 0)
    blanks = _measured(shape.sample) if floats else {}
    # Cutting the header off would copy a large file, so Polars skips it where that is all there is to cut.
    data, above = (text, shape.line) if start < end >= len(text) - 1 else (text[start:end], 0)
    frame = None if padded else _parse(data, above, shape, blanks)
    # A row of NA is a round, not an empty row, and only its text tells them apart.
    if frame is None or (blanks and not grid.is_filled(frame).all()):
        data = _strictly_quoted(text[start:end].decode(), separator).encode()
        frame, between = _parse(data, 0, shape, {}), data.count(separator.encode())
    if frame is None:
        _refuse_bad_row(text, shape, name)
        raise InputError(f"{name} does not read as CSV. Check that its quotes are closed.")

    between -= int(_inside(frame, separator).sum()) if quoted else 0
    if between != frame.height * (shape.sample.width - 1) or frame[_BEYOND].count():
        _refuse_bad_row(text, shape, name)
    lines = pl.int_range(shape.line + 1, shape.line + 1 + frame.height, eager=True)
    if quoted:
        lines += _inside(frame, "\n").cum_sum().shift(fill_value=0)
    frame = frame.drop(_BEYOND)
    if bare:
        return frame, lines
    frame = grid.stripped(frame)
    if text.find(b"'", start) >= 0:
        frame = each(frame, formulas.unescaped, [pl.String])
    return frame, lines


def _inside(frame: pl.DataFrame, mark: str) -> pl.Series:
    """How often each row has a character within its cells."""
    counts = pl.col(pl.String).str.count_matches(mark, literal=True)
    return frame.select(pl.sum_horizontal(counts)).to_series().cast(pl.Int64)


def _census(data: memoryview, separator: str) -> tuple[int, bool]:
    """How many separators some text has, and whether it has any other byte that may be a space or a quote."""
    separators, others, mark = 0, False, ord(separator)
    for start in range(0, len(data), _PIECE):
        piece = np.frombuffer(data[start : start + _PIECE], np.int8)  # What is not ASCII is negative.
        here = np.count_nonzero(piece == mark)
        separators += int(here)
        if not others:
            expected = np.count_nonzero(piece == ord("\n")) + (here if mark <= ord("'") else 0)
            others = bool(np.count_nonzero(piece <= ord("'")) > expected)
    return separators, others


def _strictly_quoted(text: str, separator: str) -> str:
    """The text as Polars needs it: no spaces around a quoted cell, and a cell such as 12" pipe in quotes."""
    if separator == " ":
        return re.sub(r'(?m)("[^"]*")|^ +| +$|( ) +', r"\1\2", text)
    mark = re.escape(separator)
    cell = rf'(?m)(?<![^{mark}\n]) *(?:("(?:[^"]|"")*+") *|([^ "{mark}\n][^"{mark}\n]*+"[^{mark}\n]*))'
    return re.sub(cell, lambda m: m[1] or '"' + m[2].replace('"', '""') + '"', text) if '"' in text else text


def _measured(sample: pl.DataFrame) -> dict[str, str]:
    """The columns that plainly hold measurements, each with its spelling of a missing value."""
    cell = pl.col("value")
    missing = cell.is_in(numerals.MISSING)
    rounded = (cell.filter(pl.col("rounded")).n_unique() >= _MANY) & ~pl.col("padded").any()
    patterns = {"measured": _MEASURED, "rounded": _ROUNDED, "padded": _PADDED}
    columns = (
        sample.unpivot()
        .with_columns(cell.str.contains(pattern).alias(name) for name, pattern in patterns.items())
        .group_by("variable")
        .agg(
            plainly=(2 * pl.sum("measured") > (~missing).sum()) | rounded, blank=cell.filter(missing).first()
        )
    )
    return dict(columns.filter("plainly").select("variable", pl.col("blank").fill_null("NA")).iter_rows())


def _parse(data: bytes, above: int, shape: _Shape, blanks: dict[str, str]) -> pl.DataFrame | None:
    """The rows below so many lines. Columns in `blanks` are read straight into floats, the others as text."""
    schema = {name: pl.Float64 if name in blanks else pl.String for name in [*shape.sample.columns, _BEYOND]}
    with suppress(pl.exceptions.PolarsError):
        return pl.read_csv(
            data,
            has_header=False,
            skip_lines=above,
            separator=shape.separator,
            schema=schema,
            null_values=blanks or None,
            truncate_ragged_lines=True,
            raise_if_empty=False,
            **_ANY_WIDTH,
        )
    return None


def _refuse_bad_row(text: bytes, shape: _Shape, name: str) -> None:
    """Raise for the first row that has too few cells, too many, or a quote that is not closed."""
    named = max(i for i, cell in enumerate(shape.header, 1) if cell.strip())
    last = 0
    try:
        for line, row in _records(text, shape.separator, strict=True):
            first, last = last + 1, line
            short = len(row) < named and not _is_blank(row) and row != ["```"]
            if line > shape.line and (short or not _is_blank(row[len(shape.header) :])):
                raise InputError(
                    f"The header names {named} columns, but this row has {len(row)} "
                    f"(line {first} of {name}). {_TOO_FEW if short else _TOO_MANY}"
                )
    except csv.Error as error:
        raise InputError(
            f"A quoted cell is not closed properly: {error} (line {last + 1} of {name}). "
            'Close the quote, and write a quote inside a cell as "".'
        ) from None
