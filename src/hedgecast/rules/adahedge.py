"""AdaHedge (de Rooij, van Erven, Grünwald and Koolen 2014)."""

import math
from dataclasses import dataclass

from hedgecast.compiled import Floats, piece
from hedgecast.intrinsics import exp, larger
from hedgecast.rules.base import Advice, RegretRule, State
from hedgecast.rules.shared import LOWEST, SMALLEST, dot, exponential, scale, soft_maximum

REGRET, WEIGHT = 0, 1
GAPS, LOG_MASS = 0, 1
FAINT = 1e-200  # stored weights below this may have lost their ratios to underflow


@piece
def _reach(s: State) -> float:
    """eta times the summed gaps."""
    return s.params[0] * math.log(max(s.prior.size, 2))


@dataclass(frozen=True)
class AdaHedge(RegretRule):
    """Hedge at the rate eta = boldness * ln N / D, where D sums the mixability gaps so far.

    It has nothing to tune and ignores the units. Bound: D + ln(1/prior)/eta, which by default is
    2D <= sqrt(ln N * sum of squared loss ranges) + (4/3 ln N + 2) * the largest range.

    >>> import hedgecast as hc
    >>> hc.allocate([[0, 1], [0, 1]], "adahedge").weights.round(3).tolist()
    [[0.5, 0.5], [0.8, 0.2]]
    """

    name = "adahedge"
    vectors, scalars = 2, 2
    needs_roster = True
    boldness: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("boldness", 0, cure="It multiplies the learning rate; the default is 1.")

    @property
    def params(self) -> tuple[float, ...]:
        return (self.boldness,)

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        gaps, mass = s.scalars[GAPS], 0.0
        for i in range(w.size):
            w[i] = now.c[i] * s.vectors[WEIGHT, i]
            mass += w[i]
        if mass < FAINT and gaps > 0.0:
            exponential(s.vectors[REGRET], _reach(s) / gaps, now.c, s.prior, w)

    @staticmethod
    def update(s: State, r: Floats) -> None:
        regret, weight, gaps, reach = s.vectors[REGRET], s.vectors[WEIGHT], s.scalars[GAPS], _reach(s)
        expected, top = dot(weight if gaps > 0.0 else s.prior, r), LOWEST
        for i in range(r.size):
            regret[i] += r[i]
            top = larger(top, regret[i] if s.prior[i] > 0.0 else LOWEST)
        gain = top
        if gaps > 0.0:
            gain = soft_maximum(regret, reach / gaps, s.prior) - s.scalars[LOG_MASS] * gaps / reach
        gaps += max(0.0, gain - expected)
        gaps = max(gaps, SMALLEST) if gaps > 0.0 else 0.0
        eta, mass = reach / gaps if gaps > 0.0 else 0.0, 0.0
        for i in range(r.size):
            regret[i] -= top  # only differences matter, and small numbers round less
            weight[i] = s.prior[i] * exp(-larger(-eta * regret[i], 0.0))
            mass += weight[i]
        scale(weight, 1.0 / mass)
        s.scalars[GAPS], s.scalars[LOG_MASS] = gaps, math.log(mass)

    @staticmethod
    def forget(s: State, keep: float) -> None:
        scale(s.vectors[REGRET], keep)
        s.scalars[GAPS] *= keep

    @staticmethod
    def certificate(s: State, bound: Floats) -> None:
        for i in range(bound.size):
            cost = -math.log(s.prior[i]) if s.prior[i] > 0.0 else math.inf
            bound[i] = s.scalars[GAPS] * (1.0 + cost / _reach(s))
