"""Intervals around issued point forecasts, as rounds that the engine plays like any others."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from hedgecast.compiled import Cost, Floats, Kernel, kernel
from hedgecast.engine.learner import readable
from hedgecast.engine.rounds import Rounds
from hedgecast.errors import SettingError
from hedgecast.losses import Pinball
from hedgecast.rules.arithmetic import gap
from hedgecast.rules.intervals import Intervals
from hedgecast.rules.intervals.columns import COLUMNS, POINT, SPREAD, THEIRS
from hedgecast.rules.target import Target

LevelLike = float | str | Iterable[float | str] | None


@dataclass(frozen=True)
class Levels:
    """The intervals that are wanted, in percent and narrowest first. With none, it is false.

    >>> levels = Levels.of("95,80")
    >>> levels.ends, levels.suffixes
    ((0.025, 0.1, 0.9, 0.975), ('lo-95', 'lo-80', 'hi-80', 'hi-95'))
    """

    percents: tuple[float, ...] = ()

    @classmethod
    def of(cls, level: LevelLike) -> "Levels":
        if level is None:
            return cls()
        given = list(level) if isinstance(level, Iterable) and not isinstance(level, str) else [level]
        words = [word for one in given for word in (one.split(",") if isinstance(one, str) else [one])]
        return cls(tuple(sorted({_percent(word) for word in words})))

    def __bool__(self) -> bool:
        return bool(self.percents)

    @property
    def ends(self) -> tuple[float, ...]:
        """The quantile levels of all ends, in increasing order."""
        return tuple(sorted(round(0.5 + side * one / 200, 9) for one in self.percents for side in (-1, 1)))

    @property
    def suffixes(self) -> tuple[str, ...]:
        """What Nixtla calls each of `ends`."""
        return (*(f"lo-{one}" for one in self.percents[::-1]), *(f"hi-{one}" for one in self.percents))

    @property
    def target(self) -> Target:
        return Target.of(Pinball(), "quantile", self.ends)

    def rule(self, points: Target) -> Intervals:
        """The rule for intervals around forecasts of this target."""
        if points.kind != "point":
            cure = "Their own levels give the intervals." if points.kind == "quantile" else ""
            raise SettingError(
                f"--level adds intervals to point forecasts, but these are {points.kind} forecasts. "
                f"Leave it out. {cure}".rstrip()
            )
        return Intervals(ceiling=1.0 if points.loss.probabilities else math.inf)

    def paired(self, ends: Floats) -> dict[float, Floats]:
        """The low and the high end, (..., 2), of each level, from all ends (..., K)."""
        middle = len(self.percents)
        return {one: ends[..., [middle - 1 - i, middle + i]] for i, one in enumerate(self.percents)}


def _percent(word: Any) -> float:
    try:
        number = float(word if isinstance(word, Real) else word.strip().removesuffix("%"))
    except (ValueError, AttributeError):
        number = math.nan
    if not 1 < number <= 99.999:
        raise SettingError(
            f"The level {word!r} is not a percentage above 1 and below 100. "
            "For 80% and 95% intervals, give --level 80,95, or level=[80, 95] in Python."
        )
    number = round(number, 6)
    return int(number) if number.is_integer() else number


def around(rounds: Rounds, points: Floats, levels: Levels, theirs: Floats | None = None) -> Rounds:
    """The rounds of the intervals around `points` (T, 1). `theirs` (T, K) are the experts' own ends, combined."""
    table = columns(rounds.forecasts, rounds.confidence, points, len(levels.ends))
    if theirs is not None:
        table[..., THEIRS] = np.where(np.isnan(points), np.nan, theirs)
    return replace(rounds, forecasts=table, confidence=None, backtest=None, reference=None)


def columns(forecasts: Floats, confidence: Floats | None, points: Floats, ends: int) -> Floats:
    """What `Intervals` is told of these rounds, (T, ends, 3), if the experts bring no intervals."""
    if confidence is not None:
        forecasts = np.where(confidence[:, None] > 0, forecasts, np.nan)
    table = np.empty((len(forecasts), ends, COLUMNS))
    filler()(readable(forecasts, np.float64), readable(points.reshape(-1), np.float64), table)
    return table


@functools.cache
def filler() -> Kernel:
    return kernel(_fill, uses=[gap], cost=Cost(lambda forecasts, _, table: forecasts.size + table.size / 4))


def _fill(forecasts: Floats, points: Floats, table: Floats) -> None:
    for t in range(points.size):
        total, awake, distances = 0.0, 0.0, 0.0
        for i in range(forecasts.shape[2]):
            x = forecasts[t, 0, i]
            total += x if x == x else 0.0
            awake += 1.0 if x == x else 0.0
        for i in range(forecasts.shape[2]):
            x = forecasts[t, 0, i]
            distances += abs(gap(x, total / awake)) if x == x else 0.0
        spread = distances / awake if points[t] == points[t] and awake else math.nan
        for end in range(table.shape[1]):
            table[t, end, POINT], table[t, end, SPREAD], table[t, end, THEIRS] = points[t], spread, math.nan
