"""Plotly figures as HTML that opens offline and sends nothing anywhere."""

import html
from collections.abc import Iterable
from typing import Any

CONFIG = {"showSendToCloud": False, "displaylogo": False, "responsive": True}


def fragments(figures: Iterable[Any]) -> list[str]:
    """One piece of HTML for each figure, or figure dict. The first carries plotly.js, so keep their order.

    Plotly reads tags in titles and names: pass users' text through `text`.
    """
    from plotly.io import to_html

    return [
        to_html(figure, dict(CONFIG), include_plotlyjs=index == 0, full_html=False, div_id=f"figure-{index}")
        for index, figure in enumerate(figures)
    ]


def page(title: str, figures: Iterable[Any]) -> str:
    """A whole page that holds nothing but the figures."""
    return (
        f'<!doctype html>\n<html lang="en">\n<head><meta charset="utf-8">'
        f"<title>{html.escape(title)}</title></head>\n"
        f"<body>\n{''.join(fragments(figures))}\n</body>\n</html>\n"
    )


def text(words: object) -> str:
    """`words` as Plotly will show them to the letter."""
    return html.escape(str(words), quote=False)
