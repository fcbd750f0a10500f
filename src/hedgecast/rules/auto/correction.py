"""One guarded regression of the blend's error on what was known at the origin."""

import math
from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import finite, larger, smaller
from hedgecast.rules.arithmetic import SMALLEST, copy, dot
from hedgecast.rules.auto import inputs
from hedgecast.rules.auto.inputs import INPUTS, Inputs
from hedgecast.rules.auto.least_squares import LeastSquares, add_round, horizon_of, set_coefficients, updating
from hedgecast.rules.auto.scale import parabola
from hedgecast.rules.auto.solvers import add_ridge, eliminate
from hedgecast.rules.base import OFFSET_PARTS, Advice, Array, Scalar

CAUTION = 3.0  # the pull of the coefficients toward 0, in rounds of noise
RECORD_CAUTION = 6.0  # that of the belief
# An estimate is half believed if its record over k batches has the squared t-statistic SIGNIFICANT + YOUNG / k.
SIGNIFICANT, YOUNG = 1.5, 5.0
PERSISTENCE = 0.7  # how far errors may repeat from batch to batch, as overlapping horizons make them
KEEP = 0.998  # the share of that record that each batch keeps
KEEP_RECENT = 0.7  # that of a second, short record


@piece
def _solve(fit: Any, theta: Floats) -> None:
    add_ridge(fit.matrix, INPUTS, CAUTION * fit.noise)
    copy(theta, fit.vector)
    eliminate(fit.matrix, theta, fit.vector, INPUTS)


_update_pool, _update_series = updating(_solve)


@dataclass(frozen=True, kw_only=True)
class Correction(Inputs, LeastSquares):
    """The one member's forecast, plus a regression's estimate of its error.

    Four things guard that estimate. It fades where its inputs are unlike those it has learned from. It fades
    where the level is far below the usual. It is believed only as far as its own past estimates, made before
    their outcomes, were borne out. And it stays in the outcomes' domain: it goes no further below 0 than the
    member until an outcome is negative, and no further above the outcomes while they are all 0 or one other
    value, as events are.
    """

    name = "correction"
    needs_members = True
    extra_terms = most_terms = INPUTS

    belief = Scalar()
    # The least-squares sums of the estimates so far, from which `belief` is the slope, and b's variance.
    record_h = Scalar()
    record_b = Scalar()
    variance = Scalar()
    echo = Scalar()  # a fading sum of the batches' residuals
    recent_h = Scalar()  # the sums of the short record
    recent_b = Scalar()
    tested = Scalar()  # the batches in that record
    open_h = Scalar()
    open_b = Scalar()
    varied = Scalar("series")  # whether two positive outcomes have differed
    top = Scalar("series")
    fade = Scalar("round")
    estimate = Scalar("round")
    offsets = Array(len(OFFSET_PARTS), per="call")

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        self.fade = inputs.gather(self, now, horizon_of(self, now), mixed)
        set_coefficients(self, now)
        self.estimate = self.fade * dot(self.coefficients, self.inputs)
        inputs.split(self.inputs, self.coefficients, self.belief * self.fade, self.offsets)
        z = mixed + self.belief * self.estimate
        if not self.negative:
            z = larger(z, smaller(mixed, 0.0))
            if not self.varied:
                z = smaller(z, larger(mixed, self.top))
        if loss.probabilities:
            return min(z, 1.0)
        return z if loss.convex or finite(loss.value(mixed, z, now.a)) else mixed

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        outcome, base = now.context.outcome, now.x[0]
        if outcome > 0.0 and self.top > 0.0 and outcome != self.top:
            self.varied = 1.0
        self.top = max(self.top, outcome)
        inputs.observe(self, now, horizon_of(self, now), base)
        cost, slope, curvature = parabola(now, y, z, loss)
        if self.fade and curvature:
            pull = curvature * (z - base) - slope
            self.open_h += curvature * self.estimate**2
            self.open_b += pull * self.estimate
            d = self.inputs
            add_round(self, now, d, INPUTS, cost, self.fade * pull, self.fade * curvature, dot(d, d))
        return y

    def update(self, r: Floats) -> None:
        inputs.update_pool(self)
        _update_pool(self)
        if self.open_h:
            self.tested += 1.0
        residual = self.open_b - self.belief * self.open_h
        self.record_h, self.record_b = KEEP * self.record_h + self.open_h, KEEP * self.record_b + self.open_b
        self.recent_h = KEEP_RECENT * self.recent_h + self.open_h
        self.recent_b = KEEP_RECENT * self.recent_b + self.open_b
        self.variance = KEEP * self.variance + residual * (residual + 2.0 * PERSISTENCE * self.echo)
        self.echo, self.open_h, self.open_b = PERSISTENCE * self.echo + residual, 0.0, 0.0
        self.belief = 0.0
        if self.record_b > 0.0:
            variance = larger(self.variance, self.noise * self.record_h)
            doubt = (SIGNIFICANT + YOUNG / self.tested) * variance / self.record_b**2
            slope = self.record_b / ((self.record_h + RECORD_CAUTION * self.noise) * (1.0 + doubt**2))
            self.belief = smaller(slope, 1.0)
            # When the world changes, as when a vendor mends its bias, the short record shows it first.
            # So the belief is at most one standard error above that record's slope.
            most = self.recent_b + math.sqrt(variance * self.recent_h / self.record_h)
            if most < self.belief * self.recent_h:
                self.belief = larger(most, 0.0) / larger(self.recent_h, SMALLEST)

    def update_series(self) -> None:
        inputs.update_series(self)
        _update_series(self)
