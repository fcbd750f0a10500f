"""Read what `state export` wrote, so that a history can start again under another rule."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hedgecast import losses
from hedgecast.errors import InputError
from hedgecast.ledger.settings import FIXED, reads_back
from hedgecast.messages import Message, flag
from hedgecast.tables import cells
from hedgecast.tables.options import Options
from hedgecast.tables.rows import JOINT
from hedgecast.tables.table import Table

# The options that an export carries over are those that a file fixes, and its levels, but for these.
_NOT_CARRIED = ("rule", "pool", "odds", "promise_each_series")
_CARRIED = [name for name in (*FIXED, "level") if name not in _NOT_CARRIED]
_FACTS = ["setting", "forecast", "reference", "issued", "issued interval", "outcome"]
_FACTS += ["replaced forecast", "replaced issued", "replaced interval"]
_FACTS += ["forecast set aside", "doubted outcome"]


def is_export(table: Table) -> bool:
    return {"fact", "time", "expert", "setting", "learned_at", "run"} <= {*table.frame.columns}


def restored(table: Table, given: Options) -> tuple[Table, Options]:
    """The forecasts and outcomes under the user's own column names, and the options that they were combined by.

    The rule is not carried over, nor its choice of pool. Any option that is `given` holds.
    """
    if lost := [name for name in ("origin", "value", "known_at") if name not in table.frame]:
        raise InputError(
            f"{table.name} looks like the export of a state file, but has no column {lost[0]!r}. Export it again."
        )
    facts = table.frame.with_columns(
        cells.labels(table, "fact"), cells.numbers(table, "value").alias("value")
    )
    if (unknown := ~facts["fact"].is_in(_FACTS).fill_null(False)).any():
        raise table.refuse("fact", unknown, "{} is no fact of an export", "Export the state file again.")
    if "quantile" in facts:
        facts = facts.with_columns(cells.numbers(table, "quantile").alias("quantile"))
    stored = dict(text.partition("=")[::2] for text in cells.labels(table, "setting").drop_nulls())
    keys = [name for name in ("series", "time", "origin", "group", "pool", "weight") if name in facts]
    slot = [name for name in keys if name in ("series", "time")]

    # An origin that was assumed is assumed again, unless several times were issued together.
    rounds = facts.filter(fact="issued").select(keys).unique(maintain_order=True)
    if rounds.is_empty():
        raise InputError(
            f"{table.name} looks like the export of a state file, but has no rounds. Export it again."
        )
    together = rounds.select(pl.struct(*slot[:-1], "origin").is_duplicated().any()).item()
    assumed = "ahead" in stored or "issued_at" in stored
    with_origin = (
        "origin" in stored or rounds.select(slot).is_duplicated().any() or (together and not assumed)
    )
    if with_origin and not ("origin" in stored or assumed):
        # Such an origin lies just before a time, and is no moment within a period.
        stored.setdefault("lag", "0")

    frame = _forecasts(facts, rounds, keys)
    outcomes = _outcomes(table, facts, slot)
    early = outcomes.join(rounds, on=slot, how="anti").n_unique(slot)
    frame = frame.join(outcomes, on=slot, how="left", maintain_order="left_right")

    series = json.loads(stored.get("series", "[]"))
    pooled = "pool" in keys and stored["pool"] not in ("all", "none")
    by = stored.get("by", "horizon")
    names = {role: stored.get(role, role) for role in ("time", "origin", "known_at")} | {
        "y": stored.get("outcome", "y")
    }
    names["series"] = series[0] if len(series) == 1 else "series"
    for role, name, wanted in (
        ("group", by, by.lower() not in ("horizon", "hour")),
        ("pool", stored.get("pool"), pooled),
        ("weight", stored.get("sample_weight"), "weight" in keys),
    ):
        if wanted and name not in names.values():
            names[role] = str(name)
    frame = frame.drop(name for name in keys if name not in names or (name == "origin" and not with_origin))
    frame = frame.rename({role: name.replace(",", "_") for role, name in names.items() if role in frame})

    carried: dict[str, Any] = {name: stored[name] for name in _CARRIED if name in stored}
    if pooled:
        carried["pool"] = stored["pool"]
    carried |= {"prior": json.loads(carried["prior"])} if "prior" in carried else {}
    if not reads_back(losses.resolve, carried.get("loss", "")):
        carried.pop("loss", None)
    carried = {name: value for name, value in carried.items() if getattr(given, name) is None}
    if given.ahead is not None or given.issued_at is not None:
        carried = {name: value for name, value in carried.items() if name not in ("ahead", "issued_at")}
    shown = " ".join(f"{flag(name)} {value}" for name, value in carried.items()) or "no options"
    notes = [
        Message("from-export", f"{table.name} is the export of a state file, and was read with {shown}.")
    ]
    if early:
        text = "Outcomes that have no round, and were left out: {count}. Send them again with their rounds."
        notes.append(Message("export-outcomes-left-out", text, count=early))
    roles = {"time": "time", "origin": "origin", "known_at": "known_at", "outcome": "y", "series": "series"}
    carried |= {
        option: name for option, role in roles.items() if (name := names[role].replace(",", "_")) in frame
    }
    if len(series) > 1:  # The export has one name for each series, and the daily tables will have its parts.
        parts = frame["series"].cast(pl.String).str.split(JOINT)
        if (parts.list.len() == len(series)).all():
            columns = [parts.list.get(i).alias(name) for i, name in enumerate(series)]
            frame, carried["series"] = frame.drop("series").with_columns(columns), series
    if "promise_each_series" in stored:
        carried["promise_each_series"] = True
    if "reference" in stored and stored["reference"] not in facts.filter(fact="forecast")["expert"]:
        carried["ignore"] = given.ignore or [stored["reference"]]
    table = replace(
        table, frame=frame, notes=(*table.notes, *notes), locate=None, omitted="the rest of the export"
    )
    return table, replace(given, **carried)


def _outcomes(table: Table, facts: pl.DataFrame, slot: list[str]) -> pl.DataFrame:
    """The versions of each outcome. One that came after forecasts which could have used it stays unknown to them."""
    origin, learned, stated = (cells.times(table, name) for name in ("origin", "learned_at", "known_at"))
    facts = facts.with_columns(cells.numbers(table, "run").alias("run"), origin=origin, learned_at=learned)
    issued = facts.filter(fact="issued").group_by("origin").agg(issued_in=pl.min("run"))
    if learned.count() and origin.count():
        is_float = learned.dtype.is_float()
        after = pl.Series(np.nextafter(learned.to_numpy(), np.inf)) if is_float else learned.to_physical() + 1
        issued = issued.select(pl.col("origin").cast(learned.dtype).alias("learned_at"), "issued_in")
        late = (
            facts.join(issued, on="learned_at", how="left", maintain_order="left")["issued_in"] < facts["run"]
        )
        stated = after.cast(learned.dtype).zip_with(late.fill_null(False), stated.cast(learned.dtype))
    outcomes = facts.with_columns(known_at=stated).filter(fact="outcome")
    outcomes = outcomes.select(*slot, "known_at", y="class" if "class" in facts else "value")
    dated = outcomes["known_at"].count() > 0
    outcomes = outcomes.unique([*slot, "known_at"] if dated else slot, keep="last", maintain_order=True)
    # A correction with no known_at would pass for the first version, so it stands alone.
    undated = pl.col("known_at").last().over(slot).is_null()
    return outcomes.filter(~undated | pl.col("known_at").is_null()).drop([] if dated else "known_at")


def _forecasts(facts: pl.DataFrame, rounds: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """A wide table for points and their intervals, and else a long one."""
    parts = [name for name in ("quantile", "class") if name in facts]
    said = facts.filter(pl.col("fact").is_in(["forecast", "reference"])).select(
        *keys, "expert", *parts, "value"
    )
    said = said.unique([*keys, "expert", *parts], keep="first", maintain_order=True)
    if parts and not said[parts[0]].has_nulls():
        return said
    if parts:
        level = pl.col("quantile")
        end = pl.format(
            "-{}-{}",
            pl.when(level < 0.5).then(pl.lit("lo")).otherwise(pl.lit("hi")),
            ((level - 0.5).abs() * 200).round(6).cast(pl.String).str.strip_suffix(".0"),
        )
        said = said.with_columns(pl.concat_str("expert", end, ignore_nulls=True))
    wide = said.pivot("expert", index=keys, values="value")
    return rounds.join(wide, on=keys, how="left", nulls_equal=True, maintain_order="left")
