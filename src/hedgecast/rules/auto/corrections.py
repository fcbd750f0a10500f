"""Members that shift another rule's forecast. What they add is the offset of a run."""

from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import finite
from hedgecast.rules.auto.screen import Screen
from hedgecast.rules.base import Advice, Node, Rule, Scalar, constant
from hedgecast.rules.target import Target


@piece
def _within_reach(shift: float, now: Advice) -> float:
    return min(max(shift, -now.context.reach), now.context.reach)


@piece
def _note(s: "RunningMean", value: float, weight: float) -> None:
    s.open_sum += weight * value
    s.open_weight += weight
    s.rounds += 1.0


@dataclass(frozen=True, kw_only=True)
class RunningMean(Rule):
    """Keeps a running mean for each series, in which each batch counts once and `keep` is the share kept."""

    needs_members = peeks = True
    normalised = False
    local: bool = True

    value = Scalar()
    sum = Scalar()
    weight = Scalar()
    open_sum = Scalar()
    open_weight = Scalar()
    rounds = Scalar()

    @constant
    def keep(self) -> float:
        return 0.0

    def update(self, r: Floats) -> None:
        keep = self.keep
        self.sum = keep * self.sum + self.open_sum / self.rounds
        self.weight = keep * self.weight + self.open_weight / self.rounds
        self.value = self.sum / self.weight
        self.open_sum = self.open_weight = self.rounds = 0.0


@dataclass(frozen=True)
class Debias(RunningMean):
    """`rule`'s forecast plus its running mean error in the series. Put it in a stack beside `rule`.

    >>> import hedgecast as hc
    >>> hc.replay([[1, 3]] * 2, [3, 3], Debias(hc.rules.Mean())).offsets.tolist()
    [0.0, 1.0]
    """

    name = "debias"
    rule: Rule
    forgetting: float = 0.9

    def check(self) -> None:
        if self.forgetting != 0:
            self.require("forgetting", 0, 1, cure="It is the share of the past to keep, such as 0.9.")

    def wire(self, target: Target, experts: int) -> Node:
        return Node(self, (self.rule.wire(target, experts),), after=(Screen().wire(target, experts),))

    @constant
    def keep(self) -> float:
        return self.forgetting

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        return mixed + _within_reach(self.value, now)

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        # A quantile is meant to miss mostly on one side, so its errors are weighted as its loss weights them.
        weight = abs(loss.slope(y, now.x[0], now.a)) if loss.quantile else 1.0
        _note(self, _within_reach(y - now.x[0], now), weight)
        return y


class LastOutcome(RunningMean):
    """The series' latest outcome, or the mean of its latest batch. Experts often lag behind it."""

    name = "last-outcome"

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        return mixed + _within_reach(self.value - mixed, now) if self.weight else mixed

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        # If the outcome was tamed only because every expert was wild, the untamed one is the better guide.
        given, last = now.context.outcome, self.value
        _note(self, given if abs(given - last) < abs(y - last) else y, 1.0)
        return y


class Widen(Rule):
    """A quantile, pushed out by the experts' mean distance from their central quantile."""

    name = "widen"
    needs_members = peeks = True
    normalised = False

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        table, parts, total, count = now.table, now.table.shape[0], 0.0, 0.0
        for i in range(table.shape[1]):
            distance = table[now.part, i] - 0.5 * (table[parts // 2, i] + table[(parts - 1) // 2, i])
            total += _within_reach(distance, now) if distance == distance else 0.0
            count += distance == distance
        return mixed + total / max(count, 1.0)


@dataclass(frozen=True, kw_only=True)
class Confine(Rule):
    """The first member, kept to what the outcomes so far suggest is their domain.

    It goes no further below 0 than the second member until an outcome is negative, and no further
    above the outcomes while they are all 0 or one other value, as events are. Where the loss is
    undefined, it is the second member.
    """

    name = "confine"
    needs_members = peeks = True
    normalised = False
    local: bool = True

    negative = Scalar()
    mixed = Scalar()
    top = Scalar()

    def weights(self, now: Advice, w: Floats) -> None:
        w[0], w[1] = 1.0, 0.0

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        safe = now.x[1]
        if not self.negative:
            mixed = max(mixed, min(safe, 0.0))
            if not self.mixed:
                mixed = min(mixed, max(safe, self.top))
        if loss.probabilities:
            return min(mixed, 1.0)
        return mixed if loss.convex or finite(loss.value(safe, mixed, now.a)) else safe

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        outcome = now.context.outcome
        self.negative = max(self.negative, outcome < 0.0)
        self.mixed = max(self.mixed, outcome > 0.0 and self.top > 0.0 and outcome != self.top)
        self.top = max(self.top, outcome)
        return y
