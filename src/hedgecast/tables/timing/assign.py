"""When each round was issued, and when each outcome was known, given what came earlier."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from hedgecast.compiled import Ints, Mask
from hedgecast.errors import InputError, SettingError
from hedgecast.messages import Message
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options, passing
from hedgecast.tables.timing.periods import Periods, named_like_an_issue_date
from hedgecast.tables.timing.steps import Steps, places
from hedgecast.tables.timing.versions import Settled, settle
from hedgecast.tables.values import clock
from hedgecast.tables.values.clock import Span

_THREE_WAYS = (
    "Say when the forecasts were issued: with an origin column (--origin COL), with --ahead (such as 1, 4 "
    "or 36h), or with --issued-at (such as 09:00, on the day before)."
)


@dataclass(frozen=True, eq=False)
class Timing:
    """Times of one type, a row for each round. A null origin knows nothing; a null `known_at` is after all."""

    settled: Settled
    pool: str  # "all", "none" or a column
    origin: pl.Series
    known_at: pl.Series
    versions: pl.DataFrame | None  # as in `Settled`, with `known_at` filled in
    horizon: pl.Series | None  # only for --by horizon
    place: Ints | None  # from 1, among the times that the series forecasts at that origin; None if all are 1
    due: pl.Series  # when each of the `stored` outcomes is known, unless it has a `known_at`
    moments: bool  # origins fall within periods, so an outcome is known only when its period is over
    notes: tuple[str, ...]


def assign_times(
    facts: Facts, options: Options, pooled: bool = False, stored: pl.DataFrame | None = None
) -> Timing:
    """The times of the rounds in `facts`. `pooled` is the rule's default for --pool.

    What came earlier counts as if it were in the same table. Earlier rounds are in `facts.timeline`, and
    `stored` has the `series` and `time` of the outcomes that are kept with them, and whether each time is
    `believed`. One that is not does not count as its series' last.
    """
    settled, steps, times = settle(facts), Steps.of(facts), facts.keys["time"]
    pool = facts.roles.pool or (options.pool or ("all" if pooled and facts.roles.time else "none")).lower()
    lag = Span.of(options.lag or 0, "--lag")
    origins = _Origins(facts, options, settled, steps, pool, stored)
    origin, ahead, notes = origins.assigned()
    periods = origins.open_periods

    if periods:
        by_lag, due = periods.ends(), times.clear() if stored is None else periods.ends(stored)
    elif lag.steps:  # Only rounds are steps, so an outcome without a round has to wait for one.
        by_lag = steps.moved(lag.steps)
        due = by_lag.clear() if stored is None else steps.moved_from(stored, lag.steps)
    else:
        by_lag, due = times, times.clear() if stored is None else stored["time"]
        if lag:
            by_lag, due = (clock.shifted(column, lag, True, "--lag") for column in (by_lag, due))

    versions = settled.versions
    given = [by_lag.clear(len(times)) if settled.known_at is None else settled.known_at]
    given += [] if versions is None else [versions["known_at"]]
    _, origin, by_lag, known_at, *later = clock.alike(times, origin, by_lag, *given)
    known_at = known_at.fill_null(by_lag) if known_at.count() else by_lag
    if versions is not None:
        versions = versions.with_columns(known_at=later[0].fill_null(by_lag.gather(versions["round"])))
    if settled.known_at is not None:
        otherwise = f", or where it is empty, {lag.text} after their time" if lag else ""
        notes.append(Message("known-at", f"Outcomes are known at their known_at{otherwise}."))
    elif lag:
        notes.append(Message("lag", f"Outcomes are known {lag.text} after their time."))
    if options.lag is None and (settled.known_at is None or periods):
        notes += origins.reading()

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
    # An origin that was counted back from each round's own time is shared by no other time.
    apart = not ahead.has_nulls() and ahead.min() == ahead.max() and facts.timeline is None
    place = None if apart else _places(facts, origin)
    return Timing(settled, pool, origin, known_at, versions, horizon, place, due, bool(periods), tuple(notes))


def _places(facts: Facts, origin: pl.Series) -> Ints | None:
    """Each round's place at its origin, after those of the earlier rounds that have the same one."""
    place, earlier = places(facts.series, origin, facts.keys["time"]), facts.timeline
    if earlier is None or "place" not in earlier or not len(origin):
        return place
    ours, theirs = clock.alike(origin, earlier["origin"])
    if not ours.is_in(theirs.implode()).any():
        return place
    own = facts.keys.select(pl.col("series").cast(pl.String), start="time", origin=ours)
    issue = ["series", "origin"]
    before = earlier.with_columns(origin=theirs).join(own.group_by(issue).min(), on=issue)
    before = before.filter(pl.col("time") < pl.col("start")).group_by(issue).agg(pl.max("place"))
    if before.is_empty():
        return place
    passed = own.join(before, on=issue, how="left", maintain_order="left")["place"].fill_null(0).to_numpy()
    return passed + (1 if place is None else place)


def _in_blocks(facts: Facts, column: str) -> InputError:
    """The refusal of a table that has no origins, and a column which shows that it needs them."""
    roles, cures = facts.roles, [_THREE_WAYS]
    if roles.block:
        cures.append(f"In blocks of up to {roles.block} steps, --ahead {roles.block} never knows too much.")
    if roles.block and facts.kind == "point" and not roles.expert:
        cures.append(f"If it is a forecast, pass {passing('experts', *facts.experts, column)}.")
    return InputError(
        f"Column {column!r} looks like a horizon, or numbers blocks of forecasts, so these are "
        f"probably not one step ahead, and to assume so would leak outcomes. {' '.join(cures)}"
    )


def between_times(options: Options, known_at: bool) -> bool:
    """Whether outcomes can become known between two times, so that the other series of a pool matter."""
    lag = Span.of(options.lag or 0, "--lag")
    return known_at or bool(lag and not lag.steps)


@dataclass(frozen=True, eq=False)
class _Origins:
    """The origins of the rounds that have none in the table."""

    facts: Facts
    options: Options
    settled: Settled
    steps: Steps
    pool: str
    stored: pl.DataFrame | None

    def assigned(self) -> tuple[pl.Series, pl.Series, list[str]]:
        """Each round's origin; its horizon, where the origin was counted in steps; and what was assumed."""
        facts, options, column = self.facts, self.options, self.facts.roles.origin
        times = facts.keys["time"]
        origin = facts.keys.get_column("origin", default=times.clear(len(times)))
        ahead = pl.repeat(None, len(times), dtype=pl.Int64, eager=True)
        asked = "--issued-at" if options.issued_at is not None else "--ahead"
        stated = options.states_origins
        notes: list[str] = []
        if column:
            text = f"Each round uses the outcomes known at its origin, in column {column!r}."
            notes.append(Message("origin-column", text))
        if not origin.has_nulls():
            if stated and len(origin):
                text = f"{asked} was not used, because every round has an origin."
                notes.append(Message("unused-option", text))
            return origin, ahead, notes

        lacking = origin.is_null().to_numpy()
        if origin.count() or column:
            self._refuse_empty(lacking & facts.keys["y"].is_not_null().to_numpy(), "that has an outcome")
        if not stated and (frame := self._forecast_frame(lacking)).height:
            origin, now = clock.alike(origin, frame["origin"])
            origin = origin.clone().scatter(frame["at"], now)
            ahead = ahead.scatter(frame["at"], frame["ahead"])
            lacking = origin.is_null().to_numpy()
            text = "Rounds after their series' last outcome are forecast at once, from all outcomes so far: {rounds}."
            notes.append(Message("forecast-frame", text, rounds=frame.height))
        if not lacking.any():
            return origin, ahead, notes
        if column and not stated:
            self._refuse_empty(lacking, "that is not after its series' last outcome")
        assumed, counted, note = self._assumed
        if counted:
            ahead = ahead.set(origin.is_null(), counted)
        origin, assumed = clock.alike(origin, assumed)
        return origin.fill_null(assumed) if origin.count() else assumed, ahead, [note, *notes]

    @property
    def _may_have_periods(self) -> bool:
        """Whether origins are stated, and no --lag says when outcomes are known."""
        return bool(self.facts.roles.origin or self.options.states_origins) and self.options.lag is None

    @cached_property
    def _periods(self) -> Periods | None:
        return Periods.of(self.steps) if self._may_have_periods else None

    @cached_property
    def open_periods(self) -> Periods | None:
        """The periods, if the origins are moments within them, and not labels of periods that are over.

        One moment settles it for all origins: among daily forecasts of a month, one falls on its label.
        """
        facts, options = self.facts, self.options
        counted = options.ahead is not None and Span.of(options.ahead, "--ahead").steps
        if counted and "origin" not in facts.keys and not facts.survey.moments:
            return None  # Steps lead from label to label.
        periods = self._periods
        if periods is None or facts.survey.moments or named_like_an_issue_date(facts.roles.origin or ""):
            return periods
        origin = facts.keys.get_column("origin", default=facts.keys["time"].clear(facts.keys.height))
        # A Nixtla cutoff is a label, even if the windows are a week apart and one day long.
        if origin.count() and periods.are_moments(origin, sparse=facts.roles.nixtla):
            return periods
        if not origin.has_nulls() or not options.states_origins:
            return None
        assumed, counted, _ = self._assumed
        within = options.issued_at is not None or (not counted and periods.are_moments(assumed))
        return periods if within else None

    def reading(self) -> list[Message]:
        """A note on how periods were read, if there are any."""
        if self.open_periods:
            text = (
                "Each time labels a period, and forecasts are issued within periods, so an outcome is known "
                "when its period is over. If it is known at its time, pass --lag 0."
            )
            return [Message("open-periods", text)]
        text = "An origin is taken for the label of a period that is over, so that period's outcome is known."
        times = self.steps.rounds["time"]
        days = self._may_have_periods and times.dtype == pl.Date and len(times)  # These are always periods.
        return [Message("closed-periods", text)] if days or self._periods else []

    def _refuse_empty(self, bad: Mask, which: str) -> None:
        if bad.any():
            raise InputError(
                f"The origin is empty on a row {which} ({self.facts.place(int(bad.argmax()))}; "
                f"{bad.sum():,} in all). Fill in when it was issued, in column "
                f"{self.facts.roles.origin or 'origin'!r}, or remove the row."
            )

    def _step_back(self, at: pl.Series | None = None) -> pl.Series:
        """The origins of all rounds, or of those `at` some rows, if each is forecast one step ahead."""
        facts = self.facts
        if between_times(self.options, self.settled.known_at is not None):
            earlier = (self.steps if self.pool == "none" else Steps.of_pools(facts)).moved(-1)
            return earlier if at is None else earlier.gather(at)
        return clock.just_before(facts.keys["time"] if at is None else facts.keys["time"].gather(at))

    def _forecast_frame(self, lacking: Mask) -> pl.DataFrame:
        """The rows, `at`, that come after their series' last outcome, with their `origin` and steps `ahead`.

        A series' rows are issued together, one step before the first of them. In a table of rolling
        forecasts the first may be further ahead, so there the origin is no later than the latest outcome.
        """
        facts, pending = self.facts, np.isnan(self.settled.y)
        if not (lacking & pending).any():
            return pl.DataFrame()
        rounds = facts.keys.select("series", "time")
        stored = self.stored if self.stored is None else self.stored.filter("believed")
        seen = [rounds.filter(~pending), self.settled.unmatched, stored]
        ends = [part.group_by("series").agg(pl.max("time")) for part in seen if part is not None]
        ends = [part.cast({"series": pl.String}) for part in ends]
        asked = rounds.with_row_index("at").filter(lacking & pending).cast({"series": pl.String})
        times, *lasts = clock.alike(asked["time"], *(part["time"] for part in ends))
        last = pl.concat(part.select("series", last=time) for part, time in zip(ends, lasts, strict=True))
        frame = (
            asked.with_columns(times, back=clock.alike(times, self._step_back(asked["at"]))[1])
            .join(last.group_by("series").max(), on="series", how="left")
            .filter((pl.col("time") > pl.col("last")).fill_null(True))
        )
        back = pl.col("back").get(pl.col("time").arg_min()).over("series")
        now, place = back, pl.col("time").rank("dense").over("series").cast(pl.Int64)
        if facts.roles.origin or facts.roles.nixtla:
            latest = last["last"] if facts.survey.last_outcome is None else facts.survey.last_outcome
            now = pl.min_horizontal(back, pl.lit(latest).max())
        if self.open_periods:  # The last outcome is there, so its period is over.
            over = self.open_periods.ends(frame.select("series", time="last"))
            frame = frame.with_columns(last=over)
        now = pl.max_horizontal(now, "last")
        return frame.select("at", origin=now, ahead=pl.when(now == back).then(place)).drop_nulls("origin")

    @cached_property
    def _assumed(self) -> tuple[pl.Series, int | None, Message]:
        """The origins that the options give, the steps ahead if that is how they were counted, and a note."""
        keys, roles, options = self.facts.keys, self.facts.roles, self.options
        times = keys["time"]
        if options.issued_at is not None:
            zone = f" {clock.zone(times)}" if clock.zone(times) and "local" not in keys else ""
            text = f"Forecasts were issued at {options.issued_at}{zone} on the day before their time."
            origin = clock.day_before(keys, options.issued_at, self.facts.timeline)
            return origin, None, Message("issued-at", text)
        if options.ahead is not None:
            span = Span.of(options.ahead, "--ahead")
            if not span:
                raise SettingError(
                    "--ahead must be more than 0, or a round would know its own outcome. Try --ahead 1."
                )
            note = Message("ahead", f"Forecasts were issued {span.text} before their time.")
            if span.steps:
                return self.steps.moved(-span.steps), span.steps, note
            return clock.shifted(times, span, False, "--ahead"), None, note
        if roles.horizon:
            raise _in_blocks(self.facts, roles.horizon)
        if not roles.time:
            text = "There is no time column, so earlier rows of the same series are taken as known."
            return times - 1, 1, Message("row-order", text)
        if self.steps.under_a_day():
            raise InputError(
                f"The steps of column {roles.time!r} are under a day. Such forecasts are usually issued in "
                f"blocks, and to assume one step ahead would leak outcomes. {_THREE_WAYS}"
            )
        text = (
            "No origin was given, so forecasts are taken as one step ahead: strictly earlier times are known."
        )
        return self._step_back(), 1, Message("one-step-ahead", text)
