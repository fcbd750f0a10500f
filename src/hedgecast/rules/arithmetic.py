"""Arithmetic that several rules use."""

import math

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import exp, larger, smaller

LOWEST = -1e308
SMALLEST = 1e-150  # a scale that can still be squared and inverted; forgetting would take one to 0
TIE = 2.0**-46
FEW = 16  # Up to this many values, sorting is the quickest way to their median.


@piece
def gap(a: float, b: float) -> float:
    """a - b, or 0 if they differ only by rounding. Unit-free rules would take such noise for evidence."""
    return a - b if abs(a - b) > TIE * abs(a) else 0.0


@piece
def snapped(z: float, y: float) -> float:
    """The forecast z, or the outcome y if they differ only by rounding, which must not pick the side of a kink."""
    return z if abs(z - y) > TIE * abs(z) else y


@piece
def product(w: Floats, a: Floats, b: Floats) -> None:
    for i in range(w.size):
        w[i] = a[i] * b[i]


@piece
def exponential(scores: Floats, rate: float, c: Floats, prior: Floats, w: Floats) -> None:
    """Set w = c * prior * exp(rate * (scores - top)).

    top is the best score among those that count, so that they cannot all underflow to 0.
    """
    top = LOWEST
    for i in range(w.size):
        top = larger(top, scores[i] if c[i] * prior[i] > 0.0 else LOWEST)
    for i in range(w.size):
        w[i] = c[i] * prior[i] * exp(-larger(rate * (top - scores[i]), 0.0))


@piece
def soft_maximum(scores: Floats, rate: float, prior: Floats) -> float:
    """ln(sum of prior * exp(rate * scores)) / rate."""
    top, mass = LOWEST, 0.0
    for i in range(scores.size):
        top = larger(top, scores[i] if prior[i] > 0.0 else LOWEST)
    for i in range(scores.size):
        mass += prior[i] * exp(-larger(rate * (top - scores[i]), 0.0))
    return top + math.log(mass) / rate


@piece
def project(v: Floats) -> None:
    """Move v to the nearest point of the simplex, (v - theta)+.

    Each pass drops the entries below theta and solves for the rest, so theta only rises.
    """
    theta, kept = LOWEST, v.size + 1.0
    while True:
        total, count = 0.0, 0.0
        for i in range(v.size):
            total += v[i] if v[i] > theta else 0.0
            count += 1.0 if v[i] > theta else 0.0
        if count >= kept or count == 0.0:
            break
        theta, kept = (total - 1.0) / count, count
    for i in range(v.size):
        v[i] = larger(v[i] - theta, 0.0)


@piece
def middle(x: Floats, c: Floats, room: Floats) -> tuple[float, float]:
    """The lower and upper median of the x whose c is positive. `room` is scratch space of the same size."""
    if x.size > FEW:
        return _middle_by_counting(x, c)
    count = 0
    for i in range(x.size):  # This insertion sort always goes the whole way, so no branch is mispredicted.
        if c[i] > 0.0:
            value = x[i]
            for j in range(count):
                room[j], value = smaller(room[j], value), larger(room[j], value)
            room[count], count = value, count + 1
    return room[max(count - 1, 0) // 2], room[count // 2]


@piece
def _middle_by_counting(x: Floats, c: Floats) -> tuple[float, float]:
    """Each pass counts the values up to a guess, which vectorises where sorting would not, and the next
    guess is interpolated from the counts. The bracket shrinks to data values, so it always advances.
    """
    high, minus_low, awake = LOWEST, LOWEST, 0.0
    for i in range(x.size):
        high = larger(high, x[i] if c[i] > 0.0 else LOWEST)
        minus_low = larger(minus_low, -x[i] if c[i] > 0.0 else LOWEST)
        awake += 1.0 if c[i] > 0.0 else 0.0
    low, before_low, up_to_high, half = -minus_low, 0.0, awake, 0.5 * awake
    while LOWEST < low < high < -LOWEST:
        guess = low + (high - low) * (half - before_low) / (up_to_high - before_low)
        guess = guess if low <= guess < high else low
        count, under, minus_over = 0, LOWEST, LOWEST
        for i in range(x.size):
            below, above = (x[i] <= guess) & (c[i] > 0.0), (x[i] > guess) & (c[i] > 0.0)
            count += below
            under = larger(under, x[i] if below else LOWEST)
            minus_over = larger(minus_over, -x[i] if above else LOWEST)
        if abs(count - half) < 1.0:
            return under if count >= half else -minus_over, under if count > half else -minus_over
        if count > half:
            high, up_to_high = under, float(count)
        else:
            low, before_low = -minus_over, float(count)
    return low, low


@piece
def scale(v: Floats, factor: float) -> None:
    for i in range(v.size):
        v[i] *= factor


@piece
def add(v: Floats, other: Floats) -> None:
    for i in range(v.size):
        v[i] += other[i]


@piece
def fill(v: Floats, value: float) -> None:
    for i in range(v.size):
        v[i] = value


@piece
def copy(v: Floats, source: Floats) -> None:
    for i in range(v.size):
        v[i] = source[i]


@piece
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total
