"""Each round's sample weight. It may come with the forecasts, or later with the outcome, as revenue does."""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgecast.errors import InputError, StateError
from hedgecast.ledger.changes import Changes
from hedgecast.ledger.slots import SLOT, located
from hedgecast.ledger.stored import SAME, WEIGHT, matched


def enter(changes: Changes, given: list[pl.DataFrame]) -> None:
    """Give rounds the weights that were sent last.

    A weight with no origin holds for every round of its series and time.
    """
    ledger, options = changes.ledger, changes.options
    now = ledger.with_unsaved(changes.near)
    before, weights = now.extra(WEIGHT), now.extra(WEIGHT).copy()
    for rows in given:
        rows = ledger.stamped(rows.select(*SLOT, "weight", origin="origin" if "origin" in rows else None))
        sent = rows.join(now.rounds.with_row_index("row"), on=SLOT, suffix=" stored", maintain_order="left")
        sent = sent.filter(pl.col("origin").is_null() | (pl.col("origin") == pl.col("origin stored")))
        weights[sent["row"].to_numpy()] = sent["weight"].to_numpy()
    changed = ~np.isclose(weights, before, rtol=SAME, atol=0, equal_nan=True)

    if (lacking := np.isnan(weights) & (located(now.rounds, now.outcomes)[1] > 0)).any():
        raise InputError(
            f"A round has an outcome but no sample weight ({ledger.place(now.rounds, lacking.argmax())}). "
            f"Nothing was changed. Send the column {options.sample_weight!r} "
            "with its forecasts, or with its outcome."
        )
    issued = changed & (now.rounds["run"] < ledger.run).to_numpy()
    if options.never_worse_than is not None and issued.any():
        raise StateError(
            f"A round was issued under the promise with another sample weight "
            f"({ledger.place(now.rounds, issued.argmax())}). Nothing was changed. Send the weight as it was."
        )
    rounds = replace(now, extras=now.extras | {WEIGHT: weights}, outcomes=now.outcomes.clear())
    ledger.add(rounds.where(changed))
    changes.correct(matched(now.rounds.filter(issued), changes.near.outcomes, SLOT))
