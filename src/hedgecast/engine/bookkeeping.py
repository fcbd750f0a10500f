"""What the loop does around the learners: read a round, keep the books, finish and explain a forecast."""

import math
from typing import Any

from hedgecast.compiled import Floats, Ints, piece
from hedgecast.compiled.intrinsics import prefetch
from hedgecast.compiled.state import LINE
from hedgecast.engine.layout import (
    FIRST_INPUT,
    INPUTS,
    LEARNERS,
    NO_TERMS,
    PER_SERIES,
    PER_STREAM,
    SERIES,
    SERIES_HEAD,
    Books,
    blocks,
    sizes,
)
from hedgecast.rules.arithmetic import TIE, fill, scale
from hedgecast.rules.base import Advice, score

HUGE = 1e150  # Rules square the losses.


@piece
def prefetch_series(places: Ints, memory: Floats, stream: int, matrices: bool) -> None:
    """Start loading a series' state. The matrices make up most of it, and a forecast seldom needs them."""
    for index in range(places.shape[0] - 1):
        place = places[index]
        for cell in range(0, place[PER_SERIES if matrices else SERIES_HEAD], LINE):
            prefetch(memory, place[SERIES] + stream * place[PER_SERIES] + cell)
        for cell in range(0, place[PER_STREAM], LINE):
            prefetch(memory, place[LEARNERS] + stream * place[PER_STREAM] + cell)


@piece
def load(now: Advice, confidence: Floats, t: int, loss: Any) -> bool:
    """Fill in the forecasts and confidences, and return whether anyone is awake."""
    awake, now.context.altered = 0.0, 0.0
    for i in range(now.x.size):
        given = now.table[now.part, i]
        now.x[i] = loss.advice(given) if given == given else 0.0
        now.c[i] = (confidence[t, i] if confidence.size else 1.0) if given == given else 0.0
        awake += now.c[i]
    return awake > 0.0


@piece
def account(books: Books, now: Advice, y: float, issued: float, against_mean: bool, loss: Any) -> bool:
    """Score the experts and the issued forecast, if any. If a loss is too large, change nothing and return False."""
    n, known = now.x.size, issued == issued
    ours = now.weight * loss.value(y, issued, now.a) if known else 0.0
    if not score(now, y, loss) + abs(ours) < HUGE:
        return False
    books.our_loss = ours if known else math.nan
    if not known:
        return True
    regret, awake = books.regret, books.awake
    for i in range(n):
        regret[i] += now.c[i] * (ours - now.losses[i])
    if books.seen < n:
        seen = 0.0
        for i in range(n):
            awake[i] = 1.0 if now.c[i] > 0.0 else awake[i]
            seen += awake[i]
        books.seen = seen
    noise = abs(now.weight * loss.value(y, issued + math.copysign(TIE * issued, issued - y), now.a) - ours)
    books.loss += ours
    books.noise += noise if noise < HUGE else 0.0  # The nudge may have left the loss's domain.
    if against_mean:
        books.plain_loss += now.weight * loss.value(y, _plain_mean(now), now.a)
    return True


@piece
def _plain_mean(now: Advice) -> float:
    total, awake = 0.0, 0.0
    for i in range(now.x.size):
        total += now.x[i] if now.c[i] > 0.0 else 0.0
        awake += 1.0 if now.c[i] > 0.0 else 0.0
    return total / awake


@piece
def mark_set_aside(now: Advice, confidence: Floats, t: int, marks: Any) -> None:
    """Mark the experts who gave a forecast, and whom a guard put to sleep."""
    for i in range(now.c.size):
        given = now.table[now.part, i]
        if given == given and now.c[i] == 0.0 and (confidence[t, i] > 0.0 if confidence.size else True):
            marks[i] = True


@piece
def explain(places: Ints, arrays: tuple[Floats, ...], views: Any, n: int, out: Floats) -> None:
    """Set `out` to the effective weight of each of n experts, then the offset, then any named parts of it.

    Each node passes its share of the forecast down to its inputs, in proportion to its weights.
    """
    count = places.shape[0] - 1
    fill(out, 0.0)
    for index in range(count):
        node(places[index], arrays, views, n)._share = 1.0 if index == count - 1 else 0.0
    for index in range(count - 1, -1, -1):
        place = places[index]
        mixer = node(place, arrays, views, n)
        share, w = mixer._share, mixer._w
        out[n] += share * mixer._offset
        for j in range(out.size - n - 1):
            out[n + 1 + j] += share * mixer.offsets[j]
        for j in range(place[INPUTS]):
            node(places[place[FIRST_INPUT + j]], arrays, views, n)._share += share * w[j]
        if place[INPUTS] == 0:
            for i in range(n):
                out[i] += share * w[i]


@piece
def node(place: Ints, arrays: tuple[Floats, ...], views: Any, experts: int) -> Any:
    """How the node at `place` made the latest forecast."""
    return views.weighing(blocks(place, 0, 0, 0, arrays), sizes(place, place[INPUTS] or experts, NO_TERMS))


@piece
def sort(quantiles: Floats) -> None:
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
def normalise(probabilities: Floats) -> None:
    total = 0.0
    for k in range(probabilities.size):
        total += probabilities[k]
    if total == 0.0:  # the median of experts that are each sure of a different class
        fill(probabilities, 1.0 / probabilities.size)
    else:
        scale(probabilities, 1.0 / total)
