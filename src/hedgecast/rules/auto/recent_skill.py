"""Weights from recent skill."""

import math
from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats
from hedgecast.compiled.intrinsics import larger
from hedgecast.rules.auto.screen import Screen
from hedgecast.rules.base import Advice, Node, Rule, Scalar, Vector
from hedgecast.rules.target import Target

DOUBT = 10.0  # rounds in which every expert is taken to have tied with the mean


@dataclass(frozen=True)
class RecentSkill(Rule):
    """Weight ~ prior * (the mean's recent loss / the expert's)^6, on the rounds the expert was awake.

    Losses count relative to their series' usual loss, so a large series does not decide for a pool.
    It is a heuristic with no bound, meant as a member of a stack, and brings `Screen` along.

    >>> import hedgecast as hc
    >>> hc.replay([[1, 2]] * 3, [1, 1, 1], RecentSkill()).predictions.round(2).tolist()
    [1.5, 1.12, 1.03]
    """

    name = "recent-skill"
    peeks = True
    forgetting: float = 0.9

    theirs = Vector()  # each expert's recent loss
    means = Vector()  # the mean's, on the same rounds
    weight = Vector()
    total = Scalar()  # the mean's, on all rounds
    evidence = Scalar()  # the rounds, where a batch of m counts for the square root of m
    open_rounds = Scalar()

    def check(self) -> None:
        self.require("forgetting", 0, 1, cure="It is the share of the past to keep, such as 0.9.")

    def wire(self, target: Target, experts: int) -> Node:
        return Node(self, after=(Screen().wire(target, experts),))

    def weights(self, now: Advice, w: Floats) -> None:
        for i in range(w.size):
            w[i] = now.c[i] * self.prior[i] * (self.weight[i] if self.weight[i] > 0.0 else 1.0)

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        unit, least = now.context.unit, now.context.least_loss
        means = unit * now.context.mean_loss
        for i in range(now.x.size):
            self.theirs[i] += now.c[i] * unit * larger(now.losses[i] - least, 0.0)
            self.means[i] += now.c[i] * means
        self.total += means
        self.open_rounds += 1.0 / now.table.shape[0]
        return y

    def update(self, r: Floats) -> None:
        keep = self.forgetting
        self.evidence += math.sqrt(self.open_rounds)
        self.open_rounds = 0.0
        doubt = DOUBT * self.total / self.evidence + 1e-9
        for i in range(r.size):
            squared = ((self.means[i] + doubt) / (self.theirs[i] + doubt)) ** 2
            self.weight[i] = larger(squared * squared * squared, 1e-200)
            self.theirs[i] *= keep
            self.means[i] *= keep
        self.total *= keep
        self.evidence *= keep
