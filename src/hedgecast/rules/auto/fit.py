"""The convex mix of the median, the mean and the experts that fits the past best."""

import math
from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.intrinsics import larger
from hedgecast.rules.arithmetic import fill, middle, product
from hedgecast.rules.auto.least_squares import LeastSquares, add_round, set_coefficients, updating
from hedgecast.rules.auto.scale import parabola
from hedgecast.rules.auto.solvers import add_ridge, on_simplex
from hedgecast.rules.base import Advice, Array, Scalar, Vector

MEDIAN, MEAN, FIRST_SEAT = range(3)  # the places among the terms; each expert has a seat from there on
MOST_EXPERTS = 26  # Beyond that, H costs more than it gains, and only the median and the mean are mixed.
START = 0.75  # the median's weight before anything is known; the mean has the rest


@piece
def _solve(fit: "Fit", w: Floats) -> None:
    terms = FIRST_SEAT + int(fit.seated) if fit.seated <= MOST_EXPERTS else FIRST_SEAT
    # The more weights there are, the less each may stray.
    ridge = add_ridge(fit.matrix, terms, terms * fit.noise)
    fit.vector[MEDIAN] += 0.5 * ridge
    fit.vector[MEAN] += 0.5 * ridge
    for i in range(terms, w.size):
        w[i] = 0.0
    on_simplex(fit.matrix, fit.vector, w, terms, fit.work)


_update_pool, _update_series = updating(_solve)


@dataclass(frozen=True, kw_only=True)
class Fit(LeastSquares):
    """The terms are each forecast less the mean. A sleeper's is 0, so its weight goes to the mean."""

    name = "fit"
    extra_terms, most_terms = FIRST_SEAT, FIRST_SEAT + MOST_EXPERTS

    seat = Vector()  # Experts are seated when they first have an outcome, so absent ones take no room.
    seated = Scalar()
    median = Scalar("round")
    own_weights = Vector("call")
    d = Array("terms", per="call")
    work = Array(4, "terms", "terms", per="call")

    def weights(self, now: Advice, w: Floats) -> None:
        x, seat, theta, own = now.x, self.seat, self.coefficients, self.own_weights
        product(w, now.c, self.prior)
        low, high = middle(x, w, own)
        mass, at_low, at_high = 0.0, 0.0, 0.0
        for i in range(w.size):
            mass += w[i]
            at_low += w[i] if x[i] == low else 0.0
            at_high += w[i] if x[i] == high else 0.0
        self.median = 0.5 * (low + high) if mass else math.nan
        if not mass:  # Only experts with no prior weight are awake.
            return
        median = theta[MEDIAN] if set_coefficients(self, now) else START
        rest, few = 1.0 - median, self.seated <= MOST_EXPERTS
        for i in range(w.size if few else 0):
            own[i] = now.c[i] * theta[int(seat[i])] if seat[i] else 0.0
            rest -= own[i]
        # Each side of the median has half of its weight, shared among the experts that tie there.
        for_low, for_high, for_all = 0.5 * median / at_low, 0.5 * median / at_high, larger(rest, 0.0) / mass
        for i in range(w.size):
            share = for_all + (for_low if x[i] == low else 0.0) + (for_high if x[i] == high else 0.0)
            w[i] = w[i] * share + (own[i] if few else 0.0)

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        x, seat, d, mean = now.x, self.seat, self.d, now.context.mean
        cost, slope, curvature = parabola(now, y, z, loss)
        if not curvature or self.median != self.median:
            return y
        fill(d, 0.0)
        d[MEDIAN] = self.median - mean
        for i in range(x.size if self.seated <= MOST_EXPERTS else 0):
            if not seat[i] and now.c[i] * self.prior[i] > 0.0:
                seat[i], self.seated = FIRST_SEAT + self.seated, self.seated + 1.0
            if 0.0 < seat[i] < d.size:
                d[int(seat[i])] = now.c[i] * (x[i] - mean)
        used = FIRST_SEAT + int(self.seated) if self.seated <= MOST_EXPERTS else 1
        size = (now.context.high - now.context.low) ** 2
        add_round(self, now, d, used, cost, curvature * (z - mean) - slope, curvature, size)
        return y

    def update(self, r: Floats) -> None:
        _update_pool(self)

    def update_series(self) -> None:
        _update_series(self)
