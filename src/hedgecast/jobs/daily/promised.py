"""Keep a promise from run to run.

Each round is stored with its reference and its proposal as they were at issue.
Both could be worked out again, but not always to the same values: a new expert's backtest changes the plain
mean of old rounds, and a correction or a new release changes what the rule would have proposed.
"""

from dataclasses import replace

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.engine import Audit, Promise, Rounds, Target
from hedgecast.engine.banks import Banks
from hedgecast.engine.promise import reference_of
from hedgecast.jobs.daily.plan import Plan
from hedgecast.ledger.history import History
from hedgecast.tracks import FORECAST

_KEPT = ("reference", "proposal")


def recalled(promise: Promise, history: History) -> Promise:
    """The promise, told what the stored rounds were issued from."""
    earlier = []
    for what in _KEPT:
        values = np.column_stack([history.stored.extra(name) for name in _names(history, what)])
        if history.ledger.roster.classes:  # A class that came later had probability 0.
            values = np.where(np.isnan(values).all(axis=1, keepdims=True), np.nan, np.nan_to_num(values))
        earlier.append(values)
    return replace(promise, earlier=(earlier[0], earlier[1]))


def keep(
    promise: Promise, plan: Plan, rounds: Rounds, target: Target, proposals: Floats
) -> tuple[Floats, Audit, list[Banks]]:
    """The forecasts to issue, how the promise has been kept over the whole record, and its banks after each step."""
    history, new, before = plan.history, plan.new, plan.kept.banks if plan.kept else None
    promise = recalled(promise, history)
    assert promise.earlier
    for what, earlier, now in zip(
        _KEPT, promise.earlier, (reference_of(rounds, target), proposals), strict=True
    ):
        earlier[new] = now[new]
        history.ledger.annotate(history.ids[new], _names(history, what), now[new])

    # A round that is out of order gets nothing from the bank: that belongs to the rounds around it.
    astray, issued = new & (plan.blind | plan.parked | plan.backfilled), history.issued[FORECAST].copy()
    apart = promise.keep(
        promise.opened(rounds), rounds, target, proposals, issued, (astray, np.zeros_like(new))
    )
    issued[astray] = apart[astray]
    in_order = plan.forecast & ~plan.parked, plan.learned
    issued = promise.keep(promise.opened(rounds, before), rounds, target, proposals, issued, in_order)

    banks, after = promise.opened(rounds, before), []
    for step in plan.steps:
        promise.keep(banks, rounds, target, proposals, issued, (step.forecast, step.learned))
        after.append(banks.copy())
    promise.keep(banks, rounds, target, proposals, issued, plan.beyond)
    return issued, promise.audit(banks), after


def _names(history: History, what: str) -> list[str]:
    roster = history.ledger.roster
    return [f"promise: {what} {part}" for part in roster.levels or roster.classes or ["point"]]
