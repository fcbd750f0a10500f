"""A result is made of tracks. Each is one set of forecasts, with its certificate and its scores.

A job keeps its tracks in a dict by name. A table has FORECAST. Around its points it may have INTERVALS, which
combines the experts' own, and LEARNED, which is then what is issued. A hub has a track for each target and
output type. The first track is the main one.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from hedgecast import hindsight
from hedgecast.compiled import Floats
from hedgecast.engine import Audit, Certificate, Promise, Run, Target, play
from hedgecast.hindsight.guarded import Guarded
from hedgecast.hindsight.league import League
from hedgecast.hindsight.scoring import crossings
from hedgecast.rules import Rule
from hedgecast.rules.intervals.columns import POINT, THEIRS
from hedgecast.tables.panel import Panel

FORECAST, INTERVALS, LEARNED = "forecast", "intervals", "widths"
LARGE_COUNT = 10


@dataclass(frozen=True, eq=False)
class Totals:
    """All that a summary needs of a track. Those of separate pools add up."""

    target: Target
    certificate: Certificate
    scores: hindsight.Scores
    promise: Audit | None = None

    def __add__(self, other: "Totals") -> "Totals":
        promise = self.promise + other.promise if self.promise and other.promise else None
        return Totals(self.target, self.certificate + other.certificate, self.scores + other.scores, promise)


@dataclass(frozen=True, eq=False)
class Track:
    """A panel, and what a rule made of it."""

    panel: Panel
    rule: Rule
    run: Run
    predictions: Floats  # (T, K), as issued
    prior: list[float] | None = None
    threads: int | None = None
    record: hindsight.Scores | None = None  # the scores of a state file's whole history, if there is one
    promise: Promise | None = None
    asked_for: bool = False  # whether --level asked for it, which adds to the table of weights
    superseded: bool = False  # Learned intervals are issued in its place, so it needs no verdict.
    league: League | None = None  # for a hub's quantiles, the models that it is ranked among

    @property
    def set_aside(self) -> Guarded | None:
        """None if the rule has no guard."""
        masks = self.run.set_aside
        return None if masks is None else Guarded(masks.forecasts, masks.outcomes, self.promise is not None)

    @property
    def wild(self) -> Guarded | None:
        """The cells set aside that may be errors. Among sparse counts, a small number is no accident."""
        masks, rounds = self.set_aside, self.panel.rounds
        if masks is None or not (rows := masks.rows).size:
            return masks
        known = rounds.outcomes[~np.isnan(rounds.outcomes)]
        if self.panel.target.kind == "class" or not (known == 0).any() or (known % 1).any():
            return masks
        forecasts, outcomes = masks.forecasts.copy(), masks.outcomes.copy()
        x, y = rounds.forecasts[rows], rounds.outcomes[rows]
        forecasts[rows] &= ((x < 0) | (x >= LARGE_COUNT)).any(axis=1)
        outcomes[rows] &= (y < 0) | (y >= LARGE_COUNT)
        return masks._replace(forecasts=forecasts, outcomes=outcomes)

    @cached_property
    def totals(self) -> Totals:
        panel = self.panel
        given = panel.rounds, panel.target, self.predictions
        scores = self.record or (
            crossings(*given)
            if self.superseded
            else hindsight.score(*given, panel.facts.series, self.threads, self.set_aside)
        )
        return Totals(panel.target, self.run.certificate, scores, self.run.promise)

    @cached_property
    def verdict(self) -> hindsight.Verdict:
        return hindsight.finish(self.totals.scores, self.panel.target, None if self.record else self.mix_loss)

    def mix_loss(self, weights: Floats) -> float:
        """The summed loss of a fixed mix of the experts, on the rounds that were scored."""
        panel = self.panel
        return hindsight.mix_loss(panel.rounds, panel.target, self.predictions, weights, self.threads)

    @cached_property
    def explained(self) -> Run:
        """The run with its weights, played again unless they were kept: they are as large as the input."""
        if self.run.weights is not None:
            return self.run
        issued = self.run.predictions if self.promise else None
        again = partial(play, self.run.rounds, self.panel.target, self.rule, self.prior, threads=self.threads)
        return again(keep_weights=True, issued=issued, promise=self.promise)


Tracks = dict[str, Track]


def ends(tracks: Tracks) -> dict[str, Floats]:
    """The ends of our intervals in increasing order, by suffix. A learned end replaces that of the experts."""
    found: dict[tuple[float, str], tuple[str, Floats]] = {}
    for track in (tracks[name] for name in (INTERVALS, LEARNED) if name in tracks):
        bands = track.panel.facts.bands
        assert bands is not None
        for level, suffix, end in zip(bands.levels, bands.suffixes, track.predictions.T, strict=True):
            spelling = found.get((level, suffix[0]), (suffix,))[0]
            found[level, suffix[0]] = spelling, end
    return dict(found[key] for key in sorted(found))


def weights_in_ends(tracks: Tracks) -> tuple[tuple[float, ...], Floats, Floats]:
    """The levels of the ends that are both given and learned, and the weights there: by round, and next.

    The last axis has the experts, and then the widths that were learned.
    """
    theirs, ours = tracks[INTERVALS].explained, tracks[LEARNED].explained
    given, learned = theirs.learner.target.levels, ours.learner.target.levels
    levels = tuple(level for level in learned if level in given)

    def joined(of_experts: Any, of_columns: Any) -> Floats:
        shares = of_columns[:, [learned.index(level) for level in levels], :, None]
        experts = shares[:, :, THEIRS] * np.nan_to_num(
            of_experts[:, [given.index(level) for level in levels]]
        )
        return np.concatenate([experts, shares[:, :, POINT]], axis=2)

    return levels, joined(theirs.weights, ours.weights), joined(theirs.next_weights(), ours.next_weights())


def main(tracks: Tracks) -> Track:
    """The track that the summary, the weights and the report are mostly about."""
    return next(iter(tracks.values()))
