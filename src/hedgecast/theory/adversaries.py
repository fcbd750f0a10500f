"""Adversaries. Each picks the advice, sees the forecast, and then picks the outcome.

    transcript = Greedy(Game.of("absolute", experts=4, rounds=100)).attack(hc.Combiner("hedge", "absolute"))

To write one, subclass `Adversary` and define `advice` and `outcome`.
"""

import math
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.errors import InputError, SettingError
from hedgecast.losses.log import FLOOR
from hedgecast.rules.vovk import EmptyIntervalError
from hedgecast.theory.coins import Pair, best_pair, pair_regret
from hedgecast.theory.game import Game, Number, Player, whole
from hedgecast.theory.limits import splitting_bound
from hedgecast.theory.players import player_for, split


class Transcript(NamedTuple):
    """What happened in a game. `hedgecast.replay(forecasts, outcomes)` takes the first two."""

    forecasts: Floats  # (T, N)
    outcomes: Floats  # (T,)
    predictions: Floats  # (T,)


class Adversary:
    """The opponent in one game."""

    name: ClassVar[str]
    on_average: ClassVar[bool] = False  # `forces` is a mean over its coins, not true of every run
    static: ClassVar[bool] = False  # it can play with advice that is fixed in advance
    forces: Number | None = None  # the regret that no player can stay below

    def __init__(self, game: Game, seed: int = 0) -> None:
        if game.advice is not None and not self.static:
            raise SettingError(
                f"The {self.name} adversary picks the advice itself. Give a number of experts, or use the "
                "optimal, fair-coin or greedy adversary."
            )
        self.game, self.random = game.playable(), np.random.default_rng(whole("seed", seed, 0, 10**18))
        self.left = game.rounds
        self.totals = np.zeros(game.experts)  # the experts' losses so far

    def advice(self, player: Player) -> Floats:
        """The experts' forecasts for this round."""
        raise NotImplementedError

    def outcome(self, advice: Floats, forecast: float) -> int:
        """0 or 1."""
        raise NotImplementedError

    def attack(self, player: Player) -> Transcript:
        """Play the remaining rounds against anything with the `predict` and `update` of a `Combiner`."""
        game = self.game
        played = Transcript(np.empty((self.left, game.experts)), *np.empty((2, self.left)))
        for t in range(self.left):
            x = self.finite(self.advice(player)) if game.advice is None else game.advice[-self.left]
            p = float(player.predict(x))
            y = self.outcome(x, p)
            player.update(x, float(y))
            played.forecasts[t], played.outcomes[t], played.predictions[t] = x, y, p
            self.totals += game.costs(x)[y]
            self.left -= 1
        return played

    def finite(self, advice: Floats) -> Floats:
        """The advice, moved just inside (0, 1) if the loss is not finite at the ends."""
        return advice if self.game.finite_at_ends else np.clip(advice, FLOOR, 1 - FLOOR)


class Optimal(Adversary):
    """Forces the minimax value on every player, in the games that `minimax_value` solves."""

    name, static = "optimal", True

    def __init__(self, game: Game, seed: int = 0) -> None:
        super().__init__(game, seed)
        self.solution = player_for(game)
        self.forces = self.solution.bound

    def advice(self, player: Player) -> Floats:
        return self.solution.hardest_advice()

    def outcome(self, advice: Floats, forecast: float) -> int:
        y = int((self.game.costs(forecast) + self.solution.stakes(advice)).argmax())
        self.solution.update(advice, y)
        return y


class FairCoin(Adversary):
    """Outcomes and experts are fair coins. Under absolute loss that forces T/2 - E[min L] on average."""

    name, on_average, static = "fair-coin", True, True

    def __init__(self, game: Game, seed: int = 0) -> None:
        super().__init__(game, seed)
        self.pair = self.coins()
        if game.advice is None:
            self.forces = Number(self.pair.regret, self.pair.theorem, game.name in ("absolute", "squared"))

    def coins(self) -> Pair:
        low, high = self.finite(np.array([0.0, 1.0]))
        return Pair(low, high, 0.5, pair_regret(self.game, low, high, 0.5))

    def advice(self, player: Player) -> Floats:
        return np.where(self.random.random(self.game.experts) < 0.5, self.pair.low, self.pair.high)

    def outcome(self, advice: Floats, forecast: float) -> int:
        return int(self.random.random() < self.pair.chance)


class NarrowCoin(FairCoin):
    """The adversary for squared loss: experts say 1/2 +- G/T by fair coins, which forces G^2/T on average.

    For another loss, the two forecasts and the chance of a 1 are found by search.
    """

    name, static = "squared", False

    def coins(self) -> Pair:
        return best_pair(self.game)


class Splitting(Adversary):
    """Half of the perfect experts say 0 and half say 1, and the outcome is the one that costs us more."""

    name = "splitting"

    def __init__(self, game: Game, seed: int = 0) -> None:
        super().__init__(game, seed)
        self.forces = splitting_bound(game)
        self.errors = np.zeros(game.experts)

    def advice(self, player: Player) -> Floats:
        splitting = self.game.rounds - self.left < self.game.halvings
        return split(self.errors) if splitting else np.zeros(self.game.experts)

    def outcome(self, advice: Floats, forecast: float) -> int:
        regrets = self.game.costs(forecast) - self.game.perfect_losses
        y = int(np.ptp(advice) > 0 and regrets[1] >= regrets[0])
        self.errors += advice.round() != y
        return y


class Greedy(Adversary):
    """Asks the player about several kinds of advice, and takes the round that gains it the most.

    Gain is the player's loss minus the rise in a soft minimum of the experts' losses. The true
    minimum would spend every tie at once, so the soft one hardens only as the end nears.
    """

    name, static = "greedy", True

    def __init__(self, game: Game, seed: int = 0) -> None:
        super().__init__(game, seed)
        # Unless the loss is mixable, regret is won slowly, so ties are worth keeping for longer.
        self.unit = game.usual_loss * (1 if game.analysis.regime == "log" else 4)
        self.spreads = (0.5,) if game.name in ("absolute", "zero-one") else (0.5, 0.25, 0.1)

    def advice(self, player: Player) -> Floats:
        best, most = np.zeros(self.game.experts), -math.inf
        for x in self._candidates():
            try:
                gain = self._gains(x, float(player.predict(x))).max()
            except EmptyIntervalError:  # nothing hurts more
                return x
            except InputError:  # a rule that takes only votes
                continue
            if gain > most:
                best, most = x, gain
        return best

    def outcome(self, advice: Floats, forecast: float) -> int:
        return int(self._gains(advice, forecast).argmax())

    def _candidates(self) -> Iterator[Floats]:
        n = self.game.experts
        rank = self.totals.argsort(kind="stable").argsort()
        camps = np.array([rank % 2 == 0, rank < 1, rank < n / 2, *(self.random.random((3, n)) < 0.5)])
        for spread in self.spreads:
            yield from self.finite(0.5 + np.where(np.concatenate([camps, ~camps]), spread, -spread))

    def _gains(self, advice: Floats, forecast: float) -> Floats:
        eta = math.sqrt(8 * math.log(self.game.experts + 1) / max(self.left - 1, 1e-6)) / self.unit
        costs = self.game.costs(np.append(advice, forecast))
        return costs[:, -1] + np.logaddexp.reduce(-eta * (self.totals + costs[:, :-1]), axis=1) / eta


ADVERSARIES: dict[str, type[Adversary]] = {
    adversary.name: adversary for adversary in (Optimal, FairCoin, Splitting, NarrowCoin, Greedy)
}
