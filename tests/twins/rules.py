"""The rules as the papers write them: given the `fed` losses and the learner's loss h, they give weights p.

Each takes its prior and an object `s` with its settings as attributes.
"""

import numpy as np
from scipy.integrate import quad
from scipy.special import ndtr, ndtri

EVEN = 1e-12  # sums this close are equal but for rounding


def ln(x):
    with np.errstate(divide="ignore"):
        return np.log(x)


def log_sum(logs):
    return logs.max() + np.log(np.exp(logs - logs.max()).sum())


def among(logs, c):
    """c * exp(logs), on a scale at which the awake do not all underflow."""
    logs = logs + ln(c)
    return np.exp(logs - logs.max()) if np.isfinite(logs.max()) else 0 * c


def project(v):
    ranked = np.sort(v)[::-1]
    thetas = (ranked.cumsum() - 1) / np.arange(1, v.size + 1)
    return np.maximum(v - thetas[ranked > thetas][-1], 0)


class Mean:
    randomized = False  # whether the bound is for the mean loss of the experts, not the loss of the forecast

    def __init__(self, prior, s, loss):
        self.prior, self.s, self.loss = prior, s, loss
        self.start(np.zeros(prior.size))

    def start(self, zeros):
        pass

    def weights(self, c, x):
        return c * self.prior

    def shares(self, c, x):
        q = next(q for q in (self.weights(c, x), c * self.prior, c) if q.any())
        return q / q.sum()

    def forecast(self, q, table, part):
        return q @ table[part]

    def see(self, c, x, y, shadow):
        pass

    def update(self, h, fed):
        pass

    def forget(self, keep):
        pass

    def certificate(self):
        return None

    def overrun(self):
        """The part of the certificate that is beyond the rule's theorem."""
        return 0.0


class Median(Mean):
    def weights(self, c, x):
        w = c * self.prior
        ranked = np.sort(x[w > 0])
        if not ranked.size:
            return w
        sides = [w * (x == ranked[(ranked.size - low) // 2]) for low in (1, 0)]
        return sum(side / side.sum() for side in sides)


class LinearPool(Mean):
    """By bisection on the mixture's distribution function. `whole` is the round's table, with NaN for sleepers."""

    whole = None

    def cdf(self, quantiles, x):
        given = ~np.isnan(quantiles)
        knots, scores = np.sort(quantiles[given]), ndtri(np.array(self.loss.levels)[given])
        k = np.clip(knots.searchsorted(x, "right") - 1, 0, max(knots.size - 2, 0))
        if np.ptp(knots[k : k + 2]) == 0:
            return float(x >= knots[k])
        return ndtr(scores[k] + (scores[k + 1] - scores[k]) * (x - knots[k]) / (knots[k + 1] - knots[k]))

    def forecast(self, q, table, part):
        if table is not self.whole:  # Only the issued forecast matters, since the rule has no bound.
            return 0.0
        low, high = np.nanmin(table) - 1, np.nanmax(table) + 1
        for _ in range(45):
            x = (low + high) / 2
            mixed = sum(q[i] * self.cdf(table[:, i], x) for i in np.flatnonzero(q))
            low, high = (low, x) if mixed >= self.loss.levels[part] else (x, high)
        return high


class FollowTheLeader(Mean):
    def start(self, zeros):
        self.L = zeros

    def weights(self, c, x):
        w = c * self.prior
        return w * (self.L - self.L[w > 0].min(initial=np.inf) <= EVEN * np.ptp(self.L))

    def update(self, h, fed):
        self.L = self.L + (fed - h)

    def forget(self, keep):
        self.L = keep * self.L


class Hedge(Mean):
    def start(self, zeros):
        self.logs, self.gaps, self.eta = ln(self.prior), 0.0, self.rate()

    def rate(self):
        return self.s.eta

    def weights(self, c, x):
        return among(self.logs, c)

    def update(self, h, fed):
        mix_loss = -log_sum(self.logs - self.eta * fed) / self.eta
        self.gaps += h - mix_loss
        self.logs = self.logs - self.eta * (fed - mix_loss)

    def forget(self, keep):
        if keep < 1:
            self.logs = keep * self.logs + (1 - keep) * ln(self.prior)
            # Renormalising can only lower the gaps. Keeping that gain makes the bound exact.
            self.gaps = keep * self.gaps + log_sum(self.logs) / self.eta
            self.logs = self.logs - log_sum(self.logs)

    def certificate(self):
        return self.gaps - ln(self.prior) / self.eta


class FixedShare(Hedge):
    def start(self, zeros):
        super().start(zeros)
        self.ranges = []

    def update(self, h, fed):
        alpha = self.s.alpha
        self.ranges.append(fed.max() - fed[self.prior > 0].min())
        if self.s.relative and any(self.ranges):
            self.eta = self.s.eta / np.mean(self.ranges)
        super().update(h, fed)
        self.logs = ln((1 - alpha) * np.exp(self.logs) + alpha * self.prior)

    def certificate(self):
        staying = (len(self.ranges) - 1) * np.log(1 - self.s.alpha + self.s.alpha * self.prior)
        return None if self.s.relative else super().certificate() - staying / self.eta


def substitute(q, x, a, b):
    eta = 2 / (b - a) ** 2
    g_a, g_b = (-np.log(q @ np.exp(-eta * (y - x.clip(a, b)) ** 2)) / eta for y in (a, b))
    return (a + b) / 2 + (g_a - g_b) / (2 * (b - a))


class Aggregating(Hedge):
    def rate(self):
        self.range = (0, 1) if self.loss.name == "brier" else (self.s.low, self.s.high)
        if self.loss.name == "log" or self.loss.classes:
            return 1.0
        return 2 / (self.range[1] - self.range[0]) ** 2

    def forecast(self, q, table, part):
        if self.loss.name == "log":
            return q @ table[part]
        if not self.loss.classes:
            return substitute(q, table[part], *self.range)
        g = [-np.log(q @ np.exp(-((table - y[:, None]) ** 2).sum(0))) for y in np.eye(len(table))]
        return project(-np.array(g) / 2)[part]

    def certificate(self):
        return self.overrun() - ln(self.prior) / self.eta

    def overrun(self):
        return max(self.gaps, 0)


class AggregatingWithoutRange(Mean):
    """The range is the weighted mean plus or minus the largest error before the batch."""

    def start(self, zeros):
        self.R, self.errors, self.width = zeros, [0.0], 0.0

    def weights(self, c, x):
        return among(ln(self.prior) + (self.R / (2 * self.width**2) if self.width else 0), c)

    def forecast(self, q, table, part):
        mean = q @ table[part]
        wide = self.width > 1e-9 * abs(mean)
        return substitute(q, table[part], mean - self.width, mean + self.width) if wide else mean

    def see(self, c, x, y, shadow):
        self.errors.append(abs(y - shadow))

    def update(self, h, fed):
        self.R, self.width = self.R + h - fed, max(self.errors)

    def forget(self, keep):
        self.R = keep * self.R

    def certificate(self):
        return self.overrun() - 2 * self.width**2 * ln(self.prior) if self.width else 0 * self.R

    def overrun(self):
        slowness = 2 * self.width**2
        return slowness and max(0, slowness * log_sum(ln(self.prior) + self.R / slowness))


class AdaHedge(Mean):
    def start(self, zeros):
        self.L, self.gaps, self.ln_n = zeros, 0.0, self.s.boldness * np.log(max(zeros.size, 2))

    def logs(self):
        logs = ln(self.prior) - (self.ln_n / self.gaps * self.L if self.gaps else 0)
        return logs - log_sum(logs)

    def weights(self, c, x):
        return among(self.logs(), c)

    def update(self, h, fed):
        fed, mix_loss = fed - fed[self.prior > 0].min(), 0.0
        if self.gaps:
            eta = self.ln_n / self.gaps
            mix_loss = -log_sum(self.logs() - eta * fed) / eta
        self.gaps += max(0, np.exp(self.logs()) @ fed - mix_loss)
        self.L = self.L + fed - (self.L + fed)[self.prior > 0].min()

    def forget(self, keep):
        self.L, self.gaps = keep * self.L, keep * self.gaps

    def certificate(self):
        return self.gaps * (1 - ln(self.prior) / self.ln_n)


class MLPoly(Mean):
    def start(self, zeros):
        self.R, self.V, self.B, self.A = zeros, zeros, 0.0, 0.0

    def weights(self, c, x):
        return c * self.prior * np.maximum(self.R, 0) / (self.B**2 + self.V) if self.B else 0 * c

    def update(self, h, fed):
        r = h - fed
        a = self.prior[r > 0].sum()
        self.A += min(a, self.prior @ (r**2 / (self.B**2 + self.V))) if self.B else a
        self.R, self.V, self.B = self.R + r, self.V + r**2, max(self.B, abs(r).max())

    def forget(self, keep):
        self.R, self.V, self.B = keep * self.R, keep**2 * self.V, keep * self.B

    def certificate(self):
        return np.sqrt(self.A * (self.B**2 + self.V) / self.prior)


class MLProd(Mean):
    phi = staticmethod(np.log1p)

    def start(self, zeros):
        self.G = self.V = self.Q = self.E = zeros
        self.B, self.K, self.k = 0.0, 1.0, np.maximum(1, -ln(self.prior))

    def eta(self):
        return 1 / np.maximum(2 * self.B, np.sqrt(self.V / self.k))

    def weights(self, c, x):
        return among(ln(self.prior * self.eta()) + self.eta() * self.G, c) if self.B else c * self.prior

    def update(self, h, fed):
        r = h - fed
        B = max(self.B, abs(r).max())
        if not self.B:
            self.E, self.B = self.E + r, B
            return
        c, eta = r * self.B / B, self.eta()
        self.E, self.G = self.E + r - c, self.G + self.phi(eta * c) / eta
        self.Q, self.V, self.B = self.Q + eta * c**2, self.V + c**2, B
        self.K += self.prior @ (1 - self.eta() / eta)

    def forget(self, keep):
        self.G, self.Q, self.E, self.B = (keep * value for value in (self.G, self.Q, self.E, self.B))
        self.V = keep**2 * self.V

    def certificate(self):
        return self.Q + np.log(self.K / self.prior) / self.eta() + self.E if self.B else 0 * self.Q


class BOA(MLProd):
    phi = staticmethod(lambda x: x - x**2)


class Clipped(Mean):
    """R, V and C sum the clipped regrets, their squares and their sizes, in units of B."""

    def start(self, zeros):
        self.R = self.V = self.C = self.E = zeros
        self.B, self.T, self.A = self.s.scale, 0, 1.0

    def update(self, h, fed):
        r = (h - fed) / self.B
        jump = max(1, abs(r).max())
        c = r / jump
        self.A += self.prior @ (3 * abs(c) / (2 * (self.C + 1)))
        self.R, self.V, self.C = (self.R + c) / jump, (self.V + c**2) / jump**2, (self.C + abs(c)) / jump
        self.E, self.B, self.T = self.E + (r - c) * self.B, self.B * jump, self.T + 1


class Squint(Clipped):
    def weights(self, c, x):
        def integrand(eta, R, V):
            return np.exp(eta * R - eta**2 * V)

        return (
            c * self.prior * [quad(integrand, 0, 0.5, sums)[0] for sums in zip(self.R, self.V, strict=True)]
        )

    def certificate(self):
        cost = (0.5 + np.log(self.T + 1) + np.log(self.B / self.s.scale)) / self.prior
        return (
            self.B * (np.sqrt(2 * self.V) * (1 + np.sqrt(2 * np.log(cost))) + 5 * np.log1p(2 * cost)) + self.E
        )


class AdaNormalHedge(Clipped):
    def weights(self, c, x):
        up, down = (np.exp(np.maximum(self.R + step, 0) ** 2 / (3 * (self.C + 1))) for step in (1, -1))
        return c * self.prior * (up - down) / 2

    def certificate(self):
        return self.B * np.sqrt(3 * self.C * np.log(self.A / self.prior)) + self.E


class OGD(Mean):
    def start(self, zeros):
        self.p, self.G, self.Q = self.prior.copy(), 0.0, 0.0

    def weights(self, c, x):
        return c * self.p

    def update(self, h, fed):
        g, allowed = fed - fed[0] - (fed - fed[0]).mean(), self.prior > 0
        self.G += g @ g
        if g.any():
            self.Q += g @ g / (2 * np.sqrt(self.G))
            self.p[allowed] = project((self.p - g / np.sqrt(self.G))[allowed])

    def forget(self, keep):
        self.G, self.Q = keep**2 * self.G, keep * self.Q

    def certificate(self):
        return np.full(self.p.size, np.sqrt(self.G) + self.Q)


class Ridge(Mean):
    """By direct solves on the whole history. The mean of the awake stands in for a sleeper."""

    def start(self, zeros):
        self.X, self.z, self.learned, self.penalty = [], [], 0, 0.0
        self.paid, self.slept = 0.0, False

    def solve(self, x):
        """The ridge solution on the rows learned so far, its objective, and the kappa of x."""
        n, root = x.size, np.sqrt(self.penalty) * np.eye(x.size)
        X, z = np.vstack([*self.X[: self.learned], root]), np.append(self.z[: self.learned], np.zeros(n))
        inverse = np.linalg.pinv(X)
        return inverse @ z, ((X @ inverse @ z - z) ** 2).sum(), ((x @ inverse) ** 2).sum()

    @staticmethod
    def filling(c):
        return np.diag(c) + np.outer(1 - c, c / c.sum())

    def shares(self, c, x):
        u, _, kappa = self.solve(self.filling(c) @ x)
        return (self.prior + u / (1 + kappa)) @ self.filling(c)

    def see(self, c, x, y, shadow):
        x = self.filling(c) @ x
        self.paid += (y - shadow) ** 2 + self.solve(x)[2] * (shadow - self.prior @ x) ** 2
        self.slept |= (c < 1).any()
        self.X.append(x)
        self.z.append(y - self.prior @ x)

    def update(self, h, fed):
        self.learned = len(self.X)
        self.penalty = self.penalty or self.s.penalty * (np.square(self.X).mean() if self.s.relative else 1)

    def certificate(self):
        distances = ((np.eye(self.prior.size) - self.prior) ** 2).sum(1)
        Q = self.paid - self.solve(self.prior)[1]
        return self.penalty * distances + (np.nan if self.slept else Q)

    def overrun(self):
        X = np.array(self.X)
        volume = np.linalg.slogdet(np.eye(self.prior.size) + X.T @ X / self.penalty)[1] if self.penalty else 0
        return max(0, self.paid - self.solve(self.prior)[1] - np.square(self.z).max() * volume)


def aggregating(prior, s, loss):
    unranged = loss.name == "squared" and s.low is None
    return (AggregatingWithoutRange if unranged else Aggregating)(prior, s, loss)


RULES = {
    "mean": Mean,
    "median": Median,
    "follow-the-leader": FollowTheLeader,
    "hedge": Hedge,
    "adahedge": AdaHedge,
    "mlpoly": MLPoly,
    "mlprod": MLProd,
    "boa": BOA,
    "fixed-share": FixedShare,
    "squint": Squint,
    "adanormalhedge": AdaNormalHedge,
    "linear-pool": LinearPool,
    "ogd": OGD,
    "ridge": Ridge,
    "aggregating": aggregating,
}
