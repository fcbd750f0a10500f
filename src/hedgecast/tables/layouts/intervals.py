"""Nixtla's interval columns, such as `Naive-lo-80`. They belong to their model and are not experts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.errors import InputError
from hedgecast.tables import cells
from hedgecast.tables.facts import Bands
from hedgecast.tables.table import Table

_BLOCK_CELLS = 250_000
_COLUMN = re.compile(r"(?i)(?P<model>.+)(?P<join>[-_. ])(?P<side>lo|hi|q)(?P=join)(?P<percent>\d+(\.\d+)?)")


@dataclass(frozen=True)
class Edge:
    """One interval column: one quantile of one model."""

    column: str
    model: str
    suffix: str
    level: float


def edges(columns: Sequence[str]) -> list[Edge]:
    """The interval columns among `columns`.

    >>> edges(["A", "A-lo-80"])
    [Edge(column='A-lo-80', model='A', suffix='lo-80', level=0.1)]
    """
    found, named = [], set(columns)
    for match in filter(None, map(_COLUMN.fullmatch, columns)):
        # R and SQL respell the dashes. Such a name is an interval only beside its model.
        if match["join"] != "-" and match["model"] not in named:
            continue
        side, share = match["side"].lower(), float(match["percent"]) / 100
        level = {"lo": (1 - share) / 2, "hi": (1 + share) / 2, "q": share}[side]
        if not 0 < level < 1:
            raise InputError(
                f"Column {match[0]!r} is named like an interval, but its level is not below 100%. "
                "Rename it, or leave it out with --ignore."
            )
        found.append(Edge(match[0], match["model"], f"{side}-{match['percent']}", round(level, 9)))
    return found


def bands(table: Table, found: Sequence[Edge], models: Sequence[str]) -> Bands | None:
    """The intervals of `models`, row by row."""
    found = [edge for edge in found if edge.model in models]
    if not found:
        return None
    suffixes = {edge.level: edge.suffix for edge in sorted(found, key=lambda edge: edge.suffix, reverse=True)}
    levels = sorted(suffixes)
    columns = {(edge.level, edge.model): edge.column for edge in found}
    nothing = pl.repeat(None, table.frame.height, dtype=pl.Float64, eager=True)
    frame = pl.DataFrame(
        {
            f"{level} {model}": cells.numbers(table, columns[level, model])
            if (level, model) in columns
            else nothing
            for level in levels
            for model in models
        }
    )
    forecasts = matrix(frame).reshape(-1, len(levels), len(models))
    return Bands(forecasts, tuple(levels), tuple(suffixes[level] for level in levels))


def matrix(frame: pl.DataFrame) -> Floats:
    """Float columns side by side, in C order, with NaN for null. Blocks that fit the cache halve the time."""
    values = np.empty(frame.shape)
    size = max(1024, _BLOCK_CELLS // max(frame.width, 1))
    for start in range(0, frame.height, size):
        values[start : start + size] = frame.slice(start, size).to_numpy()
    return values


def completed(given: Floats, points: Floats) -> tuple[Floats, Ints]:
    """The intervals with the gaps filled, and the experts that had gaps.

    An expert with a point and no interval gets the others' mean distances from point to edge. Left asleep,
    it would pull the combined point away from the combined interval.

    >>> completed(np.array([[[8.0, np.nan]]]), np.array([[[10.0, 30.0]]]))
    (array([[[ 8., 28.]]]), array([1]))
    """
    gaps = np.isnan(given) & ~np.isnan(points)
    if not gaps.any():
        return given, np.empty(0, np.int64)
    distance = given - points
    lenders = (~np.isnan(distance)).sum(axis=2, keepdims=True)
    gaps &= lenders > 0
    borrowed = points + np.nansum(distance, axis=2, keepdims=True) / np.maximum(lenders, 1)
    return np.where(gaps, borrowed, given), np.flatnonzero(gaps.any(axis=(0, 1)))


def around(quantiles: Floats, point: Floats, bands: Bands) -> Floats:
    """Sorted quantiles (T, K), widened where an interval would leave out the point (T, 1)."""
    sides = np.array([suffix[:2] for suffix in bands.suffixes])
    low, high = (
        np.flatnonzero(sides == "lo").max(initial=-1),
        np.flatnonzero(sides == "hi").min(initial=len(sides)),
    )
    issued = quantiles.copy()
    np.minimum(issued[:, : low + 1], point, out=issued[:, : low + 1], where=~np.isnan(point))
    np.maximum(issued[:, high:], point, out=issued[:, high:], where=~np.isnan(point))
    return issued
