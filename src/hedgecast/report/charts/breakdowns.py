"""Where does it work?"""

from typing import Any

import numpy as np
import polars as pl

from hedgecast.compiled import Floats
from hedgecast.report import style, wording
from hedgecast.report.charts.losses import loss_title
from hedgecast.report.record import Record, change, ratio
from hedgecast.report.style import Chart, label
from hedgecast.report.timeline import Axis
from hedgecast.tables.timing.steps import Steps
from hedgecast.tables.values import clock
from hedgecast.tables.values.codes import Numbers, codes, firsts

MOST_BARS = 30
ENDS = 5  # the best and the worst that are drawn of many
LONGEST_HORIZON = 1000  # beyond this, the steps are an accident of the time stamps
_HOURS = {
    "minutes": 1 / 60,
    "hours": 1,
    "days": 24,
    "weeks": 168,
    "months": 730,
    "quarters": 2191,
    "years": 8766,
}
_AGAINST = "Loss against the plain mean"


def _means(record: Record, groups: Numbers, forecast: Floats) -> Floats:
    """A forecast's mean loss in each group."""
    sums = np.bincount(groups, np.where(record.scored, record.losses(forecast), 0.0))
    return ratio(sums, np.bincount(groups, record.scored))


def _compared(title: str, names: list[str], changes: Floats) -> Chart | None:
    """A bar for each name, or for the best, the typical and the worst of many."""
    order = changes.argsort(kind="stable")[: np.count_nonzero(~np.isnan(changes))]
    if order.size < 2:
        return None
    caption = "Left of zero, hedgecast did better than the plain mean."
    if order.size > MOST_BARS:
        caption += f" These are the {ENDS} best, the 3 most typical and the {ENDS} worst of {order.size:,}."
        order = np.r_[order[:ENDS], order[order.size // 2 - 1 :][:3], order[-ENDS:]]
    figures = [wording.percent(share, "+") for share in changes[order]]
    anchor, column = style.beside(figures)
    hover = [f"{label(names[i], 80)}: {figure}" for i, figure in zip(order, figures, strict=True)]
    colours = [style.OURS if share < 0 else style.WORSE for share in changes[order]]
    return Chart(
        title,
        caption,
        [style.bars(changes[order], colours, hover), anchor],
        style.titled(_AGAINST, tickformat=".3~%"),
        style.listing([label(names[i], 20) for i in order]),
        max(70 + 17 * order.size, 200),
        column,
    )


def by_series(record: Record) -> Chart | None:
    return _compared("By series", record.series_names, record.changes)


def all_series(record: Record) -> Chart | None:
    changes = record.changes[~np.isnan(record.changes)]
    if changes.size <= MOST_BARS:
        return None
    low, high = np.quantile(changes, [0.005, 0.995])
    width = (high - low) / 40 or 0.01
    bins, counts = np.unique(np.floor(changes.clip(low, high) / width), return_counts=True)
    marks = {"type": "bar", "x": (bins + 0.5) * width, "y": counts, "width": 0.9 * width}
    marks |= {"marker": {"color": [style.OURS if b < 0 else style.WORSE for b in bins]}}
    return Chart(
        f"All {changes.size:,} series",
        f"The typical series' loss is {wording.percent(float(np.median(changes)), '+')} against the plain mean. "
        "The outermost bars include everything beyond them.",
        [marks | {"hovertemplate": "%{y:,} series near %{x}<extra></extra>"}],
        style.titled(_AGAINST, tickformat=".3~%"),
        style.titled("Number of series"),
        300,
    )


def by_group(record: Record) -> Chart | None:
    panel = record.panel
    if not panel.facts.roles.by or "group" not in panel.keys:
        return None
    groups = codes(panel.keys["group"])
    names = [str(name) for name in panel.keys["group"].gather(firsts(groups))]
    changes = change(_means(record, groups, record.ours), _means(record, groups, record.mean))
    return _compared(f"By {panel.by}", names, changes)


def _profile(record: Record, title: str, values: pl.Series, axis: dict[str, Any]) -> Chart | None:
    """The mean loss at each value: ours, the plain mean's and the best expert's."""
    groups, best = codes(values), record.track.verdict.best_expert
    x, ours = values.gather(firsts(groups)).cast(pl.Float64).to_numpy(), _means(record, groups, record.ours)
    kept = ~np.isnan(x + ours)
    if kept.sum() < 2 or best is None:
        return None
    x, name = x[kept], record.panel.experts[best]
    traces = [
        style.line(name, x, _means(record, groups, record.expert(best))[kept], record.colours[best]),
        style.plain(x, _means(record, groups, record.mean)[kept]),
        style.ours(x, ours[kept]),
    ]
    return Chart(
        title,
        f"Lower is better. {name} is the best expert over all rounds, in hindsight.",
        traces,
        axis | {"showgrid": False, "zeroline": False} | ({"dtick": 1} if np.ptp(x) < 10 else {}),
        style.titled(loss_title(record)),
        360,
        {"hovermode": "x unified"},
    )


def by_horizon(record: Record) -> Chart | None:
    panel, origins = record.panel, record.panel.keys["origin"]
    if panel.by == "horizon" and panel.keys["group"].dtype.is_numeric():
        horizons = panel.keys["group"]
    elif panel.facts.roles.origin:
        horizons = Steps.of(panel.facts).horizons(origins)
    else:
        return None
    steps = horizons.cast(pl.Float64).to_numpy()
    if not (steps > 0).any() or np.nanmax(steps) > LONGEST_HORIZON:
        return None
    unit = "steps"
    if record.axis.dated and np.isfinite(each := ratio(record.times - Axis.numbers(origins), steps)).any():
        hours = np.nanmedian(each) / 3_600_000
        unit = next((name for name, length in _HOURS.items() if abs(hours / length - 1) < 0.05), unit)
    return _profile(record, "By horizon", horizons, style.titled(f"Horizon ({unit} ahead)"))


def by_hour(record: Record) -> Chart | None:
    keys = record.panel.facts.keys
    times = keys.get_column("local", default=keys["time"])
    if times.dtype != pl.Datetime:
        return None
    zone = f" ({clock.zone(times)})" if clock.zone(times) else ""
    return _profile(
        record, "By hour", clock.wall(times).dt.hour(), style.titled(f"Hour of the day{zone}", dtick=3)
    )
