"""The engine's rounds, with their names. `Panel.of` makes them from `Facts`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.engine import Rounds, Target, Versions
from hedgecast.errors import InputError, SettingError
from hedgecast.losses import Pinball
from hedgecast.messages import Message, listed
from hedgecast.tables import reference
from hedgecast.tables.experts import copies
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options, passing
from hedgecast.tables.timing.assign import Timing, assign_times
from hedgecast.tables.timing.ticks import ticks
from hedgecast.tables.values import clock
from hedgecast.tables.values.codes import Numbers, codes, count, distinct, firsts


@dataclass(frozen=True, eq=False)
class Panel:
    """What the engine is given, and what its positions stand for.

    `keys` has a row per round: `series`, `time`, `origin` and `known_at` as the timing settled them, and
    `group` and `pool` if there are such. Under --by horizon or --by hour, `group` is that number.
    """

    facts: Facts
    rounds: Rounds
    target: Target
    keys: pl.DataFrame
    by: str | None
    pool: str  # "all", "none" or a column
    timing: tuple[str, ...]  # what was assumed, in sentences
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @classmethod
    def of(
        cls, facts: Facts, options: Options, pooled: bool = False, timing: Timing | None = None
    ) -> "Panel":
        """Put facts on a clock and into groups. `pooled` is the rule's default for --pool."""
        target = Target.of(options.loss, facts.kind, facts.levels)
        reference.check(facts, target)
        timing = timing or assign_times(facts, options, pooled)
        settled, pool = timing.settled, timing.pool
        keys = facts.keys.drop("y", "local", "weight", strict=False)
        keys = keys.with_columns(origin=timing.origin, known_at=timing.known_at)
        if options.by is not None and "group" not in keys:
            keys = keys.with_columns(group=_hours(facts) if timing.horizon is None else timing.horizon)
        stream, pools = _groups(facts, keys, pool)
        origin, known, versions = _clock(timing)
        rounds = Rounds(
            facts.forecasts,
            settled.y,
            origin,
            known,
            stream.astype(np.int32, copy=False),
            pools.astype(np.int32),
            versions,
            weight=_sample_weights(facts, settled.y, options),
            horizon=timing.place,
            reference=facts.reference.forecasts if facts.reference else None,
        )

        notes, warnings = list(facts.notes), list(facts.warnings)
        if versions is not None:
            text = (
                "Rounds with a corrected outcome: {rounds}. "
                "Each forecast used the versions known at its origin; scores use the latest."
            )
            notes.append(Message("corrected-outcomes", text, rounds=len(np.unique(versions.round))))
        if settled.unmatched is not None and settled.unmatched.height:
            text = "Outcomes that match no round by series and time: {outcomes}."
            lost = Message("unmatched-outcomes", text, outcomes=settled.unmatched.height)
            (warnings if np.isnan(settled.y).all() else notes).append(lost)
        warnings += _doubts(facts, settled.y)
        by = facts.roles.by or (options.by and options.by.lower())
        return cls(facts, rounds, target, keys, by, pool, timing.notes, tuple(notes), tuple(warnings))

    @property
    def experts(self) -> tuple[str, ...]:
        return self.facts.experts

    def banded(self) -> "Panel":
        """The same rounds with the experts' intervals as their forecasts."""
        bands = self.facts.bands
        assert bands is not None
        forecasts, lacking = bands.completed(self.facts.forecasts)
        note = Message(
            "missing-intervals",
            "Intervals are missing for forecasts of {experts}. The other experts' widths were centred on those points.",
            experts=[self.experts[i] for i in lacking],
        )
        return replace(
            self,
            rounds=replace(self.rounds, forecasts=forecasts, reference=None),
            target=Target.of(Pinball(), "quantile", bands.levels),
            notes=(note,) if len(lacking) else (),
        )


def _doubts(facts: Facts, outcomes: Floats) -> Iterator[Message]:
    """Warnings of experts that were kept though they equal the outcome, and of names that look alike."""
    for name in () if facts.classes else copies.found(facts.forecasts, outcomes, facts.experts):
        text = f"Expert {name!r} is identical to the outcome, which is likely a leak."
        yield Message("copy-of-outcome", f"{text} If it is no forecast, pass {passing('ignore', name)}.")
    named = [part["series"] for part in (facts.keys, facts.reports) if part is not None]
    series = pl.concat(distinct(one) if one.dtype == pl.Enum else one.unique() for one in named)
    series = series.unique().sort() if len(named) > 1 or named[0].dtype != pl.Enum else series
    experts = pl.Series(facts.experts if facts.roles.expert else (), dtype=pl.String)
    for what, labels in (("series", series), ("experts", experts)):
        if alike := _lookalikes(labels):
            text = f"The {what} {listed(alike)} were kept apart. If they are one, spell them alike."
            yield Message("lookalike-names", text)


def _lookalikes(labels: pl.Series) -> list[str]:
    """Some distinct labels that differ only in letter case, width, unprintable marks or a last point.

    >>> _lookalikes(pl.Series(["gbm", "ets", "GBM."]))
    ['gbm', 'GBM.']
    """
    bare = labels.str.to_lowercase()
    if labels.str.contains(r"[^ -~]|\.$").any():
        bare = labels.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\p{C}|\.$", "")
    twice = bare.filter(bare.is_duplicated())
    return labels.filter(bare == twice[0]).to_list() if len(twice) else []


def _sample_weights(facts: Facts, outcomes: Floats, options: Options) -> Floats | None:
    """A round that has no outcome yet needs no weight: revenue, say, is not known either."""
    if "weight" not in facts.keys:
        return None
    weights = facts.keys["weight"].to_numpy()
    if (lacking := np.isnan(weights) & ~np.isnan(outcomes)).any():
        raise InputError(
            f"A round has an outcome but no sample weight in column {facts.roles.sample_weight!r} "
            f"({facts.place(int(lacking.argmax()))}). Fill it in; a weight of 0 leaves the round out."
        )
    after_the_fact = np.isnan(weights).any() or facts.roles.sample_weight == facts.roles.outcome
    if options.never_worse_than is not None and after_the_fact:
        raise SettingError(
            "The promise uses a round's sample weight when it is forecast, so every weight must be known by then, "
            f"and those in {facts.roles.sample_weight!r} are not. Use a weight such as last year's revenue."
        )
    return np.nan_to_num(weights)


def _hours(facts: Facts) -> pl.Series:
    times = facts.keys.get_column("local", default=facts.keys["time"])
    if times.dtype != pl.Datetime:
        raise SettingError("--by hour needs times with an hour of day. Name such a column with --time.")
    return clock.wall(times).dt.hour()


def _groups(facts: Facts, keys: pl.DataFrame, pool: str) -> tuple[Numbers, Numbers]:
    """Each round's stream, and each stream's pool. --by splits series and pools alike."""
    series = facts.series
    group = codes(keys["group"]) if "group" in keys else None
    stream = series if group is None else codes(series, group)
    if pool == "none" and "pool" not in keys:
        return stream, np.arange(count(stream))
    if not facts.roles.time and count(series) > 1:
        raise SettingError(
            "Series cannot be pooled without a time column, because they cannot be put in order. "
            "Name one with --time, or pass --pool none."
        )
    first = firsts(stream)
    pools: Numbers = np.zeros(len(first), np.int32)
    if "pool" in keys:
        wanted = codes(keys["pool"])
        pools = wanted[first]
        if (moved := pools[stream] != wanted).any():
            raise InputError(
                f"A series has two values in column {pool!r} ({facts.place(int(moved.argmax()))}), but can "
                f"be in only one pool. Add that column to --series, or pass --by {pool} instead."
            )
    return stream, pools if group is None else codes(pools, group[first])


def _clock(timing: Timing) -> tuple[Ints, Ints, Versions | None]:
    """Origins, and when outcomes were known, as small integers in the same order."""
    versions = timing.versions
    if versions is None:
        origin, known = ticks(timing.origin, timing.known_at)
        return origin, known, None
    origin, known, corrected = ticks(timing.origin, timing.known_at, versions["known_at"])
    rounds = versions["round"].cast(pl.Int64).to_numpy()
    return origin, known, Versions(rounds, corrected, versions["y"].to_numpy())
