"""Follow the Leader."""

from dataclasses import dataclass

from hedgecast.compiled import Floats
from hedgecast.compiled.intrinsics import larger
from hedgecast.rules.arithmetic import LOWEST, scale
from hedgecast.rules.base import Advice, RegretRule, Scalar, Vector

TIE = 1e-12  # totals this close, relative to the largest step, differ only by rounding


@dataclass(frozen=True)
class FollowTheLeader(RegretRule):
    """All weight on the experts with the least loss so far.

    A baseline with no bound: two experts that take turns in the lead make its regret linear.

    >>> import hedgecast as hc
    >>> hc.replay([[0, 1], [0, 1]], [1, 1], "follow-the-leader").predictions.tolist()
    [0.5, 1.0]
    """

    name = "follow-the-leader"
    no_bound = "follow-the-leader can be made to lose on every round"

    regret = Vector()
    largest_step = Scalar()

    def weights(self, now: Advice, w: Floats) -> None:
        regret, top = self.regret, LOWEST
        for i in range(w.size):
            w[i] = now.c[i] * self.prior[i]
            top = larger(top, regret[i] if w[i] > 0.0 else LOWEST)
        for i in range(w.size):
            w[i] = w[i] if regret[i] >= top - TIE * self.largest_step else 0.0

    def update(self, r: Floats) -> None:
        step = self.largest_step
        for i in range(r.size):
            self.regret[i] += r[i]
            step = larger(step, r[i])
        self.largest_step = step

    def forget(self, keep: float) -> None:
        scale(self.regret, keep)
        self.largest_step *= keep
