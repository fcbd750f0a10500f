"""When each round was issued, and when its outcome was known."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hedgecast.errors import InputError, SettingError
from hedgecast.messages import Message
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options
from hedgecast.tables.timing.steps import Steps
from hedgecast.tables.timing.versions import Settled
from hedgecast.tables.values import clock
from hedgecast.tables.values.clock import Span
from hedgecast.tables.values.codes import Mask

_THREE_WAYS = (
    "Say when the forecasts were issued: with an origin column (--origin COL), with --ahead (such as 1, 4 "
    "or 36h), or with --issued-at (such as 09:00, on the day before)."
)


@dataclass(frozen=True, eq=False)
class Timing:
    """Times of one type. A null origin knows nothing; a null `known_at` is after every origin."""

    time: pl.Series
    origin: pl.Series
    known_at: pl.Series
    versions: pl.DataFrame | None  # as in `Settled`, with `known_at` filled in
    horizon: pl.Series | None  # only for --by horizon
    notes: tuple[str, ...]


def timed(facts: Facts, settled: Settled, options: Options, pool: str = "none") -> Timing:
    steps, times = Steps(facts), facts.keys["time"]
    lag = Span.of(options.lag or 0, "--lag")
    by_lag = lagged(times, steps, lag)
    # Once an outcome can become known between two times, a step back is no longer "any moment before".
    between = settled.known_at is not None or (bool(lag) and not lag.steps)
    back = Steps(_by_pool(facts, pool)) if between else None
    origin, ahead, notes = _origins(facts, settled, options, steps, back)

    versions = settled.versions
    given = [by_lag.clear(len(times)) if settled.known_at is None else settled.known_at]
    given += [] if versions is None else [versions["known_at"]]
    times, origin, by_lag, known_at, *later = clock.alike(times, origin, by_lag, *given)
    known_at = known_at.fill_null(by_lag) if known_at.count() else by_lag
    if versions is not None:
        versions = versions.with_columns(known_at=later[0].fill_null(by_lag.gather(versions["round"])))
    if settled.known_at is not None:
        notes.append(
            "Outcomes are known at their known_at"
            + f", or where it is empty, {lag.text} after their time" * bool(lag)
            + "."
        )
    elif lag:
        notes.append(f"Outcomes are known {lag.text} after their time.")

    early = (known_at <= origin).fill_null(False).to_numpy() & ~np.isnan(settled.y)
    if early.any():
        at = int(early.argmax())
        raise InputError(
            f"An outcome is known at {known_at[at]}, which is not after the origin of its own round, so that "
            f"round is no forecast ({facts.place(at)}; {early.sum():,} in all). Check --origin, --time and "
            "--known-at; if outcomes arrive later than their time, pass --lag."
        )
    horizon = None
    if (options.by or "").lower() == "horizon" and "group" not in facts.keys:
        horizon = steps.horizons(origin.set(ahead.is_not_null(), None)).fill_null(ahead)
    return Timing(times, origin, known_at, versions, horizon, tuple(notes))


def lagged(times: pl.Series, steps: Steps, lag: Span) -> pl.Series:
    """When the outcomes at these times are known, unless the table says."""
    if not lag:
        return times
    return steps.moved(lag.steps) if lag.steps else clock.shifted(times, lag, True, "--lag")


def _by_pool(facts: Facts, pool: str) -> Facts:
    """Each pool as one series. Its steps reach a series that starts late or has gaps."""
    keys, timeline = facts.keys, facts.timeline
    if "pool" in keys:
        pools = keys.select("series", "pool").unique("series").cast(pl.String)
        timeline = None if timeline is None else timeline.join(pools, on="series")
    elif pool == "none":
        return facts
    columns = (pl.col("pool") if "pool" in keys else pl.lit("")).alias("series"), pl.col("time")
    return replace(
        facts, keys=keys.select(columns), timeline=None if timeline is None else timeline.select(columns)
    )


def _origins(
    facts: Facts, settled: Settled, options: Options, steps: Steps, back: Steps | None
) -> tuple[pl.Series, pl.Series, list[str]]:
    """Each round's origin; its horizon, where the origin was counted in steps; and what was assumed."""
    times = facts.keys["time"]
    origin = facts.keys.get_column("origin", default=times.clear(len(times)))
    ahead = pl.repeat(None, len(times), dtype=pl.Int64, eager=True)
    asked = (
        "--issued-at" if options.issued_at is not None else "--ahead" if options.ahead is not None else None
    )
    notes = [f"Each round uses the outcomes known at its origin, in column {facts.roles.origin!r}."] * bool(
        facts.roles.origin
    )
    missing = origin.null_count()
    if asked and len(origin) and not missing:
        notes.append(Message("unused-option", f"{asked} was not used, because every round has an origin."))
    if not missing:
        return origin, ahead, notes

    lacking = origin.is_null().to_numpy()
    if origin.count() or facts.roles.origin:
        _refuse_empty(facts, lacking & facts.keys["y"].is_not_null().to_numpy(), "that has an outcome")
    if not asked and (now := _now(facts, settled, lacking)).count():
        origin, now = clock.alike(origin, now)
        origin, lacking = origin.fill_null(now), lacking & now.is_null().to_numpy()
        text = "Rounds after their series' last outcome ({rounds}) use all outcomes up to it."
        notes.append(Message("forecast-frame", text, rounds=now.count()))
    if not lacking.any():
        return origin, ahead, notes
    if facts.roles.origin and not asked:
        _refuse_empty(facts, lacking, "that is not after its series' last outcome")
    assumed, counted, note = _assumed(facts, options, steps, back)
    origin, assumed = clock.alike(origin, assumed)
    if counted:
        ahead = pl.select(pl.when(origin.is_null()).then(pl.lit(counted, pl.Int64))).to_series()
    return origin.fill_null(assumed) if origin.count() else assumed, ahead, [note, *notes]


def _refuse_empty(facts: Facts, bad: Mask, which: str) -> None:
    if bad.any():
        raise InputError(
            f"The origin is empty on a row {which} ({facts.place(int(bad.argmax()))}; {bad.sum():,} in all). "
            f"Fill in when it was issued, in column {facts.roles.origin or 'origin'!r}, or remove the row."
        )


def _now(facts: Facts, settled: Settled, lacking: Mask) -> pl.Series:
    """The origins of a forecast frame, and null for all other rounds."""
    times, pending = facts.keys["time"], np.isnan(settled.y)
    at = np.flatnonzero(lacking & pending)
    if not len(at):
        return times.clear(len(times))
    rounds = pl.DataFrame({"series": facts.series, "time": times})
    seen = [rounds.filter(~pending)]
    if settled.unmatched is not None:
        rounds = rounds.with_columns(clock.alike(times, settled.unmatched["time"])[0])
        seen.append(settled.unmatched)
    ends = pl.concat(part.cast(rounds.schema) for part in seen).group_by("series").agg(last=pl.max("time"))
    asked = rounds[at].join(ends, on="series", how="left", maintain_order="left")
    # A series with no outcome yet is issued at the table's last one, or else just before its first time.
    start = clock.just_before(asked.select(pl.min("time").over("series")).to_series())
    latest = pl.lit(ends["last"] if facts.survey.last_outcome is None else facts.survey.last_outcome).max()
    now = pl.col("last").fill_null(pl.min_horizontal(start, latest))
    origin = asked.select(pl.when(now < pl.col("time")).then(now)).to_series()
    return origin.clear(len(times)).scatter(at, origin)


def _assumed(
    facts: Facts, options: Options, steps: Steps, back: Steps | None
) -> tuple[pl.Series, int | None, str]:
    """The origins that the options give, the steps ahead if that is how they were counted, and a note."""
    times, roles = facts.keys["time"], facts.roles
    if options.issued_at is not None:
        zone = f" {clock.zone(times)}" * bool(clock.zone(times) and "local" not in facts.keys)
        note = f"Forecasts were issued at {options.issued_at}{zone} on the day before their time."
        return clock.day_before(facts.keys, options.issued_at), None, note
    if options.ahead is not None:
        span = Span.of(options.ahead, "--ahead")
        if not span:
            raise SettingError(
                "--ahead must be more than 0, or a round would know its own outcome. Try --ahead 1."
            )
        note = f"Forecasts were issued {span.text} before their time."
        if span.steps:
            return steps.moved(-span.steps), span.steps, note
        return clock.shifted(times, span, False, "--ahead"), None, note
    if roles.horizon:
        raise InputError(
            f"Column {roles.horizon!r} looks like a horizon, so these forecasts are probably not one step "
            f"ahead, and to assume so would leak outcomes. {_THREE_WAYS}"
        )
    if not roles.time:
        return times - 1, 1, "There is no time column, so earlier rows of the same series are taken as known."
    if steps.under_a_day():
        raise InputError(
            f"The steps of column {roles.time!r} are under a day. Such forecasts are usually issued in "
            f"blocks, and to assume one step ahead would leak outcomes. {_THREE_WAYS}"
        )
    note = "No origin was given, so forecasts are taken as one step ahead: strictly earlier times are known."
    return back.moved(-1) if back else clock.just_before(times), 1, note
