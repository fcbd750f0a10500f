"""Whom do we trust, and since when?"""

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.messages import count
from hedgecast.report import style
from hedgecast.report.style import Chart, Trace, label, ratio
from hedgecast.report.timeline import DAY, PERIODS, Periods
from hedgecast.report.view import View

MOST_ROWS = 500
PRESENCE_CELLS = 30_000  # Up to this many experts times origins, each origin has a column of its own.
MOST_BARS = 12
SAMPLED = 20_000  # rounds, for the spread of the weights
SAMPLED_CELLS = 1 << 22
NEGLIGIBLE = 1e-9
SLIGHT = 1e-5  # offsets below this share of the forecasts are only rounding, of probabilities say
_POINTS = {0.05: "lowerfence", 0.25: "q1", 0.5: "median", 0.75: "q3", 0.95: "upperfence"}  # of a box
Layer = tuple[str, str, Floats]  # a name, a colour, and a value for each period


def _over(view: View) -> str:
    """What a weight is averaged over, as a sentence."""
    several = {
        "series": view.series is None and view.summary["series"] > 1,
        f"each {view.panel.by}": view.panel.by is not None,
        "quantile levels": view.target.kind == "quantile" and view.target.width > 1,
    }
    over = [name for name, applies in several.items() if applies]
    return f" Averaged over {' and '.join(over)}." if over else ""


def _shifted(view: View) -> bool:
    return bool(np.abs(view.trust.offsets).sum() > SLIGHT * np.abs(view.trust.shares).sum())


def layers_of(view: View, sums: Floats, rounds: Floats) -> list[Layer]:
    """Means by period for each expert who has a colour, and for the rest together."""
    layers = [(view.whole.legend[i], colour, sums[:, i]) for i, colour in view.colours.items()]
    if rest := [i for i in range(sums.shape[1]) if i not in view.colours]:
        layers.append((f"{len(rest):,} others", style.OTHERS, sums[:, rest].sum(1)))
    return [(name, colour, ratio(values, rounds)) for name, colour, values in layers]


def stacked(view: View, title: str, caption: str, layers: list[Layer], y: str = "Weight") -> Chart:
    """Areas piled up from zero: upward where they are positive, and downward where they are negative."""
    x, traces = view.axis.shown(view.periods.edges), []
    spelling, ticks = (".1%", {"tickformat": ".0%"}) if y == "Weight" else (",.4~r", {})
    for index, (name, colour, by_period) in enumerate(layers):
        values = np.nan_to_num(style.finite(view.periods.spread(by_period)))
        values = np.append(values, values[-1])
        steps = {"width": 0, "shape": "hv", "color": colour}
        area: Trace = {"mode": "lines", "line": steps, "fillcolor": colour, "legendgroup": str(index)}
        hover: Trace = {"hovertemplate": f"%{{y:{spelling}}}"}
        traces.append(style.line(name, x, values.clip(0), colour, stackgroup="up", **area, **hover))
        if (values < -NEGLIGIBLE * np.abs(values).max()).any():
            traces[-1] |= {"customdata": values, "hovertemplate": f"%{{customdata:{spelling}}}"}
            silent: Trace = {"showlegend": False, "hoverinfo": "skip"}
            traces.append(
                style.line(name, x, values.clip(None, 0), colour, stackgroup="down", **area, **silent)
            )
    return Chart(title, caption, traces, view.axis.layout, style.titled(y, **ticks), 360, style.ONE_HOVER)


def weights(view: View) -> Chart:
    trust = view.trust
    layers = layers_of(view, trust.weights, trust.rounds)
    caption = "The thicker the band, the more that expert counted." + _over(view)
    if (trust.weights < -NEGLIGIBLE).any():
        caption += " This rule's weights need not sum to 100%; negative ones hang below zero."
    if _shifted(view):
        caption += " The rule also adds an offset to the weighted experts."
    if (view.periods.cells < 0).any():
        caption += " White stretches had no rounds."
    return stacked(view, "Weights over time", caption, layers)


def presence(view: View) -> Chart | None:
    """Only where it adds to `weights`: if experts sleep, or are too many to have a colour each."""
    names, rounds = view.panel.experts, view.trust.rounds
    if not rounds.any() or (len(names) == len(view.colours) and (rounds == view.trust.awake.T).all()):
        return None
    # By origin, since forecasts of other horizons would paint over an origin that an expert missed.
    periods = Periods.of(
        view.whole.timeline.issued[view.rows], min(max(PRESENCE_CELLS // len(names), PERIODS), 1000)
    )
    trust = view.trust_by(periods.of_round)
    awake = [
        i
        for i in np.argsort(-np.abs(trust.weights).sum(0), kind="stable").tolist()
        if trust.awake[:, i].any()
    ]
    shown = sorted(awake[:MOST_ROWS], key=lambda i: (trust.awake[:, i] > 0).argmax())
    cells = periods.spread(ratio(trust.weights[:, shown], trust.awake[:, shown])).T
    top = float(np.nanquantile(np.abs(cells), 0.98)) or 1.0
    signed = bool((cells < -NEGLIGIBLE).any())
    scale = [style.WORSE, "#E4EDFF", style.OURS] if signed else ["#CFDFFF", style.OURS, "#071F55"]
    key = {"orientation": "h", "thickness": 10, "len": 160, "lenmode": "pixels", "outlinewidth": 0}
    key |= {"x": 0, "xref": "container", "xanchor": "left", "y": 1, "yanchor": "bottom", "ypad": 8}
    key |= {"tickformat": ".2~%", "nticks": 4}
    heat: Trace = {
        "type": "heatmap",
        "x": view.axis.shown(periods.edges),
        "z": cells,
        "zmin": -top if signed else 0,
        "zmax": top,
        "colorscale": list(zip((0, 0.5, 1), scale, strict=True)),
        "colorbar": key,
        "ygap": 1,
        "hoverongaps": False,
        "hovertemplate": "%{y}, %{x}: %{z:.1%}<extra></extra>",
    }
    unit = "a period" if (periods.first < periods.last).any() else "a date" if view.axis.dated else "a round"
    caption = f"Each expert's weight, in order of joining. A blank is {unit} when it issued no forecast."
    if len(awake) > len(shown):
        caption += f" These are the {len(shown)} most trusted of {len(awake):,} experts."
    pauses = [
        style.shading(heat["x"][i], heat["x"][i + 1], style.GRID) for i in np.flatnonzero(periods.cells < 0)
    ]
    # Plotly takes seconds to measure hundreds of labels, so it is given no reason to.
    unmeasured = {"tickangle": 0, "ticklabeloverflow": "allow", "tickfont": {"size": 10}}
    labels, fixed = style.labels([names[i] for i in shown]), {"automargin": False}
    margin = {"t": 50, "b": 60, "l": 20 + min(6 * max(map(len, labels)), 240), "r": 20}
    issued = style.titled("When the forecast was issued") if view.panel.facts.roles.origin else {}
    return Chart(
        "Who was there, and when",
        caption + (" Grey stretches had no rounds." if pauses else ""),
        [heat],
        view.axis.layout | issued | fixed,
        style.listing(labels) | unmeasured | fixed,
        130 + (16 if len(shown) < 40 else 12) * len(shown),
        {"shapes": pauses, "margin": margin},
    )


def next_weights(view: View) -> Chart | None:
    given, names = view.next_weights, view.panel.experts
    if not given.any():
        return None
    order = np.argsort(-np.abs(given), kind="stable").tolist()
    shown = order if len(order) <= MOST_BARS else [i for i in order[: MOST_BARS - 1] if given[i]]
    rows = [(names[i], given[i], view.colours.get(i, style.OTHERS)) for i in shown]
    if rest := [i for i in order if given[i] and i not in shown]:
        rows.append((count(len(rest), "other"), given[rest].sum(), style.OTHERS))
    hover = [f"{label(name, 80)}: {weight:.2%}" for name, weight, _ in rows]
    nearest = "" if view.panel.rounds.horizon is None else " and the nearest horizon"
    return style.ranked_bars(
        "Weights at its end" if _has_ended(view) else "Weights for the next round",
        f"After all known outcomes, for the experts of the last round{nearest}.{_over(view)}{_left_out(view)}",
        style.bars([row[1] for row in rows], [row[2] for row in rows], hover),
        style.labels([name for name, _, _ in rows]),
        [f"{weight:.1%}" for _, weight, _ in rows],
        style.titled("Weight", tickformat=".3~%"),
    )


def _has_ended(view: View) -> bool:
    return view.series is not None and not view.whole.ongoing[view.series]


def _left_out(view: View) -> str:
    ended = 0 if view.series is not None else np.count_nonzero(~view.whole.ongoing)
    return (
        f" That leaves out {ended:,} of {view.whole.ongoing.size:,} series, no longer forecast."
        if ended
        else ""
    )


def trusted(view: View) -> str:
    """Who leads now, and since when, in sentences."""
    if not view.outcomes.size or not view.next_weights.any():
        return ""
    given, trust, names = view.next_weights, view.trust, view.panel.experts
    leader, when = int(given.argmax()), "For the next round"
    if _has_ended(view):
        when = f"This series was last forecast for {_moment(view, view.times.max())}. After that"
    if (level := np.isclose(given, given[leader], rtol=1e-6).sum()) > 1:
        said = f"{when}, {level:,} experts share the lead, with {given[leader]:.1%} of the weight each."
        return said + _left_out(view)
    said = f"{when}, {names[leader]} counts most, with {given[leader]:.1%} of the weight.{_left_out(view)}"
    periods = np.flatnonzero(trust.rounds)
    rivals = np.delete(trust.weights[periods], leader, axis=1).max(axis=1, initial=-np.inf)
    behind = np.flatnonzero(trust.weights[periods, leader] <= rivals)
    if not behind.size:
        said += " It has led from the start."
    elif behind[-1] + 1 == periods.size:
        said += " It took the lead only with the latest outcomes."
    else:
        first, last = (times[periods[behind[-1] + 1]] for times in (view.periods.first, view.periods.last))
        by_day = view.axis.dated and first < last and np.ptp(view.periods.edges) > 30 * DAY
        since = _moment(view, first // DAY * DAY if by_day else first)
        said += f" It has led since {'about ' if first < last else ''}{since}."
    overall = trust.weights.sum(0) / trust.rounds.sum()
    if (most := int(overall.argmax())) != leader:
        said += f" Over the whole record, the most went to {names[most]}: {overall[most]:.1%}."
    return said


def _moment(view: View, time: float) -> str:
    unit = "" if view.axis.dated else f"{view.panel.facts.roles.time or 'round'} "
    return unit + view.axis.spelled(time)


def spread(view: View) -> Chart | None:
    size = view.outcomes.size
    most = min(SAMPLED, max(SAMPLED_CELLS // view.forecasts[0].size, 500))
    # At random, since a stride could fall in step with the hours or the series.
    rows = (
        np.arange(size)
        if size <= most
        else np.sort(np.random.default_rng(0).choice(size, most, replace=False))
    )
    each = view.trust_by(np.arange(rows.size), rows)
    given, awake = each.weights, each.awake > 0
    shown = [i for i in view.colours if awake[:, i].any()]
    if not shown:
        return None
    fives = np.array([np.quantile(given[awake[:, i], i], list(_POINTS)) for i in shown])
    boxes: list[Trace] = [
        {"type": "box", "orientation": "h", "y": [row], "hoverinfo": "skip", "width": 0.6}
        | {"line": {"color": style.INK, "width": 1}, "fillcolor": view.colours[i]}
        | dict(zip(_POINTS.values(), fives[row, :, None].tolist(), strict=True))
        for row, i in enumerate(shown)
    ]
    # Plotly's own hover would call the ends of the whiskers min and max, so unseen bars speak for the boxes.
    names = [view.panel.experts[i] for i in shown]
    hover = [
        "<br>".join(
            [label(name, 80), *(f"{p:.0%} point: {w:.1%}" for p, w in zip(_POINTS, five, strict=True))]
        )
        for name, five in zip(names, fives, strict=True)
    ]
    unseen = style.bars(np.ptp(fives, axis=1), [style.PLAIN] * len(shown), hover, base=fives[:, 0], opacity=0)
    return Chart(
        "How much the weights moved",
        "Each box holds the middle half of an expert's weights while it was awake, and the whiskers 90%."
        + (f" From a random {rows.size:,} rounds." if rows.size < size else ""),
        [*boxes, unseen],
        style.titled("Weight", tickformat=".3~%"),
        style.listing(style.labels(names)),
        max(70 + 24 * len(shown), 160),
        {"showlegend": False, "hovermode": "y"},
    )


def contributions(view: View) -> Chart | None:
    trust, kind = view.trust, view.target.kind
    if not trust.centred.any():
        return None
    layers = layers_of(view, trust.shares, trust.centred)
    what = {
        "point": "the combined forecast",
        "quantile": f"the combined {100 * view.target.parameters[view.middle]:g}% quantile",
        "class": "the probability given to what happened",
    }[kind]
    caption = f"Each band is weight times forecast. Together they make {what}, averaged over each period."
    if _shifted(view):
        layers.append(("offset", style.OURS, ratio(trust.offsets, trust.centred)))
        caption += " The offset is what the rule adds to the weighted experts, such as a correction for recent errors."
    return stacked(view, "What each expert contributed", caption, layers, "Weight times forecast")
