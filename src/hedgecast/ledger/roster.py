"""Who forecasts what. Each round is stored under the roster of its day, and read under today's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.errors import StateError
from hedgecast.rules.target import Kind, Target
from hedgecast.tables import limits
from hedgecast.tables.facts import Bands, Facts, Reference
from hedgecast.tables.roles import Roles


@dataclass(frozen=True)
class Roster:
    """A round's cells are (parts, columns).

    The parts are the forecast's own, and then its intervals. The columns are the experts, and then any reference.
    """

    kind: Kind = "point"
    experts: tuple[str, ...] = ()
    levels: tuple[float, ...] = ()  # of quantiles
    classes: tuple[str, ...] = ()
    band_levels: tuple[float, ...] = ()
    band_suffixes: tuple[str, ...] = ()
    reference: tuple[str, ...] = ()  # its name, if there is one
    extras: tuple[str, ...] = ()  # the names of a round's further numbers

    @classmethod
    def of(cls, facts: Facts) -> "Roster":
        bands = (facts.bands.levels, facts.bands.suffixes) if facts.bands else ((), ())
        levels, reference = (
            () if facts.classes else facts.levels,
            (facts.reference.name,) if facts.reference else (),
        )
        return cls(facts.kind, facts.experts, levels, facts.classes, *bands, reference)

    @property
    def width(self) -> int:
        """The number of parts, without the intervals."""
        return len(self.levels or self.classes) or 1

    @property
    def parts(self) -> tuple[object, ...]:
        return (*(self.levels or self.classes or [None]), *self.band_levels)

    @property
    def columns(self) -> tuple[str | None, ...]:
        """The experts, and None for the reference, which may have the name of one of them."""
        return (*self.experts, None) if self.reference else self.experts

    @property
    def forecasters(self) -> tuple[str, ...]:
        """The names of the first columns: the experts, and the reference unless it is one of them."""
        return tuple(dict.fromkeys((*self.experts, *self.reference)))

    @property
    def target_levels(self) -> tuple[float, ...]:
        return self.levels or tuple(map(float, range(len(self.classes))))

    def target(self, loss: Any) -> Target:
        return Target.of(loss, self.kind, self.target_levels)

    def joined(self, other: "Roster") -> "Roster":
        """The roster that holds both. New experts come last, and parts stay in order."""
        if not (self.experts and other.experts):
            return self if self.experts else other
        if other.kind != self.kind:
            raise StateError(
                f"The state file holds {self.kind} forecasts, but these are {other.kind} forecasts. "
                "Keep them in a state file of their own."
            )
        experts = tuple(dict.fromkeys((*self.experts, *other.experts)))
        limits.check_experts(len(experts))
        bands = dict(
            zip(other.band_levels + self.band_levels, other.band_suffixes + self.band_suffixes, strict=True)
        )
        return Roster(
            self.kind,
            experts,
            tuple(sorted({*self.levels, *other.levels})),
            tuple(sorted({*self.classes, *other.classes})),
            tuple(sorted(bands)),
            tuple(bands[level] for level in sorted(bands)),
            self.reference or other.reference,
            self.extras,
        )

    def places(self, old: "Roster") -> tuple[Ints, Ints]:
        """Where the parts and the columns of a smaller roster are in this one."""
        return _positions(old.parts, self.parts), _positions(old.columns, self.columns)

    def fit(self, cells: Floats, old: "Roster") -> Floats:
        """Cells (T, parts, experts) of a smaller roster, under this one."""
        if (old.parts, old.columns) == (self.parts, self.columns):
            return cells
        parts, experts = self.places(old)
        wider = np.full((len(cells), len(parts), len(self.columns)), np.nan)
        if len(set(old.columns)) == len(experts):
            wider[:, :, experts] = cells
        else:  # Two experts have been renamed to one. No round has a different forecast from each.
            for column, expert in enumerate(experts):
                wider[:, :, expert] = np.fmax(wider[:, :, expert], cells[:, :, column])
        return self.fit_parts(wider, old)

    def fit_parts(self, values: Floats, old: "Roster") -> Floats:
        """Values (T, parts, ...) with this roster's parts. A class that was not on offer has probability 0."""
        wider = np.full((len(values), len(self.parts), *values.shape[2:]), np.nan)
        if self.classes:
            wider[:] = np.where(np.isnan(values).all(axis=1, keepdims=True), np.nan, 0.0)
        wider[:, _positions(old.parts, self.parts)] = values
        return wider

    def cells_of(self, facts: Facts) -> Floats:
        """A table's forecasts, intervals and reference, as cells under this roster."""
        cells = (
            np.concatenate([facts.forecasts, facts.bands.forecasts], 1) if facts.bands else facts.forecasts
        )
        if facts.reference:
            cells = np.pad(cells, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)
            cells[:, : facts.forecasts.shape[1], -1] = facts.reference.forecasts
        return self.fit(cells, Roster.of(facts))

    def facts(self, keys: pl.DataFrame, cells: Floats, roles: Roles) -> Facts:
        """The inverse of `cells_of`."""
        forecasts, ends = map(
            np.ascontiguousarray, np.split(cells[..., : len(self.experts)], [self.width], 1)
        )
        bands = Bands(ends, self.band_levels, self.band_suffixes) if self.band_levels else None
        reference = (
            Reference(self.reference[0], cells[:, : self.width, -1].copy()) if self.reference else None
        )
        parts = self.kind, self.target_levels, self.classes
        return Facts(keys, forecasts, self.experts, roles, *parts, bands, reference=reference)


def tupled(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a frozen dataclass, from JSON, which has made lists of its tuples."""
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


def _positions(items: tuple[object, ...], among: tuple[object, ...]) -> Ints:
    position = {item: i for i, item in enumerate(among)}
    return np.array([position[item] for item in items], np.int64)
