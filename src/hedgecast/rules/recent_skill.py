"""Weights from recent skill."""

from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats
from hedgecast.intrinsics import larger
from hedgecast.rules.base import Advice, Node, Rule, State
from hedgecast.rules.screen import LEAST_LOSS, MEAN_LOSS, UNIT, Screen
from hedgecast.rules.target import Target

THEIRS, MEANS, WEIGHT = range(3)
TOTAL, BATCHES = range(2)
DOUBT = 2.0  # batches in which every expert is taken to have tied with the mean


@dataclass(frozen=True)
class RecentSkill(Rule):
    """Weight ~ prior * (the mean's recent loss / the expert's)^6, on the rounds the expert was awake.

    Losses count relative to their series' usual loss, so a large series does not decide for a pool.
    It is a heuristic with no bound, meant as a member of a stack, and brings `Screen` along.

    >>> import hedgecast as hc
    >>> hc.replay([[1, 2]] * 3, [1, 1, 1], RecentSkill()).predictions.round(2).tolist()
    [1.5, 1.0, 1.0]
    """

    name = "recent-skill"
    vectors, scalars = 3, 2
    peeks = True
    forgetting: float = 0.9

    def __post_init__(self) -> None:
        self.require("forgetting", 0, 1, cure="It is the share of the past to keep, such as 0.9.")

    def wire(self, target: Target, experts: int) -> Node:
        return Node(self, after=(Screen().wire(target, experts),))

    @property
    def params(self) -> tuple[float, ...]:
        return (self.forgetting,)

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        for i in range(w.size):
            w[i] = now.c[i] * s.prior[i] * (s.vectors[WEIGHT, i] if s.vectors[WEIGHT, i] > 0.0 else 1.0)

    @staticmethod
    def observe(s: State, now: Advice, y: float, z: float, loss: Any) -> float:
        unit, least = now.context[UNIT], now.context[LEAST_LOSS]
        means = unit * now.context[MEAN_LOSS]
        for i in range(now.x.size):
            s.vectors[THEIRS, i] += now.c[i] * unit * larger(now.losses[i] - least, 0.0)
            s.vectors[MEANS, i] += now.c[i] * means
        s.scalars[TOTAL] += means
        return y

    @staticmethod
    def update(s: State, r: Floats) -> None:
        v, keep = s.vectors, s.params[0]
        s.scalars[BATCHES] += 1.0
        doubt = DOUBT * s.scalars[TOTAL] / s.scalars[BATCHES] + 1e-9
        for i in range(r.size):
            squared = ((v[MEANS, i] + doubt) / (v[THEIRS, i] + doubt)) ** 2
            v[WEIGHT, i] = larger(squared * squared * squared, 1e-200)
            v[THEIRS, i] *= keep
            v[MEANS, i] *= keep
        s.scalars[TOTAL] *= keep
        s.scalars[BATCHES] *= keep
