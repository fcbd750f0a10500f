"""Add one delivery to the ledger, and say what it changed."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from hedgecast.compiled import Ints
from hedgecast.engine import Target
from hedgecast.engine.checks import check_outcomes
from hedgecast.errors import InputError, RoundError
from hedgecast.ledger import notices, outcomes, rounds, sample_weights, settings
from hedgecast.ledger.delivery import Delivery
from hedgecast.ledger.slots import SLOT, located
from hedgecast.ledger.stamps import Calendar
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import Stored, matched, unmatched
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
    new: Ints  # to be forecast
    reissued: Ints  # those among them that were forecast before
    backfilled: Ints  # those among them with an origin that their pool had already passed
    settled: Ints  # stored before, and with an outcome since today
    corrected: Ints  # stored before with an outcome, which has changed
    relearn: str | None  # why nothing that was learned so far still holds
    revised: bool  # a new round must not see some correction
    changed: bool
    counts: dict[str, int]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def take(ledger: Ledger, delivery: Delivery, options: Options, pooled: bool) -> Intake:
    facts, streams = delivery.facts, ledger.streams()
    _widen_calendar(ledger, delivery)
    told = outcomes.stamped(ledger, delivery.told)
    slots = pl.DataFrame([ledger.numbered(facts.keys["series"]), ledger.calendar.stamps(facts.keys["time"])])
    warnings: list[str] = [*notices.far_ahead(ledger, pl.concat([slots["time"], told["time"]]))]
    streams = streams.cast(dict.fromkeys(("latest", "frontier"), ledger.calendar.number))
    near = _near(ledger, slots, told, options)

    news = outcomes.sift(ledger, delivery, told, near)
    _check(ledger, news.versions, options)
    entered = rounds.enter(
        ledger, facts, near, news.merged(near), options, pooled, not news.versions.is_empty()
    )
    written = outcomes.enter(ledger, news, near, entered.due, streams, bool(entered.panel))
    reweighted = entered.reissued[:0]
    if options.sample_weight is not None:
        reweighted = sample_weights.enter(ledger, delivery.weights, near, options)
    new, panel = entered.new.rounds, entered.panel
    if panel is not None:
        # A forecast frame's notes do not say how the rounds before it were timed.
        assumed = [note for note in panel.timing if code_of(note) == "one-step-ahead"]
        ledger.settings["assumed"] = assumed or ledger.settings.get("assumed", [])
        ledger.settings["timing"] = list(dict.fromkeys((*ledger.settings["assumed"], *panel.timing)))
    rechosen = settings.remember(ledger, options, panel.pool if panel else "")

    warnings += [*_panel_warnings(panel, facts.warnings), *entered.warnings]
    now, ledger.near = ledger.with_unsaved(near), near
    warnings += outcomes.warnings(ledger, news, told, now)
    first_issued = entered.new.where(~entered.new.among(entered.reissued))
    spoiled = {"unreadable-forecast", "placeholders"} & {*map(code_of, facts.warnings)}
    excused = facts.experts if spoiled else ()
    warnings += notices.changes(
        ledger, streams, near, first_issued, news.versions, _lag(near, options), excused
    )
    notices.note_revisions(ledger, news.versions)
    if first_issued.rounds.height and ledger.run and not delivery.disguised:
        ledger.settings["outcomes_inline"] = bool(facts.keys["y"].is_not_null().all())

    passed = streams.group_by("group", "pool").agg(pl.max("frontier"))
    pools = ledger.streams().select("stream", "group", "pool").join(passed, on=["group", "pool"])
    backfilled = new.join(pools, on="stream").filter(
        pl.coalesce(pl.col("origin") < pl.col("frontier"), pl.col("time") <= pl.col("frontier"))
    )
    first = news.versions.filter(version=1)
    corrected = news.versions.filter(pl.col("version") > 1)
    overturned = matched(near.rounds, unmatched(corrected, first, SLOT), SLOT)
    ledger.extents.revise(now.outcomes)
    revised = ledger.extents.revised is not None and bool((new["origin"] < ledger.extents.revised).any())
    reasons = {
        "some rounds came after later ones": backfilled.height or entered.refilled,
        "some rounds were issued before a correction was known": revised,
        "a new expert brought its backtest": entered.backtested,
    }
    counts = {
        "new_rounds": first_issued.rounds.height,
        "repeated_rounds": len(entered.ids) - new.height,
        "reissued_rounds": len(entered.reissued),
        "backtested_rounds": entered.backtested,
        "new_outcomes": first.height,
        "late_outcomes": written.late,
        "corrected_outcomes": corrected.n_unique(SLOT),
        "superseded_outcomes": news.stale,
        "doubted_outcomes": written.doubted,
        "borne_out_outcomes": written.released.outcomes.height,
        "unmatched_outcomes": int((located(first, now.rounds)[1] == 0).sum()),
    }
    assert ledger.unsaved is not None
    return Intake(
        given=entered.ids,
        new=new["id"].to_numpy(),
        reissued=entered.reissued,
        backfilled=backfilled["id"].to_numpy(),
        settled=matched(near.rounds, first, SLOT)["id"].to_numpy(),
        corrected=reduce(
            np.union1d, (overturned["id"].to_numpy(), written.released.rounds["id"].to_numpy(), reweighted)
        ),
        relearn=next((reason for reason, holds in reasons.items() if holds), None),
        revised=revised,
        changed=bool(
            ledger.unsaved.rounds.height or ledger.unsaved.outcomes.height or delivery.rechosen or rechosen
        ),
        counts=counts,
        notes=(*facts.notes, *_notes(ledger, counts, corrected)),
        warnings=tuple(warnings),
    )


def _widen_calendar(ledger: Ledger, delivery: Delivery) -> None:
    keys, told = delivery.facts.keys, delivery.told
    calendar = ledger.calendar if ledger.run else Calendar.of(keys["time"])
    for times in (keys["time"], told["time"]):
        calendar = calendar.joined(times)
    for times in (keys.get_column("origin", default=told["time"]), told["known_at"]):
        wider = calendar.joined(
            times
        )  # It refuses what cannot be compared. Dates stay dates whatever their origins.
        calendar = calendar if calendar.dated else wider
    ledger.calendar = calendar


def _near(ledger: Ledger, slots: pl.DataFrame, told: pl.DataFrame, options: Options) -> Stored:
    """All that is stored which can bear on the times of the rounds in `slots`, and on the outcomes in `told`."""
    roles = ledger.settings["roles"]
    ahead, lag = Span.of(options.ahead or 0, "--ahead"), Span.of(options.lag or 0, "--lag")
    issued = options.issued_at is not None or roles["origin"] or (ahead and not ahead.steps)
    on_the_calendar = (issued and ledger.calendar.dated) or (options.by or "").lower() == "horizon"
    reach = max(ahead.steps or 1, lag.steps or 1, WEEK if on_the_calendar else 1)
    if slots.height and options.pool != "none" and between_times(options, bool(roles["known_at"])):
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


def _lag(near: Stored, options: Options) -> tuple[int, float]:
    """How long outcomes are meant to take: in steps, and as a difference of stamps."""
    waits = near.outcomes.filter(version=1).select((pl.col("due") - pl.col("time")).median()).item()
    return Span.of(options.lag or 0, "--lag").steps or 0, waits or 0


def _panel_warnings(panel: Panel | None, otherwise: tuple[str, ...]) -> list[str]:
    """Those on the new rounds, less the ones that assume that the table is the whole history."""
    moot = {"unmatched-outcomes"}
    if panel is None or np.isnan(panel.rounds.outcomes).all():
        moot.add("fitted-values")
    return [text for text in (panel.warnings if panel else otherwise) if code_of(text) not in moot]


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
        "superseded_outcomes": "Outcomes that were left out, because a version with a later known_at is stored: "
        "{count}. To bring such a value back, send it with a later known_at, or with none.",
        "late_outcomes": "Outcomes that came after a forecast that could have used them: {count}. "
        "They count from now on.",
        "unmatched_outcomes": "Outcomes that match no round by series and time: {count}. "
        "They are kept until their forecasts come.",
        "borne_out_outcomes": "Outcomes that were doubted, and that later ones have borne out: {count}. "
        "They are learned and scored from now on.",
        "reissued_rounds": "Rounds that were issued anew: {count}. `state export` lists both versions.",
        "backtested_rounds": "Stored rounds that gained the forecasts of a new expert: {count}. It starts with the "
        "trust that it earned there; forecasts already issued stay as they are.",
    }
    return [
        Message(key.replace("_", "-"), text, count=counts[key], example=example)
        for key, text in texts.items()
        if counts[key]
    ]
