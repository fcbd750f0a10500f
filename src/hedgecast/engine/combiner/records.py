"""Rounds as rows of doubles, each with all that the loop needs to learn it later. A `Combiner` keeps these."""

import math
import struct
from collections.abc import Hashable
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from hedgecast.compiled import Floats, Ints
from hedgecast.engine.learner import Learner, Sheet, readable
from hedgecast.engine.loop import DONE, EXTRAS, FIRST, HORIZON, Loop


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


class QuickRound:
    """One record of point forecasts, for the ordinary call: it is filled and run in about a microsecond."""

    _loop: Loop

    def __init__(self, learner: Learner, records: Records, names: list[Hashable]) -> None:
        self._names, self._known, self._pick = names, frozenset(names), itemgetter(*names)
        self._row = records.new(np.zeros((1, 1, len(names))), None, 0)
        self.buffer = self._row.data.cast("B")
        self.cells = self.buffer.cast("d")
        self._head = self.buffer[: 8 * records.forecasts.start].tobytes()
        self._words, self._origin = self.buffer.cast("q"), records.origin.start
        self._outcome, self._first = records.outcome.start, records.extras.start + FIRST
        self._pack = struct.Struct(f"{len(names)}d").pack
        self._probabilities = learner.target.loss.probabilities
        self._arguments = learner.arguments(records.sheet(self._row))
        learner.loop.bind(self, "_loop")

    def key(self, x: Any) -> bytes | None:
        """The forecasts as doubles, or None if there is anything unusual about them."""
        try:
            if type(x) is dict:
                return self._pack(*(self._pick(x) if len(x) == len(self._names) else self._some(x)))
            if type(x) is np.ndarray:
                return self._pack(*x.tolist())
            return self._pack(*x) if type(x) is list or type(x) is tuple else None
        except (KeyError, TypeError, struct.error):
            return None

    def forecast(self, events: Ints, key: bytes, origin: int) -> bool:
        """Forecast a new round, and return whether that went well."""
        if self._probabilities and any(abs(p - 0.5) > 0.5 for p in memoryview(key).cast("d")):
            return False
        self.buffer[:] = self._head + key
        self._words[self._origin] = origin
        return self._loop(events, *self._arguments) == DONE

    def learn(self, events: Ints, record: bytes | memoryview, y: float, issued: float | None) -> bool:
        """Learn a round that was forecast. If this returns False, nothing has changed."""
        if self._probabilities and (abs(y - 0.5) > 0.5 or abs((issued or 0.0) - 0.5) > 0.5):
            return False
        cells = self.cells
        self.buffer[:] = record
        cells[self._outcome] = cells[self._first] = y
        if issued is not None:
            cells[0] = issued
        return self._loop(events, *self._arguments) == DONE

    def _some(self, x: dict[Hashable, Any]) -> list[Any]:
        if not self._known.issuperset(x):
            raise KeyError
        return [x.get(name, math.nan) for name in self._names]
