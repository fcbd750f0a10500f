"""Where does it work?"""

from typing import Any

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.report import style
from hedgecast.report.charts.losses import loss_title
from hedgecast.report.overview import best_first
from hedgecast.report.style import Chart, change, label, ratio
from hedgecast.report.timeline import Axis, zone_of
from hedgecast.report.view import View
from hedgecast.report.wording.losses import signed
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


def _means(view: View, groups: Numbers, forecast: Floats) -> Floats:
    """A forecast's mean loss in each group."""
    return ratio(np.bincount(groups, view.losses(forecast)), np.bincount(groups, view.counted))


def _rival(view: View) -> str:
    return "the plain mean" if view.reference is None else "the reference"


def telling(ranked: Ints) -> Ints:
    """Of things in order, those that get a bar: all of a few, or the best, the typical and the worst of many."""
    if ranked.size <= MOST_BARS:
        return ranked
    return np.r_[ranked[:ENDS], ranked[ranked.size // 2 - 1 :][:3], ranked[-ENDS:]]


def _compared(
    title: str, rival: str, names: list[str], changes: Floats, chosen: int | None = None, hint: str = ""
) -> Chart | None:
    """Bars for the `telling` ones, and for the `chosen` one in bold. Each bar carries its position in `names`."""
    ranked = best_first(changes)
    if ranked.size < 2:
        return None
    caption = f"Left of zero, hedgecast did better than {rival}."
    if ranked.size > MOST_BARS:
        caption += f" These are the {ENDS} best, the 3 most typical and the {ENDS} worst of {ranked.size:,}."
    order = ranked[np.isin(ranked, [*telling(ranked), -1 if chosen is None else chosen])].tolist()
    shares = changes[order]
    figures = [signed(share) if share < np.inf else "infinite" for share in shares]
    marks = style.bars(
        np.minimum(shares, max(abs(shares[shares < np.inf]), default=0) or 1.0),
        [style.OURS if share < 0 else style.WORSE for share in shares],
        [f"{label(names[i], 80)}: {figure}" for i, figure in zip(order, figures, strict=True)],
        customdata=order,
    )
    short = style.labels([names[i] for i in order])
    short = [f"<b>▸ {name}</b>" if i == chosen else name for i, name in zip(order, short, strict=True)]
    x = style.titled(f"Loss against {rival}", tickformat=".3~%")
    return style.ranked_bars(title, caption + hint, marks, short, figures, x)


def by_series(view: View) -> Chart | None:
    whole, hint = view.whole, " Click a bar to pick its series."
    return _compared("By series", _rival(view), whole.series_names, whole.changes, view.series, hint)


def all_series(view: View) -> Chart | None:
    changes = view.whole.changes[np.isfinite(view.whole.changes)]
    if changes.size <= MOST_BARS:
        return None
    low, high = np.quantile(changes, [0.005, 0.995])
    width = (high - low) / 40 or 0.01
    bins, counts = np.unique(np.floor(changes.clip(low, high) / width), return_counts=True)
    marks = {"type": "bar", "x": (bins + 0.5) * width, "y": counts, "width": 0.9 * width}
    marks |= {"marker": {"color": [style.OURS if b < 0 else style.WORSE for b in bins]}}
    return Chart(
        f"All {changes.size:,} series",
        f"The typical series' loss is {signed(float(np.median(changes)))} against {_rival(view)}. "
        "The outermost bars include everything beyond them.",
        [marks | {"hovertemplate": "%{y:,} series near %{x}<extra></extra>"}],
        style.titled(f"Loss against {_rival(view)}", tickformat=".3~%"),
        style.titled("Number of series"),
        300,
    )


def by_group(view: View) -> Chart | None:
    panel = view.panel
    if not panel.facts.roles.by or "group" not in panel.keys:
        return None
    values = panel.keys["group"][view.rows]
    groups = codes(values)
    names = [str(name) for name in values.gather(firsts(groups))]
    changes = change(_means(view, groups, view.ours), _means(view, groups, view.mean))
    return _compared(f"By {panel.by}", "the plain mean", names, changes)


def _profile(view: View, title: str, values: pl.Series, axis: dict[str, Any]) -> Chart | None:
    """The mean loss at each value: ours, the plain mean's and the best expert's."""
    groups, best = codes(values), view.verdict.best_expert
    x = values.gather(firsts(groups)).cast(pl.Float64).to_numpy()
    kept = ~np.isnan(x) & (np.bincount(groups, view.counted) > 0)
    if kept.sum() < 2 or best is None:
        return None
    return Chart(
        title,
        f"Lower is better. {view.panel.experts[best]} is the best expert over all rounds, in hindsight.",
        view.lines(x[kept], lambda forecast: _means(view, groups, forecast)[kept], [best]),
        axis | {"showgrid": False, "zeroline": False} | ({"dtick": 1} if np.ptp(x[kept]) < 10 else {}),
        style.titled(loss_title(view)),
        360,
        style.ONE_HOVER,
    )


def by_horizon(view: View) -> Chart | None:
    if (horizons := view.whole.timeline.horizons) is None:
        return None
    horizons, origins = horizons[view.rows], view.panel.keys["origin"][view.rows]
    steps = horizons.cast(pl.Float64).to_numpy()
    if not (steps > 0).any() or np.nanmax(steps) > LONGEST_HORIZON:
        return None
    unit = "steps"
    if view.axis.dated and np.isfinite(each := ratio(view.times - Axis.numbers(origins), steps)).any():
        hours = np.nanmedian(each) / 3_600_000
        unit = next((name for name, length in _HOURS.items() if abs(hours / length - 1) < 0.05), unit)
    return _profile(view, "By horizon", horizons, style.titled(f"Horizon ({unit} ahead)"))


def by_hour(view: View) -> Chart | None:
    keys = view.panel.facts.keys
    times = keys.get_column("local", default=keys["time"])[view.rows]
    if times.dtype != pl.Datetime:
        return None
    axis = style.titled(f"Hour of the day{zone_of(times)}", dtick=3)
    return _profile(view, "By hour", clock.wall(times).dt.hour(), axis)
