"""The classical rules for outcomes of 0 and 1."""

import numpy as np

from twins.rules import Mean, among, ln, log_sum


def vote(q, x):
    return float(q @ (x >= 0.5) >= 0.5 - 1e-9)


class Counting(Mean):
    """Keeps the experts' losses L, as far as they were awake."""

    def start(self, zeros):
        self.L = self.batch = self.R = zeros

    def costs(self, y, x):
        return np.array([self.loss.value(y, p, self.loss.levels[0]) for p in x])

    def see(self, c, x, y, shadow):
        self.batch = self.batch + c * self.costs(y, x)

    def update(self, h, fed):
        self.L, self.batch, self.R = self.L + self.batch, 0 * self.batch, self.R + h - fed


class Halving(Counting):
    halvings = 0.0

    def weights(self, c, x):
        w = c * self.prior
        return w * (self.L[w > 0].min(initial=np.inf) == self.L)

    def forecast(self, q, table, part):
        return vote(q, table[part])

    def see(self, c, x, y, shadow):
        voters = c * self.prior * (self.L == 0)
        self.halvings += np.log2(voters.sum() / voters[self.costs(y, x) == 0].sum())
        super().see(c, x, y, shadow)

    def certificate(self):
        return self.halvings - self.L

    def overrun(self):
        return max(0, self.halvings + np.log2(self.prior[self.L == 0].sum()))


class WMC(Counting):
    """Our loss is at most c (ln(1/prior) + eta L), plus any growth of the potential. With k = c eta,
    a sleeper is charged our loss / k, which leaves the potential as it is."""

    def c(self):
        return 1 / (1 - np.exp(-self.s.eta))

    def logs(self):
        return ln(self.prior) + (self.R + self.L) / self.c() - self.s.eta * self.L

    def weights(self, c, x):
        return among(self.logs(), c)

    def certificate(self):
        return self.R + self.c() * (max(0, log_sum(self.logs())) - self.logs().max())

    def overrun(self):
        return self.c() * max(0, log_sum(self.logs()))


class WeightedMajority(WMC):
    @property
    def randomized(self):
        return self.s.random or self.s.seed is not None

    def c(self):
        return super().c() if self.randomized else 1 / np.log(2 / (1 + np.exp(-self.s.eta)))

    def forecast(self, q, table, part):
        return vote(q, table[part])


class Vovk(WMC):
    def c(self):
        return self.s.c

    def forecast(self, q, table, part):
        ends = []
        for y in (0.0, 1.0):
            delta = -self.s.c * np.log(q @ np.exp(-self.s.eta * self.costs(y, table[part])))
            near, far = y, 1 - y
            for _ in range(45):
                middle = (near + far) / 2
                near, far = (middle, far) if self.costs(y, [middle])[0] <= delta + 1e-14 else (near, middle)
            ends.append(near)
        return np.mean(ends)


RULES = {"halving": Halving, "weighted-majority": WeightedMajority, "wmc": WMC, "vovk": Vovk}
