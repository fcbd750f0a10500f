"""Hellinger loss."""

import math
from typing import Any

import numpy as np

from hedgecast.losses.base import ClosedForms, Loss

# The slope is infinite at 0 and 1. The tangent from this close is within 1e-12 of the loss there.
FLOOR = 1e-24


class Hellinger(Loss):
    """1 - sqrt(py) - sqrt((1-p)(1-y)): for an event, 1 - the root of the probability it was given.

    >>> float(Hellinger()(y=1, p=0.25))
    0.5
    """

    name = "hellinger"
    probabilities = True

    @staticmethod
    def value(y: Any, p: Any, a: Any) -> Any:
        return 1.0 - np.sqrt(abs(p) * y) - np.sqrt(abs(1.0 - p) * (1.0 - y))

    @staticmethod
    def slope(y: Any, p: Any, a: Any) -> Any:
        return 0.5 * (np.sqrt((1.0 - y) / np.maximum(1.0 - p, FLOOR)) - np.sqrt(y / np.maximum(p, FLOOR)))

    @staticmethod
    def reach(y: float, budget: float, a: float) -> float:
        spent = min(budget, 1.0)
        return (1.0 - spent) * (1.0 - spent) if y == 1.0 else spent * (2.0 - spent)

    def closed_forms(self) -> ClosedForms:
        return ClosedForms(
            S=lambda p: (p * (1 - p)) ** -1.5 / 8,
            R=lambda p: np.sqrt(p * (1 - p)) * (np.sqrt(p) + np.sqrt(1 - p)),
            c=math.sqrt(0.5),
        )
