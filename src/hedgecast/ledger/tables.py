"""Rows in and out of SQLite. Each carries a checksum, and what a run replaces is kept so that it can be undone."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import polars as pl

from hedgecast import __version__
from hedgecast.ledger import file, migration
from hedgecast.ledger.schema import BLOBS, CACHES, COLUMNS, FORMAT, KEYS, STAMPS, TEXTS, digests

_BATCH = 20_000  # rows that are Python objects at one time
_TOGETHER = 50  # rows in one statement


class Tables:
    """The tables of an open file, during one run."""

    def __init__(self, db: sqlite3.Connection, path: str) -> None:
        self.db, self.path = db, path
        self.number: type[pl.DataType] = pl.Int64  # the type of the times
        self.classes = False  # whether outcomes are names
        self._watching, self._keeping = False, True
        self.format = file.format_of(db)  # as the file was found
        if self.format < FORMAT:
            migration.migrate(self)
        self.run = self.next_id("runs")  # the number of the one in progress
        last = self.select("runs", "ORDER BY id DESC LIMIT 1")
        self.release: str | None = last["release"].last()  # type: ignore[assignment]
        self.sizes: dict[str, int] = json.loads(last["sizes"][0]) if self.run else dict.fromkeys(COLUMNS, 0)

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, KeyError, IndexError, OverflowError, pl.exceptions.PolarsError):
            raise file.damaged(self.path, "a record cannot be read") from None
        except sqlite3.OperationalError as error:
            if getattr(error, "sqlite_errorcode", None):
                raise
            # The error is Python's own, and not SQLite's.
            raise file.damaged(self.path, "a text is not UTF-8") from None

    def next_id(self, table: str) -> int:
        with self.decoding():
            return int(self.db.execute(f"SELECT coalesce(max(id) + 1, 0) FROM {table}").fetchone()[0])

    def fetch(self, table: str, columns: Sequence[str], rest: str = "", source: str = "") -> pl.DataFrame:
        """Some columns as they are, unchecked."""
        types: dict[str, Any] = dict.fromkeys(TEXTS, pl.String) | dict.fromkeys(BLOBS, pl.Binary)
        types |= dict.fromkeys(STAMPS, self.number) | {"y": pl.String if self.classes else pl.Float64}
        schema = {name: types.get(name, pl.Int64) for name in columns}
        listed = ", ".join(f'{table}."{name}"' for name in columns)
        parts = []
        with self.decoding():
            cursor = self.db.execute(f"SELECT {listed} FROM {source or table} {rest}")
            # One flat list is quicker to cut into columns, and leaves the garbage collector no rows to visit.
            while cells := list(chain.from_iterable(islice(cursor, _BATCH))):
                parts.append(
                    pl.DataFrame(
                        pl.Series(name, cells[i :: len(schema)], dtype)
                        for i, (name, dtype) in enumerate(schema.items())
                    )
                )
        return parts[0] if len(parts) == 1 else pl.concat([pl.DataFrame(schema=schema), *parts], rechunk=True)

    def select(self, table: str, rest: str = "", source: str = "") -> pl.DataFrame:
        """Whole rows, with the run in which each was `written`. Damage to any of them is refused."""
        rows = self.fetch(table, [*COLUMNS[table.removeprefix("former_")], "written", "digest"], rest, source)
        stored = rows.drop_in_place("digest")
        if not digests(rows).equals(stored):
            raise file.damaged(self.path, f"a row of its {table.replace('_', ' ')} fails its checksum")
        return rows

    def whole(self, table: str) -> pl.DataFrame:
        """All rows in the order of their keys. A table that has lost or gained one is refused."""
        rows = self.select(table, f"ORDER BY {', '.join(KEYS[table])}")
        if not self._watching and (rows["written"] >= self.run).any():
            raise file.damaged(self.path, "its last run is missing")
        if rows.height != self.sizes[table] or rows.n_unique(KEYS[table]) < rows.height:
            raise file.damaged(self.path, f"it has {rows.height:,} {table}, and had {self.sizes[table]:,}")
        return rows

    def check_structure(self) -> None:
        """Have SQLite check its own pages and indexes."""
        if self.db.execute(
            "SELECT count(*) FROM pragma_integrity_check(1) WHERE integrity_check != 'ok'"
        ).fetchone()[0]:
            raise file.damaged(self.path, "SQLite finds faults in its structure")

    def write(self, table: str, rows: pl.DataFrame) -> None:
        rows = pl.DataFrame([rows[name] for name in (*COLUMNS[table], "written")])
        self.insert(table, rows.hstack([digests(rows)]))

    def insert(self, table: str, rows: pl.DataFrame) -> None:
        """Add or replace rows as they are, many to a statement. A column that never varies is not bound."""
        marks = [_constant(column) or "?" for column in rows]
        marks[0] = "?"  # Something must count the rows.
        row, whole = f"({', '.join(marks)})", rows.height - rows.height % _TOGETHER
        for part, together in ((rows[:whole], _TOGETHER), (rows[whole:], 1)):
            statement = f"REPLACE INTO {table} VALUES {', '.join([row] * together)}"
            for some in part.iter_slices(_BATCH):
                columns = [_bound(column) for column, mark in zip(some, marks, strict=True) if mark == "?"]
                self.db.executemany(statement, zip(*columns * together, strict=True))

    def put(self, table: str, rows: pl.DataFrame, derived: bool = False) -> None:
        """Add rows, or replace those with the same key. A change that is `derived` leaves no former version."""
        if rows.is_empty():
            return
        self._watch()
        self._keeping = not derived
        self.write(table, rows if derived else rows.with_columns(written=self.run))
        self.sizes[table] += rows.height
        self._keeping = True

    def delete(self, table: str, keys: pl.DataFrame) -> None:
        self._watch()
        matches = " AND ".join(f"{name} = ?" for name in keys.columns)
        self.db.executemany(f"DELETE FROM {table} WHERE {matches}", keys.iter_rows())

    def _watch(self) -> None:
        """From now on, count each row that goes, and copy it to its table of former rows."""

        def leaves(table: str, written: int) -> bool:
            self.sizes[table] -= 1
            return self._keeping and written != self.run

        if not self._watching:
            self._watching = True
            self.db.create_function("leaves", 2, leaves)
            self.db.execute("PRAGMA recursive_triggers = ON")  # Else REPLACE would fire none.
            for table, columns in COLUMNS.items():
                old = ", ".join(f'old."{name}"' for name in (*columns, "written", "digest"))
                self.db.execute(
                    f"CREATE TEMP TRIGGER keep_{table} BEFORE DELETE ON {table} WHEN leaves('{table}', old.written) "
                    f"BEGIN INSERT INTO former_{table} VALUES ({old}, {self.run}); END"
                )

    def temporary(self, table: str, rows: pl.DataFrame) -> None:
        """Fill a table that lasts for this run, such as "chosen (id INTEGER PRIMARY KEY)"."""
        name = table.split()[0]
        self.db.execute(f"CREATE TEMP TABLE IF NOT EXISTS {table}")
        self.db.execute(f"DELETE FROM {name}")
        self.insert(name, rows)

    def close_run(self, action: str) -> None:
        """Record the run, with the number of rows that it leaves in each table."""
        self._record(self.run, __version__, action, self.sizes | {"runs": self.run + 1})
        self.sizes["runs"] = self.run + 1

    def _record(self, run: int, release: str, action: str, sizes: dict[str, int]) -> None:
        row = {"id": run, "release": release, "action": action, "sizes": json.dumps(sizes), "written": run}
        self.write("runs", pl.DataFrame([row]))

    def take_back(self) -> None:
        """Remove what the last run wrote, and restore what it replaced. Nothing may have been put before."""
        last = self.run - 1
        for table, columns in COLUMNS.items():
            listed = ", ".join(f'"{name}"' for name in (*columns, "written", "digest"))
            self.db.execute(f"DELETE FROM {table} WHERE written = {last}")
            self.db.execute(f"REPLACE INTO {table} SELECT {listed} FROM former_{table} WHERE until = {last}")
            self.db.execute(f"DELETE FROM former_{table} WHERE until = {last}")
        run, release, action, sizes, _ = self.select("runs", "ORDER BY id DESC LIMIT 1").row(0)
        if sizes is None:  # Format 1 kept no counts.
            counts = {
                table: self.db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in COLUMNS
            }
            self._record(run, release, action, counts)

    def forget(self) -> None:
        """Drop what was learned."""
        for table in CACHES:
            self.db.execute(f"DELETE FROM {table}")


def _constant(column: pl.Series) -> str | None:
    """A column in SQL, if it is one whole number or null throughout."""
    if column.has_nulls():
        return None if column.count() else "NULL"
    return (
        str(column[0]) if column.dtype.is_integer() and len(column) and column.min() == column.max() else None
    )


def _bound(column: pl.Series) -> Iterator[Any]:
    """A column's values. sqlite3 binds a bytearray at once, where it first seeks an adapter for bytes."""
    values = column.to_list()
    return map(bytearray, values) if column.dtype == pl.Binary and not column.has_nulls() else iter(values)
