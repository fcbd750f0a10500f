"""The verdict: our loss beside the mean, the median and the best in hindsight, on the same rounds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hedgecast.compiled import Floats, Ints
from hedgecast.engine import Rounds, Target
from hedgecast.hindsight.mixes import convex_from_gram, good_convex
from hedgecast.hindsight.scores import Scores
from hedgecast.hindsight.scoring import central_intervals, mix_loss, score
from hedgecast.hindsight.significance import ROUNDING, Chance, diebold_mariano


@dataclass(frozen=True)
class Mix:
    """The best fixed convex mix that was found."""

    loss: float
    weights: Floats  # (N,)
    exact: bool  # proved the best on all scored rounds; otherwise the best may be a little lower
    estimated: bool = False  # even `loss` comes from a sample: `finish` had no way to rescore


@dataclass(frozen=True)
class Interval:
    """A central interval, and the share of outcomes inside it, ends included."""

    level: float  # 0.9 for the 5% and 95% quantiles
    rounds: int
    combined: float
    mean: float


@dataclass(frozen=True)
class Quantiles:
    interval_score: float  # our weighted interval score: twice the mean pinball loss
    mean_interval_score: float  # the plain mean's
    intervals: tuple[Interval, ...]  # narrowest first
    crossed: int  # experts' forecasts, one to an expert and scored round, whose quantiles cross


@dataclass(frozen=True)
class Series:
    """Arrays by series code. The losses are means per scored round, and NaN where there is none."""

    rounds: Ints
    combined: Floats
    mean: Floats
    scored: int  # series with a scored round
    won: int  # those on which we beat the mean by more than rounding
    lost: int


@dataclass(frozen=True)
class Verdict:
    """Every loss is a mean per scored round: NaN if there is none, infinite outside the loss's domain."""

    scored: int
    no_outcome: int
    undefined: int  # the loss has no value at the outcome
    asleep: int  # nobody was awake
    combined: float
    mean: float
    median: float
    experts: Floats  # (N,), with the mean of the awake standing in for a sleeper
    awake: Ints  # (N,) scored rounds in which the expert forecast
    best_expert: int | None  # its position; never one who slept throughout
    best_mix: Mix | None
    series: Series
    chance: Chance | None  # None if there are too few origins to tell
    quantiles: Quantiles | None

    @property
    def best_expert_loss(self) -> float:
        return math.nan if self.best_expert is None else float(self.experts[self.best_expert])

    @property
    def coverage(self) -> Floats:
        """The share of the scored rounds in which each expert forecast."""
        return self.awake / max(self.scored, 1)

    @property
    def against_mean(self) -> Literal["won", "lost", "tied"]:
        if _beats(self.combined, self.mean):
            return "won"
        return "lost" if _beats(self.mean, self.combined) else "tied"


def verdict(
    rounds: Rounds,
    target: Target,
    predictions: Floats,
    series: ArrayLike | None = None,
    threads: int | None = None,
) -> Verdict:
    """Judge `predictions` (T, K). `series` holds a code from 0 for each round, by default its stream."""
    scores = score(rounds, target, predictions, series, threads)
    return finish(scores, target, lambda weights: mix_loss(rounds, target, predictions, weights, threads))


def finish(scores: Scores, target: Target, rescore: Callable[[Floats], float] | None = None) -> Verdict:
    """Turn sums into a verdict.

    If the best mix had to be fitted to a sample, `rescore(weights)` is called once for its summed
    loss on all rounds: add up `mix_loss` over the parts. Without it, that loss is estimated.
    """
    scored = int(scores.series[:, 0].sum())
    ours, mean = scores.series[:, 1:].sum(axis=0)
    combined, plain, median = _means(np.array([ours, mean, scores.median]), scored).tolist()
    experts = _means(scores.experts, scored)
    present = np.flatnonzero(scores.awake)
    return Verdict(
        scored=scored,
        no_outcome=scores.no_outcome,
        undefined=scores.undefined,
        asleep=scores.asleep,
        combined=combined,
        mean=plain,
        median=median,
        experts=experts,
        awake=scores.awake,
        best_expert=int(present[experts[present].argmin()]) if scored else None,
        best_mix=_best_mix(scores, target, scored, rescore) if scored else None,
        series=_series(scores.series),
        chance=diebold_mariano(scores.origins, float(max(abs(ours), abs(mean)))),
        quantiles=_quantiles(scores, target, combined, plain) if target.kind == "quantile" else None,
    )


def _means(sums: Floats, rounds: Floats | int) -> Floats:
    return np.where(np.isnan(sums), np.inf, sums) / np.where(rounds, rounds, np.nan)


def _beats(loss: ArrayLike, other: ArrayLike) -> NDArray[np.bool_]:
    with np.errstate(invalid="ignore"):
        return np.less(np.add(loss, ROUNDING * np.abs(loss)), other)


def _series(table: Floats) -> Series:
    rounds = table[:, 0]
    ours, mean = _means(table[:, 1], rounds), _means(table[:, 2], rounds)
    scored, won, lost = (int(np.count_nonzero(x)) for x in (rounds, _beats(ours, mean), _beats(mean, ours)))
    return Series(rounds.astype(np.int64), ours, mean, scored, won, lost)


def _quantiles(scores: Scores, target: Target, combined: float, mean: float) -> Quantiles:
    intervals = tuple(
        Interval(round(target.levels[high] - target.levels[low], 9), rounds, ours / rounds, plain / rounds)
        for (low, high), (rounds, ours, plain) in zip(
            central_intervals(target), scores.intervals.tolist(), strict=True
        )
        if rounds
    )
    return Quantiles(2 * combined, 2 * mean, intervals, scores.crossed)


def _best_mix(scores: Scores, target: Target, scored: int, rescore: Callable[[Floats], float] | None) -> Mix:
    # An expert who never woke is the mean of the others, so leaving it out loses nothing.
    present = np.flatnonzero(scores.awake)
    fitted = scores if scores.awake.all() else scores.renumbered(present)
    weights, estimated = np.zeros(scores.awake.size), False
    if fitted.sample is None:
        assert fitted.gram is not None
        share, exact = convex_from_gram(fitted.gram)
        weights[present], used = share, share > 0
        total = max(float(share[used] @ fitted.gram[np.ix_(used, used)] @ share[used]), 0.0)
    else:
        cells = fitted.sample.weighted()
        weights[present], exact = good_convex(cells, target.loss)
        total = cells.total(target.loss, weights[present])
        if not fitted.sample.complete:
            exact, estimated = False, rescore is None
            if rescore:
                total = rescore(weights)
            else:  # the sample errs alike on the mean, whose loss is known
                total += scores.stand_in - cells.total(target.loss, np.full(present.size, 1 / present.size))

    # A sample or a local search can miss what is plain from the sums.
    best = present[np.argmin(_means(fitted.experts, 1))]
    if scores.experts[best] < total:
        total, estimated = scores.experts[best], False
        weights = weights if exact else (np.arange(weights.size) == best) * 1.0
    if scores.stand_in < total:
        total, estimated = scores.stand_in, False
        weights = weights if exact else (scores.awake > 0) / present.size
    return Mix(float(total) / scored, weights, exact, estimated)
