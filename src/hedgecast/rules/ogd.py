"""Projected online gradient descent (Zinkevich 2003), with an adaptive step."""

import math
from dataclasses import dataclass

from hedgecast.compiled import Floats
from hedgecast.rules.arithmetic import LOWEST, fill, product, project
from hedgecast.rules.base import Advice, RegretRule, Scalar, Vector


@dataclass(frozen=True, kw_only=True)
class OGD(RegretRule):
    """Step the weights against the centred losses g by 1/sqrt(G), then project them on the simplex.

    G sums |g|^2. Bound: sqrt(G) + Q <= 2 sqrt(G), where Q sums |g|^2 / (2 sqrt(G)).

    >>> import hedgecast as hc
    >>> hc.replay([[0, 1], [0, 1]], [1, 1], "ogd").predictions.tolist()
    [0.5, 1.0]
    """

    name = "ogd"
    needs_roster = True
    gradient: bool = True

    weight = Vector()
    squares = Scalar()  # G
    steps = Scalar()  # Q
    started = Scalar()

    def weights(self, now: Advice, w: Floats) -> None:
        product(w, now.c, self.weight)  # all 0 at first, which the loop takes for the prior

    def update(self, r: Floats) -> None:
        p, centre, squares = self.weight, 0.0, 0.0
        for i in range(r.size):
            centre += r[i] - r[0]  # relative to r[0], so that equal losses give exactly no step
        centre = r[0] + centre / r.size
        for i in range(r.size):
            squares += (r[i] - centre) ** 2
        if squares == 0.0:
            return
        self.squares += squares
        step = 1.0 / math.sqrt(self.squares)
        self.steps += 0.5 * squares * step
        for i in range(r.size):
            old = p[i] if self.started else self.prior[i]
            p[i] = old + step * (r[i] - centre) if self.prior[i] > 0.0 else LOWEST
        self.started = 1.0
        project(p)

    def forget(self, keep: float) -> None:
        self.squares *= keep * keep
        self.steps *= keep

    def certificate(self, bound: Floats) -> None:
        fill(bound, math.sqrt(self.squares) + self.steps)
