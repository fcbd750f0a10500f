"""The game that the theory is about, and the numbers that describe it.

In each of T rounds N experts forecast in [0, 1], the player forecasts, and an adversary who has
seen both picks the outcome, 0 or 1. V(N, T) is the least regret that a player can guarantee.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from hedgecast import losses
from hedgecast.compiled import Floats
from hedgecast.errors import InputError, SettingError
from hedgecast.losses import Loss, LossLike
from hedgecast.losses.analysis import Analysis, analyze, binary
from hedgecast.messages import count

MOST_EXPERTS, MOST_ROUNDS, MOST_PLAYED = int(1e100), 10**12, 10**8


class Number(float):
    """A float that says where it comes from."""

    theorem: str
    exact: bool  # a proved formula, as opposed to a numerical estimate
    error: float  # of an estimate: a simulation's standard error, or what refining a grid suggests

    def __new__(cls, value: float, theorem: str = "", exact: bool = True, error: float = 0.0) -> "Number":
        number = super().__new__(cls, value)
        number.theorem, number.exact, number.error = theorem, exact, error
        return number

    @property
    def source(self) -> str:
        """The theorem, and how far to trust the number."""
        doubt = f"error about {self.error:.2g}" if self.error else "numerical"
        return self.theorem if self.exact else f"{self.theorem} ({doubt})"


class TooLargeError(SettingError):
    """The exact answer would take too long to compute."""


class Player(Protocol):
    """Anything that forecasts like `hedgecast.Combiner`."""

    def predict(self, x: Any, /) -> Any:
        """The forecast for this advice. It changes no state."""

    def update(self, x: Any, y: Any, /) -> Any:
        """Learn the outcome."""


@dataclass(frozen=True, eq=False)
class Game:
    """A loss, N experts and T rounds. Make one with `Game.of`."""

    loss: Loss
    experts: int
    rounds: int
    advice: Floats | None = None  # (T, N), if the experts are static; else the adversary picks it

    @classmethod
    def of(cls, loss: LossLike, experts: int | ArrayLike, rounds: int | None = None) -> "Game":
        """`experts` is their number, or a table of their advice with a row for each round."""
        advice = None if isinstance(experts, Real | str) else probabilities(experts, None, None)
        if advice is not None:
            if rounds not in (None, len(advice)):
                raise SettingError(
                    f"The advice covers {len(advice)} rounds, not {rounds}. Give one row per round."
                )
            rounds, experts = advice.shape
        game = cls(
            losses.resolve(loss),
            whole("experts", experts, 1, MOST_EXPERTS),
            whole("rounds", rounds, 0, MOST_ROUNDS),
            advice,
        )
        if game.analysis.verdict == "not_finite":
            raise SettingError(
                f"There is no game for {game.loss} loss: {game.analysis.failed}. Use a loss such as absolute."
            )
        return game

    def playable(self) -> "Game":
        """The game, unless it is too large to play round by round."""
        if self.experts * max(self.rounds, 1) > MOST_PLAYED:
            raise TooLargeError(
                f"The game for {self} is too large to play. Keep experts times rounds under 1e8."
            )
        return self

    @cached_property
    def analysis(self) -> Analysis:
        return analyze(self.loss)

    def cut(self, rounds: int) -> tuple[Loss, int | Floats, int]:
        """The arguments of `Game.of` for the first `rounds` rounds."""
        return self.loss, self.experts if self.advice is None else self.advice[:rounds], rounds

    @cached_property
    def finite_at_ends(self) -> bool:
        """Whether forecasts of 0 and 1 have a finite loss."""
        return bool(np.isfinite(self.loss([[0], [1]], [0, 1])).all())

    @property
    def perfect_losses(self) -> Floats:
        """What a perfect forecast loses if 0 happens and if 1 happens."""
        return self.costs([0, 1]).diagonal()

    @property
    def usual_loss(self) -> float:
        """The scale of the loss: how much it changes between the forecasts 0.1 and 0.9."""
        return float(abs(np.diff(self.costs([0.1, 0.9]))).max()) or 1.0

    @property
    def name(self) -> str:
        """The loss's name. On binary outcomes Brier loss is squared loss."""
        return "squared" if self.loss.name == "brier" else self.loss.name

    @property
    def halvings(self) -> int:
        """How often the experts can be split in two within the game."""
        return min(self.rounds, self.experts.bit_length() - 1)

    def costs(self, p: ArrayLike) -> Floats:
        """The losses of forecasts p if 0 happens and if 1 happens, stacked."""
        return binary(self.loss, p)

    @np.errstate(invalid="ignore")
    def minimise(self, score: Callable[[Floats], Floats]) -> tuple[float, float]:
        """The least `score(costs(p))` over all forecasts p, and that p. It is found on ever finer grids."""
        low, high = 0.0, 1.0
        for _ in range(5):
            grid = np.linspace(low, high, 2049)
            scores = score(self.costs(grid))
            best = int(np.nanargmin(scores))
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        return float(scores[best]), float(grid[best])

    def least_regret(self, rival: Floats) -> tuple[float, float]:
        """min over p of max over y of loss(y, p) - rival[y], and the p that attains it."""
        return self.minimise(lambda costs: (costs - rival[:, None]).max(axis=0))

    def __str__(self) -> str:
        return f"{self.loss} loss with {count(self.experts, 'expert')} and {count(self.rounds, 'round')}"


def whole(name: str, value: Any, least: int, most: int) -> int:
    """`value` as an int. 1e12 counts as one."""
    if not (isinstance(value, int | float | np.integer) and least <= value <= most and value % 1 == 0):
        raise SettingError(
            f"{name} must be a whole number from {least} to 1e{math.log10(most):.0f}, but got {value!r}."
        )
    return int(value)


def probabilities(advice: ArrayLike, *shape: int | None) -> Floats:
    """`advice` as an array of that shape, where None is any length."""
    layout = "a table with a row per round and a column per expert" if shape[1:] else f"{shape[0]} forecasts"
    try:
        array = np.asarray(advice, float)
    except (TypeError, ValueError):
        raise InputError(f"The experts' advice must be {layout}, all numbers.") from None
    if array.ndim != len(shape) or not array.shape[-1] or shape[-1] not in (None, array.shape[-1]):
        raise InputError(f"The experts' advice must be {layout}, but its shape is {array.shape}.")
    if len(outside := np.argwhere(~((array >= 0) & (array <= 1)))):
        place = tuple(outside[0].tolist())
        raise InputError(
            f"The experts' advice holds {array[place]} at {list(place)}. In this game every expert "
            "gives a number from 0 to 1 in every round."
        )
    return array
