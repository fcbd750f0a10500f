"""Plotly figures as HTML that opens offline and sends nothing anywhere."""

import base64
import html
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

CONFIG = {"showSendToCloud": False, "displaylogo": False, "responsive": True}


def page(title: str, figures: Iterable[Any]) -> str:
    """A whole page that holds nothing but the figures. Plotly reads tags in names: pass users' through `text`."""
    from plotly.io import to_html

    body = "".join(
        to_html(figure, dict(CONFIG), include_plotlyjs=index == 0, full_html=False, div_id=f"figure-{index}")
        for index, figure in enumerate(figures)
    )
    head = f'<head><meta charset="utf-8"><title>{html.escape(title)}</title></head>'
    return f'<!doctype html>\n<html lang="en">\n{head}\n<body>\n{body}\n</body>\n</html>\n'


def embedded(figure: dict[str, Any]) -> str:
    """A figure's dict as JSON that is safe inside a script element. Plotly's own checks would take far longer."""
    return json.dumps(figure, default=_plain, separators=(",", ":")).replace("<", "\\u003c")


def _plain(value: Any) -> Any:
    """A NumPy value in a form that plotly.js reads. Arrays of floats go as their bytes."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f" or not value.size:
        return value.tolist()
    # Single precision halves the page, and is used where it keeps every digit that a hover shows.
    largest = np.fmax.reduce(np.abs(value), None)
    kind = "f4" if 1e-20 < largest < 1e5 else "f8"
    data = base64.b64encode(value.astype(f"<{kind}").tobytes()).decode()
    return {"dtype": kind, "bdata": data} | ({"shape": str(value.shape)[1:-1]} if value.ndim > 1 else {})


def text(words: object) -> str:
    """`words` as Plotly will show them to the letter."""
    return html.escape(str(words), quote=False)
