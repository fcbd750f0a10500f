"""Online to batch: a run becomes a fixed predictor for new examples."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats
from hedgecast.engine import Run
from hedgecast.engine.checks import check_forecasts, numbers, refuse_infinite
from hedgecast.errors import InputError, SettingError
from hedgecast.losses import ZeroOne

ROUNDING = 1e-12


@dataclass(frozen=True, repr=False)
class Predictor:
    """The mean of the T predictors that the learner held, one before each example.

    Its risk is its expected loss on a new example. The bounds need examples that are independent and
    identically distributed, so they say nothing about time series, and a loss convex in the forecast.
    """

    run: Run
    weights: Floats | None  # (N,), if the rule only averages: then the predictor is forecasts @ weights

    def predict(self, forecasts: ArrayLike) -> Floats:
        """The forecasts (M,) for the experts' forecasts (M, N), in which NaN is asleep."""
        x, learner = numbers(forecasts, "forecasts"), self.run.learner
        if x.ndim != 2 or x.shape[1] != learner.experts:
            raise InputError(
                f"Forecasts of shape {x.shape} do not fit the experts. Give {learner.experts} columns."
            )
        refuse_infinite(x)
        check_forecasts(x[:, None], learner.target)
        if self.weights is not None and not np.isnan(x).any():
            return learner.target.loss.advice(x) @ self.weights
        return self._replayed(x)

    def risk_bound(self, most: float, delta: float = 0.05) -> float:
        """With probability 1 - delta, risk <= mean loss + most sqrt(ln(1/delta) / 2T).

        `most` is the largest loss that any example can cause.
        """
        return self.run.certificate.loss / self._rounds + self._deviation(most, delta)

    def excess_risk_bound(self, most: float, delta: float = 0.05) -> float | None:
        """With probability 1 - delta, risk - an expert's risk <= bound / T + most sqrt(2 ln(1/delta) / T).

        It holds for any expert chosen in advance, such as that of least risk. None if the run has no bound.
        """
        deviation, bound = self._deviation(most, delta), self.mean_excess_risk_bound
        return None if bound is None else bound + 2 * deviation

    @property
    def mean_excess_risk_bound(self) -> float | None:
        """bound / T. Over training sets, its mean is at least that of risk - an expert's risk."""
        return None if self.run.bound is None else self.run.bound / self._rounds

    @property
    def _rounds(self) -> int:
        return len(self.run.predictions)

    def _deviation(self, most: float, delta: float) -> float:
        if not 0 < delta < 1:
            raise SettingError(f"delta is the chance that the bound fails, such as 0.05, but is {delta!r}.")
        rounds = self.run.rounds
        forecasts = np.column_stack([self.run.predictions, rounds.forecasts[:, 0]])
        losses = self.run.learner.target.loss(rounds.outcomes[:, None], forecasts)
        if not -ROUNDING * most <= losses.min() <= losses.max() <= most:
            raise SettingError(
                f"The bound needs losses from 0 to most={most!r}, but the run has them from {losses.min():g} "
                f"to {losses.max():g}. Give the largest loss that any example can cause."
            )
        return most * math.sqrt(math.log(1 / delta) / (2 * self._rounds))

    def _replayed(self, x: Floats) -> Floats:
        """Learn again, and forecast all new examples before each old one. It takes T times M steps."""
        learner, rounds, new = self.run.learner.fresh(), self.run.rounds, len(x)
        fresh, past, total = (
            learner.next_sheet(x[:, None], np.zeros(new, np.int32)),
            learner.sheet(rounds),
            np.zeros(new),
        )
        for t in np.arange(rounds.outcomes.size)[:, None]:
            fresh.issued[:] = math.nan
            learner.forecast(np.arange(new), fresh)
            total += fresh.issued[:, 0]
            learner.forecast(t, past)
            learner.learn(t, past)
        return total / self._rounds


def online_to_batch(run: Run) -> Predictor:
    """The fixed predictor of a `replay` over complete examples with no delay.

    >>> import hedgecast as hc
    >>> predictor = online_to_batch(hc.replay([[0, 1], [0, 1]], [1, 1], "follow-the-leader"))
    >>> predictor.weights.tolist(), predictor.predict([[0.0, 2.0]]).tolist()
    ([0.25, 0.75], [1.5])
    """
    rounds, learner = run.rounds, run.learner
    loss = learner.target.loss
    if learner.target.kind != "point" or isinstance(loss, ZeroOne):
        raise SettingError(
            "Online to batch needs point forecasts and a convex loss. Replay with one, such as absolute."
        )
    in_turn = learner.pools.size == 1 and (rounds.known[:-1] <= rounds.origin[1:]).all()
    complete = loss.defined(rounds.outcomes).all() and not np.isnan(rounds.forecasts).any()
    if not (rounds.outcomes.size and in_turn and complete and rounds.confidence is None):
        raise InputError(
            "Online to batch needs one series of complete examples, each learned before the next. "
            "Replay without delay, sleepers, confidences or missing outcomes."
        )
    # A rule that looks at the round's forecasts is no fixed mix of them, whatever its weights were.
    averages = not any(
        node.rule.peeks or node.rule.screens or node.rule.has("forecast") for node in learner.nodes
    )
    if averages and run.weights is not None:
        return Predictor(run, run.weights.reshape(rounds.outcomes.size, -1).mean(axis=0))
    return Predictor(run, None)
