"""A good convex mix of so many experts that solving for the best would cost more than the run.

A pass solves exactly among a few candidates: the present mix, tilts of it toward the experts that would
help, and the most helpful ones alone. Tilts find a mix of many, and single experts a mix of few.
"""

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.hindsight.cells import Cells
from hedgecast.hindsight.mixes import Solution, best_convex
from hedgecast.losses import Custom, Loss

DIRECT_WORK = 1 << 27  # experts^2 x (cells + experts), the cost of one step of an exact solver
PASSES = 8
ALONE = 12  # experts that are tried alone in a pass, and as many again that already have weight
TILTS = (0.25, 1.0, 4.0)  # in standard deviations of the gradient


def good_convex(cells: Cells, loss: Loss) -> Solution:
    """`best_convex` where that is cheap. Otherwise a search, in time proportional to the cells."""
    x = cells.forecasts
    n, size = x.shape
    if n <= 4 * ALONE or n * n * (size + n) <= DIRECT_WORK:
        return best_convex(cells, loss)
    alone = np.fmin(cells.summed(cells.losses(loss, x)), np.inf)
    weights = mean = np.full(n, 1 / n)
    gradient = alone  # The first pass leans toward the experts with the least loss.
    for _ in range(PASSES):
        single = np.union1d(
            np.argsort(gradient)[:ALONE], np.argsort(-weights)[: ALONE * (np.ptp(weights) > 0)]
        )
        mixes = np.array([mean, weights, *(_tilted(weights, gradient, tilt) for tilt in TILTS)])
        few = Cells(np.vstack([mixes @ x, x[single]]), cells.outcomes, cells.parameters, cells.share)
        shares = best_convex(few, loss)[0]
        weights = shares[: len(mixes)] @ mixes
        weights[single] += shares[len(mixes) :]
        if not loss.differentiable or isinstance(loss, Custom):
            break
        with np.errstate(all="ignore"):
            gradient = x @ (cells.share * loss.slope(cells.outcomes, weights @ x, cells.parameters))
    return weights, False


def _tilted(weights: Floats, gradient: Floats, tilt: float) -> Floats:
    """A step of exponentiated gradient."""
    usable = np.isfinite(gradient) & (weights > 0)
    if not usable.any() or np.ptp(gradient[usable]) == 0:
        return weights
    share, slope = weights[usable] / weights[usable].sum(), gradient[usable] - gradient[usable].min()
    slope /= slope.max()
    spread = max(float(np.sqrt(share @ (slope - share @ slope) ** 2)), 1e-12)
    tilted = np.zeros(weights.size)
    tilted[usable] = share * np.exp(-tilt * slope / spread)
    return tilted / tilted.sum()
