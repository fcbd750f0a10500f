"""What could have been done with the outcomes known in advance, and how our forecasts compare.

    scoring     one pass over the rounds, which `cells` lays out, gives `scores`: sums that add up
    verdicts    turns those into the verdict, with the test in `significance`
    best        `best_in_hindsight`

The best fixed weights come from `mixes`, which solves by `interior_point` or `descent`. A verdict on a large
run fits them to a `sample`. `shifting` finds the best sequence of experts.
"""

from hedgecast.hindsight.best import Best, best_in_hindsight
from hedgecast.hindsight.cells import round_losses
from hedgecast.hindsight.scores import Scores
from hedgecast.hindsight.scoring import baselines, mix_loss, score
from hedgecast.hindsight.significance import Chance
from hedgecast.hindsight.verdicts import Interval, Mix, Quantiles, Series, Verdict, finish, verdict

__all__ = [
    "Best",
    "Chance",
    "Interval",
    "Mix",
    "Quantiles",
    "Scores",
    "Series",
    "Verdict",
    "baselines",
    "best_in_hindsight",
    "finish",
    "mix_loss",
    "round_losses",
    "score",
    "verdict",
]
