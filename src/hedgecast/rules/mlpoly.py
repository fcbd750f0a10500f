"""ML-Poly (Gaillard, Stoltz and van Erven 2014), in the scale-free form that opera uses."""

import math
from dataclasses import dataclass

from hedgecast.compiled import Floats
from hedgecast.compiled.intrinsics import larger
from hedgecast.rules.arithmetic import scale
from hedgecast.rules.base import Advice, RegretRule, Scalar, Vector

TINY = 1e-300  # stands in for D = 0, where R is 0 too


@dataclass(frozen=True, kw_only=True)
class MLPoly(RegretRule):
    """Weight ~ prior * max(R, 0) / D, with nothing to tune.

    R sums the regrets r against an expert and V their squares; B is the largest |r| of any expert;
    D = B^2 + V. Bound: sqrt(A * D / prior). It holds because the sum of prior * max(R, 0)^2 / D
    grows each batch by at most the smaller of sum(prior * r^2 / D) and the prior mass with r > 0,
    and A adds these up. The published bound is for another D; this one is derived for this form.

    >>> import hedgecast as hc
    >>> hc.replay([[0, 1], [0, 1]], [1, 1], "mlpoly").predictions.tolist()
    [0.5, 1.0]
    """

    name = "mlpoly"
    gradient: bool = True

    regret = Vector()  # R
    squares = Vector()  # V
    largest_square = Scalar()  # B^2
    growth = Scalar()  # A

    def weights(self, now: Advice, w: Floats) -> None:
        floor = larger(self.largest_square, TINY)
        for i in range(w.size):
            w[i] = now.c[i] * self.prior[i] * larger(self.regret[i], 0.0) / (floor + self.squares[i])

    def update(self, r: Floats) -> None:
        before = self.largest_square
        floor, largest, gaining, relative = larger(before, TINY), before, 0.0, 0.0
        for i in range(r.size):
            gaining += self.prior[i] if r[i] > 0.0 else 0.0
            relative += self.prior[i] * r[i] * r[i] / (floor + self.squares[i])
            largest = larger(largest, r[i] * r[i])
            self.regret[i] += r[i]
            self.squares[i] += r[i] * r[i]
        self.growth += min(gaining, relative) if before > 0.0 else gaining
        self.largest_square = largest

    def forget(self, keep: float) -> None:
        # A sole leader's R only shrinks. Its underflow would garble the forecast, then cost it the lead.
        faint = 1e-100 * math.sqrt(self.largest_square)
        for i in range(self.prior.size):
            self.regret[i] *= keep if abs(self.regret[i]) > faint else 1.0
        scale(self.squares, keep * keep)
        self.largest_square *= keep * keep

    def certificate(self, bound: Floats) -> None:
        for i in range(bound.size):
            bound[i] = math.sqrt(self.growth * (self.largest_square + self.squares[i]) / self.prior[i])
