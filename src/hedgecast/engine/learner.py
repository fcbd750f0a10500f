"""A rule with its memory: the one object through which anything reaches the loop."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats, Ints, Kernel, Mask
from hedgecast.engine.certificate import Certificate, certify
from hedgecast.engine.checks import checked_prior, refuse_infinite
from hedgecast.engine.events import CERTIFY, CLOSE, FORECAST, LEARN, event, index_of, kind_of
from hedgecast.engine.layout import Layout, flatten
from hedgecast.engine.loop import DONE, EXTRAS, FIRST, HORIZON, WEIGHT, loop
from hedgecast.engine.rounds import Codes, Rounds
from hedgecast.errors import RoundError, SettingError
from hedgecast.rules import Rule
from hedgecast.rules.base import OFFSET_PARTS
from hedgecast.rules.target import Target

NEXT_ORIGIN = -(2**62)  # the stamp of an origin that no round has had
CHUNK_CELLS = 20_000_000  # of state, between two chances to see Ctrl-C and to show progress


@dataclass(frozen=True)
class Sheet:
    """The arrays, one row per round, that the loop reads and writes."""

    forecasts: Floats  # (T, K, N)
    confidence: Floats  # (T, N), or empty for all 1
    outcomes: Floats  # (T,)
    streams: Codes  # (T,)
    origins: Ints  # (T,), of which only equality matters
    extras: Floats  # (T, 3): the horizon, the weight and the first outcome; or empty for 1, 1 and the outcome
    issued: Floats  # (T, K); the loop fills in those that are NaN
    # (T,), or empty for 0, 1, ...; if `notes` is short, a round uses this line modulo its length.
    lines: Codes
    notes: Floats  # (T, K, any): what a round must remember from its forecast until its outcome is learned
    explained: Floats  # (T, K, any): the N weights, the offset, and any named parts of it; or empty
    aside: Mask  # (T, N + 1): which forecasts, and whether the outcome, a guard set aside; or empty

    def sharing_notes(self, lines: Codes, count: int) -> "Sheet":
        """This sheet with `count` lines of notes, a power of two. A stack's are otherwise as large as the input."""
        return replace(self, lines=readable(lines, np.int32), notes=np.zeros((count, *self.notes.shape[1:])))


class Learner:
    """Holds all that a run has learned, as one array. Streams, experts and horizons can be added at any time.

    `pools` gives the pool of each stream. A batch stays open until its learner's next forecast, so
    a run that stops anywhere resumes exactly.
    """

    def __init__(
        self,
        rule: Rule,
        target: Target,
        experts: int,
        pools: Codes,
        prior: ArrayLike | None = None,
        horizons: int = 1,
    ):
        self.rule, self.target, self.experts, self.horizons = rule, target, experts, horizons
        self.pools = np.array(pools, np.int32)
        self.nodes = flatten(rule.wire(target, experts))
        self.needs_roster = any(node.rule.needs_roster for node in self.nodes if not node.inputs)
        if lone := [node.rule.name for node in self.nodes if node.rule.needs_members and not node.inputs]:
            raise SettingError(f"The rule {lone[0]} combines other rules. Make it the top of a Stack.")
        self.prior = checked_prior(prior, experts)
        weights = self.prior / self.prior.sum() if self.needs_roster else self.prior
        count = int(self.pools.max(initial=0)) + 1
        self.layout = Layout(self.nodes, weights, target, self.pools.size, count, horizons)
        self.memory = np.zeros(self.layout.size)
        self._loop: list[Kernel] = []  # Copies share it, since a user's rule is compiled anew each time.

    @classmethod
    def of(cls, rounds: Rounds, target: Target, rule: Rule, prior: ArrayLike | None = None) -> "Learner":
        """A new learner with room for these rounds."""
        return cls(rule, target, rounds.forecasts.shape[2], rounds.pool, prior, rounds.horizons)

    def grown(
        self, experts: int, pools: Codes, prior: ArrayLike | None = None, horizons: int = 1
    ) -> "Learner":
        """The same learner with more of each, added at the end. New experts must not `need_roster`."""
        assert experts == self.experts or not self.needs_roster
        new = Learner(self.rule, self.target, experts, pools, prior, max(horizons, self.horizons))
        for key, region in self.layout.regions.items():
            rooms = new.layout.regions[key].arrays(new.memory)
            for name, old in region.arrays(self.memory).items():
                rooms[name][tuple(map(slice, old.shape))] = old
        new._loop = self._loop
        return new

    @property
    def is_built_in(self) -> bool:
        """Whether it runs no code of a user's, in the rule or in the loss."""
        return self.rule.is_built_in and not self.target.loss.calls_python

    @property
    def nanoseconds(self) -> int:
        """Roughly how long one event takes, once the loop is compiled."""
        return len(self.nodes) * self.target.width * (30 + self.experts)

    def fresh(self) -> "Learner":
        """The same learner before it had learned anything."""
        twin = copy.copy(self)
        twin.memory = np.zeros(self.memory.size)
        return twin

    def copy(self) -> "Learner":
        twin = self.fresh()
        twin.memory[:] = self.memory
        return twin

    def __copy__(self) -> "Learner":
        twin = object.__new__(Learner)
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        settings = self.rule, self.target, self.experts, self.pools, self.prior, self.horizons
        return Learner, settings, self.memory

    def __setstate__(self, memory: Floats) -> None:
        self.memory[:] = memory  # What was unpickled may be mapped from a file, and read-only.

    def sheet(self, rounds: Rounds, keep_weights: bool = False) -> Sheet:
        """A sheet for these rounds, with nothing issued yet."""
        count, parts, n = rounds.forecasts.shape
        plain = rounds.horizon is None and rounds.weight is None and rounds.versions is None
        extras = np.ones((0 if plain else count, EXTRAS))
        for column, given in {HORIZON: rounds.horizon, WEIGHT: rounds.weight, FIRST: rounds.first}.items():
            if not plain and given is not None:
                extras[:, column] = given
        guarded = any(node.rule.screens for node in self.nodes)
        named = len(OFFSET_PARTS) if any(hasattr(node.rule, "offsets") for node in self.nodes) else 0
        return Sheet(
            readable(rounds.forecasts, np.float64),
            readable(np.empty((0, 0)) if rounds.confidence is None else rounds.confidence, np.float64),
            readable(rounds.outcomes, np.float64),
            readable(rounds.stream, np.int32),
            readable(rounds.origin if rounds.stamp is None else rounds.stamp, np.int64),
            readable(extras, np.float64),
            np.full((count, parts), np.nan),
            readable((), np.int32),
            np.zeros((count or 1, parts, self.layout.note_size)),
            np.zeros((count if keep_weights else 0, parts, n + 1 + named)),
            np.zeros((count if guarded else 0, n + 1), bool),
        )

    def next_sheet(self, forecasts: Floats, streams: Any, keep_weights: bool = False) -> Sheet:
        """A sheet for further rounds of these streams, all at one new origin, and with no outcomes."""
        origin = np.full(len(forecasts), NEXT_ORIGIN)
        rounds = Rounds(forecasts, np.full(len(forecasts), np.nan), origin, origin + 1, streams, self.pools)
        return self.sheet(rounds, keep_weights)

    def arguments(self, sheet: Sheet) -> tuple[Any, ...]:
        """What the loop takes after its events. The last is scratch space, so each thread needs its own."""
        layout = self.layout
        return (
            *vars(sheet).values(),
            self.pools,
            layout.places,
            layout.settings,
            self.memory,
            layout.scratch(),
        )

    @property
    def loop(self) -> Kernel:
        if not self._loop:
            self._loop.append(loop(self.nodes, self.target.loss, self.target.kind))
        return self._loop[0]

    def for_run(self, events: int, sheet: Sheet) -> "Learner":
        """This learner, with the same memory, and with one form of the loop for a whole run of so many events."""
        twin = copy.copy(self)
        twin._loop = [Kernel(self.loop.choose(range(events), sheet.forecasts))]
        return twin

    def run(self, events: Ints, sheet: Sheet) -> None:
        """Handle `events`. Calls for different pools may run at the same time."""
        position = self.loop(events, *self.arguments(sheet))
        self.target.loss.check()
        if position != DONE:
            raise self.failure(int(events[position]), sheet)

    def run_in_chunks(self, events: Ints, sheet: Sheet) -> Iterator[Ints]:
        """Handle `events`, and yield each chunk of them when it is done."""
        cells = sum(region.block for region in self.layout.regions.values()) * self.target.width
        size = max(1, CHUNK_CELLS // cells)
        for start in range(0, events.size, size):
            self.run(events[start : start + size], sheet)
            yield events[start : start + size]

    def forecast(self, rounds: Ints, sheet: Sheet) -> None:
        """Forecast these rounds of the sheet from all that has been learned, whatever their origins."""
        self.run(event(FORECAST, rounds), sheet)

    def learn(self, rounds: Ints, sheet: Sheet) -> None:
        """Add the outcomes of these rounds, which have been forecast, to the open batches."""
        self.run(event(LEARN, rounds), sheet)

    def failure(self, failed: int, sheet: Sheet) -> RoundError:
        """The error for an event at which the loop stopped."""
        round, stream = index_of(failed), int(sheet.streams[index_of(failed)])
        refuse_infinite(sheet.forecasts[round : round + 1], first=round)
        if kind_of(failed) == FORECAST:
            for index in range(len(self.nodes)):
                if error := self.layout.view(self.memory, index, stream, self.pools[stream]).explain(round):
                    return error
        what = "A loss" if kind_of(failed) == LEARN else "The combined forecast"
        return RoundError(
            f"{what} is not finite, or too large to learn from, under {self.target.loss} loss",
            "Check the numbers there, rescale very large data, and have your own loss return a finite number.",
            round,
        )

    def certificate(self) -> Certificate:
        """Regret and its bound so far, as if every open batch ended now."""
        final, streams = self.copy(), np.arange(self.pools.size)
        blank = self.next_sheet(np.zeros((1, self.target.width, self.experts)), streams[:1])
        final.run(np.concatenate([event(CLOSE, streams), event(CERTIFY, streams)]), blank)
        return certify(self.layout, final.memory, self.target.share)

    def weights_for(self, forecasts: Floats) -> Floats:
        """The weights (streams, K, N) that each stream would now give to its row of `forecasts`."""
        sheet = self.next_sheet(forecasts, np.arange(self.pools.size), keep_weights=True)
        self.copy().forecast(np.arange(self.pools.size), sheet)
        return sheet.explained[..., : self.experts]


def readable(array: Any, dtype: type) -> Any:
    """A read-only C-order view. Numba compiles again for each kind of array, and this kind never needs a copy."""
    view: Any = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
