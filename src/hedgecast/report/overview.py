"""What holds for a whole result, whichever of its series a figure is of."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from hedgecast import hindsight
from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.engine import Rounds
from hedgecast.hindsight.summary import Summary
from hedgecast.report.style import NAME, change, shortened
from hedgecast.report.timeline import Timeline
from hedgecast.tables.panel import Panel
from hedgecast.tables.values.codes import firsts
from hedgecast.tracks import INTERVALS, LEARNED, Track, Tracks, main, weights_in_ends


@dataclass(frozen=True, eq=False)
class Overview:
    """The arrays here have a row for each round of the main track, or for each series."""

    tracks: Tracks
    summary: Summary
    source: str  # what the input is called

    @property
    def track(self) -> Track:
        return main(self.tracks)

    @property
    def with_intervals(self) -> Track:
        """The track that has our intervals, if any has."""
        return self.tracks.get(LEARNED) or self.tracks.get(INTERVALS) or self.track

    @property
    def panel(self) -> Panel:
        return self.track.panel

    @cached_property
    def judged(self) -> Rounds:
        """The rounds as losses are worked out from them: without the cells that a guard set aside."""
        verdict, aside = self.track.verdict, self.track.set_aside
        return (
            aside.removed_from(self.panel.rounds)
            if aside and verdict.cleaned is not verdict
            else self.panel.rounds
        )

    @cached_property
    def mean(self) -> Floats:
        return hindsight.plain_mean(self.judged, self.panel.target)

    @cached_property
    def binary(self) -> bool:
        """Whether the forecasts are probabilities of an event."""
        y, x = self.panel.rounds.outcomes, self.panel.rounds.forecasts
        known = y[~np.isnan(y)]
        if self.panel.target.kind != "point" or not known.size or not ((known == 0) | (known == 1)).all():
            return False
        return bool(np.fmin.reduce(x, None) >= 0 and np.fmax.reduce(x, None) <= 1)

    @property
    def probabilities(self) -> bool:
        return self.binary or self.panel.target.kind == "class"

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.panel)

    @cached_property
    def next_weights(self) -> Floats:
        """The weights (streams, K, N) after all known outcomes."""
        return np.nan_to_num(self.track.run.next_weights())

    @cached_property
    def weights_in_ends(self) -> Floats | None:
        """For each round, the mean weight in our intervals' ends of each expert, and last of the learned widths."""
        if INTERVALS not in self.tracks or LEARNED not in self.tracks:
            return None
        levels, weights, _ = weights_in_ends(self.tracks)
        return np.nan_to_num(weights).mean(1) if levels else None

    @cached_property
    def legend(self) -> list[str]:
        """The experts' names, short enough for a legend."""
        return shortened(self.panel.experts, NAME)

    @cached_property
    def series_names(self) -> list[str]:
        return self.panel.keys["series"].gather(firsts(self.panel.facts.series)).cast(pl.String).to_list()

    @cached_property
    def ongoing(self) -> Mask:
        """By series, whether it is still forecast: its next origin was not yet due at the latest of all."""
        forecast = ~np.isnan(np.fmax.reduce(self.track.predictions, 1))
        series, issued = self.panel.facts.series[forecast], self.timeline.issued[forecast]
        last = np.full(len(self.series_names), -np.inf)
        np.maximum.at(last, series, issued)
        behind, at = (last < last.max())[series], pl.col("at")
        rounds = pl.DataFrame({"series": series[behind], "at": issued[behind]})
        ended = rounds.group_by("series").agg(
            due=at.max() + ((at.max() - at.min()) / (at.n_unique() - 1)).fill_nan(0)
        )
        ongoing = np.ones(last.size, bool)
        ongoing[ended.filter(pl.col("due") <= last.max())["series"].to_numpy()] = False
        return ongoing

    @cached_property
    def changes(self) -> Floats:
        """By series, our loss as a share above the verdict's rival's; NaN where that means nothing."""
        verdict = self.track.verdict.cleaned
        series = (verdict.with_reference or verdict.with_mean).series
        changes = change(series.combined, series.rival)
        changes[(series.rival == 0) & (series.combined > 0)] = np.inf
        return np.pad(changes, (0, len(self.series_names) - changes.size), constant_values=np.nan)

    @cached_property
    def ranked(self) -> Ints:
        """The series that have a change, best first."""
        return best_first(self.changes)

    @cached_property
    def typical(self) -> int:
        """The series that stands for all where a chart can show only one: the middle one of those not short."""
        rounds = np.bincount(self.panel.facts.series)
        long = self.ranked[2 * rounds[self.ranked] >= np.median(rounds)]
        return int(long[long.size // 2]) if long.size else 0


def best_first(changes: Floats) -> Ints:
    """The positions of the changes that are not NaN, lowest first."""
    return changes.argsort(kind="stable")[: np.count_nonzero(~np.isnan(changes))]
