"""Halving."""

import math
from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats
from hedgecast.rules.arithmetic import add, fill
from hedgecast.rules.base import Advice, Node, Scalar, Vector
from hedgecast.rules.relative_bounds import note_losses
from hedgecast.rules.target import Target
from hedgecast.rules.votes import Refusing, majority, require_mistakes, vote


@dataclass(frozen=True)
class Halving(Refusing):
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
    peeks = True
    no_bound = "no expert stayed perfect, as halving assumes; weighted-majority does not need one"

    mistakes = Vector()
    open_mistakes = Vector()  # those of the open batch
    halvings = Scalar()  # the sum of log2(voters / voters who were right)
    overrun = Scalar("call")

    def wire(self, target: Target, experts: int) -> Node:
        require_mistakes(self, target)
        return Node(self)

    def weights(self, now: Advice, w: Floats) -> None:
        fewest = math.inf
        for i in range(w.size):
            if now.c[i] * self.prior[i] > 0.0:
                fewest = min(fewest, self.mistakes[i])
        for i in range(w.size):
            w[i] = now.c[i] * self.prior[i] if self.mistakes[i] == fewest else 0.0

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        return majority(vote(self, now, w, loss))

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        voters, right = 0.0, 0.0
        for i in range(now.c.size):
            say = now.c[i] * self.prior[i] if self.mistakes[i] == 0.0 else 0.0
            voters += say
            right += say if now.losses[i] == 0.0 else 0.0
        self.halvings += now.weight * math.log2(voters / right) if right > 0.0 else math.nan
        note_losses(self.open_mistakes, now)
        return y

    def update(self, r: Floats) -> None:
        add(self.mistakes, self.open_mistakes)
        fill(self.open_mistakes, 0.0)

    def certificate(self, bound: Floats) -> None:
        everyone, perfect = 0.0, 0.0
        for i in range(bound.size):
            bound[i] = self.halvings - self.mistakes[i]
            everyone += self.prior[i]
            perfect += self.prior[i] if self.mistakes[i] == 0.0 else 0.0
        # With sleepers or batches, the sum can pass the theorem's log2(experts / perfect experts).
        self.overrun = max(0.0, self.halvings - math.log2(everyone / perfect)) if perfect > 0.0 else 0.0
        if perfect == 0.0:
            fill(bound, math.nan)
