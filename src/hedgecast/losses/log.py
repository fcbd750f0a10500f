"""Log loss."""

import math
from typing import Any

import numpy as np

from hedgecast.compiled import piece
from hedgecast.losses.base import ClosedForms, Loss

FLOOR = 2.0**-50  # 1 - FLOOR is exact, so both ends have the same cap


@piece
def _inside(p: Any) -> Any:
    return np.minimum(np.maximum(p, FLOOR), 1.0 - FLOOR)


class Log(Loss):
    """-ln of the probability given to what happened.

    Probabilities are kept 2^-50 away from 0 and 1, so a confident miss costs 34.66, not infinity.

    >>> round(float(Log()(y=1, p=0.25)), 4)
    1.3863
    """

    name = "log"
    probabilities = True

    @staticmethod
    def value(y: Any, p: Any, a: Any) -> Any:
        return -y * np.log(_inside(p)) - (1.0 - y) * np.log(1.0 - _inside(p))

    @staticmethod
    def slope(y: Any, p: Any, a: Any) -> Any:
        return (1.0 - y) / (1.0 - _inside(p)) - y / _inside(p)

    @staticmethod
    def advice(p: Any) -> Any:
        return _inside(p)

    @staticmethod
    def reach(y: float, budget: float, a: float) -> float:
        return math.exp(-budget) if y == 1.0 else -math.expm1(-budget)

    def closed_forms(self) -> ClosedForms:
        return ClosedForms(
            S=lambda p: (p * (1 - p)) ** -2, R=lambda p: 0 * p + 1, c=1.0, least_c=lambda _: 1.0
        )

    def for_classes(self) -> Loss:
        return ClassLog()


class ClassLog(Log):
    """`Log` over several classes: only the class that happened costs anything."""

    classes = True

    @staticmethod
    def value(y: Any, p: Any, a: Any) -> Any:
        return -np.log(_inside(p)) * (y == a)

    @staticmethod
    def slope(y: Any, p: Any, a: Any) -> Any:
        return -1.0 / _inside(p) * (y == a)
