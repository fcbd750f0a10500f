"""Do the forecasts mean what they say? Bias, the coverage of intervals, and the reliability of probabilities."""

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.messages import count
from hedgecast.report import style
from hedgecast.report.style import Chart, Trace, ratio
from hedgecast.report.view import View

BINS = 10
Z = 1.96  # standard errors in a 95% interval
_COLOURS = (style.OURS, style.WORSE, style.INK, "#117733", "#AA4499", "#88CCEE")  # of the classes


def _commonest(view: View) -> list[int]:
    """The classes that are drawn."""
    counts = np.bincount(view.outcomes[view.scored].astype(int), minlength=view.target.width)
    return np.argsort(-counts, kind="stable")[: len(_COLOURS)].tolist()


def bias(view: View) -> Chart | None:
    if not view.counted.any():
        return None
    x = view.scored_periods

    def summed(forecast: Floats, outcomes: Floats) -> Floats:
        return view.periods.sums((outcomes - forecast) * view.counted).cumsum()[view.counts > 0]

    caption = "A rising line means forecasts that were too low, and a falling one too high. Flat is unbiased."
    if view.target.kind == "class":
        names = style.shortened(view.panel.facts.classes, style.NAME)
        traces = [
            style.line(names[k], x, summed(view.ours[:, k], (view.outcomes == k) * 1.0), colour, 1.8)
            for k, colour in zip(_commonest(view), _COLOURS, strict=False)
        ]
        caption, y = f"The combined forecast, class by class. {caption}", "Times it happened, less expected"
    else:
        traces = view.lines(x, lambda forecast: summed(forecast[:, view.middle], view.outcomes))
        y = "Summed outcome less forecast"
    if view.target.kind == "quantile":
        caption += f" This is the {100 * view.target.levels[view.middle]:g}% quantile."
    return Chart("Cumulative residuals", caption, traces, view.axis.layout, style.titled(y), 360)


def _against_the_diagonal(title: str, caption: str, traces: list[Trace], x: str, y: str) -> Chart:
    ideal = style.line("perfect", [0, 1], [0, 1], style.OTHERS, 1.5, mode="lines", hoverinfo="skip")
    square = {"tickformat": ".0%", "hoverformat": ".1%", "range": [-0.02, 1.02], "zeroline": False}
    return Chart(title, caption, [ideal, *traces], style.titled(x, **square), style.titled(y, **square), 360)


def coverage(view: View) -> Chart | None:
    found = view.intervals.quantiles
    if found is None or not found.intervals:
        return None
    levels, ours, mean = np.array([(one.level, one.combined, one.mean) for one in found.intervals], float).T
    dots: Trace = {"mode": "lines+markers", "marker": {"size": 7 if levels.size > 3 else 11}}
    rival = [] if np.isnan(mean).all() else [style.plain(levels, mean, **dots)]
    return _against_the_diagonal(
        "Interval coverage",
        "An 80% interval should hold 80% of outcomes. Below the diagonal, intervals were too narrow.",
        [*rival, style.ours(levels, ours, **dots)],
        "Level of the interval",
        "Outcomes inside it",
    )


def _events(view: View) -> dict[str, tuple[Floats, Floats]]:
    """For each class that is drawn, or for the one event: our probabilities, and whether it happened."""
    if not view.whole.probabilities or not view.scored.any():
        return {}
    ours, outcomes = view.ours[view.scored], view.outcomes[view.scored]
    if view.whole.binary:
        return {"hedgecast": (ours[:, 0], outcomes)}
    return {view.panel.facts.classes[k]: (ours[:, k], (outcomes == k) * 1.0) for k in _commonest(view)}


def _wilson(share: Floats, trials: Floats) -> tuple[Floats, Floats]:
    """Wilson's 95% interval for the probability behind an observed share."""
    middle = (share * trials + Z**2 / 2) / (trials + Z**2)
    half = Z * np.sqrt(trials * share * (1 - share) + Z**2 / 4) / (trials + Z**2)
    return middle - half, middle + half


def _binned(said: Floats, happened: Floats) -> tuple[Floats, Floats, Floats]:
    """In each tenth of the probabilities that is not empty: the mean forecast, the share that happened, the count."""
    bins = (np.nan_to_num(said) * BINS).astype(int).clip(0, BINS - 1)
    counts = np.bincount(bins)
    x, y = (ratio(np.bincount(bins, values), counts)[counts > 0] for values in (said, happened))
    return x, y, counts[counts > 0].astype(float)


def reliability(view: View) -> Chart | None:
    events, traces = _events(view), []
    if not events:
        return None
    hover = "said %{x}, happened %{y}, in %{customdata:,} forecasts"
    if view.whole.binary:
        x, y, counts = _binned(view.mean[view.scored, 0], view.outcomes[view.scored])
        traces.append(style.plain(x, y, customdata=counts, hovertemplate=hover))
    for name, event, colour in zip(
        style.shortened([*events], style.NAME), events.values(), _COLOURS, strict=False
    ):
        x, y, counts = _binned(*event)
        low, high = _wilson(y, counts)
        whiskers = {"array": high - y, "arrayminus": y - low, "thickness": 1, "width": 2, "color": colour}
        dots = {"size": 5 + 9 * np.sqrt(counts / counts.max()), "opacity": 1}
        more: Trace = {"marker": dots, "error_y": whiskers, "customdata": counts, "hovertemplate": hover}
        traces.append(style.line(name, x, y, colour, 1.6, **more))
    caption = "Of the things given 70%, about 70% should happen. Whiskers are 95% intervals."
    if view.target.width > len(events):
        caption += f" These are the {len(events)} commonest of {view.target.width:,} classes."
    return _against_the_diagonal(
        "Reliability", caption, traces, "Forecast probability", "How often it happened"
    )


def reliable(view: View) -> str:
    """Whether the probabilities meant what they said, in a sentence for each class."""
    sentences = []
    for name, (said, happened) in _events(view).items():
        x, y, counts = _binned(said, happened)
        (low, high), (lows, highs) = _wilson(happened.mean(), counts.sum()), _wilson(y, counts)
        finding = "too seldom" if said.mean() < low else "too often" if said.mean() > high else ""
        finding = f"it was forecast {finding}" if finding else "the two agree within chance"
        if off := np.count_nonzero((x < lows) | (x > highs)):
            finding += (
                f". In {off} of {count(x.size, 'range')} of probability, it was off by more than chance"
            )
        sentences.append(
            f"{'The event' if view.whole.binary else repr(name)} was given {said.mean():.1%} on average, "
            f"and happened {happened.mean():.1%} of the time: {finding}."
        )
    return " ".join(sentences)
