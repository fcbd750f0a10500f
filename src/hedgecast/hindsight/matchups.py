"""Our loss beside one rival's, such as the plain mean: sums by series and by origin, and what they show."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hedgecast.compiled import Cost, Floats, Ints, Mask, kernel
from hedgecast.engine import Rounds
from hedgecast.hindsight.significance import (
    ROUNDING,
    Chance,
    Origins,
    across_origins,
    across_series,
    shift_for,
)

FEW_ORIGINS = 64  # up to this many, the differences are also kept for each series and origin
ENOUGH_ORIGINS = 40  # With more that do not overlap, the test of the total needs no help from the series.
EXTREME = 100.0  # In the mean of the series' ratios, none counts as beyond this or its inverse.
NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Series:
    """Arrays by series code. The losses are means per scored round, and NaN where there is none."""

    rounds: Ints
    combined: Floats
    rival: Floats
    scored: int  # series with a scored round
    won: int  # those on which we beat the rival by more than rounding
    lost: int
    relative_loss: float  # the geometric mean of our loss over the rival's, so that each series counts alike


@dataclass(frozen=True)
class Comparison:
    """The losses are means over the rounds that both forecast."""

    rounds: int
    combined: float
    rival: float
    series: Series
    chance: Chance | None  # None if there is too little to tell

    @property
    def result(self) -> Literal["won", "lost", "tied"]:
        if _beats(self.combined, self.rival):
            return "won"
        return "lost" if _beats(self.rival, self.combined) else "tied"


@dataclass(frozen=True)
class Matchup:
    """Sums over the rounds that we and the rival both forecast. Those of disjoint sets of rounds add up."""

    series: Floats  # (S, 4): rounds, their sample weight, our summed loss, the rival's
    origins: Origins
    differences: Floats | None  # (S, origins), while there are at most FEW_ORIGINS

    def __add__(self, other: "Matchup") -> "Matchup":
        size, origins = max(len(self.series), len(other.series)), self.origins + other.origins
        series = np.zeros((size, 4))
        differences = np.zeros((size, origins.first.size)) if origins.first.size <= FEW_ORIGINS else None
        for part in (self, other):
            series[: len(part.series)] += part.series
            if differences is None or part.differences is None:
                differences = None
                continue
            columns = origins.first.searchsorted(part.origins.first, "right") - 1
            for column, values in zip(columns, part.differences.T, strict=True):
                differences[: values.size, column] += values
        return Matchup(series, origins, differences)

    def renumbered(self, codes: Ints) -> "Matchup":
        """The same sums, with `codes[s]` as the new code of series s."""
        codes = codes[: len(self.series)]

        def moved(rows: Floats) -> Floats:
            table = np.zeros((codes.max(initial=-1) + 1, rows.shape[1]))
            np.add.at(table, codes, rows)
            return table

        differences = None if self.differences is None else moved(self.differences)
        return replace(self, series=moved(self.series), differences=differences)

    @property
    def losses(self) -> tuple[float, float]:
        """Our mean loss, and the rival's."""
        _, weight, *sums = self.series.sum(axis=0)
        ours, rival = means(np.array(sums), weight).tolist()
        return ours, rival

    def compared(self) -> Comparison:
        return Comparison(int(self.series[:, 0].sum()), *self.losses, self._by_series(), self._chance())

    def _by_series(self) -> Series:
        rounds, weight, *losses = self.series.T
        ours, rival = means(np.array(losses), weight)
        won, lost, scored = _beats(ours, rival), _beats(rival, ours), weight > 0
        with np.errstate(all="ignore"):
            ratios = np.where(won | lost, ours / rival, 1.0)[scored].clip(1 / EXTREME, EXTREME)
        meaningful = scored.any() and not (self.series < 0).any()
        relative = float(np.exp(np.log(ratios).mean())) if meaningful else np.nan
        counts = int(scored.sum()), int(won.sum()), int(lost.sum())
        return Series(rounds.astype(np.int64), ours, rival, *counts, relative)

    def _chance(self) -> Chance | None:
        """The test across series where origins are few, unless the series clearly go against the total."""
        ours, rival = self.series[:, 2:].sum(axis=0)
        differ, origins = _beats(min(ours, rival), max(ours, rival)), self.origins.first.size
        if differ and self.differences is not None and origins <= ENOUGH_ORIGINS * (self.origins.overlap + 1):
            sizes = abs(self.series[:, 2:]).sum(axis=1)
            with np.errstate(invalid="ignore"):
                test = across_series(self.origins, self.differences[sizes > 0] / sizes[sizes > 0, None])
            if test and not (test.significant and (test.statistic < 0) != (ours < rival)):
                return test
        return across_origins(self.origins, float(max(abs(ours), abs(rival))))


class Tally:
    """Adds up a `Matchup`, a few rounds at a time. `origins` are those of all the rounds that will come."""

    def __init__(self, series: int, origins: Ints, shift: int) -> None:
        low, high = (int(origins.min()), int(origins.max())) if origins.size else (0, 0)
        self.shift, self.base = shift, low >> shift
        slots = (high >> shift) - self.base + 1
        self.series, self.sums = np.zeros((series, 4)), np.zeros((slots, 2))
        self.times = np.tile([NEVER, -NEVER, -1], (slots, 1))  # first origin, last outcome, place in `cells`
        self.cells, self.met = np.zeros((min(slots, FEW_ORIGINS), series)), 0

    def add(
        self, ours: Floats, rival: Floats, weight: Floats | None, series: ArrayLike, origin: Ints, known: Ints
    ) -> None:
        """Each argument has one value for each round. The losses are not yet weighted."""
        floats = (ours, rival, np.ones(ours.size) if weight is None else weight)
        self.met = _tally()(
            *(np.require(column, float, ["C", "W"]) for column in floats),
            *(np.require(column, np.int64, ["C", "W"]) for column in (series, origin, known)),
            *(self.shift, self.base, self.met, self.series, self.times, self.sums, self.cells),
        )

    def matchup(self) -> Matchup:
        used = self.times[:, 2] >= 0
        first, known, place = self.times[used].T.copy()
        origins = Origins(self.shift, first, known, self.sums[used, 0], self.sums[used, 1])
        return Matchup(self.series, origins, self.cells[place].T if self.met <= FEW_ORIGINS else None)


def compare_losses(rounds: Rounds, ours: Floats, rival: Floats, series: NDArray[np.integer]) -> Comparison:
    """Compare two forecasts by their losses in each round, leaving out the rounds in which either is NaN."""
    both = ~(np.isnan(ours) | np.isnan(rival))
    tally = Tally(int(series.max(initial=-1)) + 1, rounds.origin, shift_for(rounds.origin))
    weight = None if rounds.weight is None else rounds.weight[both]
    tally.add(ours[both], rival[both], weight, series[both], rounds.origin[both], rounds.known[both])
    return tally.matchup().compared()


def means(sums: Floats, weight: Floats | float) -> Floats:
    """Mean losses: NaN where nothing was scored, and infinite where a forecast left the loss's domain."""
    return np.where(np.isnan(sums), np.inf, sums) / np.where(weight, weight, np.nan)


def _beats(loss: ArrayLike, other: ArrayLike) -> Mask:
    with np.errstate(invalid="ignore"):
        return np.less(np.add(loss, ROUNDING * np.abs(loss)), other)


@cache
def _tally() -> Callable[..., int]:
    def tally(
        ours: Floats,
        rival: Floats,
        weight: Floats,
        code: Ints,
        origin: Ints,
        known: Ints,
        shift: int,
        base: int,
        met: int,
        series: Floats,
        times: Ints,
        sums: Floats,
        cells: Floats,
    ) -> int:
        """Returns the number of origins that have been met so far."""
        for t in range(ours.size):
            series[code[t], 0] += 1.0
            if weight[t] == 0.0:
                continue
            series[code[t], 1] += weight[t]
            series[code[t], 2] += weight[t] * ours[t]
            series[code[t], 3] += weight[t] * rival[t]
            slot, difference = (origin[t] >> shift) - base, weight[t] * (ours[t] - rival[t])
            times[slot, 0] = min(times[slot, 0], origin[t])
            times[slot, 1] = max(times[slot, 1], known[t])
            sums[slot, 0] += weight[t]
            sums[slot, 1] += difference
            if times[slot, 2] < 0:
                times[slot, 2] = met
                met += 1
            if met <= len(cells):
                cells[times[slot, 2], code[t]] += difference
        return met

    return kernel(tally, cost=Cost(lambda ours, *_: 5.0 * ours.size))
