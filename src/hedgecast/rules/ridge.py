"""Online ridge regression (Vovk 2001; Azoury and Warmuth 2001)."""

import math
from dataclasses import dataclass, replace
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.errors import SettingError
from hedgecast.intrinsics import vector
from hedgecast.losses import Squared
from hedgecast.rules.base import Advice, Node, Rule, State
from hedgecast.rules.shared import copy, dot, fill
from hedgecast.rules.stack import tuned
from hedgecast.rules.target import Target

MOST_EXPERTS = 2_000
PENALTIES = (1e-5, 1e-3, 1e-1, 1e1)
LAMBDA, Q, SIZE, ROUNDS, SLEPT = range(5)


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
def _leverage(s: State, x: Floats) -> float:
    """Replace x by v, where U'v = x, and return kappa = |v|^2."""
    for j in range(x.size):
        x[j] /= s.vectors[j, j]
        for i in range(j + 1, x.size):
            x[i] -= x[j] * s.vectors[j, i]
    return dot(x, x)


@piece
def _absorb(s: State, x: Floats, z: float) -> float:
    """Rotate the row (x, z) into the next factor, and return how much the least penalised loss rose."""
    n = x.size
    d = s.vectors[2 * n + 1]
    for j in range(n):
        u = s.vectors[n + 1 + j]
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
    forecasts. The state is (U, d) as of the last batch, then (U, d) with the open batch in it.

    >>> import hedgecast as hc
    >>> hc.replay([[1, 0]] * 2, [2, 2], Ridge(penalty=1)).predictions.round(3).tolist()
    [0.5, 1.0]
    """

    name = "ridge"
    scalars = 5
    needs_roster = peeks = True
    normalised = False
    no_bound = "the bound of ridge needs every expert awake in every round"
    penalty: float | None = None
    relative: bool = False

    def __post_init__(self) -> None:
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

    def rows(self, n: int) -> int:
        return 2 * n + 2

    @property
    def params(self) -> tuple[float, ...]:
        return self.penalty or 0.0, self.relative

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        n = w.size
        x = vector(s.spare, 0, n)
        awake = _complete(now, x)
        fill(w, 0.0)
        if s.scalars[LAMBDA] > 0.0:
            damping = 1.0 / (1.0 + _leverage(s, x))
            for j in range(n - 1, -1, -1):
                w[j] = (damping * s.vectors[n, j] - dot(s.vectors[j], w)) / s.vectors[j, j]
        orphaned = 0.0
        for i in range(n):
            w[i] += s.prior[i]
            orphaned += (1.0 - now.c[i]) * w[i]
        for i in range(n):
            w[i] = now.c[i] * (w[i] + orphaned / awake)

    @staticmethod
    def observe(s: State, now: Advice, y: float, z: float, loss: Any) -> float:
        # Q is written as our loss, less the rise of the least penalised loss, plus a slack. For a batch
        # of one that is the formula above; for a larger one it does not depend on the order.
        n = now.x.size
        x, v = vector(s.spare, 0, n), vector(s.spare, n, n)
        s.scalars[SLEPT] += n - _complete(now, x)
        s.scalars[SIZE] += dot(x, x) / n
        s.scalars[ROUNDS] += 1.0
        centre = dot(s.prior, x)
        copy(v, x)
        slack = _leverage(s, v) * (z - centre) ** 2 if s.scalars[LAMBDA] > 0.0 else 0.0
        s.scalars[Q] += (y - z) ** 2 + slack - _absorb(s, x, y - centre)
        return y

    @staticmethod
    def update(s: State, r: Floats) -> None:
        n = r.size
        if s.scalars[LAMBDA] == 0.0:
            s.scalars[LAMBDA] = s.params[0] * (s.scalars[SIZE] / s.scalars[ROUNDS] if s.params[1] else 1.0)
            x = vector(s.spare, 0, n)
            for j in range(n):
                fill(x, 0.0)
                x[j] = math.sqrt(s.scalars[LAMBDA])
                s.scalars[Q] -= _absorb(s, x, 0.0)
        for j in range(n + 1):
            copy(s.vectors[j], s.vectors[n + 1 + j])

    @staticmethod
    def certificate(s: State, bound: Floats) -> None:
        centre = dot(s.prior, s.prior)
        for i in range(bound.size):
            distance = centre - 2.0 * s.prior[i] + 1.0
            bound[i] = math.nan if s.scalars[SLEPT] else s.scalars[LAMBDA] * distance + s.scalars[Q]
