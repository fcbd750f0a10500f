"""`Combiner`: one series, one round at a time."""

import copy
import logging
import threading
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgecast import rules
from hedgecast.compiled import Floats
from hedgecast.engine.certificate import Certificate, Certified
from hedgecast.engine.checks import check_outcomes, numbers
from hedgecast.engine.combiner import advice
from hedgecast.engine.combiner.intervals import IntervalStream
from hedgecast.engine.combiner.keeper import Keeper
from hedgecast.engine.combiner.pending import Pending, Remembered
from hedgecast.engine.combiner.quick import SETTLE, UPDATE, QuickRound
from hedgecast.engine.combiner.stream import Prior, Stream
from hedgecast.engine.intervals import LevelLike, Levels
from hedgecast.engine.promise import Audit, Promise
from hedgecast.engine.step import FORGOTTEN
from hedgecast.errors import InputError, SettingError
from hedgecast.losses import LossLike
from hedgecast.rules import RuleLike
from hedgecast.rules.target import Target

Forecasts = Mapping[Any, Any] | ArrayLike
NUMBERS: Any = (float, int, np.floating, np.integer)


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

    def __init__(
        self,
        rule: RuleLike = "auto",
        loss: LossLike | None = None,
        *,
        experts: Sequence[Hashable] | int | None = None,
        prior: Prior = None,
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
        self.rule, self.prior = rules.resolve(rule), prior
        self.target = Target.for_arrays(loss, classes if quantiles is None else len(quantiles), quantiles)
        promise, levels = Promise.of(never_worse_than), Levels.of(level)
        keeper = Keeper(promise, self.target, reference) if promise else None
        intervals = IntervalStream(levels, self.target) if levels else None
        pending = Pending(lookback, merges=not promise)
        self._stream = Stream(self.rule, self.target, prior, pending, keeper, intervals)
        self._latest = -1, b""  # the number of updates before the last `predict`, and its records
        # Most outcomes come at once. So the only pending round waits in the quick record, and this is its key.
        self._held: bytes | None = None
        self._warned, self._lock = False, threading.Lock()
        if experts is not None:
            names = list(range(experts) if isinstance(experts, int | np.integer) else experts)
            if not names or len(set(names)) < len(names):
                raise SettingError(f"The experts {names} are none, or name someone twice. List each once.")
            if keeper:
                keeper.check(names)
            self._stream.make_room(names)
            self._stream.unheard.clear()

    def predict(
        self, x: Forecasts, confidence: Forecasts | None = None, *, id: Any = None, horizon: ArrayLike = 1
    ) -> Any:
        """The combined forecast, NaN if nobody is awake, or an array for several rounds. Nothing is learned.

        The round is remembered under its `id`, for `settle`, or else by its forecasts, for `update`. Several
        rounds take a sequence of ids. `horizon` numbers the rounds of one origin from 1, as a table does.
        """
        stream = self._stream
        with self._lock:
            if self._held:
                self._remember_held()
            quick = stream.quick if confidence is None else None
            if id is not None:
                is_new = isinstance(id, Hashable) and not self.is_pending(id)
                if is_new or not isinstance(id, Hashable):
                    stream.origin += 1
                if stream.keeper and not is_new:  # The round that it replaces must first free its reserve.
                    quick = None
            if not (
                quick
                and type(horizon) is int
                and 0 < horizon <= stream.learner.horizons
                and (key := quick.key(x))
                and quick.forecast(key, stream.origin, horizon)
            ):
                return self._predict(x, confidence, id, horizon)
            if id is None and not stream.pending.by_key:
                self._held = key
            else:
                self._remember(quick, key, None if id is None else advice.one_id(id))
            return quick.cells[0]

    def intervals(
        self, x: Any = None, confidence: Forecasts | None = None, *, id: Any = None, horizon: ArrayLike = 1
    ) -> dict[float, Any]:
        """For each level, the interval (low, high) around `predict(x)`, or an array of them for several rounds.

        Nothing is learned or remembered. Given the `id` of a pending round, it is the interval that the round
        was issued with. The ends are NaN until an outcome is known.
        """
        stream = self._stream
        with self._lock:
            self._remember_held()
            if stream.intervals is None:
                raise SettingError("This Combiner learns no intervals. Make one with level=[80, 95].")
            if x is None and id is None:
                raise InputError(
                    "No round was given. Pass the experts' forecasts, or the id of a pending round."
                )
            if x is None or (isinstance(id, Hashable) and self.is_pending(id)):
                several = isinstance(id, list | range | np.ndarray)
                rows = stream.pending.records(list(id) if several else [advice.one_id(id)])
            else:
                rows, several = self._rounds(x, confidence, horizon)
                rows = self._tried(rows)
            ends = stream.intervals.issued(rows, stream.records)
            return ends if several else {level: tuple(pair[0].tolist()) for level, pair in ends.items()}

    def settle(self, id: Any, y: ArrayLike) -> None:
        """Learn the outcome of the round that was forecast under `id`, or of several. NaN says that it has none.

        All outcomes that are settled between two forecasts are one batch.
        """
        stream = self._stream
        with self._lock:
            self._remember_held()
            rounds, quick = stream.pending.rounds, stream.quick
            found = rounds.get((advice.one_id(id),)) if quick and isinstance(y, NUMBERS) else None
            if quick and found and not stream.unheard and quick.learn(SETTLE, found.record, y, None):  # type: ignore[arg-type]
                del rounds[id,]
                stream.updates += 1
                return
            outcomes = numbers(y, "outcomes")
            ids = advice.ids(id, outcomes.size) if outcomes.ndim else [advice.one_id(id)]
            if ids:
                rows = stream.pending.records(ids)
                stream.learn(rows, outcomes, close=False)
                if stream.keeper:
                    stream.keeper.settle(rows, outcomes, stream.records, self.experts)
            stream.pending.drop(ids)

    def withdraw(self, id: Hashable) -> None:
        """Forget a pending round, and free what a promise had set aside for it. It can no longer be settled."""
        with self._lock:
            self._stream.withdraw([advice.one_id(id)])

    def update(self, x: Any, y: ArrayLike, forecast: ArrayLike | None = None, confidence: Any = None) -> None:
        """Learn from one round, or from a batch if `y` is a sequence.

        A round that `predict` has seen is found by `x`. `forecast` is what was issued for it: it tells apart
        rounds with the same `x`, and is what the regret counts, should it differ from what `predict` gave.
        """
        stream = self._stream
        with self._lock:
            if confidence is not None or not self._update_quickly(x, y, forecast):
                self._remember_held()
                self._update(x, numbers(y, "outcomes"), forecast, confidence)
            stream.origin += 1

    def is_pending(self, id: Hashable) -> bool:
        """Whether a round was forecast under this id, and awaits its outcome."""
        return (id,) in self._stream.pending.rounds

    @property
    def experts(self) -> list[Hashable]:
        """Their names, in the order in which they joined."""
        return self._stream.experts

    @property
    def weights(self) -> dict[Hashable, Any]:
        """Each expert's weight in a next round in which all are awake and agree."""
        with self._lock:
            return self._stream.weights()

    @property
    def certificate(self) -> Certificate:
        with self._lock:
            return self._stream.learner.certificate()

    @property
    def promise(self) -> Audit | None:
        """How the promise has been kept, if one was made."""
        with self._lock:
            return self._stream.keeper.audit() if self._stream.keeper else None

    def _remember(self, quick: QuickRound, key: bytes, id: Hashable | None) -> None:
        stream = self._stream
        self._latest = stream.updates, quick.buffer.tobytes()
        stream.pending.add(self._latest[1], key, id)

    def _remember_held(self) -> None:
        stream = self._stream
        if stream.quick and self._held:
            self._remember(stream.quick, self._held, None)
            self._held = None

    def _rounds(self, x: Any, confidence: Any, horizon: ArrayLike) -> tuple[Floats, bool]:
        """The records of the rounds in `x`, and whether it is a sequence of rounds."""
        x, confidence = advice.labelled(x), advice.labelled(confidence)
        several = advice.is_several(x, self.target)
        if not several:
            x, confidence = [x], None if confidence is None else [confidence]
        return self._stream.read(x, confidence, len(x), advice.horizons(horizon, len(x))), several

    def _tried(self, rows: Floats) -> Floats:
        """The records as `predict` has just filled them in, or else as it would."""
        stream, (updates, records) = self._stream, self._latest
        inputs = slice(stream.records.extras.start, None)
        if updates != stream.updates:  # These rounds would open a new origin.
            rows[:, stream.records.origin].view(np.int64)[:] += 1
        elif len(records) == rows.nbytes:
            latest = np.frombuffer(records).reshape(rows.shape)
            if np.array_equal(latest[:, inputs], rows[:, inputs], equal_nan=True):
                return latest
        return stream.detached().issue(rows)

    def _predict(self, x: Any, confidence: Any, id: Any, horizon: ArrayLike) -> Any:
        stream, (rows, several) = self._stream, self._rounds(x, confidence, horizon)
        count = len(rows)
        ids = [None] * count if id is None else advice.ids(id, count) if several else [advice.one_id(id)]
        stream.issue(rows, replaced=[one for one in ids if self.is_pending(one)])
        if stream.intervals:
            self._latest = stream.updates, rows.tobytes()
        for row, one in zip(rows, ids, strict=True):
            stream.pending.add(row.tobytes(), stream.records.key(row.tobytes()), one)
        issued = rows[:, 0] if self.target.kind == "point" else rows[:, stream.records.issued]
        return issued.copy() if several else issued[0].item() if issued.ndim == 1 else issued[0].copy()

    def _update_quickly(self, x: Any, y: Any, forecast: Any) -> bool:
        stream = self._stream
        quick, pending = stream.quick, stream.pending
        if not (quick and isinstance(y, NUMBERS) and not stream.unheard and (key := quick.key(x))):
            return False
        if forecast is None and key == self._held:
            if learned := quick.learn(UPDATE, quick.buffer, y, None):
                self._held, stream.updates = None, stream.updates + 1
            return learned
        if not (forecast is None or (isinstance(forecast, NUMBERS) and forecast == forecast)):
            return False
        if self._held:
            self._remember_held()
        if found := pending.find(key, forecast):
            record = found.record
        elif (
            forecast is None
            and not (pending.expects(1) or stream.keeper)
            and quick.forecast(key, stream.origin, 1)
        ):
            record = quick.buffer.tobytes()
        else:
            return False
        if not quick.learn(UPDATE, record, y, forecast):
            return False
        pending.claim(found, late=forecast is not None)
        stream.updates += 1
        return True

    def _update(self, x: Any, outcomes: Floats, forecast: Any, confidence: Any) -> None:
        stream = self._stream
        x, confidence = advice.labelled(x), advice.labelled(confidence)
        if outcomes.ndim == 0:
            x, confidence, outcomes = [x], None if confidence is None else [confidence], outcomes.reshape(1)
        check_outcomes(outcomes, self.target)
        if outcomes.ndim > 1:
            raise InputError(f"Got outcomes of shape {outcomes.shape}. Give one outcome for each round.")
        rows = stream.read(x, confidence, outcomes.size)
        records, pending = stream.records, stream.pending
        if not outcomes.size:
            return
        issued = None if forecast is None else advice.issued(forecast, len(rows), self.target)
        found = self._recall(rows, issued, keep_confidence=confidence is not None)
        new = np.flatnonzero([one is None for one in found])
        rows[new] = stream.propose(rows[new])
        lost = new if issued is not None or pending.expects(len(rows)) else new[:0]
        rows[lost, records.clocks], rows[lost, records.issued] = FORGOTTEN, np.nan
        if issued is not None:
            rows[:, records.issued] = np.where(np.isnan(issued), rows[:, records.issued], issued)
        if stream.intervals:
            rows[new] = stream.intervals.forecast(rows[new], records)
        stream.learn(rows, outcomes, close=True)
        if stream.keeper and len(new) < len(rows):  # The promise is only about what `predict` gave.
            predicted = np.array([np.frombuffer(one.record) for one in found if one])
            stream.keeper.settle(predicted, np.delete(outcomes, new), records, self.experts)
        stream.unheard.difference_update(advice.names(x, []) if advice.are_dicts(x) else ())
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
        stream = self._stream
        records, taken = stream.records, Counter[int]()
        found: list[Remembered | None] = [None] * len(rows)
        recalled = slice(records.confidence.start if keep_confidence else None)
        for t, row in enumerate(rows if stream.pending.by_key else ()):
            if one := stream.pending.find(
                records.key(row.tobytes()), None if issued is None else issued[t], len(rows), taken
            ):
                found[t], row[recalled] = one, np.frombuffer(one.record)[recalled]
                taken[one.turn] += 1
        return found

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            self._remember_held()
            stream = self._stream.detached()
            stream.pending = copy.deepcopy(stream.pending)
            return vars(self) | {"_stream": stream, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())
        self._stream.use(self._stream.learner)

    def __repr__(self) -> str:
        return f"Combiner(rule='{self.rule}', loss='{self.target.loss}', experts={len(self.experts)})"
