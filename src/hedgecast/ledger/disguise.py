"""A new column that is the outcome under another name. As an expert it would leak, and win all the weight."""

import re
import shlex
from contextlib import suppress

import numpy as np
import polars as pl

from hedgecast.compiled import Floats
from hedgecast.errors import InputError
from hedgecast.ledger.slots import SLOT
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import SAME
from hedgecast.messages import Message
from hedgecast.tables import cells, rows
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options
from hedgecast.tables.table import Table
from hedgecast.tables.vocabulary import plain

_AN_OUTCOME = (
    r"(actuals?|obs|observed|measured|real|true)(_.*)?|.*_(actuals?|obs)|sales|demand|load|units|qty|value"
)


def outcomes_among(ledger: Ledger, table: Table, facts: Facts, options: Options, told: bool) -> list[str]:
    """The columns that are new to the file and behave like the outcome. `told` says if that came beside them.

    They are looked for among the experts that would join and, if no outcome came, the columns that are not used.
    """
    known = {*ledger.roster.experts, *ledger.roles.rest}
    columns_given = [name for name in facts.experts if name in table.frame] if options.experts is None else []
    joining = [name for name in columns_given if name not in known]
    unused = [] if told else [name for name in facts.roles.rest if name not in known]
    columns = {}
    for name in (*joining, *unused) if not facts.classes else ():
        with suppress(InputError):
            columns[name] = cells.numbers(table, name).to_numpy()
    if not columns:
        return []

    keys = rows.keyed(table, facts.roles, options)
    stamps = ledger.calendar.joined(keys["time"]).stamps(keys["time"])
    found = pl.DataFrame([ledger.numbered(keys["series"]), stamps, keys["y"]])
    near = ledger.around(found.select(SLOT), 1)
    stored = near.outcomes.unique(SLOT, keep="last").select(*SLOT, stored="y")
    for earlier in (stored, near.rounds.select(*SLOT, issued=True).unique()):
        found = found.join(earlier.cast({"time": stamps.dtype}), on=SLOT, how="left", maintain_order="left")
    y, issued = found["y"].fill_null(found["stored"]).to_numpy(), found["issued"].is_not_null().to_numpy()
    forecasts = [name for name in (facts.roles.value, *facts.experts) if name and name in table.frame]
    speaks = {name: table.column(name).is_not_null().to_numpy() for name in forecasts}

    def is_outcome(name: str, values: Floats) -> bool:
        given = ~np.isnan(values)
        compared = given & ~np.isnan(y) & (y != 0)  # A zero is too often forecast exactly.
        same = np.isclose(values[compared], y[compared], rtol=SAME, atol=0)
        if told:
            return bool(same.size >= 3 and same.mean() >= 0.95)
        if same.size:
            return bool(same.mean() >= 0.5)
        if (given & (y == 0)).any() and not (given & np.isnan(y)).any():
            return False
        # It fills in rounds that wait for an outcome, and is empty where the others forecast new ones.
        others = np.any([mask for other, mask in speaks.items() if other != name], axis=0)
        if (given & issued).any() and not (given & others & ~issued).any() and not options.reissue:
            return True
        in_its_place = len(joining) == 1 and ledger.settings.get("outcomes_inline", False)
        return name in joining and bool(
            not given.any() or in_its_place or re.fullmatch(_AN_OUTCOME, plain(name))
        )

    return [name for name, values in columns.items() if is_outcome(name, values)]


def warning(ledger: Ledger, column: str) -> Message:
    outcome = ledger.roles.outcome
    text = (
        f"The new column {column!r} behaves like the outcome{f' {outcome!r}' if outcome else ''}, so it did not join "
        f"as an expert, and nothing was taken from it. If it is the outcome, run again with --outcome "
        f"{shlex.quote(column)}. If it is a forecast, list the experts with --experts."
    )
    return Message("outcome-in-disguise", text)
