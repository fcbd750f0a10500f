"""The minimax regret itself, for the games that have been solved."""

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.losses import LossLike
from hedgecast.losses.analysis import monotone
from hedgecast.theory import absolute, grids, static
from hedgecast.theory.coins import coin_lead
from hedgecast.theory.game import Game, Number, TooLargeError
from hedgecast.theory.limits import bounds_of, shtarkov, splitting_bound, upper_bounds


def minimax_value(loss: LossLike, experts: int | ArrayLike, rounds: int | None = None) -> Number:
    """V, the regret of the best player against the worst adversary.

    With a number of experts the adversary also picks their advice. A (rounds, experts) table is advice
    that is known in advance. The value is exact for absolute and log loss. For any other loss, your own
    included, a small game is solved numerically, and the result has an `error`. A game that is too large
    is refused at once with the bounds that are known.

    >>> value = minimax_value(lambda y, p: abs(y - p) ** 3, experts=2, rounds=3)
    >>> round(value, 4), value.exact, value.error < 1e-4
    (0.1281, False, True)
    >>> minimax_value("absolute", experts=3, rounds=4)
    1.0625
    >>> minimax_value("absolute", experts=[[0, 1], [0.5, 1]])
    0.5
    """
    return value_of(Game.of(loss, experts, rounds))


def random_adversary_bound(
    experts: int | ArrayLike, rounds: int | None = None, *, draws: int = static.DRAWS, seed: int = 0
) -> Number:
    """T/2 - E[min L]: the mean regret of any player under absolute loss when outcomes are fair coins.

    With a number of experts, they are fair coins too and the result is exact. With a (rounds, experts)
    table of advice it is exact up to 24 disputed rounds, and then simulated, with a standard `error`.

    >>> round(random_adversary_bound(10**12, 10_000), 6)
    355.475874
    """
    game = Game.of("absolute", experts, rounds)
    if game.advice is None:
        return Number(coin_lead(game.experts, game.rounds), "T/2 - E[min L] from exact binomial tails")
    return static.static_lead(game, draws, seed)


def splitting_is_optimal(game: Game) -> bool:
    """Whether the adversary can do no better than to split the perfect experts in every round."""
    simple = game.experts == 1 or game.halvings == game.rounds
    return game.name == "log" or (simple and monotone(game.loss))


def value_of(game: Game) -> Number:
    """`minimax_value`, for a game that is already checked."""
    try:
        return _solved(game) if game.advice is None else static.static_value(game)
    except TooLargeError as error:
        raise TooLargeError(f"The game for {game} is too large: {error}. {_known(game)}") from None


def _solved(game: Game) -> Number:
    N, T = game.experts, game.rounds
    if game.name == "log":
        return shtarkov(game)
    if T == 0 or (N == 1 and monotone(game.loss)):
        return bounds_of(game).lower[0]
    if splitting_is_optimal(game):
        value = splitting_bound(game)
        return Number(value, value.theorem, value.exact, 0.0 if value.exact else grids.Replies(game).error)
    if game.name == "absolute" and N == 2:
        return Number(absolute.cover(T), "Cover's formula: T C(T-1, floor((T-1)/2)) / 2^T")
    if game.name == "absolute":
        return Number(absolute.solve(N, T)(T, np.zeros(N)).item(), "backward induction")
    found, (lower, upper) = grids.solve(game)[0], bounds_of(game)
    return Number(min(max(found, lower[0]), upper[0]), found.theorem, False, found.error)


def _known(game: Game) -> str:
    """What the bounds say about a game that is too large to solve."""
    upper = upper_bounds(game)[0]
    if game.advice is None:
        lower = bounds_of(game).lower[0]
        return f"V is at least {lower:.6g} ({lower.theorem}) and at most {upper:.6g} ({upper.theorem})."
    cure = "Its lower bound estimates it by simulation" if game.name == "absolute" else "Use fewer rounds"
    return f"V is at most {upper:.6g} ({upper.theorem}). {cure}."
