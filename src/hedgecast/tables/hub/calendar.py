"""A hub's dates: when each round was issued and closed, and when each task's outcome happens."""

from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from hedgecast.errors import InputError, SettingError
from hedgecast.messages import listed
from hedgecast.tables.hub.config import MODEL, ROUND, TASK, Config, is_date
from hedgecast.tables.options import Options

# Task ids that say when a forecast was made. Horizons count from the first of them that a hub has.
ORIGIN_DATES = ("origin_date", "reference_date")
ISSUE_DATES = (*ORIGIN_DATES, "forecast_date")
_UNITS = {"day": "d", "week": "w", "month": "mo"}


@dataclass(frozen=True, eq=False)
class Calendar:
    config: Config
    origins: dict[str, date]  # each round's date, earliest first
    deadlines: dict[str, date]
    date_column: str | None  # the task id that says when the outcome happens, if one does
    chosen: str | None  # the one round to write, under --round

    @classmethod
    def of(cls, config: Config, rows: pl.DataFrame, options: Options) -> "Calendar":
        """The dates of the rounds in the models' rows."""
        origins, deadlines = {}, {}
        earliest = rows.select(ROUND, *config.dates).unique().group_by(ROUND).agg(day(*config.dates).min())
        for days in earliest.iter_rows(named=True):
            name = days[ROUND]
            due = config.due[name]
            # As in hubValidations, a relative deadline counts from the date that the files give.
            start = days.get(due.relative_to or "")
            deadline = due.end or (start and start + timedelta(due.days))
            given = [*(days.get(column) for column in ORIGIN_DATES), start, deadline]
            origin = date.fromisoformat(name) if is_date(name) else next(filter(None, given), None)
            if origin is None:
                raise InputError(
                    f"Round {name!r} has no date, so it is unclear what was known in it. In tasks.json, give "
                    "its submissions_due a date as its end, or a task id with dates as its relative_to."
                )
            origins[name], deadlines[name] = origin, deadline or origin
        in_order = sorted(origins, key=lambda name: (origins[name], deadlines[name], name))
        chosen = None if options.round is None else str(options.round)
        if chosen == "latest":
            chosen = in_order[-1]
        elif chosen is not None and chosen not in origins:
            raise SettingError(
                f"--round is {chosen!r}, but no model has a forecast in such a round. "
                f"Give latest, or one of {listed(in_order[::-1], 4)}."
            )
        origins = {name: origins[name] for name in in_order}
        return cls(config, origins, deadlines, _date_column(config, rows, options.time), chosen)

    @property
    def due(self) -> str:
        """The round to submit: the chosen one, or else the latest."""
        return self.chosen or next(reversed(self.origins))

    @property
    def _starts(self) -> list[str]:
        """The task ids that a horizon may count from, the likeliest first."""
        usual = (*ORIGIN_DATES, *self.config.round_columns, *(() if self.date_column else ISSUE_DATES))
        return [name for name in usual if name in self.config.dates]

    @property
    def spare(self) -> set[str]:
        """The dates that say nothing of the task, such as the day of a model's run."""
        dates = {*self.config.dates} - {*self.config.round_columns, *self._starts[:1]}
        return {name for name in dates if name != self.date_column}

    def aligned(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with one value of each spare date in each round, the latest."""
        return rows.with_columns(
            pl.col(name).cast(pl.String).max().over(ROUND, TASK).cast(pl.Categorical) for name in self.spare
        )

    def to_write(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows of the chosen round, or all of them."""
        return rows if self.chosen is None else rows.filter(pl.col(ROUND) == self.chosen)

    def origin(self) -> pl.Expr:
        """The date of each row's round."""
        return pl.col(ROUND).cast(pl.String).replace_strict(self.origins, return_dtype=pl.Date)

    def time(self, unit: str | None) -> pl.Expr:
        """When each row's outcome happens. The schema defines it as the origin date plus the horizon."""
        config = self.config
        if self.date_column:
            return day(self.date_column)
        if not (config.has_horizon and unit in _UNITS):
            return pl.lit(None, pl.Date)
        start = pl.coalesce(*map(day, self._starts), self.origin())
        return start.dt.offset_by(pl.col("horizon").cast(pl.String) + _UNITS[unit])


def day(*columns: str) -> pl.Expr:
    return pl.col(columns).cast(pl.String).str.to_date("%Y-%m-%d")


def _date_column(config: Config, rows: pl.DataFrame, time: str | None) -> str | None:
    """The task id that is named as the outcome's date, or else one that takes several values in one file.

    Any other date, such as the day on which a model was run, says nothing about the outcome.
    """
    issued = {*ISSUE_DATES, *config.round_columns, *(due.relative_to for due in config.due.values())}
    others = [name for name in config.dates if name not in issued]
    for named in (config.target_data.get("date_col"), time):
        if named in (others if config.has_horizon else config.dates):
            return named
    if named := next((name for name in others if "target" in name or name == "date"), None):
        return named
    spread = rows.group_by(MODEL, ROUND).agg(pl.col(others).drop_nulls().n_unique() > 1)
    return next((name for name in others if spread[name].any()), None)
