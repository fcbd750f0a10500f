"""Run a rule over rounds whose times are known."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.engine import checks, schedule
from hedgecast.engine.certificate import Certificate, Certified
from hedgecast.engine.driver import Progress, drive
from hedgecast.engine.events import LEARN, kind_of
from hedgecast.engine.learner import Learner, Sheet
from hedgecast.engine.promise import Audit, Promise, explain
from hedgecast.engine.rounds import Rounds
from hedgecast.rules import Mean, Rule
from hedgecast.rules.base import OFFSET_PARTS
from hedgecast.rules.target import Target


class SetAside(NamedTuple):
    """What a guard left out, as masks."""

    forecasts: Mask  # (T, N)
    outcomes: Mask  # (T,)


@dataclass(frozen=True, repr=False)
class Run(Certified):
    """The combined forecasts, how they were made, and their certificate.

    predictions[t] = weights[t] @ forecasts[t] + offsets[t], over the awake experts. With nobody
    awake the prediction is NaN. `weights` and `offsets` are None unless they were kept.
    """

    predictions: Floats
    weights: Floats | None
    offsets: Floats | None
    certificate: Certificate
    rounds: Rounds = field(compare=False)
    learner: Learner = field(compare=False)
    promise: Audit | None = None  # how a promise was kept, if one was made
    intervals: dict[float, Floats] = field(default_factory=dict)  # for each level, the ends (T, 2)
    set_aside: SetAside | None = None  # None if the rule has no guard
    _named: Floats | None = None

    @classmethod
    def of(cls, rounds: Rounds, learner: Learner, sheet: Sheet, keep_weights: bool) -> "Run":
        n, explained = learner.experts, sheet.explained
        run = cls(sheet.issued, None, None, learner.certificate(), rounds, learner)
        if sheet.aside.size:
            run = replace(run, set_aside=SetAside(sheet.aside[:, :n], sheet.aside[:, n]))
        if not keep_weights:
            return run
        return replace(
            run, weights=explained[..., :n], offsets=explained[..., n], _named=explained[..., n + 1 :]
        )

    @property
    def offset_parts(self) -> dict[str, Floats] | None:
        """The offsets, split by where they come from. "other" is what sorting, limits and a promise changed."""
        if self.offsets is None or self._named is None:
            return None
        named = np.moveaxis(self._named, -1, 0).reshape(self._named.shape[-1], *self.offsets.shape)
        other = self.offsets - named.sum(axis=0)
        other[abs(other) <= 1e-14 * (abs(self.predictions) + abs(named).sum(axis=0))] = 0.0  # mere rounding
        return dict(zip(OFFSET_PARTS, named, strict=False)) | {"other": other}

    def next_weights(self) -> Floats:
        """The weights (streams, K, N) after all known outcomes, for the experts of each stream's last round."""
        rounds, streams = self.rounds, self.learner.pools.size
        awake = np.flatnonzero(~np.isnan(self.predictions.reshape(rounds.forecasts.shape[:2])).all(1))
        newest = np.full(streams, np.iinfo(np.int64).min)
        np.maximum.at(newest, rounds.stream[awake], rounds.origin[awake])
        last = awake[rounds.origin[awake] == newest[rounds.stream[awake]]]
        # Of the rounds issued together, take the mean: no order of rows then matters.
        given = rounds.forecasts[last]
        total, count = np.zeros((2, streams, *given.shape[1:]))
        np.add.at(total, rounds.stream[last], np.nan_to_num(given))
        np.add.at(count, rounds.stream[last], ~np.isnan(given))
        with np.errstate(invalid="ignore"):
            mean = total / count
        votes = np.isin(np.nan_to_num(given), (0, 1)).all()  # some rules take nothing else
        weights = self.learner.weights_for(mean.round() if votes and given.shape[1] == 1 else mean)
        return weights if self.predictions.ndim > 1 else weights[0, 0]

    def history(self, points: int = 200) -> tuple[Ints, Floats, Floats]:
        """The outcomes so far, the regret and its bound (NaN if none) at up to `points` times, by replaying."""
        rounds, learner = self.rounds, self.learner.fresh()
        sheet = learner.sheet(rounds)
        sheet.issued[:] = self.predictions.reshape(sheet.issued.shape)
        events = schedule.ordered(rounds, by_pool=False)
        is_outcome = kind_of(events) == LEARN
        ends = np.flatnonzero(is_outcome & ~np.append(is_outcome[1:], False)) + 1
        # Each certificate copies the learner's memory. This many cost a moment, or about as much as the replay.
        affordable = max(4 * rounds.forecasts.size, 1 << 24) // learner.memory.size
        points = min(points, ends.size, max(8, affordable))
        ends = ends[np.linspace(ends.size - 1, 0, points).round().astype(int)[::-1]]
        certificates = []
        for chunk in np.split(events, ends)[:-1]:
            learner.run(chunk, sheet)
            certificates.append(learner.certificate())
        regrets, bounds = np.array([(c.regret, c.bound) for c in certificates], float).reshape(-1, 2).T
        return is_outcome.cumsum()[ends - 1], regrets, bounds

    def __repr__(self) -> str:
        figures = f"rounds={len(self.predictions)}, regret={self.regret}, bound={self.bound}"
        return f"Run(rule='{self.learner.rule}', {figures})"


def play(
    rounds: Rounds,
    target: Target,
    rule: Rule,
    prior: ArrayLike | None = None,
    keep_weights: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
    issued: Floats | None = None,
    promise: Promise | None = None,
) -> Run:
    """Forecast every round from the outcomes known at its origin. Forecasts already `issued` stand."""
    if promise:
        promise.check(target)
        alone = play(rounds, target, rule, prior, keep_weights, threads, progress)
        banks = promise.opened(rounds)
        issued = promise.keep(banks, rounds, target, alone.predictions, issued)
        if alone.weights is not None and alone.offsets is not None:
            explain(rounds, target, alone.predictions, issued, alone.weights, alone.offsets)
        # The regret must count the forecasts as they were issued. Any rule can add that up, and the mean is quickest.
        counted = play(rounds, target, Mean(), prior, threads=threads, issued=issued).certificate
        certificate = alone.certificate.with_losses_of(counted)
        return replace(alone, predictions=issued, certificate=certificate, promise=promise.audit(banks))
    checks.check_rounds(rounds, target)
    learner = Learner.of(rounds, target, rule, prior)
    sheet = learner.sheet(rounds, keep_weights)
    if issued is not None:
        sheet.issued[:] = issued
    drive(learner, rounds, sheet, threads, progress)
    return Run.of(rounds, learner, sheet, keep_weights)
