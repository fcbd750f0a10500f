"""Put a state file right: take back a run, or rename an expert or a series."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hedgecast.errors import SettingError, StateError
from hedgecast.ledger import file
from hedgecast.ledger.records import GONE
from hedgecast.ledger.store import STREAM, Ledger
from hedgecast.ledger.stored import ASIDE, VERSION, stacked, unmatched
from hedgecast.messages import choices


def undo(path: str) -> dict[str, Any]:
    """Take back the last run that changed the file, and say what it had done."""
    file.require(path)
    with file.writing(path) as db:
        ledger = Ledger(db, path, check=True)
        action = ledger.journal.last_run["action"]
        if ledger.run == 1:
            raise StateError(f"Only the first run is left in {path}. To take that back too, delete the file.")
        lag = ledger.settings["options"]["lag"]
        if action == "format 1" and isinstance(lag, int) and lag:
            raise StateError(
                f"The last run in {path} was written in format 1, which under a --lag in steps did not keep the "
                "run that brought each outcome. Nothing was changed. Send the right outcomes instead."
            )
        before = ledger.everything()
        ledger.journal.take_back()
        file.forget(db)
        after = Ledger(db, path).everything()
    return {
        "run": ledger.run - 1,
        "action": action,
        "rounds": before.rounds.height - after.rounds.height,
        "outcomes": before.outcomes.height - after.outcomes.height,
    }


def rename(path: str, kind: str, old: str, new: str) -> bool:
    """Give the record of an expert or a series a new name. Return whether it was merged with one of that name."""
    if kind not in ("expert", "series"):
        raise SettingError(f"Only an expert or a series can be renamed, but got {kind!r}.")
    file.require(path)
    with file.writing(path) as db:
        ledger = Ledger(db, path)
        known = list(ledger.roster.forecasters) if kind == "expert" else ledger.names.to_list()
        if old not in known:
            raise StateError(f"{path} has no {kind} called {old!r}. {choices(old, known)}")
        new = new.strip()
        if not new or new == old:
            raise SettingError(f"The {kind} {old!r} needs a new name that is not empty, but got {new!r}.")
        roles = ledger.roles
        taken = (roles.outcome, roles.time, roles.origin, roles.known_at, *roles.series, "hedgecast")
        if kind == "expert" and new in taken:
            raise SettingError(
                f"The column {new!r} has another role in {path}, so no expert can take its name. Choose another."
            )
        merged = new in known
        if kind == "expert":
            _rename_expert(ledger, old, new)
        elif merged:
            _merge_series(ledger, known.index(old), known.index(new))
        else:
            ledger.names = ledger.names.replace(old, new)
        ledger.save(f"rename {kind}")
        file.forget(db)
    return merged


def _rename_expert(ledger: Ledger, old: str, new: str) -> None:
    """Every roster gets the new name. One that then has it twice is read with both columns as one."""
    experts = ledger.roster.experts
    if new in ledger.roster.forecasters and not {old, new} <= {*experts}:
        raise StateError(
            f"One of {old!r} and {new!r} is an expert and the other only the reference, so they cannot be merged. "
            "Nothing was changed. Take back the runs that brought the new name with `state undo`, and then rename."
        )
    if new in experts:
        stored = ledger.everything()
        one, other = (stored.cells[:, :, experts.index(name)] for name in (old, new))
        both = (~np.isnan(one + other) & (one != other)).any(axis=1)
        if both.any():
            raise StateError(
                f"The experts {old!r} and {new!r} forecast the same round differently "
                f"({ledger.place(stored.rounds, both.argmax())}), so they are not one. "
                "Nothing was changed. Choose another name."
            )

    def renamed(names: Any) -> tuple[str, ...]:
        return tuple({old: new, ASIDE + old: ASIDE + new}.get(name, name) for name in names)

    ledger.rosters = [
        replace(
            one, experts=renamed(one.experts), reference=renamed(one.reference), extras=renamed(one.extras)
        )
        for one in ledger.rosters
    ]
    last = ledger.rosters[-1]
    ledger.roster = replace(last, experts=tuple(dict.fromkeys(last.experts)))
    settings, options = ledger.settings, ledger.settings["options"]
    for name in ("experts", "ignore"):
        if settings[name]:
            settings[name] = list(dict.fromkeys(renamed(settings[name])))
    if old in (options["prior"] or ()):
        options["prior"][new] = options["prior"].pop(old)
    if options.get("reference") == old:
        options["reference"] = new


def _merge_series(ledger: Ledger, old: int, new: int) -> None:
    """Move the rounds and outcomes of one series to another. The older stream of each group takes them all."""
    stored, both = ledger.everything(), pl.col("series").is_in([old, new])
    rounds, outcomes = stored.rounds.filter(both), stored.outcomes.filter(both)
    issue = ["time", "origin"] if ledger.roles.origin else ["time"]
    twice = rounds.filter(series=old).join(rounds.filter(series=new), on=issue, nulls_equal=True)
    streams = ledger.streams().filter(both).with_columns(series=pl.lit(new, pl.Int64))
    if ledger.settings["options"]["pool"] == "none":
        streams = streams.with_columns(pool=pl.lit(str(new)))
    if twice.height or streams["pool"].n_unique() > 1:
        why = (
            f"have a round at {ledger.calendar.show(twice['time'][0])}"
            if twice.height
            else "differ in their pools"
        )
        raise StateError(
            f"The series {ledger.names[old]!r} and {ledger.names[new]!r} both {why}, so they cannot be merged. "
            "Nothing was changed. If one name came by mistake, take its runs back with `state undo` first."
        )
    ledger.stream_keys = ledger.streams().update(streams, on="stream").sort("stream").select(*STREAM)
    heirs = streams.select("stream", heir=pl.min("stream").over("group"))
    moved = rounds.join(heirs, on="stream").filter(
        (pl.col("series") == old) | (pl.col("stream") != pl.col("heir"))
    )
    moved = moved.sort("id").with_columns(series=pl.lit(new, pl.Int64), stream="heir").drop("heir")
    merged = outcomes.sort("time", "run", "version").filter(
        pl.col("y").ne_missing(pl.col("y").shift().over("time"))
    )
    merged = merged.with_columns(
        series=pl.lit(new, pl.Int64),
        version=pl.int_range(1, pl.len() + 1).over("time"),
        known=pl.col("known").cum_max().over("time"),
    )
    # What was stored under the old keys is marked as gone. A round's id is its row in `stored`.
    gone = pl.lit(GONE, pl.Int64).alias("run")
    left = stored[rounds.filter(series=old)["id"].to_numpy()]
    left = replace(left, rounds=left.rounds.with_columns(gone))
    ledger.unsaved = replace(
        stacked([left, replace(stored[moved["id"].to_numpy()], rounds=moved)]),
        outcomes=pl.concat([unmatched(outcomes, merged, VERSION).with_columns(gone), merged]),
    )
    sent = ledger.settings.get("series_sent", [])
    ledger.settings["series_sent"] = sorted({new if number == old else number for number in sent})
