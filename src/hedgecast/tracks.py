"""A result is made of tracks. Each is one set of forecasts, with its certificate and its scores.

A job keeps its tracks in a dict by name. A table has FORECAST, and INTERVALS around its points if there
are any. A hub has a track for each target and output type. The first track is the main one.
"""

from dataclasses import dataclass
from functools import cached_property

from hedgecast import hindsight
from hedgecast.compiled import Floats
from hedgecast.engine import Audit, Certificate, Promise, Run, Target, play
from hedgecast.rules import Rule
from hedgecast.tables.panel import Panel

FORECAST, INTERVALS = "forecast", "intervals"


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

    @cached_property
    def totals(self) -> Totals:
        panel = self.panel
        scores = self.record or hindsight.score(
            panel.rounds, panel.target, self.predictions, panel.facts.series, self.threads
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
        panel, issued = self.panel, self.run.predictions if self.promise else None
        return play(
            panel.rounds, panel.target, self.rule, self.prior, True, self.threads, None, issued, self.promise
        )


Tracks = dict[str, Track]


def main(tracks: Tracks) -> Track:
    """The track that the summary, the weights and the report are mostly about."""
    return next(iter(tracks.values()))
