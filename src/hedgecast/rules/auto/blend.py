"""A top rule that fits the weights of its few members by least squares."""

import math
from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats
from hedgecast.compiled.intrinsics import flat
from hedgecast.rules.arithmetic import SMALLEST, copy, scale
from hedgecast.rules.auto.scale import parabola
from hedgecast.rules.auto.screen import Screen
from hedgecast.rules.auto.solvers import add_ridge, on_simplex
from hedgecast.rules.base import Advice, Array, Node, Rule, Scalar, Vector
from hedgecast.rules.target import Target

CAUTION = 8.0  # the pull toward the prior, in rounds of noise
NEWS = 0.05  # Solve again once the trace of H has grown by this share.


@dataclass(frozen=True)
class Blend(Rule):
    """The convex mix of the members that fits the recent past best. Only for the top of a stack.

    Each outcome adds the loss's parabola, in the members' distances from the first member, to sums H and b.
    The weights minimise w'Hw / 2 - b'w plus a pull toward the prior. The rounds of a batch are far from
    independent, so a batch of m rounds counts for the square root of m. It is a heuristic with no bound.

    >>> import hedgecast as hc
    >>> rule = hc.rules.Stack([hc.rules.Mean(), hc.rules.MLPoly()], top=Blend())
    >>> hc.replay([[0, 1]] * 20, [1] * 20, rule).predictions[-1].round(1).item()
    1.0
    """

    name = "blend"
    needs_members = peeks = True
    forgetting: float = 0.97

    weight = Vector()  # It is all 0 at first, which the loop takes for the prior.
    h = Array("experts", "experts")
    b = Vector()
    cost = Scalar()  # our loss, in the same units as H
    evidence = Scalar()  # the rounds, as they count
    open_rounds = Scalar()
    trace = Scalar()  # the part of H's trace that the last solution saw
    new_trace = Scalar()  # the rest
    matrix = Array("experts", "experts", per="call")
    vector = Vector("call")
    work = Array(4, "terms", "terms", per="call")

    def check(self) -> None:
        self.require("forgetting", 0, 1, cure="It is the share of the past to keep, such as 0.99.")

    def wire(self, target: Target, experts: int) -> Node:
        return Node(self, after=(Screen().wire(target, experts),))

    def weights(self, now: Advice, w: Floats) -> None:
        copy(w, self.weight)

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        x, h = now.x, self.h
        cost, slope, curvature = parabola(now, y, z, loss)
        if curvature:
            pull = curvature * (z - x[0]) - slope
            for i in range(1, x.size):
                self.b[i] += pull * (x[i] - x[0])
                self.new_trace += curvature * (x[i] - x[0]) ** 2
                for j in range(1, x.size):
                    h[i, j] += curvature * (x[i] - x[0]) * (x[j] - x[0])
            self.cost += cost
            self.open_rounds += 1.0 / now.table.shape[0]
        return y

    def update(self, r: Floats) -> None:
        self.evidence += math.sqrt(self.open_rounds)
        self.open_rounds, keep = 0.0, self.forgetting
        if self.new_trace > NEWS * self.trace + SMALLEST:
            copy(flat(self.matrix), flat(self.h))
            ridge = add_ridge(self.matrix, r.size, CAUTION * self.cost / self.evidence)
            for i in range(r.size):
                self.vector[i] = self.b[i] + ridge * self.prior[i]
            on_simplex(self.matrix, self.vector, self.weight, r.size, self.work)
            self.trace, self.new_trace = self.trace + self.new_trace, 0.0
        scale(flat(self.h), keep)
        scale(self.b, keep)
        self.cost, self.evidence = keep * self.cost, keep * self.evidence
        self.trace, self.new_trace = keep * self.trace, keep * self.new_trace
