"""Read and write xlsx workbooks."""

import io
import re
import zipfile
import zlib
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from hedgecast.errors import InputError, SettingError
from hedgecast.messages import Message, gist
from hedgecast.tables.files import grid
from hedgecast.tables.table import Dialect, Table, each, literal
from hedgecast.tables.values import numerals

if TYPE_CHECKING:
    from fastexcel import DType, ExcelReader

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 50_000_000  # A sheet is held as a full rectangle, however few of its cells are filled.
_DRIFT = timedelta(milliseconds=100)  # Hours that were filled down a sheet are off by less than this.
_DATE_CELL = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?$"  # as fastexcel spells one
_KINDS: tuple["DType", ...] = ("string", "float")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767


def read(data: bytes, name: str, dialect: Dialect) -> Table:
    import fastexcel

    try:
        _check_size(data, name)
        book = fastexcel.read_excel(_errors_as_text(data))
        if dialect.sheet is not None and dialect.sheet not in book.sheet_names:
            raise SettingError(
                f"{name} has no sheet {dialect.sheet!r}. Pass --sheet with one of {book.sheet_names}."
            )
        title, shown, exact = _choose(book, dialect.sheet)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{name} is damaged, cut short or no workbook: {gist(error)}. Fetch it again, or save it as xlsx."
        ) from None
    cells = grid.stripped(pl.DataFrame([_in_full(*pair) for pair in zip(shown, exact, strict=True)]))
    lines = pl.int_range(1, cells.height + 1, eager=True)
    filled = grid.is_filled(cells) if cells.width else pl.Series(dtype=pl.Boolean)
    rows = cells.filter(filled).head(grid.SAMPLE_ROWS).fill_null("").rows()
    if not rows:
        raise InputError(f"Sheet {title!r} of {name} is empty. Name another with --sheet.")
    header = grid.find_header(rows, lines.filter(filled).head(len(rows)).to_list())
    at = filled.arg_true()[header]
    notes: tuple[str, ...] = ()
    if dialect.sheet is None and len(book.sheet_names) > 1:
        text = f"Read sheet {title!r} of the {len(book.sheet_names)} in {name}; --sheet names another."
        notes = (Message("sheet", text),)
    body = pl.DataFrame([_dated(column) for column in cells[at + 1 :]])
    table = grid.assemble(Table(body, name, dialect, notes), rows[header], lines[at + 1 :], lines[at], "row")
    return grid.with_types(replace(table, omitted="other sheets, formulas and formats"), floats=True)


def _choose(book: "ExcelReader", asked: str | None) -> tuple[str, pl.DataFrame, pl.DataFrame]:
    """A sheet's title, and its cells as text and as numbers. Hidden sheets and covers are passed over."""
    sheets = []
    for title in book.sheet_names if asked is None else [asked]:
        shown, exact = (book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind) for kind in _KINDS)
        sheets.append((title, shown.to_polars(), exact.to_polars()))
        if shown.visible == "visible" and any(column.count() > 1 for column in sheets[-1][2]):
            return sheets[-1]
    return max(sheets, key=lambda sheet: sum(column.count() for column in sheet[2]))


def _check_size(data: bytes, name: str) -> None:
    """Refuse a workbook that is too large, from its table of contents and the top of each sheet."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{name} unpacks to {size / 2**20:,.0f} MiB, over the limit of "
                f"{MAX_UNPACKED_BYTES / 2**20:,.0f} MiB for a workbook. Save the table as CSV or Parquet."
            )
        for member in archive.namelist():
            with archive.open(member) as part:
                extent = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
            if extent:
                columns = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(extent[1])))
                if columns * int(extent[2]) > MAX_CELLS:
                    raise InputError(
                        f"A sheet of {name} reaches to cell {(extent[1] + extent[2]).decode()}, over the "
                        f"limit of {MAX_CELLS:,} cells. Delete stray rows and columns, or save it as CSV."
                    )


def _errors_as_text(data: bytes) -> bytes:
    """fastexcel reads an error cell as empty, so a broken formula would pass for a sleeping expert."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        sheets = [member for member in archive.namelist() if "worksheets/" in member]
        if not any(re.search(rb"v>#(?!N/A<)", archive.read(member)) for member in sheets):
            return data
        repacked = io.BytesIO()
        with zipfile.ZipFile(repacked, "w") as copy:
            for member in dict.fromkeys(archive.namelist()):
                copy.writestr(
                    member, re.sub(rb'(<(?:\w+:)?c [^>]*\bt=)"e"', rb'\1"str"', archive.read(member))
                )
    return repacked.getvalue()


def _in_full(shown: pl.Series, exact: pl.Series) -> pl.Series:
    """fastexcel rounds a number to nine decimals when it gives it as text. Put the rest back."""
    rounded = shown.cast(pl.Float64, strict=False) != exact
    return numerals.spell(exact).zip_with(rounded.fill_null(False), shown)


def _dated(text: pl.Series) -> pl.Series:
    """A column of date cells as Date or Datetime; any other as it is."""
    if not (text.count() and text.drop_nulls().str.contains(_DATE_CELL).all()):
        return text
    times = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    if times.count() < text.count():
        return text
    seconds = times.dt.round("1s")
    if seconds.n_unique() == times.n_unique() and ((times - seconds).abs() < _DRIFT).all():
        times = seconds
    return times.dt.date() if (times == times.dt.truncate("1d")).all() else times


def write(frame: pl.DataFrame, path: Path, name: str) -> None:
    """Cells are written by their column's type, so text never turns into a formula or a link."""
    import xlsxwriter

    if frame.height >= _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
        raise SettingError(
            f"{name} would have {frame.height:,} rows and {frame.width:,} columns, but a sheet holds "
            f"{_SHEET_ROWS - 1:,} and {_SHEET_COLUMNS:,}. Write a .csv or .parquet file."
        )
    columns = each(frame, _for_sheet).get_columns()
    for column in columns:
        if column.dtype == pl.String and (literal(column).str.len_chars() > _CELL_CHARACTERS).any():
            raise SettingError(
                f"Column {column.name!r} has text too long for a cell of {name}. Write a .csv file."
            )
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for j, column in enumerate(columns):
            sheet.write_string(0, j, column.name)
            style = None
            if column.dtype.is_temporal():
                put = sheet.write_datetime
                style = book.add_format({"num_format": _date_style(column)})
                sheet.set_column(j, j, 23)
            elif column.dtype == pl.Boolean:
                put = sheet.write_boolean
            else:
                put = sheet.write_number if column.dtype.is_numeric() else sheet.write_string
            for i, value in enumerate(column, 1):
                if value is not None:
                    put(i, j, value, style)
    path.write_bytes(packed.getvalue())


def _date_style(column: pl.Series) -> str:
    if column.dtype == pl.Date:
        return "yyyy-mm-dd"
    return "yyyy-mm-dd hh:mm:ss" + (".000" if (literal(column).dt.millisecond() > 0).any() else "")


def _for_sheet(column: pl.Series) -> pl.Series:
    """What a cell cannot hold goes in as text: zones, days before 1900, infinities, long ids."""
    if column.dtype.is_float():
        return numerals.spell(column) if column.is_infinite().any() else column.fill_nan(None)
    if column.dtype.is_numeric():
        return column.cast(pl.String) if (column.cast(pl.Float64).abs() >= 1e15).any() else column
    if column.dtype in (pl.Date, pl.Datetime):
        if getattr(column.dtype, "time_zone", None) or (column.dt.year() <= 1900).any():
            return column.dt.to_string("iso")
        return column
    return column if column.dtype == pl.Boolean else numerals.spell(column)
