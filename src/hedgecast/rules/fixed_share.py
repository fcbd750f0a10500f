"""Fixed Share (Herbster and Warmuth 1998)."""

import math
from dataclasses import dataclass, replace

from hedgecast.compiled import Floats
from hedgecast.intrinsics import exp, larger
from hedgecast.rules.adahedge import AdaHedge
from hedgecast.rules.base import Advice, Node, RegretRule, State
from hedgecast.rules.hedge import Hedge
from hedgecast.rules.shared import LOWEST, SMALLEST, copy, product
from hedgecast.rules.stack import tuned
from hedgecast.rules.target import Target

GAPS, BATCHES, RANGES = range(3)
ETA, ALPHA, RELATIVE = range(3)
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
    vectors, scalars = 1, 3
    needs_roster = any_baseline = True
    no_bound = "the bound of fixed-share needs a fixed rate"
    eta: float | None = None
    alpha: float | None = None
    relative: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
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

    @property
    def params(self) -> tuple[float, ...]:
        return self.eta or 0.0, self.alpha or 0.0, self.relative

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        product(w, now.c, s.vectors[0])  # all 0 at first, which the loop takes for the prior

    @staticmethod
    def update(s: State, r: Floats) -> None:
        p, eta, alpha = s.vectors[0], s.params[ETA], s.params[ALPHA]
        if s.scalars[BATCHES] == 0.0:
            copy(p, s.prior)
        top, bottom, mass = LOWEST, LOWEST, 0.0
        for i in range(r.size):
            top = larger(top, r[i] if p[i] > 0.0 else LOWEST)
            bottom = larger(bottom, -r[i])
        s.scalars[BATCHES] += 1.0
        s.scalars[RANGES] += top + bottom
        if s.params[RELATIVE] and s.scalars[RANGES] > SMALLEST:
            eta *= s.scalars[BATCHES] / s.scalars[RANGES]
        for i in range(r.size):
            p[i] *= exp(-larger(eta * (top - r[i]), 0.0))
            mass += p[i]
        s.scalars[GAPS] += top + math.log(mass) / eta
        for i in range(r.size):
            p[i] = (1.0 - alpha) / mass * p[i] + alpha * s.prior[i]

    @staticmethod
    def certificate(s: State, bound: Floats) -> None:
        eta, alpha = s.params[ETA], s.params[ALPHA]
        for i in range(bound.size):
            staying = (s.scalars[BATCHES] - 1.0) * math.log1p(alpha * (s.prior[i] - 1.0))
            cost = -math.log(s.prior[i]) - staying if s.prior[i] > 0.0 else math.inf
            bound[i] = math.nan if s.params[RELATIVE] else s.scalars[GAPS] + cost / eta
