"""The facts of a state file: entries that are only ever added, each with a checksum.

A run adds blocks of rounds and outcomes, a new version of each document that it changed, and last an entry of its
own that names the current documents. To take a run back is to delete its entries.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from hedgecast import __version__
from hedgecast.ledger import file

_KINDS = ("rounds", "outcomes", "run")  # of the entries that are no documents


class Bounds(NamedTuple):
    """The lowest and highest series and time in a block. Blocks are looked up by these."""

    low: int
    high: int
    first: float
    last: float


class Entry(NamedTuple):
    run: int
    kind: str
    form: str | None  # how to read a block's records
    value: bytes


class Journal:
    """The journal of an open file, during one run."""

    def __init__(self, db: sqlite3.Connection, path: str) -> None:
        self.db, self.path = db, path
        self.size = db.execute("SELECT coalesce(max(id) + 1, 0) FROM journal").fetchone()[0]
        self.run = 0  # the number of the one in progress
        self.last_run: dict[str, Any] = {"release": None, "rounds": 0, "documents": {}}
        self._texts: dict[str, bytes] = {}  # of the documents that were read
        self._blocks: list[tuple[int, str, Bounds]] | None = None
        if self.size:
            entry = self.entry(self.size - 1)
            if entry.kind != "run":
                raise file.damaged(path, "its last run is missing")
            self.run, self.last_run = entry.run + 1, json.loads(entry.value)

    def entry(self, id: int) -> Entry:
        """One entry. Damage to it is refused."""
        query = "SELECT id, run, kind, form, low, high, first, last, digest, value FROM journal WHERE id = ?"
        with file.decoding(self.path):
            *head, digest, value = self.db.execute(query, (id,)).fetchone()
            if digest != _checksum(head, value):
                raise file.damaged(self.path, f"entry {id} fails its checksum")
        return Entry(head[1], head[2], head[3], value)

    def entries(self, kind: str) -> Iterator[Entry]:
        """All of one kind, in the order in which they were written."""
        with file.decoding(self.path):
            listed = self.db.execute("SELECT id, kind FROM journal NOT INDEXED ORDER BY id").fetchall()
        if [id for id, _ in listed] != list(range(self.size)):
            raise file.damaged(self.path, "some of its entries are missing")
        if not {its_kind for _, its_kind in listed} <= {*_KINDS, *self.last_run["documents"]}:
            raise file.damaged(self.path, "an entry is of no known kind")
        return (self.entry(id) for id, its_kind in listed if its_kind == kind)

    def check(self) -> None:
        """Refuse damage anywhere in the file."""
        file.check_structure(self.db, self.path)
        for id in range(self.size):
            self.entry(id)

    def blocks(self, kind: str, first: float, last: float) -> Iterator[tuple[int, Bounds]]:
        """The ids and bounds of the blocks that have times in this range, the latest first."""
        if self._blocks is None:
            self._blocks = self._listed_blocks()
        for id, its_kind, bounds in self._blocks:
            if bounds.last < first:
                break
            if its_kind == kind and bounds.first <= last:
                yield id, bounds

    def _listed_blocks(self) -> list[tuple[int, str, Bounds]]:
        """All blocks, the latest first.

        A checksum cannot guard a block that is never found. So the table and its index must list the same ones.
        """
        query = "SELECT id, kind, low, high, first, last FROM journal {} WHERE last IS NOT NULL"
        with file.decoding(self.path):
            rows, indexed = (
                self.db.execute(query.format(way)).fetchall() for way in ("NOT INDEXED", "INDEXED BY blocks")
            )
            if len(rows) != len(indexed) or set(rows) != set(indexed):
                raise file.damaged(self.path, "its index does not match its entries")
            rows.sort(key=lambda row: row[-1], reverse=True)
        return [(id, kind, Bounds(*bounds)) for id, kind, *bounds in rows]

    def add(self, kind: str, value: bytes, form: str | None = None, bounds: Bounds | None = None) -> int:
        head = [self.size, self.run, kind, form, *(bounds or [None] * 4)]
        self.db.execute(
            "INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*head, _checksum(head, value), value),
        )
        self.size, self._blocks = self.size + 1, None
        return int(self.size - 1)

    def document(self, name: str, default: Any) -> Any:
        """The latest version of a document."""
        if name not in self.last_run["documents"]:
            return default
        self._texts[name] = zlib.decompress(self.entry(self.last_run["documents"][name]).value)
        return json.loads(self._texts[name])

    def close_run(
        self, action: str, rounds: int, documents: dict[str, Any], release: str | None = None
    ) -> None:
        """End the run, which leaves so many `rounds` in the file. Of its `documents`, the changed ones are added."""
        ids = dict(self.last_run["documents"])
        for name, value in documents.items():
            if (text := json.dumps(value).encode()) != self._texts.get(name):
                ids[name] = self.add(name, zlib.compress(text, 1))
        release = release or __version__
        self.last_run = {"release": release, "action": action, "rounds": rounds, "documents": ids}
        self.add("run", json.dumps(self.last_run).encode())
        self.run += 1

    def releases(self) -> list[str]:
        """The release that made each run."""
        return [json.loads(entry.value)["release"] for entry in self.entries("run")]

    def take_back(self) -> None:
        """Delete the last run. The journal must then be opened again."""
        self.db.execute("DELETE FROM journal WHERE run = ?", (self.run - 1,))


def _checksum(head: list[Any], value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(json.dumps(head).encode()))
