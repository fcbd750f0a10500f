"""The report as one HTML page, and its short form for a notebook."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import jinja2
import numpy as np

from hedgecast.report import plotly_html, wording
from hedgecast.report.figures import FIGURES
from hedgecast.report.record import Record
from hedgecast.report.style import Chart
from hedgecast.report.timeline import DAY

MOST_LISTED = 2000  # experts in the table


class View(NamedTuple):
    """One of the charts that share a place on the page, and are chosen by their tabs."""

    name: str
    tab: str
    chart: Chart

    @property
    def json(self) -> str:
        """Safe inside a script element: Plotly escapes every <, > and /."""
        return self.chart.figure(titled=False).to_json()


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hedgecast.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["wording"] = wording
    return environment


def notebook(summary: wording.Summary) -> str:
    """The summary as HTML with no script, which costs nothing to make and shows in any viewer."""
    return _templates().get_template("notebook.html.j2").render(summary=summary)


def page(record: Record) -> str:
    from plotly.offline import get_plotlyjs

    from hedgecast import __version__

    def views(wanted: Iterable[tuple[str, str, Record]]) -> list[View]:
        drawn = ((name, tab, FIGURES[name].draw(of)) for name, tab, of in wanted if of.outcomes.size)
        return [View(name, tab, chart) for name, tab, chart in drawn if chart]

    def together(**tabs: str) -> list[View]:
        return views((name, tab, record) for name, tab in tabs.items())

    def by_series(name: str) -> list[View]:
        featured = record.featured if record.outcomes.size else []
        overall = [("All series", record)] * (FIGURES[name].series == "any" and len(featured) > 1)
        return views((name, tab, of) for tab, of in overall + featured)

    return (
        _templates()
        .get_template("page.html.j2")
        .render(
            summary=record.summary,
            together=together,
            by_series=by_series,
            span=_span(record),
            trusted=_trusted(record),
            experts=_experts(record),
            version=__version__,
            config=plotly_html.CONFIG,
            plotly=get_plotlyjs(),
        )
    )


def _span(record: Record) -> str:
    if not record.outcomes.size or not record.panel.facts.roles.time:
        return ""
    first, last = (record.axis.spelled(time) for time in (record.times.min(), record.times.max()))
    return first if first == last else f"{first} to {last}"


def _trusted(record: Record) -> str:
    """Who leads now, and since when."""
    if not record.outcomes.size or not record.next_weights.any():
        return ""
    weights, trust = record.next_weights, record.trust
    leader = int(weights.argmax())
    if (level := np.isclose(weights, weights[leader], rtol=1e-6).sum()) > 1:
        return f"For the next round, {level:,} experts share the lead, with {weights[leader]:.1%} of the weight each."
    said = f"For the next round, {record.panel.experts[leader]} counts most, with {weights[leader]:.1%} of the weight."
    periods = np.flatnonzero(trust.rounds)
    trailing = np.flatnonzero(trust.weights[periods].argmax(1) != leader)
    if not trailing.size:
        said += " It has led from the start."
    elif trailing[-1] + 1 < periods.size:
        period = periods[trailing[-1] + 1]
        first, last = record.periods.first[period], record.periods.last[period]
        unit = "" if record.axis.dated else f"{record.panel.facts.roles.time or 'round'} "
        since = record.axis.spelled(first // DAY * DAY if record.axis.dated and last - first > DAY else first)
        said += f" It has led since {'about ' * bool(first < last)}{unit}{since}."
    overall = trust.weights.sum(0) / trust.rounds.sum()
    if (most := int(overall.argmax())) != leader:
        said += f" Over the whole record, the most went to {record.panel.experts[most]}: {overall[most]:.1%}."
    return said


def _experts(record: Record) -> list[dict[str, Any]]:
    """The rows of the table of experts, best first."""
    if not record.outcomes.size:
        return []
    position = {name: i for i, name in enumerate(record.panel.experts)}
    overall = record.trust.weights.sum(0) / max(record.trust.rounds.sum(), 1)
    return [
        {
            **record.summary["by_expert"][name],
            "name": name,
            "colour": record.colours.get(position[name]),
            "weight": overall[position[name]],
            "next": record.next_weights[position[name]],
        }
        for name in wording.ranked(record.summary)[:MOST_LISTED]
    ]
