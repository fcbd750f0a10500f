"""Fixed Share (Herbster and Warmuth 1998)."""

import math
from dataclasses import dataclass, replace

from hedgecast.compiled import Floats
from hedgecast.compiled.intrinsics import exp, larger
from hedgecast.rules.adahedge import AdaHedge
from hedgecast.rules.arithmetic import LOWEST, SMALLEST, copy, product
from hedgecast.rules.base import Advice, Node, RegretRule, Scalar, Vector, constant
from hedgecast.rules.hedge import Hedge
from hedgecast.rules.stack import tuned
from hedgecast.rules.target import Target

RATES, SHARES = (0.25, 1.0, 4.0), (0.002, 0.05)


@dataclass(frozen=True)
class FixedShare(RegretRule):
    """Hedge that returns a share `alpha` of the weight to the prior after each batch, to follow a switch.

    Bound against one expert: Hedge's, plus ln(1 / (1 - alpha + alpha * prior)) / eta for each batch
    after the first. Whichever of `eta` and `alpha` is left out is tuned: several values compete
    under AdaHedge. With `relative`, eta is per typical range of a batch's losses, and has no bound.

    >>> import hedgecast as hc
    >>> rule = FixedShare(eta=math.log(3), alpha=0.2)
    >>> hc.allocate([[0, 1], [0, 1]], rule).weights.round(3).tolist()
    [[0.5, 0.5], [0.7, 0.3]]
    """

    name = "fixed-share"
    needs_roster = any_baseline = True
    no_bound = "the bound of fixed-share needs a fixed rate"
    eta: float | None = None
    alpha: float | None = None
    relative: bool = False

    weight = Vector()
    gaps = Scalar()  # the mixability gaps, summed
    batches = Scalar()
    ranges = Scalar()  # the range of each batch's regrets, summed

    @constant
    def rate(self) -> float:
        return self.eta or 0.0

    @constant
    def share(self) -> float:
        return self.alpha or 0.0

    def check(self) -> None:
        self.require("eta", 0, cure="Larger values follow the leader faster; leave it out to have it tuned.")
        if self.alpha != 0:
            self.require("alpha", 0, 1, cure="Use about the number of switches per round, such as 0.01.")

    def wire(self, target: Target, experts: int) -> Node:
        common = {
            key: value for key, value in self.settings().items() if key not in ("eta", "alpha", "relative")
        }
        if self.alpha == 0:
            return Hedge(self.eta, **common).wire(target, experts)
        if self.eta is not None and self.alpha is not None:
            return super().wire(target, experts)
        grid = [
            replace(self, eta=eta, alpha=alpha, relative=self.relative or self.eta is None)
            for eta in ([self.eta] if self.eta else RATES)
            for alpha in ([self.alpha] if self.alpha else SHARES)
        ]
        return tuned(self, [AdaHedge(**common), *grid]).wire(target, experts)

    def weights(self, now: Advice, w: Floats) -> None:
        product(w, now.c, self.weight)  # all 0 at first, which the loop takes for the prior

    def update(self, r: Floats) -> None:
        p, eta, alpha = self.weight, self.rate, self.share
        if self.batches == 0.0:
            copy(p, self.prior)
        top, bottom, mass = LOWEST, LOWEST, 0.0
        for i in range(r.size):
            top = larger(top, r[i] if p[i] > 0.0 else LOWEST)
            bottom = larger(bottom, -r[i])
        self.batches += 1.0
        self.ranges += top + bottom
        if self.relative and self.ranges > SMALLEST:
            eta *= self.batches / self.ranges
        for i in range(r.size):
            p[i] *= exp(-larger(eta * (top - r[i]), 0.0))
            mass += p[i]
        self.gaps += top + math.log(mass) / eta
        for i in range(r.size):
            p[i] = (1.0 - alpha) / mass * p[i] + alpha * self.prior[i]

    def certificate(self, bound: Floats) -> None:
        eta, alpha = self.rate, self.share
        for i in range(bound.size):
            staying = (self.batches - 1.0) * math.log1p(alpha * (self.prior[i] - 1.0))
            cost = -math.log(self.prior[i]) - staying if self.prior[i] > 0.0 else math.inf
            bound[i] = math.nan if self.relative else self.gaps + cost / eta
