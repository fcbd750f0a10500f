"""Add one delivery to the ledger, and say what it changed."""

from typing import Any

import numpy as np
import polars as pl

from hedgecast.ledger import notices, outcomes, rounds, sample_weights, settings
from hedgecast.ledger.changes import Changes
from hedgecast.ledger.delivery import Delivery
from hedgecast.ledger.slots import SLOT
from hedgecast.ledger.stamps import Calendar
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import Stored
from hedgecast.tables.options import Options
from hedgecast.tables.timing.assign import between_times
from hedgecast.tables.values.clock import Span

WEEK = 8  # steps that show whether a series skips weekends


def take(ledger: Ledger, delivery: Delivery, options: Options, pooled: bool) -> Changes:
    """`pooled` is the rule's default for --pool."""
    facts = delivery.facts
    _widen_calendar(ledger, delivery)
    told = ledger.stamped(delivery.told)
    given = ledger.stamped(facts.keys.select(*SLOT, origin="origin" if "origin" in facts.keys else None))
    far = notices.far_ahead(ledger, pl.concat([given["time"], told["time"]]))
    ledger.near = near = _near(ledger, given.select(SLOT), told, options)
    changes = Changes(ledger, options, near)
    changes.warnings += far

    news = outcomes.sift(changes, told, facts.roles)
    panel, due = rounds.enter(changes, facts, given, outcomes.latest(near, news), bool(news.height), pooled)
    outcomes.enter(changes, told, news, due)
    if options.sample_weight is not None:
        sample_weights.enter(changes, delivery.weights)
    settings.remember(ledger, options, panel)
    notices.compare(changes, delivery, news)

    if ledger.extents.revised is not None:
        changes.revised = bool((changes.forecast.rounds["origin"] < ledger.extents.revised).any())
    if changes.revised:
        changes.relearn = changes.relearn or "some rounds were issued before a correction was known"
    if changes.counts["backtested_rounds"]:
        changes.relearn = changes.relearn or "a new expert brought its backtest"
    return changes


def _widen_calendar(ledger: Ledger, delivery: Delivery) -> None:
    keys, told = delivery.facts.keys, delivery.told
    calendar = ledger.calendar if ledger.run else Calendar.of(keys["time"])
    for times in (keys["time"], told["time"]):
        calendar = calendar.joined(times)
    for times in (keys.get_column("origin", default=told["time"]), told["known_at"]):
        wider = calendar.joined(times)  # It refuses what cannot be compared.
        calendar = calendar if calendar.dated else wider  # Dates stay dates, whatever their origins.
    ledger.calendar = calendar


def _near(ledger: Ledger, slots: pl.DataFrame, told: pl.DataFrame, options: Options) -> Stored:
    """All that is stored which can bear on the times of the rounds in `slots`, and on the outcomes in `told`."""
    ahead, lag = Span.of(options.ahead or 0, "--ahead"), Span.of(options.lag or 0, "--lag")
    issued = options.issued_at is not None or ledger.roles.origin or (ahead and not ahead.steps)
    on_the_calendar = (issued and ledger.calendar.dated) or (options.by or "").lower() == "horizon"
    reach = max(ahead.steps or 1, lag.steps or 1, WEEK if on_the_calendar else 1)
    if slots.height and options.pool != "none" and between_times(options, bool(ledger.roles.known_at)):
        # A step back then leads to the pool's previous time, which may be that of any series.
        ends = slots.select(time=pl.concat([pl.min("time"), pl.max("time")])).drop_nulls()
        slots = pl.concat([slots, _lately_issued(ledger, slots["time"].min(), reach).join(ends, how="cross")])
    return ledger.around(pl.concat([slots, told.select(SLOT)]), reach)


def _lately_issued(ledger: Ledger, time: Any, steps: int) -> pl.DataFrame:
    """The series, but for those whose rounds ended more than so many of their pool's times before this one."""
    ends = pl.Series(np.minimum(ledger.extents.rounds.high, float(time)), nan_to_null=True)
    streams = ledger.streams().with_columns(end=ends.gather(ledger.streams()["series"]))
    place = pl.col("end").rank("dense", descending=True).over("pool")
    return streams.filter(place <= steps + 1).select("series").unique()
