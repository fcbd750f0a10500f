"""Minimising a quadratic, x'Ax / 2 - b'x, for a small positive definite A."""

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import add_multiple
from hedgecast.rules.arithmetic import SMALLEST, fill

JITTER = 1e-9  # This share of the trace is added to every ridge, so that terms may be exactly alike.


@piece
def add_ridge(a: Floats, n: int, ridge: float) -> float:
    """Add a ridge to the diagonal, which makes A positive definite, and return what was added."""
    trace = SMALLEST
    for i in range(n):
        trace += a[i, i]
    ridge += JITTER * trace
    for i in range(n):
        a[i, i] += ridge
    return ridge


@piece
def eliminate(a: Floats, x: Floats, other: Floats, n: int) -> None:
    """Solve Ax = b for two right-hand sides at once, in place. Only A's upper triangle counts, and A is destroyed."""
    for k in range(n):
        inverse = a[k, k] = 1.0 / a[k, k]
        for i in range(k + 1, n):
            ratio = a[k, i] * inverse
            x[i] -= ratio * x[k]
            other[i] -= ratio * other[k]
            add_multiple(a[i], -ratio, a[k])
    for k in range(n - 1, -1, -1):
        first, second = x[k], other[k]
        for i in range(k + 1, n):
            first -= a[k, i] * x[i]
            second -= a[k, i] * other[i]
        x[k], other[k] = first * a[k, k], second * a[k, k]


@piece
def on_simplex(a: Floats, b: Floats, w: Floats, n: int, work: Floats) -> None:
    """Move w, a point of the simplex, to the minimum there, by the active-set method."""
    factor, free, trial, ones = work[0], work[1, 0], work[2, 0], work[3, 0]
    entering, mass = -1, 0.0
    for i in range(n):
        mass += w[i]
    for i in range(n):
        w[i] = w[i] / mass if mass > 0.0 else 1.0 / n
    for _ in range(8 * n):
        count = 0
        for i in range(n):
            if w[i] > 0.0 or i == entering:
                free[count] = i
                count += 1
        for p in range(count):
            fill(factor[p], 0.0)
            for q in range(p, count):
                factor[p, q] = a[int(free[p]), int(free[q])]
            trial[p], ones[p] = b[int(free[p])], 1.0
        eliminate(factor, trial, ones, count)
        excess, mass = -1.0, 0.0
        for p in range(count):
            excess += trial[p]
            mass += ones[p]
        price, step, leaving = excess / mass, 1.0, -1
        for p in range(count):
            trial[p] -= price * ones[p]
            old = w[int(free[p])]
            if trial[p] < 0.0 and old < step * (old - trial[p]):
                step, leaving = old / (old - trial[p]), p
        for p in range(count):
            i = int(free[p])
            w[i] = 0.0 if p == leaving else max(w[i] + step * (trial[p] - w[i]), 0.0)
        if leaving >= 0 and int(free[leaving]) == entering:
            return
        entering, steepest = -1, 0.0
        if leaving < 0:
            for i in range(n):
                if w[i] == 0.0:
                    pull = b[i] - price
                    for j in range(n):
                        pull -= a[i, j] * w[j]
                    if pull > steepest:
                        entering, steepest = i, pull
            if entering < 0:
                return
