"""Do quantiles mean what they say? How often outcomes fell inside an interval, and how wide it was."""

from dataclasses import dataclass

import numpy as np

from hedgecast.compiled import Floats, Ints
from hedgecast.engine import Target
from hedgecast.engine.rounds import MOST_HORIZONS
from hedgecast.losses import Pinball

ROUNDS, WEIGHT, INSIDE, WIDTH, MEAN_INSIDE, MEAN_WIDTH, SUMS = range(7)  # the last axis of `interval_sums`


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
    mean: float | None  # those of the plain mean's interval, if the experts gave any that has a width
    mean_width: float | None
    by_horizon: tuple[AtHorizon, ...]  # empty unless there are several


def central_intervals(target: Target) -> list[tuple[int, int]]:
    """The positions of each pair of levels a and 1 - a, narrowest first."""
    levels = target.levels if target.kind == "quantile" else ()
    position = {round(level, 9): k for k, level in enumerate(levels)}
    pairs = [(k, position.get(round(1 - level, 9), -1)) for k, level in enumerate(levels)]
    return [(low, high) for low, high in reversed(pairs) if low < high]


def interval_sums(
    target: Target, y: Floats, ours: Floats, mean: Floats, weight: Floats | None, horizon: Ints | None
) -> Floats:
    """The sums (central intervals, horizons, SUMS) over some rounds, for our quantiles (T, K) and the mean's."""
    ends = central_intervals(target)
    sums = np.zeros((len(ends), MOST_HORIZONS, SUMS))
    if not ends:
        return sums
    low, high = np.transpose(ends)
    each = np.empty((SUMS, len(ends), y.size))
    for quantiles, inside, width in ((ours.T, INSIDE, WIDTH), (mean.T, MEAN_INSIDE, MEAN_WIDTH)):
        lows, highs = quantiles[low], quantiles[high]
        each[inside], each[width] = (lows <= y) & (y <= highs), highs - lows
    each[ROUNDS] = each[WEIGHT] = given = ~np.isnan(each[WIDTH])
    each[:, ~given] = 0.0
    if weight is not None:
        each[WEIGHT:] *= weight
    if horizon is None:
        sums[:, 0] = each.sum(2).T
    else:
        slots = np.minimum(horizon, MOST_HORIZONS).astype(np.intp) - 1
        for column, row in np.ndindex(each.shape[:2]):
            sums[row, :, column] = np.bincount(slots, each[column, row], MOST_HORIZONS)
    return sums


def intervals(target: Target, sums: Floats) -> tuple[Interval, ...]:
    """The intervals that were scored, narrowest first."""
    found = []
    for (low, high), table in zip(central_intervals(target), sums, strict=True):
        rounds, weight, *totals = table.sum(0).tolist()
        if not weight:
            continue
        inside, width, mean_inside, mean_width = (total / weight for total in totals)
        by_horizon = tuple(
            AtHorizon(horizon, int(row[ROUNDS]), row[INSIDE] / row[WEIGHT], row[WIDTH] / row[WEIGHT])
            for horizon, row in enumerate(table.tolist(), 1)
            if row[WEIGHT]
        )
        level = round(target.levels[high] - target.levels[low], 9)
        mean, mean_width = (mean_inside, mean_width) if mean_width else (None, None)
        by_horizon = by_horizon if len(by_horizon) > 1 else ()
        found.append(Interval(level, int(rounds), inside, width, mean, mean_width, by_horizon))
    return tuple(found)


def sides(target: Target, y: Floats, ours: Floats) -> Ints:
    """If our points (T, 1) are meant as one quantile: how many outcomes were below them, equal and above."""
    if target.kind != "point" or not isinstance(target.loss, Pinball):
        return np.zeros(3, np.int64)
    return np.array([np.count_nonzero(side) for side in (y < ours[:, 0], y == ours[:, 0], y > ours[:, 0])])
