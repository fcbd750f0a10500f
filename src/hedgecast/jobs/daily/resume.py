"""Carry the learner on from its checkpoint, or rebuild it from the facts."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from hedgecast import hindsight
from hedgecast.compiled import Floats, Ints
from hedgecast.engine import Learner, Rounds, Run, Target, play, schedule
from hedgecast.engine.driver import Progress, chunks
from hedgecast.engine.play import check
from hedgecast.engine.step import FORECAST, LEARN
from hedgecast.jobs.learning import Played
from hedgecast.ledger import checkpoint
from hedgecast.ledger.checkpoint import Checkpoint
from hedgecast.ledger.history import History
from hedgecast.ledger.intake import Intake
from hedgecast.ledger.store import Ledger
from hedgecast.rules import Rule
from hedgecast.tables.values.codes import Mask


@dataclass(frozen=True, eq=False)
class Tracked(Played):
    """Some rounds, with the verdict on the whole track record."""

    scores: hindsight.Scores | None = None

    @cached_property
    def verdict(self) -> hindsight.Verdict:
        assert self.scores is not None
        return hindsight.finish(self.scores, self.panel.target)


class Resumption:
    """One run's learning. With a checkpoint it reads only the rounds that the run is about; else all.

    The learner that is kept stops at each pool's latest origin, and has had the latest version of every
    outcome. `play` is called for the forecasts, and again for their intervals.
    """

    def __init__(self, ledger: Ledger, intake: Intake, kept: Checkpoint | None) -> None:
        self.ledger, self.intake = ledger, intake
        held = np.setdiff1d(np.union1d(kept.waiting, intake.settled), intake.new) if kept else intake.new[:0]
        notes = checkpoint.load_notes(ledger, held)
        self.kept = kept = None if notes is None else kept
        self.history = history = History.of(ledger, np.union1d(held, intake.given) if kept else None)
        self.new, self.held, self.notes = history.among(intake.new), history.among(held), notes
        self.forecast = self.new if kept else np.ones(len(history.ids), bool)
        settled = history.keys["y"].is_not_null().to_numpy() & (self.forecast | self.held)
        self.learned, self.waiting = settled & history.reached, settled & ~history.reached
        self.scored = settled & ~history.among(kept.waiting) if kept else settled
        self.memories: list[Floats] = []
        self.noted: list[Floats] = []
        self.scores: list[hindsight.Scores] = []

    def play(
        self,
        rounds: Rounds,
        target: Target,
        rule: Rule,
        prior: list[float] | None,
        keep_weights: bool,
        threads: int | None,
        progress: Progress,
    ) -> Run:
        check(rounds, target)
        track, history = len(self.memories), self.history
        learner = Learner(rule, target, rounds.forecasts.shape[2], rounds.pool, prior)
        sheet = learner.sheet_of(rounds)
        sheet.issued[:] = history.issued[track]

        # Rounds that must know less than the learner does get replays of their own.
        backfilled = history.among(self.intake.backfilled)
        for chosen, as_delivered in (
            (backfilled, False),
            (self.new & ~backfilled & self.intake.revised, True),
        ):
            if chosen.any():
                then = replace(history.timed(as_delivered), forecasts=rounds.forecasts)
                sheet.issued[chosen] = play(then, target, rule, prior, False, threads, progress).predictions[
                    chosen
                ]
        blind = self.forecast & history.keys["origin"].is_null().to_numpy()
        learner.run(4 * np.flatnonzero(blind) + FORECAST, sheet)

        if self.kept:
            old = Learner(
                rule, target, self.kept.experts, rounds.pool[: self.kept.streams], _cut(prior, self.kept)
            )
            old.memory[:] = self.kept.memories[track]
            learner = old.grown(learner.experts, rounds.pool, prior)
            if self.notes is not None and self.held.any():
                start, shape = sum(notes.shape[1] for notes in self.noted), sheet.notes.shape[1:]
                sheet.notes[self.held] = self.notes[:, start : start + sheet.notes[0].size].reshape(
                    -1, *shape
                )

        events = schedule.ordered(rounds, by_pool=True)
        round, outcome = events >> 2, events & 3 == LEARN
        due = events[np.where(outcome, self.learned[round], (self.forecast & ~blind)[round])]
        done = 0
        for chunk in chunks(learner, due):
            learner.run(chunk, sheet)
            progress(done := done + chunk.size, due.size)
        self.memories.append(learner.memory)
        self.noted.append(sheet.notes.reshape(len(sheet.notes), -1)[: len(history.ids)])

        final = learner.copy()
        final.run(events[outcome & self.waiting[round]], sheet)
        return Run.of(rounds, final, sheet, keep_weights=False)

    def track(self, played: Played) -> Tracked:
        """Add the rounds that were settled today to the scores. Call it in the order of `play`."""
        scores = score(self.history, played, self.scored)
        if self.kept:
            experts: Ints = np.arange(len(played.panel.experts))
            before = self.kept.scores[len(self.scores)]
            if experts.size > self.kept.experts:
                before = before.renumbered(np.where(experts < self.kept.experts, experts, -1))
            scores = before + scores
        self.scores.append(scores)
        return tracked(played, scores, self.history.total)

    def save(self, issued: Floats) -> None:
        """Store the new forecasts, end the run, and keep a checkpoint."""
        ledger, ids = self.ledger, self.history.ids
        ledger.issue(ids[self.new], issued[self.new])
        ledger.close_run()
        pending, spent = self.forecast & ~self.learned, ids[self.held & self.learned] if self.kept else None
        checkpoint.save_notes(
            ledger, ids[pending], np.hstack([notes[pending] for notes in self.noted]), spent
        )
        sizes = len(ledger.roster.experts), self.history.streams.height
        checkpoint.save(ledger, Checkpoint(*sizes, self.memories, self.scores, ids[self.waiting]))


def _cut(prior: list[float] | None, kept: Checkpoint) -> list[float] | None:
    return prior and prior[: kept.experts]


def score(history: History, played: Played, chosen: Mask) -> hindsight.Scores:
    rounds, series = history.for_scoring(played.panel.rounds, chosen)
    return hindsight.score(rounds, played.panel.target, played.predictions[chosen], series, played.threads)


def tracked(played: Played, scores: hindsight.Scores, rounds: int) -> Tracked:
    """`scores` covers the rounds that have an outcome, out of so many `rounds`."""
    pending = rounds - int(scores.series[:, 0].sum()) - scores.undefined - scores.asleep
    given = {field.name: getattr(played, field.name) for field in fields(Played)}
    return Tracked(**given, scores=replace(scores, no_outcome=pending))
