"""The best fixed weights. Each function also says whether they are proved the best."""

from collections.abc import Callable

import numpy as np

from hedgecast.compiled import Floats, Ints
from hedgecast.hindsight.cells import Cells
from hedgecast.hindsight.descent import descend
from hedgecast.hindsight.interior_point import Program
from hedgecast.losses import Absolute, Loss, Percentage, Pinball, Squared
from hedgecast.losses.brier import ClassBrier

Solution = tuple[Floats, bool]
DIRECT_WORK = 1 << 27  # experts^2 x (cells + experts), the cost of one step of an exact solver
DUST = 1e-11  # of a weight, on the scale of its expert's errors: what an interior point leaves of a zero


def is_quadratic(loss: Loss) -> bool:
    return loss.value in (Squared.value, ClassBrier.value)


def best_convex(cells: Cells, loss: Loss) -> Solution:
    """Weights that are non-negative and sum to 1, so that the mix's error is the mix of the errors."""
    errors = cells.errors(loss)
    if pinball := _as_pinball(cells, loss):
        share, level = pinball
        errors *= share
        sizes = Pinball.value(0.0, errors, level).sum(axis=1)
        return _on_simplex(sizes, lambda i, c: Program(A=errors[i] / sizes[i, None], level=level, c=c))
    errors *= np.sqrt(cells.share) / (abs(errors).max(initial=0.0) or 1.0)
    least_squares = convex_from_gram(errors @ errors.T)
    if is_quadratic(loss):
        return least_squares
    return descend(cells, loss, least_squares[0], convex=True)


def good_convex(cells: Cells, loss: Loss) -> Solution:
    """`best_convex` where that is cheap. Otherwise a search, in time proportional to the forecasts."""
    experts, size = cells.forecasts.shape
    if experts <= 48 or experts**2 * (size + experts) <= DIRECT_WORK:
        return best_convex(cells, loss)
    return descend(cells, loss, np.full(experts, 1 / experts), convex=True, rough=True)


def convex_from_gram(gram: Floats) -> Solution:
    """The best convex mix in squared loss, from the summed products of the experts' errors."""
    sizes = np.sqrt(gram.diagonal())
    return _on_simplex(sizes, lambda i, c: Program(Q=gram[np.ix_(i, i)] / sizes[i] / sizes[i, None], c=c))


def best_linear(cells: Cells, loss: Loss) -> Solution:
    """Any weights, with no intercept. The fit is in an orthonormal basis of what the experts span."""
    pinball = _as_pinball(cells, loss)
    share = pinball[0] if pinball else np.sqrt(cells.share)
    x, y = cells.forecasts * share, cells.outcomes * share
    sizes = abs(x).max(axis=1)
    sizes[sizes == 0] = 1.0
    basis, strength, directions = np.linalg.svd((x / sizes[:, None]).T, full_matrices=False)
    kept = strength > strength[0] * np.finfo(float).eps * 4 * sizes.size
    to_weights = directions[kept] / strength[kept, None] / sizes
    fit, solved = y @ basis[:, kept], True
    basis = to_weights @ x  # the same up to rounding, but true to the weights that will be returned
    miss = fit @ basis - y
    if pinball and kept.any() and (size := abs(miss).sum()):
        step, solved = Program(A=basis, b=miss / size, level=pinball[1]).solve(np.zeros(fit.size))
        fit += size * step
    if pinball or is_quadratic(loss):
        return fit @ to_weights, solved
    start = best_convex(cells, loss)[0] if loss.probabilities else fit @ to_weights
    return descend(cells, loss, start, convex=False)


def _as_pinball(cells: Cells, loss: Loss) -> tuple[Floats, Floats | float] | None:
    """The shares and levels with which pinball loss is proportional to `loss`, if there are any."""
    if loss.value is Pinball.value:
        return cells.share, cells.parameters
    if loss.value is Absolute.value:
        return cells.share, 0.5
    if loss.value is Percentage.value:
        return cells.share / abs(cells.outcomes), 0.5
    return None


def _on_simplex(sizes: Floats, program: Callable[[Ints, Floats], Program]) -> Solution:
    """Solve with each expert's errors divided by their size, so that a wild expert costs no precision."""
    if (perfect := sizes == 0).any():
        return perfect / perfect.sum(), True
    usable = np.flatnonzero(np.isfinite(sizes))
    if usable.size == 0:
        return np.full(sizes.size, 1 / sizes.size), False
    c = sizes[usable].min() / sizes[usable]
    v, solved = program(usable, c).solve(np.full(c.size, 1 / c.sum()))
    weights = np.zeros(sizes.size)
    weights[usable] = np.where(v > DUST, v * c, 0.0)
    return weights / weights.sum(), solved
