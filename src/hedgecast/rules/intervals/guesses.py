"""Nine guesses at how large a round's error will be, and the running sums that they come from.

Four come from a series' past errors. The rest come from *signs*, which are known at the origin: the experts'
spread, the point's magnitude, and the width of the experts' own intervals. A sign is turned into an error at
the pool's rate of exchange, which also serves a series with no past, and the first two at the series' own.
"""

import math
from typing import Any

from hedgecast.compiled import piece
from hedgecast.compiled.intrinsics import exp, larger, smaller
from hedgecast.rules.arithmetic import SMALLEST, fill
from hedgecast.rules.base import Advice, Array, Scalar
from hedgecast.rules.intervals import horizon
from hedgecast.rules.intervals.columns import POINT, SPREAD

# The signs, and the guesses: those by a sign are at BY_SERIES + sign and BY_POOL + sign.
BY_SPREAD, BY_POINT, BY_THEIRS, SIGNS = range(4)
USUAL, RECENT, LARGE, TURBULENT, BY_SERIES = range(5)
BY_POOL = BY_SERIES + BY_THEIRS
GUESSES = BY_POOL + SIGNS
ASLEEP = -1.0  # a guess or sign that cannot be had

# The shares of the past that are kept at each batch.
KEEP = 0.998
KEEP_RECENT = 0.8
KEEP_TURBULENCE = 0.6

CAP = 4.0  # An error counts as at most this many sizes, and as at most FAR usual errors.
FAR = 20.0  # A number that is this many times the usual one is wild.
CROWD = 0.7  # In a batch of n outcomes each counts for 1 / n**CROWD, since they are far from independent.
# The mean error is this share of the mean that is weighted by size. It is 0.64 if normal, and 0.5 if Laplace.
TYPICAL = 0.6


class Guesses:
    """Fields with `open` in their names hold the open batch."""

    rates = Array(2, SIGNS)  # the pool's errors, and its signs
    turbulence = Array(2)  # its errors over the usual ones, and their number
    pool_age = Scalar()  # its outcomes, of which those in one batch count for less
    open_rates = Array(2, SIGNS)
    open_turbulence = Array(2)
    open_rounds = Scalar()

    # A series' sums, in which each batch counts once. Errors and signs are divided by their round's stretch.
    batches = Scalar("series")
    errors = Scalar("series")
    squared_errors = Scalar("series")
    signs = Array(BY_THEIRS, per="series")
    recent_batches = Scalar("series")
    recent_errors = Scalar("series")
    age = Scalar("series")  # its outcomes, of which those in one batch count for less
    peak = Scalar("series")  # its largest error, fading
    largest = Scalar("series")
    second_largest = Scalar("series")
    open_outcomes = Scalar("series")
    open_errors = Scalar("series")
    open_squared_errors = Scalar("series")
    open_signs = Array(BY_THEIRS, per="series")
    open_recent_errors = Scalar("series")
    open_peak = Scalar("series")

    guesses = Array(GUESSES, per="round")
    stretch = Scalar("round")  # what its horizon multiplies errors by
    their_size = Scalar("round")  # the mean error that the experts' intervals stand for


@piece
def share(count: float) -> float:
    """What each outcome counts for in a batch of so many."""
    return 1.0 if count <= 1.0 else exp(-CROWD * math.log(count))


@piece
def _sign(rule: Any, now: Advice, sign: int) -> float:
    if sign == BY_THEIRS:
        return float(rule.their_size)
    return float(now.x[SPREAD] if sign == BY_SPREAD else abs(now.x[POINT]) * rule.stretch)


@piece
def make(rule: Any, now: Advice) -> None:
    """Set the round's guesses."""
    guesses = rule.guesses
    fill(guesses, ASLEEP)
    rule.stretch = stretch = horizon.stretch(rule, now.horizon)
    guesses[BY_POOL + BY_THEIRS] = rule.their_size  # It alone means something before any outcome.
    for sign in range(SIGNS):
        if _sign(rule, now, sign) >= 0.0 and rule.rates[1, sign] > SMALLEST:
            guesses[BY_POOL + sign] = _sign(rule, now, sign) * rule.rates[0, sign] / rule.rates[1, sign]
    if rule.batches == 0.0:
        return
    guesses[USUAL] = usual = stretch * rule.errors / rule.batches
    guesses[RECENT] = stretch * rule.recent_errors / rule.recent_batches
    if rule.turbulence[1] > 0.0:
        guesses[TURBULENT] = usual * rule.turbulence[0] / rule.turbulence[1]
    for sign in range(BY_THEIRS):
        if rule.signs[sign] > SMALLEST:
            guesses[BY_SERIES + sign] = _sign(rule, now, sign) * rule.errors / rule.signs[sign]
    if rule.errors > SMALLEST:
        # Where most errors are nearly 0, as with lumpy demand, this is the size of the others.
        guesses[LARGE] = TYPICAL * stretch * rule.squared_errors / rule.errors
        # An expert's slip can inflate the spread, but the point has been screened, and a large one has large errors.
        most = FAR * larger(larger(usual, guesses[RECENT]), guesses[BY_SERIES + BY_POINT])
        for i in range(LARGE, GUESSES):
            guesses[i] = smaller(guesses[i], most)


@piece
def note(rule: Any, now: Advice, error: float, size: float) -> None:
    """Add an absolute error to the open batches of its series and its pool."""
    rule.second_largest = larger(rule.second_largest, smaller(error, rule.largest))
    rule.largest = larger(rule.largest, error)
    rule.open_peak = larger(rule.open_peak, error)
    recent = lasting = error
    if size > 0.0 and rule.guesses[USUAL] > 0.0:
        horizon.note(rule, now.horizon, smaller(error / size, CAP))
        # A leap in level widens its own round's interval, but must not widen those after it for long.
        most = smaller(CAP * size, FAR * larger(rule.guesses[USUAL], rule.guesses[RECENT]))
        # For a while, a surprise is believed in full if the series has just had one like it.
        recent, lasting = smaller(error, larger(most, rule.peak)), smaller(error, most)
        rule.open_turbulence[0] += smaller(error / rule.guesses[USUAL], CAP)
        rule.open_turbulence[1] += 1.0
    rule.open_outcomes += 1.0
    rule.open_errors += lasting / rule.stretch
    rule.open_squared_errors += (lasting / rule.stretch) ** 2
    rule.open_recent_errors += recent / rule.stretch
    for sign in range(BY_THEIRS):
        most = FAR * rule.signs[sign] / rule.batches if rule.signs[sign] > SMALLEST else math.inf
        rule.open_signs[sign] += smaller(_sign(rule, now, sign) / rule.stretch, most)

    rule.open_rounds += 1.0
    for sign in range(SIGNS):
        value = _sign(rule, now, sign)
        if value > 0.0:
            # This unit frees the rate of the series' scale, and bounds what one round can do to it. It also
            # makes the rate err low, which the experts' intervals can least afford: at first they stand alone.
            unit = value + (recent / FAR if sign == BY_THEIRS else recent)
            rule.open_rates[0, sign] += recent / unit
            rule.open_rates[1, sign] += value / unit


@piece
def close_pool(rule: Any, each: float) -> None:
    """End the pool's batch, in which an outcome counts for `each`."""
    rule.pool_age += each * rule.open_rounds
    for sign in range(SIGNS):
        if rule.open_rates[1, sign] > 0.0:
            for i in range(2):
                rule.rates[i, sign] = KEEP_RECENT * rule.rates[i, sign] + each * rule.open_rates[i, sign]
                rule.open_rates[i, sign] = 0.0
    if rule.open_turbulence[1] > 0.0:
        latest = rule.open_turbulence[0] / rule.open_turbulence[1]
        rule.turbulence[0] = KEEP_TURBULENCE * rule.turbulence[0] + latest
        rule.turbulence[1] = KEEP_TURBULENCE * rule.turbulence[1] + 1.0
    rule.open_turbulence[0] = rule.open_turbulence[1] = rule.open_rounds = 0.0
    horizon.close(rule)


@piece
def close_series(rule: Any) -> None:
    each = 1.0 / rule.open_outcomes
    rule.batches = KEEP * rule.batches + 1.0
    rule.errors = KEEP * rule.errors + each * rule.open_errors
    rule.squared_errors = KEEP * rule.squared_errors + each * rule.open_squared_errors
    rule.recent_batches = KEEP_RECENT * rule.recent_batches + 1.0
    rule.recent_errors = KEEP_RECENT * rule.recent_errors + each * rule.open_recent_errors
    for sign in range(BY_THEIRS):
        rule.signs[sign], rule.open_signs[sign] = KEEP * rule.signs[sign] + each * rule.open_signs[sign], 0.0
    rule.age += rule.open_outcomes * share(rule.open_outcomes)
    rule.peak = larger(KEEP_RECENT * rule.peak, rule.open_peak)
    rule.open_errors = rule.open_squared_errors = rule.open_recent_errors = 0.0
    rule.open_outcomes = rule.open_peak = 0.0

    # A series' first errors could not be capped, as nothing was usual yet. One that was wild shows later.
    most = rule.second_largest
    if most > 0.0 and rule.errors > FAR * most * rule.batches:
        rule.errors, rule.squared_errors = most * rule.batches, most * most * rule.batches
        rule.recent_errors, rule.peak = most * rule.recent_batches, most
