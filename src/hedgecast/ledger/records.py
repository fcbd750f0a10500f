"""Rounds and outcomes as the file holds them: records of one width, which NumPy reads in place."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgecast.compiled import Floats, Ints
from hedgecast.ledger.roster import Roster, tupled
from hedgecast.ledger.slots import in_order
from hedgecast.ledger.stamps import STAMPS
from hedgecast.ledger.stored import ROUND, VERSION, Stored, stacked
from hedgecast.tables import limits

Records = NDArray[np.void]
GONE = -1  # as its `run`, marks a record that removes the earlier ones of its key
OUTCOME = [*VERSION, "y", "known_at", "due", "known", "run", "doubted"]
_NO_STAMP = np.iinfo(np.int64).min
_TYPES = {"id": "<i8", "y": "<f8", "doubted": "?"}  # All others are stamps, or integers of 32 bits.


@dataclass(frozen=True)
class Form:
    """How to read the records of a block."""

    real: bool  # Stamps are doubles, and not integers.
    roster: int | None = None  # the number of the roster of rounds; None for outcomes
    classes: tuple[str, ...] = ()  # of which an outcome is the position

    @classmethod
    def loads(cls, text: str) -> "Form":
        return cls(**tupled(json.loads(text)))

    def dumps(self) -> str:
        return json.dumps(vars(self))

    def dtype(self, rosters: Sequence[Roster]) -> np.dtype[np.void]:
        types = _TYPES | dict.fromkeys(STAMPS, "<f8" if self.real else "<i8")
        if self.roster is None:
            return np.dtype([(name, types.get(name, "<i4")) for name in OUTCOME])
        roster = rosters[self.roster]
        return np.dtype(
            [
                *((name, types.get(name, "<i4")) for name in ROUND),
                ("cells", "<f8", (len(roster.parts), len(roster.columns))),
                ("issued", "<f8", (len(roster.parts),)),
                ("extras", "<f8", (len(roster.extras),)),
            ]
        )


Block = tuple[Form, Records]
Fields = dict[str, NDArray[Any]]  # the values of some records, an array for each field


def as_array(column: pl.Series) -> NDArray[Any]:
    """A column without nulls: a missing double is NaN, and a missing integer the lowest."""
    return (
        column.fill_null(_NO_STAMP) if column.has_nulls() and column.dtype.is_integer() else column
    ).to_numpy()


def as_column(name: str, values: NDArray[Any], number: type[pl.DataType]) -> pl.Series:
    """The inverse of `as_array`. Stamps get the type `number`."""
    column = pl.Series(name, np.ascontiguousarray(values), nan_to_null=True)
    if name not in STAMPS:
        return column.cast(pl.Int64) if column.dtype.is_integer() else column
    if column.dtype.is_integer() and column.min() == _NO_STAMP:
        column = column.set(column == _NO_STAMP, None)
    return column.cast(number)


def fields_of(rows: pl.DataFrame) -> Fields:
    return {column.name: as_array(column) for column in rows}


def round_fields(stored: Stored, extras: Sequence[str]) -> Fields:
    further = np.empty((stored.rounds.height, len(extras)))
    for column, name in enumerate(extras):
        further[:, column] = stored.extra(name)
    return fields_of(stored.rounds) | {"cells": stored.cells, "issued": stored.issued, "extras": further}


def packed(fields: Fields, dtype: np.dtype[np.void], rows: Ints | None = None) -> Records:
    """The records of some rows, or of all."""
    rows = np.arange(len(fields["time"])) if rows is None else rows
    records = np.empty(len(rows), dtype)
    for name in dtype.names or ():
        records[name] = fields[name].take(rows, axis=0)
    return records


@dataclass(frozen=True)
class Reader:
    """Reads records that were written under any of the `rosters`, as they would be under today's `roster`."""

    rosters: Sequence[Roster]
    roster: Roster
    number: type[pl.DataType]  # the type of today's stamps

    def current(self, rounds: list[Block], outcomes: list[Block]) -> Stored:
        """What holds of these blocks, which are in the order in which they were written."""
        stored = self.all_versions(rounds)
        if (stored.rounds["run"] == GONE).any():  # A round has moved to another series.
            last = stored.rounds.select(
                pl.struct("id", "series").is_last_distinct() & (pl.col("run") != GONE)
            )
            stored = stored.where(last.to_series().to_numpy())
        told = in_order(pl.concat([stored.outcomes, *self._outcomes(outcomes)]), "version")
        replaced = pl.all_horizontal(pl.col(VERSION) == pl.col(VERSION).shift(-1)).fill_null(False)
        return replace(stored.latest(), outcomes=told.filter(~replaced, pl.col("run") != GONE))

    def all_versions(self, rounds: list[Block]) -> Stored:
        """Every record of these rounds as it was written, without outcomes."""
        shape = len(self.roster.parts), len(self.roster.columns)
        limits.check_cells(sum(len(records) for _, records in rounds), *shape)
        types = dict.fromkeys(STAMPS, self.number) | {"y": pl.Float64, "doubted": pl.Boolean}
        keys, outcomes = (
            pl.DataFrame(schema={name: types.get(name, pl.Int64) for name in names})
            for names in (ROUND, OUTCOME)
        )
        none = Stored(keys, self.roster, np.empty((0, *shape)), np.empty((0, shape[0])), outcomes)
        return stacked([none, *(self._rounds(*block, none) for block in rounds)])

    def _rounds(self, form: Form, records: Records, none: Stored) -> Stored:
        assert form.roster is not None
        old = self.rosters[form.roster]
        extras: dict[str, Floats] = {}
        for name, values in zip(old.extras, records["extras"].T, strict=True):
            extras[name] = np.fmax(values, extras.get(name, np.nan))  # Two experts may now have one name.
        return replace(
            none,
            rounds=self._frame(records, ROUND),
            cells=self.roster.fit(records["cells"].copy(), old),
            issued=self.roster.fit_parts(records["issued"], old),
            extras=extras,
        )

    def _outcomes(self, blocks: list[Block]) -> Iterator[pl.DataFrame]:
        for form, records in blocks:
            rows = self._frame(records, OUTCOME)
            if form.classes:
                today = pl.Series(form.classes).cast(pl.Enum(self.roster.classes), strict=False).to_physical()
                rows = rows.with_columns(y=today.cast(pl.Float64).gather(rows["y"].cast(pl.Int64)))
            yield rows

    def _frame(self, records: Records, names: list[str]) -> pl.DataFrame:
        return pl.DataFrame([as_column(name, records[name], self.number) for name in names])
