"""Each round's sample weight. It may come with the forecasts, or later with the outcome, as revenue does."""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgecast.compiled import Ints
from hedgecast.errors import InputError, StateError
from hedgecast.ledger.slots import SLOT
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import SAME, WEIGHT, Stored
from hedgecast.tables.options import Options
from hedgecast.tables.values.codes import Mask


def enter(ledger: Ledger, given: pl.DataFrame, near: Stored, options: Options) -> Ints:
    """Give rounds the weights that were sent last, and return the ids of saved ones that had been scored with others.

    `given` has series, time, origin and weight. A weight with no origin holds for every round of its series and time.
    """
    now, stamps = ledger.with_unsaved(near), ledger.calendar.stamps
    given = given.with_columns(
        ledger.numbered(given["series"]), stamps(given["time"]), stamps(given["origin"])
    )
    before = now.extras.get(WEIGHT, np.full(now.rounds.height, np.nan))
    sent = now.rounds.with_row_index("row").join(given, on=SLOT, suffix=" given")
    sent = sent.filter(pl.col("origin given").is_null() | (pl.col("origin given") == pl.col("origin")))
    weights = before.copy()
    weights[sent["row"].to_numpy()] = sent["weight"].to_numpy()
    changed = ~np.isclose(weights, before, rtol=SAME, atol=0, equal_nan=True)

    def told(outcomes: pl.DataFrame) -> Mask:
        return np.isin(now.rounds["id"], now.rounds.join(outcomes, on=SLOT, how="semi")["id"])

    def place(rounds: Mask) -> str:
        return ledger.place(*now.rounds.select(SLOT).row(int(rounds.argmax())))

    if (lacking := np.isnan(weights) & told(now.outcomes)).any():
        raise InputError(
            f"A round has an outcome but no sample weight ({place(lacking)}). Nothing was changed. Send the column "
            f"{options.sample_weight!r} with its forecasts, or in the main table with its outcome."
        )
    issued = changed & (now.rounds["run"] < ledger.run).to_numpy()
    if options.never_worse_than is not None and issued.any():
        raise StateError(
            f"A round was issued under the promise with another sample weight ({place(issued)}). Nothing was "
            "changed. Send the weight as it was."
        )
    rounds = replace(now, extras=now.extras | {WEIGHT: weights}, outcomes=now.outcomes.clear())
    ledger.add(rounds[np.flatnonzero(changed)])
    return now.rounds["id"].to_numpy()[issued & told(near.outcomes)]
