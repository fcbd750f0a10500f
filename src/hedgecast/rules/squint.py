"""Squint with the improper prior on its learning rate (Koolen and van Erven 2015)."""

import math
from dataclasses import dataclass

from hedgecast.compiled import Floats, piece
from hedgecast.rules.base import Advice, Scalar, Vector
from hedgecast.rules.clipping import Clipped, absorb


@piece
def _erfcx(x: float) -> float:
    """exp(x^2) erfc(x) for x >= 0. Where erfc would underflow, its asymptotic series takes over."""
    if x < 25.0:
        return math.exp(x * x) * math.erfc(x)
    u = 0.5 / (x * x)
    return (1.0 - u * (1.0 - 3.0 * u * (1.0 - 5.0 * u))) / (x * math.sqrt(math.pi))


@piece
def evidence(R: float, V: float) -> float:
    """The integral of exp(eta R - eta^2 V) over eta from 0 to 1/2, in forms that neither overflow nor cancel."""
    if abs(R) + V < 1e-5:
        return 0.5 + R / 8 + (R * R / 2 - V) / 24
    root, last = math.sqrt(V), math.exp(R / 2 - V / 4)
    a, b = -R / (2 * root), (V - R) / (2 * root)
    if a >= 0.0:
        area = _erfcx(a) - last * _erfcx(b)
    elif b <= 0.0:
        area = last * _erfcx(-b) - _erfcx(-a)
    else:
        area = math.exp(a * a) * (math.erf(b) - math.erf(a))
    return area * math.sqrt(math.pi) / (2 * root)


@dataclass(frozen=True, kw_only=True)
class Squint(Clipped):
    """Weight ~ prior * the integral of exp(eta R - eta^2 V) over eta from 0 to 1/2.

    R sums the regrets r against an expert and V their squares, both in the units of `Clipped`. Bound, in those
    units: sqrt(2V) (1 + sqrt(2 ln(K / prior))) + 5 ln(1 + 2K / prior), plus E. After T batches,
    K = 1/2 + ln(T + 1) + ln(B / scale). The last term pays for the rates that larger units rule out.

    >>> import hedgecast as hc
    >>> hc.replay([[0, 1]] * 3, [1, 1, 1], "squint", "absolute").predictions.round(3).tolist()
    [0.5, 0.562, 0.622]
    """

    name = "squint"

    squares = Vector()  # V, in the units of the losses
    batches = Scalar()  # T

    def weights(self, now: Advice, w: Floats) -> None:
        unit = self.scale + self.growth
        for i in range(w.size):
            w[i] = now.c[i] * self.prior[i] * evidence(self.regret[i] / unit, self.squares[i] / unit**2)

    def update(self, r: Floats) -> None:
        shrink = absorb(self, r)
        for i in range(r.size):
            self.squares[i] += (r[i] * shrink) ** 2
        self.batches += 1.0

    def certificate(self, bound: Floats) -> None:
        unit, mass = self.scale + self.growth, 0.0
        for i in range(bound.size):
            mass += self.prior[i]
        K = 0.5 + math.log(self.batches + 1.0) + math.log(unit / self.scale)
        for i in range(bound.size):
            cost = max(K * mass / self.prior[i], 1.0) if self.prior[i] > 0.0 else 1.0
            spread = math.sqrt(2.0 * self.squares[i]) * (1.0 + math.sqrt(2.0 * math.log(cost)))
            bound[i] = spread + 5.0 * unit * math.log(1.0 + 2.0 * cost) + self.cut[i]
