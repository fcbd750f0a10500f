"""Exponential weights with a bound relative to the best expert's loss: ours <= c (ln N + eta L*).

Weighted Majority, WMC and Vovk's algorithm share one proof. Each keeps its loss in a round below
k = c eta times the mix loss -ln(sum of w exp(-eta loss)) / eta. So with

    X_i = sum over rounds of (our loss / k - expert i's loss)

the sum of prior * exp(eta X) never grows, and weights in proportion to its terms are the usual
exponential weights. A sleeper's X stands still. Should the sum grow all the same, as it can when
outcomes come in batches or are not 0 or 1, its growth is added to the bound, like Hedge's gaps.
"""

import math
from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.errors import RoundError, SettingError
from hedgecast.losses import Absolute, Squared, ZeroOne
from hedgecast.rules.base import Advice, RegretRule, Rule, State
from hedgecast.rules.shared import add, exponential, fill, soft_maximum
from hedgecast.rules.target import Target

X, LOSSES, BATCH = range(3)  # the state vectors; BATCH holds the experts' losses in the open batch
ETA, C = range(2)  # the first parameters
CULPRIT, VALUE, UPDATES = range(3)  # the first scalars: 1 + a refused expert, its forecast; batches so far
TIE = 1e-9  # votes this close differ only by rounding


@dataclass(frozen=True, kw_only=True)
class Relative(RegretRule):
    """A rule whose first two parameters are eta and c."""

    vectors, scalars = 3, 3
    any_baseline = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gradient:
            raise SettingError(f"The rule {self.name} needs the real losses. Leave out gradient.")

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        exponential(s.vectors[X], s.params[ETA], now.c, s.prior, w)

    @staticmethod
    def observe(s: State, now: Advice, y: float, z: float, loss: Any) -> float:
        note_losses(s.vectors[BATCH], now)
        return y

    @staticmethod
    def update(s: State, r: Floats) -> None:
        batch, k = s.vectors[BATCH], s.params[ETA] * s.params[C]
        for i in range(r.size):
            s.vectors[X, i] += r[i] / k + (1.0 / k - 1.0) * batch[i]
        add(s.vectors[LOSSES], batch)
        fill(batch, 0.0)
        s.scalars[UPDATES] += 1.0

    @staticmethod
    def certificate(s: State, bound: Floats) -> None:
        eta, k = s.params[ETA], s.params[ETA] * s.params[C]
        start, room = 0.0, math.inf
        for i in range(bound.size):
            start += s.prior[i]
        top = max(math.log(start) / eta, soft_maximum(s.vectors[X], eta, s.prior))
        # Each expert limits our loss, and the best limit serves against all of them.
        for i in range(bound.size):
            if s.prior[i] > 0.0:
                room = min(room, max(0.0, top - math.log(s.prior[i]) / eta - s.vectors[X, i]))
        for i in range(bound.size):
            bound[i] = k * (s.vectors[X, i] + room) + (k - 1.0) * s.vectors[LOSSES, i]


@piece
def note_losses(batch: Floats, now: Advice) -> None:
    for i in range(batch.size):
        batch[i] += now.c[i] * now.losses[i]


@piece
def vote(s: State, now: Advice, w: Floats, loss: Any) -> float:
    """The weight of the experts who say 1. NaN if the loss counts a forecast as only part of a vote."""
    ayes = s.scalars[CULPRIT] = 0.0
    for i in range(w.size):
        ayes += w[i] if now.x[i] >= 0.5 else 0.0
        if loss.value(1.0 if now.x[i] >= 0.5 else 0.0, now.x[i], now.a) != 0.0:
            return refuse(s, now, i)
    return ayes


@piece
def majority(ayes: float) -> float:
    """1 if at least half say so, else 0. NaN stays NaN."""
    return 1.0 if ayes >= 0.5 - TIE else 0.0 * ayes


@piece
def refuse(s: State, now: Advice, expert: int) -> float:
    s.scalars[CULPRIT], s.scalars[VALUE] = expert + 1.0, now.x[expert]
    return math.nan


def refusal(rule: Rule, s: State, round: int, needs: str, cure: str) -> RoundError | None:
    """The error for what `refuse` noted in the latest forecast."""
    culprit, value = s.scalars[[CULPRIT, VALUE]]
    cause = f"The rule {rule.name} needs {needs}, but one is {value:g}"
    return RoundError(cause, cure, round, int(culprit) - 1) if culprit else None


def not_a_vote(rule: Rule, s: State, round: int) -> RoundError | None:
    cure = "To count probabilities of 1/2 or more as votes for 1, use zero-one loss."
    return refusal(rule, s, round, "forecasts of 0 or 1", cure)


def require_mistakes(rule: Rule, target: Target) -> None:
    """Refuse a loss that does not count mistakes when forecasts and outcomes are 0 or 1."""
    if not isinstance(target.loss, ZeroOne | Absolute | Squared):
        raise SettingError(
            f"The rule {rule.name} counts mistakes, and {target.loss} loss does not. Use zero-one."
        )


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
