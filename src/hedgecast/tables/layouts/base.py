"""What every layout of a table can do. A new layout is one subclass, listed in `reading.LAYOUTS`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.messages import Message
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options
from hedgecast.tables.roles import Roles
from hedgecast.tables.table import Table

Ends = dict[str, Floats]  # the ends (T,) of our intervals, by the suffix of their column, such as "lo-80"


@dataclass(frozen=True)
class Choice:
    """Options that name a table's experts outright, and what there is to say about the other columns."""

    options: Options
    notes: tuple[Message, ...] = ()
    warnings: tuple[Message, ...] = ()
    labels: tuple[str | None, ...] = ()  # the columns whose values name experts, levels or classes


@dataclass(frozen=True, eq=False)
class Layout(ABC):
    """The class reads the rounds in a table. An instance puts combined forecasts back on that table's rows."""

    table: Table
    roles: Roles

    @classmethod
    def unfolded(cls, table: Table, options: Options) -> Table:
        """The table with a column for each role, if it is in this layout and lacks them. Else it is unchanged."""
        return table

    @classmethod
    @abstractmethod
    def read(cls, table: Table, roles: Roles, options: Options) -> tuple[Facts, Self]:
        """What the table says, and where each of its rounds belongs in the output."""

    @classmethod
    def choose_experts(cls, sample: Table, roles: Roles, options: Options) -> Choice:
        """Judge the columns once, from a sample of rows, so that every part of a table is read alike."""
        return Choice(options, labels=(roles.expert, roles.quantile, roles.class_))

    @property
    def extends_input(self) -> bool:
        """Whether the output is the input, row for row, with the columns of `added` beside it."""
        return False

    @abstractmethod
    def added(self, predictions: Floats, ends: Ends) -> pl.DataFrame:
        """The columns of combined forecasts, with a value for each row of the output."""

    @abstractmethod
    def output(self, predictions: Floats, ends: Ends, outcomes: Floats, typed: bool) -> pl.DataFrame:
        """The whole output. Unless `typed`, the cells that come from the input keep their spelling."""

    @abstractmethod
    def renumbered(self, rounds: Ints) -> Self:
        """The layout for results in which round i is at `rounds[i]`, or is absent if that is -1."""

    @abstractmethod
    def widened(self, parts: Ints, classes: tuple[str, ...]) -> Self:
        """The layout for results that have these classes, with level or class k at `parts[k]`."""
