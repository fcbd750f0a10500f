"""Members that shift another rule's forecast. What they add is the offset of a run."""

from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.intrinsics import finite
from hedgecast.rules.base import Advice, Node, Rule, State
from hedgecast.rules.screen import OUTCOME, REACH, Screen
from hedgecast.rules.target import Target

VALUE, SUM, WEIGHT, OPEN_SUM, OPEN_WEIGHT, ROUNDS = range(6)
NEGATIVE, MIXED, TOP = range(3)


@piece
def _within_reach(shift: float, now: Advice) -> float:
    return min(max(shift, -now.context[REACH]), now.context[REACH])


@piece
def _note(s: State, value: float, weight: float) -> None:
    s.scalars[OPEN_SUM] += weight * value
    s.scalars[OPEN_WEIGHT] += weight
    s.scalars[ROUNDS] += 1.0


@dataclass(frozen=True, kw_only=True)
class Correction(Rule):
    """Keeps a running mean for each series, in which each batch counts once and params[0] is the share kept."""

    scalars = 6
    needs_members = peeks = True
    normalised = False
    local: bool = True

    @staticmethod
    def update(s: State, r: Floats) -> None:
        v, keep = s.scalars, s.params[0]
        v[SUM] = keep * v[SUM] + v[OPEN_SUM] / v[ROUNDS]
        v[WEIGHT] = keep * v[WEIGHT] + v[OPEN_WEIGHT] / v[ROUNDS]
        v[VALUE] = v[SUM] / v[WEIGHT]
        v[OPEN_SUM] = v[OPEN_WEIGHT] = v[ROUNDS] = 0.0


@dataclass(frozen=True)
class Debias(Correction):
    """`rule`'s forecast plus its running mean error in the series. Put it in a stack beside `rule`.

    >>> import hedgecast as hc
    >>> hc.replay([[1, 3]] * 2, [3, 3], Debias(hc.rules.Mean())).offsets.tolist()
    [0.0, 1.0]
    """

    name = "debias"
    rule: Rule
    forgetting: float = 0.9

    def __post_init__(self) -> None:
        if self.forgetting != 0:
            self.require("forgetting", 0, 1, cure="It is the share of the past to keep, such as 0.9.")

    def wire(self, target: Target, experts: int) -> Node:
        return Node(self, (self.rule.wire(target, experts),), after=(Screen().wire(target, experts),))

    @property
    def params(self) -> tuple[float, ...]:
        return (self.forgetting,)

    @staticmethod
    def forecast(s: State, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        return mixed + _within_reach(s.scalars[VALUE], now)

    @staticmethod
    def observe(s: State, now: Advice, y: float, z: float, loss: Any) -> float:
        # A quantile is meant to miss mostly on one side, so its errors are weighted as its loss weights them.
        weight = abs(loss.slope(y, now.x[0], now.a)) if loss.quantile else 1.0
        _note(s, _within_reach(y - now.x[0], now), weight)
        return y


class LastOutcome(Correction):
    """The series' latest outcome, or the mean of its latest batch. Experts often lag behind it."""

    name = "last-outcome"

    @property
    def params(self) -> tuple[float, ...]:
        return (0.0,)

    @staticmethod
    def forecast(s: State, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        return mixed + _within_reach(s.scalars[VALUE] - mixed, now) if s.scalars[WEIGHT] else mixed

    @staticmethod
    def observe(s: State, now: Advice, y: float, z: float, loss: Any) -> float:
        # If the outcome was tamed only because every expert was wild, the untamed one is the better guide.
        given, last = now.context[OUTCOME], s.scalars[VALUE]
        _note(s, given if abs(given - last) < abs(y - last) else y, 1.0)
        return y


class Widen(Rule):
    """A quantile, pushed out by the experts' mean distance from their central quantile."""

    name = "widen"
    needs_members = peeks = True
    normalised = False

    @staticmethod
    def forecast(s: State, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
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
    scalars = 3
    needs_members = peeks = True
    normalised = False
    local: bool = True

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        w[0], w[1] = 1.0, 0.0

    @staticmethod
    def forecast(s: State, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        safe = now.x[1]
        if not s.scalars[NEGATIVE]:
            mixed = max(mixed, min(safe, 0.0))
            if not s.scalars[MIXED]:
                mixed = min(mixed, max(safe, s.scalars[TOP]))
        if loss.probabilities:
            return min(mixed, 1.0)
        return mixed if loss.convex or finite(loss.value(safe, mixed, now.a)) else safe

    @staticmethod
    def observe(s: State, now: Advice, y: float, z: float, loss: Any) -> float:
        v, outcome = s.scalars, now.context[OUTCOME]
        v[NEGATIVE] = max(v[NEGATIVE], outcome < 0.0)
        v[MIXED] = max(v[MIXED], outcome > 0.0 and v[TOP] > 0.0 and outcome != v[TOP])
        v[TOP] = max(v[TOP], outcome)
        return y
