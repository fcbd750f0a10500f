"""Do quantiles mean what they say? How often outcomes fell inside an interval, and how wide it was."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgecast.compiled import Cost, Floats, Ints, kernel
from hedgecast.engine import Target
from hedgecast.engine.learner import readable
from hedgecast.engine.rounds import MOST_HORIZONS
from hedgecast.losses import Pinball

ROUNDS, WEIGHT, INSIDE, WIDTH, LOSS, SUMS = range(6)  # the last axis of `interval_sums`


@dataclass(frozen=True)
class AtHorizon:
    horizon: int  # the last that is told apart stands for all later ones too
    rounds: int
    combined: float
    width: float


@dataclass(frozen=True)
class Interval:
    """A central interval: the share of outcomes inside it, ends included, and its mean width."""

    level: float  # 0.9 for the 5% and 95% quantiles
    rounds: int
    combined: float
    width: float
    mean: float | None  # those of the plain mean's interval, if the experts gave one
    mean_width: float | None
    by_horizon: tuple[AtHorizon, ...]  # empty unless there are several


def central_intervals(levels: Sequence[float]) -> dict[float, tuple[int, int]]:
    """For each pair of levels a and 1 - a, narrowest first: the interval's level, and the positions of its ends.

    The levels 0, 1, ... that stand for classes have none.

    >>> central_intervals([0.1, 0.25, 0.5, 0.75, 0.9, 0.99])
    {0.5: (1, 3), 0.8: (0, 4)}
    """
    position = {round(level, 9): k for k, level in enumerate(levels)}
    pairs = [(k, position.get(round(1 - level, 9), -1)) for k, level in enumerate(levels) if level > 0]
    return {round(levels[high] - levels[low], 9): (low, high) for low, high in reversed(pairs) if low < high}


def interval_sums(
    target: Target, y: Floats, ours: Floats, mean: Floats | None, weight: Floats | None, horizon: Ints | None
) -> Floats:
    """The sums (2, central intervals, horizons, SUMS) over some rounds, for our quantiles (T, K) and the mean's.

    A round counts where it has an outcome and our interval.
    """
    ends = np.array([*central_intervals(target.levels).values()], np.int64)
    sums = np.zeros((2, len(ends), MOST_HORIZONS, SUMS))
    if len(ends):
        given = y, ours, ours[:0] if mean is None else mean, () if weight is None else weight, target.levels
        slots = readable(() if horizon is None else horizon, np.int64)
        _adder()(*(readable(array, np.float64) for array in given), slots, ends, sums)
    return sums


@functools.cache
def _adder() -> Any:
    return kernel(_add, cost=Cost(lambda y, ours, *_: 4.0 * ours.size))


def _add(
    y: Floats,
    ours: Floats,
    mean: Floats,
    weight: Floats,
    levels: Floats,
    horizon: Ints,
    ends: Ints,
    sums: Floats,
) -> None:
    for t in range(y.size):
        slot, counts = (
            min(horizon[t], sums.shape[2]) - 1 if horizon.size else 0,
            weight[t] if weight.size else 1.0,
        )
        for i in range(ends.shape[0]):
            for whose in range(2 if mean.size else 1):
                quantiles = mean if whose else ours
                low, high = quantiles[t, ends[i, 0]], quantiles[t, ends[i, 1]]
                if not (low <= high and y[t] == y[t]):
                    break
                beyond, row = max(low - y[t], y[t] - high, 0.0), sums[whose, i, slot]
                row[ROUNDS] += 1.0
                row[WEIGHT] += counts
                row[INSIDE] += 0.0 if beyond else counts
                row[WIDTH] += counts * (high - low)
                row[LOSS] += counts * (levels[ends[i, 0]] * (high - low) + beyond)


def intervals(target: Target, sums: Floats) -> tuple[Interval, ...]:
    """The intervals that were scored, narrowest first."""
    found = []
    for level, ours, mean in zip(central_intervals(target.levels), *sums, strict=True):
        total, theirs = ours.sum(0), mean.sum(0)
        if not total[WEIGHT]:
            continue
        by_horizon = [
            AtHorizon(horizon, int(row[ROUNDS]), *_held(row))
            for horizon, row in enumerate(ours, 1)
            if row[WEIGHT]
        ]
        rival = _held(theirs) if theirs[WEIGHT] else (None, None)
        several = tuple(by_horizon) if len(by_horizon) > 1 else ()
        found.append(Interval(level, int(total[ROUNDS]), *_held(total), rival[0], rival[1], several))
    return tuple(found)


def _held(row: Floats) -> tuple[float, float]:
    return float(row[INSIDE] / row[WEIGHT]), float(row[WIDTH] / row[WEIGHT])


def interval_scores(sums: Floats) -> tuple[float | None, float | None]:
    """Our weighted interval score over these intervals, and the mean's if it has them on the same rounds."""
    ours, mean = sums.sum(2)
    if not ours[:, WEIGHT].all():
        return None, None
    score, rival = ((one[:, LOSS] / ours[:, WEIGHT]).mean().item() for one in (ours, mean))
    return score, rival if np.array_equal(ours[:, ROUNDS], mean[:, ROUNDS]) else None


def sides(target: Target, y: Floats, ours: Floats) -> Ints:
    """If our points (T, 1) are meant as one quantile: how many outcomes were below them, equal and above."""
    if target.kind != "point" or not isinstance(target.loss, Pinball):
        return np.zeros(3, np.int64)
    return np.array([np.count_nonzero(side) for side in (y < ours[:, 0], y == ours[:, 0], y > ours[:, 0])])
