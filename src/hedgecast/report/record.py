"""What the figures are drawn from: a result's rounds, or those of one series."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgecast import hindsight
from hedgecast.compiled import Floats, Ints
from hedgecast.engine import Rounds, Target
from hedgecast.errors import SettingError
from hedgecast.hindsight.scoring import among, without
from hedgecast.hindsight.summary import intervals_judged, judged, judged_without
from hedgecast.messages import choices, strict
from hedgecast.report import style
from hedgecast.report.style import NAME, NAMED, OTHERS, PALETTE, shortened
from hedgecast.report.timeline import Axis, Periods
from hedgecast.report.wording.findings import cleaned
from hedgecast.tables.panel import Panel
from hedgecast.tables.timing.steps import Steps
from hedgecast.tables.values import clock
from hedgecast.tables.values.codes import firsts
from hedgecast.tracks import INTERVALS, LEARNED, Track, Tracks, main

PERIODS = 240
CELLS = 1 << 20  # weights that are summed at once


class Trust(NamedTuple):
    """Sums by period, over the rounds that have a forecast."""

    rounds: Floats  # (P,)
    weights: Floats  # (P, N)
    awake: Floats  # (P, N)
    shares: Floats  # (P, N), weight times forecast
    centred: Floats  # (P,), the rounds that `shares` is summed over
    offsets: Floats  # (P,)


@dataclass(frozen=True, eq=False)
class Record:
    """The arrays here have a row per round: of the whole result, or of the series that `only` chose."""

    tracks: Tracks
    overall: dict[str, Any]  # the summary of the whole result
    source: str = ""  # what the input is called
    series: int | None = None
    parent: "Record | None" = None
    cleans: bool = True  # whether losses leave out the cells that a guard set aside

    def only(self, series: int) -> "Record":
        return replace(self, series=series, parent=self.whole)

    @property
    def subject(self) -> str:
        """The name of the chosen series, if one is."""
        return "" if self.series is None else self.whole.series_names[self.series]

    @cached_property
    def uncleaned(self) -> "Record":
        """The same rounds with every cell counted, as the guarantees count them."""
        if self.judged is self.panel.rounds:
            return self
        return replace(self, cleans=False, parent=self.parent and self.parent.uncleaned)

    @cached_property
    def judged(self) -> Rounds:
        """The whole result's rounds as losses are worked out from them."""
        if self.parent:
            return self.parent.judged
        aside, rest = self.track.run.set_aside, self.track.verdict.rest
        return (
            without(self.panel.rounds, aside)
            if self.cleans and aside and rest and rest.scored
            else self.panel.rounds
        )

    @cached_property
    def _verdict(self) -> hindsight.Verdict:
        return self._judged(self.track)

    @property
    def verdict(self) -> hindsight.Verdict:
        rest = self._verdict.rest
        return rest if self.cleans and rest and rest.scored else self._verdict

    @cached_property
    def intervals(self) -> hindsight.Verdict:
        """The verdict on the track that has our intervals."""
        return self._judged(self.quantiles) if self.quantiles is not self.track else self._verdict

    def _judged(self, track: Track) -> hindsight.Verdict:
        if self.series is None:
            return track.verdict
        rounds, aside = among(track.panel.rounds, self.rows), track.run.set_aside
        masks = (
            (aside.forecasts[self.rows], aside.outcomes[self.rows]) if aside and track is self.track else None
        )
        codes = np.zeros(self.outcomes.size, int)
        return hindsight.verdict(rounds, track.panel.target, track.predictions[self.rows], codes, 1, masks)

    @cached_property
    def full_summary(self) -> dict[str, Any]:
        """The result's summary, with the verdict on these rounds. The certificate is always the whole's."""
        if self.series is None:
            return self.overall
        verdict, experts = self._verdict, self.panel.experts
        own = judged(verdict, experts) | {"quantiles": intervals_judged(self.intervals)}
        own["set_aside"] = self.overall["set_aside"] | {"verdict": judged_without(verdict, experts)}
        return self.overall | strict(own) | {"rounds": self.outcomes.size, "series": 1}

    @cached_property
    def summary(self) -> dict[str, Any]:
        return cleaned(self.full_summary) if self.cleans else self.full_summary

    @property
    def whole(self) -> "Record":
        return self.parent or self

    @property
    def track(self) -> Track:
        return main(self.tracks)

    @property
    def quantiles(self) -> Track:
        """The track that has our intervals, if any has."""
        return self.tracks.get(LEARNED) or self.tracks.get(INTERVALS) or self.track

    @property
    def panel(self) -> Panel:
        return self.track.panel

    @property
    def target(self) -> Target:
        return self.panel.target

    @cached_property
    def rows(self) -> Ints | slice:
        return slice(None) if self.series is None else np.flatnonzero(self.panel.facts.series == self.series)

    def of(self, column: pl.Series) -> pl.Series:
        """These rounds' part of a column of the whole result."""
        return column[self.rows]

    @cached_property
    def forecasts(self) -> Floats:
        return self.panel.rounds.forecasts[self.rows]

    @cached_property
    def outcomes(self) -> Floats:
        return self.panel.rounds.outcomes[self.rows]

    @cached_property
    def ours(self) -> Floats:
        return self.track.predictions[self.rows]

    @cached_property
    def mean(self) -> Floats:
        if self.parent:
            return self.parent.mean[self.rows]
        return hindsight.baselines(self.judged, self.target)[0]

    @cached_property
    def reference(self) -> Floats | None:
        """The reference's forecasts, with NaN where it has none."""
        given = self.judged.reference
        return None if given is None else given[self.rows].reshape(self.ours.shape)

    def standing_in(self, forecast: Floats) -> Floats:
        """A forecast as the verdict scores it: the mean stands in wherever it is missing."""
        return np.where(np.isnan(forecast) | np.isnan(self.mean), self.mean, forecast)

    def expert(self, position: int) -> Floats:
        given = self.judged.forecasts[self.rows, :, position]
        return np.where(np.isnan(given), self.mean, given)

    @cached_property
    def scored(self) -> NDArray[np.bool_]:
        losses = hindsight.round_losses(self.target, self.judged.outcomes[self.rows], self.ours)
        return ~np.isnan(losses) & ~np.isnan(np.fmax.reduce(self.mean, axis=1))

    @cached_property
    def counted(self) -> Floats:
        """How much each round counts: its sample weight, or 1, and 0 if it is not scored."""
        weight = self.panel.rounds.weight
        return np.where(self.scored, 1.0 if weight is None else weight[self.rows], 0.0)

    def losses(self, forecast: Floats) -> Floats:
        """Each round's loss times how much it counts. It is infinite outside the loss's domain."""
        losses = np.fmin(hindsight.round_losses(self.target, self.outcomes, forecast), np.inf)
        return np.where(self.counted > 0, losses, 0.0) * self.counted

    @cached_property
    def middle(self) -> int:
        """The part that stands for a whole forecast: the point, or the quantile nearest the median."""
        return int(np.abs(np.array(self.target.levels or [0.5]) - 0.5).argmin())

    def centre(self, forecast: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """The middle part of the forecasts (T, K, ...) of `rows`; for classes, the part that came true."""
        if self.target.kind != "class":
            return forecast[:, self.middle]
        outcomes = self.outcomes[rows]
        chosen = forecast[np.arange(outcomes.size), np.nan_to_num(outcomes).astype(int)]
        chosen[np.isnan(outcomes)] = np.nan
        return chosen

    @cached_property
    def binary(self) -> bool:
        """Whether the forecasts are probabilities of an event."""
        if self.parent:
            return self.parent.binary
        known = self.outcomes[~np.isnan(self.outcomes)]
        if self.target.kind != "point" or not known.size or not ((known == 0) | (known == 1)).all():
            return False
        return bool(np.fmin.reduce(self.forecasts, None) >= 0 and np.fmax.reduce(self.forecasts, None) <= 1)

    @cached_property
    def axis(self) -> Axis:
        if self.parent:
            return self.parent.axis
        times, name = self.panel.keys["time"], self.panel.facts.roles.time
        if not times.dtype.is_temporal():
            return Axis(
                f"Time ({name})" if name and name.lower() != "time" else "Time" if name else "Round", False
            )
        zone = f" ({clock.zone(times)})" if clock.zone(times) else ""
        return Axis("Date" if times.dtype == pl.Date else f"Date and time{zone}", True)

    @cached_property
    def times(self) -> Floats:
        if self.parent:
            return self.parent.times[self.rows]
        return Axis.numbers(self.panel.keys["time"]) + (not self.panel.facts.roles.time)

    @cached_property
    def issued(self) -> Floats:
        """When each round was forecast. Where the table names no origins, each time has one of its own."""
        if self.parent:
            return self.parent.issued[self.rows]
        if not self.panel.facts.roles.origin:
            return self.times
        origins = Axis.numbers(self.panel.keys["origin"])
        return np.where(np.isnan(origins), self.times, origins)

    @cached_property
    def periods(self) -> Periods:
        return Periods.of(self.times, PERIODS)

    @cached_property
    def scored_periods(self) -> Floats:
        """The last time of each period that has scores."""
        return self.periods.last[self.periods.sums(self.counted) > 0]

    def lines(
        self, x: Any, line: Callable[[Floats], Floats], experts: Iterable[int] | None = None
    ) -> list[style.Trace]:
        """What `line` makes of each forecast: the experts' with a colour, any reference, the mean and ours."""
        traces = [
            style.line(self.names[i], x, line(self.expert(i)), self.colours.get(i, OTHERS))
            for i in (self.colours if experts is None else experts)
        ]
        if self.reference is not None:
            traces.append(style.reference(x, line(self.standing_in(self.reference))))
        return [*traces, style.plain(x, line(self.mean)), style.ours(x, line(self.ours))]

    @cached_property
    def running_losses(self) -> list[style.Trace]:
        """The `lines` of the mean loss up to the end of each period that has scores."""
        counted = self.periods.sums(self.counted)

        def so_far(forecast: Floats) -> Floats:
            return ratio(self.periods.sums(self.losses(forecast)).cumsum(), counted.cumsum())[counted > 0]

        return self.lines(self.axis.shown(self.scored_periods), so_far)

    def weights(self, rows: Ints) -> tuple[Floats, Any]:
        """The weights (M, N) of some of these rounds, averaged over parts, and who was awake."""
        parts = np.maximum((~np.isnan(self.ours[rows])).sum(1), 1)
        return self._explained(rows)[0].sum(1) / parts[:, None], ~np.isnan(self.forecasts[rows]).all(1)

    def _explained(self, rows: Ints) -> tuple[Floats, Floats]:
        run, among = self.track.explained, rows if isinstance(self.rows, slice) else self.rows[rows]
        assert run.weights is not None and run.offsets is not None
        weights = run.weights[among]
        weights[np.isnan(self.ours[rows])] = 0.0
        return weights, run.offsets[among]

    @cached_property
    def trust(self) -> Trust:
        return self.trust_by(self.periods)

    def trust_by(self, periods: Periods) -> Trust:
        experts = self.forecasts.shape[2]
        sums = Trust(*(np.zeros((periods.size, *shape)) for shape in [(), *[(experts,)] * 3, (), ()]))
        for rows, period, starts in periods.batches(1 + CELLS // self.forecasts[0].size):
            given, awake = self.weights(rows)
            centred = ~np.isnan(self.centre(self.ours[rows], rows))
            each, offset = (self.centre(part, rows) for part in self._explained(rows))
            shares = np.where(awake & centred[:, None], each * self.centre(self.forecasts[rows], rows), 0.0)
            shares[np.isnan(shares)] = 0.0
            values = awake.any(1), given, awake, shares, centred, np.where(centred, offset, 0.0)
            for total, value in zip(sums, values, strict=True):
                total[period] += np.add.reduceat(value, starts, dtype=float)
        return sums

    @cached_property
    def ongoing(self) -> NDArray[np.bool_]:
        """By series, whether it is still forecast: its next origin was not yet due at the latest of all."""
        series, size = self.panel.facts.series, len(self.series_names)
        if size == 1:
            return np.ones(1, bool)
        rounds = pl.DataFrame({"series": series, "at": self.issued}).filter(
            ~np.isnan(np.fmax.reduce(self.ours, 1))
        )
        at, latest = pl.col("at"), rounds["at"].max()
        behind = rounds.filter(at.max().over("series") < latest).group_by("series")
        ended = behind.agg(due=at.max() + ((at.max() - at.min()) / (at.n_unique() - 1)).fill_nan(0))
        ongoing = np.ones(size, bool)
        ongoing[ended.filter(pl.col("due") <= latest)["series"]] = False
        return ongoing

    @cached_property
    def next_weights(self) -> Floats:
        """The weights (N,) after all known outcomes: of the chosen series, or the mean of the ongoing ones."""
        chosen = self.ongoing[self.panel.facts.series] if self.series is None else self.rows
        streams = self.whole._next_by_stream[np.flatnonzero(np.bincount(self.panel.rounds.stream[chosen]))]
        live = streams[streams.any(-1)]
        return live.sum(0) / max(len(live), 1)

    @cached_property
    def _next_by_stream(self) -> Floats:
        return np.nan_to_num(self.track.explained.next_weights())

    @cached_property
    def horizons(self) -> pl.Series | None:
        """For the whole result, how many steps ahead each round was forecast, if the table tells."""
        panel = self.panel
        if panel.by == "horizon" and panel.keys["group"].dtype.is_numeric():
            return panel.keys["group"]
        return Steps.of(panel.facts).horizons(panel.keys["origin"]) if panel.facts.roles.origin else None

    @cached_property
    def names(self) -> list[str]:
        """The experts' names, short enough for a legend."""
        return self.parent.names if self.parent else shortened(self.panel.experts, NAME)

    @cached_property
    def colours(self) -> dict[int, str]:
        """The experts who have a colour: the best one, the next round's favourite, and the most trusted."""
        if self.parent:
            return self.parent.colours
        order = np.argsort(-np.abs(self.trust.weights).sum(0), kind="stable").tolist()
        if len(order) > NAMED + 1:
            first = [self.verdict.best_expert, int(self.next_weights.argmax())]
            named = [expert for expert in dict.fromkeys(first + order) if expert is not None][:NAMED]
            order = [expert for expert in order if expert in named]
        return dict(zip(order, (*PALETTE, OTHERS), strict=False))

    @cached_property
    def series_names(self) -> list[str]:
        return self.panel.keys["series"].gather(firsts(self.panel.facts.series)).cast(pl.String).to_list()

    def named(self, series: object) -> "Record":
        """The record of the series with this name."""
        if str(series) not in self.series_names:
            cure = choices(str(series), self.series_names) if any(self.series_names) else "Leave it out."
            raise SettingError(f"There is no series called {str(series)!r}. {cure}")
        return self.only(self.series_names.index(str(series)))

    @cached_property
    def changes(self) -> Floats:
        """By series, our loss as a share above the verdict's rival's; NaN where that means nothing."""
        series = (self.verdict.with_reference or self.verdict.with_mean).series
        changes = change(series.combined, series.rival)
        changes[(series.rival == 0) & (series.combined > 0)] = np.inf
        return np.pad(changes, (0, len(self.series_names) - changes.size), constant_values=np.nan)

    @cached_property
    def ranked(self) -> Ints:
        """The series that have a change, best first."""
        return self.changes.argsort(kind="stable")[: np.count_nonzero(~np.isnan(self.changes))]

    @cached_property
    def typical(self) -> "Record":
        """The series that stands for all where a chart can show only one: the middle one of those not short."""
        if self.series is not None or len(self.series_names) == 1:
            return self
        rounds = np.bincount(self.panel.facts.series)
        long = self.ranked[2 * rounds[self.ranked] >= np.median(rounds)]
        return self.only(int(long[long.size // 2]) if long.size else 0)


def ratio(above: NDArray[Any], below: NDArray[Any]) -> Floats:
    """A quotient, or NaN where it is not finite."""
    with np.errstate(all="ignore"):
        quotient = above / below
    return np.where(np.isfinite(quotient), quotient, np.nan)


def change(loss: Floats, base: Floats) -> Floats:
    """Losses as shares above a base, where that is positive and finite."""
    return ratio(loss, np.where((base > 0) & (base < np.inf), base, np.nan)) - 1
