"""What every run must know of the whole history. It is cached, so that a daily run need not read that history."""

import sqlite3
from collections.abc import Sequence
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
    at_hand: Sequence[Block] = ()

    @classmethod
    def load(cls, db: sqlite3.Connection, runs: int, number: type[pl.DataType]) -> "Extents | None":
        """Those that were saved when the file had so many runs."""
        if (arrays := cache.get(db, "extents", runs)) is None:
            return None
        spans = Spans(**arrays["rounds"]), Spans(**arrays["outcomes"])
        at_hand = [(Form.loads(block["form"]), block["records"]) for block in arrays["at hand"].values()]
        revised = next(iter(arrays["revised"].tolist()), None)
        return cls(*spans, as_column("latest", arrays["latest"], number), revised, at_hand)

    def save(self, db: sqlite3.Connection, runs: int) -> None:
        blocks = [{"form": form.dumps(), "records": records} for form, records in self.at_hand]
        arrays = {
            "rounds": vars(self.rounds),
            "outcomes": vars(self.outcomes),
            "latest": as_array(self.latest),
            "revised": [] if self.revised is None else [self.revised],
            "at hand": dict(zip(("rounds", "outcomes"), blocks, strict=True)),
        }
        db.execute("DELETE FROM extents")
        cache.put(db, "extents", runs, arrays)

    def advance(self, rounds: pl.DataFrame, present: float | None) -> None:
        """Move each stream's latest origin on to those of some rounds, but for any after the `present`."""
        believed = rounds if present is None else rounds.filter(pl.col("time") <= present)
        streams, origins = believed.group_by("stream").agg(pl.max("origin"))
        given = origins.clear(len(self.latest)).scatter(streams, origins)
        self.latest = pl.select(latest=pl.max_horizontal(self.latest, given)).to_series()

    def revise(self, outcomes: pl.DataFrame) -> None:
        """Take note of the corrections that were known later than the version before them."""
        known = pl.col("known")
        if (outcomes["version"] > 1).any():
            last = outcomes.filter(pl.col("version") > 1, known > known.shift())["known"].max()
            self.revised = max((time for time in (last, self.revised) if time is not None), default=None)
