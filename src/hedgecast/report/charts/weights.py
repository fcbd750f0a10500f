"""Whom do we trust, and since when?"""

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.report import style, wording
from hedgecast.report.record import CELLS, Record, ratio
from hedgecast.report.style import Chart, Trace, label

MOST_ROWS = 30
MOST_BARS = 12
SAMPLED = 20_000  # rounds, for the spread of the weights
NEGLIGIBLE = 1e-9
SLIGHT = 1e-5  # offsets below this share of the forecasts are only rounding, of probabilities say


def _over(record: Record) -> str:
    """What a weight is averaged over, as a sentence."""
    several = {
        "series": record.series is None and record.summary["series"] > 1,
        f"each {record.panel.by}": record.panel.by is not None,
        "quantile levels": record.target.kind == "quantile" and record.target.width > 1,
    }
    over = [name for name, applies in several.items() if applies]
    return f" Averaged over {' and '.join(over)}." * bool(over)


def _shifted(record: Record) -> bool:
    return bool(np.abs(record.trust.offsets).sum() > SLIGHT * np.abs(record.trust.shares).sum())


def _layers(record: Record, sums: Floats, rounds: Floats) -> list[tuple[str, str, Floats]]:
    """Means by period for each expert who has a colour, and for the rest together."""
    layers = [(record.panel.experts[i], colour, sums[:, i]) for i, colour in record.colours.items()]
    if rest := [i for i in range(sums.shape[1]) if i not in record.colours]:
        layers.append((f"{len(rest):,} others", style.OTHERS, sums[:, rest].sum(1)))
    return [(name, colour, ratio(values, rounds)) for name, colour, values in layers]


def _stacked(record: Record, layers: list[tuple[str, str, Floats]], spelling: str) -> list[Trace]:
    """Areas piled up from zero: upward where they are positive, and downward where they are negative."""
    x, traces = record.axis.shown(record.periods.edges), []
    for index, (name, colour, by_period) in enumerate(layers):
        values = np.nan_to_num(style.finite(record.periods.spread(by_period)))
        values = np.append(values, values[-1])
        steps = {"width": 0, "shape": "hv", "color": colour}
        area: Trace = {"mode": "lines", "line": steps, "fillcolor": colour, "legendgroup": str(index)}
        hover: Trace = {"customdata": values, "hovertemplate": f"%{{customdata:{spelling}}}"}
        traces.append(style.line(name, x, values.clip(0), colour, stackgroup="up", **area, **hover))
        if (values < -NEGLIGIBLE * np.abs(values).max()).any():
            silent: Trace = {"showlegend": False, "hoverinfo": "skip"}
            traces.append(
                style.line(name, x, values.clip(None, 0), colour, stackgroup="down", **area, **silent)
            )
    return traces


def weights(record: Record) -> Chart:
    trust = record.trust
    layers = _layers(record, trust.weights, trust.rounds)
    caption = "The thicker the band, the more that expert counted." + _over(record)
    if (trust.weights < -NEGLIGIBLE).any():
        caption += " This rule's weights need not sum to 100%; negative ones hang below zero."
    if _shifted(record):
        caption += " The rule also adds an offset to the weighted experts."
    if (record.periods.cells < 0).any():
        caption += " White stretches had no rounds."
    return Chart(
        "Weights over time",
        caption,
        _stacked(record, layers, ".1%"),
        record.axis.layout,
        style.titled("Weight", tickformat=".0%"),
        360,
        {"hovermode": "x unified", "legend_tracegroupgap": 0},
    )


def presence(record: Record) -> Chart | None:
    """Only where it adds to `weights`: if experts sleep, or are too many to have a colour each."""
    trust, names, periods = record.trust, record.panel.experts, record.periods
    if not trust.rounds.any() or (
        len(names) == len(record.colours) and (trust.rounds == trust.awake.T).all()
    ):
        return None
    awake = [
        i
        for i in np.argsort(-np.abs(trust.weights).sum(0), kind="stable").tolist()
        if trust.awake[:, i].any()
    ]
    shown = list(dict.fromkeys([*(i for i in record.colours if i in awake), *awake]))[:MOST_ROWS]
    shown.sort(key=lambda i: ((trust.awake[:, i] > 0).argmax(), awake.index(i)))
    cells = np.array([periods.spread(ratio(trust.weights[:, i], trust.awake[:, i])) for i in shown])
    top = float(np.nanquantile(np.abs(cells), 0.98)) or 1.0
    signed = bool((cells < -NEGLIGIBLE).any())
    scale = [style.WORSE, "#E4EDFF", style.OURS] if signed else ["#CFDFFF", style.OURS, "#071F55"]
    key = {"orientation": "h", "thickness": 10, "len": 160, "lenmode": "pixels", "x": 1, "xanchor": "right"}
    key |= {"y": 1, "yanchor": "bottom", "ypad": 8, "tickformat": ".2~%", "nticks": 4, "outlinewidth": 0}
    heat: Trace = {
        "type": "heatmap",
        "x": record.axis.shown(periods.edges),
        "z": cells.astype(np.float32),
        "zmin": -top * signed,
        "zmax": top,
        "colorscale": scale,
        "colorbar": key,
        "ygap": 2,
        "hoverongaps": False,
        "hovertemplate": "%{y}, %{x}: %{z:.1%}<extra></extra>",
    }
    caption = "Each expert's weight while it was awake. A blank is a period in which it gave no forecast."
    if len(awake) > len(shown):
        caption += (
            f" These are {len(shown)} of the most trusted among {len(awake):,} experts, in order of joining."
        )
    edges, grey = heat["x"], {"type": "rect", "y0": 0, "y1": 1, "yref": "paper", "fillcolor": style.GRID}
    pauses = [
        grey | {"x0": edges[i], "x1": edges[i + 1], "line": {"width": 0}}
        for i in np.flatnonzero(periods.cells < 0)
    ]
    return Chart(
        "Who was there, and when",
        caption + " Grey stretches had no rounds." * bool(pauses),
        [heat],
        record.axis.layout,
        style.listing([label(names[i], 20) for i in shown]) | {"tickfont": {"size": 11}},
        120 + 16 * len(shown),
        {"shapes": pauses},
    )


def next_weights(record: Record) -> Chart | None:
    given, names = record.next_weights, record.panel.experts
    if not given.any():
        return None
    order = np.argsort(-np.abs(given), kind="stable").tolist()
    shown = order if len(order) <= MOST_BARS else [i for i in order[: MOST_BARS - 1] if given[i]]
    rows = [(names[i], given[i], record.colours.get(i, style.OTHERS)) for i in shown]
    if rest := [i for i in order if given[i] and i not in shown]:
        rows.append((wording.count(len(rest), "other"), given[rest].sum(), style.OTHERS))
    anchor, column = style.beside([f"{weight:.1%}" for _, weight, _ in rows])
    hover = [f"{label(name, 80)}: {weight:.2%}" for name, weight, _ in rows]
    return Chart(
        "Weights for the next round",
        "After all known outcomes, for the experts of the last round." + _over(record),
        [style.bars([row[1] for row in rows], [row[2] for row in rows], hover), anchor],
        style.titled("Weight", tickformat=".3~%"),
        style.listing([label(name, 20) for name, _, _ in rows]),
        70 + 26 * len(rows),
        column,
    )


def spread(record: Record) -> Chart | None:
    size = record.outcomes.size
    most = min(SAMPLED, max(8 * CELLS // record.forecasts[0].size, 500))
    # At random, since a stride could fall in step with the hours or the series.
    rows = (
        np.arange(size)
        if size <= most
        else np.sort(np.random.default_rng(0).choice(size, most, replace=False))
    )
    given, awake = record.weights(rows)
    shown = [i for i in record.colours if awake[:, i].any()]
    if not shown:
        return None
    boxes = []
    for row, i in enumerate(shown):
        five = np.quantile(given[awake[:, i], i], [0.05, 0.25, 0.5, 0.75, 0.95])
        box = dict(
            zip(("lowerfence", "q1", "median", "q3", "upperfence"), five[:, None].tolist(), strict=True)
        )
        look = {"line": {"color": style.INK, "width": 1}, "fillcolor": record.colours[i], "width": 0.6}
        boxes.append({"type": "box", "orientation": "h", "y": [row], "hoverinfo": "x", **box, **look})
    return Chart(
        "How much the weights moved",
        "Each box holds the middle half of an expert's weights while it was awake, and the whiskers 90%."
        + f" From a random {rows.size:,} rounds." * (rows.size < size),
        boxes,
        style.titled("Weight", tickformat=".3~%"),
        style.listing([label(record.panel.experts[i], 20) for i in shown]),
        70 + 26 * len(shown),
        {"showlegend": False},
    )


def contributions(record: Record) -> Chart | None:
    trust, kind = record.trust, record.target.kind
    if not trust.centred.any():
        return None
    layers = _layers(record, trust.shares, trust.centred)
    what = {
        "point": "the combined forecast",
        "quantile": f"the combined {100 * record.target.parameters[record.middle]:g}% quantile",
        "class": "the probability given to what happened",
    }[kind]
    caption = f"Each band is weight times forecast. Together they make {what}, averaged over each period."
    if _shifted(record):
        layers.append(("offset", style.OURS, ratio(trust.offsets, trust.centred)))
        caption += " The offset is what the rule adds to the weighted experts, such as a correction for recent errors."
    return Chart(
        "What each expert contributed",
        caption,
        _stacked(record, layers, ",.4~r"),
        record.axis.layout,
        style.titled("Weight times forecast"),
        360,
        {"hovermode": "x unified", "legend_tracegroupgap": 0},
    )
