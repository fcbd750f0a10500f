"""The best fixed mix under a loss that is neither quadratic nor piecewise linear: damped Newton steps.

The user's function may have kinks and no derivative. It is averaged over a window around each
forecast, and the window shrinks from stage to stage. A linear mix of probabilities is held inside
[0, 1] by a logarithmic barrier that shrinks in the same way.
"""

from dataclasses import dataclass

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.hindsight.cells import Cells
from hedgecast.hindsight.interior import Program
from hedgecast.losses import Custom, Loss

TOLERANCE = 1e-8  # of the gap to the minimum, relative to the loss
WIDTHS = tuple(10.0**-power for power in range(0, 11))
STEPS = 30  # in each stage
HALVINGS = 40


def descend(cells: Cells, loss: Loss, guess: Floats, convex: bool) -> tuple[Floats, bool]:
    """Weights no worse than `guess`, the mean or any expert, and whether they are proved the best."""
    n = guess.size
    mean = np.full(n, 1 / n)
    alone = np.nan_to_num(cells.losses(loss, cells.forecasts) @ cells.share, nan=np.inf, posinf=np.inf)
    found = [guess, mean, np.eye(n)[alone.argmin()]]
    gap, size = np.inf, abs(min(cells.total(loss, weights) for weights in found))
    if loss.differentiable and 0 < size < np.inf:
        fenced = loss.probabilities and not convex
        weights = min(found, key=lambda weights: cells.total(loss, weights))
        if loss.probabilities:  # off the edges, where slopes are infinite
            weights = (weights + mean) * (0.49 if fenced else 0.5)
        for width in WIDTHS if fenced or isinstance(loss, Custom) else WIDTHS[-1:]:
            stage = _Stage(cells, loss, size, width, convex, fenced)
            with np.errstate(all="ignore"):
                weights, gap = stage.minimise(weights)
            found.insert(0, weights)
    best = min(found, key=lambda weights: cells.total(loss, weights))
    return best, bool(loss.convex and gap < TOLERANCE)


@dataclass(frozen=True)
class _Stage:
    """The loss over `size`, smoothed or fenced at one `width`."""

    cells: Cells
    loss: Loss
    size: float
    width: float
    convex: bool
    fenced: bool

    def minimise(self, weights: Floats) -> tuple[Floats, float]:
        """Better weights, and how much more could be gained.

        On the simplex that is the Frank-Wolfe gap, a bound for any convex loss; else Newton's decrement.
        """
        x, gap = self.cells.forecasts, np.inf
        for _ in range(STEPS):
            p = weights @ x
            window = self._window(p)
            slope = self._slope(p, window)
            nudge = window * (1e-3 * self.width if isinstance(self.loss, Custom) else 1e-5)
            bend = (self._slope(p + nudge, window) - self._slope(p - nudge, window)) / (2 * nudge)
            bend = np.where(np.isfinite(bend) & (bend > 0), bend, 0.0)
            moves = x - p if self.convex else x
            gradient, hessian = moves @ slope, (moves * bend) @ moves.T
            if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
                break
            step = self._newton(weights, gradient, hessian)
            gain = -float(gradient @ step)
            gap = -float(gradient.min()) if self.convex else gain
            if gap < 1e-3 * max(self.width**2, TOLERANCE) or gain < 1e-18:
                break
            length = self._search(p, step @ moves, window, gain)
            if length == 0:
                break
            weights = weights + length * step
        return weights, gap

    def _newton(self, weights: Floats, gradient: Floats, hessian: Floats) -> Floats:
        if self.convex:
            # The hessian is of moves away from the present mix, so it maps the present weights to 0.
            c = 1 / np.sqrt(1 + hessian.diagonal() + gradient**2)
            c /= c.max()
            program = Program(Q=hessian * np.outer(c, c), q=gradient * c, c=c)
            aim = program.solve(np.full(c.size, 1 / c.sum()))[0] * c
            return aim / aim.sum() - weights
        # Where no kink is in reach the loss is flat: the ridge then keeps the step finite.
        spread = self.cells.forecasts @ self.cells.forecasts.T
        scale = 1 / np.sqrt(np.where(spread.diagonal() > 0, spread.diagonal(), 1.0))
        system = (hessian + 1e-6 * spread / (weights @ spread @ weights or 1.0)) * np.outer(scale, scale)
        return -np.linalg.lstsq(system, gradient * scale, rcond=1e-15)[0] * scale

    def _search(self, p: Floats, move: Floats, window: Floats, gain: float) -> float:
        """How far along `move` the loss keeps falling, by bisection on its derivative."""
        low, high, length = 0.0, 1.0, 1.0
        for _ in range(HALVINGS):
            rate = float(self._slope(p + length * move, window) @ move)
            if abs(rate) <= 0.3 * gain or (rate < 0 and length == 1):
                return length
            low, high = (length, high) if rate < 0 else (low, length)
            length = (low + high) / 2 if low else high / 4
        return low

    def _window(self, p: Floats) -> Floats:
        """The scale on which each cell's loss can bend."""
        if self.loss.probabilities:
            return np.minimum(p, 1 - p)
        return abs(self.cells.forecasts - self.cells.outcomes).mean(axis=0)

    def _slope(self, p: Floats, window: Floats) -> Floats:
        cells, loss = self.cells, self.loss
        if isinstance(loss, Custom):
            slope = _difference(cells, loss, p, self.width * window)
        else:
            slope = loss.slope(cells.outcomes, p, cells.parameters)
        slope = slope * cells.share / self.size
        if self.fenced:
            push = np.where((p > 0) & (p < 1), 1 / (1 - p) - 1 / p, np.nan)
            slope += np.where(cells.forecasts.any(axis=0), push, 0.0) * (self.width / p.size)
        return slope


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
