"""The inputs of the correction, and how far a round's inputs are like those that it has learned from.

They are made of outcomes as these were first reported. So a revision changes what is to be predicted, but
never what it was predicted from. For quantiles, errors and levels are those of the central one.
"""

from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import clip, larger, smaller
from hedgecast.rules.arithmetic import fill
from hedgecast.rules.base import Advice, Array, Scalar, central

ERROR, HORIZON_LAST, HORIZON_ERROR, LAST, LEVEL, SPREAD, SIZE, POOL_ERROR, INPUTS = range(9)

# The shares of the past that each batch keeps.
KEEP_ERROR, KEEP_LEVEL, KEEP_HEIGHT, KEEP_RANGE = 0.9, 0.3, 0.97, 0.99
RANGE = 5.0  # Inputs up to this many times their root mean square count in full.
AFTER_JUMP = 4.0  # A jump often goes back, so the squared distance from `level` then counts this many times.
LOW = 0.6  # Below this share of the usual forecast, the errors of the past are likely to be too large.
FAINT = 1e-100
GRACE = 2.0  # Outcomes may stay away for this many origins longer than is usual.


class Inputs:
    """The state behind the inputs. `open_` sums are over the open batch."""

    error = Scalar("series")  # the running mean
    level = Scalar("series")  # the running mean of the outcomes
    last = Scalar("series")  # the outcome at the furthest horizon of the last batch
    jumped = Scalar("series")  # whether the last batch had a jump
    open_jumped = Scalar("series")
    height = Scalar("series")  # the slow running mean of the forecasts
    negative = Scalar("series")  # whether an outcome has been
    known_batches = Scalar("series")
    horizon_last = Array("horizons", per="series")
    horizon_error = Array("horizons", per="series")
    open_errors = Array("horizons", per="series")
    open_outcomes = Array("horizons", per="series")
    open_counts = Array("horizons", per="series")
    pool_error = Scalar()  # the mean of the last batch, in usual errors
    open_pool_error = Scalar()
    open_pool_count = Scalar()

    # The inputs' running mean squares, in usual errors.
    squares = Array(INPUTS)
    square_batches = Scalar()
    open_squares = Array(INPUTS)
    open_square_count = Scalar()

    age = Scalar("series")  # the origins since its last outcomes came
    last_age = Scalar("series")  # what that had reached when they did
    usual_age = Scalar("series")  # the lesser of the last two such ages
    origin = Scalar("series")  # the latest

    inputs = Array(INPUTS, per="round")
    jump = Scalar("round")  # whether the forecast is strangely far from `level`, as on a holiday
    usual = Scalar("round")  # the series' usual error at the origin, or 0 if there were no inputs


@piece
def gather(state: Any, now: Advice, horizon: int, forecast: float) -> float:
    """Set the round's inputs, and return how much a correction made from them should count, from 0 to 1."""
    d, context = state.inputs, now.context
    if float(now.origin) != state.origin:
        state.origin, state.age = float(now.origin), state.age + 1.0
    # After a long run of perfect forecasts, the usual error is too small to be squared.
    usual = state.usual = context.usual_error if state.known_batches and context.usual_error > FAINT else 0.0
    state.jump = 0.0
    if not usual > 0.0:
        fill(d, 0.0)
        return 0.0
    width = _width(now) if now.table.shape[0] > 1 else 0.0
    d[ERROR] = state.error
    d[HORIZON_LAST], d[HORIZON_ERROR] = state.horizon_last[horizon], state.horizon_error[horizon]
    d[LAST], d[LEVEL] = state.last - (forecast - width), state.level - (forecast - width)
    d[SPREAD], d[SIZE] = 0.5 * (context.high - context.low), width if now.table.shape[0] > 1 else usual
    d[POOL_ERROR] = usual * state.pool_error
    excess = 1.0
    if state.square_batches:
        excess = larger(excess, (AFTER_JUMP if state.jumped else 1.0) * _strangeness(state, LEVEL))
        state.jump = excess > 1.0
        for j in range(INPUTS):
            excess = larger(excess, _strangeness(state, j))
    # When every expert says exactly 0, as for a closed shop, no error of the past applies.
    if context.low == context.high == 0.0:
        return 0.0
    share = 1.0
    if not state.negative and 0.0 <= forecast - width < LOW * state.height:
        share = (forecast - width) / (LOW * state.height)
    overdue = larger(state.age / (state.usual_age + GRACE), 1.0)
    return (share / (excess * overdue**2)) ** 2


@piece
def split(d: Floats, theta: Floats, share: float, parts: Floats) -> None:
    """Set `parts` to the correction's terms, times `share`, grouped as in OFFSET_PARTS."""
    errors = (
        theta[ERROR] * d[ERROR]
        + theta[HORIZON_LAST] * d[HORIZON_LAST]
        + theta[HORIZON_ERROR] * d[HORIZON_ERROR]
    )
    parts[0], parts[1] = share * errors, share * (theta[LAST] * d[LAST] + theta[LEVEL] * d[LEVEL])
    for part in range(2, 5):
        parts[part] = share * theta[SPREAD + part - 2] * d[SPREAD + part - 2]


@piece
def observe(state: Any, now: Advice, horizon: int, forecast: float) -> None:
    first, reach, usual = now.context.first, now.context.reach, state.usual
    if now.context.outcome < 0.0:
        state.negative = 1.0
    if now.part == now.table.shape[0] // 2 and first == first:
        error = clip(first - forecast, -reach, reach)
        state.open_errors[horizon] += error
        state.open_outcomes[horizon] += first
        state.open_counts[horizon] += 1.0
        state.open_jumped = larger(state.open_jumped, state.jump)
        if usual > 0.0:
            state.open_pool_error += clip(error / usual, -RANGE, RANGE)
            state.open_pool_count += 1.0
    if usual > 0.0:
        for j in range(INPUTS):  # One strange day must not make strange days usual.
            square = smaller((state.inputs[j] / usual) ** 2, 1.0 / FAINT)
            state.open_squares[j] += (
                smaller(square, RANGE**2 * _mean_square(state, j)) if state.square_batches else square
            )
        state.open_square_count += 1.0


@piece
def update_pool(state: Any) -> None:
    if state.open_pool_count:
        state.pool_error = state.open_pool_error / state.open_pool_count
        state.open_pool_error = state.open_pool_count = 0.0
    if state.open_square_count:
        state.square_batches += 1.0
        rate, share = larger(1.0 - KEEP_RANGE, 1.0 / state.square_batches), 1.0 / state.open_square_count
        for j in range(INPUTS):
            state.squares[j] += rate * (share * state.open_squares[j] - state.squares[j])
            state.open_squares[j] = 0.0
        state.open_square_count = 0.0


@piece
def update_series(state: Any) -> None:
    errors, outcomes, count = 0.0, 0.0, 0.0
    rate = larger(1.0 - KEEP_ERROR, 1.0 / (state.known_batches + 1.0))
    for h in range(state.open_counts.size):
        here = state.open_counts[h]
        if here:
            errors += state.open_errors[h]
            outcomes += state.open_outcomes[h]
            count += here
            state.horizon_last[h], state.last = state.open_errors[h] / here, state.open_outcomes[h] / here
            state.horizon_error[h] += rate * (state.horizon_last[h] - state.horizon_error[h])
            state.open_errors[h] = state.open_outcomes[h] = state.open_counts[h] = 0.0
    if count:
        state.error += rate * (errors / count - state.error)
        # After a jump the level starts again, or what remained of the old one would mislead for days.
        state.jumped, state.open_jumped = state.open_jumped, 0.0
        share = 1.0 if state.jumped else larger(1.0 - KEEP_LEVEL, 1.0 / (state.known_batches + 1.0))
        state.level += share * (outcomes / count - state.level)
        share = larger(1.0 - KEEP_HEIGHT, 1.0 / (state.known_batches + 1.0))
        state.height += share * ((outcomes - errors) / count - state.height)
        state.usual_age = smaller(state.age, state.last_age) if state.known_batches else state.age
        state.known_batches, state.last_age, state.age = state.known_batches + 1.0, state.age, 0.0


@piece
def _mean_square(state: Any, j: int) -> float:
    """An input of up to half a usual error is never strange."""
    return state.squares[j] + 0.25


@piece
def _strangeness(state: Any, j: int) -> float:
    """The square of one of the round's inputs, over the largest that counts in full."""
    return state.inputs[j] ** 2 / ((RANGE * state.usual) ** 2 * _mean_square(state, j))


@piece
def _width(now: Advice) -> float:
    """The experts' mean distance from their central quantile to this one."""
    reach, total, count = now.context.reach, 0.0, 0.0
    for i in range(now.table.shape[1]):
        distance = now.table[now.part, i] - central(now, i)
        total += clip(distance, -reach, reach) if distance == distance else 0.0
        count += 1.0 if distance == distance else 0.0
    return total / max(count, 1.0)
