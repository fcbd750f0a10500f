"""A `Combiner`'s intervals. Their learner's record of a round travels inside the round's own."""

import copy
from collections.abc import Callable, Hashable

import numpy as np

from hedgecast.compiled import Floats, Ints
from hedgecast.engine.combiner.records import QuickRound, Records
from hedgecast.engine.intervals import Levels, columns, filler
from hedgecast.engine.learner import Learner, readable
from hedgecast.engine.loop import DONE, FIRST, HORIZON, Loop
from hedgecast.rules.intervals.columns import COLUMNS
from hedgecast.rules.target import Target


class IntervalStream:
    """The learner of the intervals around one series of point forecasts."""

    def __init__(self, levels: Levels, points: Target) -> None:
        self.levels = levels
        self.learner = Learner(levels.rule(points), levels.target, COLUMNS, np.zeros(1, np.int32))
        self.records = Records(self.learner)

    def copy(self) -> "IntervalStream":
        twin = copy.copy(self)
        twin.learner = self.learner.copy()
        return twin

    def make_room(self, horizons: int) -> None:
        if horizons > self.learner.horizons:
            self.learner = self.learner.grown(COLUMNS, self.learner.pools, horizons=horizons)

    def forecast(self, rows: Floats, outer: Records) -> Floats:
        """Put intervals around the points that these records have issued."""
        if len(rows):
            forecasts = rows[:, None, outer.forecasts]
            table = columns(forecasts, rows[:, outer.confidence], rows[:, outer.issued], self.records.parts)
            own = self.records.new(table, None, 0, rows[:, outer.extras.start + HORIZON])
            sheet = self.records.sheet(own)
            self.learner.forecast(np.arange(len(own)), sheet)
            self.records.keep(own, sheet)
            rows[:, outer.carried] = own
        return rows

    def learn(self, events: Ints, rows: Floats, outer: Records, outcomes: Floats) -> None:
        own = rows[:, outer.carried].copy()
        self.records.settle(own, outcomes)
        self.learner.run(events, self.records.sheet(own))

    def issued(self, rows: Floats, outer: Records) -> dict[float, Floats]:
        """For each level, the low and high ends (rounds, 2) that these records hold."""
        return self.levels.paired(rows[:, outer.carried][:, self.records.issued])


class QuickRoundWithIntervals(QuickRound):
    """The ordinary call, for both learners. The record of the intervals is run in place."""

    _fill: Callable[..., None]
    _own_loop: Loop

    def __init__(
        self, learner: Learner, records: Records, names: list[Hashable], stream: IntervalStream
    ) -> None:
        super().__init__(learner, records, names)
        own, inner = self._row[:, records.carried], stream.records
        own[:] = inner.new(np.zeros((1, inner.parts, COLUMNS)), None, 0)
        self._head = self.buffer[: len(self._head)].tobytes()
        self._own_outcome = records.carried.start + inner.outcome.start
        self._own_first = records.carried.start + inner.extras.start + FIRST
        self._columns = (
            readable(self._row[:, None, records.forecasts], np.float64),
            readable(self._row[:, 0], np.float64),
            own[:, inner.forecasts].reshape(1, -1, COLUMNS),
        )
        filler().bind(self, "_fill")
        self._own_arguments = stream.learner.arguments(inner.sheet(own))
        stream.learner.loop.bind(self, "_own_loop")

    def forecast(self, events: Ints, key: bytes, origin: int) -> bool:
        if not super().forecast(events, key, origin):
            return False
        self._fill(*self._columns)
        return self._own_loop(events, *self._own_arguments) == DONE

    def learn(self, events: Ints, record: bytes | memoryview, y: float, issued: float | None) -> bool:
        if learned := super().learn(events, record, y, issued):
            self.cells[self._own_outcome] = self.cells[self._own_first] = y
            self._own_loop(events, *self._own_arguments)
        return learned
