"""`Combiner`: one series, one round at a time."""

import copy
import logging
import threading
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgecast import rules
from hedgecast.compiled import Floats
from hedgecast.engine import advice
from hedgecast.engine.certificate import Certificate, Certified
from hedgecast.engine.checks import check_forecasts, check_outcomes, numbers
from hedgecast.engine.events import CLOSE, FORECAST, LEARN, event
from hedgecast.engine.interval_stream import IntervalStream, QuickRoundWithIntervals
from hedgecast.engine.intervals import LevelLike, Levels
from hedgecast.engine.keeper import Keeper
from hedgecast.engine.learner import Learner
from hedgecast.engine.pending import Pending, Remembered
from hedgecast.engine.promise import Audit, Promise
from hedgecast.engine.records import QuickRound, Records
from hedgecast.engine.rounds import MOST_HORIZONS
from hedgecast.engine.step import FORGOTTEN
from hedgecast.errors import InputError, RoundError, SettingError
from hedgecast.losses import LossLike
from hedgecast.rules import RuleLike
from hedgecast.rules.target import Target

Forecasts = Mapping[Any, Any] | ArrayLike
NUMBERS: Any = (float, int, np.floating, np.integer)
ONE_STREAM = np.zeros(1, np.int32)
PREDICT, SETTLE, UPDATE = np.array([FORECAST]), np.array([LEARN]), np.array([LEARN, CLOSE])


class Combiner(Certified):
    """A combination that learns as outcomes arrive. It pickles, and threads may share it.

    A round's forecasts are a sequence, or a dict from expert to forecast: absent names sleep and new
    ones join. Rules that depend on the number of experts need `experts` up front for that. With
    `quantiles` or a number of `classes`, each expert's forecast is a sequence itself.

    It remembers the last `lookback` rounds that it has forecast until their outcomes come, so that each
    outcome is judged against what was issued for it, however late it is.

    With `level=[80, 95]` it also learns `intervals` around its point forecasts.

    With `never_worse_than=0.05`, the summed loss of the forecasts that `predict` has given is at no time more
    than 5% above the plain mean's, or above that of the expert named as `reference`. Each call without an `id`
    is then a round of its own, for which something is set aside until its outcome comes.

    >>> model = Combiner("mlpoly")
    >>> model.predict({"a": 1.0, "b": 3.0}, id="monday")
    2.0
    >>> model.settle("monday", 3.0)
    >>> model.weights
    {'a': 0.0, 'b': 1.0}
    """

    _learner: Learner
    _records: Records
    _quick: QuickRound | None

    def __init__(
        self,
        rule: RuleLike = "auto",
        loss: LossLike | None = None,
        *,
        experts: Sequence[Hashable] | int | None = None,
        prior: Mapping[Any, float] | Sequence[float] | None = None,
        quantiles: Sequence[float] | None = None,
        classes: int | None = None,
        lookback: int = 100_000,
        level: LevelLike = None,
        never_worse_than: float | str | None = None,
        reference: Hashable | None = None,
    ) -> None:
        if not isinstance(lookback, int | np.integer) or lookback < 0:
            raise SettingError(
                f"lookback is how many pending rounds to remember, 0 or more, but is {lookback!r}."
            )
        self.rule = rules.resolve(rule)
        self.prior = prior
        self.target = Target.for_arrays(loss, classes if quantiles is None else len(quantiles), quantiles)
        self.experts: list[Hashable] = []
        self._unheard: set[Hashable] = set()  # the experts that only pending rounds have had
        promise = Promise.of(never_worse_than)
        self._keeper = Keeper(promise, self.target, reference) if promise else None
        levels = Levels.of(level)
        self._stream = IntervalStream(levels, self.target) if levels else None
        self._latest = -1, b""  # the number of updates before the last `predict`, and its records
        self._pending, self._warned = Pending(lookback, merges=not promise), False
        # Most outcomes come at once. So the only pending round waits in `_quick`, and this is its key.
        self._held: bytes | None = None
        self._updates = 0
        self._origin = 0  # It goes up with each update, and with each forecast that has a new id.
        self._lock = threading.Lock()
        self._use(Learner(self.rule, self.target, 1, ONE_STREAM))  # until the experts are known
        if experts is not None:
            names = list(range(experts) if isinstance(experts, int | np.integer) else experts)
            if not names or len(set(names)) < len(names):
                raise SettingError(f"The experts {names} are none, or name someone twice. List each once.")
            if self._keeper:
                self._keeper.check(names)
            self._make_room(names)
            self._unheard.clear()

    def predict(
        self, x: Forecasts, confidence: Forecasts | None = None, *, id: Any = None, horizon: ArrayLike = 1
    ) -> Any:
        """The combined forecast, NaN if nobody is awake, or an array for several rounds. Nothing is learned.

        The round is remembered under its `id`, for `settle`, or else by its forecasts, for `update`. Several
        rounds take a sequence of ids. `horizon` numbers the rounds of one origin from 1, as a table does.
        """
        with self._lock:
            if self._held:
                self._remember_held()
            if id is not None and not (isinstance(id, Hashable) and self.is_pending(id)):
                self._origin += 1
            quick = self._quick if confidence is None and type(horizon) is int and horizon == 1 else None
            if not (quick and (key := quick.key(x)) and quick.forecast(PREDICT, key, self._origin)):
                return self._predict(x, confidence, id, horizon)
            if id is None and not self._pending.by_key:
                self._held = key
            else:
                self._remember(quick, key, None if id is None else _checked_id(id))
            return quick.cells[0]

    def intervals(
        self, x: Any = None, confidence: Forecasts | None = None, *, id: Any = None, horizon: ArrayLike = 1
    ) -> dict[float, Any]:
        """For each level, the interval (low, high) around `predict(x)`, or an array of them for several rounds.

        Nothing is learned or remembered. Given the `id` of a pending round, it is the interval that the round
        was issued with. The ends are NaN until an outcome is known.
        """
        with self._lock:
            self._remember_held()
            if self._stream is None:
                raise SettingError("This Combiner learns no intervals. Make one with level=[80, 95].")
            if x is None and id is None:
                raise InputError(
                    "No round was given. Pass the experts' forecasts, or the id of a pending round."
                )
            if x is None or (isinstance(id, Hashable) and self.is_pending(id)):
                several = isinstance(id, list | range | np.ndarray)
                rows = self._remembered(list(id) if several else [_checked_id(id)])
            else:
                rows, several = self._rounds(x, confidence, horizon)
                rows = self._tried(rows, self._stream)
            ends = self._stream.issued(rows, self._records)
            return ends if several else {level: tuple(pair[0].tolist()) for level, pair in ends.items()}

    def settle(self, id: Any, y: ArrayLike) -> None:
        """Learn the outcome of the round that was forecast under `id`, or of several. NaN says that it has none.

        All outcomes that are settled between two forecasts are one batch.
        """
        with self._lock:
            self._remember_held()
            rounds, quick = self._pending.rounds, self._quick
            found = rounds.get((_checked_id(id),)) if quick and isinstance(y, NUMBERS) else None
            if quick and found and not self._unheard and quick.learn(SETTLE, found.record, y, None):  # type: ignore[arg-type]
                del rounds[id,]
                self._updates += 1
                return
            outcomes = numbers(y, "outcomes")
            ids = _checked_ids(id, outcomes.size) if outcomes.ndim else [_checked_id(id)]
            if ids:
                rows = self._remembered(ids)
                self._learn(rows, outcomes, close=False)
                if self._keeper:
                    self._keeper.settle(rows, outcomes, self._records, self.experts)
            for one in ids:
                del rounds[one,]

    def withdraw(self, id: Hashable) -> None:
        """Forget a pending round, and free what a promise had set aside for it. It can no longer be settled."""
        with self._lock:
            self._withdraw([_checked_id(id)])

    def update(self, x: Any, y: ArrayLike, forecast: ArrayLike | None = None, confidence: Any = None) -> None:
        """Learn from one round, or from a batch if `y` is a sequence.

        A round that `predict` has seen is found by `x`. `forecast` is what was issued for it: it tells apart
        rounds with the same `x`, and is what the regret counts, should it differ from what `predict` gave.
        """
        with self._lock:
            if confidence is not None or not self._update_quickly(x, y, forecast):
                self._remember_held()
                self._update(x, numbers(y, "outcomes"), forecast, confidence)
            self._origin += 1

    def is_pending(self, id: Hashable) -> bool:
        """Whether a round was forecast under this id, and awaits its outcome."""
        return (id,) in self._pending.rounds

    @property
    def weights(self) -> dict[Hashable, Any]:
        """Each expert's weight in a next round in which all are awake and agree."""
        with self._lock:
            width, heard = self.target.width, [name not in self._unheard for name in self.experts]
            agreed = np.where(heard or [False], 1 / width, np.nan)
            weights = self._learner.weights_for(np.tile(agreed, (1, width, 1)))[0]
            pairs = zip(self.experts, (weights[0] if width == 1 else weights.T).tolist(), strict=False)
            return {name: weight for name, weight in pairs if name not in self._unheard}

    @property
    def certificate(self) -> Certificate:
        with self._lock:
            return self._learner.certificate()

    @property
    def promise(self) -> Audit | None:
        """How the promise has been kept, if one was made."""
        with self._lock:
            return self._keeper.audit() if self._keeper else None

    def _remember(self, quick: QuickRound, key: bytes, id: Hashable | None) -> None:
        self._latest = self._updates, quick.buffer.tobytes()
        self._pending.add(self._latest[1], key, id)

    def _remember_held(self) -> None:
        if self._quick and self._held:
            self._remember(self._quick, self._held, None)
            self._held = None

    def _remembered(self, ids: list[Any]) -> Floats:
        """The records of these pending rounds."""
        if unknown := [one for one in ids if not self.is_pending(one)]:
            raise InputError(
                f"No pending round has the id {unknown[0]!r}: it was never forecast, is settled already, or was "
                f"not among the last {self._pending.limit:,}. Pass the id that predict had, or raise lookback."
            )
        return np.array([np.frombuffer(self._pending.rounds[one,].record) for one in ids])

    def _withdraw(self, ids: list[Any]) -> None:
        rows = self._remembered(ids)
        if self._keeper and ids:
            self._keeper.settle(rows, None, self._records, self.experts)
        for one in ids:
            del self._pending.rounds[one,]

    def _rounds(self, x: Any, confidence: Any, horizon: ArrayLike) -> tuple[Floats, bool]:
        """The records of the rounds in `x`, and whether it is a sequence of rounds."""
        x, confidence = advice.labelled(x), advice.labelled(confidence)
        several = advice.is_several(x, self.target)
        if not several:
            x, confidence = [x], None if confidence is None else [confidence]
        return self._read(x, confidence, len(x), advice.horizons(horizon, len(x))), several

    def _tried(self, rows: Floats, stream: IntervalStream) -> Floats:
        """The records as `predict` has just filled them in, or else as it would."""
        inputs, (updates, records) = slice(self._records.extras.start, None), self._latest
        if updates != self._updates:  # These rounds would open a new origin.
            rows[:, self._records.origin].view(np.int64)[:] += 1
        elif len(records) == rows.nbytes:
            latest = np.frombuffer(records).reshape(rows.shape)
            if np.array_equal(latest[:, inputs], rows[:, inputs], equal_nan=True):
                return latest
        self._forecast(rows, self._learner.copy())
        if self._keeper and len(rows) and self.experts:
            self._keeper.check(self.experts)
            copy.deepcopy(self._keeper).issue(rows, self._records, self.experts)
        return stream.forecast(rows, self._records, trial=True)

    def _predict(self, x: Any, confidence: Any, id: Any, horizon: ArrayLike) -> Any:
        rows, several = self._rounds(x, confidence, horizon)
        count = len(rows)
        ids = [None] * count if id is None else _checked_ids(id, count) if several else [_checked_id(id)]
        self._forecast(rows)
        if self._keeper and len(rows) and self.experts:
            self._keeper.check(self.experts)
            self._withdraw([one for one in ids if self.is_pending(one)])
            self._keeper.issue(rows, self._records, self.experts)
        if self._stream:
            self._latest = self._updates, self._stream.forecast(rows, self._records).tobytes()
        for row, one in zip(rows, ids, strict=True):
            self._pending.add(row.tobytes(), self._records.key(row.tobytes()), one)
        issued = rows[:, 0] if self.target.kind == "point" else rows[:, self._records.issued]
        return issued.copy() if several else issued[0].item() if issued.ndim == 1 else issued[0].copy()

    def _update_quickly(self, x: Any, y: Any, forecast: Any) -> bool:
        quick, pending = self._quick, self._pending
        if not (quick and isinstance(y, NUMBERS) and not self._unheard and (key := quick.key(x))):
            return False
        if forecast is None and key == self._held:
            if learned := quick.learn(UPDATE, quick.buffer, y, None):
                self._held, self._updates = None, self._updates + 1
            return learned
        if not (forecast is None or (isinstance(forecast, NUMBERS) and forecast == forecast)):
            return False
        if self._held:
            self._remember_held()
        if found := pending.find(key, forecast):
            record = found.record
        elif forecast is None and not pending.expects(1) and quick.forecast(PREDICT, key, self._origin):
            record = quick.buffer.tobytes()
        else:
            return False
        if not quick.learn(UPDATE, record, y, forecast):
            return False
        pending.claim(found, late=forecast is not None)
        self._updates += 1
        return True

    def _update(self, x: Any, outcomes: Floats, forecast: Any, confidence: Any) -> None:
        x, confidence = advice.labelled(x), advice.labelled(confidence)
        if outcomes.ndim == 0:
            x, confidence, outcomes = [x], None if confidence is None else [confidence], outcomes.reshape(1)
        check_outcomes(outcomes, self.target)
        if outcomes.ndim > 1:
            raise InputError(f"Got outcomes of shape {outcomes.shape}. Give one outcome for each round.")
        rows = self._read(x, confidence, outcomes.size, 1)
        records, pending = self._records, self._pending
        if not outcomes.size:
            return
        issued = None if forecast is None else self._checked_issued(forecast, len(rows))
        found = self._recall(rows, issued, keep_confidence=confidence is not None)
        new = np.flatnonzero([one is None for one in found])
        rows[new] = self._forecast(rows[new])
        lost = new if issued is not None or pending.expects(len(rows)) else new[:0]
        for part in range(self.target.width):
            rows[lost, records.notes.start + part * self._learner.layout.note_size + records.clock] = (
                FORGOTTEN
            )
        rows[lost, records.issued] = np.nan
        if issued is not None:
            rows[:, records.issued] = np.where(np.isnan(issued), rows[:, records.issued], issued)
        if self._stream:
            rows[new] = self._stream.forecast(rows[new], records)
        self._learn(rows, outcomes, close=True)
        if self._keeper and len(new) < len(
            rows
        ):  # The promise is about what `predict` gave, and nothing else.
            predicted = np.array([np.frombuffer(one.record) for one in found if one])
            self._keeper.settle(predicted, np.delete(outcomes, new), records, self.experts)
        self._unheard.difference_update(advice.names(x, []) if advice.are_dicts(x) else ())
        for one in found:
            pending.claim(one, late=issued is not None or len(rows) > 1)
        if lost.size and not self._warned:
            self._warned = True
            logging.getLogger("hedgecast").warning(
                "An outcome came for a round that is not among the pending ones. Such rounds teach only how good "
                "each expert is, and count in the regret only if `forecast` is given. Pass update the same "
                "forecasts that predict had, or use predict(x, id=...) and settle(id, y)."
            )

    def _recall(self, rows: Floats, issued: Floats | None, keep_confidence: bool) -> list[Remembered | None]:
        """Replace each row by the record of its pending round, if it has one."""
        records, taken = self._records, Counter[int]()
        found: list[Remembered | None] = [None] * len(rows)
        recalled = slice(records.confidence.start if keep_confidence else None)
        for t, row in enumerate(rows if self._pending.by_key else ()):
            if one := self._pending.find(
                records.key(row.tobytes()), None if issued is None else issued[t], len(rows), taken
            ):
                found[t], row[recalled] = one, np.frombuffer(one.record)[recalled]
                taken[one.turn] += 1
        return found

    def _checked_issued(self, forecast: Any, count: int) -> Floats:
        issued = numbers(forecast, "issued forecasts")
        if issued.size != count * self.target.width or np.isinf(issued).any():
            raise InputError(
                f"The issued forecasts {issued} do not fit. Pass what predict gave for each round."
            )
        check_forecasts(issued.reshape(count, -1, 1), self.target)
        return issued.reshape(count, -1)

    def _read(self, x: Any, confidence: Any, count: int, horizon: Any) -> Floats:
        """Check some rounds, let their new experts join, and return their records."""
        if self._unheard:  # Until a newcomer has had an outcome, a sequence need not have a place for it.
            heard = [name for name in self.experts if name not in self._unheard]
            x, confidence = advice.by_name(x, heard), advice.by_name(confidence, heard)
        names = advice.names(x, self.experts)
        if not names:
            return self._records.new(np.full((count, self.target.width, 1), np.nan), None, self._origin)
        try:
            forecasts, c = advice.read(x, confidence, count, names, self.target)
        except RoundError as error:
            raise self._placed(error, names, count) from None
        self._make_room(names, min(int(np.max(horizon, initial=1)), MOST_HORIZONS))
        return self._records.new(forecasts, c, self._origin, horizon)

    def _forecast(self, rows: Floats, learner: Learner | None = None) -> Floats:
        if len(rows):
            sheet = self._records.sheet(rows)
            try:
                (learner or self._learner).forecast(np.arange(len(rows)), sheet)
            except RoundError as error:
                raise self._placed(error, self.experts, len(rows)) from None
            self._records.keep(rows, sheet)
        return rows

    def _learn(self, rows: Floats, outcomes: Floats, close: bool) -> None:
        """Learn all of these records, or none."""
        check_outcomes(outcomes.reshape(-1), self.target)
        self._records.settle(rows, outcomes)
        sheet, trial = self._records.sheet(rows), self._learner.copy()
        events = np.append(event(LEARN, np.arange(len(rows))), UPDATE[1:] if close else UPDATE[:0])
        trial.run(events, sheet)
        if self._stream:
            self._stream.learn(events, rows, self._records, outcomes)
        self._learner.memory[:] = trial.memory
        self._updates += bool(self.experts)
        asleep: Any = np.isnan(sheet.forecasts).reshape(-1, self._learner.experts).all(axis=0)
        self._unheard -= {name for name, slept in zip(self.experts, asleep, strict=False) if not slept}

    def _placed(self, error: RoundError, names: list[Hashable], count: int) -> RoundError:
        error.round += self._updates if count == 1 else 0
        error.expert = None if error.expert is None else names[error.expert]
        return error

    def _make_room(self, names: list[Hashable], horizons: int = 1) -> None:
        learner, joining = self._learner, names[len(self.experts) :]
        if not joining and horizons <= learner.horizons:
            return
        prior = (
            [self.prior.get(name, 1.0) for name in names] if isinstance(self.prior, Mapping) else self.prior
        )
        if not self._updates:
            learner = Learner(
                self.rule, self.target, len(names), ONE_STREAM, prior, max(horizons, learner.horizons)
            )
        elif joining and learner.needs_roster:
            raise InputError(
                f"Expert {joining[0]!r} is new, but the rule {self.rule.name} depends on the number "
                "of experts. List them all up front with experts=[...], or use auto or mlpoly."
            )
        else:
            learner = learner.grown(len(names), ONE_STREAM, prior, horizons)
        old, self.experts = self._records, names
        self._unheard.update(joining)
        self._use(learner)
        self._pending.convert(partial(self._records.adopted, old=old))

    def _use(self, learner: Learner) -> None:
        stream = self._stream
        self._learner, self._records = (
            learner,
            Records(learner, stream.records.forecasts.stop if stream else 0),
        )
        if stream:
            stream.make_room(learner.horizons)
        # The quick way checks nothing but what the loop does, and cannot undo what a user's code leaves half done.
        plain = (
            learner.is_built_in and self.target.kind == "point" and len(self.experts) > 1 and not self._keeper
        )
        quick = partial(QuickRoundWithIntervals, stream=stream) if stream else QuickRound
        self._quick = quick(learner, self._records, self.experts) if plain else None

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            self._remember_held()
            kept = {
                name: value
                for name, value in vars(self).items()
                if name not in ("_lock", "_quick", "_records")
            }
            return (
                kept
                | {"_learner": self._learner.copy()}
                | copy.deepcopy({name: kept[name] for name in ("_pending", "_keeper", "_stream")})
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock(), _unheard=set(state["_unheard"]))
        self._use(self._learner)

    def __repr__(self) -> str:
        return f"Combiner(rule='{self.rule}', loss='{self.target.loss}', experts={len(self.experts)})"


def _checked_id(id: Any) -> Hashable:
    if not isinstance(id, Hashable):
        raise InputError(
            f"The id {id!r} cannot be looked up. Give text, a number, a date or a tuple of them."
        )
    return id


def _checked_ids(ids: Any, count: int) -> list[Hashable]:
    listed = [] if isinstance(ids, str) or not hasattr(ids, "__iter__") else list(map(_checked_id, ids))
    if not len(listed) == len(set(listed)) == count:
        raise InputError(
            f"Got {count} rounds and the ids {ids!r}. Give a sequence with a different id for each."
        )
    return listed
