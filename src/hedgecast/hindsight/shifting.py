"""The best sequence of experts with at most m switches, by dynamic programming in O(T N m) time."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from hedgecast.compiled import Cost, Floats, Ints, kernel


def best_sequence(losses: Floats, switches: int) -> tuple[Ints, Floats]:
    """The expert for each row of `losses` (T, N), and the least summed loss for 0, 1, ... switches.

    Of equally good sequences it returns one with the fewest switches.

    >>> path, totals = best_sequence(np.array([[0.0, 1.0], [0.0, 1.0], [3.0, 0.0]]), switches=1)
    >>> path.tolist(), totals.tolist()
    ([0, 0, 1], [2.0, 0.0])
    """
    rounds, experts = losses.shape
    # The back-pointers that trace the best sequence are kept for one block of rounds at a time, and worked out
    # again from a checkpoint when needed. That at most doubles the time, and takes the memory from T m to sqrt(T N) m.
    block = math.isqrt(rounds * experts) + 1
    leader, since = np.empty((2, min(block, rounds), switches + 1), np.int64)
    cost, began = np.zeros((switches + 1, experts)), np.zeros((switches + 1, experts), np.int64)
    checkpoints = []
    for start in range(0, rounds, block):
        checkpoints.append((cost.copy(), began.copy()))
        _advance()(losses[start : start + block], start, cost, began, leader, since)
    totals = cost.min(axis=1)

    path, end, left = np.empty(rounds, np.int64), rounds, int(totals.argmin())
    while end:
        if end <= start:
            start = (end - 1) // block * block
            cost, began = checkpoints[start // block]
            _advance()(losses[start:end], start, cost, began, leader, since)
        first = since[end - 1 - start, left]
        path[first:end] = leader[end - 1 - start, left]
        end, left = first, left - 1
    return path, totals


@cache
def _advance() -> Callable[[Floats, int, Floats, Ints, Ints, Ints], None]:
    def advance(losses: Floats, start: int, cost: Floats, began: Ints, leader: Ints, since: Ints) -> None:
        """cost[j, i] is the least loss with at most j switches that has followed i from round began[j, i]."""
        for t in range(len(losses)):
            entry = math.inf  # the least loss before this round, with one switch fewer
            for j in range(len(cost)):
                before, after, best = math.inf, math.inf, 0
                for i in range(cost.shape[1]):
                    stay = cost[j, i]
                    before = min(before, stay)
                    if entry < stay:
                        stay, began[j, i] = entry, start + t
                    cost[j, i] = stay + losses[t, i]
                    if cost[j, i] < after:
                        after, best = cost[j, i], i
                entry, leader[t, j], since[t, j] = before, best, began[j, best]

    return kernel(advance, cost=Cost(lambda losses, start, cost, *_: len(losses) * cost.size))
