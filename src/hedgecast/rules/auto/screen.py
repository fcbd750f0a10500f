"""The guard against accidents: forecasts in other units, codes such as -999, and wild outcomes."""

import math
from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import clip, larger
from hedgecast.rules.arithmetic import LOWEST, middle, product
from hedgecast.rules.auto import scale
from hedgecast.rules.base import Advice, Node, Scalar, Vector, score
from hedgecast.rules.mean import Mean
from hedgecast.rules.target import Target

FAR = 12.0  # A forecast this many usual errors from the median is a departure.
NEAR = 3.0  # One within this many is never.
TOO_LARGE, TOO_SMALL = 6.0, 50.0  # A departure by such a factor looks like a slip.
# A trusted expert's loss is within these shares of the best and of the average.
ALMOST_BEST, BETTER = 1.25, 0.9
LICENCE = 4.0  # An expert who was right to depart may depart this many times as far.
SURPRISE = 10.0  # An outcome this many of the largest recent errors beyond the experts is wild.
YOUNG = 9.0  # A few errors can be small by luck, so after k batches both limits are 1 + YOUNG / k^2 times as wide.
KEEP_PEAK, KEEP_RECORD = 0.995, 0.98  # the share of the past that each batch keeps


@dataclass(frozen=True, kw_only=True)
class Screen(scale.Scale, Mean):
    """The mean of the experts, less those that are set aside. These sleep for all later learners.

    A forecast far from the median may be knowledge or a slip. It is heard if its expert has been right to
    depart so far before, anywhere in the pool. Failing that, it is heard if the expert is among the best, was
    not wrong when it last departed, and the number does not look like a slip. An outcome far from all experts
    is learned as if we had been right, though a repeat is believed. Probabilities pass untouched.
    """

    name = "screen"
    peeks = screens = True
    shared: bool = True
    active: bool = True

    record = Vector()  # each expert's recent loss
    par = Vector()  # the experts' average loss, on the same rounds
    licence = Vector()  # how far it may depart, in usual errors; negative if it was wrong to
    open_record = Vector()
    open_par = Vector()
    open_votes = Vector()  # how much more often it was right to depart than wrong, in the open batch
    open_proved = Vector()  # the furthest that it was right to
    open_departed = Scalar()
    peak = Scalar("series")  # the mean's largest recent error
    leeway = Scalar("series")
    last = Scalar("series")  # the mean outcome of the last batch
    negative = Scalar("series")  # whether an outcome has been
    open_peak = Scalar("series")
    open_sum = Scalar("series")
    open_negative = Scalar("series")
    departures = Vector("call")  # in usual errors, and 0 for the experts that keep to the others
    departed = Scalar("call")  # whether `departures` and `centre` are this round's
    centre = Scalar("call")
    room = Vector("call")

    def wire(self, target: Target, experts: int) -> Node:
        return Node(Screen(active=not target.loss.probabilities))

    def weights(self, now: Advice, w: Floats) -> None:
        low, high, least, awake, total = _extent(now)
        size, context = larger(high, -low), now.context
        context.usual_error, self.departed = self.error, 0.0
        context.reach = SURPRISE * (self.leeway * larger(self.peak, self.error) if self.peak > 0.0 else size)
        # Medians are slow, and most rounds plainly need none.
        stray, limit = larger(awake * high - total, total - awake * low), self.error * (awake - 1.0)
        tiny = TOO_SMALL * least <= size and abs(total) >= NEAR * limit
        if self.active and awake > 1.0 and (stray >= FAR * limit or tiny):
            _judge_departures(self, now, awake)
            low, high = _extent(now)[:2]
        context.low, context.high = low, high
        product(w, now.c, self.prior)

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        context, reach = now.context, now.context.reach
        first = now.first if now.first == now.first else y
        context.outcome, context.mean = y, z
        if self.active and reach > 0.0:
            low, high = _settle_departures(self, now, y) if self.departed else (context.low, context.high)
            self.open_peak = larger(self.open_peak, min(larger(abs(y - z), abs(first - z)), reach))
            if abs(y - clip(y, low, high)) > reach and loss.defined(context.ours):
                y = context.ours
                score(now, y, loss)
            # A wild first report gives way to its correction.
            if abs(first - clip(first, low, high)) > reach:
                first = y if y == context.outcome else math.nan
        context.first = first
        average = scale.measure(self, now, y, z, loss)
        unit, record, par = context.unit / now.weight, self.open_record, self.open_par
        for i in range(now.x.size):
            record[i] += unit * now.c[i] * now.losses[i]
            par[i] += unit * now.c[i] * average
        self.open_sum += y if y == context.outcome else self.last
        if y < 0.0:
            self.open_negative = 1.0
        return y

    def update(self, r: Floats) -> None:
        scale.update_pool(self)
        for i in range(r.size):
            self.record[i], self.open_record[i] = KEEP_RECORD * self.record[i] + self.open_record[i], 0.0
            self.par[i], self.open_par[i] = KEEP_RECORD * self.par[i] + self.open_par[i], 0.0
        for i in range(r.size if self.open_departed else 0):
            if self.open_votes[i] > 0.0:
                self.licence[i] = max(self.licence[i], LICENCE * self.open_proved[i])
            elif self.open_votes[i] < 0.0:
                self.licence[i] = 0.0 if self.licence[i] > 0.0 else -1.0
            self.open_votes[i] = self.open_proved[i] = 0.0
        self.open_departed = 0.0

    def update_series(self) -> None:
        self.last, self.negative = self.open_sum / self.open_rounds, self.open_negative
        self.peak = larger(KEEP_PEAK * self.peak, self.open_peak)
        self.open_peak = self.open_sum = 0.0
        scale.update_series(self)
        self.leeway = 1.0 + YOUNG / self.batches**2


@piece
def _extent(now: Advice) -> tuple[float, float, float, float, float]:
    """Of the awake forecasts: the lowest, the highest, the least in size, their number and their sum."""
    high, minus_low, minus_least, awake, total = LOWEST, LOWEST, LOWEST, 0.0, 0.0
    for i in range(now.x.size):
        x, is_awake = now.x[i], now.c[i] > 0.0
        high = larger(high, x if is_awake else LOWEST)
        minus_low = larger(minus_low, -x if is_awake else LOWEST)
        minus_least = larger(minus_least, -abs(x) if is_awake else LOWEST)
        awake += 1.0 if is_awake else 0.0
        total += x if is_awake else 0.0
    return -minus_low, high, -minus_least, awake, total


@piece
def _judge_departures(screen: Screen, now: Advice, awake: float) -> None:
    """Find the forecasts that are far from the others, and put to sleep those that are not to be heard."""
    x, c, departures, usual = now.x, now.c, screen.departures, screen.error
    low, high = middle(x, c, screen.room)
    if awake > 2.0:
        centre = 0.5 * (low + high)
        for i in range(x.size):
            departures[i] = abs(x[i] - centre)
        spread = middle(departures, c, screen.room)[1]
    elif usual > 0.0:  # The last outcome casts the third vote.
        centre = low if abs(low - screen.last) <= abs(high - screen.last) else high
        spread = abs(centre - screen.last)
    else:
        return
    unit, size, best = max(usual, spread), abs(centre), -LOWEST
    far = FAR * (screen.leeway * unit if usual > 0.0 else max(unit, size))
    for i in range(x.size):
        if c[i] > 0.0 and screen.par[i] > 0.0:
            best = min(best, screen.record[i] / screen.par[i])
    for i in range(x.size):
        distance, departures[i] = abs(x[i] - centre), 0.0
        # Where sales are sparse, 0 is an ordinary forecast. It stands out only after an outcome that was not 0.
        tiny = TOO_SMALL * abs(x[i]) < size and distance > NEAR * unit and (x[i] != 0.0 or screen.last != 0.0)
        if c[i] > 0.0 and (distance > far > 0.0 or tiny):
            departures[i] = distance / unit if unit > 0.0 else FAR
            wrong_sign = x[i] < 0.0 <= centre and not screen.negative
            slip = (tiny and x[i] != 0.0) or distance > TOO_LARGE * size or wrong_sign
            trusted = screen.record[i] < min(ALMOST_BEST * best + 1e-9, BETTER) * screen.par[i]
            if departures[i] > screen.licence[i] and (slip or not trusted or screen.licence[i] < 0.0):
                c[i], now.context.altered = 0.0, 1.0
    screen.centre, screen.departed = centre, 1.0


@piece
def _settle_departures(screen: Screen, now: Advice, y: float) -> tuple[float, float]:
    """Note who was right to depart, and return the experts' range with those included."""
    low, high = now.context.low, now.context.high
    for i in range(now.x.size):
        if screen.departures[i]:
            right = abs(y - now.x[i]) < abs(y - screen.centre)
            screen.open_votes[i] += 1.0 if right else -1.0
            screen.open_departed = 1.0
            if right:
                screen.open_proved[i] = max(screen.open_proved[i], screen.departures[i])
                low, high = min(low, now.x[i]), max(high, now.x[i])
    return low, high
