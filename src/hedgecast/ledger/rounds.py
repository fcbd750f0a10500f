"""Tell new rounds from those already issued, and give the new ones their times and streams."""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.errors import InputError, StateError
from hedgecast.ledger import plausibility
from hedgecast.ledger.changes import Changes
from hedgecast.ledger.roster import Roster
from hedgecast.ledger.slots import SLOT, beside
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import ASIDE, END, OFFSET, ROUND, SAME, Stored, matched, stacked, unmatched
from hedgecast.messages import code_of
from hedgecast.tables.facts import Facts
from hedgecast.tables.panel import Panel
from hedgecast.tables.survey import Survey
from hedgecast.tables.timing.assign import assign_times
from hedgecast.tables.values import clock
from hedgecast.tables.values.codes import firsts, ranks


def enter(
    changes: Changes, facts: Facts, given: pl.DataFrame, outcomes: pl.DataFrame, news: bool, pooled: bool
) -> tuple[Panel | None, pl.DataFrame]:
    """Add a table's rounds to the run. Return the panel of any new ones, and when each of the `outcomes` is `due`.

    `given` has the rounds' series, time and origin. `outcomes` has the first `known_at` and the latest `y` of each
    series and time, and `news` says if any is new.
    """
    ledger, options, near = changes.ledger, changes.options, changes.near
    calendar, roles = ledger.calendar, ledger.roles
    # Frames that forecast a time again and again are told apart by their origins, so that is settled first.
    rolling = bool(roles.origin or roles.nixtla) and options.ahead is options.issued_at is None
    given = beside(given.with_row_index("at"), outcomes).with_columns(
        again=pl.col("origin").is_null() & pl.col("y").is_null() & rolling
    )
    cells = ledger.roster.cells_of(facts) if given.height else near.cells[:0]
    pairs, merged = _pairs(changes, facts, given, cells, news)

    repeats = pairs.filter("same").unique("at", keep="last")
    ids = np.full(given.height, -1)
    ids[repeats["at"].to_numpy()] = repeats["id"].to_numpy()
    backtests = repeats.filter("extends")
    _refuse_doubtful_backtest(facts, matched(pairs.filter("same"), backtests, "at"))
    pairs = unmatched(pairs, repeats, "at")
    _refuse(changes, facts, pairs.filter(~pl.col("again") & ~pl.col("blank")))

    new = given.filter(ids < 0)
    fresh = _after_earlier(changes, facts, new, _rows(cells, new))
    stored = ledger.named(outcomes.select(*SLOT, believed=pl.col("time") <= ledger.present))
    timing = assign_times(fresh, options, pooled, stored)
    due = outcomes.select(*SLOT, due=calendar.stamps(timing.due))
    panel = Panel.of(fresh, options, timing=timing) if new.height else None
    if panel:
        ledger.settings["moments"] = timing.moments or fresh.survey.moments
    # Some warnings take the table for the whole history.
    moot = ["unmatched-outcomes"] if new["y"].count() else ["unmatched-outcomes", "fitted-values"]
    changes.warnings += [text for text in (panel or facts).warnings if code_of(text) not in moot]
    horizon = 1 if timing.place is None else pl.Series(timing.place)
    new = new.with_columns(origin=calendar.stamps(timing.origin), horizon=horizon).with_row_index("fresh")
    pairs = pairs.drop("origin").join(new.select("at", "origin"), on="at")
    clashes = pairs.filter(~pl.col("blank") & (~pl.col("again") | (pl.col("then") >= pl.col("origin"))))
    _refuse(changes, facts, clashes)

    reissues = clashes.sort("id").unique("at", keep="last").unique("id", keep="first")
    new = unmatched(new, reissues, "at")
    refills = matched(pairs.filter("blank"), new, "at").sort("at", "id")
    refills = refills.unique("at", keep="last").unique("id", keep="first")
    for replacing in (reissues, refills):
        ids[replacing["at"].to_numpy()] = replacing["id"].to_numpy()
    ids[ids < 0] = ledger.total + np.arange(new.height - refills.height)

    at = new["at"].to_numpy()
    new = new.with_columns(id=ids[at], stream=_streams(ledger, panel, new) if panel else None, run=ledger.run)
    first = Stored(
        new.select(ROUND).cast(near.rounds.schema),
        ledger.roster,
        _rows(cells, new),
        np.full((new.height, cells.shape[1]), np.nan),
        near.outcomes.clear(),
    )
    if "local" in facts.keys and options.issued_at is not None:  # Origins after a clock change will need it.
        offsets = clock.wall(facts.keys["local"]) - clock.wall(facts.keys["time"])
        first.extras[OFFSET] = offsets.dt.total_microseconds().cast(pl.Float64).to_numpy()[at]

    def amended(pairs: pl.DataFrame) -> Stored:
        rows, numbers = (column.to_numpy() for column in pairs.sort("id")["row", "pair"])
        return replace(near[rows], cells=merged[numbers], outcomes=first.outcomes)

    again = amended(reissues)
    again = replace(
        again,
        rounds=again.rounds.with_columns(run=pl.lit(ledger.run, pl.Int64)),
        issued=again.issued * np.nan,
        extras={name: values for name, values in again.extras.items() if not name.startswith((ASIDE, END))},
    )
    written = plausibility.screened(changes, stacked([first, again, amended(backtests)]).latest())
    ledger.add(written)
    changes.forecast = written.where(written.rounds["run"].to_numpy() == ledger.run)
    ledger.extents.advance(changes.forecast.rounds, ledger.present)

    changes.given, changes.reissued, changes.backfilled = ids, reissues["id"].to_numpy(), _backfilled(changes)
    if refills.height or changes.backfilled.size:
        changes.relearn = "some rounds came after later ones"
    changes.counts.update(
        new_rounds=new.height,
        repeated_rounds=given.height - new.height - reissues.height,
        reissued_rounds=reissues.height,
        backtested_rounds=backtests.height,
    )
    return panel, due


def _backfilled(changes: Changes) -> Ints:
    """The ids of the new rounds with an origin that their pool had passed before this run."""
    passed = changes.streams.group_by("group", "pool").agg(pl.max("frontier"))
    pools = changes.ledger.streams().select("stream", "group", "pool").join(passed, on=["group", "pool"])
    early = pl.coalesce(pl.col("origin") < pl.col("frontier"), pl.col("time") <= pl.col("frontier"))
    return changes.forecast.rounds.join(pools, on="stream").filter(early)["id"].to_numpy()


def _rows(cells: Floats, some: pl.DataFrame) -> Floats:
    """The cells of some of the given rounds. If that is all of them, no copy is made."""
    return cells if some.height == len(cells) else cells[some["at"].to_numpy()]


def _pairs(
    changes: Changes, facts: Facts, given: pl.DataFrame, cells: Floats, news: bool
) -> tuple[pl.DataFrame, Floats]:
    """Each given round beside the stored ones that it may be, and for each pair the stored cells with the given.

    A pair is the `same` if the table changes no forecast. It then `extends` the round if it has the forecast of
    an expert who joined later. A cell that the table leaves empty changes nothing, except under --reissue.
    """
    ledger, near, reissue = changes.ledger, changes.near, changes.options.reissue
    frontier = changes.streams["frontier"].gather(near.rounds["stream"])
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


def _refuse(changes: Changes, facts: Facts, clashes: pl.DataFrame) -> None:
    clashes = clashes.filter(pl.col("y").is_not_null()) if changes.options.reissue else clashes
    if not clashes.height:
        return
    first = clashes.sort(pl.col("y").is_null(), "at").row(0, named=True)
    name = changes.ledger.roster.columns[first["expert"]]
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


def _after_earlier(changes: Changes, facts: Facts, new: pl.DataFrame, cells: Floats) -> Facts:
    """The `new` rounds of a table, with their outcomes, and with the stored rounds around them as a timeline."""
    ledger, near = changes.ledger, changes.near
    at, roles, calendar = new["at"].to_numpy(), ledger.roles, ledger.calendar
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
    origin = facts.roles.origin or roles.origin
    roles = replace(facts.roles if len(at) else roles, origin=origin, sample_weight=roles.sample_weight)
    return replace(
        ledger.roster.facts(keys, cells, roles),
        warnings=facts.warnings,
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
