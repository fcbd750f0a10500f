"""Hedge, the exponentially weighted average."""

import math
from dataclasses import dataclass, replace

from hedgecast.compiled import Floats, piece
from hedgecast.rules.adahedge import AdaHedge
from hedgecast.rules.base import Advice, Node, RegretRule, State
from hedgecast.rules.shared import add, exponential, scale, soft_maximum
from hedgecast.rules.stack import tuned
from hedgecast.rules.target import Target

BOLDNESS = (0.25, 1.0, 4.0, 16.0)


@piece
def potential_bound(s: State, eta: float, bound: Floats) -> None:
    """The summed mixability gaps, which telescope to a soft maximum, plus ln(1/prior)/eta."""
    gaps = soft_maximum(s.vectors[0], eta, s.prior)
    for i in range(bound.size):
        # What the bound has over the regret, -ln(weight) / eta, is negative only by rounding.
        room = max(0.0, gaps - math.log(s.prior[i]) / eta - s.vectors[0, i]) if s.prior[i] > 0.0 else math.inf
        bound[i] = s.vectors[0, i] + room


@dataclass(frozen=True)
class Exponential(RegretRule):
    """Weights proportional to prior * exp(eta * regret), for any rule whose first parameter is eta."""

    vectors = 1
    any_baseline = True

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        exponential(s.vectors[0], s.params[0], now.c, s.prior, w)

    @staticmethod
    def update(s: State, r: Floats) -> None:
        add(s.vectors[0], r)

    @staticmethod
    def forget(s: State, keep: float) -> None:
        scale(s.vectors[0], keep)

    @staticmethod
    def certificate(s: State, bound: Floats) -> None:
        potential_bound(s, s.params[0], bound)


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

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("eta", 0, cure="Larger values follow the leader faster; leave it out to have it tuned.")

    def wire(self, target: Target, experts: int) -> Node:
        if self.eta is not None:
            return super().wire(target, experts)
        adaptive = AdaHedge(**self.settings())
        return tuned(self, [replace(adaptive, boldness=b) for b in BOLDNESS]).wire(target, experts)

    @property
    def params(self) -> tuple[float, ...]:
        return (self.eta or 0.0,)
