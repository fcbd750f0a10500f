"""Do the intervals hold at every horizon, how wide are they there, and whose are they?"""

from typing import Any

import numpy as np

from hedgecast.report import style
from hedgecast.report.charts.weights import layers_of, stacked
from hedgecast.report.style import Chart, Trace, ratio
from hedgecast.report.view import View
from hedgecast.report.wording.findings import USUAL_LEVELS

_COLOURS = (style.OURS, style.WORSE, style.INK, "#117733")


def _by_horizon(view: View, field: str, with_level: bool) -> list[Trace]:
    found = view.intervals.quantiles
    intervals = [one for one in found.intervals if one.by_horizon] if found else []
    if len(intervals) > len(_COLOURS):
        intervals = [one for one in intervals if one.level in USUAL_LEVELS] or intervals
    traces = []
    for one, colour in zip(intervals, _COLOURS, strict=False):
        name, x = f"{100 * one.level:g}% interval", [at.horizon for at in one.by_horizon]
        traces.append(style.line(name, x, [getattr(at, field) for at in one.by_horizon], colour, 1.8))
        if with_level:
            quiet: Trace = {"mode": "lines", "showlegend": False, "hoverinfo": "skip"}
            traces.append(style.line(name, x, [one.level] * len(x), colour, 1, "dot", **quiet))
    return traces


def _chart(title: str, caption: str, traces: list[Trace], y: dict[str, Any]) -> Chart | None:
    if not traces:
        return None
    x = style.titled("Horizon (place among an origin's forecasts)", showgrid=False, zeroline=False)
    x |= {"dtick": 1} if len(traces[0]["x"]) <= 10 else {}
    return Chart(title, caption, traces, x, y, 360, style.ONE_HOVER)


def coverage_by_horizon(view: View) -> Chart | None:
    return _chart(
        "Coverage by horizon",
        "Each line should lie on the dotted one of its level. Below it, intervals were too narrow.",
        _by_horizon(view, "combined", with_level=True),
        style.titled("Outcomes inside the interval", tickformat=".0%", hoverformat=".1%"),
    )


def width_by_horizon(view: View) -> Chart | None:
    return _chart(
        "Width by horizon",
        "From the lower end to the upper, in the outcomes' units. At the same coverage, narrower is better.",
        _by_horizon(view, "width", with_level=False),
        style.titled("Mean width", rangemode="tozero"),
    )


def interval_weights(view: View) -> Chart | None:
    if view.whole.weights_in_ends is None:
        return None
    sums = np.column_stack([view.periods.sums(one) for one in view.whole.weights_in_ends[view.rows].T])
    layers = layers_of(view, sums[:, :-1], sums.sum(1))
    layers.append(("learned from errors", style.OURS, ratio(sums[:, -1], sums.sum(1))))
    caption = (
        "How much the experts' own intervals counted, beside the widths that were learned from our errors."
    )
    return stacked(view, "Weights in the intervals", caption, layers)
