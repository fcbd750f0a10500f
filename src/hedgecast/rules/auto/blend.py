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
from hedgecast.compiled.intrinsics import clip, finite, larger
from hedgecast.rules.arithmetic import snapped
from hedgecast.rules.auto.screen import Screen
from hedgecast.rules.base import Advice, Array, Node, Rule, Scalar, Vector, constant
from hedgecast.rules.target import Target

CAUTION = 10.0  # the pull toward the starting weights, in units of noise
NEWS = 0.0201  # solve again once this share of the evidence is new
SIGNIFICANT = 3.0  # a correction with this squared t-statistic is half believed
PERSISTENCE = (
    0.7  # how far errors are allowed to repeat from batch to batch, as overlapping horizons make them
)


@piece
def _close_batch(rule: "Blend", n: int) -> float:
    """Add the open batch to the sums, and return the noise: our usual loss, relative to the mean'rule."""
    keep, rounds = rule.forgetting, rule.rounds
    share = 1.0 / math.sqrt(max(rounds, 1.0) / rule.share)  # a batch's rounds are far from independent
    for i in range(1, n):
        rule.b[i], rule.open_b[i] = keep * rule.b[i] + share * rule.open_b[i], 0.0
        slope, rule.open_slope[i] = share * rule.open_slope[i], 0.0
        rule.variance[i] = keep * rule.variance[i] + slope * (slope + 2.0 * PERSISTENCE * rule.echo[i])
        rule.echo[i] = PERSISTENCE * rule.echo[i] + slope
        for j in range(1, n):
            rule.h[i, j], rule.open_h[i, j] = keep * rule.h[i, j] + share * rule.open_h[i, j], 0.0
    rule.noise = keep * rule.noise + share * rule.open_noise
    rule.evidence = keep * rule.evidence + share * rounds
    rule.unused += share * rounds
    rule.rounds = rule.open_noise = 0.0
    return (rule.noise + 1.0) / (rule.evidence + 1.0)


@dataclass(frozen=True)
class Blend(Rule):
    """The convex mix of the members that fits the recent past best. Only for the top of a stack.

    >>> import hedgecast as hc
    >>> rule = hc.rules.Stack([hc.rules.Mean(), hc.rules.MLPoly()], top=Blend())
    >>> hc.replay([[0, 1]] * 20, [1] * 20, rule).predictions[-1].round(1).item()
    1.0
    """

    name = "blend"
    needs_members = peeks = True
    normalised = False
    forgetting: float = 0.995

    moved = Vector()  # the weights, less their start
    h = Array("experts", "experts")
    b = Vector()
    noise = Scalar()  # our losses, relative to the series' usual ones
    evidence = Scalar()  # the rounds, of which those in one batch count for less
    unused = Scalar()  # the evidence since the weights were last solved for
    echo = Vector()  # a fading sum of the batches' slopes along each d
    variance = Vector()  # that of the summed slopes
    open_h = Array("experts", "experts")  # the same sums for the open batch
    open_b = Vector()
    open_slope = Vector()
    open_noise = Scalar()
    rounds = Scalar()
    pull = Vector("call")

    @constant
    def share(self) -> float:
        """The share of a round that each of its parts counts for."""
        return 1.0

    def check(self) -> None:
        self.require("forgetting", 0, 1, cure="It is the share of the past to keep, such as 0.99.")

    def wire(self, target: Target, experts: int) -> Node:
        return Node(self, after=(Screen().wire(target, experts),))

    def weights(self, now: Advice, w: Floats) -> None:
        for i in range(w.size):
            w[i] = larger(self.prior[i] + self.moved[i], 0.0)

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        x, n, unit, usual = now.x, now.x.size, now.context.unit, now.context.usual_loss
        slope = loss.slope(y, snapped(z, y), now.a)
        cost = max(loss.value(y, z, now.a) - now.context.least_loss, 0.0)
        # The parabola with this loss and slope, steadied by the usual ones. It is exact for squared loss.
        curvature = unit * (slope * slope + now.context.usual_slope) / (2.0 * (cost + usual))
        if usual > 0.0 and finite(curvature):  # with no usual loss, 0 / 0 would hang on rounding
            pull = curvature * (z - x[0]) - unit * slope
            for i in range(1, n):
                self.open_b[i] += (x[i] - x[0]) * pull
                self.open_slope[i] += (x[i] - x[0]) * unit * slope
                for j in range(1, n):
                    self.open_h[i, j] += curvature * (x[i] - x[0]) * (x[j] - x[0])
            self.rounds += 1.0
            self.open_noise += unit * cost
        return y

    def update(self, r: Floats) -> None:
        n, pull = r.size, self.pull
        caution = CAUTION * _close_batch(self, n)
        if self.unused < NEWS * self.evidence:
            return
        self.unused = 0.0
        for i in range(n):
            pull[i] = self.b[i] - caution * self.moved[i]
            for j in range(1, n):
                pull[i] -= self.h[i, j] * (self.prior[j] + self.moved[j])
        # One sweep, from the last answer, of the best shift of weight within each pair.
        for i in range(1, n):
            for j in range(i):
                shift = (pull[i] - pull[j]) / (
                    self.h[i, i] + self.h[j, j] - 2.0 * self.h[i, j] + 2.0 * caution
                )
                shift = clip(shift, -self.prior[i] - self.moved[i], self.prior[j] + self.moved[j])
                self.moved[i] += shift
                self.moved[j] -= shift
                for k in range(n):
                    pull[k] -= shift * (self.h[i, k] - self.h[j, k])
                pull[i] -= shift * caution
                pull[j] += shift * caution


@dataclass(frozen=True)
class Adjust(Blend):
    """The first member, moved toward or away from each other member once the evidence for that is clear."""

    name = "adjust"
    forgetting: float = 0.998
    parts: int = 1  # the levels of one round count as one round

    @constant
    def share(self) -> float:
        return 1 / self.parts

    def weights(self, now: Advice, w: Floats) -> None:
        w[0] = 1.0
        for i in range(1, w.size):
            w[i] = self.moved[i]
            w[0] -= w[i]

    def update(self, r: Floats) -> None:
        n = r.size
        noise = _close_batch(self, n)
        for i in range(1, n):
            pull, own = self.b[i], self.h[i, i]
            for j in range(1, n):
                pull -= self.h[i, j] * self.moved[j] if j != i else 0.0
            doubt = (SIGNIFICANT * larger(self.variance[i], noise * own) / (pull * pull + 1e-100)) ** 2
            self.moved[i] = clip(pull / ((own + CAUTION * noise) * (1.0 + doubt)), -0.5, 1.0)
