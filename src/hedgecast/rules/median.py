"""The median."""

from dataclasses import dataclass

from hedgecast.compiled import Floats
from hedgecast.rules.arithmetic import middle, product
from hedgecast.rules.base import Advice, Rule, Vector


@dataclass(frozen=True)
class Median(Rule):
    """The median of the awake experts. It never learns, so it has no bound.

    >>> import hedgecast as hc
    >>> hc.Combiner("median").predict([1.0, 2.0, 6.0])
    2.0
    """

    name = "median"
    peeks = True
    no_bound = "the median never learns, so nothing limits its regret"

    room = Vector("call")

    def weights(self, now: Advice, w: Floats) -> None:
        product(w, now.c, self.prior)
        low, high = middle(now.x, w, self.room)
        at_low, at_high = 0.0, 0.0
        for i in range(w.size):
            at_low += w[i] if now.x[i] == low else 0.0
            at_high += w[i] if now.x[i] == high else 0.0
        for i in range(w.size):  # half for each side, split among the experts that tie there
            w[i] *= at_high if now.x[i] == low else at_low if now.x[i] == high else 0.0
