"""The default rule."""

from dataclasses import dataclass

from hedgecast.losses import Brier
from hedgecast.rules.adahedge import AdaHedge
from hedgecast.rules.auto.blend import Adjust, Blend
from hedgecast.rules.auto.corrections import Confine, Debias, LastOutcome, Widen
from hedgecast.rules.auto.recent_skill import RecentSkill
from hedgecast.rules.auto.screen import Screen
from hedgecast.rules.base import Node, Rule
from hedgecast.rules.median import Median
from hedgecast.rules.mlpoly import MLPoly
from hedgecast.rules.stack import Stack, scoped
from hedgecast.rules.target import Target


@dataclass(frozen=True)
class Auto(Rule):
    """Three steps, each an ordinary composition, with nothing to tune.

    1. Blend five ways of weighting the experts, once wild forecasts are left out.
    2. Correct the blend by its recent errors and the last outcome, as far as the evidence is clear.
       `convex` skips this, so that the forecast is a convex mix of the experts with no offset.
    3. Let AdaHedge choose among that, the mean and ML-Poly. It starts with most weight on the
       first, and supplies the bound: against the mean directly, and against each expert through ML-Poly.

    >>> import hedgecast as hc
    >>> run = hc.replay([[9.0, 10.0, 14.0]] * 50, [10.0] * 50)
    >>> run.predictions[[0, -1]].round(1).tolist(), run.regret <= run.bound
    ([10.8, 10.0], True)
    """

    name = "auto"
    pooled = True
    convex: bool = False

    def wire(self, target: Target, experts: int) -> Node:
        loss = target.loss
        mean, certified = Screen(), MLPoly(local=True, gradient=loss.differentiable)
        skills = RecentSkill(0.85, shared=True), RecentSkill(0.995, shared=True, local=True)
        blend = Stack([mean, certified, *skills, Median()], Blend(shared=True))
        bounded = target.kind == "class" or (loss.probabilities and not isinstance(loss, Brier))
        best = blend.wire(target, experts) if self.convex or bounded else _corrected(blend, target, experts)
        members = best, mean.wire(target, experts), certified.wire(target, experts)
        return scoped(Node(AdaHedge(boldness=0.3, shared=True), members, prior=(0.85, 0.125, 0.025)), self)


def _corrected(blend: Rule, target: Target, experts: int) -> Node:
    base = blend.wire(target, experts)
    first = Node(Widen(), (base,)) if target.kind == "quantile" else Debias(blend, 0.0).wire(target, experts)
    members = base, Node(LastOutcome(), (base,)), first, Debias(blend, 0.9).wire(target, experts)
    return Node(Confine(), (Node(Adjust(shared=True, parts=target.width), members), base))
