"""AdaHedge (de Rooij, van Erven, Grünwald and Koolen 2014)."""

import math
from dataclasses import dataclass

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import exp, larger
from hedgecast.rules.arithmetic import LOWEST, SMALLEST, dot, exponential, scale, soft_maximum
from hedgecast.rules.base import Advice, RegretRule, Scalar, Vector

FAINT = 1e-200  # stored weights below this may have lost their ratios to underflow


@piece
def _reach(rule: "AdaHedge") -> float:
    """eta times the summed gaps."""
    return rule.boldness * math.log(max(rule.prior.size, 2))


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
    needs_roster = True
    boldness: float = 1.0

    regret = Vector()  # less the largest
    weight = Vector()
    gaps = Scalar()  # D
    log_mass = Scalar()  # ln of the sum of prior * exp(eta * regret)

    def check(self) -> None:
        self.require("boldness", 0, cure="It multiplies the learning rate; the default is 1.")

    def weights(self, now: Advice, w: Floats) -> None:
        gaps, mass = self.gaps, 0.0
        for i in range(w.size):
            w[i] = now.c[i] * self.weight[i]
            mass += w[i]
        if mass < FAINT and gaps > 0.0:
            exponential(self.regret, _reach(self) / gaps, now.c, self.prior, w)

    def update(self, r: Floats) -> None:
        regret, weight, gaps, reach = self.regret, self.weight, self.gaps, _reach(self)
        expected, top = dot(weight if gaps > 0.0 else self.prior, r), LOWEST
        for i in range(r.size):
            regret[i] += r[i]
            top = larger(top, regret[i] if self.prior[i] > 0.0 else LOWEST)
        gain = top
        if gaps > 0.0:
            gain = soft_maximum(regret, reach / gaps, self.prior) - self.log_mass * gaps / reach
        gaps += max(0.0, gain - expected)
        gaps = max(gaps, SMALLEST) if gaps > 0.0 else 0.0
        eta, mass = reach / gaps if gaps > 0.0 else 0.0, 0.0
        for i in range(r.size):
            regret[i] -= top  # only differences matter, and small numbers round less
            weight[i] = self.prior[i] * exp(-larger(-eta * regret[i], 0.0))
            mass += weight[i]
        scale(weight, 1.0 / mass)
        self.gaps, self.log_mass = gaps, math.log(mass)

    def forget(self, keep: float) -> None:
        scale(self.regret, keep)
        self.gaps *= keep

    def certificate(self, bound: Floats) -> None:
        for i in range(bound.size):
            cost = -math.log(self.prior[i]) if self.prior[i] > 0.0 else math.inf
            bound[i] = self.gaps * (1.0 + cost / _reach(self))
