"""The stored facts, as frames and arrays. Times are stamps, and a series is its number."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.ledger.roster import Roster
from hedgecast.ledger.schema import COLUMNS, FORMAT, STAMPS
from hedgecast.ledger.stamps import Calendar
from hedgecast.ledger.tables import Tables
from hedgecast.tables import limits

SLOT = ["series", "time"]
ROUND = ["id", *SLOT, "origin", "horizon", "stream", "run"]
SAME = 1e-13  # numbers this close are the same: spreadsheets and R keep only 15 digits
ASIDE = "aside:"  # and then an expert's name: the extra that is 1 where its forecast was set aside
WEIGHT = "sample weight"  # the name of that extra
END = "end:"  # and then a quantile level: the extra that holds a learned end of an interval, as it was issued
SMALL = 2**20  # bytes, up to which every run checks the whole file, and not only the rows that it reads
CHOSEN = "chosen (id INTEGER PRIMARY KEY)"  # a temporary table of rounds
_WITHIN = "ranges CROSS JOIN {0} ON {0}.series = ranges.series AND time BETWEEN low AND high"


@dataclass(frozen=True, eq=False)
class Stored:
    """Some rounds in the order of their ids, and every version of the outcomes that go with them."""

    rounds: pl.DataFrame  # the columns ROUND
    roster: Roster
    cells: Floats  # (T, parts, columns), as they were given
    issued: Floats  # (T, parts)
    outcomes: pl.DataFrame  # series, time, version, y, known_at, due, known, run, doubted
    extras: dict[str, Floats] = field(default_factory=dict)  # further numbers (T,) by name, NaN for none

    @cached_property
    def believed(self) -> Floats:
        """The cells without the forecasts that were set aside."""
        aside = {
            name.removeprefix(ASIDE): flags for name, flags in self.extras.items() if name.startswith(ASIDE)
        }
        cells = self.cells.copy() if aside else self.cells
        for expert, flags in aside.items():
            cells[flags == 1, :, self.roster.experts.index(expert)] = np.nan
        return cells

    def __getitem__(self, rows: Any) -> "Stored":
        """Some of the rounds, by position."""
        extras = {name: values[rows] for name, values in self.extras.items()}
        return replace(
            self, rounds=self.rounds[rows], cells=self.cells[rows], issued=self.issued[rows], extras=extras
        )

    def updated(self, later: "Stored") -> "Stored":
        """These rounds and outcomes, and the `later` ones, which replace any of the same id or version."""
        outcomes = self.outcomes
        if later.outcomes.height:
            kept = unmatched(outcomes, later.outcomes, [*SLOT, "version"])
            outcomes = pl.concat([kept, later.outcomes]).sort(*SLOT, "version")
        parts = [part for part in (self, later) if part.rounds.height] or [self]
        if len(parts) == 1:
            return replace(parts[0], outcomes=outcomes)
        extras = {
            name: np.concatenate(
                [part.extras.get(name, np.full(part.rounds.height, np.nan)) for part in parts]
            )
            for name in self.extras | later.extras
        }
        cells, issued = np.concatenate([self.cells, later.cells]), np.concatenate([self.issued, later.issued])
        both = Stored(pl.concat([self.rounds, later.rounds]), self.roster, cells, issued, outcomes, extras)
        ids = both.rounds["id"].to_numpy()
        if (ids[1:] > ids[:-1]).all():
            return both
        return both[both.rounds.with_row_index().unique("id", keep="last").sort("id")["index"].to_numpy()]


class Ledger(Tables):
    """An open state file. `roster` and `calendar` may grow during a run.

    A run's rounds and outcomes are `unsaved` until it ends, so that each is written once, with its forecast.
    """

    def __init__(self, db: sqlite3.Connection, path: str) -> None:
        super().__init__(db, path)
        self._texts = dict(self.whole("settings").select("name", "value").iter_rows())
        self.settings: dict[str, Any] = {name: json.loads(text) for name, text in self._texts.items()}
        rosters = self.whole("rosters")
        self.rosters = [Roster.loads(text) for text in rosters["value"]]
        self.roster_runs: list[int] = rosters["run"].to_list()
        self.roster = self.rosters[-1] if self.rosters else Roster()
        self.calendar = Calendar(**self.settings.get("calendar", {"kind": "whole"}))
        self.classes = bool(self.roster.classes)
        self.names = self.whole("series")["name"]
        self._streams = self.whole("streams")
        self._pooled = pl.DataFrame(), pl.DataFrame()  # what `streams` last started from, and its answer
        self.near: Stored | None = None  # the rounds and outcomes of this run, and those saved around them
        self.unsaved: Stored | None = None
        self._added = 0  # the unsaved rounds that replace none
        if self.run and self.format == FORMAT and Path(path).stat().st_size <= SMALL:
            self.check_structure()
            for table in ("runs", "rounds", "outcomes"):
                self.whole(table)

    @property
    def calendar(self) -> Calendar:
        return self._calendar

    @calendar.setter
    def calendar(self, calendar: Calendar) -> None:
        self._calendar, self.number = calendar, calendar.number

    @property
    def present(self) -> float | None:
        """The latest time that is believed. Any later one came after a leap, and may be mistyped."""
        return next(reversed(self.settings.get("times", [])), None)

    @property
    def total(self) -> int:
        """The number of rounds."""
        return self.sizes["rounds"] + self._added

    def numbered(self, names: pl.Series) -> pl.Series:
        """The number of each series. New ones are added."""
        distinct = names.unique().cast(pl.String).alias("name")
        new = distinct.filter(~distinct.is_in(self.names.implode())).sort()
        if len(new):
            self.put("series", new.to_frame().with_row_index("id", len(self.names)))
            self.names = pl.concat([self.names, new])
        return names.cast(pl.String).cast(pl.Enum(self.names)).to_physical().cast(pl.Int64).alias("series")

    def named(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Stored rows as a table has them: a series by its name, and times in their own type."""
        times = (self.calendar.times(rows[name]) for name in rows.columns if name in STAMPS)
        return rows.with_columns(*times, series=self.names.gather(rows["series"]))

    def place(self, series: int, time: float) -> str:
        """A round in the user's words."""
        whose = f"series {self.names[series]!r}, " if self.names[series] else ""
        return f"{whose}time {self.calendar.show(time)}"

    def spelled(self, outcomes: pl.Series) -> pl.Series:
        """Outcomes as the user gave them: a class by its name."""
        classes = self.roster.classes
        return pl.Series(outcomes.name, classes).gather(outcomes.cast(pl.Int64)) if classes else outcomes

    def joined_in(self) -> Ints:
        """The run in which each column of the roster first came."""
        runs = np.full(len(self.roster.columns), self.run)
        for roster, run in reversed([*zip(self.rosters, self.roster_runs, strict=True)]):
            runs[self.roster.places(roster)[1]] = run
        return runs

    def streams(self) -> pl.DataFrame:
        """With `learner`, the number of each stream's pool, and `frontier`, that pool's latest origin."""
        source, pooled = self._pooled
        if source is not self._streams or pooled["latest"].dtype != self.number:
            streams = self._streams.drop("written").rename({"id": "stream"}).cast({"latest": self.number})
            pooled = streams.with_columns(
                learner=pl.min("stream").over("pool", "group").rank("dense").cast(pl.Int32) - 1,
                frontier=pl.max("latest").over("pool", "group"),
            )
            self._pooled = self._streams, pooled
        return pooled

    def add_streams(self, streams: pl.DataFrame) -> None:
        if streams.is_empty():
            return
        streams = streams.with_columns(latest=None, written=self.run).select(self._streams.columns)
        self.put("streams", streams := streams.cast(self._streams.schema))
        self._streams = pl.concat([self._streams, streams])

    def advance(self, rounds: pl.DataFrame, afresh: bool = False) -> None:
        """Move each stream's latest origin on to those of some rounds, or set it `afresh` from all of them."""
        if self.present is not None:
            rounds = rounds.filter(pl.col("time") <= self.present)
        origins = rounds.group_by(id="stream").agg(pl.max("origin"))
        streams = self._streams.cast({"latest": self.number}).join(
            origins, on="id", how="left", maintain_order="left"
        )
        moved = streams.with_columns(
            latest=pl.col("origin") if afresh else pl.max_horizontal("latest", "origin")
        )
        self._streams = moved.drop("origin")
        self.put("streams", self._streams.filter(moved["latest"].ne_missing(streams["latest"])), derived=True)

    def everything(self) -> Stored:
        return self.with_unsaved(self.decoded(self.whole("rounds"), self.whole("outcomes")))

    def these(self, ids: Ints) -> Stored:
        """These rounds, which must be sorted. On most days they are among those that the run has read already."""
        if self.near is not None:
            wanted = np.isin(self.near.rounds["id"].to_numpy(), ids)
            if wanted.sum() == len(ids):
                return self.near[np.flatnonzero(wanted)]
        self.temporary(CHOSEN, pl.DataFrame({"id": ids}))
        rounds = self.select("rounds", "ORDER BY chosen.id", "chosen CROSS JOIN rounds USING (id)")
        slots = pl.concat(
            [rounds.select(SLOT), *([self.unsaved.rounds.select(SLOT)] if self.unsaved else [])]
        )
        self.temporary("slots (series INTEGER, time)", slots.unique())
        outcomes = self.select("outcomes", source="slots CROSS JOIN outcomes USING (series, time)")
        return self.with_unsaved(self.decoded(rounds, outcomes))

    def with_unsaved(self, stored: Stored) -> Stored:
        return stored.updated(self.unsaved) if self.unsaved else stored

    def around(self, slots: pl.DataFrame, steps: int) -> Stored:
        """Of each series in `slots`: what is saved among its times there or within `steps`, and its last outcome."""
        ends = slots.group_by("series").agg(low=pl.min("time"), high=pl.max("time"))
        self.temporary("ranges (series INTEGER PRIMARY KEY, low, high)", ends)
        believed = "series = ranges.series" + (
            "" if self.present is None else f" AND time <= {self.present!r}"
        )
        for end, side, order, furthest in (("low", "<", "DESC", "min"), ("high", ">", "ASC", "max")):
            beyond = f"SELECT DISTINCT time FROM rounds WHERE {believed} AND time {side} {end}"
            reach = f"SELECT {furthest}(time) FROM ({beyond} ORDER BY time {order} LIMIT ?)"
            self.db.execute(f"UPDATE ranges SET {end} = coalesce(({reach}), {end})", (steps,))
        last = (
            "ranges CROSS JOIN outcomes ON outcomes.series = ranges.series AND time NOT BETWEEN low AND high "
            f"AND time = (SELECT max(time) FROM outcomes WHERE {believed})"
        )
        outcomes = [self.select("outcomes", source=one) for one in (_WITHIN.format("outcomes"), last)]
        return self.decoded(
            self.select("rounds", source=_WITHIN.format("rounds")).sort("id"), pl.concat(outcomes)
        )

    def decoded(self, rounds: pl.DataFrame, outcomes: pl.DataFrame) -> Stored:
        """Rows of the file, under today's roster."""
        roster = self.roster
        shape = rounds.height, len(roster.parts), len(roster.columns)
        limits.check_cells(*shape)
        cells, issued = np.empty(shape), np.full(shape[:2], np.nan)
        extras: dict[str, Floats] = {}
        with self.decoding():
            for (number,), some in rounds.with_row_index("at").group_by("roster"):
                old, at = self.rosters[number], some["at"].to_numpy()
                cells[at] = roster.fit(unpacked(some["forecasts"], len(old.parts), len(old.columns)), old)
                issued[at] = roster.fit_parts(unpacked(some["issued"], len(old.parts)), old)
                some = some.drop_nulls("extras")
                for name, values in zip(old.extras, unpacked(some["extras"], len(old.extras)).T, strict=True):
                    column = extras.setdefault(name, np.full(rounds.height, np.nan))
                    column[some["at"].to_numpy()] = np.fmax(column[some["at"].to_numpy()], values)
            if roster.classes:
                outcomes = outcomes.with_columns(
                    pl.col("y").cast(pl.String).cast(pl.Enum(roster.classes)).to_physical()
                )
        outcomes = outcomes.select(COLUMNS["outcomes"]).cast({"y": pl.Float64, "doubted": pl.Boolean})
        return Stored(rounds.select(ROUND), roster, cells, issued, outcomes.sort(*SLOT, "version"), extras)

    def add(self, stored: Stored) -> None:
        """Add rounds and outcomes to the run, or replace those of the same id or version."""
        self.unsaved = self.unsaved.updated(stored) if self.unsaved else stored
        self._added = int((self.unsaved.rounds["id"] >= self.next_id("rounds")).sum())

    def issue(self, ids: Ints, issued: Floats, extras: dict[str, Floats] | None = None) -> None:
        """Give unsaved rounds their forecasts, and any further numbers that are issued with them."""
        assert self.unsaved is not None
        rows = self.unsaved.rounds["id"].to_numpy().searchsorted(ids)
        self.unsaved.issued[rows] = issued
        for name, values in (extras or {}).items():
            self.unsaved.extras.setdefault(name, np.full(self.unsaved.rounds.height, np.nan))[rows] = values

    def save(self, action: str) -> None:
        """Write what is unsaved, and end the run."""
        new = self.unsaved
        names = tuple(dict.fromkeys((*self.roster.extras, *(new.extras if new else ()))))
        self.roster = replace(self.roster, extras=names)
        if self.roster not in self.rosters[-1:]:
            row = {"id": len(self.rosters), "value": self.roster.dumps(), "run": self.run}
            self.put("rosters", pl.DataFrame([row]))
            self.rosters, self.roster_runs = [*self.rosters, self.roster], [*self.roster_runs, self.run]
        self.classes = bool(self.roster.classes)
        if new:
            extras = np.full((new.rounds.height, len(names)), np.nan)
            for name, values in new.extras.items():
                extras[:, names.index(name)] = values
            some = np.flatnonzero(~np.isnan(extras).all(axis=1))
            blobs = {"forecasts": packed(new.cells), "issued": packed(new.issued)}
            blobs["extras"] = blobs["issued"].clear(len(extras)).scatter(some, packed(extras[some]))
            self.put("rounds", new.rounds.with_columns(**blobs, roster=len(self.rosters) - 1))
            self.put(
                "outcomes",
                new.outcomes.with_columns(self.spelled(new.outcomes["y"])).cast({"doubted": pl.Int64}),
            )
        self.near, self.unsaved, self._added = None, None, 0
        self.settings["calendar"] = vars(self.calendar)
        texts = {name: json.dumps(value) for name, value in self.settings.items()}
        changed = [(name, text) for name, text in texts.items() if text != self._texts.get(name)]
        self.put("settings", pl.DataFrame(changed, {"name": pl.String, "value": pl.String}, orient="row"))
        self.close_run(action)


def matched(rows: pl.DataFrame, others: pl.DataFrame, on: str | list[str]) -> pl.DataFrame:
    """The rows that agree with one of the others in some columns. On most days one side is empty."""
    if rows.is_empty() or others.is_empty():
        return rows.clear()
    return rows.join(others, on=on, how="semi", maintain_order="left")


def unmatched(rows: pl.DataFrame, others: pl.DataFrame, on: str | list[str]) -> pl.DataFrame:
    """The rows that agree with none of the others in some columns."""
    if rows.is_empty() or others.is_empty():
        return rows
    return rows.join(others, on=on, how="anti", maintain_order="left")


def packed(values: Floats) -> pl.Series:
    """Each row as little-endian doubles."""
    if not values.size:
        return pl.Series(dtype=pl.Binary)
    rows = np.ascontiguousarray(values, "<f8").reshape(len(values), -1)
    return pl.Series(rows.view(f"V{rows.shape[1] * 8}").ravel().tolist(), dtype=pl.Binary)


def unpacked(blobs: Sequence[bytes] | pl.Series, *shape: int) -> Floats:
    listed = blobs.to_list() if isinstance(blobs, pl.Series) else blobs
    return np.frombuffer(b"".join(listed), "<f8").reshape(len(blobs), *shape)
