"""Vovk's Aggregating Algorithm, for squared, Brier and log loss."""

import math
from dataclasses import dataclass, replace
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import clip, exp, larger
from hedgecast.errors import SettingError
from hedgecast.losses import Brier, Log, Squared
from hedgecast.losses.brier import ClassBrier
from hedgecast.rules.arithmetic import SMALLEST, add, exponential, fill, project, soft_maximum
from hedgecast.rules.base import Advice, Array, Node, Scalar, Vector, constant
from hedgecast.rules.hedge import Exponential
from hedgecast.rules.target import Target


@piece
def _substitute(x: Floats, w: Floats, low: float, high: float) -> float:
    """The forecast whose squared loss is at most the mix loss, wherever in [low, high] y falls."""
    width, at_low, at_high = high - low, 0.0, 0.0
    for i in range(w.size):
        u = clip((x[i] - low) / width, 0.0, 1.0)
        at_low += w[i] * exp(-2.0 * u * u)
        at_high += w[i] * exp(-2.0 * (1.0 - u) ** 2)
    return low + width * (0.5 + 0.25 * math.log(at_high / at_low))


@piece
def _bound(rule: "Aggregating", eta: float, bound: Floats) -> None:
    """ln(1/prior)/eta, plus the summed mixability gaps in case they are positive, which the theorem rules out."""
    mass = 0.0
    for i in range(bound.size):
        mass += rule.prior[i]
    rule.overrun = max(0.0, soft_maximum(rule.regret, eta, rule.prior) - math.log(mass) / eta)
    for i in range(bound.size):
        cost = math.log(mass / rule.prior[i]) if rule.prior[i] > 0.0 else math.inf
        bound[i] = cost / eta + rule.overrun


@dataclass(frozen=True)
class Aggregating(Exponential):
    """Exponential weights at the loss's own rate, with a forecast that leaves no mixability gap.

    So with immediate outcomes the bound is ln(1/prior)/eta however long the run: eta is 1
    for log loss and for Brier loss over classes, 2 for an event's Brier loss, and 2/(high - low)^2
    for squared loss with outcomes in [low, high]. Without that range it uses the largest error so
    far on either side of the weighted mean. What batches and outcomes beyond the range cost is drift.

    >>> import hedgecast as hc
    >>> run = hc.replay([[0.1, 0.9]] * 1000, [1] * 1000, "aggregating", "brier")
    >>> round(run.regret, 4), round(run.bound, 4), run.drift
    (0.3125, 0.3466, 0.0)
    """

    name = "aggregating"
    peeks = True
    low: float | None = None
    high: float | None = None

    overrun = Scalar("call")

    def check(self) -> None:
        if self.gradient:
            raise SettingError("The rule aggregating needs the real losses. Leave out gradient.")
        if (self.low is None) != (self.high is None):
            raise SettingError("The rule aggregating needs both ends of the range, as in low=0,high=100.")
        self.require("low", -math.inf, cure="Give the smallest possible outcome.")
        self.require("high", self.low or 0, cure="Give the largest possible outcome.")

    def wire(self, target: Target, experts: int) -> Node:
        loss, settings = target.loss, {**self.settings(), "own_loss": True}
        if self.low is not None and type(loss) is not Squared:
            raise SettingError(f"A range is for squared loss, not {loss} loss. Leave out low and high.")
        if isinstance(loss, Log):
            return Node(_Bayes(**settings))
        if isinstance(loss, ClassBrier):
            return Node(_OverClasses(**settings))
        if isinstance(loss, Brier):
            return Node(replace(self, low=0.0, high=1.0, own_loss=True))
        if isinstance(loss, Squared):
            return Node(_Unranged(**settings) if self.low is None else replace(self, own_loss=True))
        raise SettingError(
            f"The rule aggregating needs squared, brier or log loss, not {loss} loss. "
            "Use mlpoly or adahedge, or vovk for outcomes of 0 and 1."
        )

    @constant
    def bottom(self) -> float:
        return self.low or 0.0

    @constant
    def top(self) -> float:
        return self.high or 0.0

    @constant
    def rate(self) -> float:
        return 1.0 if self.low is None else 2 / (self.top - self.bottom) ** 2

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        return _substitute(now.x, w, self.bottom, self.top)

    def certificate(self, bound: Floats) -> None:
        _bound(self, self.rate, bound)


class _Bayes(Aggregating):
    """Under log loss the weighted mean itself leaves no gap."""

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        return mixed


class _OverClasses(Aggregating):
    """Brier loss over classes (Vovk and Zhdanov 2009): project -g/2 on the simplex, g the mix losses."""

    whole_round = True

    squares = Vector("call")  # each expert's squared probabilities, summed
    pooled_probabilities = Array("parts", per="call")

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        classes = now.table.shape[0]
        squares, g = self.squares, self.pooled_probabilities
        fill(squares, 0.0)
        for k in range(classes):
            for i in range(w.size):
                squares[i] += now.table[k, i] ** 2
        for k in range(classes):
            mass = 0.0
            for i in range(w.size):
                cost = squares[i] - 2.0 * now.table[k, i] + 1.0 if w[i] > 0.0 else 0.0
                mass += w[i] * exp(-larger(cost, 0.0))
            g[k] = 0.5 * math.log(mass)
        project(g)
        return g[now.part]


class _Unranged(Aggregating):
    """Squared loss on the weighted mean plus or minus `width`. The rate only falls, which keeps the proof."""

    width = Scalar()  # the largest error up to the last batch
    next_width = Scalar()  # the same, with the open batch

    def weights(self, now: Advice, w: Floats) -> None:
        width = self.width
        exponential(self.regret, 0.5 / width**2 if width > 0.0 else 0.0, now.c, self.prior, w)

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        width = self.width
        return _substitute(now.x, w, mixed - width, mixed + width) if width > 1e-9 * abs(mixed) else mixed

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        self.next_width = max(self.next_width, abs(y - z))
        return y

    def update(self, r: Floats) -> None:
        add(self.regret, r)
        self.width = self.next_width if self.next_width > SMALLEST else 0.0

    def certificate(self, bound: Floats) -> None:
        if self.width > 0.0:
            _bound(self, 0.5 / self.width**2, bound)
        else:  # It has never missed.
            self.overrun = 0.0
            fill(bound, 0.0)
