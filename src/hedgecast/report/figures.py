"""Every figure, by name."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from hedgecast.errors import SettingError
from hedgecast.messages import choices
from hedgecast.report.charts import breakdowns, calibration, forecasts, losses, regret, weights
from hedgecast.report.record import Record
from hedgecast.report.style import Chart, label


class Kind(NamedTuple):
    draw: Callable[[Record], Chart | None]  # None where the figure does not apply
    needs: str = ""  # for it to apply
    series: Literal["all", "any", "one"] = "any"  # it is of all series together, of either, or of one


_SCORES = "a scored round"
FIGURES = {
    "ranking": Kind(losses.ranking, _SCORES, "all"),
    "lead": Kind(losses.lead, "a scored round, and a plain mean whose loss is positive and finite"),
    "running_loss": Kind(losses.running_loss, _SCORES),
    "latest": Kind(forecasts.latest, "a series too long for the figure 'forecasts' to show in detail", "one"),
    "forecasts": Kind(forecasts.whole, series="one"),
    "weights": Kind(weights.weights),
    "presence": Kind(weights.presence, "experts who sleep, or more than ten"),
    "next_weights": Kind(weights.next_weights, "a forecast"),
    "weight_spread": Kind(weights.spread, "a forecast"),
    "contributions": Kind(weights.contributions, "a forecast, and for classes an outcome"),
    "regret": Kind(regret.regret, _SCORES, "all"),
    "by_series": Kind(breakdowns.by_series, "two scored series", "all"),
    "all_series": Kind(breakdowns.all_series, f"more than {breakdowns.MOST_BARS} scored series", "all"),
    "by_group": Kind(breakdowns.by_group, "--by with a column", "all"),
    "by_horizon": Kind(breakdowns.by_horizon, "origins, and two scored horizons", "all"),
    "by_hour": Kind(breakdowns.by_hour, "two scored hours of the day", "all"),
    "coverage": Kind(calibration.coverage, "scored intervals", "all"),
    "reliability": Kind(calibration.reliability, "scored probabilities"),
    "bias": Kind(calibration.bias, _SCORES),
}


def figure(record: Record, name: str, series: object = None) -> Any:
    """One figure as a `plotly.graph_objects.Figure`."""
    if name not in FIGURES:
        raise SettingError(f"There is no figure called {name!r}. {choices(name, list(FIGURES))}")
    kind = FIGURES[name]
    if series is not None:
        if kind.series == "all":
            raise SettingError(f"The figure {name!r} is of all series together. Leave out the series.")
        record = record.named(series)
    elif kind.series == "one" and record.outcomes.size:
        record = record.featured[0][1]
    chart = kind.draw(record) if record.outcomes.size else None
    if chart is None:
        raise SettingError(f"The figure {name!r} needs {kind.needs or 'a round'}. Choose another figure.")
    drawn = chart.figure()
    if record.series is not None:
        drawn.layout.title.text += f": {label(record.whole.series_names[record.series], 60)}"
    return drawn
