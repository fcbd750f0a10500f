"""The minimax regret itself, for the games that have been solved."""

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.errors import SettingError
from hedgecast.losses import LossLike
from hedgecast.theory import absolute, squared, static
from hedgecast.theory.coins import coin_lead
from hedgecast.theory.game import Game, Number, TooLargeError
from hedgecast.theory.limits import bounds_of, shtarkov, splitting_bound, upper_bounds


def minimax_value(loss: LossLike, experts: int | ArrayLike, rounds: int | None = None) -> Number:
    """V, the regret of the best player against the worst adversary.

    With a number of experts the adversary also picks their advice. That game is solved for absolute
    and log loss, and numerically for squared loss with two experts. With a (rounds, experts) table
    of advice known in advance, it is solved for absolute and log loss. Any other game, and one
    that is too large, is refused at once with the bounds that are known.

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
    return static.static_lead(game.advice, draws, seed)


def halved(game: Game) -> bool:
    """Whether the adversary can do no better than to split the perfect experts in every round."""
    simple = game.experts == 1 or game.halvings == game.rounds
    return game.name == "log" or (simple and game.name in ("absolute", "squared"))


def value_of(game: Game) -> Number:
    try:
        return _solved(game) if game.advice is None else static.static_value(game.name, game.advice)
    except TooLargeError as error:
        raise TooLargeError(f"The game for {game} is too large: {error}. {_known(game)}") from None


def _solved(game: Game) -> Number:
    N, T = game.experts, game.rounds
    if halved(game):
        return shtarkov(game) if game.name == "log" else splitting_bound(game)
    if game.name == "absolute" and N == 2:
        return Number(absolute.cover(T), "Cover's formula: T C(T-1, floor((T-1)/2)) / 2^T")
    if game.name == "absolute":
        return Number(absolute.solve(N, T)(T, np.zeros(N)).item(), "backward induction")
    if game.name == "squared" and N == 2:
        return Number(squared.solve(T)[T][0], "backward induction on grids, to about 0.0005", exact=False)
    raise SettingError(
        f"There is no solver for {game}: only for absolute loss, log loss, and squared loss with two "
        f"experts. {_known(game)}"
    )


def _known(game: Game) -> str:
    upper = upper_bounds(game)[0]
    if game.advice is None:
        lower = bounds_of(game).lower[0]
        return f"V is at least {lower:.6g} ({lower.theorem}) and at most {upper:.6g} ({upper.theorem})."
    cure = "Its lower bound estimates it by simulation" if game.name == "absolute" else "Use fewer rounds"
    return f"V is at most {upper:.6g} ({upper.theorem}). {cure}."
