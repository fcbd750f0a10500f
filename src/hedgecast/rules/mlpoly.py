"""ML-Poly (Gaillard, Stoltz and van Erven 2014), in the scale-free form that opera uses."""

import math
from dataclasses import dataclass

from hedgecast.compiled import Floats
from hedgecast.intrinsics import larger
from hedgecast.rules.base import Advice, RegretRule, State
from hedgecast.rules.shared import scale

R, V = 0, 1
B2, A = 0, 1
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
    vectors, scalars = 2, 2
    gradient: bool = True

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        floor = larger(s.scalars[B2], TINY)
        for i in range(w.size):
            w[i] = now.c[i] * s.prior[i] * larger(s.vectors[R, i], 0.0) / (floor + s.vectors[V, i])

    @staticmethod
    def update(s: State, r: Floats) -> None:
        before = s.scalars[B2]
        floor, largest, gaining, squares = larger(before, TINY), before, 0.0, 0.0
        for i in range(r.size):
            gaining += s.prior[i] if r[i] > 0.0 else 0.0
            squares += s.prior[i] * r[i] * r[i] / (floor + s.vectors[V, i])
            largest = larger(largest, r[i] * r[i])
            s.vectors[R, i] += r[i]
            s.vectors[V, i] += r[i] * r[i]
        s.scalars[A] += min(gaining, squares) if before > 0.0 else gaining
        s.scalars[B2] = largest

    @staticmethod
    def forget(s: State, keep: float) -> None:
        # A sole leader's R only shrinks. Its underflow would garble the forecast, then cost it the lead.
        faint = 1e-100 * math.sqrt(s.scalars[B2])
        for i in range(s.prior.size):
            s.vectors[R, i] *= keep if abs(s.vectors[R, i]) > faint else 1.0
        scale(s.vectors[V], keep * keep)
        s.scalars[B2] *= keep * keep

    @staticmethod
    def certificate(s: State, bound: Floats) -> None:
        for i in range(bound.size):
            bound[i] = math.sqrt(s.scalars[A] * (s.scalars[B2] + s.vectors[V, i]) / s.prior[i])
