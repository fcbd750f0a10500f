"""Halving."""

import math
from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats
from hedgecast.errors import RoundError
from hedgecast.rules.base import Advice, Node, Rule, State
from hedgecast.rules.relative import majority, not_a_vote, note_losses, require_mistakes, vote
from hedgecast.rules.shared import add, fill
from hedgecast.rules.target import Target

MISTAKES, BATCH = range(2)
HALVINGS = 2  # follows the scalars of `vote`


@dataclass(frozen=True)
class Halving(Rule):
    """The majority vote of the experts that have never erred. A tie says 1.

    Each of our mistakes removes at least half of the voters, so there are at most log2(N / survivors).
    In general the bound sums log2(voters / voters who were right) over the rounds, which also holds
    with sleepers, priors and batches. Once no voter is right the premise is false: `bound` is None,
    `why` says so, and the vote passes to the experts with the fewest mistakes.

    >>> import hedgecast as hc
    >>> run = hc.replay([[0, 0, 1, 1], [0, 1, 0, 1]], [0, 0], "halving", "zero-one")
    >>> run.predictions.tolist(), run.bound
    ([1.0, 1.0], 2.0)
    """

    name = "halving"
    vectors, scalars = 2, 3
    peeks = True
    no_bound = "no expert stayed perfect, as halving assumes; weighted-majority does not need one"

    def wire(self, target: Target, experts: int) -> Node:
        require_mistakes(self, target)
        return Node(self)

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        fewest = math.inf
        for i in range(w.size):
            if now.c[i] * s.prior[i] > 0.0:
                fewest = min(fewest, s.vectors[MISTAKES, i])
        for i in range(w.size):
            w[i] = now.c[i] * s.prior[i] if s.vectors[MISTAKES, i] == fewest else 0.0

    @staticmethod
    def forecast(s: State, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        return majority(vote(s, now, w, loss))

    @staticmethod
    def observe(s: State, now: Advice, y: float, z: float, loss: Any) -> float:
        voters, right = 0.0, 0.0
        for i in range(now.c.size):
            say = now.c[i] * s.prior[i] if s.vectors[MISTAKES, i] == 0.0 else 0.0
            voters += say
            right += say if now.losses[i] == 0.0 else 0.0
        s.scalars[HALVINGS] += math.log2(voters / right) if right > 0.0 else math.nan
        note_losses(s.vectors[BATCH], now)
        return y

    @staticmethod
    def update(s: State, r: Floats) -> None:
        add(s.vectors[MISTAKES], s.vectors[BATCH])
        fill(s.vectors[BATCH], 0.0)

    @staticmethod
    def certificate(s: State, bound: Floats) -> None:
        perfect = False
        for i in range(bound.size):
            bound[i] = s.scalars[HALVINGS] - s.vectors[MISTAKES, i]
            perfect |= s.prior[i] > 0.0 and s.vectors[MISTAKES, i] == 0.0
        if not perfect:
            fill(bound, math.nan)

    def explain(self, s: State, round: int) -> RoundError | None:
        return not_a_vote(self, s, round)
