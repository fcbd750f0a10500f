"""Hedge, the exponentially weighted average."""

import math
from dataclasses import dataclass, replace

from hedgecast.compiled import Floats
from hedgecast.rules.adahedge import AdaHedge
from hedgecast.rules.arithmetic import add, exponential, scale, soft_maximum
from hedgecast.rules.base import Advice, Node, RegretRule, Vector, constant
from hedgecast.rules.stack import tuned
from hedgecast.rules.target import Target

BOLDNESS = (0.25, 1.0, 4.0, 16.0)


@dataclass(frozen=True)
class Exponential(RegretRule):
    """Weights proportional to prior * exp(eta * regret)."""

    any_baseline = True

    regret = Vector()

    @constant
    def rate(self) -> float:
        """The learning rate, eta."""
        raise NotImplementedError

    def weights(self, now: Advice, w: Floats) -> None:
        exponential(self.regret, self.rate, now.c, self.prior, w)

    def update(self, r: Floats) -> None:
        add(self.regret, r)

    def forget(self, keep: float) -> None:
        scale(self.regret, keep)

    def certificate(self, bound: Floats) -> None:
        """The summed mixability gaps, which telescope to a soft maximum, plus ln(1/prior)/eta."""
        gaps = soft_maximum(self.regret, self.rate, self.prior)
        for i in range(bound.size):
            cost = -math.log(self.prior[i]) if self.prior[i] > 0.0 else math.inf
            # The bound exceeds the regret by -ln(weight) / eta, which is negative only by rounding.
            bound[i] = self.regret[i] + max(0.0, gaps + cost / self.rate - self.regret[i])


@dataclass(frozen=True)
class Hedge(Exponential):
    """Trust each expert less the more loss it has piled up: weight ~ prior * exp(-eta * loss).

    Bound: ln(1/prior)/eta plus the mixability gaps, each at most eta/8 times the squared range of
    the round's losses. With no `eta`, several unit-free rates compete under AdaHedge.

    >>> import hedgecast as hc
    >>> halving_rate = Hedge(eta=math.log(2))
    >>> hc.replay([[0, 1]] * 3, [0, 0, 0], halving_rate, "absolute").predictions.round(3).tolist()
    [0.5, 0.333, 0.2]
    """

    name = "hedge"
    eta: float | None = None

    def check(self) -> None:
        self.require("eta", 0, cure="Larger values follow the leader faster; leave it out to have it tuned.")

    def wire(self, target: Target, experts: int) -> Node:
        if self.eta is not None:
            return super().wire(target, experts)
        adaptive = AdaHedge(**self.settings())
        return tuned(self, [replace(adaptive, boldness=b) for b in BOLDNESS]).wire(target, experts)

    @constant
    def rate(self) -> float:
        return self.eta or 0.0
