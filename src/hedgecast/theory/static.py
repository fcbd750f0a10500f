"""Games against static experts, whose advice for all rounds is known in advance."""

import math
from contextlib import suppress
from functools import reduce

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.errors import SettingError
from hedgecast.theory.game import Number, TooLargeError, whole

MOST_ROUNDS, MOST_TERMS = 24, 2**30
DRAWS = 10_000


def tree(loss: str, advice: Floats) -> list[Floats]:
    """For t = 0..T, the worth of each sequence of t outcomes, read as a binary number.

    Absolute loss: -E[min L] over fair coins for the rest. Log loss: ln of the sum of e^(-min L)
    over all continuations (Shtarkov 1987).
    """
    if loss not in ("absolute", "log"):
        raise SettingError(
            f"The game against static experts is solved for absolute and log loss, not {loss}."
        )
    if len(advice) > MOST_ROUNDS or advice.shape[1] * 2 ** len(advice) > MOST_TERMS:
        raise TooLargeError("there are too many sequences of outcomes")
    gains = np.stack([-advice, advice - 1], axis=-1)
    if loss == "log":
        with np.errstate(divide="ignore"):
            gains = np.log1p(gains)
    best = np.full(2 ** len(advice), -np.inf)
    for expert in gains.swapaxes(0, 1):
        totals = reduce(lambda later, gain: np.add.outer(gain, later).ravel(), expert[::-1], np.zeros(1))
        np.maximum(best, totals, out=best)
    levels = [best]
    while len(levels[0]) > 1:
        zero, one = levels[0][::2], levels[0][1::2]
        levels.insert(0, np.logaddexp(zero, one) if loss == "log" else (zero + one) / 2)
    return levels


def static_value(loss: str, advice: Floats) -> Number:
    """The minimax regret. A round in which all experts agree adds nothing to it."""
    rounds = disputed(advice)
    root = float(tree(loss, rounds)[0][0])
    if loss == "log":
        return Number(root, "ln of the Shtarkov sum over all sequences of outcomes")
    return Number(len(rounds) / 2 + root, "T/2 - E[min L] over all sequences of outcomes")


def static_lead(advice: Floats, draws: int = DRAWS, seed: int = 0) -> Number:
    """T/2 - E[min L] for absolute loss: exact, or else from `draws` random sequences and their opposites."""
    with suppress(TooLargeError):
        return static_value("absolute", advice)
    edges = disputed(advice) - 0.5
    draws, random = whole("draws", draws, 2, 10**7), np.random.default_rng(seed)
    block = max(1, 2**22 // max(edges.shape))
    leads = np.empty(draws)
    for part in np.split(leads, range(block, draws, block)):
        signs = 2.0 * random.integers(2, size=(len(part), len(edges)), dtype=bool) - 1
        part[:] = np.ptp(signs @ edges, axis=1) / 2
    theorem = f"T/2 - E[min L], estimated from {draws:,} random sequences of outcomes"
    return Number(leads.mean(), theorem, exact=False, error=float(leads.std(ddof=1) / math.sqrt(draws)))


def disputed(advice: Floats) -> Floats:
    """The rounds in which the experts differ."""
    return advice[np.ptp(advice, axis=1) > 0]
