"""Rounds laid out for scoring: sleepers stood in for, and the plain mean and median beside them.

A *cell* is one part of one round: a point, a quantile level or a class. Cells run along the last
axis, so that every loss is a few long vector operations however few experts there are.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Cost, Floats, Ints, kernel
from hedgecast.compiled.intrinsics import vector
from hedgecast.engine import Target
from hedgecast.losses import Loss

LANES = 136  # cells sorted side by side; not a power of two, or the rows would share cache sets
NETWORK_EXPERTS = 256  # with more, NumPy's sort is the faster


@dataclass(frozen=True)
class Cells:
    """What a fixed mix is fitted to. Its summed loss is `share @ loss(outcomes, weights @ forecasts)`."""

    forecasts: Floats  # (N, R), with no NaN
    outcomes: Floats  # (R,)
    parameters: Floats  # (R,), the loss's `a`
    share: Floats  # (R,), how much each cell counts

    def losses(self, loss: Loss, forecasts: Floats) -> Floats:
        return loss(self.outcomes, forecasts, self.parameters)

    def summed(self, losses: Floats) -> Floats:
        return np.einsum("...r,r->...", losses, self.share)  # not BLAS, whose threads would fight ours

    def total(self, loss: Loss, weights: Floats) -> float:
        """The summed loss of a fixed mix: infinite if it leaves the loss's domain."""
        total = float(self.summed(self.losses(loss, np.einsum("i,ir->r", weights, self.forecasts))))
        return math.inf if math.isnan(total) else total

    def errors(self, loss: Loss) -> Floats:
        """Each forecast less the perfect one."""
        return self.forecasts - (self.outcomes == self.parameters if loss.classes else self.outcomes)

    def among(self, experts: Ints) -> "Cells":
        return (
            self if experts.size == len(self.forecasts) else replace(self, forecasts=self.forecasts[experts])
        )

    def take(self, which: Ints) -> "Cells":
        return Cells(
            self.forecasts.take(which, axis=1),
            self.outcomes[which],
            self.parameters[which],
            self.share[which],
        )


@dataclass(frozen=True)
class Block:
    """M rounds of N experts in K parts. Everything is NaN in a cell where nobody is awake."""

    filled: Floats  # (N, M * K), the mean of the awake in place of each sleeper
    mean: Floats  # (M, K)
    median: Floats  # (M, K)
    awake: Ints  # (N,), rounds in which the expert gave at least one part
    crossed: int  # forecasts, one to an expert and round, in which a part is below an earlier one

    @classmethod
    def of(cls, forecasts: Floats, rows: Ints, median: bool = True) -> "Block":
        """Lay out `forecasts[rows]`. Without `median`, the sorting is saved and that field is the mean."""
        _, parts, experts = forecasts.shape
        filled = np.empty((experts, rows.size * parts))
        centres = np.empty((2, rows.size * parts))
        awake = np.zeros(experts, np.int64)
        crossed = _lay_out()(
            np.require(forecasts, float, ["C", "W"]).reshape(-1),
            rows if parts == 1 else (rows[:, None] * parts + np.arange(parts)).reshape(-1),
            parts,
            _sorting_network(experts if median and experts <= NETWORK_EXPERTS else 1),
            filled,
            centres,
            awake,
            np.empty((experts + 1) * LANES),
        )
        mean, middle = centres.reshape(2, -1, parts)
        if median and experts > NETWORK_EXPERTS:
            middle = _median(forecasts[rows])
        return cls(filled, mean, middle if median else mean, awake, crossed)

    def cells(self, target: Target, outcomes: Floats, weight: Floats | None = None) -> Cells:
        """The cells in which somebody is awake. `weight` holds each round's sample weight."""
        rounds, parts = self.mean.shape
        live = ~np.isnan(self.mean)
        share = np.ones(rounds) if weight is None else weight
        if parts == 1:
            cells = Cells(self.filled, outcomes, np.full(rounds, target.parameters[0]), share)
        else:
            if target.kind == "quantile":
                share = share / np.maximum(live.sum(axis=1), 1)
            cells = Cells(
                self.filled, outcomes.repeat(parts), np.tile(target.parameters, rounds), share.repeat(parts)
            )
        return cells if live.all() else cells.take(np.flatnonzero(live))

    def baselines(self, target: Target) -> tuple[Floats, Floats]:
        """The mean and the median as they would be issued: quantiles sorted, probabilities summing to 1."""
        if target.kind == "quantile":
            return _uncrossed(self.mean), _uncrossed(self.median)
        if target.kind == "class":
            total = self.median.sum(axis=1, keepdims=True)
            return self.mean, np.divide(self.median, total, out=self.mean.copy(), where=total > 0)
        return self.mean, self.median


def round_losses(target: Target, outcomes: ArrayLike, forecast: ArrayLike) -> Floats:
    """Each round's loss for one forecast, of shape (T,) or (T, K). NaN where it cannot be scored.

    For quantiles it is the mean over the levels that the forecast has.

    >>> round_losses(Target.of("percentage"), [10, 0, np.nan, 5], [8, 5, 5, np.nan]).tolist()
    [0.2, nan, nan, nan]
    """
    y = np.asarray(outcomes, float)
    p = np.asarray(forecast, float).reshape(y.size, target.width)
    given = ~np.isnan(p)
    if target.width == 1:
        losses, scored = target.loss(y, p[:, 0], target.parameters[0]), given[:, 0]
    else:
        ones = np.ones(target.width)
        losses = np.where(given, target.loss(y[:, None], p, target.parameters), 0.0) @ ones
        count = given @ ones
        scored = count > 0
        if target.kind == "quantile":
            losses /= np.maximum(count, 1)
    scored &= target.loss.defined(y)
    return losses if scored.all() else np.where(scored, losses, np.nan)


def _median(forecasts: Floats) -> Floats:
    """The median of the awake, along the last axis, which is sorted in place."""
    forecasts.sort()
    awake = forecasts.shape[-1] - np.isnan(forecasts).sum(axis=-1, keepdims=True)
    return np.take_along_axis(forecasts, np.dstack([(awake - 1) // 2, awake // 2]), -1).mean(axis=-1)


def _uncrossed(quantiles: Floats) -> Floats:
    if (quantiles[:, 1:] >= quantiles[:, :-1]).all():
        return quantiles
    ordered, result = np.sort(quantiles, axis=1), quantiles.copy()
    result[~np.isnan(quantiles)] = ordered[~np.isnan(ordered)]
    return result


@cache
def _sorting_network(size: int) -> Ints:
    """Pairs to put in order, one after another, to sort `size` numbers: Batcher's merge exchange.

    A network has no branches, so it sorts many cells at once in vector registers.
    """
    pairs, index = [np.empty((0, 2), np.int64)], np.arange(size)
    top = p = (1 << (size - 1).bit_length()) >> 1
    while p:
        q, r, d = top, 0, p
        while d:
            low = index[: size - d][index[: size - d] & p == r]
            pairs.append(np.column_stack([low, low + d]))
            q, r, d = q >> 1, p, q - p
        p >>= 1
    return np.concatenate(pairs)


@cache
def _lay_out() -> Callable[[Floats, Ints, int, Ints, Floats, Floats, Ints, Floats], int]:
    def lay_out(
        forecasts: Floats,
        cells: Ints,
        parts: int,
        network: Ints,
        filled: Floats,
        centres: Floats,
        awake: Ints,
        scratch: Floats,
    ) -> int:
        experts, size = filled.shape
        for start in range(0, size, LANES):
            lanes = min(LANES, size - start)
            mean, count = vector(centres, start, lanes), vector(scratch, experts * LANES, lanes)
            for j in range(lanes):
                cell = vector(forecasts, cells[start + j] * experts, experts)
                for i in range(experts):
                    vector(scratch, i * LANES, lanes)[j] = cell[i]
                mean[j] = count[j] = 0.0
            for i in range(experts):
                x, seen = vector(scratch, i * LANES, lanes), 0
                for j in range(lanes):
                    mean[j] += x[j] if x[j] == x[j] else 0.0
                    count[j] += x[j] == x[j]
                    seen += x[j] == x[j]
                awake[i] += seen if parts == 1 else 0
            for j in range(lanes):
                mean[j] = mean[j] / count[j] if count[j] else math.nan
            for i in range(experts):
                x, out = vector(scratch, i * LANES, lanes), vector(filled, i * size + start, lanes)
                for j in range(lanes):
                    value, stand_in = x[j], mean[j]
                    out[j] = value if value == value else stand_in
                    x[j] = value if value == value else math.inf  # sleepers sort last
            for pair in range(len(network)):
                low = vector(scratch, network[pair, 0] * LANES, lanes)
                high = vector(scratch, network[pair, 1] * LANES, lanes)
                for j in range(lanes):
                    a, b = low[j], high[j]
                    low[j], high[j] = a if a < b else b, b if a < b else a
            for j in range(lanes):
                n = int(count[j])
                middle = scratch[(n - 1) // 2 * LANES + j] + scratch[n // 2 * LANES + j]
                centres[1, start + j] = 0.5 * middle if n else math.nan

        crossed = 0
        highest, fell = vector(scratch, 0, experts), vector(scratch, experts, experts)
        for start in range(0, size if parts > 1 else 0, parts):
            for i in range(experts):
                highest[i], fell[i] = -math.inf, 0.0
            for k in range(parts):
                cell = vector(forecasts, cells[start + k] * experts, experts)
                for i in range(experts):
                    value, before = cell[i], highest[i]
                    fell[i] += value < before
                    highest[i] = value if value > before else before
            for i in range(experts):
                awake[i] += highest[i] > -math.inf
                crossed += fell[i] > 0.0
        return int(crossed)

    def microseconds(
        forecasts: Floats, cells: Ints, parts: int, network: Ints, filled: Floats, *_: Any
    ) -> float:
        return 3.0 * filled.size + 0.5 * cells.size * len(network)

    return kernel(lay_out, uses=[vector], cost=Cost(microseconds, compiling=1.5))
