"""The guard against accidents, which also gauges how large a series' errors usually are."""

from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import finite, larger
from hedgecast.rules.arithmetic import LOWEST, SMALLEST, gap, middle, product, snapped
from hedgecast.rules.base import Advice, Node, Scalar, Vector
from hedgecast.rules.mean import Mean
from hedgecast.rules.target import Target

KEEP, KEEP_PEAK = 0.96, 0.995
WILD = 12.0  # a forecast this many usual errors from the median is left out
SLIP, SLIPPED = 100.0, 3.0  # so is one that is 100 times too small, and 3 usual errors away
SURPRISE = 10.0  # an outcome this many of the largest recent errors away is learned as if we had been right


@piece
def _leave_out_wild(s: "Screen", now: Advice, awake: float, usual: float) -> None:
    x, c, n = now.x, now.c, now.x.size
    low, high = middle(x, c)
    centre, spread = 0.5 * (low + high), 0.0
    if awake > 2.0:
        distances = s.distances
        for i in range(n):
            distances[i] = abs(x[i] - centre)
        spread = middle(distances, c)[1]
    elif usual > 0.0:  # the last outcome casts the third vote
        centre = low if abs(low - s.last) <= abs(high - s.last) else high
        spread = abs(centre - s.last)
    else:
        return
    unit, size = max(usual, spread), abs(centre)
    far = max(WILD * unit, 0.0 if usual > 0.0 else WILD * size)
    for i in range(n):
        distance = abs(x[i] - centre)
        slipped = SLIP * abs(x[i]) < size and distance > SLIPPED * unit
        if c[i] > 0.0 and (distance > far > 0.0 or slipped) and distance > s.earned:
            c[i], now.context.altered = 0.0, 1.0


@dataclass(frozen=True, kw_only=True)
class Screen(Mean):
    """The mean of the experts, less any whose forecast is wild. Those sleep for all later learners.

    It also tames an outcome far from all experts, though a repeat is then believed. An expert that
    was left out and then proved right earns everyone the right to stray that far, so that one who
    alone foresees rare spikes is heard. Probabilities cannot be wild, and pass untouched.
    """

    name = "screen"
    peeks = screens = True
    local: bool = True
    active: bool = True

    loss = Scalar()
    slope = Scalar()
    error = Scalar()
    count = Scalar()
    open_loss = Scalar()
    open_slope = Scalar()
    open_error = Scalar()
    open_count = Scalar()
    peak = Scalar()
    open_peak = Scalar()
    earned = Scalar()
    open_earned = Scalar()
    last = Scalar()
    open_sum = Scalar()
    distances = Vector("call")

    def wire(self, target: Target, experts: int) -> Node:
        return Node(Screen(active=not target.loss.probabilities))

    def weights(self, now: Advice, w: Floats) -> None:
        high, minus_low, minus_least, awake, total = LOWEST, LOWEST, LOWEST, 0.0, 0.0
        for i in range(w.size):
            x, is_awake = now.x[i], now.c[i] > 0.0
            high = larger(high, x if is_awake else LOWEST)
            minus_low = larger(minus_low, -x if is_awake else LOWEST)
            minus_least = larger(minus_least, -abs(x) if is_awake else LOWEST)
            awake += 1.0 if is_awake else 0.0
            total += x if is_awake else 0.0
            w[i] = now.c[i] * self.prior[i]
        size, peak = max(high, minus_low), self.peak
        now.context.low, now.context.high = -minus_low, high
        now.context.reach = SURPRISE * (peak if peak > 0.0 else size)
        error, count = self.error, self.count
        # Medians are slow, and most rounds plainly need none.
        stray = max(
            awake * high - total, total + awake * minus_low
        )  # from the others' mean, times their number
        limit = error * (awake - 1.0)
        slipped = -SLIP * minus_least <= size and abs(total) * count >= SLIPPED * limit
        if self.active and awake > 1.0 and (stray * count >= WILD * limit or slipped):
            _leave_out_wild(self, now, awake, error / count if count else 0.0)
            product(w, now.c, self.prior)

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        context, reach = now.context, now.context.reach
        context.outcome = y
        if self.active and reach > 0.0:
            nearest = min(max(y, context.low), context.high)
            wild = context.high if y > z else context.low
            if context.altered and abs(y - wild) < abs(y - z):
                self.open_earned = max(self.open_earned, 4.0 * abs(wild - z))
            elif context.altered:
                nearest = z
            self.open_peak = max(self.open_peak, min(abs(y - z), reach))
            if abs(y - nearest) > reach and loss.defined(context.ours):
                y = context.ours
        errors, awake = 0.0, 0.0
        for i in range(now.x.size):
            errors += now.c[i] * abs(now.x[i] - y)
            awake += now.c[i]
        least = 0.0 if loss.classes else loss.value(y, y, now.a)
        least = least if finite(least) else 0.0
        cost, steepness = max(loss.value(y, z, now.a) - least, 0.0), loss.slope(y, snapped(z, y), now.a) ** 2
        cost *= gap(z, y) != 0.0 or loss.classes
        # This round counts for half a batch, which bounds its own influence.
        loss_sum, share = self.loss + 0.5 * cost, 1.0 / (self.count + 0.5)
        context.least_loss, context.mean_loss = least, cost
        context.usual_loss, context.usual_slope = loss_sum * share, (self.slope + 0.5 * steepness) * share
        context.unit = (self.count + 0.5) / loss_sum if loss_sum > SMALLEST and y == context.outcome else 0.0
        self.open_loss += cost
        self.open_slope += steepness
        self.open_error += min(errors / awake, reach) if reach > 0.0 else errors / awake
        self.open_count += 1.0
        self.open_sum += y
        return y

    def update(self, r: Floats) -> None:
        share = 1.0 / self.open_count
        self.loss = KEEP * self.loss + share * self.open_loss
        self.slope = KEEP * self.slope + share * self.open_slope
        self.error = KEEP * self.error + share * self.open_error
        self.count = KEEP * self.count + share * self.open_count
        self.open_loss = self.open_slope = self.open_error = self.open_count = 0.0
        self.peak, self.earned, self.last = (
            max(KEEP_PEAK * self.peak, self.open_peak),
            self.open_earned,
            share * self.open_sum,
        )
        self.open_peak = self.open_sum = 0.0
