"""From rounds to combined forecasts and their certificate.

arrays, play    `replay` and `allocate`; `play`, which runs a rule over `rounds`, and its `Run`
combiner        `Combiner`, which takes one round at a time
intervals       the rounds of learned intervals
driver          feeds a learner the `events` that `schedule` has put in order; `overlap` shares one pool among threads
learner         a rule with its memory, of which `layout` has the map
loop            the one time loop, with `step` for each learner's part and `bookkeeping` for the rest
promise         never more than a share worse than a reference, with the compiled pass in `banks`
certificate     regret, bound and drift
checks          refusing bad numbers
"""

from hedgecast.engine.arrays import allocate, replay
from hedgecast.engine.certificate import Certificate
from hedgecast.engine.driver import drive
from hedgecast.engine.intervals import Levels
from hedgecast.engine.learner import Learner
from hedgecast.engine.play import Run, play
from hedgecast.engine.promise import Audit, Promise
from hedgecast.engine.rounds import Rounds, Versions
from hedgecast.rules.target import Target

__all__ = [
    "Audit",
    "Certificate",
    "Learner",
    "Levels",
    "Promise",
    "Rounds",
    "Run",
    "Target",
    "Versions",
    "allocate",
    "drive",
    "play",
    "replay",
]
