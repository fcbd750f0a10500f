"""One target in one output type, as a long table. Parts have different units and losses, so each learns alone."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.engine.checks import SUM_TOLERANCE
from hedgecast.tables.facts import Facts, Reference
from hedgecast.tables.hub import samples
from hedgecast.tables.hub.calendar import Calendar
from hedgecast.tables.hub.config import ID, MODEL, RANK, ROUND, TASK, TYPE, VALUE, Config
from hedgecast.tables.hub.models import Submitted, label
from hedgecast.tables.hub.truth import ORIGIN, SERIES, TIME, Truth
from hedgecast.tables.layouts import long
from hedgecast.tables.options import Options
from hedgecast.tables.roles import Roles
from hedgecast.tables.table import Table
from hedgecast.tables.vocabulary import find

DIGITS = 14  # Significant digits that are written. Further ones would be rounding noise.


@dataclass(frozen=True, eq=False)
class Part:
    key: tuple[object, ...]  # the target's task ids, then the output type
    facts: Facts
    layout: long.Long
    rows: pl.DataFrame  # as in the layout: one for each round and level or class
    timing: str
    samples: pl.DataFrame | None  # for the sample type, the models' own rows; `facts` has their quantiles
    rivals: dict[str, Floats] = field(default_factory=dict)  # (T, K), of models that are not combined
    standing: Floats | None = None  # (T, K), what the ensemble issued before the round that is due

    @property
    def name(self) -> str:
        return label(self.key)

    @property
    def output_type(self) -> str:
        return str(self.key[-1])

    def issued(self, predictions: Floats, config: Config) -> Floats:
        """The forecasts (T, K) as valid distributions, within the limits and the type of tasks.json."""
        at = self.layout.round, self.layout.part
        values = pl.Series(VALUE, predictions[at]).round_sig_figs(DIGITS)
        if self.output_type == "pmf":
            issued = np.zeros_like(predictions)
            issued[at] = values.clip(0)
            return issued / issued.sum(axis=1, keepdims=True)
        if self.output_type == "cdf":  # Sorting a forecast's probabilities never raises their summed loss.
            rows = config.ranked(self.rows).with_columns(values.clip(0, 1))
            values = rows.select(pl.col(VALUE).sort().over(ROUND, *config.task_ids, order_by=RANK))[VALUE]
        issued = np.full_like(predictions, np.nan)
        issued[at] = config.limited(values.to_numpy(), self.rows[TASK].to_numpy())
        return issued

    def rounds_of(self, round: str) -> Ints:
        """The positions of the forecasts that belong to one of the hub's rounds."""
        return np.unique(self.layout.round[(self.rows[ROUND] == round).to_numpy()])

    def whole(self, config: Config) -> Mask:
        """The rounds whose values must be integers."""
        whole = np.zeros(len(self.facts.forecasts), bool)
        whole[self.layout.round] = np.array([task.whole for task in config.tasks])[self.rows[TASK].to_numpy()]
        return whole

    def placed(self, rows: pl.DataFrame, calendar: Calendar) -> Floats:
        """The values of one forecaster's rows as forecasts (T, K), with NaN where it gave none."""
        if self.samples is not None and rows.height:
            rows = samples.quantiles(rows, calendar.config)
        keys = [ROUND, *(name for name in calendar.config.task_ids if name not in calendar.spare), ID]
        given = rows.select(*keys, VALUE).unique(keys, keep="first")
        found = self.rows.select(keys).join(given, keys, "left", nulls_equal=True, maintain_order="left")
        forecasts: Floats = np.full(self.facts.forecasts.shape[:2], np.nan)
        forecasts[self.layout.round, self.layout.part] = found[VALUE].to_numpy()
        if self.output_type == "pmf":
            _fill_categories(forecasts)
            # It cannot be compared if it gives a chance to a category that no combined model has.
            forecasts[abs(forecasts.sum(axis=1) - 1) > SUM_TOLERANCE * forecasts.shape[1]] = np.nan
        return forecasts

    def beside(self, rivals: pl.DataFrame, submitted: Submitted) -> "Part":
        """The part with the rivals' forecasts, and with the reference, which is NaN where it gave none."""
        by_model = sorted(rivals.partition_by(MODEL, as_dict=True).items())
        placed = {str(name): self.placed(rows, submitted.calendar) for (name,), rows in by_model}
        roster, standing = submitted.roster, None
        if roster.issued in placed and self.samples is None:
            standing = placed[roster.issued].copy()
            # A forecast is made afresh if it is due, or if the models now give a level that it lacks.
            standing[self.layout.round[np.isnan(standing[self.layout.round, self.layout.part])]] = np.nan
            standing[self.rounds_of(submitted.calendar.due)] = np.nan
        placed = {
            name: one for name, one in placed.items() if name != roster.issued or name == roster.reference
        }
        part, name = replace(self, rivals=placed, standing=standing), roster.reference
        if name is None:
            return part
        forecasts: Floats = np.array(part.by_model.get(name, np.full(self.facts.forecasts.shape[:2], np.nan)))
        if self.output_type == "cdf":  # A forecast's thresholds are sorted together, so it needs them all.
            missing = pl.lit(pl.Series(np.isnan(forecasts[self.layout.round, 0])))
            lacking = self.rows.select(missing.any().over(ROUND, *submitted.calendar.config.task_ids))
            forecasts[self.layout.round[lacking.to_series().to_numpy()]] = np.nan
        return replace(part, facts=replace(self.facts, reference=Reference(name, forecasts)))

    @property
    def by_model(self) -> dict[str, Floats]:
        """The forecasts (T, K) of every model, combined or not."""
        return {name: self.facts.forecasts[..., i] for i, name in enumerate(self.facts.experts)} | self.rivals


def _fill_categories(forecasts: Floats) -> None:
    """A model may leave out the categories that it gives no chance."""
    missing = np.isnan(forecasts)
    forecasts[missing & ~missing.all(axis=1, keepdims=True)] = 0.0


def split(submitted: Submitted, truth: Truth, options: Options) -> Iterator[Part]:
    columns = [*truth.calendar.config.target_columns, TYPE]
    groups, rivals = (rows.partition_by(columns, as_dict=True) for rows in (submitted.rows, submitted.rivals))
    for key in sorted(groups, key=str):
        part = _part(key, groups.pop(key), submitted, truth, options)
        yield part.beside(rivals.get(key, submitted.rivals.clear()), submitted)


def _part(
    key: tuple[object, ...], rows: pl.DataFrame, submitted: Submitted, truth: Truth, options: Options
) -> Part:
    calendar, config, kind = truth.calendar, truth.calendar.config, str(key[-1])
    unit = _unit(config, rows)
    drawn = rows if kind == "sample" else None
    if drawn is not None:
        rows = samples.quantiles(drawn, config)
    # Each threshold of a cdf is a forecast of its own: the chance that the outcome is no higher.
    ids = [ROUND, *config.task_ids, *([ID] if kind == "cdf" else [])]
    tasks, series = _timed(rows.select(ids).unique(), calendar, unit)
    rows = rows.join(tasks, on=ids, nulls_equal=True, maintain_order="left")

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
        quantile=ID if kind in ("quantile", "sample") else None,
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
    if kind == "pmf":
        _fill_categories(facts.forecasts)
    reports, timing, warnings = truth.reports(tasks, kind, facts.classes, unit)
    origin = next(iter(config.round_columns), "origin")
    named = replace(roles, series=tuple(series), time=calendar.date_column or "time", origin=origin)
    facts = replace(facts, reports=reports, roles=named, warnings=(*facts.warnings, *warnings))
    return Part(key, facts, layout, rows[layout.table.frame[".at"]], timing, drawn)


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
    series += [ID] if ID in tasks else []
    named = [name for name in series if name not in config.target_columns]  # A part has one target.
    words = [f"{name} " + pl.col(name).cast(pl.String) for name in named]
    if "horizon" not in series:
        words.append(pl.format("{} days ahead", (pl.col(TIME) - pl.col(ORIGIN)).dt.total_days()))
    name = pl.concat_str(words, separator=", ", ignore_nulls=True).replace("", "all")
    return tasks.with_columns(name.cast(pl.Categorical).alias(SERIES)), series
