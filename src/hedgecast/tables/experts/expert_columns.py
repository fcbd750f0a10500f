"""Which columns of a wide table are the experts' point forecasts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from hedgecast.errors import InputError, SettingError
from hedgecast.messages import Message, listed
from hedgecast.tables import cells, limits, vocabulary
from hedgecast.tables.experts import copies, non_experts, quantile_columns
from hedgecast.tables.experts.quantile_columns import Edge
from hedgecast.tables.options import Options, names, passing
from hedgecast.tables.roles import Roles
from hedgecast.tables.table import Table
from hedgecast.tables.vocabulary import is_ours, plain

_LEFT_OUT = "so it was left out. Pass {ignore} to confirm that, or list it in --experts."
_FINDINGS = {
    "not-an-expert": "Column {name!r} looks like {what}, so it is not an expert. If it is one, list it in --experts.",
    "leaking-column": "Column {name!r} is far from the experts and seems to be computed from the outcome, "
    + _LEFT_OUT,
    "copy-of-outcome": "Column {name!r} is identical to the outcome, which would leak, " + _LEFT_OUT,
    "doubtful-expert": "Column {name!r} was taken for an expert, but looks like {what}. "
    "If it is no forecast, pass {ignore}.",
}


@dataclass(frozen=True)
class Experts:
    columns: dict[str, pl.Series]  # as numbers
    models: tuple[str, ...]  # the expert of each column: NHITS for NHITS-median
    edges: list[Edge]
    notes: tuple[Message, ...] = ()
    warnings: tuple[Message, ...] = ()


def of(table: Table, roles: Roles, options: Options, keys: pl.DataFrame) -> Experts:
    """The experts that --experts lists, or else the numeric columns that are not plainly something else."""
    edges = quantile_columns.edges(table, roles.rest, _owner(roles.rest))
    points = quantile_columns.points(roles.rest, edges, roles.ignored)
    model_of = {column: model for model, column in points.items()}
    if options.experts is not None:
        chosen = [
            _listed(points.get(name, name), table, roles) for name in names(options.experts, roles.rest)
        ]
        limits.check_experts(len(chosen))
        # Two listed columns are two experts, even if they are named like one model's.
        edges = [edge for edge in edges if edge.column not in chosen or edge.column in model_of]
        columns = {name: _forecasts(table, name, roles, options) for name in chosen}
        return Experts(columns, tuple(model_of.get(name, name) for name in columns), edges)

    owned = {edge.column for edge in edges} - model_of.keys()
    candidates = [name for name in roles.rest if name not in owned and name != roles.horizon]
    schema = table.frame.schema
    limits.check_experts(sum(schema[name].is_numeric() for name in candidates))
    # The user has said that the reference is a forecast, whatever it looks like.
    vouched = [name for name in candidates if options.reference and plain(name) == plain(options.reference)]
    numeric = [name for name in candidates if name in vouched or cells.looks_numeric(table, name)]
    limits.check_experts(len(numeric))
    certain = _components(numeric)
    if ends := non_experts.interval_ends([name for name in numeric if name not in certain]):
        raise InputError(
            f"Columns {listed(ends)} of {table.name} look like ends of intervals, which are not experts. To "
            "combine intervals, give their level, as in gbm-lo-80 and gbm-hi-80 beside gbm. To leave them out, "
            f"pass {roles.ignoring(*ends)}."
        )
    parameters = quantile_columns.parameters(numeric, {*numeric, *roles.ignored, *points})
    certain |= {
        name: f"a parameter of {model!r}"
        for name, model in parameters.items()
        if name not in model_of and not _is_a_model(table, name, model)
    }
    certain = {name: what for name, what in certain.items() if name not in vouched}
    columns = {name: _forecasts(table, name, roles, options) for name in numeric if name not in certain}
    judged = non_experts.judged({name: columns[name] for name in columns if name not in vouched}, keys)
    certain |= judged.certain | {name: "a horizon" for name in roles.rest if name == roles.horizon}
    columns = {name: columns[name] for name in columns if name not in certain and name not in judged.leaking}
    copied = [name for name in _copies(columns, keys["y"], options) if name not in vouched]
    if copied and len(copied) == len(columns):
        raise InputError(
            f"{table.name} has no forecasts but {listed(copied)}, identical to the outcome, which would leak. "
            f"If that is a forecast, pass {passing('experts', *copied)}."
        )
    columns = {name: values for name, values in columns.items() if name not in copied}
    models = tuple(model_of.get(name, name) for name in columns)

    def said(code: str, name: str, what: str = "") -> Message:
        return Message(code, _FINDINGS[code].format(name=name, what=what, ignore=roles.ignoring(name)))

    notes = [said("not-an-expert", name, what) for name, what in certain.items()]
    warnings = [said("leaking-column", name) for name in judged.leaking]
    warnings += [said("copy-of-outcome", name) for name in copied]
    warnings += [said("doubtful-expert", *found) for found in judged.doubtful.items() if found[0] in columns]
    if guessed := listed([edge.column for edge in edges if edge.guessed]):
        text = f"Columns {guessed} were read as quantiles. If they are experts, list them in --experts."
        notes.append(Message("quantile-columns", text))
    edges = [edge for edge in edges if edge.model not in roles.ignored]
    orphans = list(dict.fromkeys(edge.model or edge.column for edge in edges if edge.model not in models))
    if models and orphans:
        text = f"The intervals of {listed(orphans)} have no point forecast, and were left out."
        warnings.append(Message("intervals-without-point", text))
    return Experts(columns, models, edges, tuple(notes), tuple(warnings))


def _forecasts(table: Table, name: str, roles: Roles, options: Options) -> pl.Series:
    """An expert's column as numbers. The way to leave out a column of text depends on what chose it."""
    if options.reference and plain(name) == plain(options.reference):
        return cells.numbers(table, name, "give --reference a column of forecasts, or drop that option")
    if options.experts is not None:
        return cells.numbers(table, name, "take it out of --experts")
    return cells.numbers(table, name, f"pass {roles.ignoring(name)}")


def _copies(columns: dict[str, pl.Series], outcomes: pl.Series, options: Options) -> list[str]:
    """The columns that are copies of the outcome. Only if a sample leaves any in doubt are all rows looked at."""
    frame, step = pl.DataFrame(columns), 1 + len(outcomes) // copies.SAMPLE_ROWS
    if not outcomes.count() or not columns:
        return []
    if not copies.agreeing(
        frame.gather_every(step).to_numpy()[:, None], outcomes.gather_every(step).to_numpy()
    ):
        return []
    return copies.proven(frame.to_numpy()[:, None], outcomes.to_numpy(), frame.columns, options)


def by_name(table: Table, columns: Sequence[str]) -> list[str]:
    """The numeric columns that their names do not show to be quantiles, parameters, errors or ids."""
    numeric = [name for name in columns if cells.looks_numeric(table, name)]
    owner = _owner(numeric)
    edges = quantile_columns.edges(table, numeric, owner)
    points = quantile_columns.points(numeric, edges)
    parameters = quantile_columns.parameters(numeric, {*numeric, *points})
    others = {*(edge.column for edge in edges), *parameters, *_components(numeric)}
    others -= {owner, *points.values()}
    return [name for name in numeric if name not in others and not non_experts.is_named_otherwise(name)]


def _owner(columns: Sequence[str]) -> str | None:
    """The point forecast to which quantiles without a model's name belong, such as AutoGluon's `mean`."""
    words = (*sorted(vocabulary.ROLES["value"]), *vocabulary.POINTS)
    named = {plain(name): name for name in columns}
    return next((named[word] for word in words if word in named), None)


def _components(columns: list[str]) -> dict[str, str]:
    """The columns that Prophet writes beside its forecast `yhat`."""
    if not {"yhat", "additive_terms"} <= {*columns}:
        return {}
    parts = (
        name
        for name in columns
        if f"{name}_lower" in columns or re.fullmatch(r".+_(lower|upper)|cap|floor", name)
    )
    return {name: "a part of Prophet's forecast" for name in parts if name != "yhat"}


def _is_a_model(table: Table, name: str, model: str) -> bool:
    """Whether a column such as bayes_var is a vector autoregression, which runs with `bayes` as no variance does."""
    if not plain(name).endswith("_var") or model not in table.frame:
        return False
    ours, theirs = cells.numbers(table, name), cells.numbers(table, model)
    return bool((ours < 0).any() or 2 * ((ours - theirs).abs() < theirs.abs() / 4).sum() > ours.count())


def _listed(name: str, table: Table, roles: Roles) -> str:
    column = table.find(name, "--experts")
    if column not in roles.rest:
        why = "is the output of an earlier run" if is_ours(column) else "has another role, or is ignored"
        raise SettingError(f"--experts names {column!r}, which {why}. Take it off the list.")
    return column
