"""The tables of a state file, and the checksum of a row. docs/daily.md says what the columns mean."""

import zlib

import numpy as np
import polars as pl

from hedgecast.compiled import Ints

FORMAT = 2
APPLICATION = int.from_bytes(b"hdgc")

# Each table of facts, with its columns and its key. A time has no declared type, since it is whole or not.
_FACTS = {
    "settings": ("name TEXT, value TEXT", "name"),
    "runs": ("id INTEGER, release TEXT, action TEXT, sizes TEXT", "id"),
    "rosters": ("id INTEGER, value TEXT, run INTEGER", "id"),
    "series": ("id INTEGER, name TEXT", "id"),
    "streams": ('id INTEGER, series INTEGER, "group" TEXT, pool TEXT, latest', "id"),
    "rounds": (
        "id INTEGER, series INTEGER, time, origin, horizon INTEGER, stream INTEGER, run INTEGER, "
        "roster INTEGER, forecasts BLOB, issued BLOB, extras BLOB",
        "id",
    ),
    "outcomes": (
        "series INTEGER, time, version INTEGER, y, known_at, due, known, run INTEGER, doubted INTEGER",
        "series, time, version",
    ),
}
COLUMNS = {
    table: [column.split()[0].strip('"') for column in columns.split(", ")]
    for table, (columns, _) in _FACTS.items()
}
KEYS = {table: key.split(", ") for table, (_, key) in _FACTS.items()}
STAMPS = ("time", "origin", "known_at", "due", "known", "latest")
TEXTS = ("name", "value", "release", "action", "sizes", "group", "pool")
BLOBS = ("forecasts", "issued", "extras")


def _statements() -> list[str]:
    statements = []
    for table, (columns, key) in _FACTS.items():
        columns += ", written INTEGER, digest INTEGER"
        rowid = "" if key == "id" else " WITHOUT ROWID"
        statements.append(f"CREATE TABLE {table} ({columns}, PRIMARY KEY ({key})){rowid}")
        statements.append(f"CREATE TABLE former_{table} ({columns}, until INTEGER)")
    return [
        *statements,
        "CREATE INDEX rounds_by_time ON rounds (series, time)",
        "CREATE INDEX corrections ON outcomes (known) WHERE version > 1",
    ]


STATEMENTS = _statements()
# What was learned. It is no part of the format: whatever is missing is learned again.
CACHES = {
    "checkpoint": "stage INTEGER PRIMARY KEY, digest BLOB, value BLOB",
    "stages": "stage INTEGER PRIMARY KEY, size INTEGER, digest BLOB, value BLOB",
    "notes": "round INTEGER PRIMARY KEY, digest INTEGER, value BLOB",
}

_MIX = np.uint64(0x9E3779B97F4A7C15)  # odd, so that no change to a single word can cancel out
_NULL = 0x5BD1E9955BD1E995


def digests(rows: pl.DataFrame) -> pl.Series:
    """A checksum of each row. It is the same whether a number is held as an integer or as a float.

    >>> (digests(pl.DataFrame({"time": [3, 3, None]})) == digests(pl.DataFrame({"time": [3.0, 3.5, 0]}))).to_list()
    [True, False, False]
    """
    total = np.zeros(rows.height, np.uint64)
    for column in rows if rows.height else ():
        for words in _words(column):
            total = (total ^ words.view(np.uint64)) * _MIX
            total ^= total >> np.uint64(29)
    return pl.Series("digest", total.view(np.int64))


def _words(column: pl.Series) -> tuple[Ints, Ints]:
    """A column as two integers a row: a number's whole part and the rest, or the CRC-32 of text and bytes."""
    whole, rest = np.full(len(column), _NULL), np.zeros(len(column))
    given = column.is_not_null().to_numpy() if column.has_nulls() else slice(None)
    values = column.drop_nulls() if column.has_nulls() else column
    if column.dtype in (pl.String, pl.Binary):
        cells = values.to_list() if column.dtype == pl.Binary else map(str.encode, values.to_list())
        whole[given] = np.fromiter(map(zlib.crc32, cells), np.int64, len(values))
    elif column.dtype.is_float():
        numbers = values.to_numpy()
        fits = np.abs(numbers) < 2.0**63
        truncated = np.trunc(np.where(fits, numbers, 0))
        whole[given] = np.where(fits, truncated.astype(np.int64), _NULL)
        rest[given] = numbers - truncated + 0.0  # -0.0 becomes 0.0
    elif len(values):
        whole[given] = values.to_numpy()
    return whole, rest.view(np.int64)
