"""Arithmetic that several rules use."""

import math

import numpy as np

from hedgecast.compiled import Floats, piece
from hedgecast.intrinsics import exp, larger

LOWEST = -1e308
SMALLEST = 1e-150  # a scale that can still be squared and inverted; forgetting would take one to 0


@piece
def exponential(scores: Floats, rate: float, c: Floats, prior: Floats, w: Floats) -> float:
    """Set w = c * prior * exp(rate * (scores - top)), and return top.

    top is the best score among those that count, so that they cannot all underflow to 0.
    """
    top = LOWEST
    for i in range(w.size):
        top = larger(top, scores[i] if c[i] * prior[i] > 0.0 else LOWEST)
    for i in range(w.size):
        w[i] = c[i] * prior[i] * exp(-larger(rate * (top - scores[i]), 0.0))
    return top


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
def middle(x: Floats, c: Floats) -> tuple[float, float]:
    """The lower and upper median of the x whose c is positive.

    Quickselect that counts instead of moving, so that each pass is vectorised. Pivots are visited
    in a scattered order, which keeps sorted input quick.
    """
    n, awake = x.size, 0
    for i in range(n):
        awake += c[i] > 0.0
    mask = 1
    while mask < n:
        mask += mask + 1
    stride = (mask * 5 >> 3) | 1
    low, high = -np.inf, np.inf
    for visit in range(mask + 1):
        j = visit * stride & mask
        if j < n and c[j] > 0.0 and low < x[j] < high:
            below, above = 0, 0
            for i in range(n):
                below += (x[i] < x[j]) & (c[i] > 0.0)
                above += (x[i] > x[j]) & (c[i] > 0.0)
            if 2 * below < awake:
                low = x[j]
            if 2 * above < awake:
                high = x[j]
    return low, high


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
