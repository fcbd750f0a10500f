"""The game for any loss, solved by backward induction on grids.

W_n(L) is the final regret still attainable with n rounds left and experts' losses L, not counting the player's
past loss. For advice x let v_y = W_(n-1)(L + loss(y, x)). Then

    W_0(L) = -min L        W_n(L) = max over x of min over p of max over y of loss(y, p) + v_y        V = W_T(0)

W + min L depends only on the gaps between the sorted losses, so it is tabulated on a grid of those gaps and
interpolated. The advice is found by a scan that closes in on its best point. Both grids are refined until V
settles, and its error is estimated from the last changes.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from hedgecast.compiled import Floats, Ints, kernel, piece
from hedgecast.theory.game import Game, Number, TooLargeError

STEPS = 2**16  # Forecasts are multiples of 1 / STEPS.
FORECASTS = np.arange(STEPS + 1) / STEPS
HUGE, JUMP = 1e6, 1e-2  # In units of the loss's usual size: an infinite loss, and the least jump in the loss.
MOST_ROUNDS, MOST_WORK = 100, 40_000_000  # The work is in pieces of advice tried, and takes some seconds.
LEVELS, SETTLED = 11, 1e-4  # Refining stops at this level, or at this error relative to V.


class Replies:
    """The player's side of one round: min over p of max over y of loss(y, p) + v_y, for stakes v_0 and v_1."""

    def __init__(self, game: Game) -> None:
        self.usual = game.usual_loss
        self.costs = game.costs(FORECASTS).clip(-HUGE * self.usual, HUGE * self.usual)
        # The frontier has the pairs of losses that no forecast beats under both outcomes, as loss(0, p) rises.
        ordered = self.costs[:, np.lexsort(self.costs[::-1])]
        l0, l1 = ordered[:, np.diff(np.minimum.accumulate(ordered[1]), prepend=np.inf) < 0]
        # Neighbours are joined by a line. Across a jump that would be a coin toss, so a corner joins those.
        jumps = np.flatnonzero(np.diff(l0 - l1) > JUMP * self.usual)
        self.frontier = np.array(
            [np.insert(l0, jumps + 1, l0[jumps + 1]), np.insert(l1, jumps + 1, l1[jumps])]
        )
        # The lines miss the curve by little, and a corner on a curve that is only steep misses it by one step.
        steps = np.minimum(np.diff(l0), -np.diff(l1))[jumps]
        self.error = game.rounds * float(steps[steps < JUMP * self.usual].max(initial=1e-8 * self.usual))

    def value(self, if_0: Floats, if_1: Floats) -> Floats:
        l0, l1 = self.frontier
        return np.maximum(
            np.interp(if_1 - if_0, l0 - l1, l0) + if_0, np.interp(if_1 - if_0, l0 - l1, l1) + if_1
        )

    def forecast(self, stakes: Floats) -> float:
        return float(FORECASTS[(self.costs + stakes[:, None]).max(axis=0).argmin()])


class Solution:
    """W at one level of refinement. A gap d lies at the place d / (step + bend d) of a table's axis."""

    def __init__(self, game: Game, replies: Replies, level: int) -> None:
        self.game, self.replies, self.radius = game, replies, level + 1
        points, span = 2**level, np.ptp(replies.costs, axis=1).max()
        if game.analysis.regime != "log" and 0 < span < 20 * replies.usual:
            # No gap exceeds what the rounds played can open, and none matters beyond what the rest can close.
            self.step, self.bend = span / points, 0.0
            self.sides = [points * min(left, game.rounds - left) + 1 for left in range(game.rounds + 1)]
        else:  # Small gaps matter most, and the last place stands for all the very large ones.
            scale = game.analysis.c if game.analysis.regime == "log" else replies.usual
            self.step, self.bend = scale / (2 * points), 1 / (2 * points + 1e-3)
            self.sides = [1, *[2 * points + 1] * (game.rounds - 1), 1]
        self.tables = [np.zeros(1)]

    @property
    def work(self) -> int:
        N = self.game.experts
        return sum(side ** (N - 1) for side in self.sides[1:]) * ((2 * self.radius + 1) ** N + 14 * 3**N)

    def solve(self) -> float:
        """Fill in the tables, and return V."""
        for left, side in enumerate(self.sides[1:], 1):
            places = (
                np.indices([side] * (self.game.experts - 1)).reshape(-1, side ** (self.game.experts - 1)).T
            )
            gaps = places * self.step / (1 - self.bend * places)
            self.tables.append(self.hardest(left, np.pad(gaps.cumsum(axis=1), [(0, 0), (1, 0)]))[0])
        return float(self.tables[-1][0])

    def future(self, left: int, losses: Floats) -> float:
        """W for these losses of the experts."""
        return _future(self.tables[left], self.sides[left], self.step, self.bend, losses.copy())

    def hardest(self, left: int, losses: Floats) -> tuple[Floats, Floats]:
        """For each row of the experts' losses, W and the advice that attains it."""
        values, advice = np.full(len(losses), -np.inf), np.full(losses.shape, STEPS // 2)
        later = self.tables[left - 1], self.sides[left - 1], self.step, self.bend
        scratch = np.zeros((3, self.game.experts), np.int64), np.zeros(self.game.experts)
        losses, replies = np.ascontiguousarray(losses), self.replies
        _searcher()(later, replies.costs, replies.frontier, self.radius, losses, values, advice, *scratch)
        return values, FORECASTS[advice]


@lru_cache(maxsize=1)
def solve(game: Game) -> tuple[Number, Solution]:
    """V with its estimated error, and the finest solution."""
    replies = Replies(game)
    if game.rounds > MOST_ROUNDS or game.experts > 8 or Solution(game, replies, 2).work > MOST_WORK:
        raise TooLargeError(f"on grids it is solved for a few experts, and for up to {MOST_ROUNDS} rounds")
    values: list[float] = []
    for level in range(LEVELS):
        if (finer := Solution(game, replies, level)).work > MOST_WORK:
            break
        solution = finer
        values.append(solution.solve())
        changes = abs(np.diff(values[-3:]))
        if level > 3 and changes.max() <= SETTLED * abs(values[-1]):
            break
    error = max(2 * changes[1], changes[0] / 2) + replies.error
    return Number(values[-1], "backward induction on grids", exact=False, error=float(error)), solution


@piece
def _future(table: Floats, side: int, step: float, bend: float, losses: Floats) -> float:
    """W, interpolated linearly in each gap. It overwrites `losses`."""
    for i in range(1, losses.size):
        while i and losses[i] < losses[i - 1]:
            losses[i - 1], losses[i], i = losses[i], losses[i - 1], i - 1
    least, gaps = losses[0], losses.size - 1
    if side == 1:
        return table[0] - least
    for i in range(gaps):
        gap = losses[i + 1] - losses[i]
        losses[i] = min(gap / (step + bend * gap), side - 1.0)
    total = 0.0
    for corner in range(1 << gaps):
        share, position = 1.0, 0
        for i in range(gaps):
            below, upper = min(int(losses[i]), side - 2), corner >> i & 1
            share *= losses[i] - below if upper else below + 1 - losses[i]
            position = position * side + below + upper
        total += share * table[position]
    return total - least


@piece
def _reply(frontier: Floats, if_0: float, if_1: float) -> float:
    """`Replies.value`, for one pair of stakes."""
    low, high = 0, frontier.shape[1] - 1
    while high - low > 1:
        middle = (low + high) // 2
        if frontier[0, middle] + if_0 < frontier[1, middle] + if_1:
            low = middle
        else:
            high = middle
    short = frontier[1, low] + if_1 - frontier[0, low] - if_0
    over = frontier[0, high] + if_0 - frontier[1, high] - if_1
    if short <= 0:
        return frontier[0, low] + if_0
    if over <= 0:
        return frontier[1, high] + if_1
    return frontier[0, low] + if_0 + (frontier[0, high] - frontier[0, low]) * short / (short + over)


@cache
def _searcher() -> Callable[..., None]:
    return kernel(_search)


def _search(
    later: tuple[Floats, int, float, float],
    costs: Floats,
    frontier: Floats,
    widest: int,
    losses: Floats,
    values: Floats,
    best: Ints,
    scratch: Ints,
    after: Floats,
) -> None:
    """Scan a box of advice that covers [0, 1]^N, and then ever smaller boxes around the best point so far."""
    centre, offset, advice, N = scratch[0], scratch[1], scratch[2], after.size
    for state in range(values.size):
        radius, stride = widest, math.ceil(STEPS / 2 / widest)
        while stride:
            for i in range(N):
                centre[i], offset[i] = best[state, i], -radius
            for _ in range((2 * radius + 1) ** N):
                for i in range(N):
                    advice[i] = min(max(centre[i] + offset[i] * stride, 0), STEPS)
                    after[i] = losses[state, i] + costs[0, advice[i]]
                if_0 = _future(later[0], later[1], later[2], later[3], after)
                for i in range(N):
                    after[i] = losses[state, i] + costs[1, advice[i]]
                value = _reply(frontier, if_0, _future(later[0], later[1], later[2], later[3], after))
                if value > values[state]:
                    values[state] = value
                    for i in range(N):
                        best[state, i] = advice[i]
                for i in range(N):  # Count on to the next point of the box.
                    offset[i] = offset[i] + 1 if offset[i] < radius else -radius
                    if offset[i] > -radius:
                        break
            radius, stride = 1, stride // 2
