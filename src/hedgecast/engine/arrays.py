"""`replay` and `allocate`: one series, given as arrays."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from hedgecast import rules
from hedgecast.engine.checks import arrays, checked_reference, numbers
from hedgecast.engine.intervals import LevelLike, Levels, around
from hedgecast.engine.layout import flatten
from hedgecast.engine.play import Run, play
from hedgecast.engine.promise import Promise
from hedgecast.engine.rounds import Rounds
from hedgecast.errors import InputError, SettingError
from hedgecast.losses import LossLike
from hedgecast.losses.linear import Linear
from hedgecast.rules import RuleLike
from hedgecast.rules.target import Target


def replay(
    forecasts: ArrayLike,
    outcomes: ArrayLike,
    rule: RuleLike = "auto",
    loss: LossLike | None = None,
    delay: int = 0,
    *,
    prior: ArrayLike | None = None,
    confidence: ArrayLike | None = None,
    quantiles: Sequence[float] | None = None,
    level: LevelLike = None,
    never_worse_than: float | str | None = None,
    reference: ArrayLike | None = None,
    keep_weights: bool = True,
) -> Run:
    """Combine `forecasts` (T, N) round by round, as if the `outcomes` (T,) had arrived one at a time.

    Round t sees the outcomes up to t - 1 - `delay`. A NaN forecast is asleep, and `confidence` (T, N)
    in [0, 1] gives degrees of that. A NaN outcome is never learned. Forecasts (T, N, K) are
    `quantiles` at K levels or, without levels, the probabilities of classes 0 to K - 1; predictions
    are then (T, K) and weights (T, N, K). The loss defaults to squared, pinball or Brier.

    With `level=[80, 95]`, `intervals[80]` (T, 2) has the ends of an interval around each point prediction.

    With `never_worse_than=0.05`, the summed loss is at no time more than 5% above the plain mean's, or above
    that of the `reference`: an expert's position, or forecasts in the shape of the predictions.

    >>> run = replay([[1.0, 3.0], [1.0, 3.0]], [3.0, 3.0], rule="mlpoly")
    >>> run.predictions.tolist(), run.regret <= run.bound
    ([2.0, 3.0], True)
    """
    x, y, target = arrays(forecasts, outcomes, loss, quantiles)
    count, _, experts = x.shape
    if not isinstance(delay, Integral) or delay < 0:
        raise SettingError(f"The delay must be a whole number of rounds, 0 or more, but is {delay!r}.")
    c = None if confidence is None else numbers(confidence, "confidences")
    if c is not None and c.shape != (count, experts):
        raise InputError(
            f"Confidences of shape {c.shape} do not fit the forecasts. Give them as {count, experts}."
        )

    delay = min(int(delay), count)
    clock = np.arange(count + delay + 1)
    one = np.zeros(1, np.int32)
    rounds = Rounds(x, y, clock[:count], clock[delay + 1 :], np.zeros(count, np.int32), one, confidence=c)
    promise, levels = Promise.of(never_worse_than), Levels.of(level)
    learner_of_ends = levels.rule(target) if levels else None
    if reference is not None:
        rounds = replace(rounds, reference=checked_reference(reference, x, target))
    run = play(rounds, target, rules.resolve(rule), prior, keep_weights, promise=promise)
    if learner_of_ends:
        ends = play(around(rounds, run.predictions, levels), levels.target, learner_of_ends).predictions
        run = replace(run, intervals=levels.paired(ends))
    if target.kind != "point":
        return run if run.weights is None else replace(run, weights=run.weights.transpose(0, 2, 1))
    if run.weights is not None and run.offsets is not None:
        run = replace(run, weights=run.weights[:, 0], offsets=run.offsets[:, 0])
    return replace(run, predictions=run.predictions[:, 0])


def allocate(
    losses: ArrayLike,
    rule: RuleLike = "adahedge",
    delay: int = 0,
    *,
    prior: ArrayLike | None = None,
    confidence: ArrayLike | None = None,
    keep_weights: bool = True,
) -> Run:
    """Spread weight over experts whose `losses` (T, N) are revealed after each round.

    The run's `predictions` are our own losses, weights[t] @ losses[t]. `auto` means AdaHedge here.

    >>> allocate([[0, 1], [0, 1]], "follow-the-leader").predictions.tolist()
    [0.5, 0.0]
    """
    matrix, chosen = numbers(losses, "losses"), rules.resolve(rule)
    if matrix.ndim != 2:
        raise InputError(
            f"The losses have shape {matrix.shape}. Give one row per round and one column per expert."
        )
    chosen = rules.AdaHedge() if isinstance(chosen, rules.Auto) else chosen
    if chosen.peeks or any(
        node.rule.peeks for node in flatten(chosen.wire(Target(Linear()), matrix.shape[1]))
    ):
        raise SettingError(
            f"The rule {chosen.name} looks at the round's forecasts, and here there are only losses. "
            "Use a rule such as adahedge, or call replay."
        )
    outcomes = np.zeros(len(matrix))
    return replay(
        matrix,
        outcomes,
        chosen,
        Linear(),
        delay,
        prior=prior,
        confidence=confidence,
        keep_weights=keep_weights,
    )
