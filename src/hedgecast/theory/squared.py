"""The squared-loss game with two experts, solved on grids.

The state is d = L_1 - L_2. W_n(d) is the regret still attainable with n rounds left, counted from
the experts' mean loss, so W_0(d) = |d| / 2. For advice (x_1, x_2) with losses l_1, l_2 under outcome y,

    v_y = W_(n-1)(d + l_1 - l_2) - (l_1 + l_2) / 2          p = clip((1 + v_1 - v_0) / 2, 0, 1)
    W_n(d) = max over advice of max(p^2 + v_0, (1 - p)^2 + v_1)

Tables hold W - |d| / 2. Vovk's bound keeps that below ln(1 + e^(-2|d|)) / 2, so they stop at `FAR`.
"""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from hedgecast.compiled import Floats, kernel, piece
from hedgecast.theory.game import TooLargeError

ADVICE, GAPS = 100, 400  # grid steps per unit
FAR = 6
MOST_ROUNDS = 100


@piece
def stakes(later: Floats, gap: float, first: float, second: float) -> tuple[float, float]:
    """v_0 and v_1 for this advice."""
    v0 = _after(later, gap, first * first, second * second)
    v1 = _after(later, gap, (1 - first) * (1 - first), (1 - second) * (1 - second))
    return v0, v1


@piece
def _after(later: Floats, gap: float, first: float, second: float) -> float:
    lead = abs(gap + first - second)
    place = min(lead * GAPS, later.size - 2.0)
    below = int(place)
    return later[below] + (place - below) * (later[below + 1] - later[below]) + (lead - first - second) / 2


def best_advice(later: Floats, gaps: Floats) -> Floats:
    """For each gap a row: W, and the two forecasts that attain it."""
    best = np.full((len(gaps), 3), -np.inf)
    _searcher()(later, gaps, best)
    return best


@lru_cache(maxsize=1)
def solve(rounds: int) -> list[Floats]:
    """The tables for 0, 1, ... rounds left."""
    if rounds > MOST_ROUNDS:
        raise TooLargeError(f"it is solved for up to {MOST_ROUNDS} rounds")
    tables = [np.zeros(2)]
    for left in range(1, rounds + 1):
        gaps = np.arange(min(left, rounds - left, FAR) * GAPS + 2) / GAPS
        tables.append(best_advice(tables[-1], gaps)[:, 0] - gaps / 2)
    return tables


@cache
def _searcher() -> Callable[[Floats, Floats, Floats], None]:
    return kernel(_search)


def _search(later: Floats, gaps: Floats, best: Floats) -> None:
    for k in range(gaps.size):
        for i in range(ADVICE + 1):
            for j in range(ADVICE + 1 - i):  # the rest are the same with the outcomes exchanged
                v0, v1 = stakes(later, gaps[k], i / ADVICE, j / ADVICE)
                p = min(max((1 + v1 - v0) / 2, 0.0), 1.0)
                value = max(p * p + v0, (1 - p) * (1 - p) + v1)
                if value > best[k, 0]:
                    best[k, 0], best[k, 1], best[k, 2] = value, i / ADVICE, j / ADVICE
