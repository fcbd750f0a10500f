"""`best_in_hindsight`: what could have been done with all the outcomes known in advance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats, Ints
from hedgecast.engine import Target, checks
from hedgecast.errors import InputError, SettingError
from hedgecast.hindsight.cells import Block, round_losses
from hedgecast.hindsight.mixes import best_convex, best_linear
from hedgecast.hindsight.shifting import best_sequence
from hedgecast.losses import LossLike

KINDS = ("expert", "convex", "linear", "shifting")


@dataclass(frozen=True)
class Best:
    """The best forecast of one kind."""

    kind: str
    weights: Floats  # (N,), or (T, N) for a shifting sequence
    loss: float  # the mean per scored round
    predictions: Floats  # for every round, scored or not; NaN where nobody is awake
    exact: bool  # proved the best; otherwise the best that the search found
    loss_by_switches: Floats | None = None  # entry m allows at most m switches


def best_in_hindsight(
    forecasts: ArrayLike,
    outcomes: ArrayLike,
    kind: str = "convex",
    loss: LossLike | None = None,
    switches: int | None = None,
    *,
    quantiles: Sequence[float] | None = None,
) -> Best:
    """The best "expert", "convex" mix, "linear" mix, or "shifting" sequence of experts.

    The arrays, `loss` and `quantiles` are those of `replay`. A sleeper is stood in for by the mean of
    the awake experts, and one weight serves all of an expert's levels or classes. A sequence changes
    expert at most `switches` times: by default the square root of the scored rounds, and at most 10.

    >>> forecasts, outcomes = [[1, 0], [0, 1]], [1, 1]
    >>> best = best_in_hindsight(forecasts, outcomes)
    >>> best.weights.round(6).tolist(), round(best.loss, 6)
    ([0.5, 0.5], 0.25)
    >>> best_in_hindsight(forecasts, outcomes, "shifting").loss_by_switches.tolist()
    [0.5, 0.0]
    """
    _check_settings(kind, switches)
    x, y, target = _checked(forecasts, outcomes, loss, quantiles)
    if kind == "linear" and target.kind == "class":
        raise SettingError("A linear mix of class probabilities need not sum to 1. Use kind='convex'.")
    rounds = np.arange(y.size)
    block = Block.of(x, rounds, median=False)
    scored = np.flatnonzero(~np.isnan(round_losses(target, y, block.mean)))
    if scored.size == 0:
        raise InputError(
            "No round can be scored, so nothing is best. "
            f"Give at least one round with a forecast and an outcome at which {target.loss} loss is defined."
        )
    seen = block if scored.size == y.size else Block.of(x, scored, median=False)
    present, y = np.flatnonzero(seen.awake), y[scored]
    filled = block.filled.reshape(-1, *block.mean.shape)

    by_switches, exact = None, True
    if kind in ("convex", "linear"):
        weights, solve = np.zeros(len(filled)), best_convex if kind == "convex" else best_linear
        weights[present], exact = solve(seen.cells(target, y).among(present), target.loss)
        predictions = np.tensordot(weights, filled, 1)
    else:
        most = min(math.isqrt(y.size), 10) if switches is None else int(switches)
        losses = np.array([round_losses(target, y, seen.filled[expert]) for expert in present])
        path, totals = _follow(losses, min(most, y.size - 1) if kind == "shifting" else 0)
        # A round that is not scored keeps the expert of the last one that is.
        followed = present[path[np.maximum(np.searchsorted(scored, rounds, "right") - 1, 0)]]
        predictions = filled[followed, rounds]
        weights = (np.arange(len(filled)) == (followed[:, None] if kind == "shifting" else followed[0])) * 1.0
        by_switches = totals / y.size if kind == "shifting" else None
    mean = float(np.fmin(round_losses(target, y, predictions[scored]).mean(), np.inf))
    if np.ndim(forecasts) == 2:
        predictions = predictions[:, 0]
    return Best(kind, weights, mean, predictions, exact, by_switches)


def _follow(losses: Floats, switches: int) -> tuple[Ints, Floats]:
    losses = np.fmin(losses, np.inf)  # NaN is outside the loss's domain
    # What every expert pays in a round is taken out, or one wild outcome would round away the rest.
    common = np.nan_to_num(losses.min(axis=0), posinf=0.0, neginf=0.0)
    path, totals = best_sequence(np.ascontiguousarray((losses - common).T), switches)
    return path, totals + common.sum()


def _check_settings(kind: str, switches: object) -> None:
    if kind not in KINDS:
        raise SettingError(f"There is no kind called {kind!r}. Choose from: {', '.join(KINDS)}.")
    if switches is not None and kind != "shifting":
        raise SettingError(f"The kind {kind!r} never switches. Leave out switches, or pass kind='shifting'.")
    if switches is not None and not (isinstance(switches, Integral) and int(switches) >= 0):
        raise SettingError(f"Cannot allow {switches!r} switches. Pass a whole number, 0 or more.")


def _checked(
    forecasts: ArrayLike, outcomes: ArrayLike, loss: LossLike | None, quantiles: Sequence[float] | None
) -> tuple[Floats, Floats, Target]:
    x, y, target = checks.arrays(forecasts, outcomes, loss, quantiles)
    x = np.ascontiguousarray(x)
    checks.refuse_infinite(x)
    checks.check_forecasts(x, target)
    checks.check_outcomes(y, target)
    return x, y, target
