"""Percentage loss."""

from typing import Any

import numpy as np

from hedgecast.losses.base import Loss


class Percentage(Loss):
    """|p - y| / |y|. It is undefined at y = 0: such rounds are neither scored nor learned.

    >>> float(Percentage()(y=10, p=8))
    0.2
    """

    name = "percentage"

    @staticmethod
    def value(y: Any, p: Any, a: Any) -> Any:
        return abs(p - y) / abs(y)

    @staticmethod
    def slope(y: Any, p: Any, a: Any) -> Any:
        return np.sign(p - y) / abs(y)

    @staticmethod
    def defined(y: Any) -> Any:
        return abs(y) > 0.0
