"""Rules built from other rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hedgecast.errors import SettingError
from hedgecast.rules.adahedge import AdaHedge
from hedgecast.rules.base import Node, Rule
from hedgecast.rules.target import Target


@dataclass(frozen=True)
class Stack(Rule):
    """A two-level learner: each member combines the experts, and `top` combines the members.

    Members learn from their own forecasts, and may be stacks themselves. `prior` is over the members.
    Bound: the top rule's against a member plus that member's against the expert, for the best
    member that has one. The other members may be any heuristic.

    >>> import hedgecast as hc
    >>> rule = Stack([hc.rules.Mean(), hc.rules.MLPoly()])
    >>> hc.replay([[0, 1]] * 3, [1, 1, 1], rule).predictions.round(2).tolist()
    [0.5, 0.75, 0.9]
    """

    name = "stack"
    members: Sequence[Rule]
    top: Rule = field(default_factory=AdaHedge)
    prior: Sequence[float] | None = None  # type: ignore[assignment]  # A stack has no state of its own.

    def check(self) -> None:
        object.__setattr__(self, "members", tuple(self.members))
        if not self.members or not all(isinstance(rule, Rule) for rule in (*self.members, self.top)):
            raise SettingError("A stack needs rules as its members and top, as in Stack([Mean(), MLPoly()]).")
        if self.prior is not None:
            object.__setattr__(self, "prior", tuple(self.prior))
            if len(self.prior) != len(self.members) or not min(self.prior) > 0:
                raise SettingError(f"A stack's prior needs one positive number per member, not {self.prior}.")

    def wire(self, target: Target, experts: int) -> Node:
        members = tuple(member.wire(target, experts) for member in self.members)
        prior = None if self.prior is None else tuple(self.prior)

        def over_members(node: Node) -> Node:
            if node.rule.whole_round or (node.rule.peeks and node.after and not node.rule.needs_members):
                raise SettingError(f"The rule {self.top.name} cannot be the top of this stack. Use adahedge.")
            if node.inputs:  # the top is a composition itself
                return replace(node, inputs=tuple(map(over_members, node.inputs)))
            return replace(node, inputs=members, prior=prior)

        return scoped(over_members(self.top.wire(target, len(members))), self)

    def __str__(self) -> str:
        prior = f", prior={self.prior}" if self.prior else ""
        return f"stack({' + '.join(map(str, self.members))}, top={self.top}{prior})"


def scoped(node: Node, like: Rule) -> Node:
    """Pass a composition's `local` and `shared` on to all of its learners."""
    if node.rule.screens:
        return node
    rule = replace(node.rule, local=node.rule.local or like.local, shared=node.rule.shared or like.shared)
    return replace(node, rule=rule, inputs=tuple(scoped(member, like) for member in node.inputs))


def tuned(rule: Rule, candidates: Sequence[Rule]) -> Stack:
    """`rule` with its settings chosen online: the candidates compete under AdaHedge."""
    return Stack(candidates, local=rule.local, shared=rule.shared)
