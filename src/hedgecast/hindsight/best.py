"""`best_in_hindsight`: what could have been done with all the outcomes known in advance."""

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats, Ints
from hedgecast.engine.rounds import Target
from hedgecast.errors import InputError, RoundError, SettingError
from hedgecast.hindsight.cells import Cells, Layout, round_losses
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
) -> Best:
    """The best "expert", "convex" mix, "linear" mix, or "shifting" sequence of experts.

    `forecasts` is (T, N). A sleeper (NaN) is stood in for by the mean of the awake experts, and a
    round with no outcome is not scored. The loss is squared by default. A sequence changes expert
    at most `switches` times: by default the square root of the scored rounds, and at most 10.

    >>> forecasts, outcomes = [[1, 0], [0, 1]], [1, 1]
    >>> best = best_in_hindsight(forecasts, outcomes)
    >>> best.weights.round(6).tolist(), round(best.loss, 6)
    ([0.5, 0.5], 0.25)
    >>> best_in_hindsight(forecasts, outcomes, "shifting").loss_by_switches.tolist()
    [0.5, 0.0]
    """
    _check_settings(kind, switches)
    target = Target.of(loss)
    x, y = _checked(forecasts, outcomes, target)
    rounds = np.arange(y.size)
    layout = Layout.of(x, rounds, median=False)
    scored = np.flatnonzero(~np.isnan(round_losses(target, y, layout.mean)))
    if scored.size == 0:
        raise InputError(
            "No round can be scored, so nothing is best. "
            f"Give at least one round with a forecast and an outcome at which {target.loss} loss is defined."
        )
    seen = layout if scored.size == y.size else Layout.of(x, scored, median=False)
    present = np.flatnonzero(seen.awake)
    cells = seen.cells(target, y[scored]).among(present)
    filled = layout.filled.reshape(-1, *layout.mean.shape)

    by_switches, exact = None, True
    if kind in ("convex", "linear"):
        weights = np.zeros(len(filled))
        weights[present], exact = (best_convex if kind == "convex" else best_linear)(cells, target.loss)
        predictions = np.tensordot(weights, filled, 1)
    else:
        most = min(math.isqrt(scored.size), 10) if switches is None else int(switches)
        path, totals = _follow(cells, target, min(most, scored.size - 1) if kind == "shifting" else 0)
        # A round that is not scored keeps the expert of the last one that is.
        followed = present[path[np.maximum(np.searchsorted(scored, rounds, "right") - 1, 0)]]
        predictions = filled[followed, rounds]
        weights = (np.arange(len(filled)) == (followed[:, None] if kind == "shifting" else followed[0])) * 1.0
        by_switches = totals / scored.size if kind == "shifting" else None
    mean = float(round_losses(target, y[scored], predictions[scored]).mean())
    return Best(kind, weights, math.inf if math.isnan(mean) else mean, predictions[:, 0], exact, by_switches)


def _follow(cells: Cells, target: Target, switches: int) -> tuple[Ints, Floats]:
    losses = np.fmin(cells.losses(target.loss, cells.forecasts) * cells.share, np.inf)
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


def _checked(forecasts: ArrayLike, outcomes: ArrayLike, target: Target) -> tuple[Floats, Floats]:
    try:
        x, y = np.asarray(forecasts, float), np.asarray(outcomes, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Forecasts and outcomes must be arrays of numbers: {error}.") from None
    if x.ndim != 2 or y.shape != x.shape[:1] or x.shape[1] == 0:
        raise InputError(
            f"The forecasts have shape {x.shape} and the outcomes {y.shape}. "
            "Give a row of forecasts and one outcome for each round: shapes (T, N) and (T,)."
        )
    for name, values in (("A forecast", x), ("An outcome", y)):
        wrong = (values < 0) | (values > 1) if target.loss.probabilities else np.isinf(values)
        if wrong.any():
            place = np.argwhere(wrong)[0].tolist()
            cure = (
                f"{target.loss} loss needs values in [0, 1]."
                if target.loss.probabilities
                else "Use NaN if there is none."
            )
            raise RoundError(f"{name} is {values[*place]}", cure.capitalize(), *place)
    return x[:, None, :], y
