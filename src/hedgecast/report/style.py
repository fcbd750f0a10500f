"""The look of the figures, and the few marks that they are made of."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.messages import safe
from hedgecast.report.plotly_html import text

Trace = dict[str, Any]

# Paul Tol's "muted" scheme, which was designed for readers with red-green colour blindness.
PALETTE = ("#332288", "#44AA99", "#DDCC77", "#CC6677", "#88CCEE", "#117733", "#AA4499", "#999933", "#882255")
NAMED = len(PALETTE)
OTHERS, OURS, WORSE, INK, PLAIN, GRID = "#C4C8CE", "#1463FF", "#E07B00", "#1B1F24", "#5B6470", "#E9ECF0"
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Liberation Sans', Arial, sans-serif"
LABEL, NAME = 24, 40  # letters beside a bar, and in a legend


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

    def figure(self, titled: bool = True) -> Any:
        """A `plotly.graph_objects.Figure`."""
        from plotly.graph_objects import Figure

        axis = {"automargin": True, "gridcolor": GRID, "zerolinecolor": "#AEB4BD", "tickcolor": "#AEB4BD"}
        axis_title = {"font": {"size": 12, "color": PLAIN}, "standoff": 10}
        layout = {
            "template": "none",
            "height": self.height + 40 * titled,
            "font": {"family": FONT, "size": 12, "color": INK},
            "margin": {"t": 50 if titled else 12, "b": 10, "l": 10, "r": 20},
            "legend": {"orientation": "h", "x": 0, "xref": "container", "y": 0, "yref": "container"}
            | {"yanchor": "bottom", "traceorder": "normal"},
            "hoverlabel": {"namelength": -1},
            "xaxis": axis | {"automargin": "height"} | self.x,
            "yaxis": axis | self.y,
            **self.layout,
        }
        for name in ("xaxis", "yaxis"):
            words = layout[name].get("title", {}).get("text", "")
            layout[name]["title"] = {"text": label(words, 48), **axis_title}
        if titled:
            layout["title"] = {"text": label(self.title, 100), "x": 0.01, "font": {"size": 16}}
        return Figure(self.traces, layout)


def label(words: str, most: int = LABEL) -> str:
    """Users' text for Plotly. If it is long its middle goes, since names often differ only at one end.

    >>> label("<b>"), label("a_very_long_model_name_v2", 12)
    ('&lt;b&gt;', 'a_very…me_v2')
    """
    words = safe(words)
    return text(words if len(words) <= most else f"{words[: most // 2]}…{words[1 - most // 2 :]}")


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


def finite(values: ArrayLike) -> Any:
    values = np.asarray(values, float)
    return np.where(np.isfinite(values), values, np.nan)


def line(
    name: str, x: Any, y: ArrayLike, colour: str, width: float = 1.3, dash: str = "solid", **more: Any
) -> Trace:
    return {
        "type": "scatter",
        "mode": "lines" if len(x) > 30 else "lines+markers",
        "name": label(name, NAME),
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


def beside(figures: list[str]) -> tuple[Trace, dict[str, Any]]:
    """A column of figures to the right of a `listing`: the trace that makes it appear, and the layout."""
    axis = listing(figures) | {"overlaying": "y", "side": "right", "automargin": True}
    return {"type": "scatter", "yaxis": "y2", "x": [None], "y": [0], "showlegend": False}, {"yaxis2": axis}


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
