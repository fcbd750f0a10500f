"""Absolute loss."""

import math
from typing import Any

import numpy as np

from hedgecast.losses.base import ClosedForms, Loss


class Absolute(Loss):
    """|p - y|. The best forecast is the median.

    >>> float(Absolute()(y=1, p=4))
    3.0
    """

    name = "absolute"

    @staticmethod
    def value(y: Any, p: Any, a: Any) -> Any:
        return abs(p - y)

    @staticmethod
    def slope(y: Any, p: Any, a: Any) -> Any:
        return np.sign(p - y)

    @staticmethod
    def reach(y: float, budget: float, a: float) -> float:
        return abs(y - min(budget, 1.0))

    def closed_forms(self) -> ClosedForms:
        return ClosedForms(S=lambda p: 0 * p, R=lambda p: p + math.inf, c=math.inf, least_c=least_c)


def least_c(eta: float) -> float:
    """1 / (2 ln(2 / (1 + e^-eta))). The hardest round has experts at 0 and 1, with equal weights."""
    return -0.5 / math.log1p(math.expm1(-eta) / 2)
