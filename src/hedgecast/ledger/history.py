"""Stored rounds as a panel, on a clock that keeps the order in which things arrived."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.engine import Rounds, Target, Versions
from hedgecast.ledger.slots import SLOT, located
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import END, WEIGHT, Stored
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options
from hedgecast.tables.panel import Panel
from hedgecast.tables.timing.ticks import ticks
from hedgecast.tracks import FORECAST, INTERVALS, LEARNED


@dataclass(frozen=True, eq=False)
class History:
    """Nothing here reads the file."""

    ledger: Ledger
    stored: Stored

    @cached_property
    def ids(self) -> Ints:
        return self.stored.rounds["id"].to_numpy()

    @cached_property
    def _told(self) -> pl.DataFrame:
        """A row for each round, by position, and version of its outcome."""
        starts, counts = located(self.stored.rounds, self.stored.outcomes)
        round = np.arange(counts.size).repeat(counts)
        rows = (starts - (counts.cumsum() - counts))[round] + np.arange(round.size)
        return self.stored.outcomes.drop(SLOT)[rows].with_columns(round=round)

    @cached_property
    def versions(self) -> pl.DataFrame:
        """Those that are believed. One that replaces a doubted outcome takes its place in the order of events."""
        told, arrival = self._told, pl.col("due", "known", "run")
        if not told["doubted"].any():
            return told
        heir = (~pl.col("doubted")).cum_sum().over("round") == 1
        inherited = (
            pl.when(heir & pl.col("known_at").is_null())
            .then(arrival.first().over("round"))
            .otherwise(arrival)
        )
        believed = told.with_columns(inherited).filter(~pl.col("doubted"))
        return believed.with_columns(version=pl.int_range(1, pl.len() + 1).over("round"))

    @cached_property
    def keys(self) -> pl.DataFrame:
        """The rounds, with their pools' `frontier`, the latest `y`, and when the first was `known`.

        A round has been `told` an outcome even if that is doubted, and it then has `known` but no `y`.
        """
        first = pl.concat([self._told.filter("doubted", version=1), self.versions.filter(version=1)])
        first = first.unique("round", keep="last") if first["doubted"].any() else first
        last = self.versions.filter(pl.col("round").ne_missing(pl.col("round").shift(-1)))
        size = len(self.ids)
        return self.stored.rounds.with_columns(
            self.ledger.streams()["frontier"].gather(self.stored.rounds["stream"]),
            known=first["known"].clear(size).scatter(first["round"], first["known"]),
            y=last["y"].clear(size).scatter(last["round"], last["y"]),
            told=pl.repeat(False, size, eager=True).scatter(first["round"], True),
        )

    @property
    def issued(self) -> dict[str, Floats]:
        """The forecasts as issued, by track."""
        width = self.ledger.roster.width
        return {FORECAST: self.stored.issued[:, :width], INTERVALS: self.stored.issued[:, width:]}

    def issued_for(self, track: str, target: Target) -> Floats:
        """A track's forecasts as issued, with NaN where there are none."""
        if track != LEARNED:
            return self.issued[track].copy()
        # A round that has no learned end was issued with the experts' end, if there was one.
        theirs = dict(zip(self.ledger.roster.band_levels, self.issued[INTERVALS].T, strict=True))
        learned = {level: self.stored.extra(f"{END}{level}") for level in target.levels}
        return np.column_stack(
            [np.where(np.isnan(end), theirs.get(level, end), end) for level, end in learned.items()]
        )

    @cached_property
    def reached(self) -> Mask:
        """The rounds whose outcomes are known by their pool's latest origin. No others may be learned yet."""
        return (self.keys["known"] <= self.keys["frontier"]).fill_null(False).to_numpy()

    def timed(self, as_delivered: bool = True) -> Rounds:
        """The engine's rounds. Unless `as_delivered`, as if every outcome had come when it was due."""
        keys, versions, round = self.keys, self.versions, self.versions["round"].to_numpy()
        runs = pl.concat([keys["run"], versions["run"]]) if as_delivered else None
        origin, when = ticks(keys["origin"], versions["known" if as_delivered else "due"], runs=runs)
        if not as_delivered:
            when = np.maximum(when, origin[round] + 1)
        first = (versions["version"] == 1).to_numpy()
        known = origin + 1  # of no use where there is no outcome
        known[round[first]] = when[first]
        changed = np.isin(round, round[~first])
        weighted = self.ledger.settings["options"].get("sample_weight")
        later = self.ledger.joined_after(keys["run"])[:, : len(self.ledger.roster.experts)]
        return Rounds(
            self.facts.forecasts,
            keys["y"].to_numpy(),
            origin,
            known,
            keys["stream"].cast(pl.Int32).to_numpy(),
            self.ledger.streams()["learner"].to_numpy(),
            Versions(round[changed], when[changed], versions["y"].to_numpy()[changed])
            if changed.any()
            else None,
            weight=np.nan_to_num(self.stored.extra(WEIGHT)) if weighted else None,
            horizon=keys["horizon"].to_numpy() if (keys["horizon"] > 1).any() else None,
            stamp=keys["origin"].cast(pl.Float64).to_numpy().view(np.int64),
            reference=self.facts.reference.forecasts if self.facts.reference else None,
            backtest=later if later.any() else None,
        )

    @cached_property
    def _named(self) -> pl.DataFrame:
        """The keys of the panel."""
        ledger, keys = self.ledger, self.keys
        names = ledger.names.cast(pl.Enum(ledger.names.sort())).alias("series").gather(keys["series"])
        times = map(ledger.calendar.times, keys.select("time", "origin", known_at="known"))
        groups = ledger.streams()["group"].cast(pl.String if ledger.roles.by else pl.Int64, strict=False)
        used = [(groups, ledger.settings["options"]["by"]), (ledger.streams()["pool"], ledger.roles.pool)]
        return pl.DataFrame([names, *times, *(column.gather(keys["stream"]) for column, by in used if by)])

    @cached_property
    def facts(self) -> Facts:
        roles = self.ledger.roles
        keys = self._named.drop("known_at" if roles.origin else ["known_at", "origin"]).with_columns(
            self.keys["y"]
        )
        roles = replace(roles, ignored=tuple(name for name in roles.ignored if name not in roles.rest))
        return self.ledger.roster.facts(keys, self.stored.believed, roles)

    def panel(self, options: Options, notes: tuple[str, ...] = (), warnings: tuple[str, ...] = ()) -> Panel:
        ledger, stored = self.ledger, self.ledger.settings["options"]
        by = ledger.roles.by or (stored["by"] and stored["by"].lower())
        target, timing = ledger.roster.target(options.loss), tuple(ledger.settings["timing"])
        return Panel(
            self.facts, self.timed(), target, self._named, by, stored["pool"], timing, notes, warnings
        )
