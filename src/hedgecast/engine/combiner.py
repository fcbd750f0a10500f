"""`Combiner`: one series, one round at a time."""

import copy
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgecast import rules
from hedgecast.compiled import Floats
from hedgecast.engine.certificate import Certificate, Certified
from hedgecast.engine.checks import check_forecasts, check_values, numbers
from hedgecast.engine.learner import Learner, Sheet
from hedgecast.engine.lookback import Lookback
from hedgecast.engine.shortcut import PREDICT, UPDATE, Shortcut
from hedgecast.engine.step import CLOSE, FORECAST, LEARN
from hedgecast.errors import InputError, RoundError, SettingError
from hedgecast.losses import LossLike
from hedgecast.rules import RuleLike
from hedgecast.rules.target import Target

Forecasts = Mapping[Any, Any] | ArrayLike
ONE_STREAM = np.zeros(1, np.int32)


class Combiner(Certified):
    """A combination that learns as outcomes arrive, in constant memory. It pickles.

    A round's forecasts are a sequence, or a dict from expert to forecast: absent names sleep and new
    ones join. Rules that depend on the number of experts need `experts` up front for that. With
    `quantiles` or a number of `classes`, each expert's forecast is a sequence itself.

    Rules built from other rules, `auto` among them, judge their members by what those forecast at
    the time. For a late outcome they look that up in their last `lookback` states; beyond that they
    use the members' current forecasts, and the bound still holds.

    >>> model = Combiner("mlpoly")
    >>> model.predict({"a": 1.0, "b": 3.0})
    2.0
    >>> model.update({"a": 1.0, "b": 3.0}, 3.0)
    >>> model.weights
    {'a': 0.0, 'b': 1.0}
    """

    def __init__(
        self,
        rule: RuleLike = "auto",
        loss: LossLike | None = None,
        *,
        experts: Sequence[Hashable] | int | None = None,
        prior: Mapping[Any, float] | Sequence[float] | None = None,
        quantiles: Sequence[float] | None = None,
        classes: int | None = None,
        lookback: int = 128,
    ) -> None:
        self.rule, self.prior = rules.resolve(rule), prior
        self.target = Target.for_arrays(loss, classes if quantiles is None else len(quantiles), quantiles)
        self.experts: list[Hashable] = []
        self._updates = 0
        self._learner = Learner(self.rule, self.target, 1, ONE_STREAM)  # until the experts are known
        self._lookback = Lookback(lookback)
        self._shortcut: Shortcut | None = None
        if experts is not None:
            names = list(range(experts) if isinstance(experts, int | np.integer) else experts)
            if not names or len(set(names)) < len(names):
                raise SettingError(f"The experts {names} are none, or name someone twice. List each once.")
            self._adopt(names, self._joined(names))

    def predict(self, x: Forecasts, confidence: Forecasts | None = None) -> Any:
        """The combined forecast, NaN if nobody is awake, or an array for several rounds. It changes no state."""
        if (
            confidence is None
            and self._shortcut
            and (quick := self._shortcut.run(PREDICT, x, 0.0)) is not None
        ):
            self._lookback.hint(self._updates, quick)
            return quick
        x, confidence = _labelled(x), _labelled(confidence)
        if self._several(x):
            degrees = [None] * len(x) if confidence is None else confidence
            if not hasattr(degrees, "__len__") or len(degrees) != len(x):
                raise InputError(f"Got forecasts for {len(x)} rounds. Give confidences for each of them.")
            return np.array([self.predict(*round) for round in zip(x, degrees, strict=True)])
        names = self._names([x])
        if not names:
            return math.nan
        learner = self._joined(names)
        sheet = self._issue(
            learner, names, [x], np.full(1, np.nan), None if confidence is None else [confidence]
        )
        self._lookback.hint(self._updates, np.nansum(sheet.issued[0]))
        return sheet.issued.item() if self.target.kind == "point" else sheet.issued[0]

    def update(self, x: Any, y: ArrayLike, forecast: ArrayLike | None = None, confidence: Any = None) -> None:
        """Learn from one round, or from a batch if `y` is a sequence.

        For an outcome that arrives after other updates, pass the `forecast` that was issued for it.
        """
        self._lookback.save(self._updates, self._learner.memory)
        if confidence is None and self._update_quickly(x, y, forecast):
            self._updates += 1
            return
        x, confidence, outcomes = _labelled(x), _labelled(confidence), numbers(y, "outcomes")
        if outcomes.ndim == 0:
            x, confidence, outcomes = [x], None if confidence is None else [confidence], outcomes.reshape(1)
        elif not (isinstance(x, Sequence) and all(isinstance(row, Mapping) for row in x)):
            x = np.atleast_1d(numbers(x, "forecasts"))
        if len(x) != len(outcomes):
            raise InputError(
                f"Got forecasts for {len(x)} rounds and outcomes for {len(outcomes)}. Give one outcome for each round."
            )
        names = self._names(x)
        if not names or not outcomes.size:
            return
        learner = self._joined(names)  # a copy, so that a refused batch leaves no trace
        sheet = self._issue(learner, names, x, outcomes, confidence)
        lookback = self._lookback.fitted(self._learner, learner)
        lookback.save(self._updates, learner.memory)
        if forecast is not None:
            issued = numbers(forecast, "issued forecasts")
            if issued.size != sheet.issued.size or np.isinf(issued).any():
                raise InputError(
                    f"The issued forecasts {issued} do not fit. Pass what predict gave for each round."
                )
            check_forecasts(issued.reshape(*sheet.issued.shape, 1), self.target)
            lookback.recall(self._updates, learner, sheet, issued.reshape(sheet.issued.shape))
        learner.run(np.append(4 * np.arange(outcomes.size) + LEARN, CLOSE), sheet)
        self._updates += 1
        self._lookback = lookback
        self._adopt(names, learner)

    @property
    def weights(self) -> dict[Hashable, Any]:
        """Each expert's weight in a next round in which all are awake and agree."""
        width = self.target.width
        weights = self._learner.weights_for(np.full((1, width, self._learner.experts), 1 / width))[0]
        return dict(zip(self.experts, (weights[0] if width == 1 else weights.T).tolist(), strict=False))

    @property
    def certificate(self) -> Certificate:
        return self._learner.certificate()

    def _update_quickly(self, x: Any, y: Any, forecast: Any) -> bool:
        shortcut, lookback, update = self._shortcut, self._lookback, self._updates
        if shortcut is None or not (forecast is None or isinstance(forecast, float)):
            return False
        if forecast is None or lookback.states is None:
            return shortcut.run(UPDATE, x, y, math.nan if forecast is None else forecast) is not None
        lateness = next(lookback.candidates(update, forecast))
        if shortcut.run(UPDATE, x, y, forecast, lookback.state(update, lateness)) is None:
            return False
        lookback.found(update, forecast, lateness)
        return True

    def _several(self, x: Any) -> bool:
        """Whether these are the forecasts of several rounds."""
        if isinstance(x, Sequence) and x and all(isinstance(row, Mapping) for row in x):
            return True
        one = 1 if self.target.kind == "point" else 2
        return not isinstance(x, Mapping) and numbers(x, "forecasts").ndim == one + 1

    def _names(self, rows: Any) -> list[Hashable]:
        """The experts so far, then any that are new in `rows`."""
        if len(rows) and isinstance(rows[0], Mapping):
            return list(dict.fromkeys([*self.experts, *(name for row in rows for name in row)]))
        table = numbers(rows, "forecasts")
        if table.size and table.ndim < 2:
            raise InputError(
                f"Got {table} as forecasts. For each round, give a sequence or a dict of the experts' forecasts."
            )
        return self.experts or list(range((*table.shape, 0)[1]))

    def _joined(self, names: list[Hashable]) -> Learner:
        """A copy of the learner, for these experts."""
        if len(names) == len(self.experts):
            return self._learner.copy()
        prior = (
            [self.prior.get(name, 1.0) for name in names] if isinstance(self.prior, Mapping) else self.prior
        )
        if not self._updates:
            return Learner(self.rule, self.target, len(names), ONE_STREAM, prior)
        if self._learner.needs_roster:
            raise InputError(
                f"Expert {names[len(self.experts)]!r} is new, but the rule {self.rule.name} depends on the number "
                "of experts. List them all up front with experts=[...], or use auto or mlpoly."
            )
        return self._learner.grown(len(names), ONE_STREAM, prior)

    def _adopt(self, names: list[Hashable], learner: Learner) -> None:
        if len(names) == len(self.experts):
            self._learner.memory[:] = learner.memory
            return
        self._lookback = self._lookback.fitted(self._learner, learner)
        self.experts, self._learner, self._shortcut = names, learner, Shortcut.of(learner, names)

    def _issue(self, learner: Learner, names: list[Hashable], x: Any, y: Floats, confidence: Any) -> Sheet:
        """Check some rounds and forecast them."""
        width, point = self.target.width, self.target.kind == "point"
        table = _table(x, names, np.nan if point else np.full(width, np.nan), "forecasts")
        wanted = (y.size, len(names), *([] if point else [width]))
        c = None if confidence is None else _table(confidence, names, 1.0, "confidences")
        if table.shape != wanted or y.ndim != 1 or (c is not None and c.shape != wanted[:2]):
            raise InputError(
                f"Got forecasts of shape {table.shape} and outcomes of shape {y.shape}, where {len(names)} experts "
                f"call for {wanted}. Give each expert a forecast (NaN if asleep), or use a dict to let experts join."
            )
        by_part = table[:, None] if point else table.transpose(0, 2, 1)
        sheet = learner.sheet(by_part, y, np.zeros(y.size, np.int32), c)
        try:
            check_values(by_part, y, c, self.target)
            learner.run(4 * np.arange(y.size) + FORECAST, sheet)
        except RoundError as error:
            error.round += self._updates if y.size == 1 else 0
            error.expert = None if error.expert is None else names[error.expert]
            raise
        return sheet

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_shortcut": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._learner = self._learner.copy()  # copy.copy must not share the memory
        self._lookback = copy.deepcopy(self._lookback)
        self._shortcut = Shortcut.of(self._learner, self.experts)

    def __repr__(self) -> str:
        return f"Combiner(rule='{self.rule}', loss='{self.target.loss}', experts={len(self.experts)})"


def _labelled(x: Any) -> Any:
    """A pandas row, or a frame of any kind, as dicts: their experts go by name, not by position."""
    if hasattr(x, "columns"):
        names = getattr(x, "column_names", x.columns)
        return [dict(zip(names, row, strict=True)) for row in numbers(x, "forecasts")]
    return x.to_dict() if hasattr(x, "to_dict") else x


def _table(rows: Any, names: list[Hashable], absent: Any, what: str) -> Floats:
    if len(rows) and isinstance(rows[0], Mapping):
        rows = [[row.get(name, absent) for name in names] for row in rows]
    return numbers(rows, what)
