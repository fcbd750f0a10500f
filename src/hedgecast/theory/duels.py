"""A rule against an adversary."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats
from hedgecast.engine import replay
from hedgecast.engine.combiner import Combiner
from hedgecast.errors import SettingError
from hedgecast.losses import LossLike
from hedgecast.rules import Rule, RuleLike, Vovk, resolve
from hedgecast.theory.adversaries import ADVERSARIES, Adversary, Transcript
from hedgecast.theory.game import Game, Number, Player, TooLargeError
from hedgecast.theory.limits import GRID, bounds_of, tuned_vovk
from hedgecast.theory.players import player_for
from hedgecast.theory.traces import Trace, trace
from hedgecast.theory.values import splitting_is_optimal, value_of

ROUNDING = 1e-13  # per round


@dataclass(frozen=True, repr=False)
class Duel:
    """The result of one game.

    `lower` and `upper` bracket V, the regret of the best player against the best adversary. A poor
    rule can end above `upper`, and a weak or unlucky adversary below `lower`. What holds for this
    pair is `forced` <= `regret` <= `bound`, where the first is a mean if `adversary.on_average`.
    """

    player: Player
    adversary: Adversary
    transcript: Transcript
    regrets: Floats  # (T,), after each round
    lower: Number
    upper: Number

    @property
    def regret(self) -> float:
        return float(self.regrets[-1]) if self.regrets.size else 0.0

    @property
    def bound(self) -> float | None:
        """The player's own bound, if it has one."""
        bound = getattr(self.player, "bound", None)
        # Where a theorem is tight, rounding must not decide the order.
        tight = bound is not None and 0 < self.regret - bound <= ROUNDING * self.regrets.size * abs(bound)
        return self.regret if tight else bound

    @property
    def drift(self) -> float | None:
        """The part of `bound` that is measured, such as what an adversary gains by seeing a rule's coin."""
        return getattr(self.player, "drift", None if self.bound is None else 0.0)

    @property
    def why(self) -> str | None:
        """Why the player has no bound."""
        return getattr(self.player, "why", None)

    @property
    def forced(self) -> Number | None:
        """The regret that this adversary forces on every player, if that is known."""
        return self.adversary.forces

    def table(self) -> dict[str, list[Any]]:
        """Columns with a row for each round. A rule adds its `trace`, with the potential after the round."""
        (x, y, p), loss = self.transcript, self.adversary.game.loss
        shown = self._trace()
        columns: dict[str, Any] = {
            "round": np.arange(y.size),
            "advice": x,
            "weights": shown and shown.weights,
            "forecast": p,
            "outcome": y,
            "loss": loss(y, p),
            "expert_losses": loss(y[:, None], x).cumsum(axis=0),
            "regret": self.regrets,
        }
        if shown and shown.potential is not None:
            columns |= {"delta0": shown.delta0, "delta1": shown.delta1, "lo": shown.lo, "hi": shown.hi}
            columns["potential"] = shown.potential[1:]
        return {name: column.tolist() for name, column in columns.items() if column is not None}

    def _trace(self) -> Trace | None:
        """The game replayed by the player's rule. None if it has no rule, or had learned before the game."""
        (x, y, p), player = self.transcript, self.player
        if not (isinstance(player, Combiner) and y.size):
            return None
        prior = player.prior
        if isinstance(prior, Mapping):
            prior = [prior.get(name, 1.0) for name in player.experts]
        shown = trace(replay(x, y, player.rule, player.target.loss, prior=prior))
        return shown if np.allclose(shown.forecast, p) else None

    def __repr__(self) -> str:
        return f"Duel(forced={self.forced}, regret={self.regret}, bound={self.bound})"


def best_rule(game: Game) -> str:
    """The name of the optimal player where the game is quickly solved, and else of a rule with a good bound."""
    if game.name == "absolute" or game.advice is not None or game.experts <= 2 or splitting_is_optimal(game):
        with suppress(TooLargeError):
            value_of(game)
            return "optimal"
    return "vovk" if game.analysis.regime == "log" else "adahedge"


def _tuned(rule: Rule, game: Game) -> Rule:
    """Vovk's rule has no default rate for a loss that is not mixable, but a game's length gives it one."""
    if not isinstance(rule, Vovk) or rule.c or rule.eta or rule.budget or game.analysis.regime == "log":
        return rule
    if game.name == "absolute":
        return replace(rule, budget=max(game.rounds, 1))
    tuned = tuned_vovk(game, {max(game.experts, 2): float(game.costs(GRID).max())})
    return replace(rule, eta=tuned[1]) if tuned else rule


def duel(
    rule: RuleLike | Player,
    adversary: str | type[Adversary],
    loss: LossLike,
    experts: int | ArrayLike,
    rounds: int | None = None,
    *,
    seed: int = 0,
) -> Duel:
    """Play a rule, "optimal", or any object like a `Combiner`, against an adversary.

    The adversaries are "optimal", "fair-coin", "splitting", "squared" and "greedy". `experts` is their
    number, or a (rounds, experts) table of advice that is fixed in advance.

    >>> duel("optimal", "optimal", "absolute", experts=3, rounds=4)
    Duel(forced=1.0625, regret=1.0625, bound=1.0625)
    """
    game = Game.of(loss, experts, rounds).playable()
    kind = ADVERSARIES.get(adversary) if isinstance(adversary, str) else adversary
    if kind is None:
        raise SettingError(
            f"There is no adversary called {adversary!r}. Choose from: {', '.join(ADVERSARIES)}."
        )
    player: Player
    if rule == "optimal":
        player = player_for(game)
    elif isinstance(rule, str | Rule | type):
        player = Combiner(_tuned(resolve(rule), game), game.loss, experts=game.experts)
    else:
        player = rule
    opponent = kind(game, seed)
    played = opponent.attack(player)
    forecasts = np.column_stack([played.predictions, played.forecasts])
    if_0, if_1 = game.costs(forecasts)
    losses = np.where(played.outcomes[:, None] == 0, if_0, if_1)
    lower, upper = (side[0] for side in bounds_of(game))
    regrets = (losses[:, :1] - losses[:, 1:]).cumsum(axis=0).max(axis=1)
    return Duel(player, opponent, played, regrets, lower, upper)
