"""Whether a difference in loss could be chance: a Diebold-Mariano test over origins."""

import math
from dataclasses import dataclass

import numpy as np

from hedgecast.compiled import Floats, Ints

SLOTS = 1 << 15  # the span of origins is cut into at most this many slots
SIGNIFICANCE = 0.05
ROUNDING = 1e-9  # losses this close, relative to their size, are equal


@dataclass(frozen=True)
class Origins:
    """Our loss less the mean's, summed over all rounds issued together, in time order.

    Summing first is what allows for series, horizons and levels that err together. Origins that
    agree in `origin >> shift` share a slot, which bounds the size and keeps the sums additive.
    """

    shift: int
    first: Ints  # the slot's earliest origin
    known: Ints  # when the last of its outcomes was known
    rounds: Floats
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
            np.add.reduceat(np.concatenate([self.rounds, other.rounds])[order], starts),
            np.add.reduceat(np.concatenate([self.difference, other.difference])[order], starts),
        )


def shift_for(origins: Ints) -> int:
    """The least shift that fits these origins into `SLOTS` slots."""
    low, high = (int(origins.min()), int(origins.max())) if origins.size else (0, 0)
    return next(shift for shift in range(64) if (high >> shift) - (low >> shift) < SLOTS)


@dataclass(frozen=True)
class Chance:
    """A two-sided test that we and the plain mean have the same expected loss."""

    statistic: float  # negative when our loss is the lower
    p_value: float
    standard_error: float  # of the difference in mean loss per round
    origins: int  # slots, if origins had to share them
    overlap: int  # later origins that typically pass before an origin's outcomes are all known

    @property
    def significant(self) -> bool:
        """Whether chance is ruled out at the 5% level."""
        return self.p_value < SIGNIFICANCE


def diebold_mariano(origins: Origins, scale: float) -> Chance | None:
    """The test, or None if there are too few origins. `scale` is the size of the summed losses.

    The long-run variance is the mean square of the B slowest cosine components of the differences,
    and the statistic is then Student's t with B degrees of freedom. B is 0.4 n^(2/3) for n origins,
    but at most n / 2h when h origins overlap, so that every cosine used is slower than the overlap.
    Unlike a sum of autocovariances it is never negative, and it keeps its level on short runs.
    """
    n = origins.first.size
    if n == 0 or not np.isfinite(origins.difference).all():
        return None
    overlap = max(int(np.median(np.searchsorted(origins.first, origins.known) - np.arange(n))) - 1, 0)
    cosines = int(min(0.4 * n ** (2 / 3), n / (2 * (overlap + 1))))
    if cosines < 2:
        return None
    total, rounds = float(origins.difference.sum()), float(origins.rounds.sum())
    centred = (origins.difference - origins.rounds * (total / rounds)) / (scale or 1.0)
    waves = np.fft.rfft(centred, 2 * n)[1 : cosines + 1]
    components = (waves * np.exp(-0.5j * np.pi * np.arange(1, cosines + 1) / n)).real
    error = math.sqrt(2 * np.mean(components**2)) * scale
    if abs(total) <= ROUNDING * scale:
        return Chance(0.0, 1.0, error / rounds, n, overlap)
    statistic = total / max(error, ROUNDING * abs(total))
    return Chance(statistic, _student_tails(statistic, cosines), error / rounds, n, overlap)


def _student_tails(t: float, freedom: int) -> float:
    """P(|T| > |t|), by the finite series for whole degrees of freedom: SciPy is slow to import."""
    angle, odd = math.atan(abs(t) / math.sqrt(freedom)), freedom % 2
    term, total = math.cos(angle) ** odd, 0.0
    for k in range(odd + 2, freedom + 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (k - 1) / k
    within = math.sin(angle) * total
    return max(1 - ((angle + within) * 2 / math.pi if odd else within), 0.0)
