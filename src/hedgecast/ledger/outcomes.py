"""Tell new outcomes and corrections from old news, and settle from when each counts.

| column | |
|---|---|
| `known_at` | as the table gave it, if it did |
| `due` | when it was known by the rules of timing; null while a --lag in steps has not passed |
| `known` | when the learner has it: not before the origins that were issued without it |
| `doubted` | it is far outside the record, so it is neither learned nor scored |
"""

from dataclasses import dataclass, replace

import polars as pl

from hedgecast.ledger import plausibility
from hedgecast.ledger.delivery import Delivery
from hedgecast.ledger.slots import CLOSES, OPENS, SLOT, beside, in_order
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import SAME, Stored, matched, unmatched
from hedgecast.messages import Message
from hedgecast.tables.timing.versions import two_outcomes


@dataclass(frozen=True, eq=False)
class News:
    versions: pl.DataFrame  # series, time, version, y, known_at
    stale: int  # series and times for which only a version older than the stored one was given
    reverted: pl.DataFrame  # those that go back to a value which a correction had replaced

    def merged(self, near: Stored) -> pl.DataFrame:
        """The first `known_at` and the latest `y` of each series and time, stored or new."""
        both = in_order(pl.concat([near.outcomes.select(self.versions.columns), self.versions]), "version")
        return both.filter(OPENS).select(*SLOT, "known_at").with_columns(both.filter(CLOSES)["y"])


@dataclass(frozen=True, eq=False)
class Written:
    late: int  # outcomes that came after a forecast that could have used them
    doubted: int
    released: Stored  # those that were doubted until today, and their rounds


def stamped(ledger: Ledger, told: pl.DataFrame) -> pl.DataFrame:
    stamps = ledger.calendar.stamps
    return told.with_columns(ledger.numbered(told["series"]), stamps(told["time"]), stamps(told["known_at"]))


def sift(ledger: Ledger, delivery: Delivery, told: pl.DataFrame, near: Stored) -> News:
    """What `told` adds. The value that was sent last holds, unless its `known_at` shows that it is older."""
    y, stated = pl.col("y"), pl.col("known_at")
    latest = near.outcomes.group_by(SLOT, maintain_order=True).agg(
        pl.col("version", "doubted").last(), now=y.last(), stated=stated.max()
    )
    told = in_order(_as_stored(told, near), "known_at", "y")
    told = beside(told.filter(OPENS | stated.ne_missing(stated.shift()) | (y != y.shift())), latest)
    # Within one table, a version with no known_at comes first.
    undated = stated.is_null() & stated.is_not_null().any().over(SLOT) & pl.col("stated").is_not_null()
    old = (y != pl.col("now")) & ((stated < pl.col("stated")).fill_null(False) | undated)
    current = told.filter(~old.fill_null(False)) if latest.height else told
    stale = told.join(current, on=SLOT, how="anti").n_unique(SLOT) if current.height < told.height else 0
    _refuse_doubt(ledger, delivery, current)

    # What repeats the value before it is no version.
    early = (y == pl.col("now")) & (stated < pl.col("stated"))
    current = current.filter(~early.fill_null(False))
    current = current.filter(y.ne_missing(pl.when(OPENS).then("now").otherwise(y.shift())))
    position = pl.int_range(pl.len())
    nth = position - pl.when(OPENS).then(position).forward_fill()
    back = matched(current.filter(pl.col("doubted").not_(), stated.is_null()), near.outcomes, [*SLOT, "y"])
    return News(current.select(*SLOT, pl.col("version").fill_null(0) + nth + 1, y, stated), stale, back)


def _as_stored(told: pl.DataFrame, near: Stored) -> pl.DataFrame:
    """A value that only lost its last digits on the way is no correction."""
    pairs = told.with_row_index().join(near.outcomes.select(*SLOT, stored="y"), on=SLOT)
    pairs = pairs.filter(pl.col("y").is_close(pl.col("stored"), rel_tol=SAME)).sort("index")
    return told.with_columns(told["y"].clone().scatter(pairs["index"], pairs["stored"]))


def _refuse_doubt(ledger: Ledger, delivery: Delivery, told: pl.DataFrame) -> None:
    """Two values with nothing to order them are refused as in any table."""
    tied = told.select(~OPENS & pl.col("known_at").eq_missing(pl.col("known_at").shift())).to_series()
    if tied.any():
        clashes = told.slice(tied.arg_true()[0] - 1, 2)
        place, time = ledger.place(*clashes.select(SLOT).row(0)), ledger.named(clashes)["time"][0]
        raise two_outcomes(ledger.spelled(clashes["y"]).to_list(), place, time, delivery.facts.roles.rest)


def enter(
    ledger: Ledger, news: News, near: Stored, due: pl.DataFrame, streams: pl.DataFrame, new_rounds: bool
) -> Written:
    """Add the news to the run. `near` and `streams` are as they were before this run.

    `due` says when the outcome of each series and time is known by the rules of timing. That can change with
    `new_rounds`, which complete a --lag in steps or show how long a period is. So the outcomes that no
    forecast has used yet are timed again.
    """
    doubted, borne_out = plausibility.doubted(ledger, news.versions, near)
    released = borne_out.outcomes
    versions = news.versions.with_columns(doubted)
    passed = in_order(near.rounds.join(streams, on="stream").group_by(SLOT).agg(pl.max("frontier")))
    stored = beside(near.outcomes, passed)
    unused = pl.col("known").is_null()
    if new_rounds and ledger.settings["moments"]:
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
    rows = unmatched(rows, near.outcomes, [*SLOT, "version", "known"])
    late = rows.filter(pl.col("version") == 1, pl.col("due") <= pl.col("frontier")).height
    rows = rows.with_columns(run=ledger.run).select(near.outcomes.columns).cast(near.outcomes.schema)
    if released.height:  # An outcome may be both timed again and borne out.
        rows = rows.update(released.select(*SLOT, "version", "doubted"), on=[*SLOT, "version"])
        rows = in_order(pl.concat([rows, unmatched(released, rows, [*SLOT, "version"])]), "version")
    ledger.add(replace(near[:0], outcomes=rows))
    return Written(late, int(doubted.sum()), borne_out)


def warnings(ledger: Ledger, news: News, told: pl.DataFrame, now: Stored) -> list[Message]:
    """On the outcomes in `told` that went back to an earlier value, or that are doubted as things are `now`."""
    suspects = matched(now.outcomes, now.outcomes.filter("doubted"), SLOT)
    doubted = suspects.filter(pl.col("version") == pl.max("version").over(SLOT), "doubted")
    texts = {
        "outcomes-reverted": (
            news.reverted,
            "Outcomes went back to a value that a correction had replaced ({which}). The value sent last holds. "
            "If an old file was sent by mistake, take this run back with `hedgecast state undo`.",
        ),
        "outcomes-doubted": (
            matched(doubted, told, SLOT),
            "Outcomes are far outside the record ({which}). They are stored, but neither learned nor scored "
            f"unless {plausibility.RUNS} runs in a row bring the like. If they are wrong, send the right ones.",
        ),
    }
    return [
        Message(code, text, which=_which(ledger, rows)) for code, (rows, text) in texts.items() if rows.height
    ]


def _which(ledger: Ledger, rows: pl.DataFrame) -> str:
    value = ledger.spelled(rows["y"].head(1)).item()
    shown = repr(value) if isinstance(value, str) else f"{value:.6g}"
    return f"{rows.height:,} in all; {shown} at {ledger.place(*rows.select(SLOT).row(0))}"
