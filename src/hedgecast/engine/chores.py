"""What the loop does around the learners: read a round, keep the books, finish and explain a forecast."""

import math
from typing import Any

from hedgecast.compiled import Floats, Ints, piece
from hedgecast.engine import layout as at
from hedgecast.engine.step import OFFSETS, SHARES, WEIGHTS, score
from hedgecast.intrinsics import row, vector
from hedgecast.rules.base import ALTERED, OUR_LOSS, Advice
from hedgecast.rules.shared import TIE, fill, scale

HUGE = 1e150  # rules square the losses


@piece
def load(now: Advice, confidence: Floats, t: int, loss: Any) -> bool:
    """Fill in the forecasts and confidences, and return whether anyone is awake."""
    awake, now.context[ALTERED] = 0.0, 0.0
    for i in range(now.x.size):
        given = now.table[now.part, i]
        now.x[i] = loss.advice(given) if given == given else 0.0
        now.c[i] = (confidence[t, i] if confidence.size else 1.0) if given == given else 0.0
        awake += now.c[i]
    return awake > 0.0


@piece
def account(totals: Floats, now: Advice, y: float, issued: float, against_mean: bool, loss: Any) -> bool:
    """Score the issued forecast and the experts. If a loss is too large, change nothing and return False."""
    n, ours = now.x.size, loss.value(y, issued, now.a)
    if not score(now, y, loss) + abs(ours) < HUGE:
        return False
    regret, awake = vector(totals, at.TOTALS + at.REGRET * n, n), vector(totals, at.TOTALS + at.AWAKE * n, n)
    for i in range(n):
        regret[i] += now.c[i] * (ours - now.losses[i])
    if totals[at.SEEN] < n:
        seen = 0.0
        for i in range(n):
            awake[i] = 1.0 if now.c[i] > 0.0 else awake[i]
            seen += awake[i]
        totals[at.SEEN] = seen
    noise = abs(loss.value(y, issued + math.copysign(TIE * issued, issued - y), now.a) - ours)
    now.context[OUR_LOSS] = ours
    totals[at.OURS] += ours
    totals[at.NOISE] += noise if noise < HUGE else 0.0  # the nudge may have left the domain
    if against_mean:
        totals[at.MEAN] += loss.value(y, _plain_mean(now), now.a)
    return True


@piece
def _plain_mean(now: Advice) -> float:
    total, awake = 0.0, 0.0
    for i in range(now.x.size):
        total += now.x[i] if now.c[i] > 0.0 else 0.0
        awake += 1.0 if now.c[i] > 0.0 else 0.0
    return total / awake


@piece
def explain(places: Ints, work: Floats, out: Floats) -> None:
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
