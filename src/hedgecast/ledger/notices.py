"""Warnings that come of comparing a delivery with the record. What they remember is kept with the settings."""

import shlex
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np
import polars as pl

from hedgecast.ledger.changes import Changes
from hedgecast.ledger.delivery import Delivery
from hedgecast.ledger.stamps import DAY
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import Stored
from hedgecast.messages import Message, code_of, listed
from hedgecast.tables.facts import Facts
from hedgecast.tables.values.clock import Span

TIMES = 30  # the latest ones, which show the usual step
REVISIONS = 5  # runs, of which three must revise ever later outcomes to make that a routine
FAR = 10  # usual steps


def far_ahead(ledger: Ledger, given: pl.Series) -> list[Message]:
    """Move `ledger.present` on to the latest of the `given` times, unless a leap leads there.

    A time beyond a leap is likely mistyped. It is believed once a later run goes on from it.
    """
    settings = ledger.settings
    if "times" not in settings:  # A file of format 1 did not keep them.
        settings["times"] = ledger.everything().rounds["time"].unique().sort().tail(TIMES).to_list()
    known = settings["times"]
    later = (given.filter(given > known[-1]) if known else given).unique().sort().to_list()
    if not ledger.run:  # Within one table, the times that follow a leap bear it out.
        known, later = later[:-1][-TIMES:], later[-1:]
    far: list[float] = []
    if len(known) >= 3 and later:
        limit = max(FAR * _usual_step(known), 7 * DAY if ledger.calendar.dated else 0)
        leaps = np.flatnonzero(np.diff(np.array([known[-1], *later], float)) > limit)
        doubted = settings.get("far")
        if leaps.size and not (doubted and any(doubted < time <= doubted + limit for time in later)):
            later, far = later[: leaps[0]], later[leaps[0] :]
    settings["times"] = [*known, *later][-TIMES:]
    if not far:
        return []
    settings["far"] = far[-1]
    show = ledger.calendar.show
    text = (
        f"The time {show(far[0])} is far ahead of {show(settings['times'][-1])}, the latest before it. It was "
        "taken in, but nothing is learned from it until a later run goes on from there. If it is mistyped, "
        "take this run back with `hedgecast state undo`, and send the corrected table."
    )
    return [Message("time-far-ahead", text)]


def _usual_step(times: Sequence[float]) -> float:
    """The longest gap that is part of the routine, such as a weekend."""
    gaps = np.sort(np.diff(np.array(times, float)))
    return float(gaps[-2] if len(gaps) >= 8 else gaps[-1])


def compare(changes: Changes, delivery: Delivery, news: pl.DataFrame) -> None:
    """Warn of who has come or gone, and of outcomes that have stopped. `news` has the new versions of outcomes."""
    ledger, new = changes.ledger, changes.forecast.where(~changes.forecast.among(changes.reissued))
    if ledger.run:
        _experts_changed(changes, new, delivery.facts)
    if new.rounds.height:
        _series_changed(changes, new.rounds)
    _outcomes_stopped(changes, new.rounds, news)
    _note_revisions(ledger, news)
    if new.rounds.height and ledger.run and not delivery.disguised:
        ledger.settings["outcomes_inline"] = bool(delivery.facts.keys["y"].is_not_null().all())


def _experts_changed(changes: Changes, new: Stored, facts: Facts) -> None:
    """The experts that are new, and those that forecast a series' previous round and none of the `new` ones."""
    ledger, near = changes.ledger, changes.near
    spoiled = {"unreadable-forecast", "placeholders"} & {*map(code_of, facts.warnings)}
    excused = facts.experts if spoiled else ()  # They came, even if none of their cells could be used.
    experts = np.array(ledger.roster.experts)
    awake = ~np.isnan(new.cells[..., : len(experts)]).all(axis=(0, 1)) | np.isin(experts, excused)
    speaking = near.rounds.with_columns(spoken=np.asarray(~np.isnan(near.cells).all(axis=(1, 2))))
    starts = new.rounds.group_by("series").agg(start=pl.min("time"))
    earlier = (
        speaking.with_row_index()
        .join(starts, on="series")
        .filter("spoken", pl.col("time") <= pl.col("start"))
    )
    earlier = earlier.filter(pl.col("run") == pl.max("run").over("series"))
    previous = earlier.filter(pl.col("time") == pl.max("time").over("series"))["index"].to_numpy()
    was_awake = ~np.isnan(near.cells[previous][..., : len(experts)]).all(axis=(0, 1))
    joined = experts[len(ledger.rosters[-1].experts) :].tolist()
    gone = experts[was_awake & ~awake].tolist()
    _came_and_went(changes, "expert", gone, joined, "An expert is asleep until it returns.")


def _series_changed(changes: Changes, new: pl.DataFrame) -> None:
    """The series that are new, and those that came with the previous forecasts and not with the `new` ones.

    Series may be sent in turns, so a table that shares none with the previous one says nothing of those.
    """
    ledger, streams, today = changes.ledger, changes.streams, set(new["series"].unique())
    joined = sorted(today - set(streams["series"])) if ledger.run else []
    latest, gone = streams["latest"].max(), []
    if latest is None or (new["origin"] > latest).any():
        usual = set(ledger.settings.get("series_sent", ()))
        gone = sorted(usual - today) if usual & today or joined else []
        current = new if ledger.run else new.filter(pl.col("origin").eq_missing(pl.max("origin")))
        ledger.settings["series_sent"] = current["series"].unique().sort().to_list()
    names = [ledger.names.gather(numbers).to_list() for numbers in (gone, joined)]
    _came_and_went(changes, "series", names[0], names[1], "The record is kept.")


def _came_and_went(changes: Changes, kind: str, gone: list[str], joined: list[str], fate: str) -> None:
    if gone:
        changes.warn(f"{kind}-vanished", f"No new forecasts came for the {kind} {listed(gone)}. {fate}")
    if joined:
        changes.warn(f"{kind}-joined", f"The {kind} {listed(joined)} joined.")
    folded = {name.casefold(): name for name in gone}
    for name in joined[:3]:
        alike = get_close_matches(name.casefold(), folded, 1, 0 if len(gone) == len(joined) == 1 else 0.6)
        if alike:
            old = folded[alike[0]]
            command = shlex.join(["hedgecast", "state", "rename", changes.ledger.path, kind, old, name])
            text = f"The {kind} {name!r} may be {old!r} renamed. To keep its record, run: {command}"
            changes.warn("likely-rename", text)


def _outcomes_stopped(changes: Changes, new: pl.DataFrame, news: pl.DataFrame) -> None:
    """The series whose last outcome is much older than is usual when they are forecast."""
    ledger, near, settings = changes.ledger, changes.near, changes.ledger.settings
    stored = near.outcomes.group_by("series").agg(last=pl.max("time"))
    # How long the outcomes that came today were waited for.
    ends = news.group_by("series").agg(pl.max("time")).join(stored, on="series")
    wait = (ends["time"] - ends["last"]).filter(ends["time"] > ends["last"]).median()
    if wait is not None:
        settings["waits"] = [*settings.get("waits", []), wait][-5:]
    if len(settings["times"]) < 3 or not ledger.run:
        return
    told = pl.concat([near.outcomes.select("series", "time"), news.select("series", "time")])
    origins = new.filter(pl.col("time") <= ledger.present).group_by("series").agg(pl.max("origin"))
    ages = origins.join(told.group_by("series").agg(last=pl.max("time")), on="series", how="left")
    if np.isnan(ledger.extents.outcomes.low).all() and not news.height:
        ages = ages.with_columns(last=settings["times"][0])
    step = _usual_step(settings["times"])
    waited = float(np.median(settings.get("waits", [0])))
    usual = max(3 * step, 3 * DAY if ledger.calendar.dated else 0, 2 * waited)
    # Outcomes may be meant to take a while: some steps, or until they are due.
    due = near.outcomes.filter(version=1).select((pl.col("due") - pl.col("time")).median()).item()
    lag = max((Span.of(changes.options.lag or 0, "--lag").steps or 0) * step, due or 0)
    stopped = ages.filter(pl.col("origin") - pl.col("last") > usual + lag).sort("series")
    if stopped.height:
        names = ledger.names.gather(stopped["series"]).to_list()
        whose = f" for the series {listed(names)}" if any(names) else ""
        text = (
            f"No outcome has come{whose} since {ledger.calendar.show(stopped['last'][0])}, so nothing new is learned. "
            "Check the step that sends them, and the name of their column."
        )
        changes.warn("outcomes-stopped", text)


def _note_revisions(ledger: Ledger, news: pl.DataFrame) -> None:
    """Remember, for the last few runs that brought new outcomes, the latest time that each one revised."""
    revisions, revised = (
        ledger.settings.get("revisions", []),
        news.filter(pl.col("version") > 1)["time"].max(),
    )
    if ledger.run and (news["version"] == 1).any():
        revisions = [*revisions, None][-REVISIONS:]
    if revised is not None and revisions:
        revisions[-1] = max(revised, revisions[-1] or revised)
    ledger.settings["revisions"] = revisions


def final_until(ledger: Ledger) -> float | None:
    """If outcomes are revised as a matter of routine, the time after which they are still provisional."""
    revised = [time for time in ledger.settings.get("revisions", []) if time is not None]
    return max(revised) if len(revised) >= 3 and revised == sorted(set(revised)) else None
