"""Pinball loss."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from hedgecast.errors import SettingError
from hedgecast.losses.base import ClosedForms, Loss


@dataclass(frozen=True)
class Pinball(Loss):
    """`level` for each unit short and `1 - level` for each unit over. The best forecast is that quantile.

    Quantile forecasts bring their own levels, which replace this one.

    >>> float(Pinball(0.75)(y=5, p=1))
    3.0
    """

    name = "pinball"
    quantile = True
    level: float = 0.5

    def __post_init__(self) -> None:
        if not (isinstance(self.level, Real) and 0 < float(self.level) < 1):
            raise SettingError(
                f"Pinball loss needs a level between 0 and 1, but got {self.level}. "
                "For the 90% quantile, use pinball:0.9."
            )

    @staticmethod
    def value(y: Any, p: Any, a: Any) -> Any:
        return ((p > y) - a) * (p - y)

    @staticmethod
    def slope(y: Any, p: Any, a: Any) -> Any:
        return (p > y) - a

    @staticmethod
    def reach(y: float, budget: float, a: float) -> float:
        return abs(y - min(budget / (a if y == 1.0 else 1.0 - a), 1.0))

    def closed_forms(self) -> ClosedForms:
        return ClosedForms(S=lambda p: 0 * p, R=lambda p: p + math.inf, c=math.inf)

    @property
    def parameter(self) -> float:
        return float(self.level)
