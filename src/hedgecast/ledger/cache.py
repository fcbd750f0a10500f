"""Arrays that are kept only to save time. If they are damaged or from other code, they count as missing."""

import hashlib
import io
import sqlite3
from collections.abc import Iterator
from functools import cache, reduce
from pathlib import Path
from typing import Any

import numpy as np

import hedgecast

_SOURCES = ("compiled", "engine", "rules", "losses", "hindsight", "ledger", "jobs/daily")
_HEADER = 2**17  # bytes, which is ample for the names and shapes of the arrays
Arrays = dict[str, Any]  # arrays, numbers, and further such dicts


@cache
def fingerprint() -> bytes:
    """The release, and the code that gives the arrays their meaning."""
    root = Path(hedgecast.__file__).parent
    files = [path for package in _SOURCES for path in sorted((root / package).rglob("*.py"))]
    return hashlib.sha256(b"".join([hedgecast.__version__.encode(), *map(Path.read_bytes, files)])).digest()


def get(db: sqlite3.Connection, table: str, number: int) -> Arrays | None:
    query = f"SELECT CAST(digest AS BLOB), CAST(value AS BLOB) FROM {table} WHERE rowid = ?"
    digest, value = db.execute(query, (number,)).fetchone() or (None, None)
    if value is None or digest != _digest(number, value):
        return None
    record = np.load(io.BytesIO(value), allow_pickle=False, max_header_size=len(value))
    arrays: Arrays = {}
    for path in record.dtype.names:
        *outer, name = path.split("/")
        reduce(lambda inner, key: inner.setdefault(key, {}), outer, arrays)[name] = record[path].copy()[()]
    return arrays


def put(db: sqlite3.Connection, table: str, number: int, arrays: Arrays, *more: int) -> None:
    """Keep the arrays as the fields of one record, which is far quicker to open than an archive."""
    arrays = dict(_flattened(arrays))
    if sum(array.nbytes for array in arrays.values()) > db.getlimit(sqlite3.SQLITE_LIMIT_LENGTH) - _HEADER:
        return  # A later run works them out again.
    fields = [(name, array.dtype, array.shape) for name, array in arrays.items()]
    np.save(buffer := io.BytesIO(), np.array(tuple(arrays.values()), fields), allow_pickle=False)
    value = buffer.getvalue()
    row = (number, *more, _digest(number, value), value)
    db.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def _flattened(arrays: Arrays, outer: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in arrays.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{outer}{name}/")
        else:
            yield outer + name, np.asarray(value)


def _digest(number: int, value: bytes) -> bytes:
    digest = hashlib.sha256(b"%b %d " % (fingerprint(), number))
    digest.update(value)
    return digest.digest()
