"""Zero-one loss."""

from typing import Any

from hedgecast.losses.base import Loss


class ZeroOne(Loss):
    """1 for a mistake, where a forecast of 1/2 or more says that the event will happen.

    >>> float(ZeroOne()(y=0, p=0.5))
    1.0
    """

    name = "zero-one"
    convex = differentiable = False
    probabilities = True

    @staticmethod
    def value(y: Any, p: Any, a: Any) -> Any:
        return abs((p >= 0.5) - y)

    @staticmethod
    def slope(y: Any, p: Any, a: Any) -> Any:
        return 0.0 * p
