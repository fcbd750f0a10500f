"""Rounds as rows of doubles, each with all that the loop needs to learn it later. A `Combiner` keeps these."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.engine.learner import Learner, Sheet, readable
from hedgecast.engine.loop import EXTRAS, FIRST, HORIZON


class Records:
    """The columns of a record: the issued forecast, the notes, the round's inputs, and the experts' forecasts.

    After the notes come as many `carried` columns as another learner needs for the same round.
    """

    def __init__(self, learner: Learner, carried: int = 0) -> None:
        self.parts, self.experts = parts, n = learner.target.width, learner.experts
        widths = parts, parts * learner.layout.note_size, carried, 1, EXTRAS, 1, n, parts * n
        columns = [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]
        self.issued, self.notes, self.carried, self.origin, self.extras, self.outcome = columns[:-2]
        self.confidence, self.forecasts = columns[-2:]
        # Each part's notes have the pool's clock after the forecasts of the nodes.
        self.clocks = slice(self.notes.start + len(learner.nodes), self.notes.stop, learner.layout.note_size)

    def new(self, forecasts: Floats, confidence: Floats | None, origin: int, horizon: Any = 1) -> Floats:
        """The records of rounds (T, K, N) that have not been forecast."""
        rows = np.ones((len(forecasts), self.forecasts.stop))
        rows[:, self.issued], rows[:, self.notes], rows[:, self.extras.start + HORIZON] = np.nan, 0.0, horizon
        rows[:, self.origin].view(np.int64)[:] = origin
        if confidence is not None:
            rows[:, self.confidence] = confidence
        rows[:, self.forecasts] = forecasts.reshape(len(rows), -1)
        return rows

    def settle(self, rows: Floats, outcomes: Floats) -> None:
        rows[:, self.outcome.start] = rows[:, self.extras.start + FIRST] = outcomes

    def sheet(self, rows: Floats) -> Sheet:
        """A sheet for these records. That of a single one shares its memory, and those of several are copies."""
        count, shape = len(rows), (len(rows), self.parts, -1)
        return Sheet(
            readable(rows[:, self.forecasts].reshape(shape), np.float64),
            readable(rows[:, self.confidence], np.float64),
            readable(rows[:, self.outcome.start], np.float64),
            readable(np.zeros(count), np.int32),
            readable(rows[:, self.origin.start].view(np.int64), np.int64),
            readable(rows[:, self.extras], np.float64),
            np.ascontiguousarray(rows[:, self.issued]),
            readable((), np.int32),
            np.ascontiguousarray(rows[:, self.notes].reshape(shape)),
            np.zeros((0, self.parts, self.experts + 1)),
            np.zeros((0, self.experts + 1), bool),
        )

    def keep(self, rows: Floats, sheet: Sheet) -> None:
        """Copy to the records what a forecast wrote on their sheet."""
        rows[:, self.issued], rows[:, self.notes] = sheet.issued, sheet.notes.reshape(len(rows), -1)

    def key(self, record: bytes) -> bytes:
        return record[8 * self.forecasts.start :]

    def adopted(self, record: bytes, old: "Records") -> tuple[bytes, bytes]:
        """A record that was made for fewer experts, with the new ones asleep, and its key."""
        given, forecasts = np.frombuffer(record), np.full((1, self.parts, self.experts), math.nan)
        forecasts[0, :, : old.experts] = given[old.forecasts].reshape(self.parts, -1)
        row = self.new(forecasts, None, 0)[0]
        row[: old.confidence.stop] = given[: old.confidence.stop]
        return row.tobytes(), self.key(row.tobytes())
