"""The loss behind `allocate`."""

from typing import Any

from hedgecast.losses.base import Loss


class Linear(Loss):
    """p itself: each expert "forecasts" its own loss, and a mix of experts pays the mix of losses."""

    name = "linear"

    @staticmethod
    def value(y: Any, p: Any, a: Any) -> Any:
        return p

    @staticmethod
    def slope(y: Any, p: Any, a: Any) -> Any:
        return 1.0
