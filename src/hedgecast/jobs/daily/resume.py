"""Carry the learner on from its checkpoint, or rebuild it from the facts."""

from dataclasses import replace

import numpy as np

from hedgecast import hindsight
from hedgecast.compiled import Floats, Mask
from hedgecast.engine import Learner, Promise, Rounds, Run, Target, drive, play
from hedgecast.engine.checks import check_rounds
from hedgecast.engine.driver import Progress
from hedgecast.engine.learner import Sheet
from hedgecast.jobs.daily import promised
from hedgecast.jobs.daily.health import Recent
from hedgecast.jobs.daily.plan import Plan, Step
from hedgecast.jobs.daily.scoring import recent, scored
from hedgecast.ledger import checkpoint
from hedgecast.ledger.checkpoint import Checkpoint, Checkpoints, Stage
from hedgecast.ledger.stored import END
from hedgecast.rules import Rule
from hedgecast.tracks import FORECAST, LEARNED, Track, Tracks


class Resumption:
    """One run's learning. `play` and then `score` are called once for each track, and fill in its checkpoints."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.history = plan, plan.history
        self.noted: dict[str, Floats] = {}  # by track, a row of notes for each round
        self.checkpoints: list[Checkpoint] = []  # one after each step
        ledger, ids, waiting = plan.history.ledger, plan.history.ids, plan.waited
        for step in plan.steps:
            waiting = (waiting | step.told & plan.settled) & ~step.learned
            parked = ids[plan.parked] if step is plan.steps[-1] else ids[:0]
            sizes = len(ledger.roster.experts), ledger.stream_keys.height
            self.checkpoints.append(Checkpoint(*sizes, ids[waiting], parked))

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
        promise: Promise | None = None,
    ) -> Run:
        check_rounds(rounds, target)
        plan, history = self.plan, self.history
        issued = history.issued_for(track, target)

        # Rounds that must know less than the learner does get replays of their own.
        for chosen, as_delivered in ((plan.backfilled, False), (plan.revised, True)):
            if chosen.any():
                then = replace(history.timed(as_delivered), forecasts=rounds.forecasts)
                issued[chosen] = play(then, target, rule, prior, False, threads, progress).predictions[chosen]

        def resumed(issued: Floats) -> Run:
            """Go on from the checkpoint, and forecast the rounds that have not been `issued`."""
            learner = Learner.of(rounds, target, rule, prior)
            sheet = learner.sheet(rounds)
            sheet.issued[:] = issued
            learner.copy().forecast(np.flatnonzero(plan.blind), sheet)
            if plan.kept:
                learner = self._restored(track, plan.kept, learner, sheet, prior)
            for step, after in zip(plan.steps, self.checkpoints, strict=True):
                only = step.forecast & ~plan.blind, step.learned
                drive(learner, rounds, sheet, threads, progress, only=only)
                after.memories[track], after.horizons = learner.memory.copy(), learner.horizons
            self.noted[track] = sheet.notes.reshape(len(sheet.notes), -1)[: len(history.ids)]
            drive(learner, rounds, sheet, threads, only=plan.beyond)
            return Run.of(rounds, learner, sheet, keep_weights=False)

        run = resumed(issued)
        if track == LEARNED:
            run.predictions[~plan.new] = issued[~plan.new]  # An empty interval stays so.
            names = [f"{END}{level}" for level in target.levels]
            history.ledger.annotate(history.ids[plan.new], names, run.predictions[plan.new])
        if promise is None:
            return run
        issued, audit, banks = promised.keep(promise, plan, rounds, target, run.predictions)
        for after, its_banks in zip(self.checkpoints, banks, strict=True):
            after.banks = its_banks
        # The rule learns the same again, and the certificate now counts the forecasts as they were issued.
        return replace(resumed(issued), promise=audit)

    def _restored(
        self, track: str, kept: Checkpoint, fresh: Learner, sheet: Sheet, prior: list[float] | None
    ) -> Learner:
        """The learner of the checkpoint, grown to the size of a `fresh` one. Its notes are put on the sheet."""
        experts = fresh.experts if track == LEARNED else int(kept.experts)
        pools = fresh.pools[: kept.streams]
        old = Learner(fresh.rule, fresh.target, experts, pools, prior and prior[:experts], int(kept.horizons))
        old.memory[:] = kept.memories[track]
        if self.plan.held.any():  # A row of notes has those of each track in turn.
            start = sum(noted.shape[1] for name, noted in self.noted.items() if name != track)
            notes = self.plan.notes[:, start : start + sheet.notes[0].size]
            sheet.notes[self.plan.held] = notes.reshape(-1, *sheet.notes.shape[1:])
        return old.grown(fresh.experts, fresh.pools, prior, fresh.horizons)

    def score(self, name: str, track: Track) -> Track:
        """The track with the scores of the whole record: those kept, and those of the rounds settled since."""
        plan, kept = self.plan, self.plan.kept
        before = hindsight.Scores.from_arrays(kept.scores[name]) if kept else None
        if before and len(track.panel.experts) > len(before.experts):
            experts = np.arange(len(track.panel.experts))
            before = before.renumbered(np.where(experts < len(before.experts), experts, -1))
        lately = Recent(**kept.recent) if kept else None
        for step, after in zip(plan.steps, self.checkpoints, strict=True):
            track = scored(self.history, track, step.told & plan.settled, before)
            before = track.totals.scores
            after.scores[name] = before.to_arrays()
            if name == FORECAST:
                lately = recent(self.history, track, step.told & plan.settled, lately)
                after.recent = vars(lately)
        return track

    def save(self, tracks: Tracks, checkpoints: Checkpoints) -> None:
        """Store the run with its forecasts, if it has changed anything, and keep what was learned."""
        plan, ledger, ids, last = self.plan, self.history.ledger, self.history.ids, self.checkpoints[-1]
        if ledger.changed:
            issued = np.hstack([tracks[name].predictions for name in self.history.issued if name in tracks])
            ledger.issue(ids[plan.new], issued[plan.new])
            ledger.save("combine")

        def notes(rows: Mask) -> Floats:
            return np.hstack([noted[rows] for noted in self.noted.values()])

        def stage(step: Step) -> Stage:
            forecast = step.forecast | plan.parked if step is plan.steps[-1] else step.forecast
            held = (step.told | step.learned) & ~forecast
            return Stage(ids[forecast], ids[step.told], ids[held], notes(held))

        pending = plan.forecast & ~plan.learned
        spent = ids[(plan.held | plan.forecast & ~plan.new) & plan.learned] if plan.kept else None
        checkpoint.save_notes(ledger, ids[pending], notes(pending), spent)
        checkpoints.add(list(zip(map(stage, plan.steps), self.checkpoints, strict=True)))
        ledger.keep_extents(np.union1d(last.waiting, last.parked))
