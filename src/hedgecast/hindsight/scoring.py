"""The pass over the forecasts that makes `Scores`: in chunks that fit the cache, on several threads."""

import operator
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, reduce
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats, Ints, kernel
from hedgecast.engine import Rounds, Target
from hedgecast.engine.driver import cores
from hedgecast.errors import InputError
from hedgecast.hindsight.cells import Layout, round_losses
from hedgecast.hindsight.mixes import is_quadratic
from hedgecast.hindsight.sample import Sample, capacity
from hedgecast.hindsight.scores import Scores
from hedgecast.hindsight.significance import Origins, shift_for
from hedgecast.losses import Custom

CHUNK = 1 << 18  # forecasts scored at once
CHUNKS_PER_THREAD = 4  # fewer do not pay for starting one
GRAM_EXPERTS = 128  # with more, the products of all pairs cost more than learning does
NEVER = np.iinfo(np.int64).max
Sum = TypeVar("Sum")


def score(
    rounds: Rounds,
    target: Target,
    predictions: Floats,
    series: ArrayLike | None = None,
    threads: int | None = None,
) -> Scores:
    """The sums for these rounds. The arguments are those of `verdict`."""
    codes = np.asarray(rounds.stream if series is None else series)
    if codes.shape != rounds.outcomes.shape or codes.min(initial=0) < 0:
        raise InputError(f"Give one series code, 0 or more, for each of the {rounds.outcomes.size} rounds.")
    count, shift = int(codes.max(initial=-1)) + 1, shift_for(rounds.origin)
    return _spread(
        lambda span: _score(rounds, target, predictions, span, codes, count, shift), rounds, threads
    )


def mix_loss(
    rounds: Rounds, target: Target, predictions: Floats, weights: Floats, threads: int | None = None
) -> float:
    """The summed loss of a fixed mix, over the rounds that `score` scores."""

    def total(rows: slice) -> float:
        if rounds.confidence is None and not isinstance(target.loss, Custom):
            mixed, y = np.einsum("tki,i->tk", rounds.forecasts[rows], weights), rounds.outcomes[rows]
            if not np.isnan(mixed.sum() + predictions[rows].sum()):  # Nobody sleeps, so nothing is laid out.
                return float(round_losses(target, y, mixed)[target.loss.defined(y)].sum())
        chunks = _chunks(rounds, target, predictions, range(rows.start, rows.stop), median=False)
        return sum(c.layout.cells(target, c.outcomes).total(target.loss, weights) for c in chunks)

    return _spread(lambda span: sum(map(total, _slices(rounds, span))), rounds, threads)


def baselines(rounds: Rounds, target: Target) -> tuple[Floats, Floats]:
    """The plain mean's and the median's forecasts, each (T, K), as the verdict scores them."""
    pairs = [
        _layout(rounds, rows, np.arange(rows.stop - rows.start), median=True).baselines(target)
        for rows in _slices(rounds, range(rounds.outcomes.size))
    ]
    return np.concatenate([mean for mean, _ in pairs]), np.concatenate([median for _, median in pairs])


def central_intervals(target: Target) -> list[tuple[int, int]]:
    """The positions of each pair of levels a and 1 - a, narrowest first."""
    levels = target.levels if target.kind == "quantile" else ()
    position = {round(level, 9): k for k, level in enumerate(levels)}
    pairs = [(k, position.get(round(1 - level, 9), -1)) for k, level in enumerate(levels)]
    return [(low, high) for low, high in reversed(pairs) if low < high]


@dataclass(frozen=True)
class _Chunk:
    """The scored rounds among some consecutive ones."""

    rows: Ints | slice
    outcomes: Floats
    layout: Layout
    forecasts: tuple[Floats, Floats, Floats]  # ours, the mean, the median
    ours: Floats  # the loss of each round
    mean: Floats
    skipped: tuple[int, int, int]  # no outcome, loss undefined, nobody awake


def _spread(work: Callable[[range], Sum], rounds: Rounds, threads: int | None) -> Sum:
    total = rounds.outcomes.size
    count = min(threads or cores(), rounds.forecasts.size // (CHUNK * CHUNKS_PER_THREAD))
    if count <= 1:
        return work(range(total))
    spans = [range(total * i // count, total * (i + 1) // count) for i in range(count)]
    with ThreadPoolExecutor(count) as pool:
        return reduce(operator.add, pool.map(work, spans))


def _slices(rounds: Rounds, span: range) -> list[slice]:
    """At least one, so that no rounds give empty sums of the right shapes."""
    _, parts, experts = rounds.forecasts.shape
    step = max(CHUNK // max(experts, 8), 64, parts) // parts
    return [slice(start, min(start + step, span.stop)) for start in span[::step] or [span.start]]


def _layout(rounds: Rounds, rows: slice, chosen: Ints, median: bool) -> Layout:
    forecasts = rounds.forecasts[rows]
    if rounds.confidence is not None:
        forecasts = np.where(rounds.confidence[rows, None, :] > 0, forecasts, np.nan)
    return Layout.of(forecasts, chosen, median)


def _chunks(
    rounds: Rounds, target: Target, predictions: Floats, span: range, median: bool = True
) -> Iterator[_Chunk]:
    issued = predictions.reshape(rounds.outcomes.size, target.width)
    for rows in _slices(rounds, span):
        outcomes = rounds.outcomes[rows]
        chosen = np.flatnonzero(target.loss.defined(outcomes))
        missing, asleep = int(np.count_nonzero(np.isnan(outcomes))), 0
        while True:  # a second time only if some of the chosen rounds turn out not to be scored
            scored = rows if chosen.size == outcomes.size else chosen + rows.start
            y, ours = rounds.outcomes[scored], issued[scored]
            layout = _layout(rounds, rows, chosen, median)
            mean, middle = layout.baselines(target)
            nobody = np.isnan(mean)
            if nobody.any():
                ours = np.where(nobody, np.nan, ours)
            our_loss, mean_loss = round_losses(target, y, ours), round_losses(target, y, mean)
            if not np.isnan(our_loss).any():
                break
            silent = np.isnan(ours).all(axis=1)
            dropped = silent | (np.isnan(our_loss) & np.isnan(mean_loss))
            if not dropped.any():
                break
            chosen, asleep = chosen[~dropped], asleep + int(silent.sum())
        skipped = missing, outcomes.size - chosen.size - missing - asleep, asleep
        yield _Chunk(scored, y, layout, (ours, mean, middle), our_loss, mean_loss, skipped)


def _score(
    rounds: Rounds, target: Target, predictions: Floats, span: range, codes: Ints, count: int, shift: int
) -> Scores:
    loss, n = target.loss, rounds.forecasts.shape[2]
    origins = rounds.origin[span.start : span.stop]
    base, top = (int(origins.min()) >> shift, int(origins.max()) >> shift) if origins.size else (0, 0)
    times, sums = np.tile([NEVER, -NEVER], (top - base + 1, 1)), np.zeros((top - base + 1, 2))
    series, experts, awake = np.zeros((count, 3)), np.zeros(n), np.zeros(n, np.int64)
    low, high = np.array(central_intervals(target), np.int64).reshape(-1, 2).T
    intervals, skipped = np.zeros((low.size, 3), np.int64), np.zeros(3, np.int64)
    gram = np.zeros((n, n)) if is_quadratic(loss) and n <= GRAM_EXPERTS else None
    samples: list[Sample] = []
    crossed, median, stand_in = 0, 0.0, 0.0

    for chunk in _chunks(rounds, target, predictions, span):
        layout, y, (ours, mean, middle) = chunk.layout, chunk.outcomes, chunk.forecasts
        origin, known, code = (
            np.require(column[chunk.rows], np.int64, ["C", "W"])
            for column in (rounds.origin, rounds.known, codes)
        )
        _tally()(chunk.ours, chunk.mean, code, origin, known, shift, base, series, times, sums)
        skipped += chunk.skipped
        awake += layout.awake
        median += float(round_losses(target, y, middle).sum())
        stand_in += float((chunk.mean if mean is layout.mean else round_losses(target, y, layout.mean)).sum())
        if target.kind == "quantile":
            crossed += layout.crossed
            intervals[:, 0] += (ours[:, low] <= ours[:, high]).sum(axis=0)
            for column, quantiles in ((1, ours), (2, mean)):
                inside = (quantiles[:, low] <= y[:, None]) & (y[:, None] <= quantiles[:, high])
                intervals[:, column] += inside.sum(axis=0)

        cells = layout.cells(target, y)
        if gram is not None:
            errors = cells.errors(loss)
            gram += errors @ errors.T
            continue
        losses = cells.losses(loss, cells.forecasts)
        experts += cells.summed(losses)
        if target.width > 1:
            origin = origin.repeat(target.width)[~np.isnan(mean).reshape(-1)]
        room = capacity(loss, n)
        samples.append(Sample.of(cells, losses, origin, room, samples[0].threshold if samples else -1.0))
        if sum(sample.size.size for sample in samples) > 2 * room:
            samples = [Sample.merged(samples)]

    used = sums[:, 0] > 0
    return Scores(
        no_outcome=int(skipped[0]),
        undefined=int(skipped[1]),
        asleep=int(skipped[2]),
        crossed=crossed,
        median=median,
        stand_in=stand_in,
        experts=experts if gram is None else gram.diagonal().copy(),
        awake=awake,
        series=series,
        intervals=intervals,
        origins=Origins(shift, times[used, 0], times[used, 1], sums[used, 0], sums[used, 1]),
        gram=gram,
        sample=Sample.merged(samples) if samples else None,
    )


@cache
def _tally() -> Callable[..., None]:
    def tally(
        ours: Floats,
        mean: Floats,
        code: Ints,
        origin: Ints,
        known: Ints,
        shift: int,
        base: int,
        series: Floats,
        times: Ints,
        sums: Floats,
    ) -> None:
        for t in range(ours.size):
            series[code[t], 0] += 1.0
            series[code[t], 1] += ours[t]
            series[code[t], 2] += mean[t]
            slot = (origin[t] >> shift) - base
            times[slot, 0] = min(times[slot, 0], origin[t])
            times[slot, 1] = max(times[slot, 1], known[t])
            sums[slot, 0] += 1.0
            sums[slot, 1] += ours[t] - mean[t]

    return kernel(tally)
