"""The shape of a pool's errors: the quantiles of error over size, which give the tails and the skew.

They are read from a histogram of z / (|z| + 2), which lies between -1 and 1 however wild an error z is.
"""

import math
from typing import Any

import numpy as np

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import clip, larger
from hedgecast.rules.base import Array, Scalar

BINS = 64
KEEP = 0.999  # the share of the past that is kept at each batch
TRUST = 15.0  # A quantile is half believed once this many batches should have fallen beyond it.
DOUBT = 0.1  # A size that rests on few outcomes is unsure, which fattens the tails as in Student's t.
SKEW = 0.3  # Errors of a positive quantity lean upward, the more so the larger they are beside it.
TRACE = 1e-6  # In every bin, so that a quantile in an empty stretch does not hang on rounding.


class Shape:
    logistic = Array("parts", per="run")  # where each end starts
    moved = Array("parts")  # how far it is from there now
    histogram = Array(BINS)  # Each batch counts once: its outcomes mostly share their surprises.
    evidence = Scalar()  # the histogram's sum
    open_histogram = Array(BINS)
    open_count = Scalar()


def logistic(tail: Floats) -> Floats:
    """The quantiles of a logistic error of mean size 1. Its tails lie between the normal and the Laplace."""
    return np.log((1 - tail) / tail) / math.log(4)


@piece
def of(rule: Any, end: int) -> float:
    """How many sizes this end lies from the point."""
    return float(rule.logistic[end] + rule.moved[end])


@piece
def above_zero(rule: Any, end: int, point: float) -> float:
    """What a lower end's width is multiplied by if outcomes cannot be negative, until the histogram knows better."""
    if point <= 0.0 or rule.pool_age == 0.0:
        return 1.0
    return float(point / (point + SKEW * rule.size * TRUST / (TRUST + rule.tail[end] * rule.evidence)))


@piece
def gain(rule: Any, z: float, floor: float) -> float:
    """How much wider ends would have lowered the pinball loss of the error z. Lower ends stop at `floor`."""
    total = 0.0
    for end in range(rule.side.size):
        width = of(rule, end)
        if rule.side[end] > 0.0 or width < floor:
            missed = 1.0 if rule.side[end] * z > width else 0.0
            total += (missed - rule.tail[end]) * width
    return float(total / rule.side.size)


@piece
def _squeezed(z: float) -> float:
    return z / (abs(z) + 2.0)


@piece
def note(rule: Any, z: float) -> None:
    """Share an error between the two nearest bins."""
    place = clip(0.5 * BINS * (_squeezed(z) + 1.0) - 0.5, 0.0, BINS - 1.0)
    left = min(int(place), BINS - 2)
    rule.open_histogram[left] += left + 1.0 - place
    rule.open_histogram[left + 1] += place - left
    rule.open_count += 1.0


@piece
def close(rule: Any) -> None:
    if rule.open_count > 0.0:
        histogram, new, share = rule.histogram, rule.open_histogram, 1.0 / rule.open_count
        for i in range(BINS):
            histogram[i], new[i] = KEEP * histogram[i] + share * new[i], 0.0
        rule.evidence, rule.open_count = KEEP * rule.evidence + 1.0, 0.0


@piece
def fit(rule: Any) -> None:
    """Move each end from the logistic quantile toward the histogram's, as far as the evidence goes."""
    for end in range(rule.side.size):
        beyond = rule.tail[end] * rule.evidence
        left, place = beyond, 0.0
        for i in range(BINS // 2):  # from the outside in, as far as the point
            mass = rule.histogram[BINS - 1 - i if rule.side[end] > 0.0 else i] + TRACE
            if mass >= left:
                place = 1.0 - (i + left / mass) / (BINS // 2)
                break
            left -= mass
        start = _squeezed(rule.logistic[end])
        place = larger(start + (place - start) * beyond / (beyond + TRUST), 0.0)
        unsure = 1.0 + DOUBT * rule.logistic[end] ** 2 / rule.pool_age
        rule.moved[end] = unsure * 2.0 * place / (1.0 - place) - rule.logistic[end]
