"""AdaNormalHedge (Luo and Schapire 2015)."""

import math
from dataclasses import dataclass

from hedgecast.compiled import Floats, piece
from hedgecast.rules.base import Advice, Scalar, Vector
from hedgecast.rules.clipping import Clipped, absorb


@piece
def _potential(R: float, C: float) -> float:
    return math.exp(max(R, 0.0) ** 2 / (3.0 * C))


@dataclass(frozen=True, kw_only=True)
class AdaNormalHedge(Clipped):
    """Weight ~ prior * (Phi(R + 1, C + 1) - Phi(R - 1, C + 1)), with Phi(R, C) = exp(max(R, 0)^2 / 3C).

    R sums the regrets r against an expert and C sums |r|, both in the units of `Clipped`.
    Bound: sqrt(3 C ln(A / prior)) in those units, plus E. It holds because the sum of prior * Phi starts at 1
    and grows each batch by at most the sum of prior * 3|r| / 2(C + 1), and A adds these up. Larger units only
    lower Phi.

    >>> import hedgecast as hc
    >>> hc.replay([[0, 1]] * 3, [1, 1, 1], "adanormalhedge", "absolute").predictions.round(3).tolist()
    [0.5, 0.919, 1.0]
    """

    name = "adanormalhedge"

    sizes = Vector()  # C, in the units of the losses
    rises = Scalar()  # A - 1

    def weights(self, now: Advice, w: Floats) -> None:
        for i in range(w.size):
            R, C = self.regret[i] / (self.scale + self.growth), self.sizes[i] / (self.scale + self.growth)
            w[i] = now.c[i] * self.prior[i] * (_potential(R + 1.0, C + 1.0) - _potential(R - 1.0, C + 1.0))

    def update(self, r: Floats) -> None:
        unit = self.scale + self.growth
        shrink = absorb(self, r)
        for i in range(r.size):
            self.rises += self.prior[i] * 1.5 * abs(r[i]) * shrink / (self.sizes[i] + unit)
            self.sizes[i] += abs(r[i]) * shrink

    def certificate(self, bound: Floats) -> None:
        A = self.rises
        for i in range(bound.size):
            A += self.prior[i]
        for i in range(bound.size):
            cost = math.log(A / self.prior[i]) if self.prior[i] > 0.0 else 0.0
            bound[i] = math.sqrt(3.0 * (self.scale + self.growth) * self.sizes[i] * cost) + self.cut[i]
