"""A River regressor."""

import copy
import datetime
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from hedgecast import losses, rules
from hedgecast.engine.combiner import Combiner
from hedgecast.errors import MissingExtraError, SettingError

try:
    from river import base, optim
except ImportError:
    raise MissingExtraError("hedgecast.adapters.river", "river") from None


class CombinerRegressor(base.Regressor):
    """Combine forecasts online: those in `x`, or those that `models` make from it.

    River does not say which forecast a late outcome belongs to. So the last `pending` forecasts are
    remembered by their `x`, and an outcome is judged against what was issued for it.

    Parameters
    ----------
    models
        Regressors to combine and train, as in `ensemble.EWARegressor`. Without them, `x` maps each
        expert to its forecast: absent experts sleep, new ones join, and dates are passed over.
    loss
        A loss of hedgecast or of River, a name, or a function `loss(y, p)`.
    learning_rate
        As in `ensemble.EWARegressor`: it selects exponential weights at that rate, in place of `rule`.
    rule
        A rule of hedgecast, or its name.
    experts
        The only keys of `x` that are forecasts. Rules that depend on the number of experts need this
        if some are absent at first.
    pending
        How many forecasts may await their outcomes.

    Examples
    --------
    >>> model = CombinerRegressor(rule="mlpoly")
    >>> model.learn_one({"a": 1.0, "b": 3.0}, 3.0)
    >>> model.predict_one({"a": 5.0, "b": 7.0})
    7.0
    """

    def __init__(
        self,
        models: Iterable[Any] | None = None,
        loss: Any = "squared",
        learning_rate: float | None = None,
        rule: rules.RuleLike = "auto",
        experts: Sequence[Hashable] | None = None,
        pending: int = 1000,
    ) -> None:
        self.models = None if models is None else list(models)
        self.loss, self.learning_rate, self.rule = loss, learning_rate, rule
        self.experts, self.pending = experts, pending
        if self.models is not None and experts is not None:
            raise SettingError("Both models and experts say whose forecasts to combine. Pass only one.")
        if learning_rate is not None:
            if rule != "auto":
                raise SettingError(
                    f"learning_rate selects the rule hedge, but the rule is {rule}. Pass only one."
                )
            rule = rules.Hedge(eta=learning_rate, gradient=False)
        roster = experts if self.models is None else len(self.models)
        self.combiner = Combiner(rule, _our_loss(loss), experts=roster, lookback=pending)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import linear_model, preprocessing

        yield {}
        kinds = linear_model.LinearRegression, linear_model.PARegressor
        yield {"models": [preprocessing.StandardScaler() | kind() for kind in kinds]}

    @property
    def weights(self) -> dict[Hashable, float] | list[float]:
        """The next round's weights: by expert, or a list in the order of `models`."""
        weights = self.combiner.weights
        return weights if self.models is None else list(weights.values())

    @property
    def _raw_memory_usage(self) -> int:
        """River follows every reference. Here that would lead into Numba's compiler, so measure the state alone."""
        twin = copy.copy(self)
        vars(twin)["combiner"] = copy.deepcopy(self.combiner.__getstate__())
        return super(CombinerRegressor, twin)._raw_memory_usage

    def predict_one(self, x: dict[Any, Any]) -> float:
        return self.combiner.predict(self._forecasts(x), id=_key(x))

    def learn_one(self, x: dict[Any, Any], y: float) -> None:
        if self.combiner.is_pending(key := _key(x)):
            self.combiner.settle(key, y)
        else:
            self.combiner.update(self._forecasts(x), y)
        for model in self.models or ():
            model.learn_one(x, y)

    def _forecasts(self, x: dict[Any, Any]) -> dict[Any, Any]:
        if self.models is not None:
            return {number: model.predict_one(x) for number, model in enumerate(self.models)}
        if self.experts is not None:
            return {name: x[name] for name in self.experts if name in x}
        return {name: value for name, value in x.items() if not isinstance(value, datetime.date)}


def _key(x: dict[Any, Any]) -> Hashable:
    """The same for equal features, in any order and in a copy. NaN, which equals nothing, is as if absent."""
    try:
        return frozenset([item for item in x.items() if item[1] == item[1]])
    except (TypeError, ValueError):  # A feature is a list or an array.
        return frozenset((name, repr(value)) for name, value in x.items())


def _our_loss(loss: Any) -> Any:
    # River's Quantile learns the level alpha by its gradient, though its value is that of 1 - alpha.
    if type(loss) is optim.losses.Quantile:
        return losses.Pinball(loss.alpha)
    return {optim.losses.Squared: "squared", optim.losses.Absolute: "absolute"}.get(type(loss), loss)
