"""Read a table from a file or standard input, and stack several."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from hedgecast.errors import InputError
from hedgecast.tables import delimited, grid, numerals, workbook
from hedgecast.tables.stacking import stack
from hedgecast.tables.table import Dialect, Table, headers

__all__ = ["Dialect", "Table", "read", "stack"]

# Among more encodings, a table's few words are too little to choose by.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_NEXT_VALUE = re.compile(r"\S")
_ARROW_STREAM = b"\xff\xff\xff\xff"


def read(source: str | Path, dialect: Dialect = Dialect()) -> Table:  # noqa: B008
    """The table in a file, or on standard input for "-". Its first bytes tell the format."""
    name = "standard input" if str(source) == "-" else str(source)
    data = _load(source, name)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if not data:
        raise InputError(f"{name} is empty. Check the step that wrote it.")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old or password-protected workbook. Save it as plain xlsx or CSV.")
    if data.startswith(b"PK\x03\x04") or suffix == ".xlsx":
        return workbook.read(data, name, dialect)
    if data.startswith(b"PAR1\x15") or suffix == ".parquet":
        return _typed(pl.read_parquet, data, "Parquet", name, dialect)
    if data.startswith((b"ARROW1\0", _ARROW_STREAM)) or suffix in (".arrow", ".feather", ".ipc"):
        reader = pl.read_ipc_stream if data.startswith(_ARROW_STREAM) else pl.read_ipc
        return _typed(reader, data, "Arrow", name, dialect)
    text, encoding = _decode(data, name, dialect.encoding)
    del data
    if text[:100].lstrip().startswith(('{"', "{ ", '[{"')) or suffix in (".jsonl", ".ndjson", ".json"):
        table = _typed(partial(_json, name=name), text.encode(), "JSON Lines", name, dialect)
    else:
        table = delimited.read(text, name, dialect)
    if dialect.encoding is None and encoding == "cp1252":
        note = f"{name} is not UTF-8, and was read as Windows-1252. If names look wrong, pass --encoding."
        table = replace(table, notes=(*table.notes, note))
    return table


def _load(source: str | Path, name: str) -> bytes:
    try:
        data = sys.stdin.buffer.read() if str(source) == "-" else Path(source).read_bytes()
    except IsADirectoryError:
        raise InputError(
            f"{name} is a folder. Name the files in it, such as {Path(name) / '*.csv'}."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot read {name}: {error.strerror}. Check the path and its permissions."
        ) from None
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is damaged or cut short: {error}. Fetch it again.") from None


def _decode(data: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    import chardet

    encoding = (
        encoding
        or chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS, compat_names=False)[
            "encoding"
        ]
    )
    if encoding is None:
        raise InputError(
            f"{name} is not text, Parquet, Arrow or xlsx, or it is damaged. "
            "Fetch it again, or pass --encoding."
        )
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff"), encoding
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding} text: {error}. Name its encoding with --encoding."
        ) from None


def _json(source: io.BytesIO, name: str) -> pl.DataFrame:
    """Polars reads strict JSON Lines. `json` also takes NaN and arrays, and says where it fails."""
    with suppress(pl.exceptions.PolarsError):
        return pl.read_ndjson(source, infer_schema_length=None)
    text = source.getvalue().decode()
    records, at = [], 0
    decoder = json.JSONDecoder()
    try:
        while start := _NEXT_VALUE.search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            records += value if isinstance(value, list) else [value]
    except json.JSONDecodeError as error:
        raise InputError(
            f"This is not JSON: {error.msg} (line {error.lineno} of {name}). "
            "Correct the line, or fetch the file again if it was cut short."
        ) from None
    if not records or not all(isinstance(record, dict) for record in records):
        raise InputError(f"{name} holds no JSON objects, or more than those. Write one object for each row.")
    keys = dict.fromkeys(key for record in records for key in record)
    return pl.DataFrame([numerals.column(key, [record.get(key) for record in records]) for key in keys])


def _typed(
    reader: Callable[[io.BytesIO], pl.DataFrame], data: bytes, kind: str, name: str, dialect: Dialect
) -> Table:
    """Read a format that names and types its own columns."""
    try:
        frame = reader(io.BytesIO(data))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0][:200].rstrip(".")
        raise InputError(
            f"{name} is damaged, cut short or not {kind}: {reason}. Fetch it again, or check its extension."
        ) from None
    return grid.name_columns(Table(frame, name, dialect), headers(frame.columns, name))
