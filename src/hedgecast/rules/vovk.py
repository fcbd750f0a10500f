"""Vovk's algorithm for any loss on binary outcomes (Vovk 1990)."""

import math
from dataclasses import dataclass, replace
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import exp
from hedgecast.errors import RoundError, SettingError
from hedgecast.losses import Absolute, Loss
from hedgecast.losses.analysis import MARGIN, analyze
from hedgecast.losses.mixing import exact_least_c, least_c, require_monotone
from hedgecast.rules.base import Advice, Node, Scalar, Vector, constant
from hedgecast.rules.relative_bounds import Relative, note_losses, one_of, require_points
from hedgecast.rules.target import Target
from hedgecast.rules.votes import Refusing, refuse

ROUNDING, ALLOWANCE = 1e-13, 2e-9  # what a forecast may overspend: as a share of c, and of the budget


class EmptyIntervalError(RoundError):
    """Vovk(c, eta) met a round in which no forecast is good enough: it must be >= `lo` and <= `hi`."""

    lo: float
    hi: float


@piece
def _budget(y: float, now: Advice, w: Floats, eta: float, loss: Any, costs: Floats) -> float:
    """-ln sum of w exp(-eta loss). A loss that is NaN, like a user's ln 0, counts as infinite."""
    least, mass = math.inf, 0.0
    for i in range(w.size):
        cost = loss.value(y, now.x[i], now.a)
        costs[i] = cost if w[i] > 0.0 and cost == cost else math.inf
        least = min(least, costs[i])
    for i in range(w.size):
        mass += w[i] * exp(eta * (least - costs[i]) if costs[i] > least else 0.0)
    return eta * least - math.log(mass)


@piece
def reach(y: float, budget: float, loss: Any, a: float) -> float:
    """The forecast farthest from y that costs at most `budget`: in closed form, or by bisection."""
    budget = max(budget, 0.0)
    closed = loss.reach(y, budget, a)
    if closed == closed:
        return closed
    near, far = y, 1.0 - y
    if loss.value(y, far, a) <= budget:
        return far
    for _ in range(60):
        middle = (near + far) / 2
        near, far = (middle, far) if loss.value(y, middle, a) <= budget else (near, middle)
    return near


@piece
def choose(delta0: float, delta1: float, c: float, loss: Any, a: float) -> tuple[float, float, float]:
    """The forecast, NaN if there is none, and the interval [lo, hi] that it is the middle of.

    The interval is often a single point, which rounding turns into lo > hi. Where a loss is steep
    or jumps, a tiny such gap can be costly, so forecasts are judged by what they overspend.
    """
    lo, hi = reach(1.0, delta1, loss, a), reach(0.0, delta0, loss, a)
    best, least = math.nan, ROUNDING * c + ALLOWANCE * abs(min(delta0, delta1))
    for p in ((lo + hi) / 2, lo, hi * (1.0 - 2.0**-52)):
        over0 = loss.value(0.0, p, a) - delta0 if delta0 < math.inf else 0.0
        over1 = loss.value(1.0, p, a) - delta1 if delta1 < math.inf else 0.0
        over0 = 0.0 if p == 0.0 and over0 != over0 else over0  # a user's 0 ln 0
        over1 = 0.0 if p == 1.0 and over1 != over1 else over1
        if over0 <= least and over1 <= least:
            best, least = p, max(over0, over1)
            if least <= ROUNDING * c:
                break
    return best, lo, hi


@dataclass(frozen=True)
class Vovk(Relative, Refusing):
    """Exponential weights, and a forecast that costs at most Delta_y whichever outcome y happens.

    Delta_y = -c ln sum of w exp(-eta loss(y, x)). Such forecasts form an interval, and the rule takes
    its middle. If it is empty the rule raises `EmptyIntervalError`; that never happens if c is at
    least `theory.least_c(loss, eta)`. Bound: our loss is at most c (ln N + eta L*).

    With no settings, c is the loss's own and eta = 1/c, so regret <= c ln N. `c` alone takes eta = 1/c,
    and `eta` alone the least c. For absolute loss, a `budget` K >= L*, such as the number of rounds,
    tunes both so that regret <= sqrt(K ln N) + log2(N)/2.

    >>> import hedgecast as hc
    >>> run = hc.replay([[0.1, 0.9]] * 1000, [1] * 1000, "vovk", "squared")
    >>> round(run.regret, 4), round(run.bound, 4)
    (0.3192, 0.3466)
    """

    name = "vovk"
    peeks = True
    no_bound = "by the time a late outcome arrived, Vovk's interval for its round had become empty"
    c: float | None = None
    eta: float | None = None
    budget: float | None = None

    lo = Scalar()  # the ends of the latest round's interval
    hi = Scalar()
    costs = Vector("call")

    @constant
    def rate(self) -> float:
        return self.eta or 0.0

    @constant
    def factor(self) -> float:
        return self.c or 0.0

    def check(self) -> None:
        super().check()
        one_of(self, "c", "budget")
        one_of(self, "eta", "budget")

    def constants(self, loss: Loss, experts: int) -> tuple[float, float]:
        """c and eta for this loss and this many experts."""
        require_monotone(loss)
        if self.c:
            return self.c, self.eta or 1 / self.c
        if self.budget and not isinstance(loss, Absolute):
            raise SettingError(f"A budget tunes vovk for absolute loss, not {loss} loss. Give eta instead.")
        if eta := self.eta or self._tuned(max(experts, 2)):
            c = exact_least_c(loss, eta) or MARGIN * least_c(loss, eta)
            if c == math.inf:
                raise SettingError(f"No c keeps vovk from failing under the loss {loss}. To try one, give c.")
            return c, eta
        found = analyze(loss)
        if found.regime != "log":
            raise SettingError(
                f"The rule vovk has no default for {loss} loss, because {found.failed}. Give a rate, as in "
                "vovk:eta=0.1, or for absolute loss the number of rounds, as in vovk:budget=1000."
            )
        return found.safe_c, 1 / found.safe_c

    def _tuned(self, experts: int) -> float | None:
        K = self.budget
        return K and math.log1p(2 * math.sqrt(math.log(experts) / K) + math.log2(experts) / K)

    def wire(self, target: Target, experts: int) -> Node:
        require_points(self, target)
        c, eta = self.constants(target.loss, experts)
        wired = replace(self, c=c, eta=eta, budget=None, own_loss=True)
        return Node(_ForBudget(**wired.settings()) if self.budget else wired)

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        self.refused_expert = 0.0
        for i in range(w.size):
            if not 0.0 <= now.x[i] <= 1.0:
                return refuse(self, now, i)
        eta, c = self.rate, self.factor
        delta0, delta1 = (
            c * _budget(0.0, now, w, eta, loss, self.costs),
            c * _budget(1.0, now, w, eta, loss, self.costs),
        )
        p, self.lo, self.hi = choose(delta0, delta1, c, loss, now.a)
        return p

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        note_losses(self.open_losses, now)
        if z != z:  # the shadow failed, which stops no forecast but voids the bound
            self.losses[0] = math.nan
        return y

    def explain(self, round: int) -> RoundError | None:
        cure = "It combines probabilities of an event; for other forecasts use aggregating or auto."
        lo, hi = float(self.lo), float(self.hi)
        if self.refused_expert:
            return self.refusal(round, "forecasts between 0 and 1", cure)
        error = EmptyIntervalError(
            f"Vovk(c={self.c:g}, eta={self.eta:g}) fails: its forecast would have to be at least {lo:.9g} "
            f"and at most {hi:.9g}",
            "Raise c, or give eta alone to get the least c that never fails.",
            round,
        )
        error.lo, error.hi = lo, hi
        return error


class _ForBudget(Vovk):
    needs_roster = True
