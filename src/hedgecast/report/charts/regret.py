"""How far behind can we be?"""

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.report import style
from hedgecast.report.record import Record
from hedgecast.report.style import Chart
from hedgecast.report.timeline import Axis


def regret(record: Record) -> Chart | None:
    if not record.scored.any():
        return None
    y = style.titled(f"Summed {record.summary['loss_name']} loss", rangemode="tozero")
    caption = "Below zero, hedgecast is ahead of every expert."
    if record.series is not None:
        line = style.ours(record.axis.shown(record.scored_periods), own_regret(record), "regret")
        return Chart("Regret", caption, [line], record.axis.layout, y)
    arrived, regrets, bounds = record.track.explained.history()
    keys, panel = record.panel.keys, record.panel
    known = Axis.numbers(keys["known_at"]) + (not panel.facts.roles.time)
    # An outcome that is known only after the last origin has no date of its own.
    known = np.where(np.isnan(known), record.times.max(), known)[~np.isnan(record.outcomes)]
    x = record.axis.shown(np.sort(known)[np.minimum(arrived, known.size) - 1])
    traces = [style.ours(x, regrets, "regret")]
    if record.summary["bound"] is not None:
        beneath = {"fill": "tonexty", "fillcolor": style.tint(style.WORSE, 0.08)}
        traces.append(style.line("its bound", x, bounds, style.WORSE, 2, "dash", **beneath))
        caption = f"The solid line can never cross the dashed one. {caption}"
    return Chart(
        "Regret and its bound" if len(traces) > 1 else "Regret",
        caption,
        traces,
        record.axis.layout,
        y,
        layout={"hovermode": "x unified"},
    )


def own_regret(record: Record) -> Floats:
    """One series' regret after each period that has scores. No bound is proved for a series alone."""
    periods, ours, behind = record.periods, record.losses(record.ours), []
    for i in np.flatnonzero(record.verdict.awake).tolist():
        awake = ~np.isnan(record.forecasts[:, :, i]).all(axis=1)
        with np.errstate(invalid="ignore"):
            excess = np.subtract(ours, record.losses(record.expert(i)))
        behind.append(periods.sums(np.where(awake, excess, 0.0)).cumsum())
    return np.fmax.reduce(behind)[periods.sums(record.counted) > 0]
