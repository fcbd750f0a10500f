"""Exponential weights with a bound relative to the best expert's loss: ours <= c (ln N + eta L*).

Weighted Majority, WMC and Vovk's algorithm share one proof. Each keeps its loss in a round below
k = c eta times the mix loss -ln(sum of w exp(-eta loss)) / eta. So with

    X_i = sum over rounds of (our loss / k - expert i's loss)

the sum of prior * exp(eta X) never grows, and weights in proportion to its terms are the usual
exponential weights. A sleeper's X stands still. Should the sum grow all the same, as it can when
outcomes come in batches or are not 0 or 1, its growth is added to the bound as drift.
"""

import math
from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.errors import SettingError
from hedgecast.rules.arithmetic import add, exponential, fill, soft_maximum
from hedgecast.rules.base import Advice, RegretRule, Rule, Scalar, Vector, constant
from hedgecast.rules.target import Target


@dataclass(frozen=True, kw_only=True)
class Relative(RegretRule):
    """A rule with the constants eta and c, which are `rate` and `factor` here."""

    any_baseline = True

    lead = Vector()  # X
    losses = Vector()  # the experts' summed losses
    open_losses = Vector()  # those of the open batch
    batches = Scalar()
    overrun = Scalar("call")

    @constant
    def rate(self) -> float:
        raise NotImplementedError

    @constant
    def factor(self) -> float:
        raise NotImplementedError

    def check(self) -> None:
        if self.gradient:
            raise SettingError(f"The rule {self.name} needs the real losses. Leave out gradient.")

    def weights(self, now: Advice, w: Floats) -> None:
        exponential(self.lead, self.rate, now.c, self.prior, w)

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        note_losses(self.open_losses, now)
        return y

    def update(self, r: Floats) -> None:
        batch, k = self.open_losses, self.rate * self.factor
        for i in range(r.size):
            self.lead[i] += r[i] / k + (1.0 / k - 1.0) * batch[i]
        add(self.losses, batch)
        fill(batch, 0.0)
        self.batches += 1.0

    def certificate(self, bound: Floats) -> None:
        eta, k = self.rate, self.rate * self.factor
        start, room = 0.0, math.inf
        for i in range(bound.size):
            start += self.prior[i]
        top = max(math.log(start) / eta, soft_maximum(self.lead, eta, self.prior))
        self.overrun = k * (top - math.log(start) / eta)
        # Each expert limits our loss, and the best limit serves against all of them.
        for i in range(bound.size):
            if self.prior[i] > 0.0:
                room = min(room, max(0.0, top - math.log(self.prior[i]) / eta - self.lead[i]))
        for i in range(bound.size):
            bound[i] = k * (self.lead[i] + room) + (k - 1.0) * self.losses[i]


@piece
def note_losses(batch: Floats, now: Advice) -> None:
    for i in range(batch.size):
        batch[i] += now.c[i] * now.losses[i]


def require_points(rule: Rule, target: Target) -> None:
    if target.kind != "point":
        raise SettingError(
            f"The rule {rule.name} is for the probability of one event, not for {target.kind} forecasts. "
            "Use auto, or a rule such as adahedge."
        )


def one_of(rule: Rule, *settings: str) -> None:
    """Refuse more than one of `settings`, or one that is not positive."""
    for setting in settings:
        rule.require(setting, 0, cure="Leave it out to use the default.")
    if len(given := [name for name in settings if getattr(rule, name) is not None]) > 1:
        raise SettingError(
            f"The rule {rule.name} got both {given[0]} and {given[1]}. Each sets the rate: give one."
        )
