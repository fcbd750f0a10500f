"""ML-Prod (Gaillard, Stoltz and van Erven 2014), clipped so that it needs no range."""

import math
from dataclasses import dataclass

from hedgecast.compiled import Floats, piece
from hedgecast.intrinsics import exp, larger
from hedgecast.rules.base import Advice, RegretRule, State
from hedgecast.rules.shared import LOWEST, SMALLEST, scale

G, V, Q, E, RATE, COST = range(6)
B, GROWTH = 0, 1


@piece
def _log1p(x: float) -> float:
    """ln(1 + x) for |x| <= 1/2, by the series of 2 atanh(x / (2 + x)), which vectorises."""
    z = x / (2.0 + x)
    series = 0.0
    for term in range(16):
        series = series * (z * z) + 1.0 / (31 - 2 * term)
    return 2.0 * z * series


@dataclass(frozen=True, kw_only=True)
class MLProd(RegretRule):
    """Weight ~ prior * eta * exp(eta * G), where G sums ln(1 + eta * r) / eta.

    Each expert has its own rate eta = 1 / max(2B, sqrt(V / k)): B is the largest |r| so far, V sums
    r^2 and k = max(1, ln(1/prior)). A batch that raises B is first shrunk by one common factor, so
    that |eta * r| <= 1/2, and E keeps what was cut. Bound: Q + ln(K / prior) / eta + E, where Q sums
    eta * r^2 and K - 1 sums the relative falls of the rates. It is derived for this clipped form.

    >>> import hedgecast as hc
    >>> hc.replay([[0, 1]] * 3, [1, 1, 1], "mlprod").predictions.round(3).tolist()
    [0.5, 0.5, 0.75]
    """

    name = "mlprod"
    vectors, scalars = 6, 2
    needs_roster = True
    gradient: bool = True

    @property
    def params(self) -> tuple[float, ...]:
        return (1.0,)  # whether to take the logarithm, not its lower bound x - x^2

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        v, top = s.vectors, LOWEST
        for i in range(w.size):
            w[i] = now.c[i] * s.prior[i] * v[RATE, i]
            top = larger(top, v[RATE, i] * v[G, i] if w[i] > 0.0 else LOWEST)
        for i in range(w.size):
            w[i] *= exp(-larger(top - v[RATE, i] * v[G, i], 0.0))

    @staticmethod
    def update(s: State, r: Floats) -> None:
        v, before = s.vectors, s.scalars[B]
        largest = before
        for i in range(r.size):
            largest = larger(largest, abs(r[i]))
        if largest < SMALLEST:
            return
        s.scalars[B] = largest
        if before == 0.0:
            for i in range(r.size):
                v[E, i] += r[i]
                v[RATE, i] = 0.5 / largest
                v[COST, i] = max(1.0, -math.log(s.prior[i])) if s.prior[i] > 0.0 else 1.0
            return
        shrink, logarithm, falls = before / largest, s.params[0] > 0.0, 0.0
        for i in range(r.size):
            clipped, eta = r[i] * shrink, v[RATE, i]
            x, slowness = eta * clipped, 1.0 / eta
            v[E, i] += r[i] - clipped
            v[G, i] += (_log1p(x) if logarithm else x - x * x) * slowness
            v[Q, i] += x * clipped
            v[V, i] += clipped * clipped
            v[RATE, i] = 1.0 / math.sqrt(larger(4.0 * largest * largest, v[V, i] / v[COST, i]))
            falls += s.prior[i] * (1.0 - v[RATE, i] * slowness)
        s.scalars[GROWTH] += falls

    @staticmethod
    def forget(s: State, keep: float) -> None:
        if s.scalars[B] * keep < SMALLEST:
            return
        for row in (G, Q, E):
            scale(s.vectors[row], keep)
        scale(s.vectors[V], keep * keep)
        scale(s.vectors[RATE], 1.0 / keep)
        s.scalars[B] *= keep

    @staticmethod
    def certificate(s: State, bound: Floats) -> None:
        v = s.vectors
        for i in range(bound.size):
            cost = math.log((1.0 + s.scalars[GROWTH]) / s.prior[i])
            bound[i] = v[Q, i] + cost / v[RATE, i] + v[E, i] if s.scalars[B] > 0.0 else 0.0
