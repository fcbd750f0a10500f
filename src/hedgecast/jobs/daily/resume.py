"""Carry the learner on from its checkpoint, or rebuild it from the facts."""

from dataclasses import replace

import numpy as np

from hedgecast import hindsight
from hedgecast.compiled import Floats, Ints
from hedgecast.engine import Learner, Rounds, Run, Target, drive, play
from hedgecast.engine.checks import check_rounds
from hedgecast.engine.driver import Progress
from hedgecast.ledger import checkpoint
from hedgecast.ledger.checkpoint import Checkpoint
from hedgecast.ledger.history import History
from hedgecast.ledger.intake import Intake
from hedgecast.ledger.store import Ledger
from hedgecast.rules import Rule
from hedgecast.tables.values.codes import Mask
from hedgecast.tracks import Track, Tracks


class Resumption:
    """One run's learning. With a checkpoint it reads only the rounds that the run is about; else all.

    The learner that is kept stops at each pool's latest origin, and has had the latest version of every
    outcome. `play` is called once for each track.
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
        self.memories: dict[str, Floats] = {}
        self.noted: dict[str, Floats] = {}
        self.horizons = 1

    def play(
        self,
        track: str,
        rounds: Rounds,
        target: Target,
        rule: Rule,
        prior: list[float] | None,
        keep_weights: bool,
        threads: int | None,
        progress: Progress,
    ) -> Run:
        check_rounds(rounds, target)
        history = self.history
        learner = Learner.of(rounds, target, rule, prior)
        sheet = learner.sheet(rounds)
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
        learner.copy().forecast(np.flatnonzero(blind), sheet)

        if self.kept:
            experts, pools = self.kept.experts, rounds.pool[: self.kept.streams]
            old = Learner(rule, target, experts, pools, prior and prior[:experts], self.kept.horizons)
            old.memory[:] = self.kept.memories[track]
            learner = old.grown(learner.experts, rounds.pool, prior, learner.horizons)
            if self.notes is not None and self.held.any():
                notes = self.notes[:, self.kept.columns[track]]
                sheet.notes[self.held] = notes.reshape(-1, *sheet.notes.shape[1:])

        drive(learner, rounds, sheet, threads, progress, only=(self.forecast & ~blind, self.learned))
        self.memories[track], self.horizons = learner.memory, learner.horizons
        self.noted[track] = sheet.notes.reshape(len(sheet.notes), -1)[: len(history.ids)]

        final = learner.copy()
        final.learn(np.flatnonzero(self.waiting), sheet)
        return Run.of(rounds, final, sheet, keep_weights=False)

    def score(self, name: str, track: Track) -> Track:
        """The track with the scores of the whole record: those kept, and those of the rounds settled today."""
        before = self.kept.scores[name] if self.kept else None
        if before and len(track.panel.experts) > len(before.experts):
            experts: Ints = np.arange(len(track.panel.experts))
            before = before.renumbered(np.where(experts < len(before.experts), experts, -1))
        return scored(self.history, track, self.scored, before)

    def save(self, tracks: Tracks) -> None:
        """Store the new forecasts, end the run, and keep a checkpoint."""
        ledger, ids = self.ledger, self.history.ids
        issued = np.hstack([tracks[name].predictions for name in self.history.issued if name in tracks])
        ledger.issue(ids[self.new], issued[self.new])
        ledger.close_run()
        pending, spent = self.forecast & ~self.learned, ids[self.held & self.learned] if self.kept else None
        checkpoint.save_notes(
            ledger, ids[pending], np.hstack([notes[pending] for notes in self.noted.values()]), spent
        )
        sizes = len(ledger.roster.experts), self.history.streams.height, self.horizons
        ends = np.cumsum([notes.shape[1] for notes in self.noted.values()])
        columns = dict(zip(self.noted, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        scores = {name: track.totals.scores for name, track in tracks.items()}
        checkpoint.save(ledger, Checkpoint(*sizes, self.memories, scores, columns, ids[self.waiting]))


def scored(history: History, track: Track, chosen: Mask, before: hindsight.Scores | None = None) -> Track:
    """The track with the scores of the whole record: those of the `chosen` rounds, added to any from `before`."""
    rounds, series = history.for_scoring(track.panel.rounds, chosen)
    scores = hindsight.score(rounds, track.panel.target, track.predictions[chosen], series, track.threads)
    scores = before + scores if before else scores
    pending = history.total - scores.scored - scores.undefined - scores.asleep
    return replace(track, record=replace(scores, no_outcome=pending))
