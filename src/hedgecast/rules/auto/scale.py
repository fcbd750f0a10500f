"""How large a series' errors usually are, and so how much each of its rounds should teach."""

import math
from typing import Any

from hedgecast.compiled import piece
from hedgecast.compiled.intrinsics import clip, finite, larger, smaller
from hedgecast.rules.arithmetic import SMALLEST, gap, snapped
from hedgecast.rules.base import Advice, Scalar

KEEP = 0.97  # the share of the past that each batch keeps
OWN_SHARE = 0.4  # A round counts for this much of a batch in its own usual loss, which bounds its influence.
CAP = 10.0  # A series whose usual loss is further than this factor from the pool's counts as if it were that far.
MOST_REVISION = 100.0  # in usual losses


class Scale:
    """Running means in which each batch counts once. `open_` sums are over the open batch."""

    error = Scalar("series")  # the experts' absolute error, against outcomes as they were first reported
    loss = Scalar("series")  # the experts' loss
    mean_loss = Scalar("series")  # the loss of their mean
    slope = Scalar("series")  # its squared slope
    batches = Scalar("series")
    open_error = Scalar("series")
    open_loss = Scalar("series")
    open_mean_loss = Scalar("series")
    open_slope = Scalar("series")
    open_rounds = Scalar("series")

    # These are over the pool's rounds.
    typical = Scalar()  # the geometric mean of their series' usual losses
    log_loss = Scalar()
    revision = Scalar()  # the mean loss of a first report as a forecast of the latest, in usual losses
    pool_rounds = Scalar()
    open_log_loss = Scalar()
    open_revision = Scalar()
    open_pool_rounds = Scalar()


@piece
def measure(scale: Any, now: Advice, y: float, mean: float, loss: Any) -> float:
    """Note an outcome, tell the later learners how much it counts, and return the experts' mean loss."""
    context, first = now.context, now.context.first if now.context.first == now.context.first else y
    errors, losses, awake = 0.0, 0.0, 0.0
    for i in range(now.x.size):
        errors += now.c[i] * abs(now.x[i] - first)
        losses += now.c[i] * now.losses[i]
        awake += now.c[i]
    errors, losses = errors / awake, losses / awake
    least = 0.0 if loss.classes else loss.value(y, y, now.a)
    least = least if finite(least) else 0.0
    theirs = larger(losses / now.weight - least, 0.0)
    cost = larger(loss.value(y, mean, now.a) - least, 0.0) if loss.classes or gap(mean, y) else 0.0
    steepness = loss.slope(y, snapped(mean, y), now.a) ** 2

    own = OWN_SHARE / (scale.batches + OWN_SHARE)
    usual, unit = scale.loss + own * (theirs - scale.loss), 0.0
    if usual > SMALLEST and y == context.outcome:
        typical = scale.typical or usual
        unit = now.weight / clip(typical, usual / CAP, usual * CAP)
        if first != y:
            scale.open_revision += clip((loss.value(y, first, now.a) - least) / usual, 0.0, MOST_REVISION)
        elif scale.revision:  # An outcome that has not been revised yet may be, and so is less certain.
            unit /= 1.0 + scale.revision
        scale.open_log_loss += math.log(usual)
        scale.open_pool_rounds += 1.0
    context.unit, context.least_loss, context.mean_loss = unit, least, cost
    context.usual_loss = scale.mean_loss + own * (cost - scale.mean_loss)
    context.usual_slope = scale.slope + own * (steepness - scale.slope)

    scale.open_error += smaller(errors, context.reach) if context.reach > 0.0 else errors
    scale.open_loss += theirs
    scale.open_mean_loss += cost
    scale.open_slope += steepness
    scale.open_rounds += 1.0
    return losses


@piece
def update_pool(scale: Any) -> None:
    if scale.open_pool_rounds:
        scale.pool_rounds = KEEP * scale.pool_rounds + scale.open_pool_rounds
        share = 1.0 / scale.pool_rounds
        scale.revision += share * (scale.open_revision - scale.open_pool_rounds * scale.revision)
        scale.log_loss += share * (scale.open_log_loss - scale.open_pool_rounds * scale.log_loss)
        scale.typical = math.exp(scale.log_loss)
        scale.open_revision = scale.open_log_loss = scale.open_pool_rounds = 0.0


@piece
def update_series(scale: Any) -> None:
    scale.batches = KEEP * scale.batches + 1.0
    share, rate = 1.0 / scale.open_rounds, 1.0 / scale.batches
    scale.error += rate * (share * scale.open_error - scale.error)
    scale.loss += rate * (share * scale.open_loss - scale.loss)
    scale.mean_loss += rate * (share * scale.open_mean_loss - scale.mean_loss)
    scale.slope += rate * (share * scale.open_slope - scale.slope)
    scale.open_error = scale.open_loss = scale.open_mean_loss = scale.open_slope = scale.open_rounds = 0.0


@piece
def parabola(now: Advice, y: float, z: float, loss: Any) -> tuple[float, float, float]:
    """The loss near our forecast z: its height, slope and curvature, each times the round's unit.

    The curvature is that of the parabola with this height and slope, steadied by the usual ones. It is exact
    for squared loss. All three are 0 for a round that should teach nothing.
    """
    context = now.context
    slope = loss.slope(y, snapped(z, y), now.a)
    cost = max(loss.value(y, z, now.a) - context.least_loss, 0.0)
    curvature = (slope * slope + context.usual_slope) / (2.0 * (cost + context.usual_loss))
    # With no usual loss, the curvature is 0 / 0 but for rounding.
    if not (context.usual_loss > 0.0 and finite(curvature)):
        return 0.0, 0.0, 0.0
    return context.unit * cost, context.unit * slope, context.unit * curvature
