"""How far behind can we be?"""

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.report import style
from hedgecast.report.record import PERIODS, Record
from hedgecast.report.style import Chart
from hedgecast.report.timeline import Axis
from hedgecast.report.wording import guarantees


def regret(record: Record) -> Chart | None:
    record = record.uncleaned
    if not record.scored.any():
        return None
    y = style.titled(f"Summed {record.summary['loss_name']} loss", rangemode="tozero")
    caption = "Below zero, hedgecast is ahead of every expert."
    if record.series is not None:
        line = style.ours(record.axis.shown(record.scored_periods), own_regret(record), "regret")
        return Chart("Regret", caption, [line], record.axis.layout, y)
    arrived, regrets, bounds = record.track.explained.history()
    known = _known(record)[~np.isnan(record.outcomes)]
    x = record.axis.shown(np.sort(known)[np.minimum(arrived, known.size) - 1])
    traces = [style.ours(x, regrets, "regret")]
    telling = guarantees.is_telling(record.summary)
    if record.summary["bound"] is not None:
        # A bound that says nothing would flatten the regret, so it is drawn only on a click in the legend.
        beneath = {
            "visible": telling or "legendonly",
            "fill": "tonexty",
            "fillcolor": style.tint(style.WORSE, 0.08),
        }
        traces.append(style.line("its bound", x, bounds, style.WORSE, 2, "dash", **beneath))
    if telling:
        caption = f"The dashed line is what the theorem allows, plus the measured drift. {caption}"
    return Chart(
        "Regret and its bound" if telling else "Regret",
        caption,
        traces,
        record.axis.layout,
        y,
        layout={"hovermode": "x unified"},
    )


def promise(record: Record) -> Chart | None:
    """Our summed loss over the reference's, for all series together, as the outcomes arrived."""
    record = record.whole.uncleaned
    terms, rounds = record.track.promise, record.panel.rounds
    if terms is None:
        return None
    reference, ours = terms.reference(rounds, record.target, record.ours), record.ours
    covered = record.scored & ~(np.isnan(reference) & ~np.isnan(ours)).any(axis=1)
    reference = np.where(np.isnan(ours), np.nan, reference)
    times, period = np.unique(_known(record)[covered], return_inverse=True)
    mine, theirs = (np.bincount(period, record.losses(one)[covered]).cumsum() for one in (ours, reference))
    if not (theirs > 0).any():
        return None
    times, excess = times[theirs > 0], mine[theirs > 0] / theirs[theirs > 0] - 1
    # Of each stretch of times, the highest point is drawn, so that thinning hides no approach to the limit.
    stretches = np.array_split(np.arange(times.size), min(times.size, PERIODS))
    shown = [stretch[excess[stretch].argmax()] for stretch in stretches]
    x = record.axis.shown(times[shown])
    caption = "The promise is that the solid line never crosses the dashed one."
    if record.summary["promise"]["corrected"]:
        caption += " It is for the outcomes as first known, and the line is drawn from the corrected ones."
    return Chart(
        "The promise, and how it was kept",
        caption,
        [
            style.ours(x, excess[shown]),
            style.line("the limit", x, np.full(len(shown), terms.share), style.WORSE, 2, "dash"),
        ],
        record.axis.layout,
        style.titled("Summed loss so far, against the reference", tickformat="+.3~%"),
        layout={"hovermode": "x unified"},
    )


def _known(record: Record) -> Floats:
    """When each outcome was known. One that is known only after the last origin has no date of its own."""
    known = Axis.numbers(record.panel.keys["known_at"]) + (not record.panel.facts.roles.time)
    return np.where(np.isnan(known), record.times.max(), known)


def own_regret(record: Record) -> Floats:
    """One series' regret after each period that has scores. No bound is proved for a series alone."""
    periods, ours, behind = record.periods, record.losses(record.ours), []
    for i in np.flatnonzero(record.verdict.awake).tolist():
        awake = ~np.isnan(record.forecasts[:, :, i]).all(axis=1)
        with np.errstate(invalid="ignore"):
            excess = np.subtract(ours, record.losses(record.expert(i)))
        behind.append(periods.sums(np.where(awake, excess, 0.0)).cumsum())
    return np.fmax.reduce(behind)[periods.sums(record.counted) > 0]
