"""The report as one HTML page, and its short form for a notebook.

The page's answers are made once for all series together, and once more for each series that can be picked.
Those are compressed, and the page's script swaps them in. So every chart and sentence follows the picker.
"""

import base64
import zlib
from functools import cache
from typing import Any, NamedTuple

import jinja2
import numpy as np

from hedgecast.hindsight.summary import Summary
from hedgecast.messages import count, number
from hedgecast.report import figures, plotly_html
from hedgecast.report.charts import breakdowns, calibration, regret, weights
from hedgecast.report.style import Chart
from hedgecast.report.view import View
from hedgecast.report.wording import assumptions, findings, guarantees, losses, rankings
from hedgecast.report.wording.losses import signed

MOST_LISTED = 2000  # experts in the table
MOST_SERIES = 100  # up to this many, all can be picked
LARGEST = 3  # of more, those with the most loss can be picked, beside those that have a bar
MOST_BYTES = 9_500_000  # Series are left out rather than let the page grow beyond this.


class Tab(NamedTuple):
    """One of the charts that share a place on the page, and are chosen by their tabs."""

    name: str
    tab: str
    chart: Chart
    subject: str  # the series that it is of

    @property
    def json(self) -> str:
        return plotly_html.embedded(self.chart.plotted(self.subject))


class Choice(NamedTuple):
    """A series in the picker."""

    code: int
    name: str
    packed: str  # its answers, as compressed HTML in base 64


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hedgecast.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(assumptions=assumptions, findings=findings, guarantees=guarantees)
    environment.globals.update(losses=losses, rankings=rankings, count=count, number=number)
    return environment


def _rendered(template: str, **values: Any) -> str:
    return _templates().get_template(f"{template}.html.j2").render(values)


def notebook(summary: Summary) -> str:
    """The summary as HTML with no script, which costs nothing to make and shows in any viewer."""
    return _rendered("notebook", summary=summary)


def page(view: View) -> str:
    from plotly.offline import get_plotlyjs

    from hedgecast import __version__

    script, answers = get_plotlyjs(), _answers(view)
    room, choices = MOST_BYTES - len(script) - len(answers.encode()), []
    for code in _pickable(view):
        packed = base64.b64encode(zlib.compress(_answers(view.only(code)).encode(), 3)).decode()
        if (room := room - len(packed)) < 0:
            break
        choices.append(Choice(code, _described(view, code), packed))
    return _rendered(
        "page",
        summary=view.whole.summary,
        source=view.whole.source,
        span=_span(view),
        answers=answers,
        choices=sorted(choices, key=lambda choice: choice.name),
        version=__version__,
        config=plotly_html.CONFIG,
        plotly=script,
    )


def _pickable(view: View) -> list[int]:
    """The series that the picker should have, the most telling first."""
    if not view.outcomes.size or len(view.whole.series_names) < 2:
        return []
    series, barred = view.verdict.series, breakdowns.telling(view.whole.ranked).tolist()
    largest = np.argsort(-series.combined * series.rounds, kind="stable")[:LARGEST].tolist()
    others = range(len(view.whole.series_names) if len(view.whole.series_names) <= MOST_SERIES else 0)
    codes = [*barred[-1:], *barred[:1], view.whole.typical, *largest, *reversed(barred), *others]
    return list(dict.fromkeys(codes))


def _described(view: View, code: int) -> str:
    """A series' name in the picker, with how we did on it."""
    change, ranked = view.whole.changes[code], view.whole.ranked
    if np.isnan(change):
        return view.whole.series_names[code]
    said = "loss " + (signed(change) if change < np.inf else "infinitely higher")
    if ranked.size > 1 and code in (ranked[0], ranked[-1]):
        said += ", the best" if code == ranked[0] else ", the worst" if change > 0 else ", the least gain"
    return f"{view.whole.series_names[code]} ({said})"


def _answers(view: View) -> str:
    """The page's first five sections, for all series or for one."""

    def views(**tabs: str) -> list[Tab]:
        drawn = ((name, tab, *figures.drawn(view, name)) for name, tab in tabs.items())
        return [Tab(name, tab, chart, of.subject) for name, tab, chart, of in drawn if chart]

    scored = bool(view.summary["scored"])
    return _rendered(
        "answers",
        summary=view.summary,
        full_summary=view.full_summary,
        overall=view.whole.summary,
        subject=view.subject,
        picked=view.series is not None,
        views=views,
        trusted=weights.trusted(view),
        reliable=calibration.reliable(view) if scored else "",
        own_regret=regret.by_period(view)[1][-1] if view.parent and view.counted.any() else None,
        experts=_experts(view),
        league=view.whole.track.league if scored else None,
    )


def _span(view: View) -> str:
    if not view.outcomes.size or not view.panel.facts.roles.time:
        return ""
    first, last = (view.axis.spelled(time) for time in (view.times.min(), view.times.max()))
    return first if first == last else f"{first} to {last}"


def _experts(view: View) -> list[dict[str, Any]]:
    """The rows of the table of experts, best first."""
    if not view.outcomes.size:
        return []
    position = {name: i for i, name in enumerate(view.panel.experts)}
    overall = view.trust.weights.sum(0) / max(view.trust.rounds.sum(), 1)
    return [
        {
            **view.summary["by_expert"][name],
            "name": name,
            "colour": view.colours.get(position[name]),
            "weight": overall[position[name]],
            "next": view.next_weights[position[name]],
        }
        for name in rankings.ranked(view.summary)[:MOST_LISTED]
    ]
