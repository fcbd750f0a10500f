"""Columns that belong to a model and are not experts: quantiles such as `Naive-lo-80` or `gbm_p90`, and parameters."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import product

import polars as pl

from hedgecast.errors import InputError
from hedgecast.tables import cells, vocabulary
from hedgecast.tables.facts import Bands
from hedgecast.tables.options import passing
from hedgecast.tables.table import Table
from hedgecast.tables.values import numerals
from hedgecast.tables.vocabulary import plain

_COLUMN = re.compile(r"(?i)(?P<model>.+)(?P<join>[-_. ])(?P<side>lo|hi|q)(?P=join)(?P<percent>\d+(\.\d+)?)")
# Other spellings: neuralforecast's A_ql0.9, A_p90, A_q0.9, A_lo80, and without a model AutoGluon's 0.9.
_INFORMAL = re.compile(
    r"(?i)(?:(?P<model>.+?)[-_. ]+)??"
    r"(?:(?P<side>lo|hi|lower|upper|ql|q|p|quantile)[-_. ]?(?P<number>\d+(\.\d+)?)|(?P<bare>0\.\d+))"
)
# A_0.1 may be a level or a smoothing constant, where A_q0.1 can only be a level.
_BARE, _MARKED = re.compile(r"[-_. ]0\.\d+$"), re.compile(r"(?i)(^|[-_. ])(q|p|quantile).0\.")
_PARAMETER = re.compile(rf"(?i)(?P<model>.+?)[-_. ](?:{vocabulary.PARAMETERS.replace('_', '[-_. ]')})")


@dataclass(frozen=True)
class Edge:
    """One interval column: one quantile of one model."""

    column: str
    model: str
    suffix: str
    level: float
    guessed: bool = False  # whether its name could also be an expert's


def edges(table: Table, columns: Sequence[str], owner: str | None = None) -> list[Edge]:
    """The quantile columns among `columns`. Those that name no model, such as 0.9, belong to `owner`.

    >>> edges(Table(pl.DataFrame()), ["A", "A-lo-80"])
    [Edge(column='A-lo-80', model='A', suffix='lo-80', level=0.1, guessed=False)]
    """
    found, named = [], {*columns, owner}
    groups: dict[str, list[Edge]] = {}
    for column in columns:
        # R and SQL respell the dashes. Such a name is certain only beside its model.
        if (match := _COLUMN.fullmatch(column)) and (match["join"] == "-" or match["model"] in named):
            found.append(_edge(column, match["model"], match["side"].lower(), match["percent"]))
            if not 0 < found[-1].level < 1:
                raise InputError(
                    f"Column {column!r} is named like an interval, but its level is not below 100%. "
                    f"Rename it, or pass {passing('ignore', column)}."
                )
        elif match := _INFORMAL.fullmatch(numerals.as_level(column)):
            side, number = (match["side"] or "q").lower(), match["number"] or match["bare"]
            side = {"lower": "lo", "upper": "hi"}.get(side, side)
            edge = _edge(column, match["model"] or owner or "", side if side in ("lo", "hi") else "q", number)
            if side == "ql" and 0 < edge.level < 1:
                found.append(edge)
            elif 0 < edge.level < 1:
                groups.setdefault(edge.model, []).append(replace(edge, guessed=True))
    for model, group in groups.items():
        found += group if _are_quantiles(table, group, model if model in named else None) else []
    seen: dict[tuple[str, float], str] = {}
    for edge in found:
        if (other := seen.setdefault((edge.model, edge.level), edge.column)) != edge.column:
            raise InputError(
                f"Columns {other!r} and {edge.column!r} of {table.name} are both the {edge.level:g} quantile of "
                f"{edge.model!r}. Leave one out, as with {passing('ignore', edge.column)}."
            )
    return found


def _edge(column: str, model: str, side: str, number: str) -> Edge:
    if side == "q" and number.startswith("0."):
        number = f"{100 * float(number):.7g}"
    share = float(number) / 100
    level = {"lo": (1 - share) / 2, "hi": (1 + share) / 2, "q": share}[side]
    return Edge(column, model, f"{side}-{number}", round(level, 9))


def _are_quantiles(table: Table, group: list[Edge], point: str | None) -> bool:
    """Whether columns such as A_p10 and A_p90 are quantiles, and not models like ar_p1, ar_p12 or ses_0.1."""
    group = sorted(group, key=lambda edge: edge.level)
    levels = [edge.level for edge in group]
    paired = any(level < 0.5 and round(1 - level, 9) in levels for level in levels)
    if any(_BARE.search(edge.column) and not _MARKED.search(edge.column) for edge in group):
        if not (point and paired and all(cells.looks_numeric(table, edge.column) for edge in group)):
            return False
        head = table.head(200)
        low, middle, high = (cells.numbers(head, name) for name in (group[0].column, point, group[-1].column))
        return bool(10 * ((low > middle) | (middle > high)).sum() <= len(middle))
    if all(numerals.as_level(edge.column)[0] == "0" for edge in group):
        return point is not None
    fractions = all("0." in edge.column[len(edge.model) :] for edge in group)
    usual = all(level >= 0.1 and round(1000 * level) % 25 == 0 for level in levels)
    return paired or fractions or (usual and (point is not None or levels[0] <= 0.5 <= levels[-1]))


def points(columns: Sequence[str], found: Sequence[Edge], absent: Sequence[str] = ()) -> dict[str, str]:
    """For each model that has no column of its own name, the column that stands in: its median, or the like.

    Models that are `absent` get none.

    >>> points(["A-median", "A-loc", "A-scale", "B", "B-loc"], [])
    {'A': 'A-median'}
    """
    models = {edge.model for edge in found} | {m["model"] for m in map(_PARAMETER.fullmatch, columns) if m}
    models -= {*columns, *absent, ""}
    chosen: dict[str, str] = {}
    for word in vocabulary.CENTRES if models else ():
        for column in columns:
            if column[: -len(word) - 1] in models and plain(column).endswith(f"_{word}"):
                chosen.setdefault(column[: -len(word) - 1], column)
    return {edge.model: edge.column for edge in found if edge.level == 0.5 and edge.model in models} | chosen


def parameters(columns: Sequence[str], models: Collection[str]) -> dict[str, str]:
    """The columns that describe the distribution of one of the `models`, each with its model."""
    matches = filter(None, map(_PARAMETER.fullmatch, columns))
    found = {match[0]: match["model"] for match in matches if match["model"] in models}
    return found | {name: name[:-7] for name in columns if name.endswith("-median") and name[:-7] in models}


def bands(table: Table, found: Sequence[Edge], models: Sequence[str]) -> Bands | None:
    """The intervals of `models`, row by row."""
    found = [edge for edge in found if edge.model in models]
    if not found:
        return None
    suffixes = {edge.level: edge.suffix for edge in sorted(found, key=lambda edge: edge.suffix, reverse=True)}
    levels = sorted(suffixes)
    given = {(edge.level, edge.model): cells.numbers(table, edge.column) for edge in found}
    nothing = pl.repeat(None, table.frame.height, dtype=pl.Float64, eager=True)
    frame = pl.DataFrame({str(key): given.get(key, nothing) for key in product(levels, models)})
    forecasts = cells.matrix(frame).reshape(-1, len(levels), len(models))
    return Bands(forecasts, tuple(levels), tuple(suffixes[level] for level in levels))
