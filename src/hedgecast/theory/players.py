"""The minimax-optimal players. Each also knows the adversary's best move against it."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats
from hedgecast.errors import InputError
from hedgecast.losses import LossLike
from hedgecast.theory import absolute, grids, static
from hedgecast.theory.game import Game, probabilities
from hedgecast.theory.values import splitting_is_optimal, value_of


def optimal_player(loss: LossLike, experts: int | ArrayLike, rounds: int | None = None) -> "OptimalPlayer":
    """The player whose regret after `rounds` never exceeds `minimax_value`, which takes the same arguments.

    >>> player = optimal_player("absolute", experts=2, rounds=3)
    >>> player.update([0, 1], 1)
    >>> player.predict([0, 1]), player.bound
    (0.75, 0.75)
    """
    return player_for(Game.of(loss, experts, rounds).playable())


def player_for(game: Game) -> "OptimalPlayer":
    if game.advice is not None:
        return _Static(game)
    if splitting_is_optimal(game) or game.rounds == 0:
        return _Halves(game)
    if game.name == "absolute":
        return _Cover(game) if game.experts == 2 else _Absolute(game)
    return _OnGrids(game)


class OptimalPlayer:
    """Plays one game, with the `predict` and `update` of `hedgecast.Combiner`."""

    def __init__(self, game: Game) -> None:
        self.game, self.bound = game, value_of(game)
        self.left = game.rounds
        self.totals = np.zeros(game.experts)  # the experts' losses

    def predict(self, x: ArrayLike) -> float:
        """The forecast for this round's advice. It changes no state."""
        return float(self._forecast(self._checked(x)))

    def update(self, x: ArrayLike, y: float) -> None:
        """Learn the outcome, 0 or 1."""
        advice = self._checked(x)
        if y not in (0, 1):
            raise InputError(f"The outcome is {y!r}, but in this game it must be 0 or 1.")
        self._advance(advice, int(y))
        self.totals += self.game.costs(advice)[int(y)]
        self.left -= 1

    def stakes(self, x: Floats) -> Floats:
        """For each outcome, the regret that the adversary can still reach, up to a common constant."""
        raise NotImplementedError

    def hardest_advice(self) -> Floats:
        """Advice that keeps the value of the game within the adversary's reach."""
        raise NotImplementedError

    def _forecast(self, x: Floats) -> float:
        """Under absolute loss, this p gives both outcomes the same loss plus stake."""
        if_0, if_1 = self.stakes(x)
        return min(max((1 + if_1 - if_0) / 2, 0.0), 1.0)

    def _advance(self, x: Floats, y: int) -> None:
        """Update any state beyond `totals` and `left`."""

    def _checked(self, x: ArrayLike) -> Floats:
        if self.left == 0:
            raise InputError(f"The game of {self.game.rounds} rounds is over. Make a player for more rounds.")
        return probabilities(x, self.game.experts)


def split(totals: Floats) -> Floats:
    """Advice in which half of the leading experts say 1, and everyone else 0."""
    leaders = np.flatnonzero(totals <= totals.min() + 1e-9)
    advice = np.zeros(totals.size)
    advice[leaders[: leaders.size // 2]] = 1.0
    return advice


class _Halves(OptimalPlayer):
    """Games in which the adversary does best to split the perfect experts.

    With an expert for each sequence of outcomes, the player ignores them. With fewer it plays Bayes' mixture.
    """

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self.even = game.least_regret(game.perfect_losses)[1]  # It trails a perfect expert alike either way.

    def stakes(self, x: Floats) -> Floats:
        perfect = x[self.totals <= self.totals.min() + 1e-9]
        with np.errstate(divide="ignore"):
            survivors = np.log([(1 - perfect).sum(), perfect.sum()])
        return np.minimum(survivors, (self.left - 1) * math.log(2)) - self.game.perfect_losses

    def hardest_advice(self) -> Floats:
        return split(self.totals)

    def _forecast(self, x: Floats) -> float:
        if self.game.halvings == self.game.rounds:
            return self.even
        return np.average(self.game.loss.advice(x), weights=np.exp(self.totals.min() - self.totals))


class _Cover(OptimalPlayer):
    def stakes(self, x: Floats) -> Floats:
        return absolute.cover_future(self.left - 1, self.totals + np.array([x, 1 - x]))

    def hardest_advice(self) -> Floats:
        return np.array([0.0, 1.0])


class _Absolute(OptimalPlayer):
    """The table holds whole-numbered losses only, so other advice is rounded at random, in expectation.

    `states` are the losses that the rounded experts may have, with probabilities `chances`. Their
    mean is the real losses. Absolute loss is linear in the forecast and -min L is convex, so the
    mean of the optimal forecasts concedes no more than V.
    """

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self.future = absolute.solve(game.experts, game.rounds)
        self.states, self.chances = np.zeros((1, game.experts)), np.ones(1)

    def stakes(self, x: Floats) -> Floats:
        outcomes = (self._after(x, y) for y in (0, 1))
        return np.array([chances @ self.future(self.left - 1, states) for states, chances in outcomes])

    def hardest_advice(self) -> Floats:
        (state,) = self.states
        _, group, sizes = np.unique(state, return_inverse=True, return_counts=True)
        place = np.tril(group == group[:, None], -1).sum(axis=1)  # of each expert within its group
        ones = np.array(list(itertools.product(*(range(size + 1) for size in sizes))))
        moves = (place < ones[:, group]).astype(float)
        worth = self.future(self.left - 1, state + moves) + self.future(self.left - 1, state + 1 - moves)
        return moves[worth.argmax()]

    def _after(self, x: Floats, y: int) -> tuple[Floats, Floats]:
        """Round all advice at one uniform threshold."""
        cuts = np.unique([0.0, 1.0, *x])
        errors = abs((x >= cuts[1:, None]) - float(y))
        return (self.states[:, None] + errors).reshape(-1, x.size), np.outer(
            self.chances, np.diff(cuts)
        ).ravel()

    def _advance(self, x: Floats, y: int) -> None:
        states, chances = self._after(x, y)
        self.states, same = np.unique(states, axis=0, return_inverse=True)
        self.chances = np.bincount(same, chances).astype(float)
        if len(self.states) > x.size + 1:
            self._thin()

    def _thin(self) -> None:
        """Keep N + 1 states with the same mean and no higher worth (Caratheodory's theorem)."""
        worth, chances = self.future(self.left - 1, self.states), self.chances
        moments = np.column_stack([self.states - self.states[0], np.ones(len(chances))]).T
        while len(few := np.flatnonzero(chances)[: len(moments) + 1]) > len(moments):
            direction = np.linalg.svd(moments[:, few])[2][-1]  # changes neither the mean nor the total
            direction *= 1 if direction @ worth[few] >= 0 else -1
            with np.errstate(divide="ignore"):
                room = np.where(direction > 0, chances[few] / direction, math.inf)
            chances[few] = np.maximum(chances[few] - room.min() * direction, 0.0)
            chances[few[room.argmin()]] = 0.0
        self.states, self.chances = self.states[chances > 0], chances[chances > 0]


class _OnGrids(OptimalPlayer):
    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self.solution = grids.solve(game)[1]

    def stakes(self, x: Floats) -> Floats:
        after = self.totals + self.game.costs(x).clip(max=self.solution.replies.costs.max())
        return np.array([self.solution.future(self.left - 1, losses) for losses in after])

    def hardest_advice(self) -> Floats:
        return self.solution.hardest(self.left, self.totals[None])[1][0]

    def _forecast(self, x: Floats) -> float:
        return self.solution.replies.forecast(self.stakes(x))


class _Static(OptimalPlayer):
    def __init__(self, game: Game) -> None:
        super().__init__(game)
        assert game.advice is not None
        self.advice, self.disputed, self.levels = game.advice, static.disputed(game), static.tree(game)
        self.level = self.node = 0

    def stakes(self, x: Floats) -> Floats:
        if not self.disputed[-self.left]:
            return -self.game.costs(x[0])
        return self.levels[self.level + 1][2 * self.node : 2 * self.node + 2]

    def hardest_advice(self) -> Floats:
        return self.advice[-self.left]

    def _forecast(self, x: Floats) -> float:
        if not self.disputed[-self.left]:
            return x[0]
        if self.game.name == "absolute":
            return super()._forecast(x)
        if self.game.name != "log":
            return grids.Replies(self.game).forecast(self.stakes(x))
        if_0, if_1 = self.stakes(x)
        return 0.5 if if_0 == if_1 else math.exp(if_1 - np.logaddexp(if_0, if_1))

    def _advance(self, x: Floats, y: int) -> None:
        if self.disputed[-self.left]:
            self.level, self.node = self.level + 1, 2 * self.node + y

    def _checked(self, x: ArrayLike) -> Floats:
        advice = super()._checked(x)
        if not np.array_equal(advice, self.hardest_advice()):
            raise InputError(
                f"This player was made for the advice {self.hardest_advice().tolist()} in round "
                f"{self.game.rounds - self.left}, not {advice.tolist()}. For advice that is not known in "
                "advance, make it with a number of experts."
            )
        return advice
