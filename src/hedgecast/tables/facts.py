"""What a table says, under fixed names, whatever its layout."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.rules.target import Kind
from hedgecast.tables.roles import Roles
from hedgecast.tables.survey import Survey
from hedgecast.tables.values import clock
from hedgecast.tables.values.codes import Numbers, codes, firsts

OUTCOME_COLUMNS = ["series", "time", "known_at", "y"]


@dataclass(frozen=True, eq=False)
class Bands:
    """The intervals around point forecasts, as quantiles."""

    forecasts: Floats  # (T, K, N), NaN where an expert gave none
    levels: tuple[float, ...]  # increasing
    suffixes: tuple[str, ...]  # such as "lo-80", spelled as in the input

    def completed(self, points: Floats) -> tuple[Floats, Ints]:
        """The intervals with the gaps filled, and the experts that had gaps.

        An expert with a point and no interval gets the others' mean distances from point to edge. Left asleep,
        it would pull the combined point away from the combined interval.

        >>> Bands(np.array([[[8.0, np.nan]]]), (0.1,), ("lo-80",)).completed(np.array([[[10.0, 30.0]]]))
        (array([[[ 8., 28.]]]), array([1]))
        """
        given = self.forecasts
        gaps = np.isnan(given) & ~np.isnan(points)
        if not gaps.any():
            return given, np.empty(0, np.int64)
        distance = given - points
        lenders = (~np.isnan(distance)).sum(axis=2, keepdims=True)
        gaps &= lenders > 0
        borrowed = points + np.nansum(distance, axis=2, keepdims=True) / np.maximum(lenders, 1)
        return np.where(gaps, borrowed, given), np.flatnonzero(gaps.any(axis=(0, 1)))

    def around(self, quantiles: Floats, point: Floats) -> Floats:
        """Sorted quantiles (T, K) at these levels, widened where an interval would leave out the point (T, 1)."""
        sides = np.array([suffix[:2] for suffix in self.suffixes])
        low = np.flatnonzero(sides == "lo").max(initial=-1)
        high = np.flatnonzero(sides == "hi").min(initial=len(sides))
        issued = quantiles.copy()
        np.minimum(issued[:, : low + 1], point, out=issued[:, : low + 1], where=~np.isnan(point))
        np.maximum(issued[:, high:], point, out=issued[:, high:], where=~np.isnan(point))
        return issued


@dataclass(frozen=True, eq=False)
class Reference:
    """The forecast that ours is measured against. It may be an expert too."""

    name: str
    forecasts: Floats  # (T, K), NaN where it gave none


@dataclass(frozen=True, eq=False)
class Facts:
    """Rounds and outcomes as they were given, before any timing is assumed.

    `keys` has one row per round, and no two rows share series, time and origin:

    | column | |
    |---|---|
    | `series` | text, or an Enum of it; "" if the table has one unnamed series |
    | `time` | a date, a datetime or a number; the row's position in its series if there is no time column |
    | `y` | the outcome given with the round, or null; for classes, a position in `classes` |
    | `origin`, `known_at` | only if given; null where the cell was empty |
    | `group`, `pool` | the values of the --by and --pool columns, only if there are such |
    | `weight` | the sample weight, only if there is such a column; null where the cell was empty |
    | `local` | the time on the wall clock, only if it is needed and `time` has lost it |

    `reports` holds further outcomes by `series`, `time` and perhaps `known_at`: other versions, and outcomes
    that came apart from their rounds. An outcome holds for every round of its series and time.
    `timeline` holds `series`, `time` and perhaps `origin`, `pool`, `place` and `local` of rounds kept elsewhere.
    They count as steps.
    """

    keys: pl.DataFrame
    forecasts: Floats  # (T, K, N)
    experts: tuple[str, ...]
    roles: Roles = field(default_factory=lambda: Roles(time="time"))
    kind: Kind = "point"
    levels: tuple[float, ...] = ()
    classes: tuple[str, ...] = ()
    bands: Bands | None = None
    reports: pl.DataFrame | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    locate: Callable[[int, int | None], str] | None = None  # a round's, and an expert's, place in the input
    timeline: pl.DataFrame | None = None
    survey: Survey = field(default_factory=Survey)
    reference: Reference | None = None

    @cached_property
    def series(self) -> Numbers:
        """Each round's series, from 0."""
        return codes(self.keys["series"])

    @cached_property
    def slots(self) -> Numbers:
        """Each round's series and time as one number, from 0, in the order of series and then time."""
        return codes(self.series, self.keys["time"])

    def slotted_reports(self) -> pl.DataFrame:
        """The reports, with their `slot`. It is null where there is no such round."""
        assert self.reports is not None
        first, heads = firsts(self.slots), firsts(self.series)
        ours, theirs = clock.alike(self.keys["time"].gather(first), self.reports["time"])
        labels, numbers = self.keys["series"].gather(heads).cast(pl.String), pl.Series(self.series[heads])
        number = pl.col("series").cast(pl.String).replace_strict(labels, numbers, default=None)
        timeline = pl.DataFrame({"series": self.series[first], "time": ours, "slot": self.slots[first]})
        reports = self.reports.with_columns(number.cast(pl.Int32), time=theirs)
        return reports.join(timeline, on=["series", "time"], how="left", maintain_order="left")

    def noting(self, *notes: str) -> "Facts":
        return replace(self, notes=(*self.notes, *notes))

    def name(self, round: int) -> str:
        """A round in the user's own words, such as "series 'north', time 2024-03-05"."""
        row = self.keys.row(int(round), named=True)
        parts = [f"series {row['series']!r}"] if row["series"] else []
        parts += [f"time {row['time']}" if self.roles.time else f"round {row['time'] + 1}"]
        return ", ".join(parts + ([f"origin {row['origin']}"] if row.get("origin") is not None else []))

    def place(self, round: int, expert: int | None = None) -> str:
        """Where the user finds a round, or one expert's forecast in it."""
        who = "" if expert is None else f", expert {self.experts[expert]!r}"
        return (f"{self.locate(round, expert)}: " if self.locate else "") + self.name(round) + who
