"""The size of a round's error: a weighted mean of the guesses, with weights that the pool learns."""

import math
from typing import Any

from hedgecast.compiled import piece
from hedgecast.compiled.intrinsics import exp, larger, smaller
from hedgecast.rules.arithmetic import SMALLEST, gap
from hedgecast.rules.base import Advice, Array, Scalar
from hedgecast.rules.intervals import guesses
from hedgecast.rules.intervals.columns import POINT, THEIRS
from hedgecast.rules.intervals.guesses import (
    ASLEEP,
    BY_POINT,
    BY_POOL,
    BY_SERIES,
    BY_SPREAD,
    BY_THEIRS,
    CAP,
    FAR,
    GUESSES,
    USUAL,
)

PRIOR = (3.0, 1.0, 1.0, 0.5, 1.0, 3.0, 0.5, 0.25, 0.5)  # the guesses' weights at the start
YOUNG = 15.0  # At this age, the guesses from a series' own past have half of their weight.
KEEP_GAINS = 0.9998  # Pinball gains are noisy, so a clear preference takes thousands of batches.
CAUTION = 0.5  # It is added to the squared gains, so that the first batches move the weights little.


class Size:
    gains = Array(GUESSES)  # by how much more weight on each guess would have lowered the loss
    squared_gains = Scalar()  # the largest of each batch
    fitted = Array(GUESSES)  # the weights, or 0 before the first fit
    open_gains = Array(GUESSES)
    size = Scalar("round")  # 0 if there is no guess
    informed = Scalar("call")  # whether there is any
    their_share = Scalar("call")  # the weight of the experts' own intervals


@piece
def _their_size(rule: Any, now: Advice, end: int) -> float:
    """The size that one end of the experts' intervals stands for, or NaN."""
    theirs = now.table[end, THEIRS]
    if theirs != theirs:
        return math.nan
    return float(larger(rule.side[end] * gap(theirs, now.x[POINT]), 0.0) / rule.logistic[end])


@piece
def estimate(rule: Any, now: Advice) -> None:
    total, ends = 0.0, 0.0
    for end in range(rule.side.size):
        theirs = _their_size(rule, now, end)
        if theirs == theirs:
            total, ends = total + theirs, ends + 1.0
    rule.their_size = total / ends if ends else ASLEEP
    guesses.make(rule, now)

    total, mass, weight, grown = 0.0, 0.0, 0.0, rule.age / (rule.age + YOUNG)
    for i in range(GUESSES):
        weight = (rule.fitted[i] if rule.fitted[i] else PRIOR[i]) * (grown if i < BY_POOL else 1.0)
        weight = weight if rule.guesses[i] >= 0.0 else 0.0
        total, mass = total + weight * rule.guesses[i], mass + weight
    rule.informed = mass > 0.0
    rule.size = total / mass if total > SMALLEST * mass else 0.0
    # When both the level and the spread leap, as for a promotion, the errors of the past say little.
    agreed = smaller(rule.guesses[BY_SERIES + BY_SPREAD], rule.guesses[BY_SERIES + BY_POINT])
    if rule.size > 0.0:
        rule.size = larger(rule.size, grown * (agreed - rule.guesses[USUAL]))
    rule.their_share = weight / mass if mass > 0.0 else 0.0  # Theirs is the last guess.


@piece
def at_end(rule: Any, now: Advice, end: int) -> float:
    """The size, with this end of the experts' intervals in place of the mean of all their ends."""
    if not rule.their_size > 0.0:
        return float(rule.size)
    theirs = _their_size(rule, now, end)
    lean = theirs / rule.their_size - 1.0 if theirs == theirs else 0.0
    return larger(rule.size + rule.their_share * rule.guesses[BY_POOL + BY_THEIRS] * lean, 0.0)


@piece
def judge(rule: Any, gain: float) -> None:
    """Share out what wider ends would have gained: to the guesses above the size, at the cost of those below."""
    # The loss counts in usual errors, so that rounds of a large size matter more.
    if rule.guesses[USUAL] > 0.0:
        gain *= smaller(rule.size / rule.guesses[USUAL], CAP)
    for i in range(GUESSES):
        if rule.guesses[i] >= 0.0:
            rule.open_gains[i] += gain * (smaller(rule.guesses[i] / rule.size, FAR) - 1.0)


@piece
def close(rule: Any, each: float) -> None:
    """End the pool's batch, in which an outcome counts for `each`."""
    largest = 0.0
    for i in range(GUESSES):
        gain, rule.open_gains[i] = each * rule.open_gains[i], 0.0
        rule.gains[i] = KEEP_GAINS * rule.gains[i] + gain
        largest = larger(largest, gain * gain)
    rule.squared_gains = KEEP_GAINS * rule.squared_gains + largest


@piece
def fit(rule: Any) -> None:
    """Exponentiated gradient, at a rate that falls with the squared gains so far."""
    rate, best = 1.0 / math.sqrt(rule.squared_gains + CAUTION), 0.0
    for i in range(GUESSES):
        best = larger(best, rule.gains[i])
    for i in range(GUESSES):
        rule.fitted[i] = PRIOR[i] * exp(larger(rate * (rule.gains[i] - best), -30.0))
