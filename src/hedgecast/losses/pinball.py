"""Pinball loss."""

from dataclasses import dataclass
from typing import Any

from hedgecast.errors import SettingError
from hedgecast.losses.base import Loss


@dataclass(frozen=True)
class Pinball(Loss):
    """`level` for each unit short and `1 - level` for each unit over. The best forecast is that quantile.

    Quantile forecasts bring their own levels, which replace this one.

    >>> float(Pinball(0.75)(y=5, p=1))
    3.0
    """

    name = "pinball"
    level: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.level < 1:
            raise SettingError(
                f"Pinball loss needs a level between 0 and 1, but got {self.level}. "
                "For the 90% quantile, use pinball:0.9."
            )

    @staticmethod
    def value(y: Any, p: Any, a: Any) -> Any:
        return ((p > y) - a) * (p - y)

    @staticmethod
    def slope(y: Any, p: Any, a: Any) -> Any:
        return (p > y) - a

    @property
    def parameter(self) -> float:
        return float(self.level)
