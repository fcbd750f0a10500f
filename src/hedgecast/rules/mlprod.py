"""ML-Prod (Gaillard, Stoltz and van Erven 2014), clipped so that it needs no range."""

import math
from dataclasses import dataclass

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import exp, larger
from hedgecast.rules.arithmetic import LOWEST, SMALLEST, scale
from hedgecast.rules.base import Advice, RegretRule, Scalar, Vector, constant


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
    needs_roster = True
    gradient: bool = True

    gain = Vector()  # G
    squares = Vector()  # V
    penalty = Vector()  # Q
    cut = Vector()  # E
    rate = Vector()  # eta
    cost = Vector()  # k
    largest = Scalar()  # B
    falls = Scalar()  # K - 1

    @constant
    def takes_logarithm(self) -> bool:
        """Whether G sums ln(1 + x), and not its lower bound x - x^2."""
        return True

    def weights(self, now: Advice, w: Floats) -> None:
        top = LOWEST
        for i in range(w.size):
            w[i] = now.c[i] * self.prior[i] * self.rate[i]
            top = larger(top, self.rate[i] * self.gain[i] if w[i] > 0.0 else LOWEST)
        for i in range(w.size):
            w[i] *= exp(-larger(top - self.rate[i] * self.gain[i], 0.0))

    def update(self, r: Floats) -> None:
        largest = before = self.largest
        for i in range(r.size):
            largest = larger(largest, abs(r[i]))
        if largest < SMALLEST:
            return
        self.largest = largest
        if before == 0.0:
            for i in range(r.size):
                self.cut[i] += r[i]
                self.rate[i] = 0.5 / largest
                self.cost[i] = max(1.0, -math.log(self.prior[i])) if self.prior[i] > 0.0 else 1.0
            return
        shrink, logarithm, falls = before / largest, bool(self.takes_logarithm), 0.0
        for i in range(r.size):
            clipped, eta = r[i] * shrink, self.rate[i]
            x, slowness = eta * clipped, 1.0 / eta
            self.cut[i] += r[i] - clipped
            self.gain[i] += (_log1p(x) if logarithm else x - x * x) * slowness
            self.penalty[i] += x * clipped
            self.squares[i] += clipped * clipped
            self.rate[i] = 1.0 / math.sqrt(larger(4.0 * largest * largest, self.squares[i] / self.cost[i]))
            falls += self.prior[i] * (1.0 - self.rate[i] * slowness)
        self.falls += falls

    def forget(self, keep: float) -> None:
        if self.largest * keep < SMALLEST:
            return
        for sums in (self.gain, self.penalty, self.cut):
            scale(sums, keep)
        scale(self.squares, keep * keep)
        scale(self.rate, 1.0 / keep)
        self.largest *= keep

    def certificate(self, bound: Floats) -> None:
        for i in range(bound.size):
            cost = math.log((1.0 + self.falls) / self.prior[i])
            bound[i] = self.penalty[i] + cost / self.rate[i] + self.cut[i] if self.largest > 0.0 else 0.0
