"""The linear pool: the mixture of the experts' distributions (Stone 1961)."""

import math
from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.rules.base import Advice, Array, Node, Rule, Vector
from hedgecast.rules.mean import Mean
from hedgecast.rules.target import Target

PRECISION = 1e-13  # of a quantile, relative to the experts' range at its level


@dataclass(frozen=True)
class LinearPool(Rule):
    """The quantiles of the mixture sum of prior * F, where F is the distribution that an expert's quantiles imply.

    The mixture is wider than the mean of the quantiles when the experts disagree. F passes through the expert's
    sorted quantiles. Between them and beyond them it is linear on the normal scale, so it is exact for a normal
    distribution. Equal quantiles are a point mass. For points and class probabilities the mixture is the
    weighted mean. The rule never learns, so it has no bound.

    >>> import hedgecast as hc
    >>> normals = [[[-1.0, 0.0, 1.0], [19.0, 20.0, 21.0]]]
    >>> hc.replay(normals, [0.0], "linear-pool", quantiles=[0.25, 0.5, 0.75]).predictions.round(6).tolist()
    [[0.0, 10.0, 20.0]]
    """

    name = "linear-pool"
    no_bound = "the linear pool never learns, so nothing limits its regret"

    def wire(self, target: Target, experts: int) -> Node:
        if target.kind != "quantile":
            return Node(Mean(**self.settings()))
        return Node(_OfQuantiles(**self.settings()))


@dataclass(frozen=True)
class _OfQuantiles(LinearPool):
    peeks = whole_round = True

    normal_scores = Array("parts", per="run")  # the standard normal's quantiles at the levels
    knots = Array("experts", "parts", per="call")  # each expert's quantiles, sorted, without the missing ones
    scores = Array("experts", "parts", per="call")  # the normal scores of their levels
    counts = Vector("call")

    def fixed(self, target: Target) -> dict[str, Any]:
        return {"normal_scores": target.normal_scores}

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        """Solve F(x) = level by Newton's method, with bisection wherever that is slow."""
        low, high = _gather(self, now, w)
        if low == high or _excess(self, w, low, now.a)[0] > 0.0:
            return low
        tolerance, step, x = PRECISION * (high - low), high - low, min(max(mixed, low), high)
        while abs(step) > tolerance:
            excess, density = _excess(self, w, x, now.a)
            if excess == 0.0:
                break
            low, high = (low, x) if excess > 0.0 else (x, high)
            newton = -excess / density if density > 0.0 else math.inf
            fast = low <= x + newton <= high and abs(newton) < abs(step) / 2
            step = newton if fast else (low + high) / 2 - x
            step, x = (x + step) - x, x + step
        for i in range(w.size):  # The answer at a point mass is that point, to the last digit.
            for k in range(int(self.counts[i])):
                if abs(self.knots[i, k] - x) <= 2 * tolerance:
                    return self.knots[i, k]
        return x


@piece
def _gather(rule: _OfQuantiles, now: Advice, w: Floats) -> tuple[float, float]:
    """Fill in the knots, and return the experts' least and greatest quantile at this level, which bracket ours."""
    low, high = math.inf, -math.inf
    for i in range(w.size):
        count, here = 0, 0
        for part in range(now.table.shape[0] if w[i] > 0.0 else 0):
            value, place = now.table[part, i], count
            if value == value:
                while place and rule.knots[i, place - 1] > value:
                    rule.knots[i, place], place = rule.knots[i, place - 1], place - 1
                rule.knots[i, place], rule.scores[i, count] = value, rule.normal_scores[part]
                here, count = count if part == now.part else here, count + 1
        rule.counts[i] = count
        if count:
            low, high = min(low, rule.knots[i, here]), max(high, rule.knots[i, here])
    return low, high


@piece
def _excess(rule: _OfQuantiles, w: Floats, x: float, level: float) -> tuple[float, float]:
    """The mixture's F(x) - level, and its density. Tails are summed apart, so that a tiny one still counts."""
    bulk, tails, density = -level, 0.0, 0.0
    for i in range(w.size):
        count, below = int(rule.counts[i]), 0
        while below < count and rule.knots[i, below] <= x:
            below += 1
        k = max(min(below - 1, count - 2), 0)
        width = rule.knots[i, k + 1] - rule.knots[i, k] if count > 1 else 0.0
        if width == 0.0:  # The outermost quantiles are equal, so there is no tail beyond them.
            bulk += w[i] if below else 0.0
            continue
        slope = (rule.scores[i, k + 1] - rule.scores[i, k]) / width
        z = rule.scores[i, k] + slope * (x - rule.knots[i, k])
        tail = w[i] * math.erfc(abs(z) / math.sqrt(2.0)) / 2
        bulk, tails = (bulk + w[i], tails - tail) if z > 0.0 else (bulk, tails + tail)
        density += w[i] * slope * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    return (bulk if abs(bulk) > 1e-14 else 0.0) + tails, density
