"""The quick way for the ordinary call: one round of point forecasts, in a record that is filled and run in place.

It takes about a microsecond, since every argument of the kernels is prepared once. It checks nothing but what the
loop does, and says when it cannot help. The general way then does the work, or explains what is wrong.
"""

import math
import struct
from collections.abc import Callable, Hashable
from operator import itemgetter
from typing import Any

import numpy as np

from hedgecast.compiled import Floats, Ints
from hedgecast.engine import banks
from hedgecast.engine.combiner.intervals import IntervalStream
from hedgecast.engine.combiner.keeper import Keeper
from hedgecast.engine.combiner.records import Records
from hedgecast.engine.events import CLOSE, FORECAST, LEARN
from hedgecast.engine.intervals import filler
from hedgecast.engine.learner import Learner, readable
from hedgecast.engine.loop import DONE, FIRST, HORIZON, Loop
from hedgecast.engine.promise import reference_of
from hedgecast.rules.intervals.columns import COLUMNS

PREDICT, SETTLE, UPDATE = np.array([FORECAST]), np.array([LEARN]), np.array([LEARN, CLOSE])


class QuickRound:
    """`buffer` is the record as bytes, and `cells` as doubles, of which the first is the issued forecast."""

    _loop: Loop

    def __init__(
        self,
        learner: Learner,
        records: Records,
        names: list[Hashable],
        keeper: Keeper | None,
        intervals: IntervalStream | None,
    ) -> None:
        self._names, self._known, self._pick = names, frozenset(names), itemgetter(*names)
        row = records.new(np.zeros((1, 1, len(names))), None, 0)
        self._promise = _QuickPromise(keeper, row, records, names) if keeper else None
        self._intervals = _QuickIntervals(intervals, row, records) if intervals else None
        self.buffer = row.data.cast("B")
        self.cells = self.buffer.cast("d")
        self._head = self.buffer[: 8 * records.forecasts.start].tobytes()
        self._words, self._origin = self.buffer.cast("q"), records.origin.start
        self._outcome = records.outcome.start
        self._first, self._horizon = records.extras.start + FIRST, records.extras.start + HORIZON
        self._pack = struct.Struct(f"{len(names)}d").pack
        self._probabilities = learner.target.loss.probabilities
        self._arguments = learner.arguments(records.sheet(row))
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

    def forecast(self, key: bytes, origin: int, horizon: int) -> bool:
        """Forecast a new round, and return whether that went well."""
        if self._probabilities and any(abs(p - 0.5) > 0.5 for p in memoryview(key).cast("d")):
            return False
        self.buffer[:] = self._head + key
        self._words[self._origin], self.cells[self._horizon] = origin, horizon
        if self._loop(PREDICT, *self._arguments) != DONE:
            return False
        if self._promise:
            self._promise.issue()
        if self._intervals:
            self._intervals.forecast(horizon)
        return True

    def learn(self, events: Ints, record: bytes | memoryview, y: float, issued: float | None) -> bool:
        """Learn a round that was forecast. If this returns False, nothing has changed."""
        if self._probabilities and (abs(y - 0.5) > 0.5 or abs((issued or 0.0) - 0.5) > 0.5):
            return False
        cells = self.cells
        self.buffer[:] = record
        cells[self._outcome] = cells[self._first] = y
        predicted = cells[0]
        if issued is not None:
            cells[0] = issued
        if self._loop(events, *self._arguments) != DONE:
            return False
        if self._promise:
            self._promise.settle(predicted, y)
        if self._intervals:
            self._intervals.learn(events, y)
        return True

    def _some(self, x: dict[Hashable, Any]) -> list[Any]:
        if not self._known.issuperset(x):
            raise KeyError
        return [x.get(name, math.nan) for name in self._names]


class _QuickIntervals:
    """The intervals' learner, on the part of the record that carries its own."""

    _fill: Callable[..., None]
    _loop: Loop

    def __init__(self, intervals: IntervalStream, row: Floats, records: Records) -> None:
        own, inner = row[:, records.carried], intervals.records
        own[:] = inner.new(np.zeros((1, inner.parts, COLUMNS)), None, 0)
        self._cells, self._outcome = own[0].data, inner.outcome.start
        self._first, self._horizon = inner.extras.start + FIRST, inner.extras.start + HORIZON
        self._columns = (
            readable(row[:, None, records.forecasts], np.float64),
            readable(row[:, 0], np.float64),
            own[:, inner.forecasts].reshape(1, -1, COLUMNS),
        )
        self._arguments = intervals.learner.arguments(inner.sheet(own))
        filler().bind(self, "_fill")
        intervals.learner.loop.bind(self, "_loop")

    def forecast(self, horizon: int) -> None:
        self._cells[self._horizon] = horizon
        self._fill(*self._columns)
        self._loop(PREDICT, *self._arguments)

    def learn(self, events: Ints, y: float) -> None:
        self._cells[self._outcome] = self._cells[self._first] = y
        self._loop(events, *self._arguments)


class _QuickPromise:
    """The pass that keeps the promise, for one event at a time."""

    _pass: Callable[..., None]

    def __init__(self, keeper: Keeper, row: Floats, records: Records, names: list[Hashable]) -> None:
        self._keeper, self._rounds = keeper, keeper.rounds(row, records, names)
        kind, zero = np.zeros((2, 1), np.int64)
        self._events = banks.Events(kind, zero, zero, zero, np.zeros(1), np.full(1, np.nan))
        movable, whole = np.array([[True], [False]])
        self._forecasts = banks.Forecasts(
            np.zeros((1, 1)),
            np.zeros((1, 1)),
            row[:, :1],
            movable,
            whole,
            np.ones(1),
            keeper.target.parameters,
        )
        banks.compiled(keeper.target.loss).bind(self, "_pass")

    def issue(self) -> None:
        """Replace the rule's proposal in the record by the forecast to issue."""
        proposal = self._forecasts.proposals[0, 0] = self._forecasts.issued[0, 0]
        if proposal == proposal and not self._run(banks.ISSUE):
            self._keeper.banks["no_reference"] += 1

    def settle(self, issued: float, y: float) -> None:
        if issued == issued and y == y:
            self._forecasts.issued[0, 0], self._events.outcome[0] = issued, y
            self._run(banks.SETTLE)

    def _run(self, kind: int) -> bool:
        """Handle one event, unless the round is outside the promise because the reference gave no forecast."""
        keeper = self._keeper
        reference = self._forecasts.reference[0, 0] = reference_of(self._rounds, keeper.target)[0, 0]
        if reference != reference:
            return False
        self._events.kind[0] = kind
        self._pass(keeper.banks, self._events, self._forecasts, keeper.promise.share)
        return True
