"""Times as the file holds them: plain numbers as they are, and dates as microseconds since 1970."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from hedgecast.errors import StateError
from hedgecast.tables.values import clock

DAY = 86_400 * 10**6
STAMPS = ("time", "origin", "known_at", "due", "known", "latest")  # the columns that hold stamps
_KINDS = ("whole", "real", "date", "datetime")


@dataclass(frozen=True)
class Calendar:
    """What the stored numbers stand for."""

    kind: Literal["whole", "real", "date", "datetime"]
    zone: str | None = None

    @classmethod
    def of(cls, times: pl.Series) -> "Calendar":
        if times.dtype.is_temporal():
            return cls("date" if times.dtype == pl.Date else "datetime", clock.zone(times))
        return cls("real" if times.dtype.is_float() else "whole")

    @property
    def dated(self) -> bool:
        return self.kind in ("date", "datetime")

    @property
    def number(self) -> type[pl.DataType]:
        return pl.Float64 if self.kind == "real" else pl.Int64

    @property
    def dtype(self) -> pl.DataType:
        if self.kind == "datetime":
            return pl.Datetime("us", self.zone)
        return pl.Date() if self.dated else self.number()

    def __str__(self) -> str:
        return "plain numbers" if not self.dated else f"dates with{'' if self.zone else 'out'} a time zone"

    def joined(self, times: pl.Series) -> "Calendar":
        """The calendar that holds these times too."""
        other = Calendar.of(times)
        if not times.count() or (other.kind == "date" and self.dated):
            return self
        if str(other) != str(self):
            raise StateError(
                f"The times in the state file are {self}, but these are {other}, so they cannot be "
                "compared. Write them as in the earlier files."
            )
        return Calendar(max(self.kind, other.kind, key=_KINDS.index), other.zone)

    def stamps(self, times: pl.Series) -> pl.Series:
        if not times.count():
            return times.clear(len(times)).cast(pl.Null).cast(self.number)
        if not self.dated:
            return times.cast(self.number)
        if times.dtype == pl.Date and self.zone:
            times = clock.alike(times, self.times(pl.Series([0])))[0]
        return times.dt.epoch("us")

    def times(self, stamps: pl.Series) -> pl.Series:
        """The inverse of `stamps`. Among dates, an origin may still have a time of day."""
        if not self.dated:
            return stamps.cast(self.number)
        times = stamps.cast(pl.Int64).cast(pl.Datetime("us", self.zone))
        return times.dt.date() if self.kind == "date" and not (stamps % DAY != 0).any() else times

    def show(self, stamp: float) -> str:
        return str(self.times(pl.Series([stamp]))[0])
