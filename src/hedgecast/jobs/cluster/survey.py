"""What the partitions tell each other, so that each reads and scores its rows as one process would."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hedgecast.errors import InputError
from hedgecast.messages import code_of
from hedgecast.tables import cells, reference
from hedgecast.tables.layouts import long
from hedgecast.tables.options import Options
from hedgecast.tables.panel import Panel
from hedgecast.tables.roles import Roles
from hedgecast.tables.survey import Survey
from hedgecast.tables.table import Table
from hedgecast.tables.values.codes import beyond


def of_labels(table: Table, roles: Roles, options: Options) -> Survey:
    """The experts, levels and classes of a panel, given the distinct rows of the columns that name them."""
    if roles.expert is None:
        return Survey(outcomes=tuple(cells.labels(table, str(roles.outcome)).drop_nulls()))
    options = reference.admitted(roles, options)[1]
    who = cells.labels(table, roles.expert)
    experts = who.drop_nulls().unique().sort().to_list()
    table = replace(table, frame=table.frame.filter(who.is_in(long.chosen(experts, table, roles, options))))
    if roles.quantile:
        levels = cells.numbers(table, roles.quantile).round(long.LEVEL_DIGITS).drop_nulls()
        return Survey(tuple(experts), levels=tuple({level for level in levels if 0 < level < 1}))
    return Survey(tuple(experts), classes=table.column(roles.class_).unique() if roles.class_ else None)


@dataclass(frozen=True, eq=False)
class Times:
    """The times that occur in some partitions. Those of different partitions add up."""

    steps: pl.DataFrame  # each distinct step of a series: `time` and `origin`, and the same with `next_`
    last_outcome: pl.Series  # one value
    instants: pl.Series  # sorted: every origin, and every time at which an outcome became known
    moments: bool  # some origins fall within periods, so all are read as moments

    @classmethod
    def of(cls, panel: Panel) -> "Times":
        keys = panel.facts.keys
        names = [name for name in ("time", "origin") if name in keys]
        rounds = keys.select(names).with_columns(series=panel.facts.series)
        goes_on = pl.col("series") == pl.col("series").shift(-1)
        steps = (
            rounds.sort("series", name, *[other for other in names if other != name])
            .with_columns(pl.when(goes_on).then(pl.col(names).shift(-1)).name.prefix("next_"))
            .filter(pl.col(name).ne_missing(pl.col(f"next_{name}")))
            for name in names
        )
        last = keys.filter(~np.isnan(panel.rounds.outcomes)).select(pl.max("time")).to_series()
        instants = pl.concat([panel.keys["origin"].unique(), panel.keys["known_at"].unique().drop_nulls()])
        moments = "open-periods" in map(code_of, panel.timing)
        return cls(pl.concat(steps).drop("series").unique(), last, instants.unique().sort(), moments)

    def __add__(self, other: "Times") -> "Times":
        return Times(
            pl.DataFrame(_joined(both) for both in zip(self.steps, other.steps, strict=True)).unique(),
            _joined([self.last_outcome, other.last_outcome]).top_k(1),
            _joined([self.instants, other.instants]).unique().sort(),
            self.moments or other.moments,
        )

    def timeline(self) -> pl.DataFrame:
        """The steps as `Facts.timeline` takes them: each is a series of two rounds, under a name of its own."""
        steps = self.steps.with_columns(series=pl.format("\0{}", pl.int_range(pl.len())))
        later = steps.select(pl.col("^next_.*$").name.replace("next_", ""), "series")
        return pl.concat([steps.select(later.columns), later]).drop_nulls("time")

    def on_shared_clock(self, panel: Panel) -> Panel:
        """A partition with the integer times of the whole panel, so that their scores add up."""
        origin, known = panel.keys["origin"], panel.keys["known_at"]
        if origin.dtype == pl.Datetime or origin.dtype.is_float():
            low, high = 0, len(self.instants)
            origin, known = (
                self.instants.search_sorted(times.cast(self.instants.dtype)).set(times.is_null(), None)
                for times in (origin, known)
            )
        else:
            low, high = beyond(self.instants.to_physical())
        rounds = replace(
            panel.rounds,
            origin=origin.cast(pl.Int64).fill_null(low).to_numpy(),
            known=known.cast(pl.Int64).fill_null(high).to_numpy(),
        )
        return replace(panel, rounds=rounds)


def _joined(columns: Sequence[pl.Series]) -> pl.Series:
    types = list(dict.fromkeys(column.dtype for column in columns if column.count())) or [columns[0].dtype]
    if len(types) > 1:
        raise InputError(
            f"Times are {types[0]} in some series and {types[1]} in others. "
            "Store them as dates, datetimes or numbers, not as text."
        )
    return pl.concat(column.cast(types[0]) for column in columns)
