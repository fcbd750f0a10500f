"""Absolute loss."""

from typing import Any

import numpy as np

from hedgecast.losses.base import Loss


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
