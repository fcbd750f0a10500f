"""A `Combiner`'s intervals. Their learner's record of a round travels inside the round's own."""

import copy

import numpy as np

from hedgecast.compiled import Floats, Ints
from hedgecast.engine.combiner.records import Records
from hedgecast.engine.intervals import Levels, columns
from hedgecast.engine.learner import Learner
from hedgecast.engine.loop import HORIZON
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
