"""The schedule, the one time loop and its certificates."""

from hedgecast.engine.arrays import allocate, replay
from hedgecast.engine.certificate import Certificate
from hedgecast.engine.combiner import Combiner
from hedgecast.engine.learner import Learner
from hedgecast.engine.play import Run, play
from hedgecast.engine.rounds import Rounds, Versions
from hedgecast.rules.target import Target

__all__ = [
    "Certificate",
    "Combiner",
    "Learner",
    "Rounds",
    "Run",
    "Target",
    "Versions",
    "allocate",
    "play",
    "replay",
]
