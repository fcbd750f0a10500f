"""Carry the learner on from its checkpoint, or rebuild it from the facts."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import count, takewhile
from typing import Any

import numpy as np

from hedgecast import hindsight
from hedgecast.compiled import Floats, Ints
from hedgecast.engine import Audit, Learner, Promise, Rounds, Run, Target, drive, play
from hedgecast.engine.checks import check_rounds
from hedgecast.engine.driver import Progress
from hedgecast.engine.promise import reference_of
from hedgecast.jobs.daily import promised
from hedgecast.jobs.daily.health import Recent
from hedgecast.jobs.daily.scoring import recent, scored
from hedgecast.ledger import checkpoint
from hedgecast.ledger.changes import Changes
from hedgecast.ledger.checkpoint import Checkpoint, Checkpoints, Stage
from hedgecast.ledger.history import History
from hedgecast.ledger.stored import END
from hedgecast.rules import Rule
from hedgecast.tables.values.codes import Mask
from hedgecast.tracks import FORECAST, LEARNED, Track, Tracks

MANY = 2000  # rounds, from which one run's learning is cut into stages


@dataclass(frozen=True, eq=False)
class _Step:
    """One stage of a run, as masks of its rounds."""

    forecast: Mask
    learned: Mask
    told: Mask


class Resumption:
    """One run's learning. With a checkpoint it reads only the rounds that have come since; else all.

    The learner that is kept stops at each pool's latest origin, and has had the latest version of every
    outcome. `play` and then `score` are called once for each track.
    """

    def __init__(self, changes: Changes, checkpoints: Checkpoints, kept: Checkpoint | None) -> None:
        self.changes, self.checkpoints, ledger = changes, checkpoints, changes.ledger
        none = changes.new[:0]
        since = empty = Stage(none, none, none, np.empty((0, 0)))
        if kept and (changes.corrected.size or changes.reissued.size):
            kept, since = checkpoints.rewound(changes.corrected, changes.reissued) or (None, since)
        forecast = reduce(np.union1d, (changes.new, since.forecast, kept.parked)) if kept else none
        pending = np.union1d(kept.waiting, changes.settled) if kept else none
        pending = np.setdiff1d(pending, np.union1d(forecast, since.held))
        notes = checkpoint.load_notes(ledger, pending)
        self.kept = kept = None if notes is None else kept
        self.earlier = since + Stage(forecast, none, pending, notes) if kept and notes is not None else empty
        if not kept:
            checkpoints.start_afresh()

        wanted = reduce(np.union1d, (forecast, self.earlier.held, changes.given)) if kept else none
        self.history = history = History(ledger, ledger.these(wanted) if kept else ledger.everything())
        keys, among = history.keys, history.stored.among
        self.new, self.backfilled, self.held = map(
            among, (changes.new, changes.backfilled, self.earlier.held)
        )
        self.forecast = among(forecast) if kept else np.ones(len(history.ids), bool)
        # A round with no origin knows nothing, and one that is parked lies beyond the latest believed origin.
        self.blind = self.forecast & keys["origin"].is_null().to_numpy()
        self.parked = (
            self.forecast & ~self.blind & ~(keys["origin"] <= keys["frontier"]).fill_null(False).to_numpy()
        )
        told = keys["told"].to_numpy() & (self.forecast | self.held)
        self.settled = told & keys["y"].is_not_null().to_numpy()
        self.learned = self.settled & history.reached & ~self.parked
        self.waited = among(kept.waiting if kept else none)
        self.steps = _steps(history, _Step(self.forecast & ~self.parked, self.learned, told & ~self.waited))
        self.memories: dict[str, list[Floats]] = {}
        self.scores: dict[str, list[hindsight.Scores]] = {}
        self.recent: list[Recent] = []
        self.noted: dict[str, Floats] = {}
        self.horizons = 1
        self.banks: list[Any] = []  # those of a promise after each step
        self.extras: dict[str, Floats] = {}  # further numbers to store with the new rounds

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
        history = self.history
        issued = history.issued_for(track, target)

        # Rounds that must know less than the learner does get replays of their own.
        revised = self.new & ~self.backfilled & self.changes.revised
        for chosen, as_delivered in ((self.backfilled, False), (revised, True)):
            if chosen.any():
                then = replace(history.timed(as_delivered), forecasts=rounds.forecasts)
                issued[chosen] = play(then, target, rule, prior, False, threads, progress).predictions[chosen]
        run = self._resume(track, rounds, target, rule, prior, issued, threads, progress)
        if track == LEARNED:
            run.predictions[~self.new] = issued[~self.new]  # An empty interval stays so.
            ends = zip(target.levels, run.predictions[self.new].T, strict=True)
            self.extras |= {f"{END}{level}": end for level, end in ends}
        if promise is None:
            return run
        issued, audit = self._keep(promise, rounds, target, run.predictions)
        # The rule learns the same again, and the certificate now counts the forecasts as they were issued.
        return replace(
            self._resume(track, rounds, target, rule, prior, issued, threads, progress), promise=audit
        )

    def _keep(
        self, promise: Promise, rounds: Rounds, target: Target, proposals: Floats
    ) -> tuple[Floats, Audit]:
        """The forecasts to issue under a promise, and how it has been kept over the whole record."""
        history, before = self.history, self.kept.banks if self.kept else None
        reference, nothing = reference_of(rounds, target), np.zeros(len(proposals), bool)
        self.extras |= promised.extras(history, reference[self.new], proposals[self.new])
        promise = promised.recalled(promise, history)
        assert promise.earlier
        promise.earlier[0][self.new], promise.earlier[1][self.new] = reference[self.new], proposals[self.new]

        # A round that is out of order gets nothing from the bank: that belongs to the rounds around it.
        astray = self.new & (self.blind | self.parked | self.backfilled)
        issued = history.issued[FORECAST].copy()
        issued[astray] = promise.keep(
            promise.opened(rounds), rounds, target, proposals, issued, (astray, nothing)
        )[astray]
        in_order = self.forecast & ~self.parked, self.learned
        issued = promise.keep(promise.opened(rounds, before), rounds, target, proposals, issued, in_order)

        banks = promise.opened(rounds, before)
        for step in self.steps:
            promise.keep(banks, rounds, target, proposals, issued, (step.forecast, step.learned))
            self.banks.append(banks.copy())
        promise.keep(banks, rounds, target, proposals, issued, (self.parked, self.settled & ~self.learned))
        return issued, promise.audit(banks)

    def _resume(
        self,
        track: str,
        rounds: Rounds,
        target: Target,
        rule: Rule,
        prior: list[float] | None,
        issued: Floats,
        threads: int | None,
        progress: Progress,
    ) -> Run:
        """Go on from the checkpoint, and forecast the rounds that have not been `issued`."""
        history, learner = self.history, Learner.of(rounds, target, rule, prior)
        sheet = learner.sheet(rounds)
        sheet.issued[:] = issued
        learner.copy().forecast(np.flatnonzero(self.blind), sheet)

        if self.kept:
            experts = learner.experts if track == LEARNED else int(self.kept.experts)
            pools = rounds.pool[: self.kept.streams]
            old = Learner(rule, target, experts, pools, prior and prior[:experts], int(self.kept.horizons))
            old.memory[:] = self.kept.memories[track]
            learner = old.grown(learner.experts, rounds.pool, prior, learner.horizons)
            if self.held.any():  # A row of notes has those of each track in turn.
                start = sum(noted.shape[1] for name, noted in self.noted.items() if name != track)
                notes = self.earlier.notes[:, start : start + sheet.notes[0].size]
                sheet.notes[self.held] = notes.reshape(-1, *sheet.notes.shape[1:])

        self.memories[track], self.horizons = [], learner.horizons
        for step in self.steps:
            drive(learner, rounds, sheet, threads, progress, only=(step.forecast & ~self.blind, step.learned))
            self.memories[track].append(learner.memory.copy())
        self.noted[track] = sheet.notes.reshape(len(sheet.notes), -1)[: len(history.ids)]

        # What lies beyond the latest origins counts for this run's result, and is not kept.
        drive(learner, rounds, sheet, threads, only=(self.parked, self.settled & ~self.learned))
        return Run.of(rounds, learner, sheet, keep_weights=False)

    def score(self, name: str, track: Track) -> Track:
        """The track with the scores of the whole record: those kept, and those of the rounds settled since."""
        before = hindsight.Scores.from_arrays(self.kept.scores[name]) if self.kept else None
        if before and len(track.panel.experts) > len(before.experts):
            experts: Ints = np.arange(len(track.panel.experts))
            before = before.renumbered(np.where(experts < len(before.experts), experts, -1))
        self.scores[name], lately = [], Recent(**self.kept.recent) if self.kept else None
        for step in self.steps:
            track = scored(self.history, track, step.told & self.settled, before)
            self.scores[name].append(before := track.totals.scores)
            if name == FORECAST:
                self.recent.append(lately := recent(self.history, track, step.told & self.settled, lately))
        return track

    def save(self, tracks: Tracks) -> None:
        """Store the run with its forecasts, if it has changed anything, and keep checkpoints."""
        ledger, ids = self.changes.ledger, self.history.ids
        if ledger.changed:
            issued = np.hstack([tracks[name].predictions for name in self.history.issued if name in tracks])
            ledger.issue(ids[self.new], issued[self.new], self.extras)
            ledger.save("combine")

        def notes(rows: Mask) -> Floats:
            return np.hstack([noted[rows] for noted in self.noted.values()])

        pending = self.forecast & ~self.learned
        spent = ids[(self.held | self.forecast & ~self.new) & self.learned] if self.kept else None
        checkpoint.save_notes(ledger, ids[pending], notes(pending), spent)

        sizes = ledger.journal.run, len(ledger.roster.experts), ledger.stream_keys.height, self.horizons
        stages, waiting = [], self.waited
        for at, step in enumerate(self.steps):
            parked = self.parked & (step is self.steps[-1])
            held = (step.told | step.learned) & ~step.forecast & ~parked
            waiting = (waiting | step.told & self.settled) & ~step.learned
            memories = {name: kept[at] for name, kept in self.memories.items()}
            scores = {name: kept[at].to_arrays() for name, kept in self.scores.items()}
            lately, banks = vars(self.recent[at]), self.banks[at] if self.banks else np.empty(0)
            after = Checkpoint(*sizes, memories, scores, lately, ids[waiting], ids[parked], banks)
            stages.append((Stage(ids[step.forecast | parked], ids[step.told], ids[held], notes(held)), after))
        self.checkpoints.add(stages, ledger.total)
        ledger.keep_extents(ids[waiting | self.parked])


def _steps(history: History, whole: _Step) -> list[_Step]:
    """A long run cut at origins that lie ever further back from its last, so that it leaves older checkpoints."""
    if whole.forecast.sum() < MANY:
        return [whole]
    keys = history.keys
    origins = keys["origin"].filter(whole.forecast).drop_nulls().unique().sort()
    backs = takewhile(lambda back: 2 * back < len(origins), (2 * checkpoint.SPACING**k for k in count()))
    steps, rest = [], whole
    for back in reversed(list(backs)):
        issued = (keys["origin"] < origins[-back]).fill_null(True).to_numpy()
        known = (keys["known"] < origins[-back]).fill_null(False).to_numpy() & history.reached
        steps.append(_Step(rest.forecast & issued, rest.learned & known, rest.told & known))
        rest = _Step(rest.forecast & ~issued, rest.learned & ~known, rest.told & ~known)
    return [*steps, rest]
