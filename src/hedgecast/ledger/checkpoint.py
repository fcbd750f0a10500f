"""What was learned, kept only to save time. If it is missing, damaged or from other code, it is rebuilt."""

import hashlib
import io
import sqlite3
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import hedgecast
from hedgecast.compiled import Floats, Ints
from hedgecast.hindsight import Scores
from hedgecast.ledger.store import Ledger, packed, unpacked

_SOURCES = ("compiled", "engine", "rules", "losses", "hindsight", "ledger", "jobs/daily")


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """Where learning stood after the last run. The dicts are by track."""

    experts: int
    streams: int
    horizons: int
    memories: dict[str, Floats]
    scores: dict[str, Scores]
    columns: dict[str, Ints]  # the track's columns in a pending round's row of notes
    waiting: Ints  # rounds that are scored but not learned: their outcomes are known after the latest origin


@cache
def fingerprint() -> bytes:
    """The release, and the code that gives a checkpoint its meaning."""
    root = Path(hedgecast.__file__).parent
    files = [path for package in _SOURCES for path in sorted((root / package).rglob("*.py"))]
    return hashlib.sha256(b"".join([hedgecast.__version__.encode(), *map(Path.read_bytes, files)])).digest()


def _digest(value: bytes, runs: int) -> bytes:
    return hashlib.sha256(b"%b %d %b" % (fingerprint(), runs, value)).digest()


def load(ledger: Ledger) -> Checkpoint | None:
    digest, value = ledger.db.execute("SELECT digest, value FROM checkpoint").fetchone() or (None, None)
    if not isinstance(value, bytes) or digest != _digest(value, ledger.run):
        return None
    arrays = dict(np.load(io.BytesIO(value), allow_pickle=False))

    def under(prefix: str) -> dict[str, Any]:
        return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}

    sizes: tuple[int, int, int] = arrays["sizes"].tolist()
    scores = {name: Scores.from_arrays(under(f"scores.{name}.")) for name in under("memory.")}
    return Checkpoint(*sizes, under("memory."), scores, under("columns."), arrays["waiting"])


def save(ledger: Ledger, kept: Checkpoint) -> None:
    arrays: dict[str, Any] = {"sizes": [kept.experts, kept.streams, kept.horizons], "waiting": kept.waiting}
    for name, scores in kept.scores.items():
        arrays |= {f"memory.{name}": kept.memories[name], f"columns.{name}": kept.columns[name]}
        arrays |= {f"scores.{name}.{key}": array for key, array in scores.to_arrays().items()}
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    value = buffer.getvalue()
    ledger.db.execute("DELETE FROM checkpoint")
    if len(value) < ledger.db.getlimit(sqlite3.SQLITE_LIMIT_LENGTH) - 100:  # Else the next run relearns.
        ledger.db.execute(
            "INSERT INTO checkpoint VALUES (?, ?)", (_digest(value, ledger.count("runs")), value)
        )


def load_notes(ledger: Ledger, ids: Ints) -> Floats | None:
    """What the learner noted when it forecast these rounds, a row each, or None if any is lost.

    Notes have a row to a round, so those of rounds that never settle are never read.
    """
    query = "SELECT digest, value FROM notes WHERE round = ?"
    rows: list[Any] = [
        ledger.db.execute(query, (round,)).fetchone() or (None, None) for round in ids.tolist()
    ]
    if not all(isinstance(value, bytes) and digest == zlib.crc32(value) for digest, value in rows):
        return None
    return unpacked([value for _, value in rows], -1) if rows else np.empty((0, 0))


def save_notes(ledger: Ledger, ids: Ints, notes: Floats, spent: Ints | None) -> None:
    """Keep these notes, and drop those of the `spent` rounds, or all others if that is None."""
    if spent is None:
        ledger.db.execute("DELETE FROM notes")
    else:
        ledger.db.executemany("DELETE FROM notes WHERE round = ?", ((round,) for round in spent.tolist()))
    rows = (
        (round, zlib.crc32(value), value) for round, value in zip(ids.tolist(), packed(notes), strict=True)
    )
    ledger.db.executemany("INSERT INTO notes VALUES (?, ?, ?)", rows)
