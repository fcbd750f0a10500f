"""The default rule."""

from dataclasses import dataclass

from hedgecast.rules.base import Node, Rule
from hedgecast.rules.mlpoly import MLPoly
from hedgecast.rules.target import Target


@dataclass(frozen=True)
class Auto(Rule):
    """The default: ML-Poly."""

    name = "auto"
    pooled = True
    convex: bool = False

    def wire(self, target: Target, experts: int) -> Node:
        return MLPoly().wire(target, experts)
