"""What could have been done with the outcomes known in advance, and how our forecasts compare.

    scoring     one pass over the rounds, which `cells` lays out, gives `scores`: sums that add up
    matchups    those sums against one rival, with the test in `significance`
    measures    MAE, RMSE, WAPE and bias
    coverage    how often intervals held the outcome, and how wide they were
    skill       a ranking of experts who come and go
    guarded     the cells that were set aside, without which the verdict is given too
    league      a hub's table of its models
    verdicts    turns the sums into the verdict, which `summary` gives as plain data
    best        `best_in_hindsight`

The best fixed weights come from `mixes`, which solves by `interior_point` or `descent`. A verdict on a large
run fits them to a `sample`. `shifting` finds the best sequence of experts. `blas` limits the threads
of matrix products.
"""

from hedgecast.hindsight.best import best_in_hindsight
from hedgecast.hindsight.cells import round_losses
from hedgecast.hindsight.scores import Scores
from hedgecast.hindsight.scoring import baselines, mix_loss, plain_mean, score
from hedgecast.hindsight.verdicts import Verdict, finish, verdict

__all__ = [
    "Scores",
    "Verdict",
    "baselines",
    "best_in_hindsight",
    "finish",
    "mix_loss",
    "plain_mean",
    "round_losses",
    "score",
    "verdict",
]
