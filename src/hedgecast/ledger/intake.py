"""Write one delivery into the ledger, and say what it changed."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hedgecast.compiled import Ints
from hedgecast.engine import Target
from hedgecast.engine.checks import check_outcomes
from hedgecast.errors import InputError, RoundError
from hedgecast.ledger import outcomes, rounds, settings
from hedgecast.ledger.delivery import Delivery
from hedgecast.ledger.stamps import Calendar
from hedgecast.ledger.store import SLOT, Ledger
from hedgecast.messages import Message, code_of
from hedgecast.tables.options import Options
from hedgecast.tables.panel import Panel
from hedgecast.tables.timing.assign import between_times
from hedgecast.tables.values.clock import Span

WEEK = 8  # steps that show whether a series skips weekends


@dataclass(frozen=True, eq=False)
class Intake:
    """Rounds are given by their ids."""

    given: Ints  # in the table's order
    new: Ints
    backfilled: Ints  # new, but with an origin that their pool had already passed
    settled: Ints  # stored before, and with an outcome since today
    relearn: str | None  # why what was learned so far no longer holds
    revised: bool  # a new round must not see some correction
    changed: bool
    counts: dict[str, int]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def take(ledger: Ledger, delivery: Delivery, options: Options, pooled: bool) -> Intake:
    facts, told = delivery.facts, delivery.told
    calendar = ledger.calendar if ledger.run else Calendar.of(facts.keys["time"])
    for times in (facts.keys["time"], told["time"]):
        calendar = calendar.joined(times)
    for times in (facts.keys.get_column("origin", default=told["time"]), told["known_at"]):
        wider = calendar.joined(times)
        calendar = calendar if calendar.dated else wider
    ledger.calendar = calendar

    ahead, lag = Span.of(options.ahead or 0, "--ahead"), Span.of(options.lag or 0, "--lag")
    issued = (
        options.issued_at is not None or ledger.settings["roles"]["origin"] or (ahead and not ahead.steps)
    )
    on_the_calendar = (issued and calendar.dated) or (options.by or "").lower() == "horizon"
    reach = max(ahead.steps or 1, lag.steps or 1, WEEK if on_the_calendar else 1)
    told = outcomes.stamped(ledger, told)
    slots = pl.DataFrame([ledger.numbered(facts.keys["series"]), calendar.stamps(facts.keys["time"])])
    streams = ledger.streams()
    if options.pool != "none" and between_times(options, bool(ledger.settings["roles"]["known_at"])):
        # A step back then leads to the pool's previous time, which may be that of any series.
        ends = slots.select(time=pl.concat([pl.min("time"), pl.max("time")])).drop_nulls()
        slots = pl.concat([slots, streams.select("series").unique().join(ends, how="cross")])
    near = ledger.around(pl.concat([slots, told.select(SLOT)]), reach)
    news = outcomes.sift(ledger, delivery, told, near)
    _check(ledger, news.versions, options)
    entered = rounds.enter(ledger, facts, near, news.beside(near), options, pooled)
    written = outcomes.enter(ledger, news, near, entered.due, streams, bool(entered.panel))
    new, panel = entered.new, entered.panel
    if panel is not None:
        ledger.settings["timing"] = panel.timing
    settings.remember(ledger, options, panel.pool if panel else "")

    passed = streams.group_by("group", "pool").agg(pl.max("frontier"))
    pools = ledger.streams().select("stream", "group", "pool").join(passed, on=["group", "pool"])
    backfilled = new.join(pools, on="stream").filter(
        pl.coalesce(pl.col("origin") < pl.col("frontier"), pl.col("time") <= pl.col("frontier"))
    )
    first, corrected = (
        news.versions.filter(test) for test in (pl.col("version") == 1, pl.col("version") > 1)
    )
    overturned = corrected.join(near.rounds, on=SLOT, how="semi")
    revised = ledger.db.execute(
        "SELECT 1 FROM outcomes INDEXED BY corrections WHERE version > 1 AND known > ? LIMIT 1",
        (new["origin"].min(),),
    ).fetchone()
    reasons = {
        "an outcome was corrected": overturned.height,
        "some rounds came after later ones": backfilled.height or entered.refilled,
        "some rounds were issued before a correction was known": revised,
    }
    counts = {
        "new_rounds": new.height,
        "repeated_rounds": len(entered.ids) - new.height,
        "new_outcomes": first.height,
        "late_outcomes": written.filter(pl.col("version") == 1, pl.col("due") <= pl.col("frontier")).height,
        "corrected_outcomes": corrected.n_unique(SLOT),
        "superseded_outcomes": news.stale,
        "unmatched_outcomes": first.join(near.rounds, on=SLOT, how="anti")
        .join(new, on=SLOT, how="anti")
        .height,
    }
    return Intake(
        given=entered.ids,
        new=np.sort(new["id"].to_numpy()),
        backfilled=backfilled["id"].to_numpy(),
        settled=near.rounds.join(first, on=SLOT, how="semi")["id"].to_numpy(),
        relearn=next((reason for reason, holds in reasons.items() if holds), None),
        revised=bool(revised),
        changed=bool(new.height or written.height or delivery.rechosen),
        counts=counts,
        notes=(*facts.notes, *_notes(ledger, counts, corrected)),
        warnings=_warnings(panel),
    )


def _warnings(panel: Panel | None) -> tuple[str, ...]:
    """Those on the new rounds, less the ones that assume that the table is the whole history."""
    if panel is None:
        return ()
    moot = (
        {"unmatched-outcomes", "fitted-values"}
        if np.isnan(panel.rounds.outcomes).all()
        else {"unmatched-outcomes"}
    )
    return tuple(text for text in panel.warnings if code_of(text) not in moot)


def _check(ledger: Ledger, versions: pl.DataFrame, options: Options) -> None:
    """An outcome that comes before its round is not played today, but must not spoil a later run."""
    target = Target.of(options.loss, ledger.roster.kind, ledger.roster.target_levels)
    try:
        check_outcomes(versions["y"].to_numpy(), target)
    except RoundError as error:
        raise InputError(error.at(ledger.place(*versions.select(SLOT).row(error.round)))) from None


def _notes(ledger: Ledger, counts: dict[str, int], corrected: pl.DataFrame) -> list[str]:
    example = ledger.place(*corrected.select(SLOT).row(0)) if corrected.height else ""
    texts = {
        "corrected_outcomes": "Corrected outcomes: {count} (the first: {example}). The new values replace the "
        "old ones in all future learning and in the scores; forecasts already issued stay as they are.",
        "superseded_outcomes": "Outcomes that an earlier correction has superseded, and that were left out: "
        "{count}. To bring such a value back, send it with a later known_at.",
        "late_outcomes": "Outcomes that came after a forecast that could have used them: {count}. "
        "They count from now on.",
        "unmatched_outcomes": "Outcomes that match no round by series and time: {count}. "
        "They are kept until their forecasts come.",
    }
    return [
        Message(key.replace("_", "-"), text, count=counts[key], example=example)
        for key, text in texts.items()
        if counts[key]
    ]
