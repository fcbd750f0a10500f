"""The one time loop. It knows no rule and no loss by name.

An event is `4 * index + kind`. FORECAST and LEARN name a round. CLOSE names a stream, and ends its
open batches; CERTIFY then adds up its certificates, and is only ever run on a copy.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, cast

from hedgecast.compiled import Floats, Ints, Parts, kernel, piece
from hedgecast.engine import layout as at
from hedgecast.engine.rounds import Codes, Kind
from hedgecast.engine.step import (
    CLOSE,
    CONTEXT,
    FORECAST,
    LEARN,
    LOSSES,
    OFFSETS,
    SHARES,
    WEIGHTS,
    C,
    Step,
    Turn,
    X,
    make_step,
    score,
)
from hedgecast.intrinsics import matrix, prefetch, row, vector
from hedgecast.losses import Loss
from hedgecast.rules.base import ALTERED, CONTEXT_SIZE, Advice, Node
from hedgecast.rules.shared import TIE, dot, fill, finite, scale

DONE = -1
HUGE = 1e150  # rules square the losses
AHEAD = 256  # cells to prefetch
FLAGS = ("convex", "probabilities", "quantile", "classes")  # what rules may ask of a loss

Loop = Callable[..., int]


def loop(nodes: tuple[Node, ...], loss: Loss, kind: Kind) -> Loop:
    """The compiled loop for these learners. Settings that are numbers do not cause a new compilation."""
    shape = tuple((type(node.rule), tuple(map(nodes.index, node.inputs))) for node in nodes)
    if (key := (shape, type(loss), kind)) not in _loops:
        classes = [base for item in (*nodes, loss) for base in type(getattr(item, "rule", item)).__mro__[:-1]]
        _loops[key] = kernel(_build(nodes, loss, kind), repr(key), [*classes, score, vector, dot, at.Layout])
    return _loops[key]


_loops: dict[Any, Loop] = {}


@functools.cache
def _compiled(loss: Any) -> Parts:
    methods = {name: piece(getattr(loss, name)) for name in ("value", "slope", "defined", "advice", "reach")}
    return Parts(**{flag: getattr(loss, flag) for flag in FLAGS}, **methods)


def _in_order(steps: list[Step]) -> Step:
    if len(steps) == 1:
        return piece(steps[0])
    first, second = _in_order(steps[: len(steps) // 2]), _in_order(steps[len(steps) // 2 :])

    def both(turn: Turn, y: float) -> float:
        return second(turn, first(turn, y))

    return piece(both)


def _build(nodes: tuple[Node, ...], chosen: Loss, kind: Kind) -> Loop:
    loss: Any = _compiled(cast(Any, type(chosen)))
    steps = [make_step(i, node, tuple(map(nodes.index, node.inputs)), loss) for i, node in enumerate(nodes)]
    learners: Any = Parts(step=_in_order(steps))
    count, composed = len(nodes), len(nodes) > 1
    point, quantile, classes, probabilities = (
        kind == "point",
        kind == "quantile",
        kind == "class",
        chosen.probabilities,
    )

    def run(
        events: Ints,
        forecasts: Floats,
        confidence: Floats,
        outcomes: Floats,
        streams: Codes,
        issued: Floats,
        notes: Floats,
        explained: Floats,
        pools: Codes,
        parameters: Floats,
        places: Ints,
        settings: Floats,
        memory: Floats,
        work: Floats,
    ) -> int:
        """Handle `events`. Returns DONE, or the position of one that met a number that is not finite."""
        parts, n = 1 if point else forecasts.shape[1], forecasts.shape[2]
        x, c, losses = row(work, X, n), row(work, C, n), row(work, LOSSES, n)
        context = row(work, CONTEXT, CONTEXT_SIZE)
        for position in range(events.size):
            event, index = events[position] & 3, events[position] >> 2
            t = index if event < CLOSE else 0
            stream = streams[t] if event < CLOSE else index
            pool = pools[stream]
            y = outcomes[t] if event == LEARN else 0.0
            if event == LEARN and not loss.defined(y):
                continue
            totals = vector(memory, pool * (at.TOTALS + 2 * n), at.TOTALS + 2 * n)
            table = matrix(forecasts, t * parts * n, parts, n)
            warm = (
                point
                and event == LEARN
                and position > 0
                and events[position - 1] == 4 * t + FORECAST
                and not context[ALTERED]
            )
            if not warm:  # a pool visits its rows in no order that the processor could foresee
                soon = events[min(position + 2 + AHEAD // (8 + parts * n), events.size - 1)] >> 2
                for cell in range(0, min(parts * n + 7, AHEAD), 8):
                    prefetch(forecasts, soon * parts * n + cell)
                prefetch(notes, soon * parts * (count + 1))
                prefetch(notes, soon * parts * (count + 1) + count)
                prefetch(issued, soon * parts)
                prefetch(outcomes, soon)
                prefetch(streams, soon)
            fresh = row(work, WEIGHTS + count, parts)
            for part in range(parts):
                now = Advice(x, c, losses, table, context, part, parameters[part])
                noted = vector(notes, (t * parts + part) * (count + 1), count + 1)
                awake = 1.0
                if event < CLOSE and not warm:
                    context[ALTERED] = 0.0
                    awake = _load(now, vector(confidence, t * n, n if confidence.size else 0), loss)
                elif event < CLOSE:
                    awake = fresh[0] == fresh[0]
                if not awake:
                    fresh[part] = math.nan
                    if event != FORECAST:
                        continue
                if event == LEARN:
                    ours = loss.value(y, issued[t, part], now.a)
                    if not score(now, y, loss) + abs(ours) < HUGE:
                        return position
                    _account(totals, now, ours)
                    nudged = issued[t, part] + math.copysign(TIE * issued[t, part], issued[t, part] - y)
                    change = abs(loss.value(y, nudged, now.a) - ours)
                    totals[at.NOISE] += change if change < HUGE else 0.0  # it may have left the domain
                    if composed:
                        totals[at.MEAN] += loss.value(y, _plain_mean(now), now.a)
                turn = Turn(
                    event if awake else CLOSE,
                    warm,
                    explained.size > 0,
                    stream,
                    pool,
                    now,
                    noted,
                    totals,
                    memory,
                    places,
                    settings,
                    work,
                )
                learners.step(turn, y)
                if event == FORECAST and awake:
                    z, noted[count] = noted[count - 1], totals[at.CLOCK]
                    if not (finite(z) and finite(work[OFFSETS, count - 1])):
                        return position
                    fresh[part] = min(max(z, 0.0), 1.0) if probabilities else z
                    if explained.size:
                        _explain(places, work, vector(explained, (t * parts + part) * (n + 1), n + 1))
            if event == FORECAST:
                if quantile:
                    _sort(fresh)
                if classes:
                    _normalise(fresh)
                for part in range(parts):
                    if math.isnan(issued[t, part]):  # a forecast once issued stays, even when relearning
                        issued[t, part] = fresh[part]
                        if explained.size:
                            explained[t, part, n] += fresh[part] - notes[t, part, count - 1]
        return DONE

    return run


@piece
def _load(now: Advice, confidence: Floats, loss: Any) -> float:
    """Fill in the forecasts and confidences, and return whether anyone is awake."""
    awake = 0.0
    for i in range(now.x.size):
        given = now.table[now.part, i]
        now.x[i] = loss.advice(given) if given == given else 0.0
        now.c[i] = 1.0 if given == given else 0.0
        awake += now.c[i]
    if confidence.size:
        awake = dot(now.c, confidence)
        for i in range(confidence.size):
            now.c[i] *= confidence[i]
    return awake


@piece
def _account(totals: Floats, now: Advice, ours: float) -> None:
    n = now.x.size
    regret, awake = vector(totals, at.TOTALS + at.REGRET * n, n), vector(totals, at.TOTALS + at.AWAKE * n, n)
    totals[at.OURS] += ours
    for i in range(n):
        regret[i] += now.c[i] * (ours - now.losses[i])
        awake[i] += now.c[i]


@piece
def _plain_mean(now: Advice) -> float:
    total, awake = 0.0, 0.0
    for i in range(now.x.size):
        total += now.x[i] if now.c[i] > 0.0 else 0.0
        awake += 1.0 if now.c[i] > 0.0 else 0.0
    return total / awake


@piece
def _explain(places: Ints, work: Floats, out: Floats) -> None:
    """Set `out` to the effective weight of each expert, then the offset, by passing shares down."""
    count, n = places.shape[0], out.size - 1
    shares = row(work, SHARES, count)
    fill(out, 0.0)
    fill(shares, 0.0)
    shares[count - 1] = 1.0
    for node in range(count - 1, -1, -1):
        out[n] += shares[node] * work[OFFSETS, node]
        for j in range(places[node, at.INPUTS]):
            shares[places[node, at.FIRST_INPUT + j]] += shares[node] * work[WEIGHTS + node, j]
        if places[node, at.INPUTS] == 0:
            w, share = row(work, WEIGHTS + node, n), shares[node]
            for i in range(n):
                out[i] += share * w[i]


@piece
def _sort(quantiles: Floats) -> None:
    """Insertion sort, as they are nearly in order. Levels with no forecast keep their NaN."""
    for k in range(1, quantiles.size):
        value, hole = quantiles[k], k
        for j in range(k - 1, -1, -1):
            if quantiles[j] > value:
                quantiles[hole], hole = quantiles[j], j
            elif quantiles[j] == quantiles[j]:
                break
        quantiles[hole] = value


@piece
def _normalise(probabilities: Floats) -> None:
    total = 0.0
    for k in range(probabilities.size):
        total += probabilities[k]
    if total == 0.0:  # the median of experts that are each sure of a different class
        fill(probabilities, 1.0 / probabilities.size)
    else:
        scale(probabilities, 1.0 / total)
