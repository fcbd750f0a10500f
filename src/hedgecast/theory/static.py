"""Games against static experts, whose advice for all rounds is known in advance."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import reduce

import numpy as np

from hedgecast.compiled import Floats, Mask
from hedgecast.losses.analysis import monotone
from hedgecast.theory.game import Game, Number, TooLargeError, whole
from hedgecast.theory.grids import Replies

MOST_ROUNDS, MOST_TERMS = 24, 2**30
DRAWS = 10_000


def tree(game: Game) -> list[Floats]:
    """For t = 0..T, the worth of each sequence of outcomes in the first t `disputed` rounds, read as a binary number.

    Absolute loss: -E[min L] over fair coins for the rest. Log loss: ln of the sum of e^(-min L)
    over all continuations (Shtarkov 1987). Any other loss: W, as `grids` defines it.
    """
    assert game.advice is not None
    advice = game.advice[disputed(game)]
    if len(advice) > MOST_ROUNDS or advice.shape[1] * 2 ** len(advice) > MOST_TERMS:
        raise TooLargeError("there are too many sequences of outcomes")
    gains = np.stack([-advice, advice - 1], axis=-1)
    merge: Callable[[Floats, Floats], Floats]
    if game.name == "absolute":
        merge = lambda zero, one: (zero + one) / 2  # noqa: E731
    elif game.name == "log":
        with np.errstate(divide="ignore"):
            gains, merge = np.log1p(gains), np.logaddexp
    else:
        replies = Replies(game)
        gains, merge = -np.moveaxis(game.costs(advice).clip(max=replies.costs.max()), 0, -1), replies.value
    best = np.full(2 ** len(advice), -np.inf)
    for expert in gains.swapaxes(0, 1):
        totals = reduce(lambda later, gain: np.add.outer(gain, later).ravel(), expert[::-1], np.zeros(1))
        np.maximum(best, totals, out=best)
    levels = [best]
    while len(levels[0]) > 1:
        levels.insert(0, merge(levels[0][::2], levels[0][1::2]))
    return levels


def static_value(game: Game) -> Number:
    """The minimax regret."""
    levels = tree(game)
    root = float(levels[0][0])
    if game.name == "log":
        return Number(root, "ln of the Shtarkov sum over all sequences of outcomes")
    if game.name == "absolute":
        return Number((len(levels) - 1) / 2 + root, "T/2 - E[min L] over all sequences of outcomes")
    return Number(root, "backward induction over all sequences of outcomes", False, Replies(game).error)


def static_lead(game: Game, draws: int = DRAWS, seed: int = 0) -> Number:
    """T/2 - E[min L] for absolute loss: exact, or else from `draws` random sequences and their opposites."""
    with suppress(TooLargeError):
        return static_value(game)
    assert game.advice is not None
    edges = game.advice[disputed(game)] - 0.5
    draws, random = whole("draws", draws, 2, 10**7), np.random.default_rng(seed)
    block = max(1, 2**22 // max(edges.shape))
    leads = np.empty(draws)
    for part in np.split(leads, range(block, draws, block)):
        signs = 2.0 * random.integers(2, size=(len(part), len(edges)), dtype=bool) - 1
        part[:] = np.ptp(signs @ edges, axis=1) / 2
    theorem = f"T/2 - E[min L], estimated from {draws:,} random sequences of outcomes"
    return Number(leads.mean(), theorem, exact=False, error=float(leads.std(ddof=1) / math.sqrt(draws)))


def disputed(game: Game) -> Mask:
    """The rounds that add to the regret. Under a monotone loss, the player copies experts who all agree."""
    assert game.advice is not None
    return (np.ptp(game.advice, axis=1) > 0) | (not monotone(game.loss))
