"""The compiled pass that keeps a promise. `promise.py` states the rule, and prepares the arrays.

In a round the reference says b, the rule proposes q, and we issue p = b + lambda (q - b). The round's
*excess* is loss(y, p) - (1 + share) loss(y, b), and its *reserve* is the largest excess over all y, or 0.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgecast import losses
from hedgecast.compiled import Cost, Floats, Ints, Kernel, Mask, Parts, kernel, piece
from hedgecast.losses import Loss

Banks = NDArray[np.void]
BANK = np.dtype(
    [
        ("ours", float),  # our summed loss, on the outcomes as they were first known
        ("theirs", float),  # the reference's
        ("ours_latest", float),  # the same two, on the latest versions of the outcomes
        ("theirs_latest", float),
        ("reserved", float),  # for the rounds that wait for an outcome
        ("worst_ratio", float),
        *((count, np.int64) for count in ("rounds", "pending", "held_back", "no_reference", "corrected")),
    ]
)
SETTLE, CORRECT, ISSUE = range(3)
# This share of the reference's loss is never spent, so that rounding cannot break the promise.
MARGIN = 1e-11
UNCHANGED = 1e-9  # A forecast that moves by less than this share of its size is not counted as held back.
HALVINGS = 44


class Events(NamedTuple):
    """In the order of bank and then time, with outcomes before forecasts."""

    kind: Ints
    round: Ints
    bank: Ints
    time: Ints
    outcome: Floats
    replaced: Floats  # the version that a correction replaces


class Forecasts(NamedTuple):
    reference: Floats  # (T, K)
    proposals: Floats  # (T, K)
    issued: Floats  # (T, K), NaN for the parts that have no forecast
    movable: Mask  # (T,), false for a forecast that was issued earlier
    whole: Mask  # (T,), true if it must be in whole numbers
    weight: Floats  # (T,), what the sum over the round's parts is multiplied by
    parameters: Floats  # (K,), the loss's own


@cache
def compiled(chosen: Loss) -> Kernel:
    """The pass for one loss. It changes the banks, and the `issued` forecasts that are movable."""
    kind = type(chosen)
    loss: Any = Parts(value=piece(kind.value))
    quadratic = issubclass(kind, losses.Squared)
    probabilities, classes = kind.probabilities, kind.classes

    @piece
    def summed(f: Forecasts, t: int, y: float) -> tuple[float, float]:
        """Our loss in a round, and the reference's."""
        ours = theirs = 0.0
        for k in range(f.parameters.size):
            if not (math.isnan(f.issued[t, k]) or math.isnan(y)):
                ours += loss.value(y, f.issued[t, k], f.parameters[k])
                theirs += loss.value(y, f.reference[t, k], f.parameters[k])
        return f.weight[t] * ours, f.weight[t] * theirs

    @piece
    def reserve(f: Forecasts, t: int, share: float) -> float:
        if quadratic:  # With d = p - b and u = y - b, the excess is d^2 - 2ud - share u^2.
            b, d = f.reference[t, 0], f.issued[t, 0] - f.reference[t, 0]
            u = min(max(-d / share, -b), 1.0 - b) if probabilities else -d / share
            return f.weight[t] * (d * (d - 2.0 * u) - share * u * u)
        # Otherwise the worst outcome is a class, or 0 or 1, or a point where the reference's loss has a kink.
        worst = 0.0
        for k in range(2 if probabilities and not classes else f.parameters.size):
            ours, theirs = summed(f, t, float(k) if probabilities else f.reference[t, k])
            worst = max(worst, ours - (1.0 + share) * theirs)
        return worst

    @piece
    def move(f: Forecasts, rounds: Ints, start: int, stop: int, lam: float, share: float) -> float:
        """Issue the movable rounds among `rounds[start:stop]` at this lambda, and return their reserves."""
        total = 0.0
        for position in range(start, stop):
            t = rounds[position]
            if f.movable[t]:
                for k in range(f.parameters.size):
                    b, q = f.reference[t, k], f.proposals[t, k]
                    if not math.isnan(q):
                        p = min(max((1.0 - lam) * b + lam * q, min(b, q)), max(b, q))
                        f.issued[t, k] = np.rint(p) if f.whole[t] else p
                total += reserve(f, t, share)
        return total

    @piece
    def spend(f: Forecasts, rounds: Ints, start: int, stop: int, free: float, share: float) -> float:
        """Issue them at the largest lambda whose reserves are at most `free`, and return those."""
        wanted = move(f, rounds, start, stop, 1.0, share)
        if wanted <= free:
            return wanted
        low, high = 0.0, 1.0
        if f.parameters.size == 1 and not probabilities:  # The reserves grow as lambda, or as its square.
            high = (math.sqrt(free / wanted) if quadratic else free / wanted) * (1.0 - 1e-13)
            spent = move(f, rounds, start, stop, high, share)
            if spent <= free:
                return spent
        for _ in range(HALVINGS if high > 0.0 else 0):
            middle = 0.5 * (low + high)
            if move(f, rounds, start, stop, middle, share) <= free:
                low = middle
            else:
                high = middle
        return move(f, rounds, start, stop, low, share)

    @piece
    def issue(bank: Any, f: Forecasts, rounds: Ints, start: int, stop: int, share: float) -> None:
        """Issue all the rounds of one origin."""
        for position in range(start, stop):
            if not f.movable[rounds[position]]:
                bank["reserved"] += reserve(f, rounds[position], share)
        allowed, dust = 1.0 + share - MARGIN, MARGIN * bank["theirs"]
        balance = min(
            allowed * bank["theirs"] - bank["ours"], allowed * bank["theirs_latest"] - bank["ours_latest"]
        )
        free = balance - bank["reserved"]
        if free >= -dust:
            bank["reserved"] += spend(f, rounds, start, stop, free if free > dust else 0.0, share)
        else:  # A correction has left a debt.
            move(f, rounds, start, stop, 0.0, share)
        for position in range(start, stop):
            t, moved = rounds[position], False
            for k in range(f.parameters.size):
                q = f.proposals[t, k]
                moved |= abs(f.issued[t, k] - q) > UNCHANGED * (abs(q) + abs(f.reference[t, k]))
            bank["held_back"] += moved
        bank["rounds"] += stop - start
        bank["pending"] += stop - start

    @piece
    def settle(bank: Any, f: Forecasts, events: Events, position: int, share: float) -> None:
        t = events.round[position]
        ours, theirs = summed(f, t, events.outcome[position])
        ours_before, theirs_before = summed(f, t, events.replaced[position])
        bank["ours_latest"] += ours - ours_before
        bank["theirs_latest"] += theirs - theirs_before
        if events.kind[position] == CORRECT:
            bank["corrected"] += 1
            return
        bank["ours"] += ours
        bank["theirs"] += theirs
        bank["pending"] -= 1
        bank["reserved"] = bank["reserved"] - reserve(f, t, share) if bank["pending"] else 0.0

    def keep_promise(banks: Banks, events: Events, f: Forecasts, share: float) -> None:
        start, size = 0, events.round.size
        while start < size:
            stop, issuing = start + 1, events.kind[start] == ISSUE
            while (
                stop < size
                and events.bank[stop] == events.bank[start]
                and events.time[stop] == events.time[start]
                and (events.kind[stop] == ISSUE) == issuing
            ):
                stop += 1
            bank = banks[events.bank[start]]
            if issuing:
                issue(bank, f, events.round, start, stop, share)
            else:
                for position in range(start, stop):
                    settle(bank, f, events, position, share)
                if bank["theirs"] > 0.0:
                    bank["worst_ratio"] = max(bank["worst_ratio"], bank["ours"] / bank["theirs"])
            start = stop

    def microseconds(banks: Banks, events: Events, f: Forecasts, share: float) -> float:
        searches = f.parameters.size > 1 or probabilities
        return 10.0 * events.round.size * f.parameters.size**2 * (HALVINGS / 4 if searches else 1)

    return kernel(keep_promise, kind.__name__, [losses, kind], Cost(microseconds, compiling=2.0))
