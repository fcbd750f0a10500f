"""Put a state file right: take back a run, or rename an expert or a series."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hedgecast.errors import SettingError, StateError
from hedgecast.ledger import file
from hedgecast.ledger.store import ASIDE, SLOT, Ledger
from hedgecast.messages import choices


def undo(path: str) -> dict[str, Any]:
    """Take back the last run that changed the file, and say what it had done."""
    file.require(path)
    with file.writing(path) as db:
        ledger = Ledger(db, path)
        ledger.check_structure()
        action = ledger.select("runs", "ORDER BY id DESC LIMIT 1")["action"][0]
        if ledger.run == 1:
            raise StateError(f"Only the first run is left in {path}. To take that back too, delete the file.")
        lag = ledger.settings["options"]["lag"]
        if action == "format 1" and isinstance(lag, int) and lag:
            raise StateError(
                f"The last run in {path} was written in format 1, which under a --lag in steps did not keep the "
                "run that brought each outcome. Nothing was changed. Send the right outcomes instead."
            )
        before = dict(ledger.sizes)
        ledger.take_back()
        ledger.forget()
        ledger = Ledger(db, path)
        rounds = ledger.everything().rounds  # It refuses a history that was not restored whole.
        ledger.advance(rounds, afresh=True)
    removed = {name: before[name] - ledger.sizes[name] for name in ("rounds", "outcomes")}
    return {"run": ledger.run, "action": action, **removed}


def rename(path: str, kind: str, old: str, new: str) -> bool:
    """Give the record of an expert or a series a new name. Return whether it was merged with one of that name."""
    if kind not in ("expert", "series"):
        raise SettingError(f"Only an expert or a series can be renamed, but got {kind!r}.")
    file.require(path)
    with file.writing(path) as db:
        ledger = Ledger(db, path)
        known = list(ledger.roster.experts) if kind == "expert" else ledger.names.to_list()
        if old not in known:
            raise StateError(f"{path} has no {kind} called {old!r}. {choices(old, known)}")
        new = new.strip()
        if not new or new == old:
            raise SettingError(f"The {kind} {old!r} needs a new name that is not empty, but got {new!r}.")
        merged = new in known
        if kind == "expert":
            _rename_expert(ledger, old, new)
        elif merged:
            _merge_series(ledger, known.index(old), known.index(new))
        else:
            ledger.put("series", pl.DataFrame({"id": known.index(old), "name": new}))
        ledger.save(f"rename {kind}")
        ledger.forget()
    return merged


def _rename_expert(ledger: Ledger, old: str, new: str) -> None:
    """Every roster gets the new name. One that then has it twice is read with both columns as one."""
    experts = ledger.roster.experts
    if new in experts:
        stored = ledger.everything()
        one, other = (stored.cells[:, :, experts.index(name)] for name in (old, new))
        both = (~np.isnan(one + other) & (one != other)).any(axis=1)
        if both.any():
            raise StateError(
                f"The experts {old!r} and {new!r} forecast the same round differently "
                f"({ledger.place(*stored.rounds.select(SLOT).row(int(both.argmax())))}), so they are not one. "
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
    texts = [roster.dumps() for roster in ledger.rosters]
    ledger.put("rosters", pl.DataFrame({"value": texts, "run": ledger.roster_runs}).with_row_index("id"))
    last = ledger.rosters[-1]
    ledger.roster = replace(last, experts=tuple(dict.fromkeys(last.experts)))
    settings, options = ledger.settings, ledger.settings["options"]
    if settings["experts"]:
        settings["experts"] = list(dict.fromkeys(renamed(settings["experts"])))
    if old in (options["prior"] or ()):
        options["prior"][new] = options["prior"].pop(old)
    if options.get("reference") == old:
        options["reference"] = new


def _merge_series(ledger: Ledger, old: int, new: int) -> None:
    """Move the rounds and outcomes of one series to another. The older stream of each group takes them all."""
    both = f"WHERE series IN ({old}, {new})"
    rounds, outcomes = ledger.select("rounds", both), ledger.select("outcomes", both)
    issue = ["time", "origin"] if ledger.settings["roles"]["origin"] else ["time"]
    twice = rounds.filter(series=old).join(rounds.filter(series=new), on=issue, nulls_equal=True)
    streams = ledger.select("streams", both).sort("id").with_columns(series=new)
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
    oldest = pl.col("id") == pl.min("id").over("group")
    ledger.put("streams", streams.with_columns(latest=pl.when(oldest).then(pl.max("latest").over("group"))))
    heirs = streams.select(stream="id", heir=pl.min("id").over("group"))
    moved = rounds.join(heirs, on="stream").filter(
        (pl.col("series") == old) | (pl.col("stream") != pl.col("heir"))
    )
    ledger.put("rounds", moved.with_columns(series=new, stream="heir"))

    ledger.delete("outcomes", outcomes.select(*SLOT, "version"))
    outcomes = outcomes.sort("time", "run", "version").filter(
        pl.col("y").ne_missing(pl.col("y").shift().over("time"))
    )
    outcomes = outcomes.with_columns(
        series=new,
        version=pl.int_range(1, pl.len() + 1).over("time"),
        known=pl.col("known").cum_max().over("time"),
    )
    ledger.put("outcomes", outcomes)
    sent = ledger.settings.get("series_sent", [])
    ledger.settings["series_sent"] = sorted({new if number == old else number for number in sent})
