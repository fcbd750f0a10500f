"""What the figures are drawn from: a result's rounds, or those of one series."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hedgecast import hindsight
from hedgecast.compiled import Floats, Ints
from hedgecast.engine import Target
from hedgecast.errors import SettingError
from hedgecast.messages import choices
from hedgecast.report.style import NAMED, OTHERS, PALETTE
from hedgecast.report.timeline import Axis, Periods
from hedgecast.tables.panel import Panel
from hedgecast.tables.values import clock
from hedgecast.tables.values.codes import firsts
from hedgecast.tracks import INTERVALS, Track, Tracks, main

PERIODS = 240
CELLS = 1 << 20  # weights that are summed at once
MOST_SERIES = 5  # beyond this, the page shows the best, a typical and the worst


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
    summary: dict[str, Any]
    series: int | None = None
    parent: "Record | None" = None

    def only(self, series: int) -> "Record":
        return replace(self, series=series, parent=self.whole)

    @property
    def whole(self) -> "Record":
        return self.parent or self

    @property
    def track(self) -> Track:
        return main(self.tracks)

    @property
    def quantiles(self) -> Track:
        """The track that has our intervals, if any has."""
        return self.tracks.get(INTERVALS, self.track)

    @property
    def panel(self) -> Panel:
        return self.track.panel

    @property
    def target(self) -> Target:
        return self.panel.target

    @cached_property
    def rows(self) -> Ints | slice:
        return slice(None) if self.series is None else np.flatnonzero(self.panel.facts.series == self.series)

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
        return hindsight.baselines(self.panel.rounds, self.target)[0]

    def expert(self, position: int) -> Floats:
        """An expert's forecasts as the verdict scores them: the mean stands in while it sleeps."""
        given = self.forecasts[:, :, position]
        return np.where(np.isnan(given), self.mean, given)

    @cached_property
    def scored(self) -> NDArray[np.bool_]:
        return ~np.isnan(hindsight.round_losses(self.target, self.outcomes, self.ours))

    def losses(self, forecast: Floats) -> Floats:
        """Each round's loss: NaN if the round is not scored, and infinite outside the loss's domain."""
        losses = hindsight.round_losses(self.target, self.outcomes, forecast)
        return np.where(self.scored, np.where(np.isnan(losses), np.inf, losses), np.nan)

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
    def periods(self) -> Periods:
        return Periods.of(self.times, PERIODS)

    def weights(self, rows: Ints) -> tuple[Floats, Any]:
        """The weights (M, N) of some of these rounds, averaged over parts, and who was awake."""
        weights = self._explained(rows)[0]
        parts = np.maximum((~np.isnan(self.ours[rows])).sum(1), 1)
        return weights.sum(1) / parts[:, None], ~np.isnan(self.forecasts[rows]).all(1)

    def _explained(self, rows: Ints) -> tuple[Floats, Floats]:
        run, among = self.track.explained, rows if isinstance(self.rows, slice) else self.rows[rows]
        assert run.weights is not None and run.offsets is not None
        weights = run.weights[among]
        weights[np.isnan(self.ours[rows])] = 0.0
        return weights, run.offsets[among]

    @cached_property
    def trust(self) -> Trust:
        size, (_, parts, experts) = self.periods.size, self.forecasts.shape
        (rounds, centred, offsets), (weights, awake, shares) = (
            np.zeros((3, size)),
            np.zeros((3, size, experts)),
        )
        for period, among in enumerate(self.periods.rows()):
            for rows in np.array_split(among, 1 + among.size * parts * experts // CELLS):
                given, present = self.weights(rows)
                rounds[period] += present.any(1).sum()
                weights[period] += given.sum(0)
                awake[period] += present.sum(0)
                rows = rows[~np.isnan(self.centre(self.ours[rows], rows))]
                each, offset = (self.centre(part, rows) for part in self._explained(rows))
                centred[period] += rows.size
                shares[period] += np.nansum(each * self.centre(self.forecasts[rows], rows), 0)
                offsets[period] += offset.sum()
        return Trust(rounds, weights, awake, shares, centred, offsets)

    @cached_property
    def next_weights(self) -> Floats:
        """The weights (N,) after all known outcomes, averaged over streams and parts."""
        if self.parent is None:
            streams = self._next_by_stream
        else:
            streams = self.parent._next_by_stream[np.unique(self.panel.rounds.stream[self.rows])]
        live = streams[streams.any(-1)]
        return live.sum(0) / max(len(live), 1)

    @cached_property
    def _next_by_stream(self) -> Floats:
        return np.nan_to_num(self.track.explained.next_weights())

    @cached_property
    def colours(self) -> dict[int, str]:
        """The experts who have a colour: the best one, the next round's favourite, and the most trusted."""
        if self.parent:
            return self.parent.colours
        order = np.argsort(-np.abs(self.trust.weights).sum(0), kind="stable").tolist()
        if len(order) > NAMED + 1:
            first = [self.track.verdict.best_expert, int(self.next_weights.argmax())]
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
        """By series, our loss as a share above the plain mean's; NaN where that means nothing."""
        series = self.track.verdict.series
        return change(series.combined, series.rival)

    @cached_property
    def featured(self) -> list[tuple[str, "Record"]]:
        """The series that the page shows one by one, each with its label."""
        names = self.series_names
        if len(names) == 1:
            return [("", self)]
        rounds = self.track.verdict.series.rounds
        # A series of a few rounds would come first or last by luck alone.
        fit = np.flatnonzero(~np.isnan(self.changes) & (2 * rounds >= np.median(rounds)))
        if len(names) <= MOST_SERIES or fit.size < 3:
            return [(name, self.only(code)) for code, name in enumerate(names[:MOST_SERIES])]
        ranked = fit[self.changes[fit].argsort(kind="stable")].tolist()
        chosen = {"Typical": ranked[len(ranked) // 2], "Best": ranked[0], "Worst": ranked[-1]}
        return [(f"{role}: {names[code]}", self.only(code)) for role, code in chosen.items()]


def ratio(above: NDArray[Any], below: NDArray[Any]) -> Floats:
    """A quotient, or NaN where it is not finite."""
    with np.errstate(all="ignore"):
        quotient = above / below
    return np.where(np.isfinite(quotient), quotient, np.nan)


def change(loss: Floats, base: Floats) -> Floats:
    """Losses as shares above a base, where that is positive and finite."""
    return ratio(loss, np.where((base > 0) & (base < np.inf), base, np.nan)) - 1
