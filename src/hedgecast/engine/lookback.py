"""Finding out what a stack's members forecast, given only what the stack issued.

A stack must judge its members by their forecasts at the time. Judged by what they would say once
a late outcome arrives, those that chase the latest error look far better than they are.
`Combiner.predict` may change nothing that is learned or pickled, so the state that gave the issued
forecast is looked up. Several can fit, as when one expert is awake: hints then tell which was asked.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.engine.learner import Learner, Sheet
from hedgecast.engine.step import FORECAST

MOST_HINTS = 256  # for each state


class Lookback:
    """A ring of the memories from before each of the last `depth` updates. Single rules keep none."""

    def __init__(self, depth: int, states: Floats | None = None) -> None:
        self.depth, self.states = max(1, depth + 1), states
        self.lateness = 0  # of the last outcome, in updates: the likeliest for the next
        self.hints: dict[int, dict[float, int]] = {}  # by state: how often each forecast awaits its outcome

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "hints": {}}

    def hint(self, update: int, total: float) -> None:
        """Note that a forecast whose parts sum to `total` was issued just before this update."""
        if self.states is not None or not update:
            issued = self.hints.setdefault(update, {})
            if len(issued) < MOST_HINTS:
                issued[total] = issued.get(total, 0) + 1

    def save(self, update: int, memory: Floats) -> None:
        if self.states is not None:
            self.states[update % self.depth] = memory
            self.hints.pop(update - self.depth, None)

    def fitted(self, old: Learner, new: Learner) -> "Lookback":
        """This ring, for a learner that has gained experts."""
        if len(new.nodes) == 1 or (self.states is not None and self.states.shape[1] == new.memory.size):
            return self
        states = np.zeros((self.depth, new.memory.size))
        if self.states is not None and not new.needs_roster:
            numbered = old.copy()
            numbered.memory[:] = 1 + np.arange(old.memory.size)
            source = numbered.grown(new.experts, new.pools).memory.astype(int)
            states[:, source > 0] = self.states[:, source[source > 0] - 1]
        fitted = Lookback(self.depth - 1, states)
        fitted.lateness, fitted.hints = self.lateness, self.hints
        return fitted

    def candidates(self, update: int, total: float) -> Iterator[int]:
        """How many updates ago a forecast may have been issued, the likeliest first."""
        reach = min(update + 1, self.depth)
        # A steady delay starts with several forecasts from the first state.
        for late in chain((update, self.lateness, self.lateness + 1), range(reach)):
            if self.hints.get(update - late, {}).get(total):
                yield late
        yield from (self.lateness, min(self.lateness + 1, reach - 1), *range(reach))

    def state(self, update: int, lateness: int) -> Floats:
        assert self.states is not None
        return self.states[(update - lateness) % self.depth]

    def found(self, update: int, total: float, lateness: int) -> None:
        self.lateness = lateness
        if waiting := self.hints.get(update - lateness, {}).get(total):
            self.hints[update - lateness][total] = waiting - 1

    def recall(self, update: int, learner: Learner, sheet: Sheet, issued: Floats) -> None:
        """Put the `issued` forecasts on the sheet, with the members' forecasts that went into them."""
        sheet.issued[:] = np.where(np.isnan(issued), sheet.issued, issued)
        if self.states is None:
            return
        then, trial = learner.copy(), replace(sheet, issued=issued.copy(), notes=sheet.notes.copy())
        for t in np.flatnonzero(~np.isnan(issued).all(1)):
            total = np.nansum(issued[t])
            for lateness in self.candidates(update, total):
                then.memory, trial.issued[t] = self.state(update, lateness), np.nan
                then.run(np.array([4 * t + FORECAST]), trial)
                if not (abs(trial.issued[t] - issued[t]) > 1e-14 * abs(issued[t])).any():
                    sheet.notes[t] = trial.notes[t]
                    self.found(update, total, lateness)
                    break
