"""The hub's target data: every version of each observation, and the first day a round could use it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import polars as pl

from hedgecast.errors import InputError, SettingError
from hedgecast.messages import Message, listed
from hedgecast.tables import cells, reading
from hedgecast.tables.files import folders
from hedgecast.tables.files.stacking import stack
from hedgecast.tables.hub import strays
from hedgecast.tables.hub.calendar import Calendar
from hedgecast.tables.hub.config import ID, ROW, TYPE
from hedgecast.tables.hub.models import SUFFIXES, as_text, table_in
from hedgecast.tables.options import Options
from hedgecast.tables.table import Table
from hedgecast.tables.values import clock, numerals
from hedgecast.tables.vocabulary import find

TIME, ORIGIN, SERIES, AS_OF, Y = ".time", ".origin", ".series", ".as_of", ".y"
CATEGORY = ".category"
DAY = timedelta(1)


@dataclass(frozen=True, eq=False)
class Source:
    """The time series or the oracle output: some task ids, `Y` as text, and perhaps `TIME` and `AS_OF`.

    A version whose `Y` is null withdraws the versions before it.
    """

    name: str
    rows: pl.DataFrame
    outcome: str  # the name of the column that `Y` comes from
    place: Callable[[int], str]  # where the user finds a `ROW`
    strays: dict[str, pl.DataFrame]  # by column, the rows with a label that tasks.json does not list

    @property
    def versioned(self) -> bool:
        return AS_OF in self.rows

    def misspelled(self, tasks: pl.DataFrame, output_type: str) -> list[Message]:
        """Warnings on rows that seem meant for these tasks, but have a wrong label."""
        if output_type in ("pmf", "cdf"):  # The others take an observation from a row of any type.
            tasks = tasks.with_columns(pl.lit(output_type, pl.Categorical).alias(TYPE))
        tasks = tasks.select(name for name in tasks.columns if name in self.rows).unique()
        return [*strays.misspelled(self.rows.drop(Y), self.strays, tasks, self.place)]


@dataclass(frozen=True, eq=False)
class Truth:
    calendar: Calendar
    series: Source | None
    oracle: Source | None
    lag: clock.Span

    @classmethod
    def load(cls, calendar: Calendar, options: Options) -> "Truth":
        folder = calendar.config.root / "target-data"
        if options.outcome_file is None:
            series, oracle = (_read(folder, name, options) for name in ("time-series", "oracle-output"))
        else:
            series, oracle = reading.load(options.outcome_file, options), None
        if series is None:
            beside = "a hub that has no target-data/time-series, unless --outcome-file names the observations"
            options.refuse(("outcome", "time", "known_at"), beside)
        return cls(
            calendar,
            _source(series, "observation", calendar, options) if series else None,
            _source(oracle, "oracle_value", calendar, Options()) if oracle else None,
            clock.Span.of(options.lag or 0, "--lag"),
        )

    @property
    def sources(self) -> list[Source]:
        return [source for source in (self.series, self.oracle) if source]

    def notes(self) -> list[Message]:
        return [note for source in self.sources for note in strays.noted(source.name, source.strays)]

    def warnings(self) -> list[Message]:
        """What limits the learning in the whole hub. A first round has nothing to learn from in any case."""
        sources = self.sources
        folder, several = self.calendar.config.root / "target-data", len(self.calendar.origins) > 1
        if sources and several and not sources[0].versioned:
            text = (
                f"{sources[0].name} has no versions (no column as_of), so past rounds learn from today's "
                "values. If those were revised, the scores are better than they would have been at the time. "
                "If another column says when a value was published, name it with --known-at."
            )
            return [Message("hub-target-data-unversioned", text)]
        if sources:
            return []
        others = [path.relative_to(folder) for path in folders.files(folder, SUFFIXES)]
        if not (several or others):
            return []
        found = [path.as_posix() for path in sorted(others, key=lambda path: len(path.parts))]
        text = (
            "No target data was found, so nothing is learned or scored: target-data/ has neither time-series "
            f"nor oracle-output{f', but it has {listed(found, 3)}' if found else ''}. Pass the observations "
            "with --outcome-file, and name their columns with --outcome, --time and --known-at."
        )
        return [Message("hub-no-target-data", text)]

    def reports(
        self, tasks: pl.DataFrame, output_type: str, classes: tuple[str, ...], unit: str | None
    ) -> tuple[pl.DataFrame | None, Message, list[Message]]:
        """The versions of some tasks' outcomes as `Facts.reports`, how they were timed, and any warning.

        `tasks` has the task ids, `SERIES`, `ORIGIN`, and `TIME` where there is a date.
        """
        revised = any(source.versioned for source in self.sources)
        after_all = max(self.calendar.origins.values()) + DAY
        later = f" plus {self.lag.text}" if self.lag else ""
        told: list[pl.DataFrame] = []
        said, warnings = [], []
        for source in self.sources:
            found = self._matched(source, tasks, output_type, classes)
            warnings += [*source.misspelled(tasks, output_type), *_unknown_categories(source, found)]
            if not found["y"].is_not_nan().any():
                continue
            if told or (source is self.oracle and revised and not source.versioned):
                # The oracle output holds final values, and nothing says since when they were known.
                told.append(found.drop_nans("y").with_columns(known_at=pl.lit(after_all), final=True))
                said.append(f"{source.name} is used only for scores.")
                continue
            known_at = self._usable(found[AS_OF if source.versioned else TIME], unit).fill_null(after_all)
            told.append(found.with_columns(known_at=known_at, final=False))
            said.append(
                f"A round learns from the versions in {source.name} whose as_of{later} is before its date, "
                "and not after its deadline."
                if source.versioned
                else f"{source.name} has no as_of, so values are taken as never revised, and as known to the "
                f"rounds after their date{later}."
            )
        if not told:
            timing = Message("hub-timing", "The hub has no target data for these tasks.")
            return None, timing, [*self._unmatched(tasks), *warnings]
        return _versions(pl.concat(told, how="diagonal")), Message("hub-timing", " ".join(said)), warnings

    def _unmatched(self, tasks: pl.DataFrame) -> list[Message]:
        """The warning for tasks that found no outcome, if the target data reaches as far as they do."""
        dates = tasks[TIME]
        if self.calendar.date_column is None and not self.calendar.config.has_horizon:
            dates = tasks[ORIGIN]
        for source in self.sources:
            last = source.rows.drop_nulls(Y)[TIME].max() if TIME in source.rows else None
            if last is not None and (dates <= last).any():
                text = (
                    f"No row of {source.name} matches these forecasts, though it reaches their dates, so "
                    "nothing is learned or scored. Check that it has their target, locations and dates."
                )
                return [Message("hub-target-data-unmatched", text)]
        return []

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
        deadlines = self.calendar.deadlines
        closing = pl.DataFrame(
            [(deadlines[name], origin) for name, origin in self.calendar.origins.items()],
            ["closed", ORIGIN],
            orient="row",
        )
        # For each day, the latest date of the rounds that had closed before it.
        closing = closing.sort("closed").with_columns(pl.col(ORIGIN).cum_max())
        missed = days.to_frame().join_asof(
            closing, left_on="day", right_on="closed", allow_exact_matches=False
        )
        first = pl.select(pl.max_horizontal(delayed, missed[ORIGIN]) + DAY).to_series()
        return since.replace_strict(days, first, default=None, return_dtype=pl.Date)

    def _matched(
        self, source: Source, tasks: pl.DataFrame, output_type: str, classes: tuple[str, ...]
    ) -> pl.DataFrame:
        """Each task beside each version of its outcome, `y`, which is NaN where it was withdrawn.

        For a pmf, `CATEGORY` names the outcome, and `y` is also NaN where that is none of the `classes`.
        """
        rows = source.rows
        keys = [name for name in (*self.calendar.config.task_ids, TIME) if name in rows]
        found = tasks.clear()
        if source is self.oracle and ID in rows and output_type in ("pmf", "cdf"):
            found = _indicated(rows, tasks, keys, output_type, classes)
        if not found.height:
            found = _observed(source, tasks, keys, output_type, classes)
        if source.versioned:
            # For a task with no date, such as a season's peak, older versions are of other seasons.
            found = found.filter(pl.col(TIME).is_not_null() | (pl.col(AS_OF) >= pl.col(ORIGIN)))
        version = [name for name in (SERIES, TIME, ORIGIN, AS_OF) if name in found]
        found = found.unique([*version, "y"], maintain_order=True)
        found = found.filter(pl.col("y").is_not_null() | (pl.len().over(version) == 1))
        if (twice := found.filter(found.select(version).is_duplicated())).height:
            which = ", ".join(
                f"{name.strip('.')} {twice[name][0]}" for name in (*keys, AS_OF) if name in twice
            )
            raise InputError(
                f"{source.name} has two outcomes for {which}. Remove one, or tell them apart by a task id or as_of."
            )
        return found.with_columns(pl.col("y").fill_null(float("nan")))


def _indicated(
    rows: pl.DataFrame, tasks: pl.DataFrame, keys: list[str], output_type: str, classes: tuple[str, ...]
) -> pl.DataFrame:
    """Outcomes from the oracle output of a pmf or a cdf, which has a 0 or a 1 for each category or threshold."""
    rows = rows.filter(pl.col(TYPE) == output_type) if TYPE in rows else rows.drop_nulls(ID)
    indicator = pl.col(Y).cast(pl.Float64, strict=False)
    if output_type == "cdf":
        return tasks.join(rows, on=[*keys, ID], nulls_equal=True).with_columns(y=indicator)
    found = tasks.join(rows.filter((indicator == 1) | pl.col(Y).is_null()), on=keys, nulls_equal=True)
    return _categorised(found, pl.when(indicator == 1).then(ID), classes)


def _observed(
    source: Source, tasks: pl.DataFrame, keys: list[str], output_type: str, classes: tuple[str, ...]
) -> pl.DataFrame:
    """Outcomes from rows that hold the observation itself."""
    rows = source.rows
    if TYPE in rows:
        rows = rows.filter(~pl.col(TYPE).is_in(["pmf", "cdf"]).fill_null(False))
    found = tasks.join(rows.drop(ID, strict=False), on=keys, nulls_equal=True)
    if classes:
        found = _categorised(found, pl.col(Y), classes)
        # Numbers that are no category are the amounts that the categories are cut from.
        amounts = found.filter(pl.col("y").is_null())[CATEGORY].cast(pl.Float64, strict=False)
        return found.clear() if amounts.count() else found
    threshold = pl.col(ID).cast(pl.String).cast(pl.Float64, strict=False)
    if output_type == "cdf":
        # Only the oracle output can say whether a threshold such as EW202240 was reached.
        found = found.filter(threshold.is_not_null())
    text, numbers = found[Y].cast(pl.String).alias(source.outcome), found[ROW]
    table = Table(text.to_frame(), source.name, locate=lambda at: source.place(numbers[at]))
    found = found.with_columns(y=cells.numbers(table, source.outcome))
    if (infinite := found["y"].is_infinite().fill_null(False)).any():
        raise table.refuse(source.outcome, infinite, "{} is not an observation", "Correct it, or write NA.")
    if output_type == "cdf":
        return found.with_columns(y=(pl.col("y") <= threshold).cast(pl.Float64))
    return found


def _categorised(found: pl.DataFrame, category: pl.Expr, classes: tuple[str, ...]) -> pl.DataFrame:
    """The rows with the `CATEGORY` that came true, and its position among the classes as `y`."""
    text, places = category.cast(pl.String), range(len(classes))
    position = text.replace_strict(list(classes), places, default=None, return_dtype=pl.Float64)
    return found.with_columns(text.alias(CATEGORY), y=position)


def _unknown_categories(source: Source, found: pl.DataFrame) -> list[Message]:
    if (
        CATEGORY not in found
        or not (unknown := found.drop_nulls(CATEGORY).filter(pl.col("y").is_nan())).height
    ):
        return []
    text = (
        "Outcomes that are no category of the models' forecasts, and were not used: {rows}. "
        "They are {categories}, the first at {place}. Check their spelling."
    )
    rows, categories = unknown[ROW].unique().sort(), unknown[CATEGORY].unique().to_list()
    place = source.place(rows[0])
    return [Message("hub-target-data-mislabelled", text, rows=len(rows), categories=categories, place=place)]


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
    told = told.unique([*slot, "known_at"], keep="last", maintain_order=True)
    told = told.filter(pl.col("y").is_not_nan().cum_sum().over(slot) > 0)  # Nothing to withdraw yet.
    return told.select(pl.col(SERIES).cast(pl.String).alias("series"), "time", "known_at", "y")


def _read(folder: Path, name: str, options: Options) -> Table | None:
    """NAME.csv or NAME.parquet, or the files under NAME/, whose folders may be called COLUMN=VALUE."""
    tables = [
        folders.with_partitions(table_in(path, options), path, folder)
        for path in folders.files(folder, SUFFIXES)
        if path.relative_to(folder).parts[0].partition(".")[0] == name
    ]
    return replace(stack(tables), name=f"target-data/{name}") if tables else None


def _source(table: Table, outcome: str, calendar: Calendar, options: Options) -> Source:
    frame, config = table.frame, calendar.config

    def column(given: str | None, option: str, *usual: str | None) -> str | None:
        if given is not None:
            return find(given, frame.columns, option, f"the columns of {table.name}")
        return next((name for name in usual if name and name in frame), None)

    observed = column(options.outcome, "--outcome", outcome)
    if observed is None:
        cure = "Give the outcomes that name" + (", or pass --outcome." if outcome == "observation" else ".")
        raise InputError(f"{table.name} has no column {outcome!r}, only {listed(frame.columns)}. {cure}")
    declared = config.target_data.get("date_col"), calendar.date_column
    day = column(options.time, "--time", *declared, "target_end_date", "target_date", "date", "time")
    as_of = column(options.known_at, "--known-at", "as_of")
    ids = [
        name
        for name in (*config.task_ids, TYPE, ID)
        if name in frame and name not in (day, as_of, calendar.date_column)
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
    if day is None and (calendar.date_column or config.has_horizon) and not {*config.dates} & {*ids}:
        raise InputError(
            f"{table.name} has no column of dates that we know, only {listed(frame.columns)}. "
            f"Name it with --time, or call it {calendar.date_column or 'date'!r}."
        )
    columns = {name: as_text(frame[name]) for name in ids}
    text = numerals.spell(frame[observed])
    columns[Y] = text.set(numerals.is_missing(text), None)
    for ours, name in ((TIME, day), (AS_OF, as_of)):
        if name:
            values = cells.times(table, name)
            if values.count() and not values.dtype.is_temporal():
                raise table.refuse(name, values.is_not_null(), "{} is not a date", "Write it as YYYY-MM-DD.")
            columns[ours] = values.cast(pl.Date)
    if as_of and (undated := columns[AS_OF].is_null() & columns[Y].is_not_null()).any():
        raise table.refuse(as_of, undated, "A version has no date", "Fill in when it was published.")
    rows = config.respelled(pl.DataFrame(columns).with_row_index(ROW).drop_nulls(AS_OF if as_of else Y))
    place = replace(table, frame=pl.DataFrame()).place
    return Source(table.name, rows, observed, place, strays.found_in(rows, ids, config))
