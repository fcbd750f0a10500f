"""The verdict: our loss beside the mean, the median and the best in hindsight, on the same rounds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats, Ints
from hedgecast.engine import Rounds, Target
from hedgecast.hindsight import blas, coverage
from hedgecast.hindsight.guarded import Guarded
from hedgecast.hindsight.matchups import Comparison, Series, means
from hedgecast.hindsight.measures import Metrics
from hedgecast.hindsight.mixes import convex_from_gram, good_convex
from hedgecast.hindsight.scores import FORECASTS, Scores
from hedgecast.hindsight.scoring import mix_loss, score
from hedgecast.hindsight.significance import Chance
from hedgecast.hindsight.skill import skill_from_pairs


@dataclass(frozen=True)
class Mix:
    """The best fixed convex mix that was found."""

    loss: float
    weights: Floats  # (N,)
    exact: bool  # proved the best on all scored rounds; otherwise the best may be a little lower
    estimated: bool = False  # even `loss` comes from a sample: `finish` had no way to rescore


@dataclass(frozen=True)
class Quantiles:
    # The weighted interval score is twice the mean pinball loss. It is None unless the levels form intervals.
    interval_score: float | None
    mean_interval_score: float | None  # the plain mean's, if it has all the intervals
    intervals: tuple[coverage.Interval, ...]  # narrowest first
    crossed: int  # experts' forecasts, one to an expert and scored round, whose quantiles cross


@dataclass(frozen=True)
class Verdict:
    """Every loss is a mean per scored round: NaN if there is none, infinite outside the loss's domain."""

    scored: int
    no_outcome: int
    undefined: int  # the loss has no value at the outcome
    asleep: int  # nobody was awake
    with_mean: Comparison
    with_reference: Comparison | None  # on the rounds that the reference forecast
    median: float
    reference: float | None  # with the mean of the awake standing in where it has no forecast
    metrics: dict[str, Metrics]  # for "combined", "mean", "median" and "reference", where they have a point
    capped: dict[str, int]  # for those of the same four whose log loss was capped: in how many rounds
    experts: Floats  # (N,), with the mean of the awake standing in for a sleeper
    experts_capped: Ints  # (N,)
    skill: Floats  # (N,) pairwise relative skill
    awake: Ints  # (N,) scored rounds in which the expert forecast
    best_expert: int | None  # its position; never one who slept throughout
    best_mix: Mix | None
    quantiles: Quantiles | None
    rest: "Verdict | None"  # without the cells that a guard set aside, if there are any

    @property
    def cleaned(self) -> "Verdict":
        """The verdict that is told first: without the cells that were set aside, if that leaves any round."""
        return self.rest if self.rest and self.rest.scored else self

    @property
    def combined(self) -> float:
        return self.with_mean.combined

    @property
    def mean(self) -> float:
        return self.with_mean.rival

    @property
    def series(self) -> Series:
        return self.with_mean.series

    @property
    def chance(self) -> Chance | None:
        return self.with_mean.chance

    @property
    def best_expert_loss(self) -> float:
        return math.nan if self.best_expert is None else float(self.experts[self.best_expert])

    @property
    def coverage(self) -> Floats:
        """The share of the scored rounds in which each expert forecast."""
        return self.awake / max(self.scored, 1)

    @property
    def against_mean(self) -> Literal["won", "lost", "tied"]:
        return self.with_mean.result


def verdict(
    rounds: Rounds,
    target: Target,
    predictions: Floats,
    series: ArrayLike | None = None,
    threads: int | None = None,
    set_aside: Guarded | None = None,
) -> Verdict:
    """Judge `predictions` (T, K). `series` holds a code from 0 for each round, by default its stream.

    The verdict's `rest` is without the cells that were `set_aside`.
    """
    scores = score(rounds, target, predictions, series, threads, set_aside)
    return finish(scores, target, lambda weights: mix_loss(rounds, target, predictions, weights, threads))


def finish(scores: Scores, target: Target, rescore: Callable[[Floats], float] | None = None) -> Verdict:
    """Turn sums into a verdict.

    If the best mix had to be fitted to a sample, `rescore(weights)` is called once for its summed
    loss on all rounds: add up `mix_loss` over the parts. Without it, that loss is estimated.
    """
    weight = float(scores.against_mean.series[:, 1].sum())
    with_mean, reference = scores.against_mean.compared(), scores.against_reference
    median, referred = means(np.array([scores.median, scores.reference]), weight).tolist()
    experts, present = means(scores.experts, weight), np.flatnonzero(scores.awake)
    metrics = {name: Metrics.of(sums) for name, sums in zip(FORECASTS, scores.errors, strict=True)}
    return Verdict(
        scored=scores.scored,
        no_outcome=scores.no_outcome,
        undefined=scores.undefined,
        asleep=scores.asleep,
        with_mean=with_mean,
        with_reference=reference.compared() if reference else None,
        median=median,
        reference=referred if reference else None,
        metrics={name: found for name, found in metrics.items() if found},
        capped={name: n for name, n in zip(FORECASTS, scores.capped.tolist(), strict=True) if n},
        experts=experts,
        experts_capped=scores.experts_capped,
        skill=skill_from_pairs(scores.pairs, scores.awake > 0),
        awake=scores.awake,
        best_expert=int(present[experts[present].argmin()]) if weight else None,
        best_mix=_best_mix(scores, target, weight, rescore) if weight else None,
        quantiles=quantiles(scores, target) if target.kind == "quantile" else None,
        rest=finish(scores.rest, target) if scores.rest else None,
    )


def quantiles(scores: Scores, target: Target) -> Quantiles:
    """The verdict on intervals, which needs no best mix."""
    ends, levels = coverage.central_intervals(target.levels), target.levels
    intervals = coverage.intervals(target, scores.intervals)
    if intervals and not scores.scored:  # Nothing but the intervals was scored.
        return Quantiles(*coverage.interval_scores(scores.intervals), intervals, 0)
    if ends and 2 * len(ends) + (0.5 in levels) == len(levels):
        ours, mean = scores.against_mean.losses
        return Quantiles(2 * ours, 2 * mean, intervals, scores.crossed)
    return Quantiles(None, None, intervals, scores.crossed)


def _best_mix(
    scores: Scores, target: Target, weight: float, rescore: Callable[[Floats], float] | None
) -> Mix:
    # An expert who never woke is the mean of the others, so leaving it out loses nothing.
    present = np.flatnonzero(scores.awake)
    fitted = scores if scores.awake.all() else scores.renumbered(present)
    weights, estimated = np.zeros(scores.awake.size), False
    if fitted.sample is None:
        assert fitted.gram is not None
        with blas.one_thread(fitted.gram.size):
            share, exact = convex_from_gram(fitted.gram)
        weights[present], used = share, share > 0
        total = max(float(share[used] @ fitted.gram[np.ix_(used, used)] @ share[used]), 0.0)
    else:
        cells = fitted.sample.weighted()
        with blas.one_thread(cells.forecasts.size):
            weights[present], exact = good_convex(cells, target.loss)
        total = cells.total(target.loss, weights[present])
        if not fitted.sample.complete:
            exact, estimated = False, rescore is None
            if rescore:
                total = rescore(weights)
            else:  # the sample errs alike on the mean, whose loss is known
                total += scores.stand_in - cells.total(target.loss, np.full(present.size, 1 / present.size))

    # A sample or a local search can miss what is plain from the sums.
    best = present[np.argmin(means(fitted.experts, 1))]
    if scores.experts[best] < total:
        total, estimated = scores.experts[best], False
        weights = weights if exact else (np.arange(weights.size) == best) * 1.0
    if scores.stand_in < total:
        total, estimated = scores.stand_in, False
        weights = weights if exact else (scores.awake > 0) / present.size
    return Mix(float(total) / weight, weights, exact, estimated)
