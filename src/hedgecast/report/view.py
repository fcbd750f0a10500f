"""What a figure is drawn from: all the rounds of a result, or those of one series."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hedgecast import hindsight
from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.engine import Target
from hedgecast.errors import SettingError
from hedgecast.hindsight.scoring import among
from hedgecast.hindsight.summary import Summary, intervals_judged, judged, judged_without
from hedgecast.messages import choices, strict
from hedgecast.report import style
from hedgecast.report.overview import Overview
from hedgecast.report.timeline import PERIODS, Axis, Periods
from hedgecast.report.trust import Trust
from hedgecast.report.wording.findings import cleaned
from hedgecast.tables.panel import Panel
from hedgecast.tracks import Track


@dataclass(frozen=True, eq=False)
class View:
    """The arrays here have a row for each selected round. Losses leave out the cells that a guard set aside."""

    whole: Overview
    series: int | None = None
    parent: "View | None" = None  # that of all series, if this is of one

    @property
    def all_series(self) -> "View":
        return self.parent or self

    def only(self, series: int) -> "View":
        return View(self.whole, series, self.all_series)

    def named(self, series: object) -> "View":
        """The view of the series with this name."""
        names = self.whole.series_names
        if str(series) not in names:
            cure = choices(str(series), names) if any(names) else "Leave it out."
            raise SettingError(f"There is no series called {str(series)!r}. {cure}")
        return self.only(names.index(str(series)))

    @cached_property
    def one_series(self) -> "View":
        """This view if it is of one series, and else that of a typical one."""
        is_one = self.series is not None or len(self.whole.series_names) == 1
        return self if is_one else self.only(self.whole.typical)

    @property
    def subject(self) -> str:
        """The name of the chosen series, if one is."""
        return "" if self.series is None else self.whole.series_names[self.series]

    @cached_property
    def rows(self) -> Ints | slice:
        return slice(None) if self.series is None else np.flatnonzero(self.panel.facts.series == self.series)

    @property
    def panel(self) -> Panel:
        return self.whole.panel

    @property
    def target(self) -> Target:
        return self.panel.target

    @property
    def axis(self) -> Axis:
        return self.whole.timeline.axis

    @cached_property
    def times(self) -> Floats:
        return self.whole.timeline.times[self.rows]

    @cached_property
    def periods(self) -> Periods:
        return Periods.of(self.times, PERIODS)

    @cached_property
    def forecasts(self) -> Floats:
        return self.panel.rounds.forecasts[self.rows]

    @cached_property
    def outcomes(self) -> Floats:
        return self.panel.rounds.outcomes[self.rows]

    @cached_property
    def ours(self) -> Floats:
        return self.whole.track.predictions[self.rows]

    @cached_property
    def mean(self) -> Floats:
        return self.whole.mean[self.rows]

    @cached_property
    def reference(self) -> Floats | None:
        """The reference's forecasts, with NaN where it has none."""
        given = self.whole.judged.reference
        return None if given is None else given[self.rows].reshape(self.ours.shape)

    @cached_property
    def middle(self) -> int:
        """The part that stands for a whole forecast: the point, or the quantile nearest the median."""
        return int(np.abs(np.array(self.target.levels or [0.5]) - 0.5).argmin())

    @cached_property
    def centres(self) -> Ints:
        """For each round, the `middle` part; for classes, the one that came true, or -1 while none has."""
        if self.target.kind == "class":
            return np.nan_to_num(self.outcomes, nan=-1).astype(np.int64)
        return np.full(self.outcomes.size, self.middle)

    @cached_property
    def _full_verdict(self) -> hindsight.Verdict:
        return self._judged(self.whole.track)

    @property
    def verdict(self) -> hindsight.Verdict:
        return self._full_verdict.cleaned

    @cached_property
    def intervals(self) -> hindsight.Verdict:
        """The verdict on the track that has our intervals."""
        track = self.whole.with_intervals
        return self._full_verdict if track is self.whole.track else self._judged(track)

    def _judged(self, track: Track) -> hindsight.Verdict:
        if self.series is None:
            return track.verdict
        rows, aside = self.rows, track.set_aside if track is self.whole.track else None
        masks = aside.among(rows) if aside else None
        rounds, codes = among(track.panel.rounds, rows), np.zeros(self.outcomes.size, int)
        return hindsight.verdict(rounds, track.panel.target, track.predictions[rows], codes, 1, masks)

    @cached_property
    def full_summary(self) -> Summary:
        """The result's summary, with the verdict on these rounds. The certificate is always the whole's."""
        overall, experts = self.whole.summary, self.panel.experts
        if self.series is None:
            return overall
        own = judged(self._full_verdict, experts) | {"quantiles": intervals_judged(self.intervals.quantiles)}
        own["set_aside"] = overall["set_aside"] | {"verdict": judged_without(self._full_verdict, experts)}
        own = strict(own)
        if (league := self.whole.track.league) and own["scored"]:
            own["league"] = league.scores(self.panel.rounds.outcomes, self.target.levels, self.rows)
        return overall | own | {"rounds": self.outcomes.size, "series": 1}

    @cached_property
    def summary(self) -> Summary:
        return cleaned(self.full_summary)

    @cached_property
    def scored(self) -> Mask:
        losses = hindsight.round_losses(self.target, self.whole.judged.outcomes[self.rows], self.ours)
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
    def counts(self) -> Floats:
        """By period, how much its rounds count."""
        return self.periods.sums(self.counted)

    @cached_property
    def scored_periods(self) -> Any:
        """The last time of each period that has scores, as it is shown."""
        return self.axis.shown(self.periods.last[self.counts > 0])

    def _filled(self, forecast: Floats) -> Floats:
        """A forecast as the verdict scores it: the mean stands in wherever it is missing."""
        filled = np.array(forecast)
        np.copyto(filled, self.mean, where=np.isnan(filled) | np.isnan(self.mean))
        return filled

    @cached_property
    def _coloured(self) -> dict[int, Floats]:
        return {i: self._expert(i) for i in self.colours}

    def _expert(self, position: int) -> Floats:
        return self._filled(self.whole.judged.forecasts[self.rows, :, position])

    def lines(
        self, x: Any, line: Callable[[Floats], Floats], experts: Iterable[int] | None = None
    ) -> list[style.Trace]:
        """What `line` makes of each forecast: the experts' with a colour, any reference, the mean and ours."""
        given = self._coloured if experts is None else {i: self._expert(i) for i in experts}
        traces = [
            style.line(self.whole.legend[i], x, line(forecast), self.colours.get(i, style.OTHERS))
            for i, forecast in given.items()
        ]
        if self.reference is not None:
            traces.append(style.reference(x, line(self._filled(self.reference))))
        return [*traces, style.plain(x, line(self.mean)), style.ours(x, line(self.ours))]

    @cached_property
    def running_losses(self) -> list[style.Trace]:
        """The `lines` of the mean loss up to the end of each period that has scores."""

        def so_far(forecast: Floats) -> Floats:
            sums = self.periods.sums(self.losses(forecast))
            return style.ratio(sums.cumsum(), self.counts.cumsum())[self.counts > 0]

        return self.lines(self.scored_periods, so_far)

    def trust_by(self, periods: Ints, some: Ints | slice = slice(None)) -> Trust:
        """The weights of these rounds, or of `some` of them, summed by each one's period."""
        rows = np.arange(self.outcomes.size) if isinstance(self.rows, slice) else self.rows
        return Trust.of(self.whole.track, rows[some], periods, self.centres[some])

    @cached_property
    def trust(self) -> Trust:
        return self.trust_by(self.periods.of_round)

    @cached_property
    def next_weights(self) -> Floats:
        """The weights (N,) after all known outcomes: of the chosen series, or the mean of the ongoing ones."""
        chosen = self.whole.ongoing[self.panel.facts.series] if self.series is None else self.rows
        streams = self.whole.next_weights[np.flatnonzero(np.bincount(self.panel.rounds.stream[chosen]))]
        live = streams[streams.any(-1)]
        return live.sum(0) / max(len(live), 1)

    @cached_property
    def colours(self) -> dict[int, str]:
        """The experts who have a colour: the best one, the next round's favourite, and the most trusted."""
        if self.parent:
            return self.parent.colours
        return self.trust.colours([self.verdict.best_expert, int(self.next_weights.argmax())])
