"""An open state file: what it holds, and what a run adds to it."""

import sqlite3
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.ledger import file, migration
from hedgecast.ledger.blocks import Blocks, Spans
from hedgecast.ledger.extents import Extents
from hedgecast.ledger.journal import Journal
from hedgecast.ledger.records import Fields, Form, Reader, fields_of, packed, round_fields
from hedgecast.ledger.roster import Roster, tupled
from hedgecast.ledger.slots import SLOT
from hedgecast.ledger.stamps import STAMPS, Calendar
from hedgecast.ledger.stored import Stored, matched
from hedgecast.tables.roles import Roles
from hedgecast.tables.values.codes import codes, firsts

SMALL = 2**20  # bytes, up to which every run checks the whole file, and not only the entries that it reads
STREAM = {"series": pl.Int64, "group": pl.String, "pool": pl.String}


class Ledger:
    """The file during one run. All that the run changes stays in memory until `save`."""

    def __init__(self, db: sqlite3.Connection, path: str, check: bool = False) -> None:
        """With `check`, damage anywhere in the file is refused, however large the file is."""
        self.db, self.path = db, path
        self.format = file.format_of(db)  # as the file was found
        if self.format < file.FORMAT:
            migration.migrate(db, path)
        self.journal = journal = Journal(db, path)
        if journal.run and (check or Path(path).stat().st_size <= SMALL):
            journal.check()
        self.run: int = journal.run  # the number of the one in progress
        self.release: str | None = journal.last_run["release"]
        self.total: int = journal.last_run["rounds"]  # with those that this run has added

        self.settings: dict[str, Any] = journal.document("settings", {})
        self.calendar = Calendar(**self.settings.get("calendar", {"kind": "whole"}))
        self.roles = Roles(**tupled(self.settings.get("roles", {})))
        rosters = journal.document("rosters", [])
        self.roster_runs: list[int] = [fields.pop("run") for fields in rosters]
        self.rosters = [Roster(**tupled(fields)) for fields in rosters]
        self.roster = self.rosters[-1] if self.rosters else Roster()
        self.names = pl.Series("name", journal.document("series", []), pl.String)
        streams = journal.document("streams", None)
        self.stream_keys = pl.DataFrame(streams, STREAM)  # A stream's id is its row.

        self.near: Stored | None = None  # what is saved around the rounds and outcomes of this run
        self.unsaved: Stored | None = None
        self.rechosen = False  # whether this run has changed an option, which is worth saving by itself
        self._streams: pl.DataFrame | None = None
        self.extents = Extents.load(db, self.run, self.calendar.number) or self._measured()

    def _measured(self) -> Extents:
        """The extents, worked out from the whole history."""
        stored, count = self.everything(), len(self.names)
        latest = pl.Series("latest", dtype=self.calendar.number).clear(self.stream_keys.height)
        extents = Extents(Spans.of(stored.rounds, count), Spans.of(stored.outcomes, count), latest, None)
        extents.advance(stored.rounds, self.present)
        extents.revise(stored.outcomes)
        return extents

    @property
    def present(self) -> float | None:
        """The latest time that is believed. Any later one came after a leap, and may be mistyped."""
        return next(reversed(self.settings.get("times", [])), None)

    def numbered(self, names: pl.Series) -> pl.Series:
        """The number of each series. New ones are added."""
        labels = codes(names.cast(pl.Categorical).to_physical() if names.dtype == pl.String else names)
        distinct = names.gather(firsts(labels)).cast(pl.String).alias("name")
        self.names = pl.concat([self.names, distinct.filter(~distinct.is_in(self.names.implode())).sort()])
        return distinct.cast(pl.Enum(self.names)).to_physical().cast(pl.Int64).gather(labels).alias("series")

    def stamped(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A table's rows as the file has them: a series by its number, and times as stamps."""
        stamps = (self.calendar.stamps(rows[name]) for name in rows.columns if name in STAMPS)
        return rows.with_columns(*stamps, self.numbered(rows["series"]))

    def named(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The inverse of `stamped`."""
        times = (self.calendar.times(rows[name]) for name in rows.columns if name in STAMPS)
        return rows.with_columns(*times, series=self.names.gather(rows["series"]))

    def place(self, rows: pl.DataFrame, row: Any = 0) -> str:
        """One row's series and time in the user's words."""
        series, time = rows.select(SLOT).row(int(row))
        whose = f"series {self.names[series]!r}, " if self.names[series] else ""
        return f"{whose}time {self.calendar.show(time)}"

    def spelled(self, outcomes: pl.Series) -> pl.Series:
        """Outcomes as the user gave them: a class by its name."""
        classes = self.roster.classes
        return pl.Series(outcomes.name, classes).gather(outcomes.cast(pl.Int64)) if classes else outcomes

    def joined_after(self, issued_in: pl.Series) -> Mask:
        """For rounds of these runs, the columns of the roster that came later. A forecast there is a backtest."""
        runs = np.full(len(self.roster.columns), self.run)
        for roster, run in reversed([*zip(self.rosters, self.roster_runs, strict=True)]):
            runs[self.roster.places(roster)[1]] = run
        return np.asarray(runs > issued_in.to_numpy()[:, None])

    def streams(self) -> pl.DataFrame:
        """Each stream's keys and `latest` origin, its pool's number as `learner`, and that pool's as `frontier`."""
        latest = self.extents.latest.cast(self.calendar.number)
        if self._streams is None or not self._streams["latest"].equals(latest, check_dtypes=True):
            self._streams = self.stream_keys.with_columns(latest, stream=pl.int_range(pl.len())).with_columns(
                learner=pl.min("stream").over("pool", "group").rank("dense").cast(pl.Int32) - 1,
                frontier=pl.max("latest").over("pool", "group"),
            )
        return self._streams

    def add_streams(self, keys: pl.DataFrame) -> None:
        self.stream_keys = pl.concat([self.stream_keys, keys.select(*STREAM)], rechunk=True)
        self.extents.latest = self.extents.latest.extend_constant(None, keys.height)

    @property
    def reader(self) -> Reader:
        return Reader(self.rosters, self.roster, self.calendar.number)

    @property
    def rounds(self) -> Blocks:
        return Blocks(self.journal, "rounds", self.rosters)

    @property
    def outcomes(self) -> Blocks:
        return Blocks(self.journal, "outcomes", self.rosters)

    def everything(self) -> Stored:
        return self.with_unsaved(self.reader.current(self.rounds.all(), self.outcomes.all()))

    def with_unsaved(self, stored: Stored) -> Stored:
        return stored.updated(self.unsaved) if self.unsaved else stored

    def these(self, ids: Ints) -> Stored:
        """These rounds, and their outcomes. On most days the run has read them already, or has them at hand."""
        assert self.near is not None
        found = self.with_unsaved(self.near)

        def missing() -> Ints:
            return ids[~np.isin(ids, found.rounds["id"].to_numpy())]

        if self.extents.at_hand and missing().size:
            found = self.reader.current(*([block] for block in self.extents.at_hand)).updated(found)
        if missing().size:
            spans = self.rounds.spans_of(missing(), len(self.names))
            found = self.reader.current(self.rounds.within(spans), self.outcomes.within(spans)).updated(found)
        found = found.where(found.among(ids))
        if found.rounds.height < len(ids):
            raise file.damaged(self.path, "some of its rounds are missing")
        return found

    def around(self, slots: pl.DataFrame, steps: int) -> Stored:
        """Of each series in `slots`: what is saved among its times there or within `steps`, and its last outcome."""
        count, present = len(self.names), np.inf if self.present is None else float(self.present)
        given = Spans.of(slots, count)
        rounds, outcomes = self.extents.rounds.padded(count), self.extents.outcomes.padded(count)
        issued, told = rounds.until(present), outcomes.until(present)
        times = self.settings.get("times", [])
        step = max(float(np.median(np.diff(times))), 1e-9) if len(times) > 1 else 1.0
        wanted = Spans(
            self.rounds.reach(given.low, issued, steps, -step),
            self.rounds.reach(given.high, issued, steps, step),
        )
        last = self.outcomes.reach(given.low + np.inf, told, 1, -step)
        # A series may get outcomes long after its last round. Of those, too, only the nearest are wanted.
        since = self.outcomes.reach(np.where(rounds.high < given.low, given.low, np.nan), told, steps, -step)
        with_rounds = Spans(wanted.low, np.minimum(wanted.high, rounds.high))
        without = Spans(np.maximum(wanted.low, np.fmin(since, given.low)), wanted.high)
        last = np.where(last < np.inf, last, np.nan)
        return self.reader.current(
            self.rounds.within(with_rounds), self.outcomes.within(with_rounds, without, Spans(last, last))
        )

    def add(self, stored: Stored) -> None:
        """Add rounds and outcomes to the run, or replace those of the same id or version."""
        self.unsaved = self.unsaved.updated(stored) if self.unsaved else stored
        self.total = max(self.total, int(stored.rounds["id"].to_numpy().max(initial=-1)) + 1)

    @property
    def changed(self) -> bool:
        new = self.unsaved
        return self.rechosen or bool(new and (new.rounds.height or new.outcomes.height))

    def issue(self, ids: Ints, issued: Floats) -> None:
        """Give unsaved rounds their forecasts."""
        assert self.unsaved is not None
        self.unsaved.issued[self.unsaved.among(ids)] = issued

    def annotate(self, ids: Ints, names: list[str], values: Floats) -> None:
        """Give unsaved rounds further numbers, a column for each name."""
        assert self.unsaved is not None
        for name, column in zip(names, values.T, strict=True):
            self.unsaved.extras.setdefault(name, self.unsaved.extra(name))[self.unsaved.among(ids)] = column

    def save(self, action: str) -> None:
        """Write what the run has changed, and end it."""
        new, count = self.unsaved, len(self.names)
        extras = tuple(dict.fromkeys((*self.roster.extras, *(new.extras if new else ()))))
        self.roster = replace(self.roster, extras=extras)
        if self.roster not in self.rosters[-1:]:
            self.rosters, self.roster_runs = [*self.rosters, self.roster], [*self.roster_runs, self.run]
        if new:
            for blocks, (form, fields) in zip((self.rounds, self.outcomes), self._fields(new), strict=True):
                blocks.write(form, fields)
            self.extents.rounds = self.extents.rounds.padded(count).grown(new.rounds)
            self.extents.outcomes = self.extents.outcomes.padded(count).grown(new.outcomes)
        rosters = zip(self.rosters, self.roster_runs, strict=True)
        documents = {
            "settings": self.settings | {"calendar": vars(self.calendar), "roles": vars(self.roles)},
            "rosters": [asdict(roster) | {"run": run} for roster, run in rosters],
            "series": self.names.to_list(),
            "streams": self.stream_keys.to_dict(as_series=False),
        }
        self.journal.close_run(action, self.total, documents)

    def keep_extents(self, needed: Ints) -> None:
        """Cache the extents of the file as it is now, with some rounds that the next run will need."""
        at_hand = self.these(needed)
        at_hand = replace(at_hand, outcomes=matched(at_hand.outcomes, at_hand.rounds, SLOT))
        blocks = [(form, packed(fields, form.dtype(self.rosters))) for form, fields in self._fields(at_hand)]
        replace(self.extents, at_hand=blocks).save(self.db, self.journal.run)

    def _fields(self, stored: Stored) -> list[tuple[Form, Fields]]:
        """The rounds and the outcomes, ready to be packed under the latest roster."""
        real = self.calendar.kind == "real"
        return [
            (Form(real, len(self.rosters) - 1), round_fields(stored, self.roster.extras)),
            (Form(real, classes=self.roster.classes), fields_of(stored.outcomes)),
        ]
