"""Whether a difference in loss could be chance: a Diebold-Mariano test that allows for persistence.

The differences are summed by origin, and split into cosine components. Component 0 is their total. The next
few show how large a total chance alone would give, once it is known how persistent the differences are.
That is not known, so the p-value is averaged over autocorrelations and variances, each weighted by its
likelihood. With no autocorrelation this average is Student's t test. docs/verdict.md has its error rates.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hedgecast.compiled import Floats, Ints

SLOTS = 1 << 15  # the span of origins is cut into at most this many slots
SIGNIFICANCE = 0.05
ROUNDING = 1e-9  # losses this close, relative to their size, are equal
LEAST_ORIGINS = 8  # for the test of the total
LEAST_SERIES = 10  # for the test across series
AUTOCORRELATIONS = np.array([0.0, 0.3, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.99])
VARIANCES = np.exp(np.arange(-4, 12, 0.1))  # the grid, relative to the variance that was seen
NO_SHOCK = 60.0  # the prior weight of "the series share no shock", where each of `VARIANCES` has 1


@dataclass(frozen=True)
class Origins:
    """Our loss less a rival's, summed over all rounds issued together, in time order.

    Summing first is what allows for series, horizons and levels that err together. Origins that
    agree in `origin >> shift` share a slot, which bounds the size and keeps the sums additive.
    """

    shift: int
    first: Ints  # the slot's earliest origin
    known: Ints  # when the last of its outcomes was known
    weight: Floats  # the number of rounds, or their summed sample weights
    difference: Floats

    def __add__(self, other: "Origins") -> "Origins":
        first = np.concatenate([self.first, other.first])
        shift = max(self.shift, other.shift, shift_for(first))
        order = np.argsort(first, kind="stable")
        starts = np.unique(first[order] >> shift, return_index=True)[1]
        return Origins(
            shift,
            first[order][starts],
            np.maximum.reduceat(np.concatenate([self.known, other.known])[order], starts),
            np.add.reduceat(np.concatenate([self.weight, other.weight])[order], starts),
            np.add.reduceat(np.concatenate([self.difference, other.difference])[order], starts),
        )

    @property
    def overlap(self) -> int:
        """How many later origins typically pass before an origin's outcomes are all known."""
        waits = np.searchsorted(self.first, self.known) - np.arange(self.first.size)
        return max(int(np.median(waits)) - 1, 0)


def shift_for(origins: Ints) -> int:
    """The least shift that fits these origins into `SLOTS` slots."""
    low, high = (int(origins.min()), int(origins.max())) if origins.size else (0, 0)
    return next(shift for shift in range(64) if (high >> shift) - (low >> shift) < SLOTS)


@dataclass(frozen=True)
class Chance:
    """A two-sided test that we and a rival have the same expected loss."""

    statistic: float  # negative when our loss is the lower
    p_value: float
    standard_error: float  # of the mean difference per round; across series, of the mean relative difference
    origins: int  # those that the test used; slots, if origins had to share them
    overlap: int  # later origins that typically pass before an origin's outcomes are all known
    across: Literal["origins", "series"] = "origins"

    @property
    def significant(self) -> bool:
        """Whether chance is ruled out at the 5% level."""
        return self.p_value < SIGNIFICANCE


def across_origins(origins: Origins, scale: float) -> Chance | None:
    """The test of the total, or None if there are too few origins. `scale` is the size of the summed losses."""
    if origins.first.size < LEAST_ORIGINS or not np.isfinite(origins.difference).all():
        return None
    start = _first_difference(origins.difference, scale)
    difference, weight = origins.difference[start:] / (scale or 1.0), origins.weight[start:]
    n, overlap, total = difference.size, origins.overlap, float(difference.sum())
    if n < max(LEAST_ORIGINS, 4 * (overlap + 1)):
        return None
    if abs(total) <= ROUNDING:
        return Chance(0.0, 1.0, 0.0, n, overlap)
    components = _cosines(difference - weight * (total / weight.sum()), overlap)
    p_value, error = _tested(total, components, np.zeros(components.size + 1), n, overlap)
    return Chance(total / error, p_value, error * scale / float(origins.weight.sum()), n, overlap)


def across_series(origins: Origins, relative: Floats) -> Chance | None:
    """The test in which each series counts alike, or None if there are too few series or origins.

    `relative` (S, origins) holds the differences, each divided by the size of its series' losses. The spread
    among the series gives the noise that each has alone, however persistent. Only a shock that they share
    has to be judged from the few origins.
    """
    if len(relative) < LEAST_SERIES or not np.isfinite(relative).all():
        return None
    relative = relative[:, _first_difference(abs(relative).sum(axis=0), len(relative)) :]
    (series, n), overlap, totals = relative.shape, origins.overlap, relative.sum(axis=1)
    if n < max(2, overlap + 1) or abs(totals.mean()) <= ROUNDING:
        return None
    given = relative != 0
    expected = given * (totals.mean() / np.maximum(given.sum(axis=1, keepdims=True), 1))
    components = _cosines(relative - expected, overlap)
    # S - 3 in place of S - 1 allows for the error of these variances, as Student's t would.
    alone = np.column_stack([totals, components]).var(axis=0) * series**2 / (series - 3)
    p_value, error = _tested(float(totals.sum()), components.sum(axis=0), alone, n, overlap)
    return Chance(float(totals.sum()) / error, p_value, error / series, n, overlap, "series")


def _first_difference(differences: Floats, scale: float) -> int:
    """The first origin at which the two forecasts differ. Until an outcome is known, a rule is the mean."""
    return int((abs(differences) > 1e-4 * ROUNDING * scale).argmax())


def _cosines(values: Floats, overlap: int) -> Floats:
    """The slowest cosine components along the last axis. For white noise each has the variance of the sum."""
    n = values.shape[-1]
    count = int(min(n - 1, 2 * math.sqrt(n), n / (overlap + 1)))
    waves = np.fft.rfft(values, 2 * n)[..., 1 : count + 1]
    return math.sqrt(2) * (waves * np.exp(-0.5j * np.pi * np.arange(1, count + 1) / n)).real


def _tested(total: float, components: Floats, alone: Floats, n: int, overlap: int) -> tuple[float, float]:
    """The p-value of `total`, and its standard error.

    The total and each component are taken to be normal. Their variances are `alone`, which is known, plus the
    spectrum of a shock: an autoregression of order 1, summed over the origins that overlap.
    """
    # An autocorrelation that outlasts the whole record cannot be told from a real difference.
    rho = AUTOCORRELATIONS[(n * (1 - AUTOCORRELATIONS) >= 1.25) | (AUTOCORRELATIONS == 0), None]
    prior = np.where(rho[:, 0] == 0, 1.0, 1 / max(rho.size - 1, 1))
    cycles = np.arange(components.size + 1) / (2 * n)
    spectrum = (np.sinc(cycles * (overlap + 1)) / np.sinc(cycles)) ** 2
    spectrum = spectrum / ((1 - rho) ** 2 + 4 * rho * np.sin(np.pi * cycles) ** 2)

    seen = ((components**2 + alone[1:]) / spectrum[:, 1:]).mean(axis=1, keepdims=True)
    least = (ROUNDING * total) ** 2
    variance = alone + least + np.append(0.0, VARIANCES)[:, None, None] * seen * spectrum
    fit = -0.5 * (np.log(variance[..., 1:]) + components**2 / variance[..., 1:]).sum(axis=-1)
    posterior = np.exp(fit - fit.max()) * prior
    posterior[0] *= NO_SHOCK
    posterior /= posterior.sum()
    error = np.sqrt(variance[..., 0])
    tails = np.vectorize(math.erfc)(abs(total) / (math.sqrt(2) * error))
    return min(float((posterior * tails).sum()), 1.0), math.exp((posterior * np.log(error)).sum())
