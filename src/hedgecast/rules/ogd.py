"""Projected online gradient descent (Zinkevich 2003), with an adaptive step."""

import math
from dataclasses import dataclass

from hedgecast.compiled import Floats
from hedgecast.rules.base import Advice, RegretRule, State
from hedgecast.rules.shared import LOWEST, fill, product, project

G, Q, STARTED = range(3)


@dataclass(frozen=True, kw_only=True)
class OGD(RegretRule):
    """Step the weights against the centred losses g by 1/sqrt(G), then project them on the simplex.

    G sums |g|^2. Bound: sqrt(G) + Q <= 2 sqrt(G), where Q sums |g|^2 / (2 sqrt(G)).

    >>> import hedgecast as hc
    >>> hc.replay([[0, 1], [0, 1]], [1, 1], "ogd").predictions.tolist()
    [0.5, 1.0]
    """

    name = "ogd"
    vectors, scalars = 1, 3
    needs_roster = True
    gradient: bool = True

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        product(w, now.c, s.vectors[0])  # all 0 at first, which the loop takes for the prior

    @staticmethod
    def update(s: State, r: Floats) -> None:
        p, centre, squares = s.vectors[0], 0.0, 0.0
        for i in range(r.size):
            centre += r[i] - r[0]  # relative to r[0], so that equal losses give exactly no step
        centre = r[0] + centre / r.size
        for i in range(r.size):
            squares += (r[i] - centre) ** 2
        if squares == 0.0:
            return
        s.scalars[G] += squares
        step = 1.0 / math.sqrt(s.scalars[G])
        s.scalars[Q] += 0.5 * squares * step
        for i in range(r.size):
            old = p[i] if s.scalars[STARTED] else s.prior[i]
            p[i] = old + step * (r[i] - centre) if s.prior[i] > 0.0 else LOWEST
        s.scalars[STARTED] = 1.0
        project(p)

    @staticmethod
    def forget(s: State, keep: float) -> None:
        s.scalars[G] *= keep * keep
        s.scalars[Q] *= keep

    @staticmethod
    def certificate(s: State, bound: Floats) -> None:
        fill(bound, math.sqrt(s.scalars[G]) + s.scalars[Q])
