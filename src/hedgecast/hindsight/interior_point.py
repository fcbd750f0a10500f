"""One interior-point method for the linear and quadratic programs of a best mix.

Its steps cost O(cells x experts^2). It is kept in place of SciPy's solvers for two measured reasons: importing
`scipy.optimize` would add a third to a small run, and HiGHS takes ten times as long on 32,768 cells of 8 experts.
Among tied optima it tends to the centre, so copies of an expert share their weight in any order.
"""

from dataclasses import dataclass

import numpy as np

from hedgecast.compiled import Floats

TARGET = 1e-14  # gap and residuals to aim for, with the problem scaled so that the objective is about 1
TOLERANCE = 1e-9  # and to accept
RIDGE = 1e-14  # keeps the steps defined when experts are collinear
STEPS = 200


@dataclass(frozen=True)
class Program:
    """Minimise v'Qv / 2 + q'v + the sum over cells of pinball(b + A'v), at each cell's level.

    With `c`, v must be non-negative with c'v = 1. Without it, v is free.
    """

    Q: Floats | float = 0.0  # (N, N)
    q: Floats | float = 0.0  # (N,)
    A: Floats | None = None  # (N, R)
    b: Floats | float = 0.0  # (R,)
    level: Floats | float = 0.5  # (R,)
    c: Floats | None = None  # (N,)

    def solve(self, start: Floats) -> tuple[Floats, bool]:
        """The minimiser, and whether the duality gap and the residuals met `TOLERANCE`.

        Mehrotra's predictor-corrector. x holds v, if it is bounded, then the amounts by which each
        cell is over and under; s holds their dual slacks, z the cells' slopes, and `price` the
        multiplier of c'v = 1.
        """
        n, v, price = start.size, start.copy(), 0.0
        A = np.empty((n, 0)) if self.A is None else self.A
        Q, cells = np.zeros((n, n)) + self.Q, A.shape[1]
        c, m = (np.zeros(n), 0) if self.c is None else (self.c, n)
        over, under = slice(m, m + cells), slice(m + cells, None)
        miss = self.b + v @ A
        pad = (abs(miss).sum() or 1.0) / max(cells, 1)
        x = np.concatenate([v[:m], np.maximum(miss, 0) + pad, np.maximum(-miss, 0) + pad])
        s = np.concatenate([(pad if cells else 1 / n) / v[:m], np.full(2 * cells, 0.5)])
        best, least, stalled = v, np.inf, 0

        for _ in range(STEPS):
            z = s[under] - self.level
            primal = self.b + v @ A - x[over] + x[under]
            dual = Q @ v + self.q + A @ z - price * c
            dual[:m] -= s[:m]
            gap = float(x @ s)
            error = max(gap, abs(primal).sum(), abs(dual).max())
            best, least, stalled = (v, error, 0) if error < least else (best, least, stalled + 1)
            if least < TARGET or not np.isfinite(error) or stalled > (1 if least < TOLERANCE else 20):
                break

            ratio = x / s
            firmness = 1 / (ratio[over] + ratio[under])
            system = np.zeros((n + 1, n + 1))
            system[:n, :n] = Q + (A * firmness) @ A.T
            system[range(m), range(m)] += 1 / ratio[:m]
            scale = np.append(np.maximum(system.diagonal()[:n], 1e-300) ** -0.5, 1.0)
            scale[n] = 1 / (np.linalg.norm(c * scale[:n]) or 1.0)
            system[n, :n] = system[:n, n] = c
            system *= np.outer(scale, scale)
            system[range(n + 1), range(n + 1)] += np.append(np.full(n, RIDGE), 0.0 if m else 1.0)

            aim = -x  # the wanted change in x * s, over s
            for correcting in (False, True):
                pull = (primal - aim[over] + aim[under]) * firmness
                right = np.append(-dual - A @ pull, 1 - c @ v if m else 0.0)
                right[:m] += aim[:m] / ratio[:m]
                step = np.linalg.solve(system, right * scale) * scale
                dz = (step[:n] @ A) * firmness + pull
                ds = np.concatenate([(aim[:m] - step[:m]) / ratio[:m], -dz, dz])
                dx = aim - ratio * ds
                dx[:m] = step[:m]
                forward, backward = (1 / max(1.0, -float(r.min()) / 0.999) for r in (dx / x, ds / s))
                if Q.any():  # the dual residual depends on v, so both must move alike
                    forward = backward = min(forward, backward)
                if not correcting:
                    centre = (float((x + forward * dx) @ (s + backward * ds)) / gap) ** 3 * gap / x.size
                    aim = (centre - dx * ds) / s - x
            v, x = v + forward * step[:n], x + forward * dx
            s, price = s + backward * ds, price - backward * step[n]
        return best, bool(least < TOLERANCE)
