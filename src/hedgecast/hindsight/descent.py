"""The best fixed mix under a loss that is neither quadratic nor piecewise linear: damped Newton steps.

The user's function may have kinks and no derivative. It is averaged over a window around each
forecast, and the window shrinks from stage to stage. A linear mix of probabilities is held inside
[0, 1] by a logarithmic barrier that shrinks in the same way.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.hindsight.cells import Cells
from hedgecast.hindsight.interior import Program
from hedgecast.losses import Custom, Loss

TOLERANCE = 1e-8  # of the gap to the minimum, relative to the loss
WIDTHS = tuple(10.0**-power for power in range(11))
STEPS = 30  # in each stage
HALVINGS = 40
DUST = 1e-10  # a weight this small is tried at zero


def descend(cells: Cells, loss: Loss, guess: Floats, convex: bool) -> tuple[Floats, bool]:
    """Weights no worse than `guess`, the mean or any expert, and whether they are proved the best."""
    n, total = guess.size, partial(cells.total, loss)
    mean = np.full(n, 1 / n)
    alone = np.fmin(cells.summed(cells.losses(loss, cells.forecasts)), np.inf)
    found = [guess, mean, (np.arange(n) == alone.argmin()) * 1.0]
    weights, gap = min(found, key=total), np.inf
    size = abs(total(weights))
    if loss.probabilities:  # their losses have no units, and are not known to better than 1e-12
        size = max(size, 1e-3 * cells.share.sum())
    if loss.differentiable and 0 < size < np.inf:
        fenced, spread = loss.probabilities and not convex, _spread(cells)
        if loss.probabilities:  # off the edges, where slopes are infinite
            weights = (weights + mean) * (0.49 if fenced else 0.5)
        for width in WIDTHS if fenced or isinstance(loss, Custom) else WIDTHS[-1:]:
            with np.errstate(all="ignore"):
                weights, gap = _Stage(cells, loss, size, spread, width, convex, fenced).minimise(weights)
            found.append(weights)
    best = min(found, key=total)
    if convex:
        clean = np.where(best > DUST, best, 0.0) / best[best > DUST].sum()
        best = clean if total(clean) <= total(best) + 1e-3 * TOLERANCE * size else best
    return best, bool(loss.convex and gap < TOLERANCE)


def _spread(cells: Cells) -> Floats:
    """A typical error for each cell, which neither a wild expert nor a perfect one decides."""
    typical = np.quantile(abs(cells.forecasts - cells.outcomes), 0.5, axis=0, method="lower")
    return typical + (0.1 * np.median(typical[typical > 0]) if typical.any() else 1.0)


@dataclass(frozen=True)
class _Stage:
    """The loss over `size`, smoothed or fenced at one `width`."""

    cells: Cells
    loss: Loss
    size: float
    spread: Floats
    width: float
    convex: bool
    fenced: bool

    def minimise(self, weights: Floats) -> tuple[Floats, float]:
        """Better weights, and how much more could be gained.

        On the simplex that is the Frank-Wolfe gap, a bound for any convex loss; else Newton's decrement.
        """
        x, gap, custom = self.cells.forecasts, np.inf, isinstance(self.loss, Custom)
        for _ in range(STEPS):
            p = weights @ x
            slope = self._slope(p)
            reach = np.minimum(p, 1 - p) if self.loss.probabilities else self.spread
            nudge = reach * (0.1 * self.width if custom else 1e-5)
            bend = (self._slope(p + nudge) - self._slope(p - nudge)) / (2 * nudge)
            # Away from its kinks a loss may be straight: the floor keeps the step finite.
            bend = np.maximum(np.nan_to_num(bend, posinf=0.0), 1e-3 * abs(slope) / self.spread)
            if not np.isfinite(bend).all():
                break
            moves = x - p if self.convex else x
            gradient = moves @ slope
            if self.convex:
                step = _within_simplex(gradient, (moves * bend) @ moves.T) - weights
            else:
                step = _anywhere(x, slope, bend)
            gain = -float(gradient @ step)
            gap = -float(gradient.min()) if self.convex else gain
            if not (gap > 1e-3 * max(self.width**2, TOLERANCE) and gain > 1e-18):
                break
            length = self._search(p, step @ moves, gain)
            weights = weights + length * step
            if length == 0 or (custom and gain < 1e-3 * self.width):
                break
        return weights, gap

    def _search(self, p: Floats, move: Floats, gain: float) -> float:
        """How far along `move` the loss keeps falling, by bisection on its derivative."""
        low, high, length = 0.0, 1.0, 1.0
        for _ in range(HALVINGS):
            rate = float(self._slope(p + length * move) @ move)
            if abs(rate) <= 0.3 * gain or (rate < 0 and length == 1):
                return length
            low, high = (length, high) if rate < 0 else (low, length)
            length = (low + high) / 2 if low else high / 4
        return low

    def _slope(self, p: Floats) -> Floats:
        cells, loss = self.cells, self.loss
        if isinstance(loss, Custom):
            slope = _difference(cells, loss, p, self.width * self.spread)
        else:
            slope = loss.slope(cells.outcomes, p, cells.parameters)
        slope = slope * cells.share / self.size
        if self.fenced:
            push = np.where((p > 0) & (p < 1), 1 / (1 - p) - 1 / p, np.nan)
            slope += np.where(cells.forecasts.any(axis=0), push, 0.0) * (self.width / p.size)
        return slope


def _within_simplex(gradient: Floats, hessian: Floats) -> Floats:
    """Where Newton's step ends. Both are of moves from the present mix, so they vanish on its weights."""
    c = 1 / np.sqrt(1 + hessian.diagonal() + gradient**2)
    c /= c.max()
    aim = Program(Q=hessian * np.outer(c, c), q=gradient * c, c=c).solve(np.full(c.size, 1 / c.sum()))[0] * c
    return aim / aim.sum()


def _anywhere(forecasts: Floats, slope: Floats, bend: Floats) -> Floats:
    """Newton's step as weighted least squares: the Hessian would square the experts' collinearity."""
    root = np.sqrt(np.maximum(bend, 1e-300))
    design = (forecasts * root).T
    sizes = np.maximum(abs(design).max(axis=0), 1e-300)
    return -np.linalg.lstsq(design / sizes, slope / root)[0] / sizes


def _difference(cells: Cells, loss: Loss, p: Floats, reach: Floats) -> Floats:
    """The mean slope within `reach` of p. The reach shrinks where it would leave the loss's domain."""
    for _ in range(8):
        above, below = p + reach, p - reach
        slope = (cells.losses(loss, above) - cells.losses(loss, below)) / (above - below)
        slope[above == below] = 0.0
        if np.isfinite(slope).all():
            break
        reach = np.where(np.isfinite(slope), reach, reach / 16)
    return slope
