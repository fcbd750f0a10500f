"""Tell new rounds from those already issued, and give the new ones their times and streams."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.errors import InputError, StateError
from hedgecast.ledger import plausibility
from hedgecast.ledger.delivery import stored_roles
from hedgecast.ledger.roster import Roster, cells_of
from hedgecast.ledger.slots import SLOT, beside
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import ASIDE, END, OFFSET, ROUND, SAME, Stored, matched, unmatched
from hedgecast.messages import Message, listed
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options
from hedgecast.tables.panel import Panel
from hedgecast.tables.roles import Roles
from hedgecast.tables.survey import Survey
from hedgecast.tables.timing.assign import assign_times
from hedgecast.tables.values import clock
from hedgecast.tables.values.codes import firsts, ranks


@dataclass(frozen=True, eq=False)
class Entered:
    ids: Ints  # of the rounds that were given, old and new
    new: Stored  # those that are to be forecast
    reissued: Ints  # those among them that were forecast before
    refilled: bool  # some were stored before, without any forecast
    backtested: int  # stored rounds that gained the forecasts of an expert who joined later
    panel: Panel | None  # of the new rounds
    due: pl.DataFrame  # series, time, and when the outcome is `due` by the rules of timing
    warnings: list[Message]


def enter(
    ledger: Ledger,
    facts: Facts,
    near: Stored,
    outcomes: pl.DataFrame,
    options: Options,
    pooled: bool,
    news: bool,
) -> Entered:
    """Add a table's rounds to the run.

    `outcomes` has the first `known_at` and the latest `y` of each series and time, and `news` says if any is new.
    """
    calendar, roles, keys = ledger.calendar, stored_roles(ledger), facts.keys
    assert roles is not None
    given = pl.DataFrame(
        {
            "series": ledger.numbered(keys["series"]),
            "time": calendar.stamps(keys["time"]),
            "origin": calendar.stamps(keys.get_column("origin", default=keys["time"].clear(keys.height))),
        }
    ).with_row_index("at")
    # Frames that forecast a time again and again are told apart by their origins, so that is settled first.
    rolling = bool(roles.origin or roles.nixtla) and options.ahead is options.issued_at is None
    given = beside(given, outcomes).with_columns(
        again=pl.col("origin").is_null() & pl.col("y").is_null() & rolling
    )
    cells = ledger.roster.fit(cells_of(facts), Roster.of(facts)) if given.height else near.cells[:0]
    pairs, merged = _pairs(ledger, facts, given, cells, near, options.reissue, news)

    repeats = pairs.filter("same").unique("at", keep="last")
    ids = np.full(given.height, -1)
    ids[repeats["at"].to_numpy()] = repeats["id"].to_numpy()
    backtests = repeats.filter("extends")
    _refuse_doubtful_backtest(facts, matched(pairs.filter("same"), backtests, "at"))
    pairs = unmatched(pairs, repeats, "at")
    _refuse(facts, ledger, pairs.filter(~pl.col("again") & ~pl.col("blank")), options.reissue)

    new = given.filter(ids < 0)
    fresh = _after_earlier(ledger, facts, roles, new, _rows(cells, new), near)
    stored = ledger.named(outcomes.select(*SLOT, believed=pl.col("time") <= ledger.present))
    timing = assign_times(fresh, options, pooled, stored)
    due = outcomes.select(*SLOT, due=calendar.stamps(timing.due))
    panel = Panel.of(fresh, options, timing=timing) if new.height else None
    if panel:
        ledger.settings["moments"] = timing.moments or fresh.survey.moments
    horizon = 1 if timing.place is None else pl.Series(timing.place)
    new = new.with_columns(origin=calendar.stamps(timing.origin), horizon=horizon).with_row_index("fresh")
    pairs = pairs.drop("origin").join(new.select("at", "origin"), on="at")
    clashes = pairs.filter(~pl.col("blank") & (~pl.col("again") | (pl.col("then") >= pl.col("origin"))))
    _refuse(facts, ledger, clashes, options.reissue)

    reissues = clashes.sort("id").unique("at", keep="last").unique("id", keep="first")
    new = unmatched(new, reissues, "at")
    refills = matched(pairs.filter("blank"), new, "at").sort("at", "id")
    refills = refills.unique("at", keep="last").unique("id", keep="first")
    for replacing in (reissues, refills):
        ids[replacing["at"].to_numpy()] = replacing["id"].to_numpy()
    ids[ids < 0] = ledger.total + np.arange(new.height - refills.height)

    at = new["at"].to_numpy()
    new = new.with_columns(id=ids[at], stream=_streams(ledger, panel, new) if panel else None, run=ledger.run)
    none = replace(near[:0], outcomes=near.outcomes.clear())
    first = replace(
        none, rounds=new.select(ROUND).cast(none.rounds.schema), cells=_rows(cells, new), extras={}
    )
    if "local" in keys and options.issued_at is not None:  # The origins after a clock change will need it.
        offsets = (clock.wall(keys["local"]) - clock.wall(keys["time"])).dt.total_microseconds()
        first.extras[OFFSET] = offsets.cast(pl.Float64).to_numpy()[at]
    first = replace(first, issued=np.full(first.cells.shape[:2], np.nan))

    def changed(pairs: pl.DataFrame) -> Stored:
        pairs = pairs.sort("id")
        return replace(
            near[pairs["row"].to_numpy()], cells=merged[pairs["pair"].to_numpy()], outcomes=none.outcomes
        )

    again = changed(reissues)
    extras = {name: values for name, values in again.extras.items() if not name.startswith((ASIDE, END))}
    again = replace(again, issued=again.issued * np.nan, extras=extras)
    again = replace(again, rounds=again.rounds.with_columns(run=pl.lit(ledger.run, pl.Int64)))
    first = first[np.argsort(ids[at])] if refills.height else first
    written, warnings = _screened(ledger, first.updated(again).updated(changed(backtests)), near)
    ledger.add(written)
    forecast = written.where(written.rounds["run"].to_numpy() == ledger.run)
    ledger.advance(forecast.rounds)
    return Entered(
        ids, forecast, reissues["id"].to_numpy(), bool(refills.height), backtests.height, panel, due, warnings
    )


def _rows(cells: Floats, some: pl.DataFrame) -> Floats:
    """The cells of some of the given rounds. If that is all of them, no copy is made."""
    return cells if some.height == len(cells) else cells[some["at"].to_numpy()]


def _pairs(
    ledger: Ledger, facts: Facts, given: pl.DataFrame, cells: Floats, near: Stored, reissue: bool, news: bool
) -> tuple[pl.DataFrame, Floats]:
    """Each given round beside the stored ones that it may be, and for each pair the stored cells with the given.

    A pair is the `same` if the table changes no forecast. It then `extends` the round if it has the forecast of
    an expert who joined later. A cell that the table leaves empty changes nothing, except under --reissue.
    """
    frontier = ledger.streams()["frontier"].gather(near.rounds["stream"])
    stored = near.rounds.with_row_index("row").select("row", "id", *SLOT, "run", frontier, then="origin")
    pairs = given.join(stored, on=SLOT).filter(
        pl.col("origin").is_null() | (pl.col("origin") == pl.col("then"))
    )
    pairs = pairs.sort("at", "id").with_row_index("pair")
    ours, theirs = cells[pairs["at"].to_numpy()], near.cells[pairs["row"].to_numpy()]
    said, blank = ~np.isnan(ours), np.isnan(theirs).all(axis=(1, 2))
    speaks, open = said.any(axis=(1, 2)), pairs["y"].is_null().to_numpy() & reissue
    if given.height:
        parts, columns = ledger.roster.places(Roster.of(facts))
        in_table = np.zeros(ours.shape[1:], bool)
        in_table[np.ix_(parts, columns)] = True
        said &= in_table
        if not facts.roles.expert:
            said |= in_table & (open & speaks)[:, None, None]
    differs = said & ~np.isclose(ours, theirs, rtol=SAME, atol=0, equal_nan=True)
    later = ledger.joined_after(pairs["run"]) & np.isnan(theirs).all(axis=1)
    # A frame with no origin and only new experts is a new forecast, and not the backtest of an older one.
    anchored = ~pairs["again"].to_numpy() | (said.any(axis=1) & ~later).any(axis=1)
    backtest = differs.any(axis=1) & later & (anchored & ~open & ~blank)[:, None]
    contradicts = differs.any(axis=1) & ~backtest
    # The same forecasts are worth reissuing if the file has learned something since.
    current = (pairs["then"] >= pairs["frontier"]).fill_null(False).to_numpy()
    stale = open & speaks & current & (news | (pairs["run"] < ledger.run - 1).to_numpy())
    pairs = pairs.with_columns(
        same=~contradicts.any(axis=1) & ~stale,
        extends=backtest.any(axis=1),
        blank=blank,
        expert=contradicts.argmax(axis=1),
    )
    return pairs, np.where(differs, ours, theirs)


def _refuse(facts: Facts, ledger: Ledger, clashes: pl.DataFrame, reissue: bool) -> None:
    clashes = clashes.filter(pl.col("y").is_not_null()) if reissue else clashes
    if not clashes.height:
        return
    first = clashes.sort(pl.col("y").is_null(), "at").row(0, named=True)
    name = ledger.roster.columns[first["expert"]]
    place = facts.place(first["at"], facts.experts.index(name) if name in facts.experts else None)
    cure = (
        "To replace it, which is allowed until its outcome has come, pass --reissue."
        if first["y"] is None
        else "Its outcome has come, so it cannot be reissued. If the earlier forecasts were wrong, take their "
        "run back with `hedgecast state undo`."
    )
    raise StateError(
        f"A round was already issued from different expert forecasts ({place}; {clashes['at'].n_unique():,} in "
        f"all). Nothing was changed. {cure} Otherwise send the forecasts as they were, or give new ones their "
        "own origin in an origin column."
    )


def _refuse_doubtful_backtest(facts: Facts, candidates: pl.DataFrame) -> None:
    several = candidates.filter(pl.col("at").is_duplicated())
    if several.height:
        raise StateError(
            f"A new expert's forecast fits several stored rounds ({facts.place(several['at'][0])}). "
            "Nothing was changed. Say when each was issued, in an origin column."
        )


def _screened(ledger: Ledger, new: Stored, near: Stored) -> tuple[Stored, list[Message]]:
    """The rounds with their wild forecasts marked as set aside, and warnings on all that are wild."""
    wild, aside = plausibility.wild_forecasts(ledger, new, near)
    if not wild.any():
        return new, []
    experts, warnings = ledger.roster.forecasters, []
    for code, flags, fate in (
        ("forecasts-set-aside", aside, "They are stored, but the expert sleeps in those rounds."),
        ("forecasts-far-outside", wild & ~aside, "They were used, since most experts agree."),
    ):
        if flags.any():
            round, expert = np.argwhere(flags)[0]
            text = (
                f"Forecasts of {listed([experts[i] for i in np.flatnonzero(flags.any(axis=0))])} are far outside "
                f"the record ({flags.sum():,} in all; {new.cells[round, 0, expert]:.6g} at "
                f"{ledger.place(*new.rounds.select(SLOT).row(int(round)))}). {fate} If they are in other units, "
                "send the right ones with --reissue, or take this run back with `hedgecast state undo`."
            )
            warnings.append(Message(code, text))
    marks = {
        ASIDE + experts[i]: np.where(aside[:, i], 1.0, new.extra(ASIDE + experts[i]))
        for i in np.flatnonzero(aside.any(axis=0))
    }
    return replace(new, extras=new.extras | marks), warnings


def _after_earlier(
    ledger: Ledger, facts: Facts, roles: Roles, new: pl.DataFrame, cells: Floats, near: Stored
) -> Facts:
    """The `new` rounds of a table, with their outcomes, and with the stored rounds around them as a timeline."""
    at, roster, calendar = new["at"].to_numpy(), ledger.roster, ledger.calendar
    keys = facts.keys[at].drop("known_at", strict=False).with_columns(new["y"], calendar.times(new["time"]))
    if roles.known_at or new["known_at"].count():
        keys = keys.with_columns(calendar.times(new["known_at"]))
    if roles.sample_weight:  # One that is missing today may have to be refused under a promise.
        weights = keys.get_column("weight", default=pl.repeat(None, len(at), dtype=pl.Float64, eager=True))
        keys = keys.with_columns(weight=weights.set(weights.is_null() & new["y"].is_not_null(), 0))
    for column, role in ((roles.by, "group"), (roles.pool, "pool")):
        if column and role not in keys and len(at):
            raise InputError(
                f"New rounds need the column {column!r}, as in earlier files ({facts.place(at[0])})."
            )
    timeline = ledger.named(near.rounds.select(*SLOT, "origin", place="horizon"))
    if roles.pool:
        timeline = timeline.with_columns(ledger.streams()["pool"].gather(near.rounds["stream"]))
    if OFFSET in near.extras:
        offsets = pl.Series(near.extras[OFFSET], nan_to_null=True).cast(pl.Int64).cast(pl.Duration("us"))
        timeline = timeline.with_columns(local=clock.wall(timeline["time"]) + offsets)
    forecasts, bands = roster.split(cells)
    return replace(
        facts,
        keys=keys,
        forecasts=forecasts,
        bands=bands,
        reference=roster.reference_in(cells),
        experts=roster.experts,
        levels=roster.target_levels,
        classes=roster.classes,
        roles=replace(
            facts.roles if len(at) else roles,
            origin=facts.roles.origin or roles.origin,
            sample_weight=roles.sample_weight,
        ),
        locate=lambda round, _: facts.locate(at[round], None) if facts.locate else "",
        timeline=timeline if timeline.height else None,
        survey=Survey(moments=ledger.settings.get("moments", False)),
    )


def _streams(ledger: Ledger, panel: Panel, new: pl.DataFrame) -> pl.Series:
    """The stream of each `new` round, which is at `fresh` in the panel. Those not seen before are added."""
    labels = ranks(panel.rounds.stream[new["fresh"].to_numpy()])
    new = new[firsts(labels)]  # One round stands for each of the panel's streams.
    keys, blank = panel.keys[new["fresh"]], pl.repeat("", new.height, eager=True)
    given = pl.DataFrame(
        {
            "series": new["series"],
            "group": keys.get_column("group", default=blank).cast(pl.String).fill_null(""),
            "pool": keys.get_column("pool", default=new["series"] if panel.pool == "none" else blank),
        }
    ).cast({"pool": pl.String})
    old = ledger.streams().select(*given.columns, "stream")
    added = unmatched(given, old, ["series", "group"]).sort("series", "group")
    added = added.with_columns(stream=old.height + pl.int_range(pl.len()))
    ledger.add_streams(added)
    known = pl.concat([old, added]).unique(given.columns, keep="first")  # Merged series have several.
    found = given.join(known, on=given.columns, how="left", maintain_order="left")["stream"]
    if found.has_nulls():
        raise StateError(
            f"A series cannot move to another pool ({panel.facts.place(new['fresh'][found.is_null().arg_true()[0]])}). "
            f"Give it the same {panel.pool!r} as before, or a new name."
        )
    return found.gather(labels)
