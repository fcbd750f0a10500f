"""What was forecast?"""

from typing import Any

import numpy as np

from hedgecast.compiled import Floats, Ints
from hedgecast.hindsight.coverage import central_intervals
from hedgecast.report import style
from hedgecast.report.style import Chart, Trace, label, ratio
from hedgecast.report.timeline import Periods, Trail
from hedgecast.report.view import View

POINTS = 700  # of a line
SHORT = 75  # times that need no close-up
LATEST = 120  # times in the close-up, at most
LATEST_EVENTS = 40
AVERAGES = 60  # points of a line of probabilities
FAN = (0.5, 0.8, 0.95)


def whole(view: View) -> Chart:
    rows = _freshest(view)
    if view.whole.probabilities:
        return _averaged(view, rows)
    return _lines(view, rows, "The whole record")


def latest(view: View) -> Chart | None:
    rows = _freshest(view)
    if view.whole.probabilities:
        return _events(view, rows[-LATEST_EVENTS:])
    return (
        _lines(view, rows[-min(rows.size // 3, LATEST) :], "The latest forecasts")
        if rows.size > SHORT
        else None
    )


def _freshest(view: View) -> Ints:
    """For each time, in order, the round whose forecast was issued last."""
    slots, origins = view.panel.facts.slots[view.rows], view.panel.rounds.origin[view.rows]
    order = np.lexsort((origins, ~np.isnan(view.ours).all(1), slots))
    return order[np.append(np.diff(slots[order]) > 0, True)]


def _outcome(view: View) -> str:
    name = view.panel.facts.roles.outcome
    return f"Outcome ({name})" if name and name.lower() != "outcome" else "Outcome"


def _lines(view: View, rows: Ints, title: str) -> Chart:
    given, ours = view.forecasts[rows, view.middle], view.ours[rows, view.middle]
    outcomes, axis, close = view.outcomes[rows], view.axis, rows.size <= 1.5 * LATEST
    trail = Trail.of(view.times[rows], POINTS, outcomes, ours)
    x = axis.shown(trail.x)

    def band(name: str, low: Floats, high: Floats, colour: str, rank: int) -> Trace:
        times, outline = trail.band(low, high)
        area: Trace = {"fill": "toself", "fillcolor": colour, "mode": "lines", "hoverinfo": "skip"}
        return style.line(name, axis.shown(times), outline, colour, 0, legendrank=rank, **area)

    fan = _fan(view, rows)
    traces = [
        band(f"{100 * level:g}% interval", low, high, style.tint(style.OURS, 0.14 + 0.08 * depth), 4)
        for depth, (level, low, high) in enumerate(fan)
    ]
    if not fan:
        lowest, highest = np.fmin.reduce(given, 1), np.fmax.reduce(given, 1)
        traces.append(band("range of the experts", lowest, highest, style.tint(style.OTHERS, 0.5), 5))
    visible = True if close and not fan else "legendonly"
    traces += [
        style.line(view.whole.legend[i], x, trail.line(given[:, i]), colour, 1, visible=visible, opacity=0.85)
        for i, colour in view.colours.items()
        if not np.isnan(given[:, i]).all()
    ]
    for draw, forecast in ((style.reference, view.reference), (style.plain, view.mean)):
        if forecast is not None:
            rival = draw(x, trail.line(forecast[rows, view.middle]))
            traces.append(rival if close else rival | {"line": rival["line"] | {"width": 0.9}})
    us = style.ours(x, trail.line(ours))
    truth = style.line("outcome", x, trail.line(outcomes), style.INK, 1, legendrank=0)
    if close and fan:  # Bands cannot be hovered over, so the line speaks for them.
        us["customdata"] = np.column_stack([trail.line(edge) for _, *edges in fan for edge in edges])
        us["hovertemplate"] = "%{y:,.5~r}" + "".join(
            f"<br>{100 * level:g}%: %{{customdata[{2 * k}]:,.5~r}} to %{{customdata[{2 * k + 1}]:,.5~r}}"
            for k, (level, _, _) in enumerate(fan)
        )
    if close:
        traces += [us, truth | {"mode": "markers", "marker": {"size": 4.5, "color": style.INK}}]
    else:
        traces += [truth, us | {"line": {"color": style.OURS, "width": 1.1}, "opacity": 0.85}]

    said = []
    if view.target.kind == "quantile":
        said.append(f"Lines are the {100 * view.target.levels[view.middle]:g}% quantile.")
    if np.unique(view.times).size < view.times.size:
        said.append("Where a time was forecast more than once, this is the last forecast issued.")
    if rows.size > POINTS:
        said.append("All lines are thinned to the same times: where the outcome or hedgecast peaks or dips.")
    said.append(f"Click an expert's name to {'hide' if visible is True else 'show'} its line.")
    return Chart(
        title,
        " ".join(said),
        traces,
        axis.layout
        | ({"range": axis.shown(np.array(ends))} if (ends := style.padded(trail.times, share=0.01)) else {}),
        style.titled(
            _outcome(view),
            zeroline=False,
            range=style.padded(outcomes, ours, *(edges[1:] for edges in fan)),
        ),
        380,
        {"hovermode": "x unified" if close else "closest", "shapes": _pending(view, trail.times, outcomes)},
    )


def _fan(view: View, rows: Ints) -> list[tuple[float, Floats, Floats]]:
    """Up to three of our central intervals, widest first: the level, the lower edge and the upper."""
    source = view.whole.with_intervals
    target = source.panel.target
    pairs = central_intervals(target.levels)
    if target.kind == "quantile" and not pairs and target.width > 1:
        pairs = {round(target.levels[-1] - target.levels[0], 9): (0, -1)}
    levels = list(pairs)
    if len(levels) > len(FAN):
        levels = [levels[int(np.abs(np.array(levels) - wanted).argmin())] for wanted in FAN]
    edges = source.predictions[view.rows][rows]
    return [
        (level, edges[:, pairs[level][0]], edges[:, pairs[level][1]])
        for level in sorted({*levels}, reverse=True)
    ]


def _pending(view: View, times: Floats, outcomes: Floats) -> list[dict[str, Any]]:
    """Shading over the forecasts that lie beyond the last outcome."""
    known = np.flatnonzero(~np.isnan(outcomes))
    if not known.size or known[-1] == times.size - 1:
        return []
    start, end = view.axis.shown(np.array([times[known[-1] : known[-1] + 2].mean(), times[-1]])).tolist()
    return [style.shading(start, end, "#FFF1C7", layer="below", name="no outcome yet", showlegend=True)]


def _averaged(view: View, rows: Ints) -> Chart:
    """Probabilities by period, since single events would be a smear between 0 and 1."""
    rows = rows[view.scored[rows]] if view.scored[rows].any() else rows
    periods = Periods.of(view.times[rows], AVERAGES)
    trail = Trail.of(periods.last, periods.size)
    x = view.axis.shown(trail.x)

    def means(values: Floats) -> Floats:
        return trail.line(ratio(periods.sums(values), periods.sums(1.0 - np.isnan(values))))

    def centre(forecast: Floats) -> Floats:
        return means(np.where(view.centres[rows] < 0, np.nan, forecast[rows, view.centres[rows]]))

    traces = [
        style.line(view.whole.legend[i], x, centre(view.forecasts[..., i]), colour, 1)
        for i, colour in view.colours.items()
    ]
    traces += view.lines(x, centre, experts=[])
    each = ""
    if rows.size > periods.size:
        each = f"Each point is the mean of about {rows.size / periods.size:,.0f} rounds. "
    if view.whole.binary:
        seen = style.line("how often it happened", x, means(view.outcomes[rows]), style.INK, legendrank=0)
        traces.append(seen | {"mode": "markers", "marker": {"size": 5, "color": style.INK}})
        title, said = "Probability of the event", "Good forecasts follow the dots."
    else:
        title, said = "Probability given to what happened", "Higher is better."
    return Chart(
        "The whole record",
        each + said,
        traces,
        view.axis.layout,
        style.titled(title, tickformat=".0%"),
        380,
    )


def _events(view: View, rows: Ints) -> Chart:
    """A column of probabilities for each of a few rounds, with a dot on what happened."""
    classes = style.shortened(view.panel.facts.classes or ["hedgecast"])
    given, outcomes, x = view.ours[rows], view.outcomes[rows], np.arange(1 - rows.size, 1)
    times, floors = [view.axis.spelled(time) for time in view.times[rows]], given.cumsum(1) - given
    shades = np.linspace(0.8, 0.15, len(classes)).round(2)  # the experts' colours are taken
    dot = {"size": 7, "color": style.INK, "line": {"color": "white", "width": 1}}
    bars: list[Trace] = []
    dots: list[Trace] = []
    # Each bar has its own base and its own dots, so that hiding a class moves nothing and takes its dots along.
    for k, name in enumerate(classes[:100]):
        look = {"color": style.tint(style.OURS, shades[k]), "line": {"color": "white", "width": 0.5}}
        bars.append(
            {
                "type": "bar",
                "name": label(name),
                "x": x,
                "y": given[:, k],
                "base": floors[:, k],
                "marker": look,
            }
            | {"hovertext": [f"{time}: {p:.1%}" for time, p in zip(times, given[:, k], strict=True)]}
            | {"hoverinfo": "text+name", "showlegend": len(classes) <= 12, "legendgroup": str(k)}
        )
        happened = ~np.isnan(outcomes) if view.whole.binary else outcomes == k
        y = outcomes if view.whole.binary else floors[:, k] + given[:, k] / 2
        more: Trace = {"mode": "markers", "marker": dot, "hoverinfo": "skip", "showlegend": False}
        dots.append(
            style.line("what happened", x[happened], y[happened], style.INK, legendgroup=str(k), **more)
        )
    traces = bars + dots
    return Chart(
        f"The latest {rows.size} rounds",
        f"Each column is one combined forecast, from {times[0]} to {times[-1]}. "
        + (
            "The dot is at 100% if the event happened."
            if view.whole.binary
            else "The dot marks what happened."
        ),
        traces,
        style.titled("Rounds before the latest", showgrid=False, zeroline=False, range=[x[0] - 0.6, 0.6]),
        style.titled("Combined probability", tickformat=".0%", range=[-0.03, 1.03]),
        layout={"barmode": "overlay", "bargap": 0.12},
    )
