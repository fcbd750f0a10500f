"""Tell new outcomes and corrections from old news, and settle from when each counts.

| column | |
|---|---|
| `known_at` | as the table gave it, if it did |
| `due` | when it was known by the rules of timing; null while a --lag in steps has not passed |
| `known` | when the learner has it: not before the origins that were issued without it |
| `doubted` | it is far outside the record, so it is neither learned nor scored |
"""

from dataclasses import replace

import polars as pl

from hedgecast.engine.checks import check_outcomes
from hedgecast.errors import InputError, RoundError
from hedgecast.ledger import plausibility
from hedgecast.ledger.changes import Changes
from hedgecast.ledger.slots import CLOSES, OPENS, SLOT, beside, in_order, located
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import SAME, VERSION, Stored, matched, unmatched
from hedgecast.messages import Message
from hedgecast.tables.roles import Roles
from hedgecast.tables.timing.versions import two_outcomes

_WARNINGS = {
    "outcomes-reverted": "Outcomes went back to a value that a correction had replaced ({which}). The value sent last "
    "holds. If an old file was sent by mistake, take this run back with `hedgecast state undo`.",
    "outcomes-doubted": "Outcomes are far outside the record ({which}). They are stored, but neither learned nor "
    f"scored unless {plausibility.RUNS} runs in a row bring the like. If they are wrong, send the right ones.",
}


def sift(changes: Changes, told: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """The new versions in `told`. The value that was sent last holds, unless its `known_at` shows that it is older.

    They have series, time, version, y and known_at.
    """
    ledger, near = changes.ledger, changes.near
    y, stated = pl.col("y"), pl.col("known_at")
    stored = near.outcomes.group_by(SLOT, maintain_order=True).agg(
        pl.col("version", "doubted").last(), now=y.last(), stated=stated.max()
    )
    told = in_order(_as_stored(told, near), "known_at", "y")
    told = beside(told.filter(OPENS | stated.ne_missing(stated.shift()) | (y != y.shift())), stored)
    # Within one table, a version with no known_at comes first.
    undated = stated.is_null() & stated.is_not_null().any().over(SLOT) & pl.col("stated").is_not_null()
    old = (y != pl.col("now")) & ((stated < pl.col("stated")).fill_null(False) | undated)
    current = told.filter(~old.fill_null(False)) if stored.height else told
    if current.height < told.height:
        changes.counts["superseded_outcomes"] = unmatched(told, current, SLOT).n_unique(SLOT)
    _refuse_doubt(ledger, current, roles)

    # What repeats the value before it is no version.
    early = (y == pl.col("now")) & (stated < pl.col("stated"))
    current = current.filter(~early.fill_null(False))
    current = current.filter(y.ne_missing(pl.when(OPENS).then("now").otherwise(y.shift())))
    position = pl.int_range(pl.len())
    nth = position - pl.when(OPENS).then(position).forward_fill()
    corrections = current.filter(pl.col("doubted").not_(), stated.is_null())
    changes.reverted = matched(corrections, near.outcomes, [*SLOT, "y"])
    try:  # An outcome that comes before its round is not played today, but must not spoil a later run.
        check_outcomes(current["y"].to_numpy(), ledger.roster.target(changes.options.loss))
    except RoundError as error:
        raise InputError(error.at(ledger.place(current, error.round))) from None
    return current.select(*SLOT, pl.col("version").fill_null(0) + nth + 1, y, stated)


def latest(near: Stored, news: pl.DataFrame) -> pl.DataFrame:
    """The first `known_at` and the latest `y` of each series and time, stored or new."""
    both = in_order(pl.concat([near.outcomes.select(news.columns), news]), "version")
    return both.filter(OPENS).select(*SLOT, "known_at").with_columns(both.filter(CLOSES)["y"])


def _as_stored(told: pl.DataFrame, near: Stored) -> pl.DataFrame:
    """A value that only lost its last digits on the way is no correction."""
    pairs = told.with_row_index().join(near.outcomes.select(*SLOT, stored="y"), on=SLOT)
    pairs = pairs.filter(pl.col("y").is_close(pl.col("stored"), rel_tol=SAME)).sort("index")
    return told.with_columns(told["y"].clone().scatter(pairs["index"], pairs["stored"]))


def _refuse_doubt(ledger: Ledger, told: pl.DataFrame, roles: Roles) -> None:
    """Two values with nothing to order them are refused as in any table."""
    tied = told.select(~OPENS & pl.col("known_at").eq_missing(pl.col("known_at").shift())).to_series()
    if tied.any():
        clashes = told.slice(tied.arg_true()[0] - 1, 2)
        place, time = ledger.place(clashes), ledger.named(clashes)["time"][0]
        raise two_outcomes(ledger.spelled(clashes["y"]).to_list(), place, time, roles.rest)


def enter(changes: Changes, told: pl.DataFrame, news: pl.DataFrame, due: pl.DataFrame) -> None:
    """Add the new versions to the run, after its rounds.

    `due` says when the outcome of each series and time is known by the rules of timing. That can change with
    new rounds, which complete a --lag in steps or show how long a period is. So the outcomes that no
    forecast has used yet are timed again.
    """
    ledger, near = changes.ledger, changes.near
    doubted, released = plausibility.doubted(changes, news)
    versions = news.with_columns(doubted)
    passed = in_order(near.rounds.join(changes.streams, on="stream").group_by(SLOT).agg(pl.max("frontier")))
    stored = beside(near.outcomes, passed)
    unused = pl.col("known").is_null()
    if changes.new.size and ledger.settings["moments"]:
        unused |= (pl.col("known") > pl.col("frontier")).fill_null(True) & pl.col("known_at").is_null()
    before = stored.filter(~unused).group_by(SLOT, maintain_order=True).agg(before=pl.max("known"))
    rows = in_order(pl.concat([stored.filter(unused).select(versions.columns), versions]), "version")
    for others in (due, passed, before):
        rows = beside(rows, others)
    rows = rows.with_columns(due=pl.coalesce("known_at", "due"))
    arrival = pl.max_horizontal("due", "frontier", "before")
    rows = rows.with_columns(known=pl.when(pl.col("due").is_not_null()).then(arrival))
    undated = (pl.col("version") > 1) & pl.col("known_at").is_null()  # a correction was not there at its time
    rows = rows.with_columns(due=pl.when(undated).then("known").otherwise("due"))
    rows = unmatched(rows, near.outcomes, [*VERSION, "known"])
    late = rows.filter(pl.col("version") == 1, pl.col("due") <= pl.col("frontier")).height
    rows = rows.with_columns(run=ledger.run).select(near.outcomes.columns).cast(near.outcomes.schema)
    if released.height:  # An outcome may be both timed again and borne out.
        rows = rows.update(released.select(*VERSION, "doubted"), on=VERSION)
        rows = in_order(pl.concat([rows, unmatched(released, rows, VERSION)]), "version")
    ledger.add(replace(near[:0], outcomes=rows))

    now = ledger.with_unsaved(near)
    ledger.extents.revise(now.outcomes)
    first, corrected = news.filter(version=1), news.filter(pl.col("version") > 1)
    changes.settled = matched(near.rounds, first, SLOT)["id"].to_numpy()
    changes.correct(matched(near.rounds, unmatched(corrected, first, SLOT), SLOT))
    changes.example = ledger.place(corrected) if corrected.height else ""
    changes.counts.update(
        new_outcomes=first.height,
        late_outcomes=late,
        corrected_outcomes=corrected.n_unique(SLOT),
        doubted_outcomes=int(doubted.sum()),
        borne_out_outcomes=released.height,
        unmatched_outcomes=int((located(first, now.rounds)[1] == 0).sum()),
    )
    _warn(changes, "outcomes-reverted", changes.reverted)
    _warn(changes, "outcomes-doubted", matched(now.outcomes.filter(CLOSES, "doubted"), told, SLOT))


def _warn(changes: Changes, code: str, rows: pl.DataFrame) -> None:
    if rows.height:
        value = changes.ledger.spelled(rows["y"].head(1)).item()
        shown = repr(value) if isinstance(value, str) else f"{value:.6g}"
        which = f"{rows.height:,} in all; {shown} at {changes.ledger.place(rows)}"
        changes.warnings.append(Message(code, _WARNINGS[code], which=which))
