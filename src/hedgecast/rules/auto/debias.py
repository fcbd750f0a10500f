"""A member that shifts another rule's forecast by its running error."""

from dataclasses import dataclass, field
from typing import Any

from hedgecast.compiled import Floats
from hedgecast.compiled.intrinsics import clip
from hedgecast.rules.auto.screen import Screen
from hedgecast.rules.base import Advice, Node, Rule, Scalar
from hedgecast.rules.target import Target


@dataclass(frozen=True)
class Debias(Rule):
    """`rule`'s forecast plus its running mean error in the series. Put it in a stack beside `rule`.

    Each batch counts once, and `forgetting` is the share of the past that it keeps.

    >>> import hedgecast as hc
    >>> hc.replay([[1, 3]] * 2, [3, 3], Debias(hc.rules.Mean())).offsets.tolist()
    [0.0, 1.0]
    """

    name = "debias"
    needs_members = peeks = True
    rule: Rule
    forgetting: float = 0.9
    local: bool = field(default=True, kw_only=True)

    errors = Scalar()  # the weighted errors, summed
    mass = Scalar()  # their weights
    open_errors = Scalar()
    open_mass = Scalar()
    open_rounds = Scalar()

    def check(self) -> None:
        if self.forgetting != 0:
            self.require("forgetting", 0, 1, cure="It is the share of the past to keep, such as 0.9.")

    def wire(self, target: Target, experts: int) -> Node:
        return Node(self, (self.rule.wire(target, experts),), after=(Screen().wire(target, experts),))

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        reach = now.context.reach
        return mixed + clip(self.errors / self.mass, -reach, reach) if self.mass else mixed

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        # A quantile is meant to miss mostly on one side, so its errors are weighted as its loss weights them.
        weight = abs(loss.slope(y, now.x[0], now.a)) if loss.quantile else 1.0
        self.open_errors += weight * clip(y - now.x[0], -now.context.reach, now.context.reach)
        self.open_mass += weight
        self.open_rounds += 1.0
        return y

    def update(self, r: Floats) -> None:
        self.errors = self.forgetting * self.errors + self.open_errors / self.open_rounds
        self.mass = self.forgetting * self.mass + self.open_mass / self.open_rounds
        self.open_errors = self.open_mass = self.open_rounds = 0.0
