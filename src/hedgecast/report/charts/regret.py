"""How far behind can we be? The guarantees count every cell, also those that a guard set aside."""

import numpy as np

from hedgecast import hindsight
from hedgecast.compiled import Floats
from hedgecast.report import style
from hedgecast.report.style import Chart
from hedgecast.report.timeline import PERIODS
from hedgecast.report.view import View
from hedgecast.report.wording import guarantees

CELLS = 1 << 17  # forecasts whose losses are worked out at once
SMALL = 1 << 20  # forecasts that are replayed in a moment


def regret(view: View) -> Chart | None:
    if not view.full_summary["scored"]:
        return None
    title, caption = "Regret", "Below zero, hedgecast is ahead of every expert."
    telling = guarantees.is_telling(view.summary)
    # Only a replay gives the bound's path, and a large run is not replayed for a bound that says nothing.
    if view.series is None and view.summary["bound"] is not None and (telling or view.forecasts.size < SMALL):
        arrived, regrets, bounds = view.whole.track.run.history()
        known = view.whole.timeline.known[~np.isnan(view.outcomes)]
        x = view.axis.shown(np.sort(known)[np.minimum(arrived, known.size) - 1])
        beneath: style.Trace = {"fill": "tonexty", "fillcolor": style.tint(style.WORSE, 0.08)}
        beneath["visible"] = telling or "legendonly"  # It would flatten the regret.
        bound = style.line("its bound", x, bounds, style.WORSE, 2, "dash", **beneath)
        traces = [style.ours(x, regrets, "regret"), bound]
        if telling:
            title = "Regret and its bound"
            caption = f"The dashed line is what the theorem allows, plus the measured drift. {caption}"
    else:
        times, regrets = by_period(view)
        traces = [style.ours(view.axis.shown(times), regrets, "regret")]
    y = style.titled(f"Regret, in summed {view.summary['loss_name']} loss", rangemode="tozero")
    return Chart(title, caption, traces, view.axis.layout, y, layout=style.ONE_HOVER)


def by_period(view: View) -> tuple[Floats, Floats]:
    """The end of each period that has outcomes, and the regret up to it, as the certificate counts it."""
    target, periods, weight = view.target, view.periods, view.panel.rounds.weight
    counted = np.where(target.loss.defined(view.outcomes), 1.0 if weight is None else weight[view.rows], 0.0)
    experts, step = len(view.panel.experts), 1 + CELLS // view.forecasts[0].size
    behind, met = np.zeros(periods.size * experts), np.zeros(experts, bool)
    for rows in np.array_split(np.flatnonzero(counted), 1 + counted.size // step):
        y, given = view.outcomes[rows, None, None], view.forecasts[rows]
        ours, theirs = (
            target.loss(y, p, target.parameters[:, None]) for p in (view.ours[rows, :, None], given)
        )
        awake = ~np.isnan(given + view.ours[rows, :, None])
        with np.errstate(invalid="ignore"):
            excess = np.where(awake, ours - theirs, 0.0).sum(1) * (target.share * counted[rows, None])
        slots = experts * periods.of_round[rows, None] + np.arange(experts)
        behind += np.bincount(slots.ravel(), excess.ravel(), behind.size)
        met |= awake.any((0, 1))
    kept = periods.sums(counted) > 0
    regrets = behind.reshape(-1, experts).cumsum(0)[kept]
    return periods.last[kept], np.fmax.reduce(regrets[:, met], 1, initial=np.nan)


def promise(view: View) -> Chart | None:
    """Our summed loss over the reference's, for all series together, as the outcomes arrived."""
    view = view.all_series
    terms, rounds, ours = view.whole.track.promise, view.panel.rounds, view.ours
    if terms is None:
        return None
    reference = terms.reference(rounds, view.target, ours)
    complete = ~(np.isnan(reference) & ~np.isnan(ours)).any(axis=1)
    both = ours, np.where(np.isnan(ours), np.nan, reference)
    losses = np.array([hindsight.round_losses(view.target, rounds.outcomes, one) for one in both])
    covered = complete & ~np.isnan(losses[0])
    losses = np.fmin(losses, np.inf) * (1.0 if rounds.weight is None else rounds.weight)
    times, period = np.unique(view.whole.timeline.known[covered], return_inverse=True)
    mine, theirs = (np.bincount(period, one).cumsum() for one in losses[:, covered])
    if not (theirs > 0).any():
        return None
    times, excess = times[theirs > 0], mine[theirs > 0] / theirs[theirs > 0] - 1
    # Of each stretch of times, the highest point is drawn, so that thinning hides no approach to the limit.
    stretches = np.array_split(np.arange(times.size), min(times.size, PERIODS))
    shown = [stretch[excess[stretch].argmax()] for stretch in stretches]
    x = view.axis.shown(times[shown])
    caption = "The promise is that the solid line never crosses the dashed one."
    if view.summary["promise"]["corrected"]:
        caption += " It is for the outcomes as first known, and the line is drawn from the corrected ones."
    return Chart(
        "The promise, and how it was kept",
        caption,
        [
            style.ours(x, excess[shown]),
            style.line("the limit", x, np.full(len(shown), terms.share), style.WORSE, 2, "dash"),
        ],
        view.axis.layout,
        style.titled("Summed loss so far, against the reference", tickformat="+.3~%"),
        layout=style.ONE_HOVER,
    )
