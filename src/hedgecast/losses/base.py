"""What every loss provides."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgecast.compiled import Floats


class ClosedForms(NamedTuple):
    """What is known exactly about a loss on binary outcomes. `analysis.py` defines the terms."""

    S: Callable[[Any], Any]
    R: Callable[[Any], Any]
    c: float  # infinite for a loss that is linear in p
    least_c: Callable[[float], float] | None = None  # of eta, where that exceeds 1 / c


@dataclass(frozen=True)
class Loss:
    """The cost of forecasting p when y happens. Call it on numbers or arrays: `loss(y, p)`.

    The static methods are compiled into the loop, and are written so that they also work on arrays.
    Their last argument `a` is the loss's one number: a quantile level, or a class.
    """

    name: ClassVar[str]
    convex: ClassVar[bool] = True  # if not known to be, each run checks the inequalities it relies on
    differentiable: ClassVar[bool] = True
    probabilities: ClassVar[bool] = False  # forecasts and outcomes must lie in [0, 1]
    quantile: ClassVar[bool] = False  # the best forecast misses mostly on one side
    classes: ClassVar[bool] = False  # y is a class, and a round's loss sums over the classes `a`

    @staticmethod
    def value(y: Any, p: Any, a: Any) -> Any:
        raise NotImplementedError

    @staticmethod
    def slope(y: Any, p: Any, a: Any) -> Any:
        """A subgradient in p."""
        raise NotImplementedError

    @staticmethod
    def defined(y: Any) -> Any:
        """Whether a round with this outcome is scored and learned."""
        return y == y

    @staticmethod
    def advice(p: Any) -> Any:
        """An expert's forecast as the learner uses it."""
        return p

    @staticmethod
    def reach(y: float, budget: float, a: float) -> float:
        """For y = 0 or 1, the forecast farthest from y that costs at most `budget`. NaN: search for it."""
        return math.nan

    def closed_forms(self) -> ClosedForms | None:
        """Without them, the loss is analysed numerically."""
        return None

    @property
    def parameter(self) -> float:
        """The `a` for point forecasts."""
        return 0.0

    def for_classes(self) -> "Loss | None":
        """The same loss over several classes, if there is one."""
        return self if self.classes else None

    @property
    def calls_python(self) -> bool:
        """Whether it can fail at any point of an update, which must then be made on a copy."""
        return False

    def check(self) -> None:
        """Raise whatever went wrong inside the loop, where nothing can be raised."""

    def __call__(self, y: ArrayLike, p: ArrayLike, a: ArrayLike | None = None) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.value(np.asarray(y, float), np.asarray(p, float), self.parameter if a is None else a)

    def __str__(self) -> str:
        return ":".join([self.name, *(repr(getattr(self, field.name)) for field in fields(self))])
