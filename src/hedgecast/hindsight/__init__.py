"""What could have been done with the outcomes known in advance, and how our forecasts compare."""

from hedgecast.hindsight.best import Best, best_in_hindsight
from hedgecast.hindsight.cells import round_losses
from hedgecast.hindsight.chance import Chance
from hedgecast.hindsight.findings import Interval, Mix, Quantiles, Series, Verdict, finish, verdict
from hedgecast.hindsight.scores import Scores
from hedgecast.hindsight.scoring import baselines, mix_loss, score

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
