"""One series as a `Combiner` learns it: its experts, its learners and its promise. Rounds come and go as records."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.engine.checks import check_outcomes
from hedgecast.engine.combiner import advice
from hedgecast.engine.combiner.intervals import IntervalStream
from hedgecast.engine.combiner.keeper import Keeper
from hedgecast.engine.combiner.pending import Pending
from hedgecast.engine.combiner.quick import QuickRound
from hedgecast.engine.combiner.records import Records
from hedgecast.engine.events import CLOSE, LEARN, event
from hedgecast.engine.learner import Learner
from hedgecast.engine.rounds import MOST_HORIZONS
from hedgecast.errors import InputError, RoundError
from hedgecast.rules import Rule
from hedgecast.rules.target import Target

ONE_STREAM = np.zeros(1, np.int32)
Prior = Mapping[Any, float] | Sequence[float] | None


class Stream:
    """`pending` is here because its records must grow when an expert joins."""

    learner: Learner
    records: Records
    quick: QuickRound | None

    def __init__(
        self,
        rule: Rule,
        target: Target,
        prior: Prior,
        pending: Pending,
        keeper: Keeper | None,
        intervals: IntervalStream | None,
    ) -> None:
        self.rule, self.target, self.prior = rule, target, prior
        self.pending, self.keeper, self.intervals = pending, keeper, intervals
        self.experts: list[Hashable] = []
        self.unheard: set[Hashable] = set()  # the experts that only pending rounds have had
        self.updates = 0
        self.origin = 0  # It goes up with each update, and with each forecast that has a new id.
        self.use(Learner(rule, target, 1, ONE_STREAM))  # until the experts are known

    def read(self, x: Any, confidence: Any, count: int, horizon: Any = 1) -> Floats:
        """Check some rounds, let their new experts join, and return their records."""
        if self.unheard:  # Until a newcomer has had an outcome, a sequence need not have a place for it.
            heard = [name for name in self.experts if name not in self.unheard]
            x, confidence = advice.by_name(x, heard), advice.by_name(confidence, heard)
        names = advice.names(x, self.experts)
        if not names:
            return self.records.new(np.full((count, self.target.width, 1), np.nan), None, self.origin)
        try:
            forecasts, c = advice.read(x, confidence, count, names, self.target)
        except RoundError as error:
            raise self._placed(error, names, count) from None
        self.make_room(names, min(int(np.max(horizon, initial=1)), MOST_HORIZONS))
        return self.records.new(forecasts, c, self.origin, horizon)

    def propose(self, rows: Floats) -> Floats:
        """Fill in the rule's own forecasts."""
        if len(rows):
            sheet = self.records.sheet(rows)
            try:
                self.learner.forecast(np.arange(len(rows)), sheet)
            except RoundError as error:
                raise self._placed(error, self.experts, len(rows)) from None
            self.records.keep(rows, sheet)
        return rows

    def issue(self, rows: Floats, replaced: Sequence[Hashable] = ()) -> Floats:
        """Fill in the forecasts to issue, and their intervals. The pending rounds `replaced` free their reserves."""
        self.propose(rows)
        if self.keeper and len(rows) and self.experts:
            self.keeper.check(self.experts)
            self.withdraw(replaced)
            self.keeper.issue(rows, self.records, self.experts)
        return self.intervals.forecast(rows, self.records) if self.intervals else rows

    def withdraw(self, ids: Sequence[Hashable]) -> None:
        rows = self.pending.records(ids)
        if self.keeper and ids:
            self.keeper.settle(rows, None, self.records, self.experts)
        self.pending.drop(ids)

    def learn(self, rows: Floats, outcomes: Floats, close: bool) -> None:
        """Learn all of these records, or none. With `close`, they are a batch of their own."""
        check_outcomes(outcomes.reshape(-1), self.target)
        self.records.settle(rows, outcomes)
        sheet, trial = self.records.sheet(rows), self.learner.copy()
        events = event(LEARN, np.arange(len(rows)))
        if close:
            events = np.append(events, event(CLOSE, 0))
        trial.run(events, sheet)
        if self.intervals:
            self.intervals.learn(events, rows, self.records, outcomes)
        self.learner.memory[:] = trial.memory
        self.updates += bool(self.experts)
        asleep: Any = np.isnan(sheet.forecasts).reshape(-1, self.learner.experts).all(axis=0)
        self.unheard -= {name for name, slept in zip(self.experts, asleep, strict=False) if not slept}

    def weights(self) -> dict[Hashable, Any]:
        width, heard = self.target.width, [name not in self.unheard for name in self.experts]
        agreed = np.where(heard or [False], 1 / width, np.nan)
        weights = self.learner.weights_for(np.tile(agreed, (1, width, 1)))[0]
        pairs = zip(self.experts, (weights[0] if width == 1 else weights.T).tolist(), strict=False)
        return {name: weight for name, weight in pairs if name not in self.unheard}

    def make_room(self, names: list[Hashable], horizons: int = 1) -> None:
        learner, joining, prior = self.learner, names[len(self.experts) :], self.prior
        if not joining and horizons <= learner.horizons:
            return
        weights = [prior.get(name, 1.0) for name in names] if isinstance(prior, Mapping) else prior
        horizons = max(horizons, learner.horizons)
        if not self.updates:
            learner = Learner(self.rule, self.target, len(names), ONE_STREAM, weights, horizons)
        elif joining and learner.needs_roster:
            raise InputError(
                f"Expert {joining[0]!r} is new, but the rule {self.rule.name} depends on the number "
                "of experts. List them all up front with experts=[...], or use auto or mlpoly."
            )
        else:
            learner = learner.grown(len(names), ONE_STREAM, weights, horizons)
        old, self.experts = self.records, names
        self.unheard.update(joining)
        self.use(learner)
        self.pending.convert(partial(self.records.adopted, old=old))

    def detached(self) -> "Stream":
        """A copy whose forecasts leave no trace in this one. It shares the pending rounds, and has no quick way."""
        twin = object.__new__(Stream)
        vars(twin).update(vars(self), quick=None, learner=self.learner.copy(), unheard=set(self.unheard))
        twin.keeper, twin.intervals = copy.deepcopy(self.keeper), self.intervals and self.intervals.copy()
        return twin

    def use(self, learner: Learner) -> None:
        """Lay out the records for this learner, and open the quick way to it where there is one."""
        intervals = self.intervals
        self.learner = learner
        self.records = Records(learner, intervals.records.forecasts.stop if intervals else 0)
        if intervals:
            intervals.make_room(learner.horizons)
        # The quick way cannot undo what a user's code leaves half done.
        plain = learner.is_built_in and self.target.kind == "point" and len(self.experts) > 1
        if plain and (self.keeper is None or self.keeper.fits(self.experts)):
            self.quick = QuickRound(learner, self.records, self.experts, self.keeper, intervals)
        else:
            self.quick = None

    def _placed(self, error: RoundError, names: list[Hashable], count: int) -> RoundError:
        error.round += self.updates if count == 1 else 0
        error.expert = None if error.expert is None else names[error.expert]
        return error
