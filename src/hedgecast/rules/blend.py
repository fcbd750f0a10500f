"""Top rules that fit their few members by Newton's method.

Each outcome adds a quadratic model of the loss, in the members' distances d from the first member,
to running sums H and b. The weights then minimise theta'H theta / 2 - b'theta. For squared loss that is
weighted least squares. Unlike first-order rules it takes a whole pooled batch at full value, and
is not slowed by members that are nearly alike. These are heuristics with no bound.
"""

import math
from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.intrinsics import finite, larger
from hedgecast.rules.base import Advice, Node, Rule, State
from hedgecast.rules.screen import LEAST_LOSS, UNIT, USUAL_LOSS, USUAL_SLOPE, Screen
from hedgecast.rules.shared import snapped
from hedgecast.rules.target import Target

# The weights less their start; b; the slopes along d of the open batch, their fading sum, and its variance.
MOVED, B, OPEN_B, OPEN_SLOPE, ECHO, VARIANCE = range(6)
H = 6  # n rows, then n for the open batch
ROUNDS, NOISE, OPEN_NOISE, EVIDENCE, UNUSED = range(5)
KEEP, WEIGHT = range(2)
CAUTION = 10.0  # the pull toward the starting weights, in units of noise
NEWS = 0.0201  # solve again once this share of the evidence is new
SIGNIFICANT = 3.0  # a correction with this squared t-statistic is half believed
PERSISTENCE = (
    0.7  # how far errors are allowed to repeat from batch to batch, as overlapping horizons make them
)


@piece
def _close_batch(s: State, n: int) -> float:
    """Add the open batch to the sums, and return the noise: our usual loss, relative to the mean's."""
    v, keep, rounds = s.vectors, s.params[KEEP], s.scalars[ROUNDS]
    share = 1.0 / math.sqrt(max(rounds, 1.0) / s.params[WEIGHT])  # a batch's rounds are far from independent
    for i in range(1, n):
        v[B, i], v[OPEN_B, i] = keep * v[B, i] + share * v[OPEN_B, i], 0.0
        slope, v[OPEN_SLOPE, i] = share * v[OPEN_SLOPE, i], 0.0
        v[VARIANCE, i] = keep * v[VARIANCE, i] + slope * (slope + 2.0 * PERSISTENCE * v[ECHO, i])
        v[ECHO, i] = PERSISTENCE * v[ECHO, i] + slope
        for j in range(1, n):
            v[H + i, j], v[H + n + i, j] = keep * v[H + i, j] + share * v[H + n + i, j], 0.0
    s.scalars[NOISE] = keep * s.scalars[NOISE] + share * s.scalars[OPEN_NOISE]
    s.scalars[EVIDENCE] = keep * s.scalars[EVIDENCE] + share * rounds
    s.scalars[UNUSED] += share * rounds
    s.scalars[ROUNDS] = s.scalars[OPEN_NOISE] = 0.0
    return (s.scalars[NOISE] + 1.0) / (s.scalars[EVIDENCE] + 1.0)


@dataclass(frozen=True)
class Blend(Rule):
    """The convex mix of the members that fits the recent past best. Only for the top of a stack.

    >>> import hedgecast as hc
    >>> rule = hc.rules.Stack([hc.rules.Mean(), hc.rules.MLPoly()], top=Blend())
    >>> hc.replay([[0, 1]] * 20, [1] * 20, rule).predictions[-1].round(1).item()
    1.0
    """

    name = "blend"
    scalars = 5
    needs_members = peeks = True
    normalised = False
    forgetting: float = 0.995

    def __post_init__(self) -> None:
        self.require("forgetting", 0, 1, cure="It is the share of the past to keep, such as 0.99.")

    def wire(self, target: Target, experts: int) -> Node:
        return Node(self, after=(Screen().wire(target, experts),))

    def rows(self, n: int) -> int:
        return H + 2 * n

    @property
    def params(self) -> tuple[float, ...]:
        return self.forgetting, 1.0

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        for i in range(w.size):
            w[i] = larger(s.prior[i] + s.vectors[MOVED, i], 0.0)

    @staticmethod
    def observe(s: State, now: Advice, y: float, z: float, loss: Any) -> float:
        x, n, unit, usual = now.x, now.x.size, now.context[UNIT], now.context[USUAL_LOSS]
        slope = loss.slope(y, snapped(z, y), now.a)
        cost = max(loss.value(y, z, now.a) - now.context[LEAST_LOSS], 0.0)
        # The parabola with this loss and slope, steadied by the usual ones. It is exact for squared loss.
        curvature = unit * (slope * slope + now.context[USUAL_SLOPE]) / (2.0 * (cost + usual))
        if usual > 0.0 and finite(curvature):  # with no usual loss, 0 / 0 would hang on rounding
            pull = curvature * (z - x[0]) - unit * slope
            for i in range(1, n):
                s.vectors[OPEN_B, i] += (x[i] - x[0]) * pull
                s.vectors[OPEN_SLOPE, i] += (x[i] - x[0]) * unit * slope
                for j in range(1, n):
                    s.vectors[H + n + i, j] += curvature * (x[i] - x[0]) * (x[j] - x[0])
            s.scalars[ROUNDS] += 1.0
            s.scalars[OPEN_NOISE] += unit * cost
        return y

    @staticmethod
    def update(s: State, r: Floats) -> None:
        v, n, pull = s.vectors, r.size, s.spare
        caution = CAUTION * _close_batch(s, n)
        if s.scalars[UNUSED] < NEWS * s.scalars[EVIDENCE]:
            return
        s.scalars[UNUSED] = 0.0
        for i in range(n):
            pull[i] = v[B, i] - caution * v[MOVED, i]
            for j in range(1, n):
                pull[i] -= v[H + i, j] * (s.prior[j] + v[MOVED, j])
        # One sweep, from the last answer, of the best shift of weight within each pair.
        for i in range(1, n):
            for j in range(i):
                shift = (pull[i] - pull[j]) / (v[H + i, i] + v[H + j, j] - 2.0 * v[H + i, j] + 2.0 * caution)
                shift = larger(-s.prior[i] - v[MOVED, i], -larger(-shift, -s.prior[j] - v[MOVED, j]))
                v[MOVED, i] += shift
                v[MOVED, j] -= shift
                for k in range(n):
                    pull[k] -= shift * (v[H + i, k] - v[H + j, k])
                pull[i] -= shift * caution
                pull[j] += shift * caution


@dataclass(frozen=True)
class Adjust(Blend):
    """The first member, moved toward or away from each other member once the evidence for that is clear."""

    name = "adjust"
    forgetting: float = 0.998
    parts: int = 1  # the levels of one round count as one round

    @property
    def params(self) -> tuple[float, ...]:
        return self.forgetting, 1 / self.parts

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        w[0] = 1.0
        for i in range(1, w.size):
            w[i] = s.vectors[MOVED, i]
            w[0] -= w[i]

    @staticmethod
    def update(s: State, r: Floats) -> None:
        v, n = s.vectors, r.size
        noise = _close_batch(s, n)
        for i in range(1, n):
            pull, own = v[B, i], v[H + i, i]
            for j in range(1, n):
                pull -= v[H + i, j] * v[MOVED, j] if j != i else 0.0
            doubt = (SIGNIFICANT * larger(v[VARIANCE, i], noise * own) / (pull * pull + 1e-100)) ** 2
            v[MOVED, i] = larger(-0.5, -larger(-1.0, -pull / ((own + CAUTION * noise) * (1.0 + doubt))))
