"""Brier loss."""

from typing import Any

from hedgecast.losses.base import Loss
from hedgecast.losses.squared import Squared


class Brier(Squared):
    """(p - y)^2 for the probability p of an event.

    >>> float(Brier()(y=1, p=0.5))
    0.25
    """

    name = "brier"
    probabilities = True

    def for_classes(self) -> Loss:
        return ClassBrier()


class ClassBrier(Loss):
    """The squared errors of all classes, summed: twice `Brier` if there are two."""

    name = "brier"
    probabilities = classes = True

    @staticmethod
    def value(y: Any, p: Any, a: Any) -> Any:
        return (p - (y == a)) * (p - (y == a))

    @staticmethod
    def slope(y: Any, p: Any, a: Any) -> Any:
        return 2.0 * (p - (y == a))
