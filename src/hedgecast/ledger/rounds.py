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
from hedgecast.tables.roles import Roles
from hedgecast.tables.survey import Survey
from hedgecast.tables.timing.assign import assign_times


@dataclass(frozen=True, eq=False)
class Entered:
    ids: Ints  # of the rounds that were given, old and new
    new: pl.DataFrame  # id, series, time, origin, stream
    panel: Panel | None  # of the new rounds
    refilled: bool  # some were stored before, without any forecast
    due: pl.DataFrame  # series, time, and when the outcome is `due` by the rules of timing


def enter(
    ledger: Ledger, facts: Facts, near: Stored, outcomes: pl.DataFrame, options: Options, pooled: bool
) -> Entered:
    """Store the new rounds. `outcomes` has the first `known_at` and the latest `y` of each series and time."""
    calendar, roles, keys = ledger.calendar, stored_roles(ledger), facts.keys
    assert roles is not None
    given = pl.DataFrame(
        {
            "series": ledger.numbered(keys["series"]),
            "time": calendar.stamps(keys["time"]),
            "origin": calendar.stamps(keys.get_column("origin", default=keys["time"].clear(keys.height))),
        }
    ).with_row_index("at")
    given = given.join(outcomes, on=SLOT, how="left", maintain_order="left")
    roster = Roster.of(facts) if given.height else ledger.roster
    cells = ledger.roster.fit(cells_of(facts), roster) if given.height else near.cells[:0]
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
    at = new["at"].to_numpy()
    fresh = _after_earlier(ledger, facts, roles, new, cells[at], near)
    timing = assign_times(fresh, options, pooled, ledger.named(outcomes.select(SLOT)))
    due = outcomes.select(*SLOT, due=calendar.stamps(timing.due))
    if not new.height:
        return Entered(ids, near.rounds.clear(), None, False, due)
    ledger.settings["moments"] = timing.moments or fresh.survey.moments
    panel = Panel.of(fresh, options, timing=timing)
    new = new.with_columns(
        origin=calendar.stamps(timing.origin), stream=_streams(ledger, panel, new["series"])
    )
    pairs = pairs.drop("origin").join(new.select("at", "origin"), on="at")
    _refuse(facts, ledger, pairs.filter(~pl.col("blank") & (pl.col("then") >= pl.col("origin"))))

    refills = pairs.filter("blank").unique("at", keep="last").unique("id", keep="first")
    ids[refills["at"].to_numpy()] = refills["id"].to_numpy()
    ids[ids < 0] = ledger.count("rounds") + np.arange(new.height - refills.height)
    new = new.with_columns(id=ids[at]).select("id", *SLOT, "origin", "stream")
    ledger.add_rounds(new, cells[at])
    latest = new.group_by("stream").agg(pl.max("origin")).drop_nulls().select("origin", "stream")
    ledger.db.executemany(
        "UPDATE streams SET latest = ?1 WHERE id = ?2 AND (latest IS NULL OR latest < ?1)", latest.iter_rows()
    )
    return Entered(ids, new, panel, bool(refills.height), due)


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
        name = ledger.roster.columns[first["expert"]]
        expert = None if name is None else facts.experts.index(name)
        raise StateError(
            f"A round was already issued from different expert forecasts ({facts.place(first['at'], expert)}; "
            f"{clashes['at'].n_unique():,} in all), and an issued forecast is never rewritten. Nothing was "
            "changed. Send the forecasts as they were, or give new ones their own origin in an origin column."
        )


def _after_earlier(
    ledger: Ledger, facts: Facts, roles: Roles, new: pl.DataFrame, cells: Floats, near: Stored
) -> Facts:
    """The `new` rounds of a table, with their outcomes, and with the stored rounds around them as a timeline."""
    at, roster, named = new["at"].to_numpy(), ledger.roster, ledger.named(new)
    keys = facts.keys[at].drop("known_at", strict=False).with_columns(named["y"], named["time"])
    if roles.known_at or new["known_at"].count():
        keys = keys.with_columns(named["known_at"])
    for column, role in ((roles.by, "group"), (roles.pool, "pool")):
        if column and role not in keys and len(at):
            raise InputError(
                f"New rounds need the column {column!r}, as in earlier files ({facts.place(at[0])})."
            )
    timeline = ledger.named(near.rounds.select([*SLOT, "origin"] if roles.origin else SLOT))
    if roles.pool:
        timeline = timeline.with_columns(ledger.streams()["pool"].gather(near.rounds["stream"]))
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
        roles=replace(facts.roles if len(at) else roles, origin=facts.roles.origin or roles.origin),
        locate=lambda round, _: facts.locate(at[round], None) if facts.locate else "",
        timeline=timeline if timeline.height else None,
        survey=Survey(moments=ledger.settings.get("moments", False)),
    )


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
