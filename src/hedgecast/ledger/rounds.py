"""Tell new rounds from those already issued, and give the new ones their origins and streams."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.errors import InputError, StateError
from hedgecast.ledger.delivery import stored_roles
from hedgecast.ledger.roster import Roster, cells_of
from hedgecast.ledger.store import SAME, SLOT, Ledger, Stored
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options
from hedgecast.tables.panel import Panel
from hedgecast.tables.values import clock


@dataclass(frozen=True, eq=False)
class Entered:
    ids: Ints  # of the rounds that were given, old and new
    new: pl.DataFrame  # id, series, time, origin, stream
    panel: Panel | None  # of the new rounds
    refilled: bool  # some were stored before, without any forecast


def enter(
    ledger: Ledger, facts: Facts, near: Stored, outcomes: pl.DataFrame, options: Options, pooled: bool
) -> Entered:
    """Store the new rounds. `outcomes` has the first `known_at` and the latest `y` of each series and time."""
    calendar, roles = ledger.calendar, stored_roles(ledger)
    assert roles is not None
    keys = facts.keys
    given = pl.DataFrame(
        {
            "series": ledger.numbered(keys["series"]),
            "time": calendar.stamps(keys["time"]),
            "origin": calendar.stamps(keys.get_column("origin", default=keys["time"].clear(keys.height))),
        }
    ).with_row_index("at")
    none = given.clear().select(*SLOT, "origin", id=pl.col("series"), stream=pl.col("series"))
    if not given.height:
        return Entered(np.empty(0, np.int64), none, None, False)
    given = given.join(outcomes, on=SLOT, how="left", maintain_order="left")
    roster = Roster.of(facts)
    cells = ledger.roster.fit(cells_of(facts), roster)
    pairs = _pairs(given, cells, near, *ledger.roster.places(roster))

    repeats = pairs.filter("same").unique("at", keep="last")
    ids = np.full(given.height, -1)
    ids[repeats["at"].to_numpy()] = repeats["id"].to_numpy()
    pairs = pairs.join(repeats, on="at", how="anti")
    # Frames that forecast a time again and again are told apart by their origins, so that is settled first.
    rolling = bool(roles.origin or roles.nixtla) and options.ahead is options.issued_at is None
    again = pl.col("origin").is_null() & pl.col("y").is_null() & rolling
    _refuse(facts, ledger, pairs.filter(~again & ~pl.col("blank")))
    new = given.filter(ids < 0)
    if not new.height:
        return Entered(ids, none, None, False)

    at = new["at"].to_numpy()
    forecasts, bands = ledger.roster.split(cells[at])
    fresh = replace(
        facts,
        keys=keys[at],
        forecasts=forecasts,
        bands=bands,
        experts=ledger.roster.experts,
        levels=ledger.roster.target_levels,
        classes=ledger.roster.classes,
        roles=replace(facts.roles, origin=facts.roles.origin or roles.origin),
        locate=lambda round, _: facts.locate(at[round], None) if facts.locate else "",
    )
    for column, role in ((roles.by, "group"), (roles.pool, "pool")):
        if column and role not in keys:
            raise InputError(
                f"New rounds need the column {column!r}, as in earlier files ({fresh.place(0)})."
            )
    panel = Panel.of(_in_context(ledger, fresh, new, near, outcomes), options, pooled)
    new = new.with_columns(
        stated=pl.col("origin").is_not_null(),
        origin=calendar.stamps(panel.keys["origin"]),
        stream=_streams(ledger, panel, new["series"]),
    )
    pairs = pairs.drop("origin").join(new.select("at", "origin"), on="at")
    _refuse(facts, ledger, pairs.filter(~pl.col("blank") & (pl.col("then") >= pl.col("origin"))))
    if ledger.run and options.ahead is options.issued_at is None:
        new = _issued_now(ledger, new, outcomes, options, rolling)

    refills = pairs.filter("blank").unique("at", keep="last").unique("id", keep="first")
    ids[refills["at"].to_numpy()] = refills["id"].to_numpy()
    ids[ids < 0] = ledger.count("rounds") + np.arange(new.height - refills.height)
    new = new.with_columns(id=ids[at]).select(none.columns)
    ledger.add_rounds(new, cells[at])
    latest = new.group_by("stream").agg(pl.max("origin")).drop_nulls().select("origin", "stream")
    ledger.db.executemany(
        "UPDATE streams SET latest = ?1 WHERE id = ?2 AND (latest IS NULL OR latest < ?1)", latest.iter_rows()
    )
    return Entered(ids, new, panel, bool(refills.height))


def _pairs(given: pl.DataFrame, cells: Floats, near: Stored, parts: Ints, experts: Ints) -> pl.DataFrame:
    """Each given round beside the stored ones that it may be. What the table has no column for is not compared."""
    stored = near.rounds.with_row_index("row").select("row", "id", *SLOT, then="origin")
    pairs = given.join(stored, on=SLOT).filter(
        pl.col("origin").is_null() | (pl.col("origin") == pl.col("then"))
    )
    pairs = pairs.sort("at", "id")
    ours, theirs = cells[pairs["at"].to_numpy()], near.cells[pairs["row"].to_numpy()]
    equal = np.isclose(ours, theirs, rtol=SAME, atol=0, equal_nan=True)[:, parts][:, :, experts]
    return pairs.with_columns(
        same=equal.all(axis=(1, 2)) | np.isnan(ours).all(axis=(1, 2)),
        blank=np.isnan(theirs).all(axis=(1, 2)),
        expert=experts[equal.all(axis=1).argmin(axis=1)],
    )


def _refuse(facts: Facts, ledger: Ledger, clashes: pl.DataFrame) -> None:
    if clashes.height:
        first = clashes.sort("at").row(0, named=True)
        expert = facts.experts.index(ledger.roster.experts[first["expert"]])
        raise StateError(
            f"A round was already issued from different expert forecasts ({facts.place(first['at'], expert)}; "
            f"{clashes['at'].n_unique():,} in all), and an issued forecast is never rewritten. Nothing was "
            "changed. Send the forecasts as they were, or give new ones their own origin in an origin column."
        )


def _in_context(
    ledger: Ledger, facts: Facts, new: pl.DataFrame, near: Stored, outcomes: pl.DataFrame
) -> Facts:
    """The new rounds with what their timing depends on: their outcomes, their series' last ones, and steps."""
    calendar = ledger.calendar

    def named(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.select(series=ledger.names.gather(frame["series"]), time=calendar.times(frame["time"]))

    keys = facts.keys.drop("known_at", strict=False).with_columns(
        y=new["y"], time=calendar.times(new["time"])
    )
    if ledger.settings["roles"]["known_at"] or new["known_at"].count():
        keys = keys.with_columns(known_at=calendar.times(new["known_at"]))
    last = outcomes.filter(pl.col("time") == pl.max("time").over("series")).join(new, on=SLOT, how="anti")
    timeline = named(near.rounds)
    if facts.roles.origin:
        timeline = timeline.with_columns(calendar.times(near.rounds["origin"]))
    return replace(
        facts,
        keys=keys,
        reports=named(last).with_columns(y=last["y"]) if last.height else None,
        timeline=timeline if timeline.height else None,
    )


def _issued_now(
    ledger: Ledger, new: pl.DataFrame, outcomes: pl.DataFrame, options: Options, rolling: bool
) -> pl.DataFrame:
    """Bring forward the origin of a forecast frame whose series' last outcomes are missing.

    Left at that last outcome, it would ignore what other series have taught since, unlike the same rows in
    a whole history, and the pool would have to relearn every day.
    """
    calendar, lag = ledger.calendar, clock.Span.of(options.lag or 0, "--lag")
    last = outcomes.group_by("series").agg(last=pl.max("time"))
    frame = new.join(last, on="series", how="left").filter(
        ~pl.col("stated") & (pl.col("time") > pl.col("last")).fill_null(True)
    )
    starts = frame.group_by("series").agg(pl.min("time"))
    now = calendar.stamps(clock.just_before(calendar.times(starts["time"])))
    starts = starts.with_columns(now=now)
    if rolling:
        starts = starts.with_columns(now=pl.min_horizontal("now", pl.lit(outcomes["time"].max())))
        starts = starts if outcomes.height else starts.clear()
    raised = frame.select("at", "series").join(starts, on="series")
    if not rolling and (ledger.settings["roles"]["known_at"] or (lag and not lag.steps)):
        others = new.filter(~pl.col("stated")).join(frame, on="at", how="anti")
        raised = _step_back(ledger, new, pl.concat(part.select("at", *SLOT) for part in (raised, others)))
    new = new.join(raised.select("at", "now"), on="at", how="left", maintain_order="left")
    return new.with_columns(origin=pl.max_horizontal("origin", "now"))


def _step_back(ledger: Ledger, new: pl.DataFrame, asked: pl.DataFrame) -> pl.DataFrame:
    """`asked` with `now`, the previous time in its pool, as in a whole history."""
    pools = ledger.streams().select("series", "pool").unique("series")
    asked = asked.join(pools, on="series").sort("time")
    ends = pl.concat([asked.group_by("pool").agg(end("time")) for end in (pl.min, pl.max)])
    stored = ledger.around(ends.join(pools, on="pool").select(SLOT), 1).rounds
    times = pl.concat([stored.select(SLOT), new.select(SLOT)]).join(pools, on="series")
    times = times.select("pool", "time", now="time").sort("time")
    return asked.join_asof(times, on="time", by="pool", allow_exact_matches=False, check_sortedness=False)


def _streams(ledger: Ledger, panel: Panel, series: pl.Series) -> pl.Series:
    """Each new round's stream. Those not seen before are added."""
    keys, blank = panel.keys, pl.repeat("", len(series), eager=True)
    pool = series if panel.pool == "none" else blank
    given = pl.DataFrame(
        {
            "series": series,
            "group": keys.get_column("group", default=blank).cast(pl.String).fill_null(""),
            "pool": keys.get_column("pool", default=pool).cast(pl.String),
        }
    )
    old = ledger.streams().select(*given.columns, "stream")
    added = given.unique().join(old, on=["series", "group"], how="anti").sort("series", "group")
    added = added.with_columns(stream=old.height + pl.int_range(pl.len()))
    ledger.put("streams", added.rename({"stream": "id"}))
    found = given.join(pl.concat([old, added]), on=given.columns, how="left", maintain_order="left")["stream"]
    if found.has_nulls():
        raise StateError(
            f"A series cannot move to another pool ({panel.facts.place(found.is_null().arg_true()[0])}). "
            f"Give it the same {panel.pool!r} as before, or a new name."
        )
    return found
