"""The best fixed mix by SciPy's quasi-Newton methods: for any loss, and for very many experts."""

from functools import partial
from typing import Any

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.hindsight.cells import Cells
from hedgecast.losses import Custom, Loss

TOLERANCE = 1e-6  # of the gap to the minimum, relative to the loss
RESTARTS = 4  # A kink in the loss spoils the estimate of its curvature, and a restart forgets that.
ROUGH_STEPS = 40
MARGIN = 1e-9  # by which a linear mix of probabilities stays inside [0, 1]


def descend(
    cells: Cells, loss: Loss, guess: Floats, convex: bool, rough: bool = False
) -> tuple[Floats, bool]:
    """Weights no worse than `guess`, the mean or any expert, and whether they are proved the best.

    A `rough` search is for convex mixes only, and takes time in proportion to the forecasts.
    """
    x, total = cells.forecasts, partial(cells.total, loss)
    alone = np.fmin(cells.summed(cells.losses(loss, x)), np.inf)
    mean = np.full(len(x), 1 / len(x))
    best = min([guess, mean, np.where(np.arange(len(x)) == alone.argmin(), 1.0, 0.0)], key=total)
    size = abs(total(best))
    if not (loss.differentiable and 0 < size < np.inf):
        return best, loss.convex and size == 0
    from scipy.optimize import LinearConstraint, minimize  # This import takes as long as a whole small run.

    # The solver's variables are weights times the size of each expert's errors, so that a wild expert
    # costs no precision. A convex mix divides the weights by their sum, which leaves only bounds.
    errors = np.sqrt(np.mean(cells.errors(loss) ** 2, axis=1))
    typical = np.median(errors) or 1.0
    unit = typical / np.maximum(errors, 0.01 * typical)

    def weights(v: Floats) -> Floats:
        return v * unit / (v @ unit if convex else 1.0)

    def gradient(w: Floats) -> Floats:
        p = w @ x
        return (x - p if convex else x) @ (_slope(cells, loss, p, 1e-7 * typical) * cells.share / size)

    def objective(v: Floats) -> tuple[float, Floats]:
        w = weights(v)
        return min(total(w) / size, 1e6), np.nan_to_num(gradient(w) * unit / (v @ unit if convex else 1.0))

    how: dict[str, Any] = {"method": "SLSQP", "options": {"ftol": 1e-15, "maxiter": 200}}
    if rough:
        how = {"method": "L-BFGS-B", "options": {"maxfun": ROUGH_STEPS}}
    if convex:
        how["bounds"] = [(0, None)] * len(x)
    elif loss.probabilities:
        how["constraints"] = LinearConstraint(x.T[x.any(axis=0)] * unit, MARGIN, 1 - MARGIN)
    # Slopes are infinite at probabilities of 0 and 1, and a rough search is slow to leave a corner.
    start = 0.5 * (best + unit**2 / (unit @ unit)) if loss.probabilities or rough else best
    with np.errstate(all="ignore"):
        for _ in range(RESTARTS if isinstance(loss, Custom) and not rough else 1):
            found = minimize(objective, start / unit, jac=True, **how)
            start = best = min([best, weights(found.x)], key=total)
        # Frank and Wolfe's gap bounds what any convex mix could still gain.
        solved = -gradient(best).min() < TOLERANCE if convex else found.success
    return best, bool(loss.convex and solved and not rough)


def _slope(cells: Cells, loss: Loss, p: Floats, step: float) -> Floats:
    """The loss's derivative in each cell; for the user's own function, a central difference."""
    if isinstance(loss, Custom):
        return (cells.losses(loss, p + step) - cells.losses(loss, p - step)) / (2 * step)
    return loss.slope(cells.outcomes, p, cells.parameters)
