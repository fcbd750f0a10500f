"""Each round's outcome, from all that report it: several windows, a table of their own, or corrections."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats
from hedgecast.errors import InputError
from hedgecast.messages import listed
from hedgecast.tables.facts import Facts
from hedgecast.tables.values import clock
from hedgecast.tables.values.codes import count, per_code


@dataclass(frozen=True, eq=False)
class Settled:
    """Each round's outcome."""

    y: Floats  # (T,), the latest version; NaN for none
    known_at: pl.Series | None = None  # when the first version was known; null where the table does not say
    versions: pl.DataFrame | None = None  # round, known_at and y, for the outcomes that changed
    unmatched: pl.DataFrame | None = None  # series and time of the outcomes that have no round


def settle(facts: Facts) -> Settled:
    keys, slots = facts.keys, facts.slots
    if facts.reports is None and (count(slots) == len(slots) or "event" in keys):
        return Settled(keys["y"].to_numpy(), keys.get_column("known_at", default=None))
    told = keys.select(name for name in ("known_at", "y") if name in keys).with_columns(slot=slots)
    unmatched = None
    if facts.reports is not None:
        reports = facts.slotted_reports()
        unmatched = facts.reports.filter(reports["slot"].is_null()).select("series", "time")
        parts = [told, reports.drop("series", "time").drop_nulls("slot")]
        if all("known_at" in part for part in parts):
            stamps = clock.alike(*(part["known_at"] for part in parts))
            parts = [part.with_columns(stamp) for part, stamp in zip(parts, stamps, strict=True)]
        told = pl.concat(parts, how="diagonal")
    told = told.drop_nulls("y")
    if "known_at" in told:
        return replace(_versioned(facts, told), unmatched=unmatched)
    slot, y = told["slot"].to_numpy(), told["y"].to_numpy()
    by_slot, differ = per_code(slot, y, count(slots))
    if differ.any():
        at = differ.argmax()
        raise _in_slot(facts, slot[at], y[at], by_slot[slot[at]])
    return Settled(by_slot[slots], unmatched=unmatched)


def _versioned(facts: Facts, told: pl.DataFrame) -> Settled:
    told = told.unique().sort("slot", "known_at", "y")
    same = pl.col("slot").diff().fill_null(1) == 0
    clash = told.with_columns(other=pl.col("y").shift()).filter(
        same & pl.col("known_at").eq_missing(pl.col("known_at").shift())
    )
    if clash.height:
        raise _in_slot(facts, *clash.select("slot", "other", "y").row(0))
    told = told.filter(~same | (pl.col("y") != pl.col("y").shift()))
    rounds = pl.DataFrame({"slot": facts.slots})
    ends = told.group_by("slot").agg(pl.col("known_at").first(), pl.col("y").last())
    ends = rounds.join(ends, on="slot", how="left", maintain_order="left")
    changed = rounds.with_row_index("round").join(told.filter(pl.col("slot").is_duplicated()), on="slot")
    return Settled(ends["y"].to_numpy(), ends["known_at"], changed.drop("slot") if changed.height else None)


def _in_slot(facts: Facts, slot: int, one: float, other: float) -> InputError:
    at = int(np.argmax(facts.slots == slot))
    shown = [facts.classes[int(y)] if facts.classes else y for y in (one, other)]
    return two_outcomes(shown, facts.place(at), facts.keys["time"][at], facts.roles.rest)


def two_outcomes(values: Sequence[str | float], place: str, time: object, spare: Sequence[str]) -> InputError:
    """The error for two values that nothing puts in order. `spare` are the columns that have no role."""
    one, other = (repr(y) if isinstance(y, str) else f"{y:.15g}" for y in values)
    perhaps = f" (perhaps {listed(spare, 3)})" if spare else ""
    return InputError(
        f"There are two outcomes, {one} and {other}, for one series and time ({place}). If they belong to "
        f"different series, name the column with --series{perhaps}; if one corrects the other, say when each "
        f"became known in a known_at column.{clock.clock_change(time)}"
    )
