"""Counting votes of 0 or 1, and refusing forecasts that are not what a rule needs."""

import math
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.errors import RoundError, SettingError
from hedgecast.losses import Absolute, Squared, ZeroOne
from hedgecast.rules.base import Advice, Rule, Scalar
from hedgecast.rules.target import Target

TIE = 1e-9  # votes this close differ only by rounding


class Refusing(Rule):
    """A rule that may refuse an expert's forecast. A kernel cannot raise, so it notes which one."""

    refused_expert = Scalar()  # counted from 1; it is 0 if the latest round was accepted
    refused_value = Scalar()

    def explain(self, round: int) -> RoundError | None:
        cure = "To count probabilities of 1/2 or more as votes for 1, use zero-one loss."
        return self.refusal(round, "forecasts of 0 or 1", cure)

    def refusal(self, round: int, needs: str, cure: str) -> RoundError | None:
        cause = f"The rule {self.name} needs {needs}, but one is {self.refused_value:g}"
        return RoundError(cause, cure, round, int(self.refused_expert) - 1) if self.refused_expert else None


@piece
def refuse(rule: Refusing, now: Advice, expert: int) -> float:
    """Note a forecast that the rule cannot take, and return the NaN that stops the run."""
    rule.refused_expert, rule.refused_value = expert + 1.0, now.x[expert]
    return math.nan


@piece
def vote(rule: Refusing, now: Advice, w: Floats, loss: Any) -> float:
    """The weight of the experts who say 1. NaN if the loss counts a forecast as only part of a vote."""
    ayes = rule.refused_expert = 0.0
    for i in range(w.size):
        ayes += w[i] if now.x[i] >= 0.5 else 0.0
        if loss.value(1.0 if now.x[i] >= 0.5 else 0.0, now.x[i], now.a) != 0.0:
            return refuse(rule, now, i)
    return ayes


@piece
def majority(ayes: float) -> float:
    """1 if at least half say so, else 0. NaN stays NaN."""
    return 1.0 if ayes >= 0.5 - TIE else 0.0 * ayes


def require_mistakes(rule: Rule, target: Target) -> None:
    """Refuse a loss that does not count mistakes when forecasts and outcomes are 0 or 1."""
    if not isinstance(target.loss, ZeroOne | Absolute | Squared):
        raise SettingError(
            f"The rule {rule.name} counts mistakes, and {target.loss} loss does not. Use zero-one."
        )
