"""The stored facts, as frames and arrays. Times are stamps, and a series is its number."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hedgecast import __version__
from hedgecast.compiled import Floats, Ints
from hedgecast.ledger import file
from hedgecast.ledger.roster import Roster
from hedgecast.ledger.stamps import Calendar
from hedgecast.tables import limits

SLOT = ["series", "time"]
SAME = 1e-13  # numbers this close are the same: spreadsheets and R keep only 15 digits
_STAMPS = ("time", "origin", "known_at", "due", "known", "latest")
_TYPES = {
    **dict.fromkeys(("group", "pool", "name", "release"), pl.String),
    **dict.fromkeys(("forecasts", "issued"), pl.Binary),
}
_ROUND = ("id", "series", "time", "origin", "stream", "run", "roster", "forecasts", "issued")
_OUTCOME = ("series", "time", "version", "y", "known_at", "due", "known", "run")
_BATCH = 100_000  # rows that are Python objects at one time
_WITHIN = "ranges CROSS JOIN {0} ON {0}.series = ranges.series AND time BETWEEN low AND high"


@dataclass(frozen=True, eq=False)
class Stored:
    """Some rounds in the order of their ids, and every version of the outcomes that go with them."""

    rounds: pl.DataFrame  # id, series, time, origin, stream, run
    cells: Floats  # (T, parts, experts)
    issued: Floats  # (T, parts)
    outcomes: pl.DataFrame  # series, time, version, y, known_at, due, known, run


class Ledger:
    """An open state file. `roster` and `calendar` may grow during a run."""

    def __init__(self, db: sqlite3.Connection, path: str) -> None:
        self.db, self.path = db, path
        with self.decoding():
            self.settings = {name: json.loads(text) for name, text in db.execute("SELECT * FROM settings")}
            self.rosters = [Roster.loads(text) for _, text in db.execute("SELECT * FROM rosters ORDER BY id")]
            self.calendar = Calendar(**self.settings.get("calendar", {"kind": "whole"}))
        self.roster = self.rosters[-1] if self.rosters else Roster()
        self.names = self.select("series", ("name",), "ORDER BY id")["name"]
        self.run = self.count("runs")  # the number of the one in progress

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, KeyError, IndexError, pl.exceptions.PolarsError):
            raise file.damaged(self.path, "a record cannot be read") from None

    def count(self, table: str) -> int:
        """Ids run from 0 without gaps, so no row has to be read."""
        return self.db.execute(f"SELECT coalesce(max(id) + 1, 0) FROM {table}").fetchone()[0]

    def select(self, table: str, columns: Sequence[str], rest: str = "", source: str = "") -> pl.DataFrame:
        types: dict[str, Any] = _TYPES | dict.fromkeys(_STAMPS, self.calendar.number)
        types["y"] = pl.String if self.roster.classes else pl.Float64
        schema = {name: types.get(name, pl.Int64) for name in columns}
        listed = ", ".join(f'{table}."{name}"' for name in columns)
        cursor = self.db.execute(f"SELECT {listed} FROM {source or table} {rest}")
        parts = [pl.DataFrame(schema=schema)]
        with self.decoding():
            while rows := cursor.fetchmany(_BATCH):
                parts.append(pl.DataFrame(rows, schema, orient="row"))
        return pl.concat(parts, rechunk=True)

    def put(self, table: str, frame: pl.DataFrame) -> None:
        """Add rows, or replace those with the same key."""
        listed, marks = ", ".join(f'"{name}"' for name in frame.columns), ", ".join("?" * frame.width)
        self.db.executemany(f"REPLACE INTO {table} ({listed}) VALUES ({marks})", frame.iter_rows())

    def numbered(self, names: pl.Series) -> pl.Series:
        """The number of each series. New ones are added."""
        names = names.cast(pl.String).alias("name")
        new = names.filter(~names.is_in(self.names.implode())).unique().sort()
        self.put("series", new.to_frame().with_row_index("id", len(self.names)))
        self.names = pl.concat([self.names, new])
        return names.cast(pl.Enum(self.names)).to_physical().cast(pl.Int64).alias("series")

    def named(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Stored rows as a table has them: a series by its name, and times in their own type."""
        times = (self.calendar.times(rows[name]) for name in rows.columns if name in _STAMPS)
        return rows.with_columns(*times, series=self.names.gather(rows["series"]))

    def place(self, series: int, time: float, origin: float | None = None) -> str:
        """A round in the user's words."""
        parts = [f"series {self.names[series]!r}"] * bool(self.names[series])
        parts.append(f"time {self.calendar.show(time)}")
        return ", ".join(parts + ([] if origin is None else [f"origin {self.calendar.show(origin)}"]))

    def streams(self) -> pl.DataFrame:
        """With `learner`, the number of each stream's pool, and `frontier`, that pool's latest origin."""
        return (
            self.select("streams", ("id", "series", "group", "pool", "latest"), "ORDER BY id")
            .rename({"id": "stream"})
            .with_columns(
                learner=pl.min("stream").over("pool", "group").rank("dense").cast(pl.Int32) - 1,
                frontier=pl.max("latest").over("pool", "group"),
            )
        )

    def everything(self) -> Stored:
        return self._stored(self.select("rounds", _ROUND, "ORDER BY id"), self.select("outcomes", _OUTCOME))

    def these(self, ids: Ints) -> Stored:
        """These rounds, which must be sorted."""
        self._temporary("chosen (id INTEGER PRIMARY KEY)", ((i,) for i in ids.tolist()))
        source = "chosen CROSS JOIN rounds USING (id)"
        rounds = self.select("rounds", _ROUND, "ORDER BY chosen.id", source)
        outcomes = self.select(
            "outcomes", _OUTCOME, source=f"{source} CROSS JOIN outcomes USING (series, time)"
        )
        return self._stored(rounds, outcomes.unique([*SLOT, "version"]))

    def around(self, slots: pl.DataFrame, steps: int) -> Stored:
        """Of each series in `slots`: what lies among its times there or within `steps`, and its last outcome."""
        ends = slots.group_by("series").agg(low=pl.min("time"), high=pl.max("time"))
        self._temporary("ranges (series INTEGER PRIMARY KEY, low, high)", ends.iter_rows())
        for end, side, order, furthest in (("low", "<", "DESC", "min"), ("high", ">", "ASC", "max")):
            beyond = f"SELECT DISTINCT time FROM rounds WHERE series = ranges.series AND time {side} {end}"
            reach = f"SELECT {furthest}(time) FROM ({beyond} ORDER BY time {order} LIMIT ?)"
            self.db.execute(f"UPDATE ranges SET {end} = coalesce(({reach}), {end})", (steps,))
        last = (
            "ranges CROSS JOIN outcomes ON outcomes.series = ranges.series "
            "AND time = (SELECT max(time) FROM outcomes WHERE series = ranges.series)"
        )
        outcomes = [
            self.select("outcomes", _OUTCOME, source=one) for one in (_WITHIN.format("outcomes"), last)
        ]
        rounds = self.select("rounds", _ROUND, source=_WITHIN.format("rounds"))
        return self._stored(rounds.sort("id"), pl.concat(outcomes).unique([*SLOT, "version"]))

    def _temporary(self, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
        name = table.split()[0]
        self.db.execute(f"CREATE TEMP TABLE IF NOT EXISTS {table}")
        self.db.execute(f"DELETE FROM {name}")
        self.db.executemany(f"INSERT INTO {name} VALUES (?{', ?' * table.count(',')})", rows)

    def _stored(self, rounds: pl.DataFrame, outcomes: pl.DataFrame) -> Stored:
        roster = self.roster
        shape = rounds.height, len(roster.parts), len(roster.columns)
        limits.check_cells(*shape)
        cells, issued = np.empty(shape), np.full(shape[:2], np.nan)
        with self.decoding():
            for (number,), some in rounds.with_row_index("at").group_by("roster"):
                old = self.rosters[number]
                given = unpacked(some["forecasts"], len(old.parts), len(old.columns))
                cells[some["at"].to_numpy()] = roster.fit(given, old)
                some = some.drop_nulls("issued")
                issued[some["at"].to_numpy()] = roster.fit_parts(
                    unpacked(some["issued"], len(old.parts)), old
                )
            if roster.classes:
                position = pl.col("y").cast(pl.Enum(roster.classes)).to_physical().cast(pl.Float64)
                outcomes = outcomes.with_columns(position)
        keys = rounds.drop("roster", "forecasts", "issued")
        return Stored(keys, cells, issued, outcomes.sort(*SLOT, "version"))

    def add_rounds(self, rounds: pl.DataFrame, cells: Floats) -> None:
        self._store_roster()
        keys = rounds.select(_ROUND[:5]).with_columns(run=self.run, roster=len(self.rosters) - 1)
        self.put("rounds", keys.with_columns(forecasts=pl.Series(packed(cells), dtype=pl.Binary)))

    def _store_roster(self) -> None:
        if self.roster not in self.rosters[-1:]:
            self.db.execute("INSERT INTO rosters VALUES (?, ?)", (len(self.rosters), self.roster.dumps()))
            self.rosters.append(self.roster)

    def issue(self, ids: Ints, issued: Floats) -> None:
        rows = zip(packed(issued), ids.tolist(), strict=True)
        self.db.executemany("UPDATE rounds SET issued = ? WHERE id = ? AND issued IS NULL", rows)

    def add_outcomes(self, outcomes: pl.DataFrame) -> None:
        if self.roster.classes:
            outcomes = outcomes.with_columns(y=self.spelled(outcomes["y"]))
        self.put("outcomes", outcomes.select(_OUTCOME[:-1]).with_columns(run=self.run))

    def spelled(self, outcomes: pl.Series) -> pl.Series:
        """Outcomes as the user gave them: a class by its name."""
        classes = self.roster.classes
        return pl.Series(outcomes.name, classes).gather(outcomes.cast(pl.Int64)) if classes else outcomes

    def earlier_release(self) -> str | None:
        """The release of the last run, unless it is this one."""
        last = self.db.execute("SELECT release FROM runs ORDER BY id DESC LIMIT 1").fetchone()
        return last[0] if last and last[0] != __version__ else None

    def close_run(self) -> None:
        self._store_roster()
        self.settings["calendar"] = vars(self.calendar)
        rows = ((name, json.dumps(value)) for name, value in self.settings.items())
        self.db.executemany("REPLACE INTO settings VALUES (?, ?)", rows)
        self.db.execute("INSERT INTO runs VALUES (?, ?)", (self.run, __version__))


def packed(values: Floats) -> list[bytes]:
    """Each row as little-endian doubles."""
    if not len(values):
        return []
    rows = np.ascontiguousarray(values, "<f8").reshape(len(values), -1)
    return rows.view(f"V{rows.shape[1] * 8}").ravel().tolist()


def unpacked(blobs: Sequence[bytes] | pl.Series, *shape: int) -> Floats:
    return np.frombuffer(b"".join(blobs), "<f8").reshape(len(blobs), *shape)
