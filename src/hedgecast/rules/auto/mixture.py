"""Quantiles that are widened for the experts' disagreement, as those of a mixture are."""

import math
from dataclasses import dataclass
from typing import Any

from hedgecast.compiled import Floats
from hedgecast.compiled.intrinsics import clip
from hedgecast.rules.auto.recent_skill import RecentSkill
from hedgecast.rules.base import OFFSET_PARTS, Advice, Array, central
from hedgecast.rules.target import Target

DISAGREEMENT = OFFSET_PARTS.index("disagreement")


@dataclass(frozen=True)
class Mixture(RecentSkill):
    """A quick stand-in for the linear pool, with weights by recent skill.

    The mean of quantiles is as narrow as the average expert, however far apart the experts are. A mixture's
    variance also has that of their centres, v. So a quantile at the distance d from the centre, whose level
    has the normal score s, moves out to the square root of d^2 + s^2 v.
    """

    name = "mixture"
    whole_round = True

    scores = Array("parts", per="run")
    offsets = Array(len(OFFSET_PARTS), per="call")

    def fixed(self, target: Target) -> dict[str, Any]:
        return {"scores": target.normal_scores}

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        mass, total, squares = 0.0, 0.0, 0.0
        for i in range(w.size):
            centre = central(now, i) - mixed
            usable = w[i] > 0.0 and centre == centre
            mass += w[i] if usable else 0.0
            total += w[i] * centre if usable else 0.0
            squares += w[i] * centre * centre if usable else 0.0
        shift = 0.0
        if mass > 0.0:
            distance, score = abs(total / mass), self.scores[now.part]
            variance = max(squares / mass - distance**2, 0.0)
            shift = math.copysign(math.sqrt(distance**2 + score**2 * variance) - distance, score)
            shift = clip(shift, -now.context.reach, now.context.reach)
            if now.context.low >= 0.0:
                shift = max(shift, -mixed)
        self.offsets[DISAGREEMENT] = shift
        return mixed + shift
