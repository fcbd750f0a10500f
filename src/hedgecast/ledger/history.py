"""Stored rounds as a panel, on a clock that keeps the order in which things arrived."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.engine import Rounds, Target, Versions
from hedgecast.ledger.delivery import stored_roles
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import END, SLOT, WEIGHT, Stored
from hedgecast.tables.facts import Bands, Facts, Reference
from hedgecast.tables.options import Options
from hedgecast.tables.panel import Panel
from hedgecast.tables.timing.ticks import lasting, ticks
from hedgecast.tables.values.codes import Mask
from hedgecast.tracks import FORECAST, INTERVALS, LEARNED


@dataclass(frozen=True, eq=False)
class History:
    ledger: Ledger
    stored: Stored
    streams: pl.DataFrame
    total: int  # rounds in the file

    @classmethod
    def of(cls, ledger: Ledger, ids: Ints | None = None) -> "History":
        """These rounds, or all. Nothing else here reads the file."""
        stored = ledger.everything() if ids is None else ledger.these(ids)
        return cls(ledger, stored, ledger.streams(), ledger.total)

    @cached_property
    def ids(self) -> Ints:
        return self.stored.rounds["id"].to_numpy()

    @cached_property
    def _told(self) -> pl.DataFrame:
        """A row for each round, by position, and version of its outcome."""
        rounds = self.stored.rounds.select(*SLOT, round=pl.int_range(pl.len()))
        return rounds.join(self.stored.outcomes, on=SLOT).sort("round", "version")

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
        """The rounds, with their streams' columns, the latest `y`, and when the first was `known`.

        A round has been `told` an outcome even if that is doubted, and it then has `known` but no `y`.
        """
        first = pl.concat([self._told.filter("doubted", version=1), self.versions.filter(version=1)])
        first = first.unique("round", keep="last") if first["doubted"].any() else first
        last = self.versions.filter(pl.col("round").is_last_distinct())
        size = len(self.ids)
        return self.stored.rounds.with_columns(
            *self.streams.select("group", "pool", "frontier")[self.stored.rounds["stream"]],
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
        ends = np.full((len(self.ids), target.width), np.nan)
        theirs = dict(zip(self.ledger.roster.band_levels, self.issued[INTERVALS].T, strict=True))
        for k, level in enumerate(target.levels):
            # A round that has no learned end was issued with the experts' end, if there was one.
            for column in (theirs.get(level), self.stored.extras.get(f"{END}{level}")):
                if column is not None:
                    ends[:, k] = np.where(np.isnan(column), ends[:, k], column)
        return ends

    def among(self, *ids: Ints) -> Mask:
        return np.isin(self.ids, np.concatenate(ids))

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
        return Rounds(
            self._split[0],
            keys["y"].to_numpy(),
            origin,
            known,
            keys["stream"].cast(pl.Int32).to_numpy(),
            self.streams["learner"].to_numpy(),
            Versions(round[changed], when[changed], versions["y"].to_numpy()[changed])
            if changed.any()
            else None,
            weight=np.nan_to_num(self.stored.extras.get(WEIGHT, np.zeros(len(origin)))) if weighted else None,
            horizon=keys["horizon"].to_numpy() if (keys["horizon"] > 1).any() else None,
            stamp=keys["origin"].cast(pl.Float64).to_numpy().view(np.int64),
            reference=self.reference.forecasts if self.reference else None,
        )

    def for_scoring(self, rounds: Rounds, chosen: Mask) -> tuple[Rounds, Ints]:
        """Some rounds and their series, on a clock that is the same in every run, so that scores add up."""
        keys = self.keys.filter(chosen)
        some = Rounds(
            rounds.forecasts[chosen],
            rounds.outcomes[chosen],
            lasting(keys["origin"].fill_null(keys["time"] - 1)),
            lasting(keys["known"].fill_null(keys["time"])),
            rounds.stream[chosen],
            rounds.pool,
            weight=None if rounds.weight is None else rounds.weight[chosen],
            horizon=None if rounds.horizon is None else rounds.horizon[chosen],
            reference=None if rounds.reference is None else rounds.reference[chosen],
        )
        return some, keys["series"].to_numpy()

    @cached_property
    def reference(self) -> Reference | None:
        return self.ledger.roster.reference_in(self.stored.cells)

    @cached_property
    def _split(self) -> tuple[Floats, Bands | None]:
        return self.ledger.roster.split(self.stored.believed)

    def panel(self, options: Options, notes: tuple[str, ...] = (), warnings: tuple[str, ...] = ()) -> Panel:
        ledger, keys = self.ledger, self.keys
        roster, roles, stored = ledger.roster, stored_roles(ledger), ledger.settings["options"]
        assert roles is not None
        by = roles.by or (stored["by"] and stored["by"].lower())
        named = pl.DataFrame(
            {
                "series": ledger.names.cast(pl.Enum(ledger.names.sort())).gather(keys["series"]),
                **{name: ledger.calendar.times(keys[name]) for name in ("time", "origin")},
                "known_at": ledger.calendar.times(keys["known"]),
                **(
                    {"group": keys["group"] if roles.by else keys["group"].cast(pl.Int64, strict=False)}
                    if by
                    else {}
                ),
                **({"pool": keys["pool"]} if roles.pool else {}),
            }
        )
        forecasts, bands = self._split
        facts = Facts(
            named.drop("known_at" if roles.origin else ["known_at", "origin"]).with_columns(keys["y"]),
            forecasts,
            roster.experts,
            replace(roles, ignored=tuple(name for name in roles.ignored if name not in roles.rest)),
            roster.kind,
            roster.target_levels,
            roster.classes,
            bands,
            reference=self.reference,
        )
        target = Target.of(options.loss, roster.kind, roster.target_levels)
        timing = tuple(ledger.settings["timing"])
        return Panel(facts, self.timed(), target, named, by, stored["pool"], timing, notes, warnings)
