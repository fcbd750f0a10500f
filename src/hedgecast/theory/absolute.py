"""The absolute-loss game, solved by backward induction.

W_n(L) is the final regret still attainable with n rounds left and experts' losses L, not counting
the player's past loss. For advice x let a = W_(n-1)(L + x) and b = W_(n-1)(L + 1 - x). Then

    W_0(L) = -min L        W_n(L) = max over x in {0,1}^N of (1 + a + b) / 2        V = W_T(0)

W depends only on the sorted gaps L - min L, and a gap of n is as good as any larger one. Such a
state 0 = g_0 <= g_1 <= ... is stored at position sum_j C(g_j + j - 1, j), whatever the cap.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from hedgecast.compiled import Floats, Ints, kernel, piece
from hedgecast.theory.game import TooLargeError

MOST_STATES, MOST_MOVES = 40_000_000, 1_000_000_000  # 320 MB, and some seconds

Future = Callable[[int, Any], Floats]  # W_n(L), for any number of L along the last axis


def cover(rounds: int) -> float:
    """V(2, T) = T C(T-1, floor((T-1)/2)) / 2^T (Cover 1965).

    >>> cover(5)
    0.9375
    """
    m = (rounds + 1) // 2  # V = m C(2m, m) / 4^m
    if m <= 5000:
        return m * math.comb(2 * m, m) / 4**m
    return math.sqrt(m / math.pi) * (1 - 1 / (8 * m) + 1 / (128 * m**2) + 5 / (1024 * m**3))


def cover_future(left: int, losses: Floats) -> Floats:
    """W for two experts: n/2 - E[min L], where a fair coin gives each remaining loss to one of them."""
    from scipy.special import bdtr

    def at_most(k: Floats, n: int) -> Floats:
        return np.where(k < 0, 0.0, bdtr(np.clip(k, 0, n), n, 0.5))

    gap = abs(losses[..., 0] - losses[..., 1])
    k = np.floor((left - gap) / 2)  # the leader is caught if at most k of the n rounds go its way
    caught = (left - gap) * at_most(k, left) - left * at_most(k - 1, max(left - 1, 0))
    return caught - losses.min(axis=-1)


def affordable(experts: int, rounds: int) -> bool:
    """Whether `solve` fits in memory and finishes in seconds."""
    states = moves = 0
    for played in range(rounds):
        cap = min(played, rounds - played)
        states += math.comb(experts - 1 + cap, cap)
        moves += math.comb(experts + 2 * cap + 1, 2 * cap + 1) - math.comb(experts + 2 * cap - 1, experts)
        if states > MOST_STATES or moves > MOST_MOVES:
            return False
    return True


@lru_cache(maxsize=1)
def solve(experts: int, rounds: int) -> Future:
    """W for whole-numbered losses that the game can reach.

    Its values are multiples of 2^-T, so floats hold them exactly up to about 48 rounds.
    """
    if not affordable(experts, rounds):
        raise TooLargeError("it has too many states")
    # places[g, j] is what expert j adds to a state's position if its gap is g.
    places = np.zeros((rounds // 2 + 1, experts), np.int64)
    for gap in range(1, len(places)):
        places[gap, 1:] = 1 + np.cumsum(places[gap - 1, 1:])
    # runs[g, j] is what the first j experts add, so a run of experts with equal gaps adds a difference of two.
    runs = np.pad(places.cumsum(axis=1), [(0, 0), (1, 0)])
    tables = [np.zeros(1)]
    for left in range(1, rounds + 1):
        cap = min(left, rounds - left)
        tables.append(np.empty(math.comb(experts - 1 + cap, cap)))
        _stepper()(tables[-1], tables[-2], left, runs, *np.zeros((4, experts), np.int64))

    def future(left: int, losses: Any) -> Floats:
        least = losses.min(axis=-1)
        gaps = np.minimum(np.sort(losses) - least[..., None], left).astype(np.int64)
        return tables[left][places[gaps, np.arange(experts)].sum(axis=-1)] - least

    return future


@cache
def _stepper() -> Callable[..., None]:
    return kernel(_step)


def _step(
    now: Floats, later: Floats, left: int, runs: Ints, gaps: Ints, level: Ints, size: Ints, ones: Ints
) -> None:
    """Fill in W_left. Experts with equal gaps form a group: only how many of them say 1 matters.

    The last four arrays are scratch: the state's `gaps`, and each group's gap (`level`), its `size`, and how
    many of it say 1 (`ones`).
    """
    for state in range(now.size):
        groups, moves = 0, 1
        for j in range(gaps.size):
            if j == 0 or gaps[j] != gaps[j - 1]:
                level[groups], size[groups], ones[groups] = gaps[j], 0, 0
                groups += 1
            size[groups - 1] += 1
        for group in range(groups):
            moves *= size[group] + 1
        best = -math.inf
        for _ in range((moves + 1) // 2):  # the other half are the same with 0 and 1 exchanged
            total = _after(later, left - 1, runs, level, size, ones, groups, False)
            best = max(best, total + _after(later, left - 1, runs, level, size, ones, groups, True))
            group = 0
            while group < groups - 1 and ones[group] == size[group]:
                ones[group] = 0
                group += 1
            ones[group] += 1
        now[state] = (1.0 + best) / 2
        j = 1  # Count on to the state at the next position.
        while j < gaps.size - 1 and gaps[j] == gaps[j + 1]:
            gaps[j] = 0
            j += 1
        gaps[j] += 1


@piece
def _after(
    later: Floats, cap: int, runs: Ints, level: Ints, size: Ints, ones: Ints, groups: int, y: bool
) -> float:
    """W of the state that outcome y leads to."""
    shift = int(ones[0] == (0 if y else size[0]))  # every leader errs
    position = start = 0
    for group in range(groups):
        split, end = start + (ones[group] if y else size[group] - ones[group]), start + size[group]
        right, wrong = min(max(level[group] - shift, 0), cap), min(level[group] + 1 - shift, cap)
        position += runs[right, split] - runs[right, start] + runs[wrong, end] - runs[wrong, split]
        start = end
    return later[position] - shift
