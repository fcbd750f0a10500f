"""What lets a rule that is proved for regrets in [-1, 1] take losses of any size."""

from dataclasses import dataclass

from hedgecast.compiled import Floats, piece
from hedgecast.rules.base import RegretRule, Scalar, Vector


@dataclass(frozen=True, kw_only=True)
class Clipped(RegretRule):
    """A rule that measures regrets r in units of B, the larger of `scale` and every |r| so far.

    While no |r| exceeds `scale`, it is the published rule on the losses divided by `scale`. A batch that raises
    B is first shrunk by one common factor to fit the old B, and E, which is added to the bound, sums what was cut.
    """

    scale: float = 1.0

    regret = Vector()  # R, the sum of the clipped regrets
    cut = Vector()  # E
    growth = Scalar()  # B - scale

    def check(self) -> None:
        self.require("scale", 0, cure="It is the range of the losses, or any number below that.")


@piece
def absorb(rule: Clipped, r: Floats) -> float:
    """Add a batch to R and E, raise B, and return the factor by which the batch was shrunk."""
    before = after = rule.scale + rule.growth
    for i in range(r.size):
        after = max(after, abs(r[i]))
    shrink = before / after
    for i in range(r.size):
        rule.regret[i] += r[i] * shrink
        rule.cut[i] += r[i] * (1.0 - shrink)
    rule.growth += after - before
    return shrink
