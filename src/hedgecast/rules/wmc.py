"""WMC, the continuous Weighted Majority (Littlestone and Warmuth 1994)."""

import math
from dataclasses import dataclass
from typing import Any

from hedgecast.rules.base import Node, constant
from hedgecast.rules.hedge import Hedge
from hedgecast.rules.relative_bounds import Relative, one_of, require_points
from hedgecast.rules.target import Target

HALVE = math.log(2)  # the classical rate: a mistake halves an expert's weight


def continuous_c(eta: float) -> float:
    """The c of WMC(eta): 1 / (1 - e^-eta)."""
    return -1 / math.expm1(-eta)


@dataclass(frozen=True)
class WMC(Relative):
    """The exponentially weighted mean, for absolute loss on [0, 1].

    Bound: our loss is at most (ln N + eta L*) / (1 - e^-eta). Instead of `eta` (default ln 2), give

    - `budget`, a K >= L*: eta = ln(1 + sqrt(2 ln N / K)), and regret <= sqrt(2 K ln N) + ln N; or
    - `rounds`, their number T: eta = sqrt(8 ln N / T), and regret <= sqrt(T ln N / 2), as for Hedge.

    >>> import hedgecast as hc
    >>> run = hc.replay([[0, 1]] * 3, [0, 0, 0], WMC(), "absolute")
    >>> run.predictions.round(3).tolist(), round(run.bound, 3)
    ([0.5, 0.333, 0.2], 1.386)
    """

    name = "wmc"
    eta: float | None = None
    budget: float | None = None
    rounds: float | None = None

    def check(self) -> None:
        super().check()
        one_of(self, "eta", "budget", "rounds")

    def tuned_rate(self, experts: int) -> float:
        """eta for this many experts. One expert needs none, and gets that of two."""
        log = math.log(max(experts, 2))
        if self.rounds:
            return math.sqrt(8 * log / self.rounds)
        return math.log1p(math.sqrt(2 * log / self.budget)) if self.budget else self.eta or HALVE

    def wire(self, target: Target, experts: int) -> Node:
        require_points(self, target)
        settings: dict[str, Any] = {"eta": self.tuned_rate(experts), "own_loss": True, "local": self.local}
        if self.rounds:
            return Node(_ForRounds(**settings))
        return Node((_ForBudget if self.budget else WMC)(**settings))

    @constant
    def rate(self) -> float:
        return self.eta or HALVE

    @constant
    def factor(self) -> float:
        return continuous_c(self.rate)


class _ForBudget(WMC):
    needs_roster = True


class _ForRounds(Hedge):
    name = WMC.name
    needs_roster = True
