"""The guard against accidents, which also gauges how large a series' errors usually are."""

from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.intrinsics import finite, larger, vector
from hedgecast.rules.base import ALTERED, OURS, Advice, Node, State
from hedgecast.rules.mean import Mean
from hedgecast.rules.shared import LOWEST, SMALLEST, gap, middle, product, snapped
from hedgecast.rules.target import Target

# What it leaves in `Advice.context` for the learners after it. All but the first three need an outcome.
REACH, LOW, HIGH, OUTCOME, LEAST_LOSS, MEAN_LOSS, USUAL_LOSS, USUAL_SLOPE, UNIT = range(OURS + 1, OURS + 10)

# Its state: discounted sums over batches, the same sums for the open batch, and three marks.
LOSS, SLOPE, ERROR, COUNT = range(4)
OPEN = 4
PEAK, OPEN_PEAK, EARNED, OPEN_EARNED, LAST, OPEN_SUM = range(8, 14)

KEEP, KEEP_PEAK = 0.96, 0.995
WILD = 12.0  # a forecast this many usual errors from the median is left out
SLIP, SLIPPED = 100.0, 3.0  # so is one that is 100 times too small, and 3 usual errors away
SURPRISE = 10.0  # an outcome this many of the largest recent errors away is learned as if we had been right


@piece
def _leave_out_wild(s: State, now: Advice, awake: float, usual: float) -> None:
    x, c, n = now.x, now.c, now.x.size
    low, high = middle(x, c)
    centre, spread = 0.5 * (low + high), 0.0
    if awake > 2.0:
        distances = vector(s.spare, 0, n)
        for i in range(n):
            distances[i] = abs(x[i] - centre)
        spread = middle(distances, c)[1]
    elif usual > 0.0:  # the last outcome casts the third vote
        centre = low if abs(low - s.scalars[LAST]) <= abs(high - s.scalars[LAST]) else high
        spread = abs(centre - s.scalars[LAST])
    else:
        return
    unit, size = max(usual, spread), abs(centre)
    far = max(WILD * unit, 0.0 if usual > 0.0 else WILD * size)
    for i in range(n):
        distance = abs(x[i] - centre)
        slipped = SLIP * abs(x[i]) < size and distance > SLIPPED * unit
        if c[i] > 0.0 and (distance > far > 0.0 or slipped) and distance > s.scalars[EARNED]:
            c[i], now.context[ALTERED] = 0.0, 1.0


@dataclass(frozen=True, kw_only=True)
class Screen(Mean):
    """The mean of the experts, less any whose forecast is wild. Those sleep for all later learners.

    It also tames an outcome far from all experts, though a repeat is then believed. An expert that
    was left out and then proved right earns everyone the right to stray that far, so that one who
    alone foresees rare spikes is heard. Probabilities cannot be wild, and pass untouched.
    """

    name = "screen"
    scalars = 14
    peeks = screens = True
    local: bool = True
    active: bool = True

    def wire(self, target: Target, experts: int) -> Node:
        return Node(Screen(active=not target.loss.probabilities))

    @property
    def params(self) -> tuple[float, ...]:
        return (self.active,)

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        high, minus_low, minus_least, awake, total = LOWEST, LOWEST, LOWEST, 0.0, 0.0
        for i in range(w.size):
            x, is_awake = now.x[i], now.c[i] > 0.0
            high = larger(high, x if is_awake else LOWEST)
            minus_low = larger(minus_low, -x if is_awake else LOWEST)
            minus_least = larger(minus_least, -abs(x) if is_awake else LOWEST)
            awake += 1.0 if is_awake else 0.0
            total += x if is_awake else 0.0
            w[i] = now.c[i] * s.prior[i]
        size, peak = max(high, minus_low), s.scalars[PEAK]
        now.context[LOW], now.context[HIGH] = -minus_low, high
        now.context[REACH] = SURPRISE * (peak if peak > 0.0 else size)
        error, count = s.scalars[ERROR], s.scalars[COUNT]
        # Medians are slow, and most rounds plainly need none.
        stray = max(
            awake * high - total, total + awake * minus_low
        )  # from the others' mean, times their number
        limit = error * (awake - 1.0)
        slipped = -SLIP * minus_least <= size and abs(total) * count >= SLIPPED * limit
        if s.params[0] and awake > 1.0 and (stray * count >= WILD * limit or slipped):
            _leave_out_wild(s, now, awake, error / count if count else 0.0)
            product(w, now.c, s.prior)

    @staticmethod
    def observe(s: State, now: Advice, y: float, z: float, loss: Any) -> float:
        v, context, reach = s.scalars, now.context, now.context[REACH]
        context[OUTCOME] = y
        if s.params[0] and reach > 0.0:
            nearest = min(max(y, context[LOW]), context[HIGH])
            wild = context[HIGH] if y > z else context[LOW]
            if context[ALTERED] and abs(y - wild) < abs(y - z):
                v[OPEN_EARNED] = max(v[OPEN_EARNED], 4.0 * abs(wild - z))
            elif context[ALTERED]:
                nearest = z
            v[OPEN_PEAK] = max(v[OPEN_PEAK], min(abs(y - z), reach))
            if abs(y - nearest) > reach and loss.defined(context[OURS]):
                y = context[OURS]
        errors, awake = 0.0, 0.0
        for i in range(now.x.size):
            errors += now.c[i] * abs(now.x[i] - y)
            awake += now.c[i]
        least = 0.0 if loss.classes else loss.value(y, y, now.a)
        least = least if finite(least) else 0.0
        cost, steepness = max(loss.value(y, z, now.a) - least, 0.0), loss.slope(y, snapped(z, y), now.a) ** 2
        cost *= gap(z, y) != 0.0 or loss.classes
        # This round counts for half a batch, which bounds its own influence.
        loss_sum, share = v[LOSS] + 0.5 * cost, 1.0 / (v[COUNT] + 0.5)
        context[LEAST_LOSS], context[MEAN_LOSS] = least, cost
        context[USUAL_LOSS], context[USUAL_SLOPE] = loss_sum * share, (v[SLOPE] + 0.5 * steepness) * share
        context[UNIT] = (v[COUNT] + 0.5) / loss_sum if loss_sum > SMALLEST and y == context[OUTCOME] else 0.0
        v[OPEN + LOSS] += cost
        v[OPEN + SLOPE] += steepness
        v[OPEN + ERROR] += min(errors / awake, reach) if reach > 0.0 else errors / awake
        v[OPEN + COUNT] += 1.0
        v[OPEN_SUM] += y
        return y

    @staticmethod
    def update(s: State, r: Floats) -> None:
        v = s.scalars
        share = 1.0 / v[OPEN + COUNT]
        for k in range(OPEN):
            v[k] = KEEP * v[k] + share * v[OPEN + k]
            v[OPEN + k] = 0.0
        v[PEAK], v[EARNED], v[LAST] = (
            max(KEEP_PEAK * v[PEAK], v[OPEN_PEAK]),
            v[OPEN_EARNED],
            share * v[OPEN_SUM],
        )
        v[OPEN_PEAK] = v[OPEN_SUM] = 0.0
