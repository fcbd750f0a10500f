"""Bernstein Online Aggregation (Wintenberger 2017), clipped so that it needs no range."""

from dataclasses import dataclass

from hedgecast.rules.base import constant
from hedgecast.rules.mlprod import MLProd


@dataclass(frozen=True)
class BOA(MLProd):
    """`MLProd` with x - x^2 in place of ln(1 + x), and the same bound.

    Without the clipping that bound is false: it needs exp(x - x^2) <= 1 + x, which fails below -0.68.

    >>> import hedgecast as hc
    >>> hc.replay([[0, 1]] * 3, [1, 1, 1], "boa").predictions.round(3).tolist()
    [0.5, 0.5, 0.731]
    """

    name = "boa"

    @constant
    def takes_logarithm(self) -> bool:
        return False
