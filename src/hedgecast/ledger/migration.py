"""Bring a file of format 1 up to the present format, within the transaction that is open."""

import json
import sqlite3
from typing import Any

import numpy as np
import polars as pl

from hedgecast.ledger import file
from hedgecast.ledger.blocks import Blocks
from hedgecast.ledger.journal import Journal
from hedgecast.ledger.records import Form, fields_of
from hedgecast.ledger.roster import Roster, tupled
from hedgecast.ledger.stamps import STAMPS, Calendar
from hedgecast.tables.roles import Roles
from hedgecast.tables.timing.steps import places

# The tables of format 1, each with its columns. The first is its key, but for the outcomes.
_TABLES = {
    "settings": "name value",
    "runs": "id release",
    "rosters": "id value",
    "series": "id name",
    "streams": "id series group pool",
    "rounds": "id series time origin stream run roster forecasts issued",
    "outcomes": "series time version y known_at due known run",
}
_SETTINGS = {"calendar", "roles", "options", "unstored", "experts", "ignore"}
_OPTIONS = {"rule", "loss", "prior", "ahead", "issued_at", "lag", "by", "pool", "odds"}
_TEXTS = ("name", "value", "release", "group", "pool")
_BATCH = 20_000  # rows that are Python objects at one time


def migrate(db: sqlite3.Connection, path: str) -> None:
    """Write each of the file's runs to the journal, with every fact as it is, and drop the old tables."""
    file.check_structure(db, path)
    file.create(db)
    try:
        with file.decoding(path):
            _write_runs(Journal(db, path))
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            raise
        raise file.damaged(path, "its tables are not those of format 1") from None
    for table in _TABLES:
        db.execute(f"DROP TABLE {table}")


def _write_runs(journal: Journal) -> None:
    db = journal.db
    settings = {name: json.loads(text) for name, text in _read(db, "settings").iter_rows()}
    # Format 1 has no checksums, so this is where damage to a name shows.
    Roles(**settings["roles"])
    if not (settings.keys() >= _SETTINGS and settings["options"].keys() >= _OPTIONS):
        raise file.damaged(journal.path, "some of its settings are missing")
    listed = [json.loads(text) for text in _read(db, "rosters")["value"]]
    rosters, calendar = [Roster(**tupled(fields)) for fields in listed], Calendar(**settings["calendar"])
    stamps, classes = dict.fromkeys(STAMPS, calendar.number), rosters[-1].classes
    rounds = _read(db, "rounds", **stamps, forecasts=pl.Binary, issued=pl.Binary)
    horizon = places(rounds["series"].to_numpy(), rounds["origin"], rounds["time"])
    rounds = rounds.with_columns(horizon=1 if horizon is None else pl.Series(horizon))
    outcomes = _read(db, "outcomes", **stamps, y=pl.Enum(classes) if classes else pl.Float64)
    outcomes = outcomes.with_columns(pl.col("y").to_physical().cast(pl.Float64), doubted=False)
    releases, names = _read(db, "runs")["release"], _read(db, "series")["name"]
    streams = _read(db, "streams").drop("id")

    def first_runs(count: int, column: str, *users: pl.DataFrame) -> Any:
        """The run that added each id. They are given out in order, so none is younger than a later one's use."""
        runs = np.full(count, len(releases) - 1)
        for rows in users:
            np.minimum.at(runs, rows[column].to_numpy(), rows["run"].to_numpy())
        return np.minimum.accumulate(runs[::-1])[::-1]

    roster_runs = first_runs(len(rosters), "roster", rounds)
    series_runs = first_runs(len(names), "series", rounds, outcomes)
    stream_runs = first_runs(streams.height, "stream", rounds)
    listed = [fields | {"run": int(run)} for fields, run in zip(listed, roster_runs, strict=True)]
    issued, told = (rows.partition_by("run", as_dict=True) for rows in (rounds, outcomes))
    total, real = 0, calendar.kind == "real"
    for run, release in enumerate(releases):
        for (number,), some in issued.pop((run,), rounds.clear()).group_by("roster", maintain_order=True):
            shape = some.height, len(rosters[number].parts), len(rosters[number].columns)
            cells, ours = (np.frombuffer(b"".join(some[name]), "<f8") for name in ("forecasts", "issued"))
            values = {"cells": cells.reshape(shape), "issued": ours.reshape(shape[:2])}
            fields = (
                fields_of(some.drop("forecasts", "issued")) | values | {"extras": np.empty((some.height, 0))}
            )
            Blocks(journal, "rounds", rosters).write(Form(real, number), fields)
            total = max(total, int(fields["id"].max()) + 1)
        if (run,) in told:
            Blocks(journal, "outcomes", rosters).write(Form(real, None, classes), fields_of(told.pop((run,))))
        documents: dict[str, Any] = {} if run else {"settings": settings}
        if run in roster_runs:
            documents["rosters"] = listed[: (roster_runs <= run).sum()]
        if run in series_runs:
            documents["series"] = names.filter(series_runs <= run).to_list()
        if run in stream_runs:
            documents["streams"] = streams.filter(stream_runs <= run).to_dict(as_series=False)
        journal.close_run("format 1", total, documents, release)
    if issued or told or total != rounds.height:
        raise file.damaged(journal.path, "some of its runs or rounds are missing")


def _read(db: sqlite3.Connection, table: str, **types: Any) -> pl.DataFrame:
    """A table in the order of its key. A column holds text or integers, unless its type is given."""
    schema = {
        name: types.get(name, pl.String if name in _TEXTS else pl.Int64) for name in _TABLES[table].split()
    }
    columns = ", ".join(f'{table}."{name}"' for name in schema)
    cursor, parts = db.execute(f"SELECT {columns} FROM {table} ORDER BY 1"), [pl.DataFrame(schema=schema)]
    while rows := cursor.fetchmany(_BATCH):
        parts.append(pl.DataFrame(dict(zip(schema, zip(*rows, strict=True), strict=True)), schema))
    return pl.concat(parts, rechunk=True)
