"""What was forecast?"""

from typing import Any

import numpy as np

from hedgecast.compiled import Floats, Ints
from hedgecast.hindsight.coverage import central_intervals
from hedgecast.report import style
from hedgecast.report.record import Record, ratio
from hedgecast.report.style import Chart, Trace, label
from hedgecast.report.timeline import Periods, Trail

POINTS = 700  # of a line
SHORT = 75  # times that need no close-up
LATEST = 120  # times in the close-up, at most
LATEST_EVENTS = 40
AVERAGES = 60  # points of a line of probabilities
FAN = (0.5, 0.8, 0.95)


def whole(record: Record) -> Chart:
    rows = _freshest(record)
    if record.binary or record.target.kind == "class":
        return _averaged(record, rows)
    return _lines(record, rows, "The whole record")


def latest(record: Record) -> Chart | None:
    rows = _freshest(record)
    if record.binary or record.target.kind == "class":
        return _events(record, rows[-LATEST_EVENTS:])
    return (
        _lines(record, rows[-min(rows.size // 3, LATEST) :], "The latest forecasts")
        if rows.size > SHORT
        else None
    )


def _freshest(record: Record) -> Ints:
    """For each time, in order, the round whose forecast was issued last."""
    slots, origins = record.panel.facts.slots[record.rows], record.panel.rounds.origin[record.rows]
    order = np.lexsort((origins, ~np.isnan(record.ours).all(1), slots))
    return order[np.append(np.diff(slots[order]) > 0, True)]


def _outcome(record: Record) -> str:
    name = record.panel.facts.roles.outcome
    return f"Outcome ({name})" if name and name.lower() != "outcome" else "Outcome"


def _lines(record: Record, rows: Ints, title: str) -> Chart:
    given, ours = record.forecasts[rows, record.middle], record.ours[rows, record.middle]
    outcomes, axis, close = record.outcomes[rows], record.axis, rows.size <= 1.5 * LATEST
    trail = Trail.of(record.times[rows], POINTS, outcomes, ours)
    x = axis.shown(trail.x)

    def band(name: str, low: Floats, high: Floats, colour: str, rank: int) -> Trace:
        times, outline = trail.band(low, high)
        area: Trace = {"fill": "toself", "fillcolor": colour, "mode": "lines", "hoverinfo": "skip"}
        return style.line(name, axis.shown(times), outline, colour, 0, legendrank=rank, **area)

    fan = _fan(record, rows)
    traces = [
        band(f"{100 * level:g}% interval", low, high, style.tint(style.OURS, 0.14 + 0.08 * depth), 4)
        for depth, (level, low, high) in enumerate(fan)
    ]
    if not fan:
        lowest, highest = np.fmin.reduce(given, 1), np.fmax.reduce(given, 1)
        traces.append(band("range of the experts", lowest, highest, style.tint(style.OTHERS, 0.5), 5))
    visible = True if close and not fan else "legendonly"
    traces += [
        style.line(record.names[i], x, trail.line(given[:, i]), colour, 1, visible=visible, opacity=0.85)
        for i, colour in record.colours.items()
        if not np.isnan(given[:, i]).all()
    ]
    for draw, forecast in ((style.reference, record.reference), (style.plain, record.mean)):
        if forecast is not None:
            rival = draw(x, trail.line(forecast[rows, record.middle]))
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
    if record.target.kind == "quantile":
        said.append(f"Lines are the {100 * record.target.levels[record.middle]:g}% quantile.")
    if np.unique(record.times).size < record.times.size:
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
            _outcome(record),
            zeroline=False,
            range=style.padded(outcomes, ours, *(edges[1:] for edges in fan)),
        ),
        380,
        {"hovermode": "x unified" if close else "closest", "shapes": _pending(record, trail.times, outcomes)},
    )


def _fan(record: Record, rows: Ints) -> list[tuple[float, Floats, Floats]]:
    """Up to three of our central intervals, widest first: the level, the lower edge and the upper."""
    source = record.quantiles
    target = source.panel.target
    pairs = {round(target.levels[b] - target.levels[a], 9): (a, b) for a, b in central_intervals(target)}
    if target.kind == "quantile" and not pairs and target.width > 1:
        pairs = {round(target.levels[-1] - target.levels[0], 9): (0, -1)}
    levels = list(pairs)
    if len(levels) > len(FAN):
        levels = [levels[int(np.abs(np.array(levels) - wanted).argmin())] for wanted in FAN]
    edges = source.predictions[record.rows][rows]
    return [
        (level, edges[:, pairs[level][0]], edges[:, pairs[level][1]])
        for level in sorted({*levels}, reverse=True)
    ]


def _pending(record: Record, times: Floats, outcomes: Floats) -> list[dict[str, Any]]:
    """Shading over the forecasts that lie beyond the last outcome."""
    known = np.flatnonzero(~np.isnan(outcomes))
    if not known.size or known[-1] == times.size - 1:
        return []
    start, end = record.axis.shown(np.array([times[known[-1] : known[-1] + 2].mean(), times[-1]])).tolist()
    return [style.shading(start, end, "#FFF1C7", layer="below", name="no outcome yet", showlegend=True)]


def _averaged(record: Record, rows: Ints) -> Chart:
    """Probabilities by period, since single events would be a smear between 0 and 1."""
    rows = rows[record.scored[rows]] if record.scored[rows].any() else rows
    periods = Periods.of(record.times[rows], AVERAGES)
    trail = Trail.of(periods.last, periods.size)
    x = record.axis.shown(trail.x)

    def means(values: Floats) -> Floats:
        return trail.line(ratio(periods.sums(values), periods.sums(1.0 - np.isnan(values))))

    traces = [
        style.line(record.names[i], x, means(record.centre(record.forecasts[rows, :, i], rows)), colour, 1)
        for i, colour in record.colours.items()
    ]
    traces += record.lines(x, lambda forecast: means(record.centre(forecast[rows], rows)), experts=[])
    each = ""
    if rows.size > periods.size:
        each = f"Each point is the mean of about {rows.size / periods.size:,.0f} rounds. "
    if record.binary:
        seen = style.line("how often it happened", x, means(record.outcomes[rows]), style.INK, legendrank=0)
        traces.append(seen | {"mode": "markers", "marker": {"size": 5, "color": style.INK}})
        title, said = "Probability of the event", "Good forecasts follow the dots."
    else:
        title, said = "Probability given to what happened", "Higher is better."
    return Chart(
        "The whole record",
        each + said,
        traces,
        record.axis.layout,
        style.titled(title, tickformat=".0%"),
        380,
    )


def _events(record: Record, rows: Ints) -> Chart:
    """A column of probabilities for each of a few rounds, with a dot on what happened."""
    classes = style.shortened(record.panel.facts.classes or ["hedgecast"])
    given, outcomes, x = record.ours[rows], record.outcomes[rows], np.arange(1 - rows.size, 1)
    times, floors = [record.axis.spelled(time) for time in record.times[rows]], given.cumsum(1) - given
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
        happened = ~np.isnan(outcomes) if record.binary else outcomes == k
        y = outcomes if record.binary else floors[:, k] + given[:, k] / 2
        more: Trace = {"mode": "markers", "marker": dot, "hoverinfo": "skip", "showlegend": False}
        dots.append(
            style.line("what happened", x[happened], y[happened], style.INK, legendgroup=str(k), **more)
        )
    traces = bars + dots
    return Chart(
        f"The latest {rows.size} rounds",
        f"Each column is one combined forecast, from {times[0]} to {times[-1]}. "
        + ("The dot is at 100% if the event happened." if record.binary else "The dot marks what happened."),
        traces,
        style.titled("Rounds before the latest", showgrid=False, zeroline=False, range=[x[0] - 0.6, 0.6]),
        style.titled("Combined probability", tickformat=".0%", range=[-0.03, 1.03]),
        layout={"barmode": "overlay", "bargap": 0.12},
    )
