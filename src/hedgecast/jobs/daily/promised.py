"""What a promise keeps with each round of a state file: the reference and the proposal as they were at issue.

Both could be worked out again, but not always to the same values: a new expert's backtest changes the plain
mean of old rounds, and a correction or a new release changes what the rule would have proposed.
"""

from dataclasses import replace

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.engine import Promise
from hedgecast.ledger.history import History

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


def extras(history: History, reference: Floats, proposals: Floats) -> dict[str, Floats]:
    """The numbers to store, by name."""
    return {
        name: column
        for what, values in zip(_KEPT, (reference, proposals), strict=True)
        for name, column in zip(_names(history, what), values.T, strict=True)
    }


def _names(history: History, what: str) -> list[str]:
    roster = history.ledger.roster
    return [f"promise: {what} {part}" for part in roster.levels or roster.classes or ["point"]]
