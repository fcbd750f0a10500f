"""A run round by round, with the numbers that a proof of its bound follows."""

import math
from dataclasses import dataclass

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.engine import Run
from hedgecast.errors import SettingError
from hedgecast.rules import Halving, Hedge, Rule, Vovk
from hedgecast.rules.relative_bounds import Relative
from hedgecast.theory.vovk import round_of


@dataclass(frozen=True)
class Trace:
    """Arrays with a row for each round. Those that do not apply to the rule are None."""

    advice: Floats  # (T, N)
    weights: Floats  # (T, N), as the round's forecast used them
    forecast: Floats
    outcome: Floats
    loss: Floats  # ours, in this round
    expert_losses: Floats  # (T, N), summed up to and including this round
    potential: Floats | None = None  # U before each round, and then after the last
    delta0: Floats | None = None  # Vovk's budgets, and the interval of the forecasts that keep to both
    delta1: Floats | None = None
    lo: Floats | None = None
    hi: Floats | None = None


def trace(run: Run) -> Trace:
    """Each round of a `replay` of one series, under any rule.

    The classical rules have a potential U = -c ln sum of prior * exp(-eta L), with the experts' losses L summed in
    row order. For Halving it is -log2 of the perfect experts' number. With immediate outcomes, our loss in round t
    is at most U[t + 1] - U[t]. For Hedge, c = 1/eta, and the loss may be higher by the round's mixability gap.

    >>> import hedgecast as hc
    >>> shown = trace(hc.replay([[0.2, 0.6]], [1], "vovk", "log"))
    >>> shown.lo.round(6), shown.hi.round(6), np.exp(-np.diff(shown.potential)).round(6)
    (array([0.4]), array([0.4]), array([0.4]))
    """
    learner, rounds = run.learner, run.rounds
    if learner.target.kind != "point" or learner.pools.size > 1:
        raise SettingError(
            "A trace is of one series of points or probabilities of an event. Replay one such."
        )
    if run.weights is None:
        raise SettingError("A trace needs the weights. Replay with keep_weights=True.")
    loss, x, y = learner.target.loss, rounds.forecasts[:, 0], rounds.outcomes
    asleep, weights, forecast = np.isnan(x), run.weights.reshape(x.shape), run.predictions.ravel()
    awake = np.where(asleep, 0.0, 1.0 if rounds.confidence is None else rounds.confidence)
    ours, theirs = loss(y, forecast), awake * np.nan_to_num(loss(y[:, None], x))
    rule = learner.nodes[0].rule if len(learner.nodes) == 1 else None
    potential = _potential(rule, learner.prior, ours, theirs, awake)
    intervals: list[Floats] = []
    if isinstance(rule, Vovk):
        table = np.full((len(x), 4), math.nan)
        for t in np.flatnonzero(~asleep.all(axis=1)):
            table[t] = round_of(loss, rule.factor, rule.rate, x[t, ~asleep[t]], weights[t, ~asleep[t]])[2:6]
        intervals = list(table.T)
    return Trace(x, weights, forecast, y, ours, theirs.cumsum(axis=0), potential, *intervals)


@np.errstate(divide="ignore")
def _potential(
    rule: Rule | None, prior: Floats, ours: Floats, theirs: Floats, awake: Floats
) -> Floats | None:
    def summed(losses: Floats) -> Floats:
        return np.pad(losses.cumsum(axis=0), [(1, 0), (0, 0)])

    if isinstance(rule, Halving):
        return -np.log2((summed(theirs) == 0) @ prior) + 0.0
    if isinstance(rule, Relative):
        c, eta = rule.factor, rule.rate
    elif isinstance(rule, Hedge) and not rule.gradient and rule.forgetting == 1:
        c, eta = 1 / rule.rate, rule.rate
    else:
        return None
    # A sleeper is charged the loss that leaves its share of the weight as the proof needs it.
    charged = theirs + (1 - awake) * np.nan_to_num(ours)[:, None] / (c * eta)
    return -c * np.logaddexp.reduce(np.log(prior) - eta * summed(charged), axis=1)
