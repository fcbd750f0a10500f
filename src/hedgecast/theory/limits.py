"""Bounds on the minimax regret V(N, T), each with the theorem behind it."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.errors import SettingError
from hedgecast.losses import LossLike
from hedgecast.losses.analysis import MARGIN, monotone
from hedgecast.losses.mixing import exact_least_c, least_c
from hedgecast.theory.coins import best_pair, coin_lead
from hedgecast.theory.game import Game, Number
from hedgecast.theory.static import static_lead

GRID = np.linspace(0, 1, 2001)


class Bounds(NamedTuple):
    """Every bound that applies, the tightest first."""

    lower: list[Number]
    upper: list[Number]


def bounds(loss: LossLike, experts: int | ArrayLike, rounds: int | None = None) -> Bounds:
    """Every applicable bound on V, for a number of experts or a (rounds, experts) table of their advice.

    >>> for bound in bounds("squared", experts=10, rounds=100).upper:
    ...     print(f"{bound:5.2f}  {bound.theorem}")
     1.15  Vovk(c, 1/c) on a mixable loss: c ln N
    10.73  exponential weights on a convex loss of range B: B sqrt(T ln N / 2)
    25.00  ignore the experts and make both outcomes cost the same
    """
    return bounds_of(Game.of(loss, experts, rounds))


def lower_bound(loss: LossLike, experts: int | ArrayLike, rounds: int | None = None) -> Number:
    """Regret that an adversary can force on every player. Its `theorem` says how.

    >>> round(lower_bound("absolute", experts=10, rounds=100), 4)
    7.678
    """
    return bounds(loss, experts, rounds).lower[0]


def upper_bound(loss: LossLike, experts: int | ArrayLike, rounds: int | None = None) -> Number:
    """Regret that a player can keep within against every adversary. Its `theorem` says how.

    >>> round(upper_bound("absolute", experts=10, rounds=100), 4)
    10.7298
    """
    return bounds(loss, experts, rounds).upper[0]


def bounds_of(game: Game) -> Bounds:
    """`bounds`, for a game that is already checked."""
    if game.rounds == 0 or (game.experts == 1 and monotone(game.loss)):
        nothing = Number(0.0, "one expert or no round: there is nothing to regret")
        return Bounds([nothing], [nothing])
    return Bounds(sorted(_lower(game), reverse=True), upper_bounds(game))


def upper_bounds(game: Game) -> list[Number]:
    """The tightest first. Vovk's bound at a tuned rate is left out where another of his is about as good."""
    found = list(_upper(game))
    has_vovk = game.analysis.regime == "log" or game.name == "absolute"
    largest = float(game.costs(GRID).max())
    # In a long game under a mixable loss, the rate 1/c is as good as any.
    if game.rounds * largest < 100 * game.analysis.c * math.log(game.experts):
        least = game.least_regret(np.zeros(2))[0]
        tuned = tuned_vovk(game, {game.experts: largest, game.experts + 1: least})
        if tuned and (not has_vovk or tuned[0] < 0.99 * min(found)):
            found.append(tuned[0])
    return sorted(found)


def tuned_vovk(game: Game, limits: dict[int, float]) -> tuple[Number, float] | None:
    """The least bound of Vovk(c(eta), eta) over all rates, and that rate. None if the loss allows no rate.

    The loss is at most c (ln n + eta L*), so regret is at most c ln n + (c eta - 1) K if L* <= K. `limits` gives,
    for a number n of experts, the most that the best of them loses in a round. A player can add a constant expert.
    """

    @cache
    def bound(log_eta: float) -> tuple[float, int]:
        eta = math.exp(log_eta)
        c = exact_least_c(game.loss, eta) or MARGIN * least_c(game.loss, eta)
        regrets = {
            n: c * math.log(n) + max(c * eta - 1, 0) * game.rounds * most for n, most in limits.items()
        }
        return min(regrets.values()), min(regrets, key=regrets.__getitem__)

    most = min(limits.values())
    if not 0 < most < math.inf:
        return None
    usual = math.log(math.log(game.experts + 1) / max(game.rounds, 1)) / 2 - math.log(most)
    low, high = usual - 3, max(usual, -math.log(most)) + 4
    best, step = (low + high) / 2, (high - low) / 4
    try:
        # Importing SciPy's minimisers would take longer than all the rest of a `hedgecast theory` command.
        with np.errstate(all="ignore"):
            while step > 0.02:
                best, step = min(best, best - step, best + step, key=bound), step / 2
        regret, experts = bound(best)
    except SettingError:  # The loss is not monotone, or can be negative.
        return None
    added = "" if experts == game.experts else " with a constant expert added"
    theorem = f"Vovk(c(eta), eta) at eta = {math.exp(best):.4g}{added}: c ln N + (c eta - 1) max L*"
    return (Number(regret, theorem, exact=False), math.exp(best)) if math.isfinite(regret) else None


def splitting_bound(game: Game) -> Number:
    """What the splitting adversary forces on every run."""
    return Number(
        game.halvings * game.least_regret(game.perfect_losses)[0],
        "splitting adversary: min(T, floor(log2 N)) rounds in which half of the perfect experts err",
        game.analysis.exact,
    )


def shtarkov(game: Game) -> Number:
    """V for log loss. Bayes' mixture concedes at most ln N, and saying 1/2 at most T ln 2."""
    value = math.log(game.experts) if game.halvings < game.rounds else game.rounds * math.log(2)
    return Number(value, "Shtarkov sum for experts who are sure of distinct sequences: ln min(N, 2^T)")


def _lower(game: Game) -> Iterator[Number]:
    N, T = game.experts, game.rounds
    if game.advice is not None:
        if game.name == "absolute":
            yield static_lead(game)
        if monotone(game.loss):
            yield Number(0.0, "pick each outcome so that the first expert does no worse than the player")
        else:
            yield Number(-math.inf, "none is known for static experts under a loss that is not monotone")
        return
    lead = coin_lead(N, T)
    if game.name == "absolute":
        yield Number(
            lead, "random adversary: G = T/2 - E[min L], for experts and outcomes that are fair coins"
        )
    elif game.name == "squared":
        yield Number(lead**2 / T, "random adversary with experts at 1/2 +- G/T: G^2 / T")
    else:
        pair = best_pair(game)
        yield Number(pair.regret, pair.theorem, exact=False)
    if game.name == "log":
        yield shtarkov(game)
    if monotone(game.loss):
        yield splitting_bound(game)
    if N > 1 and game.analysis.verdict in ("nonconvex", "invalid"):
        gain, low, high = _widest_dent(game)
        if gain > 1e-12 * abs(game.costs(0.5)).max():
            theorem = (
                f"every forecast can be made to trail the mean loss of experts at {low:.4g} and {high:.4g}"
            )
            yield Number(T * gain, theorem, exact=False)


def _upper(game: Game) -> Iterator[Number]:
    N, T, analysis = game.experts, game.rounds, game.analysis
    log, costs = math.log(N), game.costs(GRID)
    theorem = "ignore the experts and make both outcomes cost the same"
    yield Number(T * game.least_regret(costs.min(axis=1))[0], theorem, analysis.exact)
    if analysis.regime == "log":
        yield Number(analysis.safe_c * log, "Vovk(c, 1/c) on a mixable loss: c ln N", analysis.exact)
    span = float(np.ptp(costs, axis=1).max())
    # Log loss is only bounded by the floor under its probabilities.
    if game.name != "log" and math.isfinite(span) and np.diff(costs, 2).min() >= -1e-12 * span:
        theorem = "exponential weights on a convex loss of range B: B sqrt(T ln N / 2)"
        yield Number(span * math.sqrt(T * log / 2), theorem, analysis.exact)
    if game.name == "absolute":
        yield Number(math.sqrt(2 * T * log) + log, "tuned WMC: sqrt(2 T ln N) + ln N")
        yield Number(math.sqrt(T * log) + math.log2(N) / 2, "tuned Vovk: sqrt(T ln N) + log2(N) / 2")
        yield Number(
            math.sqrt(T * math.log(N + 1) / 2) + math.log2(N + 1) / 2,
            "tuned Vovk with a complement expert: sqrt(T ln(N+1) / 2) + log2(N+1) / 2",
        )
    if game.name == "zero-one":
        # Mistakes M <= (ln N + eta L) / b with b >= eta/2 - eta^2/8, and M <= T.
        yield Number(T / 2 + math.sqrt(T * log / 2), "Weighted Majority: T/2 + sqrt(T ln N / 2)")


def _widest_dent(game: Game) -> tuple[float, float, float]:
    """The two constant experts whose mean loss is hardest to match, and by how much it is missed."""
    costs = game.costs(GRID)
    candidates = np.flatnonzero(np.isfinite(costs).all(axis=0) & (np.arange(GRID.size) % 50 == 0))
    pairs = candidates[np.transpose(np.triu_indices(candidates.size))]
    means = costs[:, pairs].mean(axis=-1)
    best = (costs[:, None] - means[..., None]).max(axis=0).min(axis=1).argmax()
    low, high = GRID[pairs[best]]
    return game.least_regret(means[:, best])[0], low, high
