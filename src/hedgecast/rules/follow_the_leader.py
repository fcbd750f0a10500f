"""Follow the Leader."""

from dataclasses import dataclass

from hedgecast.compiled import Floats
from hedgecast.intrinsics import larger
from hedgecast.rules.base import Advice, RegretRule, State
from hedgecast.rules.shared import LOWEST, scale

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
    vectors, scalars = 1, 1
    no_bound = "follow-the-leader can be made to lose on every round"

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        regret, top = s.vectors[0], LOWEST
        for i in range(w.size):
            w[i] = now.c[i] * s.prior[i]
            top = larger(top, regret[i] if w[i] > 0.0 else LOWEST)
        for i in range(w.size):
            w[i] = w[i] if regret[i] >= top - TIE * s.scalars[0] else 0.0

    @staticmethod
    def update(s: State, r: Floats) -> None:
        step = s.scalars[0]
        for i in range(r.size):
            s.vectors[0, i] += r[i]
            step = larger(step, r[i])
        s.scalars[0] = step

    @staticmethod
    def forget(s: State, keep: float) -> None:
        scale(s.vectors[0], keep)
        s.scalars[0] *= keep
