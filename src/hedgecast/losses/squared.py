"""Squared loss."""

import math
from typing import Any

from hedgecast.losses.base import ClosedForms, Loss


class Squared(Loss):
    """(p - y)^2. The best forecast is the mean.

    >>> float(Squared()(y=1, p=4))
    9.0
    """

    name = "squared"

    @staticmethod
    def value(y: Any, p: Any, a: Any) -> Any:
        return (p - y) * (p - y)

    @staticmethod
    def slope(y: Any, p: Any, a: Any) -> Any:
        return 2.0 * (p - y)

    @staticmethod
    def reach(y: float, budget: float, a: float) -> float:
        return abs(y - math.sqrt(min(budget, 1.0)))

    def closed_forms(self) -> ClosedForms:
        return ClosedForms(S=lambda p: 0 * p + 4, R=lambda p: 2 * p * (1 - p), c=0.5, least_c=_least_c)


def _least_c(eta: float) -> float:
    """For eta > 2. The hardest round has equal weights on (1 ± m) / 2, where m = tanh(eta m / 2) > 0."""
    low, m = 0.0, 1.0
    for _ in range(60):
        middle = (low + m) / 2
        low, m = (middle, m) if math.tanh(eta * middle / 2) > middle else (low, middle)
    # eta (1 + m^2) - 4 ln cosh(eta m / 2), in a form that neither overflows nor cancels
    return 1 / (eta * (1 - m) ** 2 - 4 * math.log1p(math.expm1(-eta * m) / 2))
