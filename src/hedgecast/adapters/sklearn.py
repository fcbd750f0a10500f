"""A scikit-learn regressor."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats
from hedgecast.engine import Run, replay
from hedgecast.engine.combiner import Combiner
from hedgecast.errors import MissingExtraError
from hedgecast.losses import LossLike
from hedgecast.rules import RuleLike
from hedgecast.theory.batch import Predictor, online_to_batch

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError:
    raise MissingExtraError("hedgecast.adapters.sklearn", "sklearn") from None

_FORECASTS = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class CombinerRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Combine the columns of X, each an expert's forecasts. Rows are rounds, in time order; NaN is asleep.

    `predict` uses what was learned by the end of fitting. With `average`, it is the mean of the predictors
    held before each example, which suits examples that are independent and identically distributed.

    Fitted, it has `combiner_` (with `regret` and `bound`), `weights_` and, with `average`, `predictor_`.

    >>> model = CombinerRegressor("mlpoly").fit([[1.0, 3.0], [1.0, 3.0]], [3.0, 3.0])
    >>> model.predict([[5.0, 7.0], [5.0, np.nan]]).tolist()
    [7.0, 5.0]
    """

    def __init__(
        self,
        rule: RuleLike = "auto",
        loss: LossLike = "squared",
        *,
        prior: ArrayLike | None = None,
        average: bool = False,
    ) -> None:
        self.rule, self.loss, self.prior, self.average = rule, loss, prior, average

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Forget everything, and learn from these rounds one after another."""
        for name in ("combiner_", "predictor_"):
            self.__dict__.pop(name, None)
        return self.partial_fit(X, y)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Go on learning. However the rounds are cut into calls, the result is that of one `fit`."""
        first = not self.__sklearn_is_fitted__()
        forecasts, outcomes = validate_data(self, X, y, reset=first, y_numeric=True, **_FORECASTS)
        outcomes = outcomes.astype(float)
        prior: Any = self.prior
        if first:
            combiner = Combiner(self.rule, self.loss, experts=forecasts.shape[1], prior=prior, lookback=0)
        else:
            combiner = copy.deepcopy(self.combiner_)  # so that a refused round leaves no trace
        for row, outcome in zip(forecasts, outcomes, strict=True):
            combiner.update(row, outcome)
        if self.average if first else hasattr(self, "predictor_"):
            self.predictor_: Predictor = self._averaged(forecasts, outcomes, first)
        self.combiner_: Combiner = combiner
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The combined forecasts, NaN where every expert sleeps. Nothing is learned between rows."""
        check_is_fitted(self)
        forecasts = validate_data(self, X, reset=False, **_FORECASTS)
        if hasattr(self, "predictor_"):
            return self.predictor_.predict(forecasts)
        return self.combiner_.predict(forecasts)

    def replay(self, X: ArrayLike, y: ArrayLike, delay: int = 0) -> Run:
        """A backtest with these settings, each row forecast from the earlier ones. It changes no state."""
        return replay(X, y, self.rule, self.loss, delay, prior=self.prior)

    @property
    def weights_(self) -> Floats:
        """The experts' weights after the last round."""
        return np.array(list(self.combiner_.weights.values()))

    def _averaged(self, forecasts: Floats, outcomes: Floats, first: bool) -> Predictor:
        if not first:
            earlier = self.predictor_.run.rounds
            forecasts = np.concatenate([earlier.forecasts[:, 0], forecasts])
            outcomes = np.concatenate([earlier.outcomes, outcomes])
        run = self.replay(forecasts.copy(), outcomes)  # A run keeps its input.
        return Predictor(run, None) if np.isnan(forecasts).any() else online_to_batch(run)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "combiner_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.regressor_tags.poor_score = True  # on features that are not forecasts of y
        return tags
