"""A rule with its memory: the one object through which anything reaches the loop."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats, Ints
from hedgecast.engine import layout as at
from hedgecast.engine.certificate import Certificate, certify
from hedgecast.engine.checks import checked_prior, refuse_infinite
from hedgecast.engine.loop import DONE, loop
from hedgecast.engine.rounds import Codes, Rounds
from hedgecast.engine.step import CERTIFY, CLOSE, FORECAST, LEARN, WEIGHTS
from hedgecast.errors import RoundError, SettingError
from hedgecast.rules import Rule
from hedgecast.rules.base import CONTEXT_SIZE
from hedgecast.rules.target import Target


@dataclass(frozen=True)
class Sheet:
    """The arrays, one row per round, that the loop reads and writes."""

    forecasts: Floats  # (T, K, N)
    confidence: Floats  # (T, N), or empty for all 1
    outcomes: Floats  # (T,)
    streams: Codes  # (T,)
    issued: Floats  # (T, K); the loop fills in those that are NaN
    # (T,), or empty for 0, 1, ...; if `notes` is short, a round uses this line modulo its length.
    lines: Codes
    notes: Floats  # (T, K, nodes + 1); written by FORECAST, and needed by LEARN
    explained: Floats  # (T, K, N + 1), the weights and then the offset; or empty

    def sharing_notes(self, lines: Codes, count: int) -> "Sheet":
        """This sheet with `count` lines of notes, a power of two. A stack's are otherwise as large as the input."""
        notes = np.empty((count, *self.notes.shape[1:]))
        return replace(self, lines=readable(lines, np.int32), notes=notes)


class Learner:
    """Holds all that a run has learned, as one array. Streams and experts can be added at any time.

    `pools` gives the pool of each stream. A batch stays open until its learner's next forecast, so
    a run that stops anywhere resumes exactly.
    """

    def __init__(
        self, rule: Rule, target: Target, experts: int, pools: Codes, prior: ArrayLike | None = None
    ):
        self.rule, self.target, self.experts = rule, target, experts
        self.pools = np.array(pools, np.int32)
        self.nodes = at.flatten(rule.wire(target, experts))
        self.needs_roster = any(node.rule.needs_roster for node in self.nodes if not node.inputs)
        if lone := [node.rule.name for node in self.nodes if node.rule.needs_members and not node.inputs]:
            raise SettingError(f"The rule {lone[0]} combines other rules. Make it the top of a Stack.")
        self.prior = checked_prior(prior, experts)
        self.layout = at.Layout(
            self.nodes,
            self.prior / self.prior.sum() if self.needs_roster else self.prior,
            streams=self.pools.size,
            pools=int(self.pools.max(initial=0)) + 1,
            parts=target.width if target.kind == "quantile" else 1,
        )
        self.memory = np.zeros(self.layout.size)

    def grown(self, experts: int, pools: Codes, prior: ArrayLike | None = None) -> "Learner":
        """The same learner with experts and streams added at the end. New experts must not `need_roster`."""
        assert experts == self.experts or not self.needs_roster
        new = Learner(self.rule, self.target, experts, pools, prior)
        for before, after in zip(self.layout.tables, new.layout.tables, strict=True):
            for old, room in zip(before.views(self.memory), after.views(new.memory), strict=True):
                room[tuple(map(slice, old.shape))] = old
        return new

    def fresh(self) -> "Learner":
        """The same learner before it had learned anything."""
        return Learner(self.rule, self.target, self.experts, self.pools, self.prior)

    def copy(self) -> "Learner":
        twin = copy.copy(self)
        twin.memory = self.memory.copy()
        return twin

    def sheet(
        self,
        forecasts: Floats,
        outcomes: Floats,
        streams: Codes,
        confidence: Floats | None = None,
        keep_weights: bool = False,
    ) -> Sheet:
        """A sheet for these rounds, with nothing issued yet."""
        rounds, parts, n = forecasts.shape
        return Sheet(
            readable(forecasts, np.float64),
            readable(np.empty((0, 0)) if confidence is None else confidence, np.float64),
            readable(outcomes, np.float64),
            readable(streams, np.int32),
            np.full((rounds, parts), np.nan),
            readable((), np.int32),
            np.empty((rounds or 1, parts, len(self.nodes) + 1)),
            np.zeros((rounds * keep_weights, parts, n + 1)),
        )

    def sheet_of(self, rounds: Rounds, keep_weights: bool = False) -> Sheet:
        return self.sheet(rounds.forecasts, rounds.outcomes, rounds.stream, rounds.confidence, keep_weights)

    def arguments(self, sheet: Sheet) -> tuple[Any, ...]:
        """What the loop takes after its events. The last is scratch, so each thread needs its own."""
        target, nodes = self.target, len(self.nodes)
        width = max(self.experts, self.layout.places.shape[1], nodes, target.width, CONTEXT_SIZE)
        work = _aligned(WEIGHTS + nodes + 1, width + -width % 8)
        layout = self.layout
        return (
            *vars(sheet).values(),
            self.pools,
            target.parameters,
            layout.places,
            layout.settings,
            self.memory,
            work,
        )

    @property
    def loop(self) -> Any:
        return loop(self.nodes, self.target.loss, self.target.kind)

    def run(self, events: Ints, sheet: Sheet) -> None:
        """Handle `events`. Calls for different pools may run at the same time."""
        position = self.loop(events, *self.arguments(sheet))
        self.target.loss.check()
        if position != DONE:
            raise self.failure(int(events[position]), sheet)

    def failure(self, event: int, sheet: Sheet) -> RoundError:
        """The error for an event at which the loop stopped."""
        round, stream = event >> 2, int(sheet.streams[event >> 2])
        refuse_infinite(sheet.forecasts[round : round + 1], first=round)
        for index, node in enumerate(self.nodes):
            if event & 3 == FORECAST and node.rule.has("update"):
                state = self.layout.state(self.memory, index, stream, int(self.pools[stream]), 0)
                if error := node.rule.explain(state, round):
                    return error
        what = "A loss" if event & 3 == LEARN else "The combined forecast"
        return RoundError(
            f"{what} is not finite, or too large to learn from, under {self.target.loss} loss",
            "Check the numbers there, rescale very large data, and have your own loss return a finite number.",
            round,
        )

    def certificate(self) -> Certificate:
        """Regret and its bound so far, as if every open batch ended now."""
        final, streams = self.copy(), 4 * np.arange(self.pools.size)
        blank = self.sheet(np.zeros((1, self.target.width, self.experts)), np.zeros(1), np.zeros(1, np.int32))
        final.run(np.concatenate([streams + CLOSE, streams + CERTIFY]), blank)
        return certify(self.nodes, self.layout, final.memory, self.target.share)

    def weights_for(self, forecasts: Floats) -> Floats:
        """The weights (streams, K, N) that each stream would now give to its row of `forecasts`."""
        streams = np.arange(self.pools.size)
        sheet = self.sheet(
            forecasts, np.full(streams.size, np.nan), streams.astype(np.int32), keep_weights=True
        )
        self.copy().run(4 * streams + FORECAST, sheet)
        return sheet.explained[..., :-1]


def _aligned(rows: int, width: int) -> Floats:
    """Zeros that start on a cache line. A vector that straddles two lines costs two loads."""
    room = np.zeros(rows * width + 8)
    return room[-room.ctypes.data % 64 // 8 :][: rows * width].reshape(rows, width)


def readable(array: Any, dtype: type) -> Any:
    """A read-only C-order view. Numba compiles again for each kind of array, and this kind never needs a copy."""
    view: Any = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
