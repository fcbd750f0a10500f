"""A table as it was read: its cells, how they are spelled, and where each row came from."""

import codecs
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from hedgecast.errors import InputError, SettingError
from hedgecast.tables.survey import Survey
from hedgecast.tables.values import numerals
from hedgecast.tables.vocabulary import find, plain

FILL_IN = "Fill it in, or remove the row."
TEXT = (pl.String, pl.Categorical, pl.Enum)


class CellError(InputError):
    """Some cells of one column cannot be used."""

    column: str
    rows: pl.Series
    finding: str  # the message without its cure


@dataclass(frozen=True)
class Dialect:
    """How a file spells things. What is left as None is settled from the file."""

    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()  # further words and numbers that stand for no value

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"--decimal takes '.' or ',', but got {self.decimal!r}.")
        if self.date_format is not None and "%" not in self.date_format:
            raise SettingError(
                f"--date-format takes strftime codes, such as %d/%m/%Y, but got {self.date_format!r}."
            )
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise SettingError(
                f"--encoding takes a name such as utf-8, cp1252 or shift_jis, but got {self.encoding!r}."
            ) from None


@dataclass(frozen=True, eq=False)
class Table:
    frame: pl.DataFrame
    name: str = "the table"
    dialect: Dialect = field(default_factory=Dialect)
    notes: tuple[str, ...] = ()
    locate: Callable[[int], str] | None = None
    # Semicolons go with decimal commas, so between them 1.234 may well be a whole number.
    semicolons: bool = False
    gaps: tuple[int, ...] = ()  # for each empty row that was left out, the row of `frame` below it
    omitted: str | None = None  # what its files hold beyond `frame`, such as "the lines above its header"
    # If the table was unfolded from another shape: the layout that folds it back, and its series' columns.
    layout: str | None = None
    series: tuple[str, ...] = ()
    survey: Survey = field(default_factory=Survey)

    def column(self, name: str) -> pl.Series:
        """A column that is safe to compute on."""
        return literal(self.frame.get_column(name))

    def has(self, name: str | None) -> bool:
        """Whether a column has this name, in any letter case and with any separator."""
        return name is not None and plain(name) in map(plain, self.frame.columns)

    def find(self, name: str, option: str) -> str:
        """The column that an option means."""
        return find(name, self.frame.columns, option, f"the columns of {self.name}")

    def named(self, words: Collection[str]) -> list[str]:
        """The columns whose `plain` name is one of these."""
        return [name for name in self.frame.columns if plain(name) in words]

    def head(self, rows: int) -> "Table":
        return replace(self, frame=self.frame.head(rows))

    def only(self, column: str, values: pl.Series) -> "Table":
        """A table that is spelled as this one is, and whose one column has these values."""
        return replace(self, frame=values.to_frame(column))

    def columns_of(self, name: str) -> list[str]:
        """The columns that a role stands for. A time may be in several, and is then called "year,month"."""
        return [name] if name in self.frame else name.split(",")

    def texts(self) -> list[pl.Series]:
        """The columns of text."""
        return [literal(values) for values in self.frame if values.dtype == pl.String]

    @cached_property
    def marks(self) -> dict[str, int]:
        """The decimal marks that the cells prove, if any cell hints at a comma: see `numerals.proofs`."""
        hint = pl.col(pl.String).str.contains(r",[0-9]|[0-9][,.][0-9]{3}\.[0-9]").any()
        hinted = self.semicolons or any(found[0] for found in self.frame.select(hint))
        return numerals.proofs(map(numerals.tidy, self.texts())) if hinted else {}

    def filled(self, column: str, values: pl.Series, what: str) -> pl.Series:
        """The values of a column that every row needs."""
        if values.has_nulls():
            raise self.refuse(self.columns_of(column)[-1], values.is_null(), f"A row has no {what}", FILL_IN)
        return values

    def place(self, row: int) -> str:
        """Where the user finds a row of `frame` (counted from 0), such as "line 12 of today.csv"."""
        return self.locate(int(row)) if self.locate else f"row {row + 1} of {self.name}"

    def refuse(self, column: str, bad: pl.Series, cause: str, cure: str) -> InputError:
        """The error for the cells marked `bad`. In `cause`, {} stands for the first one's value."""
        rows = bad.arg_true()
        value = str(self.frame[column][rows[0]])
        shown = repr(value if len(value) <= 60 else value[:60] + "...")
        more = f"; first of {len(rows):,} such cells" if len(rows) > 1 else ""
        finding = f"{cause.replace('{}', shown)} ({self.place(rows[0])}, column {column!r}{more})."
        error = CellError(f"{finding} {cure}")
        error.column, error.rows, error.finding = column, rows, finding
        return error


def is_opaque(values: pl.Series) -> bool:
    """Whether a column holds lists, bytes or objects, which can be neither compared nor spelled."""
    return values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary)


def literal(values: pl.Series) -> pl.Series:
    """Polars takes a name such as ^a$ for a pattern, even in a column's own methods. A space defuses it."""
    name = values.name
    return values.alias(f"{name} ") if name == "*" or name[:1] + name[-1:] == "^$" else values


def each(
    frame: pl.DataFrame, change: Callable[[pl.Series], pl.Series], types: Sequence[type] | None = None
) -> pl.DataFrame:
    """The frame with every column changed, whatever its name, or only those of some types."""
    return pl.DataFrame(
        [
            change(literal(one)).alias(one.name) if types is None or one.dtype in types else one
            for one in frame
        ]
    )


def headers(raw: Sequence[str], place: str) -> list[str]:
    """Column names without stray spaces. Two columns of one name are refused."""
    names = [name.strip("\ufeff\u200b").strip() for name in raw]
    seen: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if name and seen.setdefault(name, position) != position:
            raise InputError(
                f"Columns {seen[name]} and {position} are both called {name!r} ({place}). "
                "Rename or remove one of them."
            )
    return names
