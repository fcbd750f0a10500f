"""The settings of one job. Python's keywords and the command's options are these fields."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import time as ClockTime
from datetime import timedelta
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any

from hedgecast.errors import SettingError
from hedgecast.messages import choices, flag
from hedgecast.tables.table import Dialect

if TYPE_CHECKING:
    from hedgecast.losses import LossLike
    from hedgecast.rules import Rule

Names = str | Sequence[str]  # a list of names, or one text with commas between them
Path = str | PathLike[str]
_TYPES: tuple[tuple[tuple[type, ...], str, str], ...] = (
    ((str,), "one name", "by pool decimal date_format encoding sheet"),
    ((str, PathLike), "the path of a file", "state output weights report"),
    ((str, Mapping), "a dict of expert to weight", "prior"),
    ((Integral,), "a whole number", "threads"),
)


@dataclass(frozen=True)
class Options:
    """What the user asked for. None means not given, so that a default can be told from a choice."""

    rule: "str | Rule | None" = None
    loss: "LossLike | None" = None
    prior: str | Mapping[str, float] | None = None
    # Roles
    outcome: str | None = None
    time: str | None = None
    origin: str | None = None
    known_at: str | None = None
    series: Names | None = None
    experts: Names | None = None
    ignore: Names | None = None
    outcome_file: Any = None  # a path or a frame
    odds: bool = False
    # Timing
    ahead: int | str | timedelta | None = None
    issued_at: str | ClockTime | None = None
    lag: int | str | timedelta | None = None
    # Groups
    by: str | None = None
    pool: str | None = None
    # How files are spelled
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    # Hubs
    model_id: str | None = None
    file_format: str | None = None
    # The run
    state: Path | None = None
    output: Path | None = None
    weights: Path | None = None
    report: Path | None = None
    threads: int | None = None
    cluster: Any = None  # "local", an address, or a Dask cluster or client

    def __post_init__(self) -> None:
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
        known = [field.name for field in fields(cls)]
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
    def dialect(self) -> Dialect:
        return Dialect(self.decimal, self.date_format, self.encoding, self.sheet)


def several(source: Any) -> Sequence[Any]:
    """A job's input, which is one path or frame or a list of them, as a list."""
    return source if isinstance(source, list | tuple) else [source]


def names(given: Names | None, known: Sequence[str] = ()) -> list[str]:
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
