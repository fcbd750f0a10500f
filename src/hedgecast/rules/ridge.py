"""Online ridge regression (Vovk 2001; Azoury and Warmuth 2001)."""

import math
from dataclasses import dataclass, replace
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.errors import SettingError
from hedgecast.losses import Squared
from hedgecast.rules.arithmetic import copy, dot, fill, scale
from hedgecast.rules.base import Advice, Array, Node, Rule, Scalar, Vector, constant
from hedgecast.rules.stack import tuned
from hedgecast.rules.target import Target

MOST_EXPERTS = 2_000
PENALTIES = (1e-5, 1e-3, 1e-1, 1e1)


@piece
def _complete(now: Advice, x: Floats) -> float:
    """Set x to the forecasts, with the awake mean for sleepers, and return the number awake."""
    awake, total = 0.0, 0.0
    for i in range(x.size):
        awake += now.c[i]
        total += now.c[i] * now.x[i]
    for i in range(x.size):
        x[i] = now.c[i] * now.x[i] + (1.0 - now.c[i]) * (total / awake)
    return awake


@piece
def _leverage(rule: "Ridge", x: Floats) -> float:
    """Replace x by v, where U'v = x, and return kappa = |v|^2."""
    for j in range(x.size):
        x[j] /= rule.factor[j, j]
        for i in range(j + 1, x.size):
            x[i] -= x[j] * rule.factor[j, i]
    return dot(x, x)


@piece
def _absorb(rule: "Ridge", x: Floats, z: float) -> float:
    """Rotate the row (x, z) into the next factor, and return how much the least penalised loss rose."""
    n = x.size
    d = rule.next_targets
    for j in range(n):
        u = rule.next_factor[j]
        length = math.sqrt(u[j] * u[j] + x[j] * x[j])
        if length > 0.0:
            cos, sin = u[j] / length, x[j] / length
            for i in range(j, n):
                u[i], x[i] = cos * u[i] + sin * x[i], cos * x[i] - sin * u[i]
            d[j], z = cos * d[j] + sin * z, cos * z - sin * d[j]
    return z * z


@dataclass(frozen=True)
class Ridge(Rule):
    """Least squares on the past, shrunk toward the prior u0 by `penalty`. Weights may be negative.

    With M the inverse of penalty * I + sum(xx'), b = sum((y - u0.x) x) and kappa = x'Mx, it forecasts
    u0.x + x'Mb / (1 + kappa). Bound against any real weights u: penalty * |u - u0|^2 + Q, where Q
    sums (y - u0.x)^2 kappa / (1 + kappa). With `relative`, the penalty is per mean squared forecast of
    the first batch; with no `penalty`, several relative ones compete under AdaHedge.

    M is kept as a triangular factor U, since updating it directly loses most digits on large
    forecasts.

    >>> import hedgecast as hc
    >>> hc.replay([[1, 0]] * 2, [2, 2], Ridge(penalty=1)).predictions.round(3).tolist()
    [0.5, 1.0]
    """

    name = "ridge"
    needs_roster = peeks = True
    normalised = False
    no_bound = "the bound of ridge needs every expert awake in every round"
    penalty: float | None = None
    relative: bool = False

    factor = Array("experts", "experts")  # U, as of the last batch
    targets = Vector()  # d, where U'd = b
    next_factor = Array("experts", "experts")  # the same two, with the open batch in them
    next_targets = Vector()
    strength = Scalar()  # the penalty, which a relative one settles at the first batch
    excess = Scalar()  # Q
    size = Scalar()  # the mean squared forecast, summed over the rounds
    rounds = Scalar()
    slept = Scalar()  # how many forecasts were missing
    largest = Scalar()  # the largest (y - u0.x)^2
    overrun = Scalar("call")
    row = Vector("call")
    solved = Vector("call")

    @constant
    def given_penalty(self) -> float:
        return self.penalty or 0.0

    def check(self) -> None:
        self.require(
            "penalty", 0, cure="Larger values stay closer to the mean; leave it out to have it tuned."
        )

    def wire(self, target: Target, experts: int) -> Node:
        if not isinstance(target.loss, Squared):
            raise SettingError(
                f"The rule ridge needs point forecasts under squared loss, not {target.kind} forecasts "
                f"under {target.loss} loss. Use --loss squared, or a rule such as mlpoly."
            )
        if experts > MOST_EXPERTS:
            raise SettingError(
                f"The rule ridge takes at most {MOST_EXPERTS:,} experts, but there are {experts:,}: "
                "its cost grows with their square. Use mlpoly or auto, or choose fewer with --experts."
            )
        if self.penalty is not None:
            return Node(self)
        return tuned(self, [replace(self, penalty=p, relative=True) for p in PENALTIES]).wire(target, experts)

    def weights(self, now: Advice, w: Floats) -> None:
        n = w.size
        x = self.row
        awake = _complete(now, x)
        fill(w, 0.0)
        if self.strength > 0.0:
            damping = 1.0 / (1.0 + _leverage(self, x))
            for j in range(n - 1, -1, -1):
                w[j] = (damping * self.targets[j] - dot(self.factor[j], w)) / self.factor[j, j]
        orphaned = 0.0
        for i in range(n):
            w[i] += self.prior[i]
            orphaned += (1.0 - now.c[i]) * w[i]
        for i in range(n):
            w[i] = now.c[i] * (w[i] + orphaned / awake)

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        # Q is written as our loss, less the rise of the least penalised loss, plus a slack. For a batch
        # of one that is the formula above; for a larger one it does not depend on the order.
        n = now.x.size
        x, v = self.row, self.solved
        self.slept += n - _complete(now, x)
        self.size += dot(x, x) / n
        self.rounds += 1.0
        centre = dot(self.prior, x)
        self.largest = max(self.largest, now.weight * (y - centre) ** 2)
        copy(v, x)
        slack = _leverage(self, v) * (z - centre) ** 2 if self.strength > 0.0 else 0.0
        root = math.sqrt(now.weight)
        scale(x, root)
        self.excess += now.weight * ((y - z) ** 2 + now.weight * slack) - _absorb(
            self, x, root * (y - centre)
        )
        return y

    def update(self, r: Floats) -> None:
        n = r.size
        if self.strength == 0.0:
            self.strength = self.given_penalty * (self.size / self.rounds if self.relative else 1.0)
            x = self.row
            for j in range(n):
                fill(x, 0.0)
                x[j] = math.sqrt(self.strength)
                self.excess -= _absorb(self, x, 0.0)
        for j in range(n):
            copy(self.factor[j], self.next_factor[j])
        copy(self.targets, self.next_targets)

    def certificate(self, bound: Floats) -> None:
        # One outcome at a time, Q is at most the largest square times ln det(I + sum(xx') / penalty).
        limit = 0.0
        for j in range(bound.size if self.strength > 0.0 else 0):
            limit += self.largest * math.log(self.factor[j, j] ** 2 / self.strength)
        self.overrun = max(0.0, self.excess - limit)
        centre = dot(self.prior, self.prior)
        for i in range(bound.size):
            distance = centre - 2.0 * self.prior[i] + 1.0
            bound[i] = math.nan if self.slept else self.strength * distance + self.excess
