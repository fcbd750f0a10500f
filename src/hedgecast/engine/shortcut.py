"""The same loop for one ordinary round, in about a microsecond."""

import math
import struct
import threading
from collections.abc import Hashable
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from hedgecast.compiled import Floats, entry_point
from hedgecast.engine.learner import Learner
from hedgecast.engine.loop import DONE
from hedgecast.engine.step import CLOSE, FORECAST, LEARN

PREDICT, UPDATE = np.array([FORECAST]), np.array([FORECAST, LEARN, CLOSE])
SETTLE = UPDATE[1:]
NUMBER = (float, int, np.number)


class Shortcut:
    """A sheet of one round, filled by a single `struct` call, with the loop's arguments made in advance."""

    @classmethod
    def of(cls, learner: Learner, names: list[Hashable]) -> "Shortcut | None":
        ordinary = learner.target.kind == "point" and len(names) > 1 and not learner.target.loss.calls_python
        return cls(learner, names) if ordinary else None

    def __init__(self, learner: Learner, names: list[Hashable]) -> None:
        n = len(names)
        self._names, self._known, self._pick = names, frozenset(names), itemgetter(*names)
        self._cells = np.zeros(n + 2)  # the outcome, what was issued, the forecasts
        self._view, self._pack = self._cells.data, struct.Struct(f"{n + 2}d").pack_into
        sheet = learner.sheet(self._cells[2:].reshape(1, 1, n), self._cells[:1], np.zeros(1, np.int32))
        self._arguments = learner.arguments(replace(sheet, issued=self._cells[1:2].reshape(1, 1)))
        self._loop = entry_point(learner.loop, PREDICT, *self._arguments)
        self._probabilities = learner.target.loss.probabilities
        self._lock = threading.Lock()

    def run(
        self, events: Any, x: Any, y: Any, issued: Any = math.nan, then: Floats | None = None
    ) -> float | None:
        """The forecast, or None for anything unusual, with nothing changed. The long way then handles it.

        `then` is the memory from which a stack is thought to have `issued` its forecast.
        """
        if type(x) is dict:
            try:
                values = self._pick(x) if len(x) == len(self._names) else self._some(x)
            except KeyError:
                return None
        elif type(x) is np.ndarray:
            values = x.tolist()
        elif type(x) is list or type(x) is tuple:
            values = x
        else:
            return None
        if not (isinstance(y, NUMBER) and isinstance(issued, NUMBER)):
            return None
        with self._lock:
            try:
                self._pack(self._view, 0, y, issued if then is None else math.nan, *values)
            except (struct.error, TypeError):
                return None
            if self._probabilities and not (
                0 <= min(y, *values) <= max(y, *values) <= 1 and not abs(issued - 0.5) > 0.5
            ):
                return None
            if then is not None:
                *sheet, _, work = self._arguments
                if self._loop(PREDICT, *sheet, then, work) != DONE or self._view[1] != issued:
                    return None
                events = SETTLE
            return self._view[1] if self._loop(events, *self._arguments) == DONE else None

    def _some(self, x: dict[Hashable, Any]) -> list[Any]:
        if not self._known.issuperset(x):
            raise KeyError
        return [x.get(name, math.nan) for name in self._names]
