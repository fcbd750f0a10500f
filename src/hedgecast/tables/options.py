"""The settings of one job. Python's keywords and the command's options are made from these fields.

The command imports this for --help, so it must import nothing heavy.
"""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import time as ClockTime
from datetime import timedelta
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any

from hedgecast.errors import SettingError
from hedgecast.messages import choices, flag

if TYPE_CHECKING:
    from hedgecast.losses import LossLike
    from hedgecast.rules import Rule
    from hedgecast.tables.table import Dialect

Names = str | Sequence[str]  # a list of names, or one text with commas between them
Path = str | PathLike[str]
_OF_A_SUBMISSION = ("model_id", "file_format", "round")
HUB_OPTIONS = (*_OF_A_SUBMISSION, "baseline")
_TYPES: tuple[tuple[tuple[type, ...], str, str], ...] = (
    (
        (str,),
        "one name",
        "expert_column value_column quantile_column by pool sample_weight reference baseline "
        "decimal date_format encoding sheet",
    ),
    ((str, PathLike), "the path of a file", "state output weights report"),
    ((str, Mapping), "a dict of expert to weight", "prior"),
    ((Integral,), "a whole number", "threads"),
)
# `compare` writes no forecasts and keeps nothing, so it takes none of these.
NOT_FOR_COMPARE: tuple[str, ...] = ("rule", "level", "weights", "report", "cluster", "fail_on_warning")
NOT_FOR_COMPARE += ("state", "dry_run", "reissue", *_OF_A_SUBMISSION)


def option(value: str, help: str) -> Any:
    """An option that takes a value. Both texts are shown by --help and by `help(hc.combine)`."""
    return field(default=None, metadata={"metavar": value, "help": help})


def switch(help: str) -> Any:
    """An option that is on or off."""
    return field(default=False, metadata={"is_flag": True, "help": help})


@dataclass(frozen=True)
class Options:
    """What the user asked for. None means not given, so that a default can be told from a choice."""

    output: Path | None = option("OUT", "Write the forecasts here, in the format of the extension.")
    rule: "str | Rule | None" = option(
        "NAME[:key=value,...]",
        "auto (the default), mean, median, linear-pool, follow-the-leader, hedge, adahedge, mlpoly, mlprod, boa, "
        "squint, adanormalhedge, fixed-share, ogd, ridge, aggregating, halving, weighted-majority, wmc or vovk.",
    )
    loss: "LossLike | None" = option(
        "NAME[:value]",
        "squared (mse), absolute (mae), percentage (mape), pinball, log, brier, hellinger or zero-one; or "
        "module:function. By default squared for points, pinball for quantiles and brier for classes.",
    )
    prior: str | Mapping[str, float] | None = option("A=2,B=1", "Starting weights. Experts not named get 1.")
    level: str | float | Sequence[float] | None = option(
        "80,95", "Add intervals at these levels, in percent, around point forecasts."
    )
    # Roles
    outcome: str | None = option(
        "COL", "What happened: a column, or one of a long table's experts. By default y or actual."
    )
    time: str | None = option(
        "COL[,COL]",
        "When the outcome happens, in one column or as in year,month. By default time, ds or date.",
    )
    origin: str | None = option("COL", "When the forecasts were issued. By default origin or cutoff.")
    known_at: str | None = option("COL", "When the outcome became known. By default known_at.")
    series: Names | None = option("COL[,COL]", "What is forecast. By default series or unique_id.")
    experts: Names | None = option("A,B", "Only these experts. By default the other numeric columns.")
    ignore: Names | None = option("A,B", "Leave out these columns or experts.")
    expert_column: str | None = option("COL", "In a long table, who forecast. By default expert or model.")
    value_column: str | None = option("COL", "In a long table, the forecasts. By default value or forecast.")
    quantile_column: str | None = option("COL", "In a long table, the quantile levels. By default quantile.")
    outcome_file: Any = option("FILE", "Outcomes, joined on the keys, or by position if none.")
    odds: bool = switch("Values are decimal odds: remove each bookmaker's margin.")
    # What ours is measured against
    reference: str | None = option(
        "COL|MODEL",
        "The forecast to beat, such as the model in production. It is an expert too, unless ignored.",
    )
    never_worse_than: float | str | None = option(
        "5%",
        "Promise that the summed loss is never more than this above the reference's, or else the plain mean's.",
    )
    promise_each_series: bool = switch("Keep that promise in every single series.")
    sample_weight: str | None = option(
        "COL", "How much each round counts in learning and scores, such as revenue."
    )
    # Timing
    ahead: int | str | timedelta | None = option(
        "STEPS|DURATION", "Forecasts were issued this long before their time: 4, 36h."
    )
    issued_at: str | ClockTime | None = option(
        "HH:MM", "Forecasts were issued then, on the day before their time."
    )
    lag: int | str | timedelta | None = option(
        "STEPS|DURATION", "Outcomes are known this long after their time."
    )
    # Groups
    by: str | None = option("COL|horizon|hour", "Keep separate weights for each value of this.")
    pool: str | None = option(
        "all|none|COL", "Which series learn together. By default all for auto, else none."
    )
    # How files are spelled
    missing: Names | float | None = option(
        "TEXT[,TEXT]",
        "Cells that stand for no value, such as -999 or tbd. With none, no placeholder is guessed.",
    )
    decimal: str | None = option(".|,", "The decimal mark, where a file leaves it in doubt.")
    date_format: str | None = option("FORMAT", "The spelling of dates, such as %d/%m/%Y.")
    encoding: str | None = option("NAME", "The encoding of text files, such as cp1252.")
    sheet: str | None = option("NAME", "The sheet of a workbook to read.")
    # Hubs
    model_id: str | None = option("TEAM-MODEL", "For a hub: the ensemble's name (hedgecast-ensemble).")
    file_format: str | None = option("csv|parquet|arrow", "For a hub: the format of the files written.")
    round: str | None = option("latest|ROUND", "For a hub: write only this round's file.")
    baseline: str | None = option(
        "MODEL", "For a hub: the model whose relative WIS is 1. By default *baseline."
    )
    # The run
    state: Path | None = option("FILE", "Add to this state file, and go on from what it holds.")
    dry_run: bool = switch("With --state: show what the run would do, and write nothing to the state file.")
    reissue: bool = switch("With --state: replace issued rounds that have no outcome yet.")
    fail_on_warning: bool = switch("After writing all outputs, exit with status 3 if there is a warning.")
    weights: Path | None = option("FILE", "Write each round's weights, and the next round's, here.")
    report: Path | None = option("FILE", "Write a report here: one HTML page that opens offline.")
    threads: int | None = option("N", "Learn on at most this many threads.")
    cluster: Any = option("local|ADDRESS", "Run on Dask: Parquet files in, a folder of them out.")

    def __post_init__(self) -> None:
        if isinstance(self.time, list | tuple):
            object.__setattr__(self, "time", ",".join(map(str, self.time)))
        if self.missing is not None:
            object.__setattr__(self, "missing", names(self.missing))
        for kinds, what, options in _TYPES:
            for name in options.split():
                if not isinstance(given := getattr(self, name), (*kinds, type(None))):
                    raise SettingError(f"The option {name} takes {what}, but got {given!r}.")
        if self.ahead is not None and self.issued_at is not None:
            raise SettingError("--ahead and --issued-at both say when forecasts were issued. Pass only one.")
        if self.threads is not None and self.threads < 1:
            raise SettingError(f"--threads takes a number from 1 up, but got {self.threads}.")

    @classmethod
    def of(cls, **keywords: Any) -> "Options":
        """The options for some keywords. A misspelled one is refused with the nearest right one."""
        known = [one.name for one in fields(cls)]
        for keyword in keywords:
            if keyword not in known:
                raise SettingError(f"There is no option called {keyword!r}. {choices(keyword, known)}")
        return cls(**keywords)

    def refuse(self, fields: Sequence[str], beside: str) -> None:
        """Refuse, by name, any of these options that was given."""
        for name in fields:
            if (given := getattr(self, name, None)) is not None and given is not False:
                raise SettingError(f"{flag(name)} cannot be used with {beside}. Drop it.")

    @property
    def states_origins(self) -> bool:
        return self.ahead is not None or self.issued_at is not None

    @property
    def dialect(self) -> "Dialect":
        from hedgecast.tables.table import Dialect

        return Dialect(self.decimal, self.date_format, self.encoding, self.sheet, tuple(names(self.missing)))


def several(source: Any) -> Sequence[Any]:
    """A job's input, which is one path or frame or a list of them, as a list."""
    return source if isinstance(source, list | tuple) else [source]


def passing(option: str, *values: str) -> str:
    """An option with its values, as a shell takes it.

    >>> passing("series", "Sales Region", "sku")
    "--series 'Sales Region,sku'"
    """
    return f"{flag(option)} {shlex.quote(','.join(dict.fromkeys(values)))}"


def names(given: Names | float | None, known: Sequence[str] = ()) -> list[str]:
    """The names in a list or a text. A `known` name is whole, even if it has a comma in it.

    >>> names("gam, gbm")
    ['gam', 'gbm']
    """
    if given is None:
        return []
    if isinstance(given, str):
        return [given] if given in known else [name.strip() for name in given.split(",") if name.strip()]
    return [str(name) for name in (given if isinstance(given, Iterable) else [given])]


def priors(given: str | Mapping[str, float] | None, experts: Sequence[str]) -> list[float] | None:
    """Each expert's prior weight. Those not named get 1.

    >>> priors("B=3", ["A", "B"])
    [1.0, 3.0]
    """
    if given is None:
        return None
    pairs = [part.rpartition("=")[::2] for part in names(given)] if isinstance(given, str) else given.items()
    weights = dict.fromkeys(experts, 1.0)
    for expert, weight in pairs:
        name = str(expert).strip()
        try:
            number = float(weight)
        except (TypeError, ValueError):
            number = 0.0
        if not name or not 0 < number < float("inf"):
            raise SettingError(
                f"--prior takes names with positive numbers, such as A=2,B=1, but got {given!r}. "
                "To leave an expert out, use --ignore."
            )
        if name not in weights:
            raise SettingError(f"--prior names {name!r}, which is not an expert. {choices(name, experts)}")
        weights[name] = number
    return list(weights.values())
