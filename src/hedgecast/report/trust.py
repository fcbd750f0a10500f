"""The experts' weights, summed over periods or averaged over series, and the colours that follow from them."""

import functools
from typing import Any, NamedTuple

import numpy as np

from hedgecast.compiled import Cost, Floats, Ints, kernel
from hedgecast.engine.learner import readable
from hedgecast.report.style import OTHERS, PALETTE
from hedgecast.tracks import Track


class Trust(NamedTuple):
    """Sums by period, over the rounds that have a forecast. A round's weights are averaged over its parts."""

    rounds: Floats  # (P,)
    weights: Floats  # (P, N)
    awake: Floats  # (P, N)
    shares: Floats  # (P, N), weight times forecast, in the part that stands for the round
    centred: Floats  # (P,), the rounds that `shares` is summed over
    offsets: Floats  # (P,)

    @classmethod
    def of(cls, track: Track, rows: Ints, periods: Ints, centres: Ints) -> "Trust":
        """For each of the `rows`, `periods` has its period, and `centres` the part that stands for it, or -1."""
        run, size, experts = track.explained, int(periods.max(initial=-1)) + 1, len(track.panel.experts)
        sums = cls(*(np.zeros((size, *shape)) for shape in [(), *[(experts,)] * 3, (), ()]))
        places = (readable(array, np.int64) for array in (rows, periods, centres))
        given = (readable(array, np.float64) for array in (track.panel.rounds.forecasts, track.predictions))
        _adder()(*places, *given, run.weights, run.offsets, *sums)
        return sums

    def colours(self, first: list[int | None]) -> dict[int, str]:
        """The experts who have a colour, most trusted first. Of many, those in `first` get one in any case."""
        order = np.argsort(-np.abs(self.weights).sum(0), kind="stable").tolist()
        if len(order) > len(PALETTE) + 1:
            named = [expert for expert in dict.fromkeys(first + order) if expert is not None][: len(PALETTE)]
            order = [expert for expert in order if expert in named]
        return dict(zip(order, (*PALETTE, OTHERS), strict=False))


@functools.cache
def _adder() -> Any:
    def microseconds(rows: Ints, periods: Ints, centres: Ints, forecasts: Floats, *_: Any) -> float:
        return 1.0 * rows.size * forecasts[0].size

    return kernel(_add, cost=Cost(microseconds))


def _add(
    rows: Ints,
    periods: Ints,
    centres: Ints,
    forecasts: Floats,
    ours: Floats,
    given: Floats,
    offset: Floats,
    rounds: Floats,
    weights: Floats,
    awake: Floats,
    shares: Floats,
    centred: Floats,
    offsets: Floats,
) -> None:
    for m in range(rows.size):
        t, period, centre, parts = rows[m], periods[m], centres[m], 0
        for k in range(ours.shape[1]):
            parts += ours[t, k] == ours[t, k]
        if not parts:
            continue
        rounds[period] += 1.0
        is_centred = centre >= 0 and ours[t, centre] == ours[t, centre]
        if is_centred:
            centred[period] += 1.0
            offsets[period] += offset[t, centre]
        for i in range(forecasts.shape[2]):
            weight, seen = 0.0, False
            for k in range(ours.shape[1]):
                weight += given[t, k, i] if ours[t, k] == ours[t, k] else 0.0
                seen |= forecasts[t, k, i] == forecasts[t, k, i]
            weights[period, i] += weight / parts
            awake[period, i] += seen
            if is_centred and forecasts[t, centre, i] == forecasts[t, centre, i]:
                shares[period, i] += given[t, centre, i] * forecasts[t, centre, i]
