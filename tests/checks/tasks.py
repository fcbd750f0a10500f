"""What can be forecast and how it is scored: every loss with every kind that it takes."""

import math
from dataclasses import dataclass

from twins import losses as twin
from twins.engine import Scoring

from hedgecast import losses
from hedgecast.engine import Target

LEVELS, CLASSES = (0.2, 0.5, 0.9), (0.0, 1.0, 2.0)
COSTS = {"short": 3.0, "over": 1.0}  # Numba cannot compile a function that reads a dict


@dataclass(frozen=True)
class Task:
    target: Target
    scoring: Scoring
    convex: bool = True
    tolerance: float = 1e-8

    @property
    def options(self):
        """The keywords for `replay`."""
        quantiles = self.target.levels if self.target.kind == "quantile" else None
        return {"loss": self.target.loss, "quantiles": quantiles}


def shortage(y, p):
    return COSTS["short"] * (y - p) if p < y else COSTS["over"] * (p - y)


def shortage_slope(y, p):
    return -COSTS["short"] if p < y else COSTS["over"] * (p > y)


def hyperbola(y, p):
    return math.hypot(1, p - y)


def hyperbola_slope(y, p):
    return (p - y) / math.hypot(1, p - y)


def saturating(y, p):
    return (p - y) ** 2 / (0.1 + (p - y) ** 2)


def saturating_slope(y, p):
    return 0.2 * (p - y) / (0.1 + (p - y) ** 2) ** 2


def _own(value, slope, given, convex=True):
    scoring = Scoring("own", lambda y, p, a: value(y, p), lambda y, p, a: slope(y, p), (0,))
    target = Target.of(losses.Custom(value, slope if given else None))
    return Task(target, scoring, convex, 1e-8 if given else 1e-4)


def _tasks():
    for name in losses.LOSSES:
        loss, level = losses.resolve("pinball:0.8" if name == "pinball" else name), (0.8,)
        scoring = Scoring(name, *twin.POINTS[name], level, probabilities=loss.probabilities)
        yield name, Task(Target.of(loss), scoring, loss.convex)
        if loss.for_classes():
            scoring = Scoring(name, *twin.CLASSES[name], CLASSES, classes=True, probabilities=True)
            yield f"{name}-classes", Task(Target.of(loss, "class", CLASSES), scoring)
    yield (
        "quantiles",
        Task(Target.of(None, "quantile", LEVELS), Scoring("pinball", *twin.POINTS["pinball"], LEVELS)),
    )
    yield "own-python", _own(shortage, shortage_slope, given=True)
    yield "own-without-gradient", _own(hyperbola, hyperbola_slope, given=False)
    yield "own-nonconvex", _own(saturating, saturating_slope, given=True, convex=False)


TASKS = dict(_tasks())
