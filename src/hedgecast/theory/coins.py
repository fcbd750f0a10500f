"""What an adversary who tosses coins can force.

Against random outcomes no player beats the best constant forecast on average, but the luckiest of
N experts does.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.losses.analysis import logistic
from hedgecast.theory.game import Game


def coin_lead(experts: int, rounds: int) -> float:
    """G = T/2 - E[min of N independent Binomial(T, 1/2)] = T/2 - sum over k of P(Binomial > k)^N.

    >>> coin_lead(2, 1)
    0.25
    """
    if experts == 1 or rounds == 0:
        return 0.0
    # By Hoeffding's inequality, terms farther than this from T/2 are within e^-45 of 0 or 1.
    reach = math.ceil(math.sqrt(rounds * (math.log(experts) + 45) / 2))
    middle = rounds // 2
    k = np.arange(middle, max(middle - reach, 0), -1, dtype=float)
    mass = np.cumprod(np.concatenate([[1.0], k / (rounds - k + 1)]))  # from the middle downwards
    mass /= 2 * mass.sum() - (rounds % 2 == 0)
    tail = np.cumsum(mass[::-1])[::-1]  # P(Binomial <= middle), P(Binomial <= middle - 1), ...
    # Below the middle count 1 - term, and above it the term, so that nothing of size T cancels.
    below = -np.expm1(float(experts) * np.log1p(-tail[1:])).sum()
    above = (tail[1 - rounds % 2 :] ** float(experts)).sum()
    return float(rounds % 2 / 2 + below - above)


class Pair(NamedTuple):
    """Experts say `low` or `high` by fair coins, and the outcome is 1 with probability `chance`."""

    low: float
    high: float
    chance: float
    regret: float  # forced on every player, on average

    @property
    def theorem(self) -> str:
        return f"random adversary with experts at {self.low:.4g} or {self.high:.4g}"


def pair_regret(game: Game, low: float, high: float, chance: float) -> float:
    """The mean regret that a `Pair` forces: d G - T g.

    d is the mean difference between the losses of the two forecasts, and g is how far their mean
    loss trails the best constant forecast. Where d depends on the outcome, Jensen's inequality
    makes this a lower bound.
    """
    odds, costs = np.array([1 - chance, chance]), game.costs([low, high])
    apart = odds @ abs(costs[:, 1] - costs[:, 0])
    gap = odds @ costs.mean(axis=1) - game.minimise(odds.dot)[0]
    return float(apart * coin_lead(game.experts, game.rounds) - game.rounds * gap)


def best_pair(game: Game) -> Pair:
    """The `Pair` that forces the most, among a few thousand."""
    lead = coin_lead(game.experts, game.rounds)
    if game.name == "squared":
        shift = lead / max(game.rounds, 1)
        return Pair(0.5 - shift, 0.5 + shift, 0.5, lead * shift)
    centre = logistic(4, 17)[:, None, None]
    radius = np.minimum(centre, 1 - centre) * np.geomspace(1, 1e-6, 121)[:, None]
    points: Floats = np.clip(centre + radius * np.linspace(-1, 1, 9), 0, 1).reshape(-1, 9)
    costs = game.costs(points)
    with np.errstate(all="ignore"):
        apart = abs(costs[..., -1] - costs[..., 0])
        odds = apart[::-1] / apart.sum(axis=0)  # makes the two forecasts equally good
        risks = (odds[..., None] * costs).sum(axis=0)
        gap = (risks[:, 0] + risks[:, -1]) / 2 - risks.min(axis=1)
        promise = np.nan_to_num((odds * apart).sum(axis=0) * lead - game.rounds * gap, nan=-math.inf)
    best = promise.argmax()
    low, high, chance = float(points[best, 0]), float(points[best, -1]), float(odds[1, best])
    regret = pair_regret(game, low, high, chance) if promise[best] > 0 else 0.0
    # Experts that all repeat the best constant forecast force 0.
    return Pair(low, high, chance, regret)
