"""One target in one output type, as a long table. Parts have different units and losses, so each learns alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats
from hedgecast.tables.facts import Facts
from hedgecast.tables.hub.calendar import Calendar
from hedgecast.tables.hub.config import ID, MODEL, ROUND, TASK, TYPE, VALUE, Config
from hedgecast.tables.hub.models import Submitted, label
from hedgecast.tables.hub.truth import ORIGIN, SERIES, TIME, Truth
from hedgecast.tables.layouts import long
from hedgecast.tables.options import Options
from hedgecast.tables.roles import Roles, find
from hedgecast.tables.table import Table

DIGITS = 14  # Significant digits that are written. Further ones would be rounding noise.


@dataclass(frozen=True, eq=False)
class Part:
    key: tuple[object, ...]  # the target's task ids, then the output type
    facts: Facts
    layout: long.Long
    rows: pl.DataFrame  # as in the layout: one for each round and level or class
    timing: str

    @property
    def output_type(self) -> str:
        return str(self.key[-1])

    def issued(self, predictions: Floats, config: Config) -> Floats:
        """The forecasts (T, K) within the limits of tasks.json, and whole if it asks for integers."""
        at, task = (self.layout.round, self.layout.part), self.rows[TASK].to_numpy()
        values = pl.Series(predictions[at]).round_sig_figs(DIGITS).to_numpy()
        issued = np.zeros_like(predictions)
        declared = [one.value for one in config.tasks]
        low = np.array([one.get("minimum", -np.inf) for one in declared], float)[task]
        high = np.array([one.get("maximum", np.inf) for one in declared], float)[task]
        whole = np.array([one.get("type") == "integer" for one in declared])[task]
        if self.output_type == "pmf":
            issued[at] = values.clip(0)
            return issued / issued.sum(axis=1, keepdims=True)
        issued[:] = np.nan
        issued[at] = np.where(
            whole, values.round().clip(np.ceil(low), np.floor(high)), values.clip(low, high)
        )
        return issued


def split(submitted: Submitted, truth: Truth, options: Options) -> Iterator[Part]:
    groups = submitted.rows.partition_by(*truth.calendar.config.target_columns, TYPE, as_dict=True)
    for key in sorted(groups, key=str):
        yield _part(key, groups.pop(key), submitted, truth, options)


def _part(
    key: tuple[object, ...], rows: pl.DataFrame, submitted: Submitted, truth: Truth, options: Options
) -> Part:
    calendar, config, kind = truth.calendar, truth.calendar.config, str(key[-1])
    unit = _unit(config, rows)
    tasks, series = _timed(rows.select(ROUND, *config.task_ids).unique(), calendar, unit)
    rows = rows.join(tasks, on=[ROUND, *config.task_ids], nulls_equal=True, maintain_order="left")
    # Teams may differ in a date such as the day of their run. The ensemble takes the latest.
    spare = pl.col({*config.dates} - {calendar.date_column, *config.round_columns})
    rows = rows.with_columns(spare.cast(pl.String).max().over(SERIES, TIME, ORIGIN).cast(pl.Categorical))

    def group(given: str | None, option: str, *words: str) -> str | None:
        if given is None or (given.lower() in words and given.lower() not in series):
            return None
        return find(given, [*series, *(set(words) - {*series})], option, "the hub's task ids")

    by, pool = group(options.by, "--by", "horizon"), group(options.pool, "--pool", "all", "none")
    roles = Roles(
        "long",
        time="time",
        origin="origin",
        series=("series",),
        by=by,
        pool=pool,
        expert=MODEL,
        value=VALUE,
        quantile=ID if kind == "quantile" else None,
        class_=ID if kind == "pmf" else None,
    )
    frame = rows.with_row_index(".at").select(
        ".at",
        MODEL,
        ID,
        VALUE,
        *(pl.col(name).fill_null("NA") for name in {by, pool} if name),
        series=SERIES,
        time=pl.coalesce(TIME, ORIGIN),
        origin=ORIGIN,
    )
    table = Table(
        frame, label(key), replace(options.dialect, decimal="."), (), lambda at: submitted.place(rows, at)
    )
    facts, layout = long.Long.read(table, roles, Options())
    if kind == "pmf":  # A model may leave out the categories that it gives no chance.
        missing = np.isnan(facts.forecasts)
        facts.forecasts[missing & ~missing.all(axis=1, keepdims=True)] = 0.0
    reports, timing, warnings = truth.reports(tasks, kind, facts.classes, unit)
    origin = next(iter(config.round_columns), "origin")
    named = replace(roles, series=tuple(series), time=calendar.date_column or "time", origin=origin)
    facts = replace(facts, reports=reports, roles=named, warnings=(*facts.warnings, *warnings))
    return Part(key, facts, layout, rows[layout.table.frame[".at"]], timing)


def _unit(config: Config, rows: pl.DataFrame) -> str | None:
    """What the horizons of these rows count."""
    mine = (
        target.get("time_unit")
        for target in config.tasks[rows[TASK][0]].targets
        if all(
            rows[name][0] == value
            for name, value in (target.get("target_keys") or {}).items()
            if name in rows
        )
    )
    return next(filter(None, mine), None)


def _timed(tasks: pl.DataFrame, calendar: Calendar, unit: str | None) -> tuple[pl.DataFrame, list[str]]:
    """The tasks with their origin, time and series, and the task ids that tell one series from another.

    Each horizon is a series of its own, since errors grow with it. Pooled, they still learn together.
    """
    config = calendar.config
    tasks = tasks.with_columns(calendar.origin().alias(ORIGIN), calendar.time(unit).alias(TIME))
    moving = {*config.round_columns, *config.dates, *config.derived}
    series = [name for name in config.task_ids if name not in moving or name == "horizon"]
    words = [pl.col(name).cast(pl.String) for name in series]
    if "horizon" not in series:
        words.append((pl.col(TIME) - pl.col(ORIGIN)).dt.total_days().cast(pl.String) + "d")
    name = pl.concat_str(words, separator=" / ", ignore_nulls=True).replace("", "all")
    return tasks.with_columns(name.cast(pl.Categorical).alias(SERIES)), series
