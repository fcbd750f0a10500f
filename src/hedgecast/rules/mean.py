"""The plain mean."""

from dataclasses import dataclass

from hedgecast.rules.base import Rule


@dataclass(frozen=True)
class Mean(Rule):
    """The mean of the awake experts, weighted by the prior. It never learns, so it has no bound.

    >>> import hedgecast as hc
    >>> hc.Combiner("mean").predict([1.0, 2.0, 6.0])
    3.0
    """

    name = "mean"
    no_bound = "the mean never learns, so nothing limits its regret"
