"""Every figure, by name."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from hedgecast.errors import SettingError
from hedgecast.messages import choices
from hedgecast.report.charts import breakdowns, calibration, forecasts, intervals, losses, regret, weights
from hedgecast.report.style import Chart
from hedgecast.report.view import View


class Kind(NamedTuple):
    draw: Callable[[View], Chart | None]  # None where the figure does not apply
    needs: str = ""  # for it to apply
    series: Literal["all", "any", "one"] = "any"  # it is of all series together, of either, or of one


_SCORES = "a scored round"
FIGURES = {
    "ranking": Kind(losses.ranking, _SCORES),
    "skill": Kind(losses.skill, "an expert who missed over 1% of the scored rounds"),
    "lead": Kind(losses.lead, "a scored round, and a plain mean whose loss is positive and finite"),
    "running_loss": Kind(losses.running_loss, _SCORES),
    "latest": Kind(forecasts.latest, "a series too long for the figure 'forecasts' to show in detail", "one"),
    "forecasts": Kind(forecasts.whole, series="one"),
    "weights": Kind(weights.weights),
    "presence": Kind(weights.presence, "experts who sleep, or more than ten"),
    "next_weights": Kind(weights.next_weights, "a forecast"),
    "weight_spread": Kind(weights.spread, "a forecast"),
    "contributions": Kind(weights.contributions, "a forecast, and for classes an outcome"),
    "promise": Kind(regret.promise, "--never-worse-than, and a scored round", "all"),
    "interval_weights": Kind(intervals.interval_weights, "both the experts' intervals and learned ones"),
    "regret": Kind(regret.regret, _SCORES),
    "by_series": Kind(breakdowns.by_series, "two scored series", "all"),
    "all_series": Kind(breakdowns.all_series, f"more than {breakdowns.MOST_BARS} scored series", "all"),
    "by_group": Kind(breakdowns.by_group, "--by with a column"),
    "by_horizon": Kind(breakdowns.by_horizon, "origins, and two scored horizons"),
    "by_hour": Kind(breakdowns.by_hour, "two scored hours of the day"),
    "coverage": Kind(calibration.coverage, "scored intervals"),
    "coverage_by_horizon": Kind(intervals.coverage_by_horizon, "scored intervals at two horizons"),
    "width_by_horizon": Kind(intervals.width_by_horizon, "scored intervals at two horizons"),
    "reliability": Kind(calibration.reliability, "scored probabilities"),
    "bias": Kind(calibration.bias, _SCORES),
}


def drawn(view: View, name: str) -> tuple[Chart | None, View]:
    """A figure's chart if it applies, and the view that it is of."""
    kind = FIGURES[name]
    if not view.outcomes.size:
        return None, view
    of = view.one_series if kind.series == "one" else view
    return kind.draw(of), of.all_series if kind.series == "all" else of


def figure(view: View, name: str, series: object = None) -> Any:
    """One figure as a `plotly.graph_objects.Figure`."""
    from plotly.graph_objects import Figure

    if name not in FIGURES:
        raise SettingError(f"There is no figure called {name!r}. {choices(name, list(FIGURES))}")
    kind = FIGURES[name]
    if series is not None and kind.series == "all":
        raise SettingError(f"The figure {name!r} is of all series together. Leave out the series.")
    chart, of = drawn(view if series is None else view.named(series), name)
    if chart is None:
        raise SettingError(f"The figure {name!r} needs {kind.needs or 'a round'}. Choose another figure.")
    plotted = chart.plotted(of.subject)
    return Figure(plotted["data"], plotted["layout"] | {"template": "none"})
