"""The default rule, and its parts. docs/auto.md has its equations.

screen          sets accidents aside; with `scale`, which gauges each series' errors
fit             convex weights by `least_squares`, for each horizon and series
recent_skill    weights by recent loss; `mixture` is its form for quantiles
blend           the convex mix of those
correction      a guarded regression of the blend's error on its `inputs`
solvers         the small linear algebra under them
debias          a simple correction, for stacks of one's own
"""

from dataclasses import dataclass

from hedgecast.losses import Brier
from hedgecast.rules.adahedge import AdaHedge
from hedgecast.rules.auto.blend import Blend
from hedgecast.rules.auto.correction import Correction
from hedgecast.rules.auto.fit import Fit
from hedgecast.rules.auto.mixture import Mixture
from hedgecast.rules.auto.recent_skill import RecentSkill
from hedgecast.rules.auto.screen import Screen
from hedgecast.rules.base import Node, Rule
from hedgecast.rules.mlpoly import MLPoly
from hedgecast.rules.stack import Stack, scoped
from hedgecast.rules.target import Target


@dataclass(frozen=True)
class Auto(Rule):
    """Four steps, with nothing to tune.

    1. Set aside forecasts and outcomes that look like accidents.
    2. Blend the mean, ML-Poly, weights by recent skill, and above all weights fitted by least squares.
    3. Correct the blend by a regression of its error, as far as that has proved itself.
       `convex` skips this, so that the forecast is a convex mix of the experts with no offset.
    4. Let AdaHedge choose among that, the mean and ML-Poly. It starts with most weight on the
       first, and supplies the bound: against the mean directly, and against each expert through ML-Poly.

    >>> import hedgecast as hc
    >>> run = hc.replay([[9.0, 10.0, 14.0]] * 50, [10.0] * 50)
    >>> run.predictions[[0, -1]].round(1).tolist(), run.regret <= run.bound
    ([10.4, 10.0], True)
    """

    name = "auto"
    pooled = True
    convex: bool = False

    def wire(self, target: Target, experts: int) -> Node:
        loss = target.loss
        mean, certified = Screen(), MLPoly(local=True, gradient=loss.differentiable)
        members = {mean: 0.02, RecentSkill(shared=True): 0.06, certified: 0.12, Fit(): 0.8}
        if target.kind == "quantile" and not self.convex:
            members[Mixture(0.98, shared=True)] = 4.0
        best = Stack(list(members), Blend(shared=True), list(members.values())).wire(target, experts)
        bounded = target.kind == "class" or (loss.probabilities and not isinstance(loss, Brier))
        if not (self.convex or bounded):
            best = Node(Correction(), (best,))
        choices = best, mean.wire(target, experts), certified.wire(target, experts)
        return scoped(Node(AdaHedge(boldness=0.4, shared=True), choices, prior=(0.94, 0.05, 0.01)), self)
