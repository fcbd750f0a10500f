"""How far behind can we be?"""

import numpy as np

from hedgecast.report import style
from hedgecast.report.record import Record
from hedgecast.report.style import Chart
from hedgecast.report.timeline import Axis


def regret(record: Record) -> Chart | None:
    if not record.scored.any():
        return None
    arrived, regrets, bounds = record.track.explained.history()
    keys, panel = record.panel.keys, record.panel
    known = Axis.numbers(keys["known_at"]) + (not panel.facts.roles.time)
    # An outcome that is known only after the last origin has no date of its own.
    known = np.where(np.isnan(known), record.times.max(), known)[~np.isnan(record.outcomes)]
    x = record.axis.shown(np.sort(known)[np.minimum(arrived, known.size) - 1])
    traces = [style.ours(x, regrets, "regret")]
    caption = "Below zero, hedgecast is ahead of every expert."
    if record.summary["bound"] is not None:
        beneath = {"fill": "tonexty", "fillcolor": style.tint(style.WORSE, 0.08)}
        traces.append(style.line("its bound", x, bounds, style.WORSE, 2, "dash", **beneath))
        caption = f"The solid line can never cross the dashed one. {caption}"
    return Chart(
        "Regret and its bound" if len(traces) > 1 else "Regret",
        caption,
        traces,
        record.axis.layout,
        style.titled(f"Summed {record.summary['loss_name']} loss", rangemode="tozero"),
        layout={"hovermode": "x unified"},
    )
