"""Learn one part of a hub, under as much of the promise as can be kept for it."""

from dataclasses import replace
from functools import partial

import numpy as np

from hedgecast.engine import Promise
from hedgecast.jobs.learning import Progress, afresh, learn
from hedgecast.messages import Message
from hedgecast.rules import Rule
from hedgecast.tables.hub.calendar import Calendar
from hedgecast.tables.hub.parts import Part
from hedgecast.tables.options import Options
from hedgecast.tables.panel import Panel
from hedgecast.tracks import FORECAST, Track


def learn_part(
    part: Part, rule: Rule, promise: Promise | None, options: Options, calendar: Calendar, progress: Progress
) -> Track:
    # The target data has applied --lag already, and the part's own promise replaces that of the options.
    options = replace(options, lag=0, never_worse_than=None, promise_each_series=False)
    kept, limits = _promised(promise, part, calendar)
    panel = Panel.of(part.facts, options, rule.pooled)
    panel = replace(panel, timing=(part.timing,), warnings=(*panel.warnings, *limits))
    return learn(panel, rule, options, progress, partial(afresh, issued=part.standing), kept)[FORECAST]


def _promised(
    promise: Promise | None, part: Part, calendar: Calendar
) -> tuple[Promise | None, list[Message]]:
    """The promise that can be kept for a part's values as they are written, and a warning for what it leaves out."""
    if promise is None:
        return None, []
    if part.samples is not None:
        return None, [
            Message("hub-promise-limited", "The promise does not cover samples, which are drawn at random.")
        ]
    limits, reference = [], part.facts.reference
    if part.output_type == "cdf" and promise.each_series:
        promise = replace(promise, each_series=False)
        limits.append(
            "The thresholds of a cdf are sorted together, so the promise is for their sum, not for each."
        )
    due = part.rounds_of(calendar.due)
    if reference and (lacking := np.isnan(reference.forecasts[due]).all(axis=1).sum()):
        limits.append(
            f"{reference.name} has not given {lacking:,} of the forecasts of round {calendar.due}, so those are "
            "outside the promise. Rerun once it has."
        )
    conform = partial(part.issued, config=calendar.config)
    fitted = replace(promise, conform=conform, whole=part.whole(calendar.config))
    return fitted, [Message("hub-promise-limited", text) for text in limits]
