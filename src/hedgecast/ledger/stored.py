"""Rounds and outcomes as frames and arrays. Times are stamps, and a series is its number."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.ledger.roster import Roster
from hedgecast.ledger.slots import SLOT, in_order

VERSION = [*SLOT, "version"]
ROUND = ["id", *SLOT, "origin", "horizon", "stream", "run"]
SAME = 1e-13  # numbers this close are the same: spreadsheets and R keep only 15 digits
ASIDE = "aside:"  # and then an expert's name: the extra that is 1 where its forecast was set aside
WEIGHT = "sample weight"  # the name of that extra
OFFSET = "utc offset"  # the extra that holds the microseconds by which a time's text was ahead of UTC
END = "end:"  # and then a quantile level: the extra that holds a learned end of an interval, as it was issued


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
        cells = self.cells
        for column, name in enumerate((*self.roster.experts, *self.roster.reference)):
            if ASIDE + name in self.extras:
                cells = cells.copy() if cells is self.cells else cells
                cells[self.extras[ASIDE + name] == 1, :, column] = np.nan
        return cells

    def extra(self, name: str) -> Floats:
        return self.extras[name] if name in self.extras else np.full(self.rounds.height, np.nan)

    def __getitem__(self, rows: Any) -> "Stored":
        """Some of the rounds, by position."""
        extras = {name: values[rows] for name, values in self.extras.items()}
        return replace(
            self, rounds=self.rounds[rows], cells=self.cells[rows], issued=self.issued[rows], extras=extras
        )

    def where(self, chosen: Mask) -> "Stored":
        return self if chosen.all() else self[np.flatnonzero(chosen)]

    def among(self, ids: Ints) -> Mask:
        return np.isin(self.rounds["id"].to_numpy(), ids)

    def updated(self, later: "Stored") -> "Stored":
        """These rounds and outcomes, and the `later` ones, which replace any of the same id or version."""
        outcomes = later.outcomes if later.outcomes.height else self.outcomes
        if self.outcomes.height and later.outcomes.height:
            outcomes = in_order(pl.concat([unmatched(self.outcomes, outcomes, VERSION), outcomes]), "version")
        both = replace(stacked([self, later]), outcomes=outcomes)
        return both.latest() if self.rounds.height and later.rounds.height else both

    def latest(self) -> "Stored":
        """The last of the rounds that have each id, in the order of the ids."""
        ids = self.rounds["id"].to_numpy()
        if (ids[1:] > ids[:-1]).all():
            return self
        order = np.argsort(ids, kind="stable")
        return self[order[np.append(np.diff(ids[order]) > 0, True)]]


def stacked(parts: Sequence[Stored]) -> Stored:
    """The rounds of all the parts, one after another, with the outcomes of the first."""
    filled = [part for part in parts if part.rounds.height] or parts[:1]
    if len(filled) == 1:
        return replace(filled[0], outcomes=parts[0].outcomes)
    extras = {
        name: np.concatenate([part.extra(name) for part in filled])
        for name in dict.fromkeys(name for part in filled for name in part.extras)
    }
    return replace(
        parts[0],
        rounds=pl.concat([part.rounds for part in filled], rechunk=True),
        cells=np.concatenate([part.cells for part in filled]),
        issued=np.concatenate([part.issued for part in filled]),
        extras=extras,
    )


def matched(rows: pl.DataFrame, others: pl.DataFrame, on: str | list[str]) -> pl.DataFrame:
    """The rows that agree with one of the others in some columns. On most days one side is empty."""
    if rows.is_empty() or others.is_empty():
        return rows.clear()
    return rows.join(others, on=on, how="semi", maintain_order="left")


def unmatched(rows: pl.DataFrame, others: pl.DataFrame, on: str | list[str]) -> pl.DataFrame:
    """The rows that agree with none of the others in some columns."""
    if rows.is_empty() or others.is_empty():
        return rows
    return rows.join(others, on=on, how="anti", nulls_equal=True, maintain_order="left")
