"""A new column that is the outcome under another name. As an expert it would leak, and win all the weight."""

import re

import numpy as np
import polars as pl

from hedgecast.ledger.store import SAME, SLOT, Ledger
from hedgecast.tables.facts import Facts
from hedgecast.tables.roles import plain

_AN_OUTCOME = (
    r"(actuals?|obs|observed|measured|real|true)(_.*)?|.*_(actuals?|obs)|sales|demand|load|units|qty|value"
)


def outcomes_among(ledger: Ledger, facts: Facts, new: list[int], told: bool, reissue: bool) -> list[str]:
    """Those of the `new` experts that behave like the outcome. `told` says if the outcome came beside them."""
    keys = facts.keys
    stamps = ledger.calendar.joined(keys["time"]).stamps(keys["time"])
    rows = pl.DataFrame([ledger.numbered(keys["series"]), stamps, keys["y"]])
    near = ledger.around(rows.select(SLOT), 1)
    stored = near.outcomes.unique(SLOT, keep="last").select(*SLOT, stored="y").cast({"time": stamps.dtype})
    issued = near.rounds.select(*SLOT, issued=True).unique().cast({"time": stamps.dtype})
    for known in (stored, issued):
        rows = rows.join(known, on=SLOT, how="left", maintain_order="left")
    y = rows["y"].fill_null(rows["stored"]).to_numpy()
    was_issued, values = rows["issued"].is_not_null().to_numpy(), facts.forecasts[:, 0]

    def is_outcome(column: int) -> bool:
        given = ~np.isnan(values[:, column])
        compared = given & ~np.isnan(y) & (y != 0)  # A zero is too often forecast exactly.
        same = np.isclose(values[compared, column], y[compared], rtol=SAME, atol=0)
        if told:
            return bool(same.size >= 3 and same.mean() >= 0.95)
        if same.size:
            return bool(same.mean() >= 0.5)
        if (given & (y == 0)).any() and not (given & np.isnan(y)).any():
            return False
        # It fills in rounds that wait for an outcome, and is empty where the others forecast new ones.
        beside_others = ~np.isnan(np.delete(values, column, axis=1)).all(axis=1)
        afterwards = (given & was_issued).any() and not (given & beside_others & ~was_issued).any()
        in_its_place = len(new) == 1 and ledger.settings.get("outcomes_inline", False)
        named = re.fullmatch(_AN_OUTCOME, plain(facts.experts[column]))
        return bool(not given.any() or (afterwards and not reissue) or in_its_place or named)

    return [facts.experts[column] for column in new if is_outcome(column)]
