"""Fitting coefficients to a quadratic model of the loss, for each horizon and each series.

A round's forecast is linear in some terms d. Its parabola adds to running sums H and b, and the coefficients
minimise theta'H theta / 2 - b'theta plus a ridge penalty. For squared loss that is weighted least squares.
Unlike a first-order rule, this takes a whole batch at full value, and sees which terms are alike.

Each horizon and each series keeps sums of its own, and borrows a few rounds' worth of the pool's. So a group
with no past starts from the pool's fit, and leaves it as its own evidence grows.

The past is forgotten a little at each batch. To spare a pass over H, newer rounds are weighted up instead, by
1 + `boost`, and the sums are scaled back when they are next solved.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import add_multiple, flat, larger
from hedgecast.rules.arithmetic import SMALLEST, fill
from hedgecast.rules.base import Advice, Array, Rule, Scalar

BORROWED = 3.0  # rounds of the pool's
# Solving takes time, so it waits until the size of H has grown by these shares. A peak does that at once.
POOL_NEWS, SERIES_NEWS = 0.05, 0.5
KEEP_HORIZON, KEEP_SERIES = 0.998, 0.97  # the share of the past that each batch keeps
MOST_BOOST = 100.0  # at which the sums are solved, news or not
OWN_SHARE = 0.25  # that of the series' coefficients in a forecast; the rest is the horizon's


@dataclass(frozen=True, kw_only=True)
class LeastSquares(Rule):
    """The state of such a fit. Sums grow with each outcome, but coefficients change only between batches."""

    peeks = True
    shared: bool = True

    h = Array("horizons", "terms", "terms")
    b = Array("horizons", "terms")
    theta = Array("horizons", "terms")
    heard = Array("horizons")  # whether the horizon has had an outcome
    solved = Array("horizons")  # whether it had by the last solution
    rounds = Scalar()
    cost = Scalar()  # our loss, in the same units as H
    trace = Scalar()  # that of H when it was last solved, or a measure like it
    new_trace = Scalar()  # what it has gained since
    boost = Scalar()

    # The pool's sums for one round, as of the last solution.
    pool_h = Array("terms", "terms")
    pool_b = Array("terms")
    noise = Scalar()

    own_h = Array("terms", "terms", per="series")
    own_b = Array("terms", per="series")
    own_theta = Array("terms", per="series")
    own_trace = Scalar("series")
    own_new_trace = Scalar("series")
    own_boost = Scalar("series")

    matrix = Array("terms", "terms", per="call")
    vector = Array("terms", per="call")
    coefficients = Array("terms", per="call")


@piece
def horizon_of(fit: Any, now: Advice) -> int:
    """The place of the round's horizon in the state."""
    return min(now.horizon, fit.theta.shape[0]) - 1


@piece
def set_coefficients(fit: Any, now: Advice) -> bool:
    """Set `fit.coefficients` for this round, and return whether anything has been learned.

    A horizon that has had no outcome takes those of the nearest one before it.
    """
    horizon = horizon_of(fit, now)
    while horizon and not fit.solved[horizon]:
        horizon -= 1
    out, pooled, own = fit.coefficients, fit.theta[horizon], fit.own_theta
    share = OWN_SHARE if fit.own_trace else 0.0
    for i in range(out.size):
        out[i] = pooled[i] + share * (own[i] - pooled[i])
    return fit.trace > 0.0


@piece
def add_round(
    fit: Any, now: Advice, d: Floats, used: int, cost: float, pull: float, curvature: float, squares: float
) -> None:
    """Add curvature * dd' to H, and pull * d to b. Only the first `used` terms may differ from 0.

    `squares` is the sum of d's squares, or any measure of its size.
    """
    horizon, weight, own_weight = horizon_of(fit, now), 1.0 + fit.boost, 1.0 + fit.own_boost
    h, b, own_h, own_b = fit.h[horizon], fit.b[horizon], fit.own_h, fit.own_b
    add_multiple(b, weight * pull, d)
    add_multiple(own_b, own_weight * pull, d)
    for i in range(used):
        add_multiple(h[i], weight * curvature * d[i], d)
        add_multiple(own_h[i], own_weight * curvature * d[i], d)
    fit.heard[horizon] = 1.0
    fit.cost += weight * cost
    fit.rounds += weight / now.table.shape[0]  # The quantile levels of one round count as one round.
    fit.new_trace += weight * curvature * squares
    fit.own_new_trace += own_weight * curvature * squares


def updating(solve: Callable[[Any, Floats], None]) -> tuple[Callable[[Any], None], ...]:
    """The pool's and the series' updates, given how to solve.

    `solve(fit, theta)` sets theta from `fit.matrix` and `fit.vector`, to which it adds its ridge.
    """

    def refit(fit: Any, h: Floats, b: Floats, theta: Floats, shrink: float) -> None:
        matrix, pooled, own = flat(fit.matrix), flat(fit.pool_h), flat(h)
        for i in range(own.size):
            own[i] *= shrink
            matrix[i] = own[i] + BORROWED * pooled[i]
        for i in range(b.size):
            b[i] *= shrink
            fit.vector[i] = b[i] + BORROWED * fit.pool_b[i]
        solve(fit, theta)

    def update_pool(fit: Any) -> None:
        if not (fit.trace or fit.new_trace):
            return
        if fit.new_trace > POOL_NEWS * fit.trace or fit.boost > MOST_BOOST:
            fill(flat(fit.pool_h), 0.0)
            fill(fit.pool_b, 0.0)
            for horizon in range(fit.theta.shape[0]):
                add_multiple(flat(fit.pool_h), 1.0 / fit.rounds, flat(fit.h[horizon]))
                add_multiple(fit.pool_b, 1.0 / fit.rounds, fit.b[horizon])
            fit.noise, shrink = fit.cost / fit.rounds, 1.0 / (1.0 + fit.boost)
            for horizon in range(fit.theta.shape[0]):
                fit.solved[horizon] = fit.heard[horizon]
                if fit.solved[horizon] or not horizon:
                    refit(fit, fit.h[horizon], fit.b[horizon], fit.theta[horizon], shrink)
            fit.rounds, fit.cost = larger(shrink * fit.rounds, SMALLEST), shrink * fit.cost
            fit.trace = larger(shrink * (fit.trace + fit.new_trace), SMALLEST)
            fit.new_trace = fit.boost = 0.0
        fit.boost = (1.0 + fit.boost) * (1.0 / KEEP_HORIZON) - 1.0

    def update_series(fit: Any) -> None:
        if not (fit.own_trace or fit.own_new_trace):
            return
        if fit.own_new_trace > SERIES_NEWS * fit.own_trace or fit.own_boost > MOST_BOOST:
            shrink = 1.0 / (1.0 + fit.own_boost)
            refit(fit, fit.own_h, fit.own_b, fit.own_theta, shrink)
            fit.own_trace = larger(shrink * (fit.own_trace + fit.own_new_trace), SMALLEST)
            fit.own_new_trace = fit.own_boost = 0.0
        fit.own_boost = (1.0 + fit.own_boost) * (1.0 / KEEP_SERIES) - 1.0

    piece(refit)
    return piece(update_pool), piece(update_series)
