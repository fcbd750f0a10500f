"""Read a table from a file or standard input."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import polars as pl

from hedgecast.errors import InputError
from hedgecast.messages import Message, gist
from hedgecast.tables.files import delimited, grid, workbook
from hedgecast.tables.table import Dialect, Table, headers
from hedgecast.tables.values import numerals

# Among more encodings, a table's few words are too little to choose by.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
MAX_UNPACKED_BYTES = 2 << 30
_AT_ONCE = 1 << 27  # A longer gzip file is measured before it is held.
_NEXT_VALUE = re.compile(r"\S")
_ARROW_STREAM = b"\xff\xff\xff\xff"


def read(source: str | Path, dialect: Dialect = Dialect()) -> Table:
    """The table in a file, or on standard input for "-". Its first bytes tell the format."""
    piped = str(source) == "-"
    name = "standard input" if piped else str(source)
    try:
        with nullcontext(sys.stdin.buffer) if piped else Path(source).open("rb", buffering=0) as file:
            in_place = not piped and file.seekable()
            return _read(_unpacked(file if in_place else io.BytesIO(file.read()), name), name, dialect)
    except IsADirectoryError:
        raise InputError(
            f"{name} is a folder. Name the files in it, such as {Path(name) / '*.csv'}."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot read {name}: {error.strerror}. Check the path and its permissions."
        ) from None


def _read(file: BinaryIO, name: str, dialect: Dialect) -> Table:
    data = _head(file)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if not data:
        raise InputError(f"{name} is empty. Check the step that wrote it.")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old or password-protected workbook. Save it as plain xlsx or CSV.")
    if data.startswith(b"PK\x03\x04") or suffix == ".xlsx":
        return workbook.read(file.read(), name, dialect)
    if data.startswith(b"PAR1\x15") or suffix == ".parquet":
        return _typed(pl.read_parquet, file, "Parquet", name, dialect)
    if data.startswith((b"ARROW1\0", _ARROW_STREAM)) or suffix in (".arrow", ".feather", ".ipc"):
        reader = pl.read_ipc_stream if data.startswith(_ARROW_STREAM) else pl.read_ipc
        return _typed(reader, io.BytesIO(file.read()), "Arrow", name, dialect)
    text, encoding = _as_utf8(file.read(), name, dialect.encoding)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if text[:100].lstrip().startswith((b'{"', b"{ ", b'[{"')) or suffix in (".jsonl", ".ndjson", ".json"):
        table = _typed(partial(_json, name=name), io.BytesIO(text), "JSON Lines", name, dialect)
    else:
        table = delimited.read(text, name, dialect)
    if dialect.encoding is None and encoding == "cp1252":
        note = f"{name} is not UTF-8, and was read as Windows-1252. If names look wrong, pass --encoding."
        table = replace(table, notes=(*table.notes, Message("encoding", note)))
    return table


def _head(file: BinaryIO) -> bytes:
    head = file.read(8)
    file.seek(0)
    return head


def _unpacked(file: BinaryIO, name: str) -> BinaryIO:
    if not _head(file).startswith(b"\x1f\x8b"):
        return file
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as packed:
            data = packed.read(_AT_ONCE)
            if len(data) < _AT_ONCE:
                return io.BytesIO(data)
            if packed.seek(MAX_UNPACKED_BYTES + 1) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{name} unpacks to more than {MAX_UNPACKED_BYTES / 2**20:,.0f} MiB, the limit for gzip. "
                    "Unpack it first, or save the table as Parquet."
                )
            packed.seek(0)
            return io.BytesIO(packed.read())
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is damaged or cut short: {error}. Fetch it again.") from None


def _as_utf8(data: bytes, name: str, encoding: str | None) -> tuple[bytes, str]:
    """The text in UTF-8, which Polars reads, and the encoding that it had."""
    if not encoding:
        import chardet

        # One late accent may be all that tells two encodings apart, so the whole file is looked at.
        found = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS, compat_names=False)
        encoding = found["encoding"]
        if encoding == "ascii":
            return data, encoding
    if encoding is None:
        raise InputError(
            f"{name} is not text, Parquet, Arrow or xlsx, or it is damaged. "
            "Fetch it again, or pass --encoding."
        )
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode(), encoding
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding} text: {error}. Name its encoding with --encoding."
        ) from None


def _json(source: BinaryIO, name: str) -> pl.DataFrame:
    """Polars reads strict JSON Lines. `json` also takes NaN and arrays, and says where it fails."""
    with suppress(pl.exceptions.PolarsError):
        return pl.read_ndjson(source, infer_schema_length=None)
    source.seek(0)
    text = source.read().decode()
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
    reader: Callable[[BinaryIO], pl.DataFrame], file: BinaryIO, kind: str, name: str, dialect: Dialect
) -> Table:
    """Read a format that names and types its own columns."""
    try:
        frame = reader(file)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(
            f"{name} is damaged, cut short or not {kind}: {gist(error)}. Fetch it again, or check its extension."
        ) from None
    return grid.name_columns(Table(frame, name, dialect), headers(frame.columns, name))
