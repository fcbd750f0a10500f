"""The look of the figures, and the few marks that they are made of."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats
from hedgecast.messages import safe
from hedgecast.report.plotly_html import text

Trace = dict[str, Any]

# Paul Tol's "muted" scheme, which was designed for readers with red-green colour blindness.
PALETTE = ("#332288", "#44AA99", "#DDCC77", "#CC6677", "#88CCEE", "#117733", "#AA4499", "#999933", "#882255")
OTHERS, OURS, WORSE, INK, PLAIN, GRID = "#C4C8CE", "#1463FF", "#E07B00", "#1B1F24", "#5B6470", "#E9ECF0"
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Liberation Sans', Arial, sans-serif"
ONE_HOVER = {"hovermode": "x unified"}  # a layout with one label for all lines
LABEL, NAME = 22, 40  # letters beside a bar, and in a legend


@dataclass(frozen=True)
class Chart:
    """A figure with the words that go with it. The title and caption are plain text."""

    title: str
    caption: str
    traces: list[Trace]
    x: dict[str, Any]
    y: dict[str, Any]
    height: int = 340
    layout: dict[str, Any] = field(default_factory=dict)

    def plotted(self, subject: str = "") -> dict[str, Any]:
        """The figure as Plotly's dict, with its title. `subject` names the series that it is of."""
        axis = {"automargin": True, "gridcolor": GRID, "zerolinecolor": "#AEB4BD", "tickcolor": "#AEB4BD"}
        axis_title = {"font": {"size": 12, "color": PLAIN}, "standoff": 10}
        title = label(f"{self.title}: {subject}" if subject else self.title, 160)
        layout = {
            "title": {"text": title, "x": 0.01, "font": {"size": 16}},
            "height": self.height + 40,
            "font": {"family": FONT, "size": 12, "color": INK},
            "margin": {"t": 50, "b": 10, "l": 10, "r": 20},
            "legend": {"orientation": "h", "x": 0, "xref": "container", "y": 0, "yref": "container"}
            | {"yanchor": "bottom", "traceorder": "normal", "tracegroupgap": 0},
            "hoverlabel": {"namelength": -1},
            "xaxis": axis | {"automargin": "height"} | self.x,
            "yaxis": axis | self.y,
            **self.layout,
        }
        for name in ("xaxis", "yaxis"):
            words = layout[name].get("title", {}).get("text", "")
            layout[name]["title"] = {"text": label(words, 48), **axis_title}
        return {"data": self.traces, "layout": layout}


@lru_cache(10_000)
def label(words: str, most: int | None = None) -> str:
    """Users' text for Plotly. Beyond `most` letters its middle goes.

    >>> label("<b>"), label("a_very_long_model_name_v2", 12)
    ('&lt;b&gt;', 'a_very…me_v2')
    """
    words = safe(words)
    return text(_cut(words, most or len(words)))


def _cut(words: str, most: int) -> str:
    return words if len(words) <= most else f"{words[: most // 2]}…{words[1 - most // 2 :]}"


def shortened(names: Sequence[str], most: int = LABEL) -> list[str]:
    """Names cut to about `most` letters, in such a way that different names stay different.

    >>> shortened(["gradient_boosting_depth3_with_weather", "gradient_boosting_depth7_with_weather"], 16)
    ['grad…depth3_wit…', 'grad…depth7_wit…']
    """
    short, alike = [_cut(name, most) for name in names], defaultdict(list)
    for i, cut in enumerate(short):
        alike[cut].append(i)
    for group in (group for group in alike.values() if len(group) > 1):
        # Keep the part from a little before the first letter in which they differ.
        letters = zip(*(names[i] for i in group), strict=False)
        common = len(list(takewhile(lambda column: len(set(column)) == 1, letters)))
        start = max(common - most // 3, most // 4)
        for i in group:
            rest, room = names[i][start:], most - most // 4 - 2
            short[i] = f"{names[i][: most // 4]}…{rest[:room]}{'…' if len(rest) > room else ''}"
    counts = Counter(short)
    return [cut if counts[cut] == 1 else name for cut, name in zip(short, names, strict=True)]


def labels(names: Sequence[str]) -> list[str]:
    """Users' names, for the axis of a `listing`."""
    return [label(name) for name in shortened(names)]


def titled(words: str, **more: Any) -> dict[str, Any]:
    """An axis."""
    return {"title": {"text": words}, **more}


def listing(names: list[str]) -> dict[str, Any]:
    """An axis of labels from the top down. Marks sit at 0, 1, ..., so that equal labels stay apart."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": names, "ticklabelstandoff": 6}
    return {
        **ticks,
        "range": [len(names) - 0.4, -0.6],
        "showgrid": False,
        "zeroline": False,
        "fixedrange": True,
    }


def finite(values: ArrayLike) -> Floats:
    """The values with NaN, which Plotly leaves out, in place of infinity."""
    values = np.asarray(values, float)
    return np.where(np.isfinite(values), values, np.nan)


def ratio(above: ArrayLike, below: ArrayLike) -> Floats:
    """A quotient, or NaN where it is not finite."""
    with np.errstate(all="ignore"):
        return finite(np.divide(above, below))


def change(loss: Floats, base: Floats) -> Floats:
    """Losses as shares above a base, where that is positive and finite."""
    return ratio(loss, np.where((base > 0) & (base < np.inf), base, np.nan)) - 1


def line(
    name: str, x: Any, y: ArrayLike, colour: str, width: float = 1.3, dash: str = "solid", **more: Any
) -> Trace:
    return {
        "type": "scatter",
        "mode": "lines" if len(x) > 30 else "lines+markers",
        "name": label(name),
        "x": x,
        "y": finite(y),
        "line": {"color": colour, "width": width, "dash": dash},
        "marker": {"size": 2 + 2 * width},
        **more,
    }


def ours(x: Any, y: ArrayLike, name: str = "hedgecast", **more: Any) -> Trace:
    return line(name, x, y, OURS, 2.4, legendrank=1, **more)


def plain(x: Any, y: ArrayLike, **more: Any) -> Trace:
    return line("plain mean", x, y, PLAIN, 1.6, "dash", legendrank=2, **more)


def reference(x: Any, y: ArrayLike, **more: Any) -> Trace:
    return line("reference", x, y, WORSE, 1.8, "dot", legendrank=3, **more)


def shading(start: Any, end: Any, colour: str, **more: Any) -> dict[str, Any]:
    """A shape that covers the whole height of a chart, between two points of its x axis."""
    extent = {"x0": start, "x1": end, "y0": 0, "y1": 1, "yref": "paper"}
    return {"type": "rect", **extent, "fillcolor": colour, "line": {"width": 0}, **more}


def upright(x: float) -> dict[str, Any]:
    """A dashed line across the whole height of a chart."""
    return shading(x, x, PLAIN, type="line", line={"color": PLAIN, "width": 1.5, "dash": "dash"})


def bars(values: ArrayLike, colours: list[str], hover: list[str], **more: Any) -> Trace:
    """Bars along a `listing`."""
    return {
        "type": "bar",
        "orientation": "h",
        "x": finite(values),
        "y": np.arange(len(colours)),
        "marker": {"color": colours, **more.pop("marker", {})},
        "hovertext": hover,
        "hoverinfo": "text",
        "showlegend": False,
        "width": 0.68,
        **more,
    }


def ranked_bars(
    title: str,
    caption: str,
    marks: Trace,
    names: list[str],
    figures: list[str],
    x: dict[str, Any],
    **layout: Any,
) -> Chart:
    """A chart of `bars`, each with its name on the left and a figure on the right."""
    # Plotly draws the axis of figures only if a trace uses it.
    anchor = {"type": "scatter", "yaxis": "y2", "x": [None], "y": [0], "showlegend": False}
    column = {"yaxis2": listing(figures) | {"overlaying": "y", "side": "right", "automargin": True}}
    height = max(70 + (24 if len(names) < 25 else 18) * len(names), 160)
    return Chart(title, caption, [marks, anchor], x, listing(names), height, column | layout)


def padded(*values: ArrayLike, share: float = 0.08) -> list[float] | None:
    """An axis range that holds these values, or None for Plotly to choose."""
    flat = np.concatenate([np.ravel(part) for part in values]).astype(float)
    flat = flat[np.isfinite(flat)]
    if not flat.size or not (span := float(np.ptp(flat))):
        return None
    return [float(flat.min()) - share * span, float(flat.max()) + share * span]


def tint(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
