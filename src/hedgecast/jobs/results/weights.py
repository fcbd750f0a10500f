"""The weights as a tidy table."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgecast.compiled import Floats, Ints
from hedgecast.rules.base import OFFSET_PARTS
from hedgecast.tables.panel import Panel
from hedgecast.tables.values.codes import firsts
from hedgecast.tables.vocabulary import COMBINED
from hedgecast.tracks import INTERVALS, LEARNED, Tracks, main, weights_in_ends

_OURS: tuple[str, ...] = ("quantile", "class", "expert", "weight", "offset", "next")
_OURS += tuple(f"offset_{name}" for name in (*OFFSET_PARTS, "other"))


def tidy(tracks: Tracks, schema: pl.Schema, only: Ints | None = None) -> pl.DataFrame:
    """A row per round, part and expert, keyed as in the input, whose types are `schema`.

    The rows marked `next` have no time: they hold each series' weights after all known outcomes. The other
    rows are of all rounds, or of those at the positions in `only`.
    """
    track = main(tracks)
    run = track.explained
    assert run.weights is not None and run.offsets is not None
    parts = run.offset_parts or {}
    offsets = {"offset": run.offsets} | {f"offset_{name}": parts[name] for name in parts if len(parts) > 1}
    table = _table(track.panel, schema, only, run.weights, offsets, run.next_weights())
    if not (INTERVALS in tracks and LEARNED in tracks and tracks[LEARNED].asked_for):
        return table
    panel, (levels, weights, upcoming) = tracks[INTERVALS].panel, weights_in_ends(tracks)
    members = (*panel.experts, f"{COMBINED}-learned")
    panel = replace(panel, facts=replace(panel.facts, kind="quantile", levels=levels, experts=members))
    ends = _table(panel, schema, only, weights, {"offset": np.full(weights.shape[:2], np.nan)}, upcoming)
    return pl.concat([ends.clear(), table, ends], how="diagonal") if levels else table


def _table(
    panel: Panel,
    schema: pl.Schema,
    only: Ints | None,
    weights: Floats,
    offsets: dict[str, Floats],
    upcoming: Floats,
) -> pl.DataFrame:
    keys, rows = _keys(panel, schema), slice(None) if only is None else np.unique(only[only >= 0])
    columns = (
        pl.Series(name, offsets[name][rows].repeat(len(panel.experts)), nan_to_null=True) for name in offsets
    )
    past = _spread(panel, keys[rows], weights[rows]).with_columns(*columns, next=False)
    roles = panel.facts.roles
    timed = {roles.time or "round", roles.origin, keys.columns[-1] if "event" in panel.keys else None}
    streams = pl.DataFrame([key for key in keys[firsts(panel.rounds.stream)] if key.name not in timed])
    return pl.concat([past, _spread(panel, streams, upcoming).with_columns(next=True)], how="diagonal")


def _keys(panel: Panel, schema: pl.Schema) -> pl.DataFrame:
    roles, keys = panel.facts.roles, panel.keys
    columns = {}
    if roles.series:
        columns[roles.series[0] if len(roles.series) == 1 else "series"] = keys["series"]
    if panel.by:
        columns.setdefault(panel.by, keys["group"])
    for name, values in columns.items():
        if values.dtype == pl.Enum:  # Labels go back to whole numbers if they were, so that a join works.
            whole = name in schema and schema[name].is_integer()
            columns[name] = values.cast(pl.String).cast(schema[name] if whole else pl.String)
    columns[roles.time or "round"] = keys["time"] if roles.time else keys["time"] + 1
    if roles.origin:
        columns[roles.origin] = keys["origin"]
    if "event" in keys:
        columns["event_" if "event" in columns else "event"] = keys["event"]
    return pl.DataFrame({f"{name}_" if name in _OURS else name: values for name, values in columns.items()})


def _spread(panel: Panel, keys: pl.DataFrame, weights: Floats) -> pl.DataFrame:
    rounds, parts, experts = weights.shape
    facts = panel.facts

    def positions(size: int, each: int, times: int) -> NDArray[np.uint32]:
        return np.tile(np.arange(size, dtype=np.uint32).repeat(each), times)

    frame = keys[positions(rounds, parts * experts, 1)] if keys.width else pl.DataFrame()
    columns: dict[str, pl.Series] = {}
    if facts.kind != "point":
        columns[facts.kind] = pl.Series(facts.classes or facts.levels).gather(
            positions(parts, experts, rounds)
        )
    columns["expert"] = pl.Series(panel.experts).gather(positions(experts, 1, rounds * parts))
    columns["weight"] = pl.Series(weights.ravel(), nan_to_null=True)
    return pl.DataFrame({**frame.to_dict(), **columns})
