"""Squared loss."""

from typing import Any

from hedgecast.losses.base import Loss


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
