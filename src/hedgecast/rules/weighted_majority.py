"""Weighted Majority (Littlestone and Warmuth 1994)."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from hedgecast.compiled import Floats, piece
from hedgecast.errors import SettingError
from hedgecast.losses.absolute import least_c
from hedgecast.rules.base import Advice, Node, constant
from hedgecast.rules.relative_bounds import Relative
from hedgecast.rules.target import Target
from hedgecast.rules.votes import Refusing, majority, require_mistakes, vote
from hedgecast.rules.wmc import HALVE, continuous_c

WORD = 2**32 - 1


@piece
def _scramble(word: int) -> int:
    """A bijection on 32 bits, with products that fit in 63."""
    word = ((word ^ (word >> 16)) * 0x21F0AAAD) & WORD
    word = ((word ^ (word >> 15)) * 0x735A2D97) & WORD
    return word ^ (word >> 15)


@dataclass(frozen=True)
class WeightedMajority(Relative, Refusing):
    """A vote in which each mistake multiplies an expert's weight by e^-eta. A tie says 1.

    Bound: at most (ln N + eta L*) / ln(2 / (1 + e^-eta)) mistakes, which is more than 2 L*.

    With `random`, or a `seed`, it says 1 with probability equal to the weight of the experts who do.
    If outcomes do not depend on that coin, its expected mistakes are at most (ln N + eta L*) /
    (1 - e^-eta). That is what is proved; the luck of the draw is the run's drift.

    >>> import hedgecast as hc
    >>> hc.replay([[0, 1, 1]] * 4, [0] * 4, "weighted-majority", "zero-one").predictions.tolist()
    [1.0, 1.0, 0.0, 0.0]
    """

    name = "weighted-majority"
    peeks = True
    eta: float = HALVE
    random: bool = False
    seed: int | None = None

    def check(self) -> None:
        super().check()
        self.require("eta", 0, cure="At the default, ln 2, a mistake halves an expert's weight.")
        if self.seed is not None and not (isinstance(self.seed, Integral) and 0 <= self.seed <= WORD):
            raise SettingError(f"The seed must be a whole number from 0 to {WORD}, but is {self.seed!r}.")

    def wire(self, target: Target, experts: int) -> Node:
        require_mistakes(self, target)
        if self.random or self.seed is not None:
            return Node(_Randomized(**{**self.settings(), "own_loss": False}))
        return Node(replace(self, own_loss=True))

    @constant
    def rate(self) -> float:
        return self.eta

    @constant
    def factor(self) -> float:
        return 2 * least_c(self.eta)

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        return majority(vote(self, now, w, loss))


class _Randomized(WeightedMajority):
    """The coin is a function of the seed and the batches so far, so forecasting changes no state."""

    randomized = True

    @constant
    def factor(self) -> float:
        return continuous_c(self.eta)

    @constant
    def key(self) -> float:
        return self.seed or 0

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        ayes = vote(self, now, w, loss)
        coin = _scramble(_scramble(int(self.key)) ^ _scramble((int(self.batches) + 1) & WORD))
        return 1.0 if coin + 0.5 < ayes * 2.0**32 else 0.0 * ayes
