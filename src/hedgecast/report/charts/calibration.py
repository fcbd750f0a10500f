"""Do the forecasts mean what they say? Bias, the coverage of intervals, and the reliability of probabilities."""

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.report import style
from hedgecast.report.record import Record, ratio
from hedgecast.report.style import Chart, Trace

BINS = 10
MOST_CLASSES = 6
_DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")


def bias(record: Record) -> Chart | None:
    if not record.scored.any():
        return None
    periods = record.periods
    kept = periods.sums(record.scored) > 0
    x = record.axis.shown(periods.last[kept])

    def summed(outcomes: Floats, forecast: Floats) -> Floats:
        return periods.sums(np.where(record.scored, outcomes - forecast, 0.0)).cumsum()[kept]

    caption = "A rising line means forecasts that were too low, and a falling one too high. Flat is unbiased."
    if record.target.kind == "class":
        classes = record.panel.facts.classes
        commonest = np.argsort(
            -np.bincount(record.outcomes[record.scored].astype(int), minlength=len(classes))
        )
        traces = [
            style.line(
                classes[k], x, summed((record.outcomes == k) * 1.0, record.ours[:, k]), style.OURS, 1.8, dash
            )
            for k, dash in zip(commonest[:MOST_CLASSES], _DASHES, strict=False)
        ]
        y = style.titled("Times it happened, less expected")
        return Chart(
            "Cumulative bias",
            f"The combined forecast, class by class. {caption}",
            traces,
            record.axis.layout,
            y,
        )

    def residuals(forecast: Floats) -> Floats:
        return summed(record.outcomes, record.centre(forecast))

    traces = [
        style.line(record.panel.experts[i], x, residuals(record.expert(i)), colour)
        for i, colour in record.colours.items()
    ]
    traces += [style.plain(x, residuals(record.mean)), style.ours(x, residuals(record.ours))]
    if record.target.kind == "quantile":
        caption += f" This is the {100 * record.target.levels[record.middle]:g}% quantile."
    return Chart(
        "Cumulative bias",
        caption,
        traces,
        record.axis.layout,
        style.titled("Summed outcome less forecast"),
        360,
    )


def _against_the_diagonal(title: str, caption: str, traces: list[Trace], x: str, y: str) -> Chart:
    ideal = style.line("perfect", [0, 1], [0, 1], style.OTHERS, 1.5, mode="lines", hoverinfo="skip")
    square = {"tickformat": ".0%", "hoverformat": ".1%", "range": [-0.02, 1.02], "zeroline": False}
    return Chart(title, caption, [ideal, *traces], style.titled(x, **square), style.titled(y, **square), 360)


def coverage(record: Record) -> Chart | None:
    found = record.quantiles.verdict.quantiles
    if found is None or not found.intervals:
        return None
    levels, ours, mean = np.array([(one.level, one.combined, one.mean) for one in found.intervals]).T
    dots: Trace = {"mode": "lines+markers", "marker": {"size": 7 if levels.size > 3 else 11}}
    return _against_the_diagonal(
        "Interval coverage",
        "An 80% interval should hold 80% of outcomes. Below the diagonal, intervals were too narrow.",
        [style.plain(levels, mean, **dots), style.ours(levels, ours, **dots)],
        "Level of the interval",
        "Outcomes inside it",
    )


def reliability(record: Record) -> Chart | None:
    if not (record.binary or record.target.kind == "class") or not record.scored.any():
        return None
    outcomes = record.outcomes[record.scored, None]
    happened = (outcomes if record.binary else outcomes == np.arange(record.target.width)).ravel()
    traces = []
    for draw, forecast in ((style.plain, record.mean), (style.ours, record.ours)):
        said = forecast[record.scored].ravel()
        bins = (np.nan_to_num(said) * BINS).astype(int).clip(0, BINS - 1)
        counts = np.bincount(bins)
        x, y = (ratio(np.bincount(bins, values), counts)[counts > 0] for values in (said, happened))
        counts = counts[counts > 0]
        dots = {"size": 5 + 11 * np.sqrt(counts / counts.max()), "opacity": 1}
        hover = "said %{x}, happened %{y}, in %{customdata:,} forecasts"
        traces.append(draw(x, y, marker=dots, customdata=counts, hovertemplate=hover))
    return _against_the_diagonal(
        "Reliability",
        "Of the things given 70%, about 70% should happen. Larger dots stand for more forecasts.",
        traces,
        "Forecast probability",
        "How often it happened",
    )
