"""The rule that learns intervals around a point forecast. docs/intervals.md has the method in full.

An end lies `size * shape * correction` from the point.

size        how large this round's error should be: a weighted mean of `guesses`, stretched to its `horizon`
shape       how many such sizes the pool's errors reach, at this end's level
correction  conformal tracking, which holds each series to that level in the long run

The rule forecasts quantiles, the ends, from three columns that stand in for experts: `POINT`, `SPREAD`
and `THEIRS`. `engine/intervals.py` makes them.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.rules.arithmetic import gap
from hedgecast.rules.base import Advice, Array, Rule, Scalar
from hedgecast.rules.intervals import correction, guesses, horizon, shape, size
from hedgecast.rules.intervals.columns import POINT, SPREAD, THEIRS
from hedgecast.rules.target import Target

NEWS = 0.0201  # The pool is fitted again once this share of its evidence is new.


@dataclass(frozen=True, kw_only=True)
class Intervals(Rule, guesses.Guesses, horizon.Horizon, size.Size, shape.Shape, correction.Correction):
    """The ends at the quantile levels of its target, half of them below the point and half above."""

    name = "intervals"
    peeks = whole_round = abstains = True
    normalised = False
    no_bound = "learned intervals have a guarantee of coverage, not of regret"

    ceiling: float = math.inf  # the largest outcome that there can be
    shared: bool = True

    side = Array("parts", per="run")  # -1 for a lower end, 1 for an upper
    tail = Array("parts", per="run")  # the share of outcomes that should lie beyond the end
    unused = Scalar()  # the batches since the pool was last fitted
    pool_negative = Scalar()  # whether any outcome has been
    negative = Scalar("series")
    floored = Scalar("call")  # whether the round has no negative ends
    widths = Array("parts", per="call")  # from the point to each end
    width = Scalar("round")
    limit = Scalar("round")  # the width at which the end meets the edge of the outcomes' domain

    def fixed(self, target: Target) -> dict[str, Any]:
        ends = np.array(target.levels)
        tail = np.minimum(ends, 1 - ends)
        return {"side": np.sign(ends - 0.5), "tail": tail, "logistic": shape.logistic(tail)}

    def weights(self, now: Advice, w: Floats) -> None:
        if now.part == 0:
            size.estimate(self, now)
        w[POINT], w[SPREAD], w[THEIRS] = 1.0 - self.their_share, 0.0, self.their_share

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        point, widths, parts = now.x[POINT], self.widths, self.widths.size
        if now.part == 0:
            # Zero is a floor until there is a sign that it is none.
            if self.batches > 0.0:
                self.floored = not self.negative and point >= -self.size
            else:
                self.floored = not self.pool_negative and point >= 0.0
            for k in range(parts):
                width = size.at_end(self, now, k) * shape.of(self, k)
                if self.floored and self.side[k] < 0.0:
                    width *= shape.above_zero(self, k, point)
                widths[k] = correction.corrected(self, k, width)
            for k in range(parts // 2, parts - 1):
                widths[k + 1] = max(widths[k + 1], widths[k])
                widths[parts - k - 2] = max(widths[parts - k - 2], widths[parts - k - 1])
        if self.side[now.part] > 0.0:
            self.limit = max(self.ceiling - point, 0.0)
        else:
            self.limit = max(point, 0.0) if self.floored else math.inf
        self.width = min(widths[now.part], self.limit) if self.informed else math.nan
        self.held = self.width >= self.limit or correction.pressure(self, now.part) <= -1.0
        return point + self.side[now.part] * self.width

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        error = gap(y, now.x[POINT])
        if self.width == self.width:
            correction.count(self, now.part, self.side[now.part] * error > self.width)
        if now.part == 0:
            if y < 0.0:
                self.negative = self.pool_negative = 1.0
            guesses.note(self, now, abs(error), self.size)
            if self.size > 0.0:
                shape.note(self, error / self.size)
                size.judge(self, shape.gain(self, error / self.size, self.limit / self.size))
        return y

    def update(self, r: Floats) -> None:
        each = guesses.share(self.open_rounds)
        guesses.close_pool(self, each)
        size.close(self, each)
        shape.close(self)
        self.unused += 1.0
        if self.unused >= NEWS * self.evidence:
            self.unused = 0.0
            size.fit(self)
            shape.fit(self)

    def update_series(self) -> None:
        self.largest_batch = max(self.largest_batch, self.open_outcomes)
        guesses.close_series(self)
