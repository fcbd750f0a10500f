"""The pass over the forecasts that makes `Scores`: in chunks that fit the cache, on several threads."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.engine import Rounds, Target
from hedgecast.engine.driver import cores
from hedgecast.errors import InputError
from hedgecast.hindsight import blas, skill
from hedgecast.hindsight.cells import Block, Cells, round_losses
from hedgecast.hindsight.coverage import interval_sums, sides
from hedgecast.hindsight.guarded import Guarded
from hedgecast.hindsight.matchups import Tally
from hedgecast.hindsight.measures import capped, error_sums, summed
from hedgecast.hindsight.mixes import is_quadratic
from hedgecast.hindsight.sample import Sample, capacity
from hedgecast.hindsight.scores import FORECASTS, Scores
from hedgecast.hindsight.significance import shift_for
from hedgecast.losses import Custom, Log

CHUNK = 1 << 18  # forecasts scored at once
CHUNKS_PER_THREAD = 4  # fewer do not pay for starting one
GRAM_EXPERTS = 128  # with more, the products of all pairs cost more than learning does
Sum = TypeVar("Sum")


def score(
    rounds: Rounds,
    target: Target,
    predictions: Floats,
    series: ArrayLike | None = None,
    threads: int | None = None,
    set_aside: Guarded | None = None,
) -> Scores:
    """The sums for these rounds. The arguments are those of `verdict`.

    Quantiles with no experts behind them have only their intervals scored, against any `rounds.reference`.
    """
    codes = np.asarray(rounds.stream if series is None else series)
    if codes.shape != rounds.outcomes.shape or codes.min(initial=0) < 0:
        raise InputError(f"Give one series code, 0 or more, for each of the {rounds.outcomes.size} rounds.")
    count, shift = int(codes.max(initial=-1)) + 1, shift_for(rounds.origin)
    if not rounds.forecasts.shape[2]:
        given = rounds.outcomes, predictions, rounds.reference, rounds.weight, rounds.horizon
        return replace(_nothing(rounds, target, predictions, count), intervals=interval_sums(target, *given))

    def scored(rounds: Rounds, predictions: Floats, codes: Ints) -> Scores:
        return _spread(
            lambda span: _score(rounds, target, predictions, span, codes, count, shift), rounds, threads
        )

    rows = set_aside.rows if set_aside else np.empty(0, np.int64)
    rows = rows[~np.isnan(rounds.outcomes[rows])]
    if set_aside is None or not rows.size:
        return scored(rounds, predictions, codes)
    # The rounds that no guard touched are scored once, and the few others with and without those cells.
    outcomes = rounds.outcomes.copy()
    outcomes[rows] = np.nan
    common = scored(replace(rounds, outcomes=outcomes), predictions, codes)
    common = replace(common, no_outcome=common.no_outcome - rows.size)
    some, masks = among(rounds, rows), set_aside.among(rows)
    whole, rest = (
        common + scored(one, predictions[rows], codes[rows]) for one in (some, masks.removed_from(some))
    )
    return replace(whole, set_aside=np.array([masks.forecasts.sum(), masks.outcomes.sum()]), rest=rest)


def crossings(rounds: Rounds, target: Target, predictions: Floats) -> Scores:
    """Sums that hold only how many of the experts' forecasts crossed."""
    chunks = _chunks(rounds, target, predictions, range(rounds.outcomes.size), median=False)
    return replace(_nothing(rounds, target, predictions, 0), crossed=sum(c.block.crossed for c in chunks))


def _nothing(rounds: Rounds, target: Target, predictions: Floats, series: int) -> Scores:
    """The sums over no rounds."""
    none = replace(rounds, forecasts=np.empty((0, target.width, 1)), reference=None, backtest=None)
    return _score(
        none, target, predictions, range(0), np.empty(0, np.int64), series, shift_for(rounds.origin)
    )


def among(rounds: Rounds, rows: Ints | slice) -> Rounds:
    """Some of the rounds, to be scored."""
    columns: dict[str, Any] = {
        name: column[rows]
        for name, column in vars(rounds).items()
        if isinstance(column, np.ndarray) and name != "pool"
    }
    return replace(rounds, **columns, versions=None)


def mix_loss(
    rounds: Rounds, target: Target, predictions: Floats, weights: Floats, threads: int | None = None
) -> float:
    """The summed loss of a fixed mix, over the rounds that `score` scores."""

    def total(rows: slice) -> float:
        if rounds.confidence is None and rounds.weight is None and not isinstance(target.loss, Custom):
            mixed, y = np.einsum("tki,i->tk", rounds.forecasts[rows], weights), rounds.outcomes[rows]
            if not np.isnan(mixed.sum() + predictions[rows].sum()):  # Then no sleeper needs a stand-in.
                return float(round_losses(target, y, mixed)[target.loss.defined(y)].sum())
        chunks = _chunks(rounds, target, predictions, range(rows.start, rows.stop), median=False)
        return sum(c.block.cells(target, c.outcomes, c.weight).total(target.loss, weights) for c in chunks)

    return _spread(lambda span: sum(map(total, _slices(rounds, span))), rounds, threads)


def baselines(rounds: Rounds, target: Target, median: bool = True) -> tuple[Floats, Floats]:
    """The plain mean's and the median's forecasts, each (T, K), as the verdict scores them."""
    rounds = _as_issued(rounds)
    pairs = [
        _block(rounds, rows, np.arange(rows.stop - rows.start), median).baselines(target)
        for rows in _slices(rounds, range(rounds.outcomes.size))
    ]
    return np.concatenate([mean for mean, _ in pairs]), np.concatenate([middle for _, middle in pairs])


def plain_mean(rounds: Rounds, target: Target) -> Floats:
    """The first of the `baselines`, without the cost of the second."""
    return baselines(rounds, target, median=False)[0]


@dataclass(frozen=True)
class _Chunk:
    """The scored rounds among some consecutive ones."""

    rows: Ints | slice
    outcomes: Floats
    weight: Floats | None
    block: Block
    forecasts: tuple[Floats, Floats, Floats]  # ours, the mean, the median
    ours: Floats  # the loss of each round
    mean: Floats
    skipped: tuple[int, int, int]  # no outcome, loss undefined, nobody awake


def _spread(work: Callable[[range], Sum], rounds: Rounds, threads: int | None) -> Sum:
    total = rounds.outcomes.size
    count = min(threads or cores(), rounds.forecasts.size // (CHUNK * CHUNKS_PER_THREAD))
    with blas.one_thread(rounds.forecasts.size):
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


def _weight(rounds: Rounds, rows: Ints | slice) -> Floats | None:
    return None if rounds.weight is None else rounds.weight[rows]


def _as_issued(rounds: Rounds) -> Rounds:
    """The rounds with only the forecasts that were there when ours was issued."""
    if rounds.backtest is None or not rounds.backtest.any():
        return rounds
    return replace(rounds, forecasts=np.where(rounds.backtest[:, None, :], np.nan, rounds.forecasts))


def _block(rounds: Rounds, rows: slice, chosen: Ints, median: bool) -> Block:
    forecasts = rounds.forecasts[rows]
    if rounds.confidence is not None:
        forecasts = np.where(rounds.confidence[rows, None, :] > 0, forecasts, np.nan)
    return Block.of(forecasts, chosen, median)


def _chunks(
    rounds: Rounds, target: Target, predictions: Floats, span: range, median: bool = True
) -> Iterator[_Chunk]:
    issued, then = predictions.reshape(rounds.outcomes.size, target.width), _as_issued(rounds)
    for rows in _slices(rounds, span):
        outcomes = rounds.outcomes[rows]
        chosen = np.flatnonzero(target.loss.defined(outcomes))
        missing, asleep = int(np.count_nonzero(np.isnan(outcomes))), 0
        while True:  # a second time only if some of the chosen rounds turn out not to be scored
            scored = rows if chosen.size == outcomes.size else chosen + rows.start
            y, ours = rounds.outcomes[scored], issued[scored]
            block = _block(rounds, rows, chosen, median)
            mean, middle = (block if then is rounds else _block(then, rows, chosen, median)).baselines(target)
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
        yield _Chunk(
            scored, y, _weight(rounds, scored), block, (ours, mean, middle), our_loss, mean_loss, skipped
        )


def _score(
    rounds: Rounds, target: Target, predictions: Floats, span: range, codes: Ints, count: int, shift: int
) -> Scores:
    loss, n = target.loss, rounds.forecasts.shape[2]
    reference = rounds.reference
    origins = rounds.origin[span.start : span.stop]
    against_mean = Tally(count, origins, shift)
    against_reference = None if reference is None else Tally(count, origins, shift)
    sums: dict[str, Any] = defaultdict(int)  # the fields of `Scores` that are plain sums over the chunks
    gram = np.zeros((n, n)) if is_quadratic(loss) and n <= GRAM_EXPERTS else None
    pairs: Floats | None = np.zeros((n, 1))
    samples: list[Sample] = []

    for chunk in _chunks(rounds, target, predictions, span):
        block, y, weight, forecasts = chunk.block, chunk.outcomes, chunk.weight, list(chunk.forecasts)
        keys = codes[chunk.rows], rounds.origin[chunk.rows], rounds.known[chunk.rows]
        against_mean.add(chunk.ours, chunk.mean, weight, *keys)
        if reference is not None and against_reference:
            filled, theirs, given = _reference(target, chunk, reference[chunk.rows])
            forecasts.append(filled)
            sums["reference"] += summed(theirs, weight)
            shared = None if weight is None else weight[given]
            against_reference.add(chunk.ours[given], theirs[given], shared, *(key[given] for key in keys))
        horizon = None if rounds.horizon is None else rounds.horizon[chunk.rows]
        for name, value in _plain_sums(target, chunk, forecasts, horizon).items():
            sums[name] = sums[name] + value

        cells, losses = block.cells(target, y, weight), None
        if gram is not None:
            errors = cells.errors(loss) if weight is None else cells.errors(loss) * np.sqrt(cells.share)
            products = errors @ errors.T
            gram, totals = gram + products, products.diagonal()
        else:
            losses = cells.losses(loss, cells.forecasts)
            totals, origin = cells.summed(losses), keys[1].astype(np.int64, copy=False)
            if target.width > 1:
                origin = origin.repeat(target.width)[~np.isnan(block.mean).reshape(-1)]
            room = capacity(loss, n)
            samples.append(Sample.of(cells, losses, origin, room, samples[0].threshold if samples else -1.0))
            if sum(sample.size.size for sample in samples) > 2 * room:
                samples = [Sample.merged(samples)]
        sums["experts"] = sums["experts"] + totals
        if pairs is not None and (block.awake == y.size).all():
            pairs = pairs + totals[:, None]
        elif pairs is not None:
            pairs = pairs + _pairs(rounds, target, chunk, cells, losses) if n <= skill.MOST_EXPERTS else None

    return Scores(
        **{"reference": 0.0, **sums},
        against_mean=against_mean.matchup(),
        against_reference=against_reference.matchup() if against_reference else None,
        pairs=pairs,
        set_aside=np.zeros(2, np.int64),
        gram=gram,
        sample=Sample.merged(samples) if samples else None,
    )


def _reference(target: Target, chunk: _Chunk, reference: Floats) -> tuple[Floats, Floats, Mask]:
    """The reference with the mean standing in for it, its losses, and the rounds that it forecast in full."""
    mean = chunk.forecasts[1]
    reference = reference.reshape(mean.shape)
    given = np.asarray((np.isnan(mean) | ~np.isnan(reference)).all(axis=1))
    filled = np.where(given[:, None] & ~np.isnan(mean), reference, mean)
    return filled, round_losses(target, chunk.outcomes, filled), given


def _plain_sums(
    target: Target, chunk: _Chunk, forecasts: list[Floats], horizon: Ints | None
) -> dict[str, Any]:
    """One chunk's share of some fields of `Scores`. `forecasts` are the first three or all of FORECASTS."""
    block, y, weight, (ours, mean, median) = chunk.block, chunk.outcomes, chunk.weight, chunk.forecasts
    errors, caps = np.zeros((len(FORECASTS), 5)), np.zeros(len(FORECASTS) + block.awake.size, np.int64)
    errors[: len(forecasts)] = error_sums(target, y, forecasts, weight)
    if isinstance(target.loss, Log):
        caps[: len(forecasts)] = capped(target, y, np.array(forecasts)).sum(axis=1)
        experts = block.filled.reshape(block.awake.size, *mean.shape)
        caps[len(FORECASTS) :] = capped(target, y, experts).sum(axis=1)

    return {
        **dict(zip(("no_outcome", "undefined", "asleep"), chunk.skipped, strict=True)),
        "crossed": block.crossed if target.kind == "quantile" else 0,
        "median": summed(round_losses(target, y, median), weight),
        "stand_in": summed(chunk.mean if mean is block.mean else round_losses(target, y, block.mean), weight),
        "errors": errors,
        "capped": caps[: len(FORECASTS)],
        "experts_capped": caps[len(FORECASTS) :],
        "awake": block.awake,
        "intervals": interval_sums(target, y, ours, mean, weight, horizon),
        "sides": sides(target, y, ours),
    }


def _pairs(rounds: Rounds, target: Target, chunk: _Chunk, cells: Cells, losses: Floats | None) -> Floats:
    """The chunk's `pair_sums`. `losses` are the experts' in each cell, if they have been worked out."""
    present = np.asarray(~np.isnan(rounds.forecasts[chunk.rows]).all(axis=1))
    if rounds.confidence is not None:
        present &= rounds.confidence[chunk.rows] > 0
    if losses is None:
        losses = cells.losses(target.loss, cells.forecasts)
    losses = losses * cells.share
    if losses.shape[1] != len(present):  # A round has several cells.
        sizes = np.count_nonzero(~np.isnan(chunk.block.mean), axis=1)
        losses = np.add.reduceat(losses, sizes.cumsum() - sizes, axis=1)
    return skill.pair_sums(losses, present.T)
