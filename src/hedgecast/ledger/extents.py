"""What every run must know of the whole history. It is cached, so that a daily run need not read that history."""

import sqlite3
from dataclasses import dataclass
from typing import Any

import polars as pl

from hedgecast.ledger import cache
from hedgecast.ledger.blocks import Spans
from hedgecast.ledger.records import Block, Form, as_array, as_column


@dataclass(eq=False)
class Extents:
    rounds: Spans  # the times of each series' rounds
    outcomes: Spans
    latest: pl.Series  # each stream's latest origin
    revised: Any  # when the last correction became known, or None
    # A block of rounds and one of their outcomes. Every run needs these, and they may be of any age.
    at_hand: tuple[Block, Block] | None = None

    @classmethod
    def load(cls, db: sqlite3.Connection, runs: int, number: type[pl.DataType]) -> "Extents | None":
        """Those that were saved when the file had so many runs."""
        if (arrays := cache.get(db, "extents", runs)) is None:
            return None
        rounds, outcomes = ((Form.loads(form), arrays[form]) for form in arrays["forms"].tolist())
        return cls(
            Spans(*arrays["rounds"]),
            Spans(*arrays["outcomes"]),
            as_column("latest", arrays["latest"], number),
            next(iter(arrays["revised"].tolist()), None),
            (rounds, outcomes),
        )

    def save(self, db: sqlite3.Connection, runs: int) -> None:
        blocks = {form.dumps(): records for form, records in self.at_hand or ()}
        arrays = {
            "rounds": [self.rounds.low, self.rounds.high],
            "outcomes": [self.outcomes.low, self.outcomes.high],
            "latest": as_array(self.latest),
            "revised": [] if self.revised is None else [self.revised],
            "forms": list(blocks),
        }
        db.execute("DELETE FROM extents")
        cache.put(db, "extents", runs, arrays | blocks)

    def revise(self, outcomes: pl.DataFrame) -> None:
        """Take note of the corrections that were known later than the version before them."""
        known = pl.col("known")
        if (outcomes["version"] > 1).any():
            last = outcomes.filter(pl.col("version") > 1, known > known.shift())["known"].max()
            self.revised = max((time for time in (last, self.revised) if time is not None), default=None)
