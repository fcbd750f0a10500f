"""Bring a file of format 1 up to the present format, within the transaction that is open."""

import json
import sqlite3
from typing import TYPE_CHECKING

import polars as pl

from hedgecast.ledger import file
from hedgecast.ledger.schema import COLUMNS
from hedgecast.ledger.stamps import Calendar
from hedgecast.tables.timing.steps import places

if TYPE_CHECKING:
    from hedgecast.ledger.tables import Tables

_ADDED = {
    "runs": ("action", "sizes"),
    "rosters": ("run",),
    "rounds": ("horizon", "extras"),
    "outcomes": ("doubted",),
}


def migrate(tables: "Tables") -> None:
    """Every fact is kept as it is. Each row gains a checksum, and the number of the run that wrote it."""
    db = tables.db
    tables.check_structure()

    def read(table: str) -> pl.DataFrame:
        try:
            return tables.fetch(table, [name for name in COLUMNS[table] if name not in _ADDED.get(table, ())])
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            raise file.damaged(tables.path, f"its table of {table} is not that of format 1") from None

    settings, rosters = read("settings"), read("rosters")
    with tables.decoding():
        tables.number = Calendar(**json.loads(dict(settings.iter_rows())["calendar"])).number
        tables.classes = bool(json.loads(rosters["value"][-1])["classes"])
    rounds, outcomes, runs = read("rounds"), read("outcomes"), read("runs")

    def first_used(rows: pl.DataFrame, column: str, *users: pl.DataFrame) -> pl.DataFrame:
        """Ids are given out in order, so a row is no younger than the first use of it or of a later one."""
        uses = pl.concat(user.select("run", id=column) for user in users).group_by("id").min()
        run = pl.col("run").fill_null(runs["id"].max()).cum_min(reverse=True)
        return rows.join(uses, on="id", how="left").sort("id").with_columns(run)

    with tables.decoding():
        horizon = places(rounds["series"].to_numpy(), rounds["origin"], rounds["time"])
    facts = {
        "settings": settings.with_columns(run=0),
        "runs": runs.with_columns(action=pl.lit("format 1"), sizes=pl.lit(None, pl.String), run="id"),
        "rosters": first_used(rosters, "roster", rounds),
        "series": first_used(read("series"), "series", rounds, outcomes),
        "streams": first_used(read("streams"), "stream", rounds),
        "rounds": rounds.with_columns(
            horizon=1 if horizon is None else pl.Series(horizon), extras=pl.lit(None, pl.Binary)
        ),
        "outcomes": outcomes.with_columns(doubted=0),
    }
    sizes = json.dumps({table: rows.height for table, rows in facts.items()})
    facts["runs"] = facts["runs"].with_columns(
        sizes=pl.when(pl.col("id") == pl.max("id")).then(pl.lit(sizes))
    )
    for table in COLUMNS:
        db.execute(f"DROP TABLE IF EXISTS {table}")
    file.create(db)
    for table, rows in facts.items():
        tables.write(table, rows.with_columns(written="run"))
