"""The hub's target data: every version of each observation, and the first day a round could use it."""

from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import polars as pl

from hedgecast.errors import InputError, SettingError
from hedgecast.messages import listed
from hedgecast.tables import cells
from hedgecast.tables.files import folders
from hedgecast.tables.files.stacking import stack
from hedgecast.tables.hub.config import ID, TYPE, Config
from hedgecast.tables.hub.models import SUFFIXES, as_text, table_in
from hedgecast.tables.layouts import reading
from hedgecast.tables.options import Options
from hedgecast.tables.table import Table
from hedgecast.tables.values import clock, numerals

TIME, ORIGIN, SERIES, AS_OF, Y = ".time", ".origin", ".series", ".as_of", ".y"
DAY = timedelta(1)


@dataclass(frozen=True, eq=False)
class Source:
    """The time series or the oracle output: some task ids, `Y` as text, and perhaps `TIME` and `AS_OF`."""

    name: str
    rows: pl.DataFrame

    @property
    def versioned(self) -> bool:
        return AS_OF in self.rows


@dataclass(frozen=True, eq=False)
class Truth:
    config: Config
    series: Source | None
    oracle: Source | None
    lag: clock.Span
    rounds: pl.DataFrame  # by deadline, with the last ORIGIN of the rounds that have closed by then

    @classmethod
    def load(cls, config: Config, options: Options, rounds: list[str]) -> "Truth":
        folder = config.root / "target-data"
        if options.outcome_file is None:
            series, oracle = (_read(folder, name, options) for name in ("time-series", "oracle-output"))
        else:
            series, oracle = reading.load(options.outcome_file, options), None
        closing = pl.DataFrame(
            {
                "closed": [config.deadlines[name] or config.origin(name) for name in rounds],
                ORIGIN: [config.origin(name) for name in rounds],
            }
        )
        return cls(
            config,
            _source(series, options.outcome or "observation", config) if series else None,
            _source(oracle, "oracle_value", config) if oracle else None,
            clock.Span.of(options.lag or 0, "--lag"),
            closing.sort("closed").with_columns(pl.col(ORIGIN).cum_max()),
        )

    def reports(
        self, tasks: pl.DataFrame, output_type: str, classes: tuple[str, ...], unit: str | None
    ) -> tuple[pl.DataFrame, str]:
        """The versions of the outcomes of some tasks, as `Facts.reports`, and how they were timed, in words.

        `tasks` has the task ids, `SERIES`, `ORIGIN`, and `TIME` where there is a date.
        """
        series, oracle = (
            self._matched(one, tasks, output_type, classes) for one in (self.series, self.oracle)
        )
        revised = any(source and source.versioned for source in (self.series, self.oracle))
        after_all: Any = self.rounds[ORIGIN].max()
        later = f" plus {self.lag.text}" if self.lag else ""
        told: list[pl.DataFrame] = []
        said = []
        for source, found in ((self.series, series), (self.oracle, oracle)):
            if source is None or found is None:
                continue
            if told or (source is self.oracle and revised and not source.versioned):
                # The oracle output holds final values, and nothing says since when they were known.
                told.append(found.with_columns(known_at=pl.lit(after_all + DAY), final=True))
                said.append(f"{source.name} is used only for scores.")
                continue
            since = found[AS_OF if source.versioned else TIME]
            known_at = self._usable(since, unit).fill_null(after_all + DAY)
            told.append(found.with_columns(known_at=known_at, final=False))
            said.append(
                f"A round learns from the versions in {source.name} whose as_of{later} is before its date, "
                "and not after its deadline."
                if source.versioned
                else f"{source.name} has no as_of, so values are taken as never revised, and as known to the "
                f"rounds after their date{later}."
            )
        if not told:
            schema = {"series": pl.String, "time": pl.Date, "known_at": pl.Date, "y": pl.Float64}
            return pl.DataFrame(schema=schema), "The hub has no target data for these tasks."
        return _versions(pl.concat(told, how="diagonal")), " ".join(said)

    def _usable(self, since: pl.Series, unit: str | None) -> pl.Series:
        """The earliest date of a round that may use what was published on these days."""
        lag, days = self.lag, since.unique().drop_nulls().sort().alias("day")
        if lag.steps:
            if unit is None:
                raise SettingError(
                    "tasks.json gives no time_unit to count steps in. Give --lag a duration: 7d."
                )
            lag = clock.Span.of(f"{lag.steps} {unit}", "--lag")
        delayed = clock.shifted(days, lag, True, "--lag").cast(pl.Date)
        missed = days.to_frame().join_asof(
            self.rounds, left_on="day", right_on="closed", allow_exact_matches=False
        )
        first = pl.select(pl.max_horizontal(delayed, missed[ORIGIN]) + DAY).to_series()
        return since.replace_strict(days, first, default=None, return_dtype=pl.Date)

    def _matched(
        self, source: Source | None, tasks: pl.DataFrame, output_type: str, classes: tuple[str, ...]
    ) -> pl.DataFrame | None:
        """Each task beside each version of its outcome."""
        if source is None:
            return None
        rows = source.rows
        keys = [name for name in (*self.config.task_ids, TIME) if name in rows]
        if source is self.oracle and TYPE in rows:
            kinds = [output_type] if classes else ["quantile", "mean", "median", "sample"]
            rows = rows.filter(pl.col(TYPE).is_in(kinds).fill_null(not classes))
        found = tasks.join(rows, on=keys, nulls_equal=True)
        if classes and source is self.oracle and ID in found:
            found = found.filter(pl.col(Y).cast(pl.Float64, strict=False) == 1).with_columns(
                pl.col(ID).alias(Y)
            )
        text = found[Y].cast(pl.String)
        if classes:
            y = text.replace_strict(list(classes), range(len(classes)), default=None, return_dtype=pl.Float64)
            if source is self.series and y.has_nulls():  # It holds the amounts that the classes are cut from.
                return None
        else:
            y = cells.numbers(
                Table(text.alias("outcome").to_frame(), locate=lambda _: source.name), "outcome"
            )
        found = found.with_columns(y=y).drop_nulls("y")
        if (
            source.versioned
        ):  # For a task with no date, such as a season's peak, older versions are of other seasons.
            found = found.filter(pl.col(TIME).is_not_null() | (pl.col(AS_OF) >= pl.col(ORIGIN)))
        version = [name for name in (SERIES, TIME, ORIGIN, AS_OF) if name in found]
        found = found.unique([*version, "y"], maintain_order=True)
        if (twice := found.filter(found.select(version).is_duplicated())).height:
            which = ", ".join(
                f"{name.strip('.')} {twice[name][0]}" for name in (*keys, AS_OF) if name in twice
            )
            raise InputError(
                f"{source.name} has two outcomes for {which}. Remove one, or tell them apart by a task id or as_of."
            )
        return found if found.height else None


def _versions(told: pl.DataFrame) -> pl.DataFrame:
    """One version for each task and day, and none before the task's own round.

    A nowcast, such as horizon -1, is of a value that is already out in a first version. Its round must
    not learn from that, so the value counts as its outcome only from the day after.
    """
    slot = [SERIES, "time"]
    told = told.with_columns(time=pl.coalesce(TIME, ORIGIN))
    known_at = pl.max_horizontal("known_at", pl.col(ORIGIN).max().over(slot) + DAY)
    told = told.with_columns(known_at=known_at)
    told = told.with_columns(known_at=pl.when("final").then(pl.max("known_at") + DAY).otherwise("known_at"))
    told = told.sort([name for name in ("known_at", AS_OF) if name in told])
    told = told.unique([*slot, "known_at"], keep="last")
    return told.select(pl.col(SERIES).cast(pl.String).alias("series"), "time", "known_at", "y")


def _read(folder: Path, name: str, options: Options) -> Table | None:
    """NAME.csv or NAME.parquet, or the files under NAME/, whose folders may be called COLUMN=VALUE."""
    tables = [
        folders.with_partitions(table_in(path, options), path, folder)
        for path in folders.files(folder, SUFFIXES)
        if path.relative_to(folder).parts[0].partition(".")[0] == name
    ]
    return replace(stack(tables), name=f"target-data/{name}") if tables else None


def _source(table: Table, outcome: str, config: Config) -> Source:
    frame = table.frame
    if outcome not in frame:
        raise InputError(f"{table.name} has no column {outcome!r}. Give the outcomes that name.")
    dated = (config.target_data.get("date_col"), config.date_column, "target_end_date", "target_date", "date")
    day = next((name for name in dated if name and name in frame), None)
    ids = [
        name
        for name in (*config.task_ids, TYPE, ID)
        if name in frame and name not in (day, config.date_column)
    ]
    targets = {tuple(task.task_ids.get(name) for name in config.target_columns) for task in config.tasks}
    several = len({value for target in targets for one in target if one for value in one.allowed}) > 1
    if several and not set(config.target_columns) & set(ids):
        raise InputError(
            f"{table.name} does not say which of the hub's targets a row is of. Add {listed(config.target_columns)}."
        )
    unit = set(config.target_data.get("observable_unit") or ()) & {*config.task_ids} - {*config.dates}
    if lacking := sorted(unit - {*ids}):
        raise InputError(f"{table.name} lacks {listed(lacking)}, of the hub's observable unit. Add them.")
    if day is None and config.date_column and not any(task.round_column in ids for task in config.tasks):
        raise InputError(f"{table.name} has no column of dates. Add {config.date_column!r}.")
    columns = {name: as_text(frame[name]) for name in ids}
    text = numerals.spell(frame[outcome])
    columns[Y] = text.set(numerals.is_missing(text), None)
    for ours, name in ((TIME, day), (AS_OF, "as_of")):
        if name and name in frame:
            values = cells.times(table, name)
            if values.count() and not values.dtype.is_temporal():
                raise table.refuse(name, values.is_not_null(), "{} is not a date", "Write it as YYYY-MM-DD.")
            columns[ours] = values.cast(pl.Date)
    if AS_OF in columns and (undated := columns[AS_OF].is_null() & columns[Y].is_not_null()).any():
        raise table.refuse("as_of", undated, "A version has no date", "Fill in when it was published.")
    return Source(table.name, config.respelled(pl.DataFrame(columns).drop_nulls(Y)))
